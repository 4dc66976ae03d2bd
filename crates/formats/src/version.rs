//! Names in version order or date order.

use std::cmp::Ordering;

const STAGES: [&str; 6] = ["devel", "dev", "alpha", "beta", "pre", "rc"];
const TIPS: [&str; 4] = ["master", "main", "head", "trunk"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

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

fn is_postgres(prefix: &str) -> bool {
    ["pg", "postgres", "postgresql"].contains(&prefix.trim_end_matches(['-', '_', ' ']))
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
    match release[..] {
        // With dots, the day comes first. With other signs, it depends on the country.
        [1..=31, 1..=31, 1990..=2100, ..] => numbers
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .starts_with('.')
            .then(|| release[..3].reverse())?,
        [1..=12, 1990..=2100] => release.reverse(),
        _ => {}
    }
    // Months by name would be in the order of the alphabet, and after the day.
    let word = rest.trim_start().split(|c: char| !c.is_alphabetic()).next()?.to_lowercase();
    if word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(&word)) {
        return None;
    }
    // PostgreSQL's tags went from REL9_6_24 to REL_10_0.
    let prefix = prefix.to_lowercase();
    let prefix = prefix.strip_suffix('_').filter(|tag| tag.ends_with("rel")).unwrap_or(&prefix);
    // People write 9.6 as pg96.
    if let ([joined @ 80..=96], true) = (&release[..], is_postgres(prefix)) {
        release = vec![joined / 10, joined % 10];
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
        prefix: prefix.to_owned(),
        release,
        stage: stage.unwrap_or(STAGES.len()),
        rest: natural(&lower),
    })
}

/// The year, month and day of a name such as 31.12.25, which may as well be a version.
fn short_date(name: &str, is_day_first: bool) -> Option<[u8; 3]> {
    let text = &name[name.find(|c: char| c.is_ascii_digit())?..];
    let mut parts = text.split(|c: char| !c.is_ascii_digit());
    let mut next = || parts.next().filter(|part| part.len() == 2)?.parse::<u8>().ok();
    let (first, second, year) = (next()?, next()?, next()?);
    let (day, month) = if is_day_first { (first, second) } else { (second, first) };
    ((1..=31).contains(&day) && (1..=12).contains(&month)).then_some([year, month, day])
}

/// The places of the names in order, if they are versions or dates of one thing, and all differ.
/// The tip of development comes last.
pub fn series(names: &[impl AsRef<str>]) -> Option<Vec<usize>> {
    let mut names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    let Some(tip) = names.iter().position(|name| TIPS.contains(&name.to_lowercase().as_str()))
    else {
        return releases(&names);
    };
    names.remove(tip);
    let order = releases(&names)
        .filter(|order| order.len() > 1 && names.iter().all(|name| is_release(name)))?;
    Some(order.into_iter().map(|place| place + usize::from(place >= tip)).chain([tip]).collect())
}

/// Of PostgreSQL or Linux. Patches such as v2 or pr4711 come after the tip, and not before.
fn is_release(name: &str) -> bool {
    version(name).is_some_and(|Version { prefix, release, .. }| {
        let (least, prefixes): (_, &[_]) = match name.contains('.') || release.len() > 1 {
            false => (9, &["", "rel"]),
            true => (2, &["", "rel", "v", "linux-", "kernel-"]),
        };
        (least..=30).contains(&release[0])
            && (is_postgres(&prefix) || prefixes.contains(&prefix.as_str()))
    })
}

fn releases(names: &[&str]) -> Option<Vec<usize>> {
    let versions = names.iter().map(|name| version(name)).collect::<Option<Vec<_>>>()?;
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&place| &versions[place]);
    let follows = |pair: &[usize]| {
        let (a, b) = (&versions[pair[0]], &versions[pair[1]]);
        // "6.1 on" and "6.1 off" are one version in two states.
        let is_a_twin = (&a.release, a.stage) == (&b.release, b.stage)
            && a.rest.iter().map(|part| part.1).eq(b.rest.iter().map(|part| part.1));
        a.prefix == b.prefix && a.cmp(b) == Ordering::Less && !is_a_twin
    };
    let is_ambiguous = [true, false].into_iter().any(|is_day_first| {
        let dates = order.iter().map(|&place| short_date(names[place], is_day_first));
        dates.collect::<Option<Vec<_>>>().is_some_and(|dates| !dates.is_sorted())
    });
    (!is_ambiguous && order.windows(2).all(follows)).then_some(order)
}

/// The place of the one name that says that it is from before the change.
pub fn earliest(names: &[String]) -> Option<usize> {
    const WORDS: [&str; 7] = ["before", "old", "base", "baseline", "pre", "unpatched", "original"];
    let mut places = (0..names.len()).filter(|&place| {
        let name = names[place].to_lowercase();
        name.split(|c: char| !c.is_alphabetic()).any(|word| WORDS.contains(&word))
    });
    places.next().filter(|_| places.next().is_none())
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
            &["11-2025", "12-2025", "01-2026"],
            &["10.11.13", "10.11.14", "10.11.15"],
            &["pg84", "pg96", "pg10", "pg17", "master"],
            &["v5.15", "v6.0", "v6.12", "master"],
            &["REL9_6_24", "REL_10_23", "REL_16_BETA1", "REL_16_0"],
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
            ["master", "v1.1", "v1.2"],
            ["master", "pr4711", "pr4720"],
            ["master", "patch-10", "patch-11"],
            ["master", "2026-01-02", "2026-01-03"],
            ["m5a.large", "m5a.xlarge", "m5a.2xlarge"],
            ["work_mem=64kB", "work_mem=4MB", "work_mem=1GB"],
            ["6.1 off", "6.1 on", "6.12 off"],
            ["01-02-2026", "02-01-2026", "03-01-2026"],
            ["15.6", "15.6#2", "16.1"],
            ["15-Jan-2026", "3-Feb-2026", "4-Feb-2026"],
            ["31.12.25", "02.01.26", "03.01.26"],
            ["12-31-25", "01-02-26", "01-03-26"],
            ["15-11-2025", "16-11-2025", "01-12-2025"],
            ["15-11-2025_08", "16-11-2025_08", "01-12-2025_08"],
        ] {
            assert_eq!(series(&names), None, "{names:?}");
        }
    }
}
