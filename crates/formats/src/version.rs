//! Names in version order or date order.

use std::cmp::Ordering;

const STAGES: [&str; 6] = ["devel", "dev", "alpha", "beta", "pre", "rc"];

/// Text in which numbers compare by their value.
pub fn natural(text: &str) -> Vec<(String, u128)> {
    let (mut rest, mut key) = (text, Vec::new());
    while !rest.is_empty() {
        let (words, after) =
            rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        let (digits, after) =
            after.split_at(after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len()));
        key.push((words.to_lowercase(), digits.parse().unwrap_or(0)));
        rest = after;
    }
    key
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    prefix: String,
    release: Vec<u128>,
    /// A place in [`STAGES`]; the release itself comes after them.
    stage: usize,
    rest: Vec<(String, u128)>,
}

fn version(name: &str) -> Option<Version> {
    let (prefix, text) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let (numbers, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && !"._-/".contains(c)).unwrap_or(text.len()),
    );
    let is_separate = rest.is_empty()
        || !numbers.ends_with(|c: char| c.is_ascii_digit())
        || rest.starts_with([' ', '+', '~', 'T']);
    let mut release: Vec<_> = natural(numbers.trim_end_matches(|c: char| !c.is_ascii_digit()))
        .into_iter()
        .map(|part| part.1)
        .collect();
    if let [1..=31, 1..=31, 1990..=2100] = release[..] {
        // With dots, the day comes first. With other signs, it depends on the country.
        numbers.contains('.').then(|| release.reverse())?;
    }
    while release.len() > 1 && release.last() == Some(&0) {
        release.pop();
    }
    let lower = rest.trim_start_matches('~').to_lowercase();
    let stage = STAGES.iter().position(|stage| {
        lower.strip_prefix(stage).is_some_and(|after| !after.starts_with(char::is_alphabetic))
    });
    // Not a quantity such as 64MB.
    (is_separate || stage.is_some()).then(|| Version {
        prefix: prefix.to_lowercase(),
        release,
        stage: stage.unwrap_or(STAGES.len()),
        rest: natural(&lower),
    })
}

/// The places of the names in order, if they are versions or dates of one thing, and all differ.
pub fn series(names: &[impl AsRef<str>]) -> Option<Vec<usize>> {
    let versions = names.iter().map(|name| version(name.as_ref())).collect::<Option<Vec<_>>>()?;
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&place| &versions[place]);
    let follows = |pair: &[usize]| {
        let (a, b) = (&versions[pair[0]], &versions[pair[1]]);
        // "6.1 on" and "6.1 off" are one version in two states.
        let is_a_twin = (&a.release, a.stage) == (&b.release, b.stage)
            && a.rest.iter().map(|part| part.1).eq(b.rest.iter().map(|part| part.1));
        a.prefix == b.prefix && a.cmp(b) == Ordering::Less && !is_a_twin
    };
    order.windows(2).all(follows).then_some(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_shuffle_of_a_series_comes_back_in_order() {
        let mut rng = fastrand::Rng::with_seed(13);
        for expected in [
            &[
                "2.6.39",
                "3.4.111",
                "3.10.101",
                "3.10.101-stats",
                "4.6-rc3",
                "4.6-rc10",
                "4.6.0",
                "4.6.1",
            ][..],
            &["9.6.24", "16devel", "16beta2", "16rc1", "16.0", "16.9", "16.10"],
            &["linux-6.1.0-9-amd64", "linux-6.1.0-18-amd64", "linux-6.12.3-amd64"],
            &["2025-12-31", "2026-01-02", "2026-01-02T08:00", "2026-01-10"],
            &["31.12.2025", "02.01.2026", "01.02.2026"],
        ] {
            let mut names = expected.to_vec();
            rng.shuffle(&mut names);
            assert_eq!(
                Vec::from_iter(series(&names).unwrap().into_iter().map(|place| names[place])),
                expected
            );
        }
    }

    #[test]
    fn other_names_are_no_series() {
        for names in [
            ["aws", "test1", "test2"],
            ["m5a.large", "m5a.xlarge", "m5a.2xlarge"],
            ["work_mem=64kB", "work_mem=4MB", "work_mem=1GB"],
            ["6.1 off", "6.1 on", "6.12 off"],
            ["01-02-2026", "02-01-2026", "03-01-2026"],
            ["15.6", "15.6#2", "16.1"],
        ] {
            assert_eq!(series(&names), None, "{names:?}");
        }
    }
}
