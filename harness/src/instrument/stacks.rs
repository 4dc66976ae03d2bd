//! From sampled stacks to a profile.

use std::collections::BTreeMap;

use benchprobe_model::profile::{Frame, Profile};

/// The time in the server's functions that have no name.
const UNNAMED: &str = "[postgres]";
/// And in code of which not even the file is known.
const UNKNOWN: &str = "[unknown]";
/// Of all the time. Less is not stored: of a function, and of a frame in the tree.
const LEAST_SHARES: [f64; 2] = [0.0002, 0.001];

/// Microseconds for each stack, which is listed from its outermost function.
#[derive(Default)]
pub struct Stacks(BTreeMap<Vec<String>, f64>);

/// From a line such as `55d0 ExecScan.part.0 (/opt/bin/postgres-3)`.
fn function(line: &str) -> Option<String> {
    let (_, rest) = line.trim().split_once(' ')?;
    let (symbol, file) = rest.rsplit_once(" (/").or(rest.rsplit_once(" ("))?;
    let file = file.trim_end_matches(')').rsplit('/').next()?.trim_matches(['[', ']']);
    // A compiler's copies and parts of a function are that function.
    let name = symbol.split(['.', '@']).next().filter(|name| !name.is_empty()).unwrap_or(symbol);
    Some(match (symbol, file) {
        ("[unknown]", "unknown") => return None,
        ("[unknown]", _) if file.starts_with("postgres") && !file.contains(".so") => UNNAMED.into(),
        ("[unknown]", _) if file.starts_with("perf-") || file == "anon" => "[JIT code]".into(),
        ("[unknown]", "kernel.kallsyms") => "[kernel]".into(),
        ("[unknown]", _) => format!("[{file}]"),
        (_, "kernel.kallsyms") => format!("{name} [kernel]"),
        _ => format!("{name:.100}"),
    })
}

impl Stacks {
    /// From `perf script`: a line for each sample, and under it a line with a tab for each frame.
    pub fn parse(lines: impl Iterator<Item = String>, sample_us: f64) -> Self {
        let (mut stacks, mut frames) = (Self::default(), Vec::new());
        for line in lines.chain([String::new()]) {
            if line.starts_with('\t') {
                // Without frame pointers, the callers are partly rubbish.
                frames.extend(function(&line).or(frames.is_empty().then(|| UNKNOWN.into())));
            } else if !frames.is_empty() {
                *stacks.0.entry(frames.drain(..).rev().collect()).or_default() += sample_us;
            }
        }
        stacks
    }

    pub fn for_each_of(mut self, transactions: f64) -> Self {
        self.0.values_mut().for_each(|us| *us /= transactions);
        self
    }
}

pub fn profile(rounds: &[Stacks]) -> Profile {
    let (mut own, mut tree) =
        (BTreeMap::<&str, Vec<f64>>::new(), BTreeMap::<&[String], f64>::new());
    let mut total = 0.0;
    for (round, stacks) in rounds.iter().enumerate() {
        for (stack, &us) in &stacks.0 {
            total += us;
            let innermost = stack.last().map_or("", String::as_str);
            own.entry(innermost).or_insert_with(|| vec![0.0; rounds.len()])[round] += us;
            (1..=stack.len()).for_each(|depth| *tree.entry(&stack[..depth]).or_default() += us);
        }
    }
    let short = |us: f64| format!("{us:.3e}").parse().unwrap_or(us);
    own.retain(|_, times| times.iter().sum::<f64>() >= LEAST_SHARES[0] * total);
    tree.retain(|_, us| *us >= LEAST_SHARES[1] * total);
    let frame = |(path, us): (&[String], f64)| {
        Frame(path.len() - 1, path[path.len() - 1].clone(), short(us / rounds.len() as f64))
    };
    Profile {
        functions: own
            .into_iter()
            .map(|(name, times)| (name.into(), times.into_iter().map(short).collect()))
            .collect(),
        frames: tree.into_iter().map(frame).collect(),
    }
}

/// The share of the time that is in functions of the server that have no name.
pub fn unnamed_share(profile: &Profile) -> f64 {
    let time = |(_, times): &(String, Vec<f64>)| times.iter().sum::<f64>();
    let unnamed = profile.functions.iter().filter(|(name, _)| name == UNNAMED || name == UNKNOWN);
    let unnamed: f64 = unnamed.map(time).sum();
    unnamed / profile.functions.iter().map(time).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = " 71 \n\tffff81 do_syscall_64 ([kernel.kallsyms])\n\t  5d0 ExecScan.part.0 (/a (b)/postgres-3)\n\
        \t  1 main (/a/postgres-3)\n\n 71 \n\t 5d4 ExecScan (/a/postgres-3)\n\t 0 [unknown] ([unknown])\n\t 1 main (/a/postgres-3)\n\
        \n 72 \n\t 9 [unknown] (/a/postgres-3)";

    #[test]
    fn a_sample_counts_for_its_innermost_function_and_for_each_caller_in_the_tree() {
        let round = |transactions| {
            Stacks::parse(PRINTED.lines().map(String::from), 100.0).for_each_of(transactions)
        };
        let profile = profile(&[round(10.0), round(50.0)]);
        let own = ["ExecScan", UNNAMED, "do_syscall_64 [kernel]"]
            .map(|name| (name.to_owned(), vec![10.0, 2.0]));
        assert_eq!(profile.functions, own);
        let tree = [
            (0, UNNAMED, 6.0),
            (0, "main", 12.0),
            (1, "ExecScan", 12.0),
            (2, "do_syscall_64 [kernel]", 6.0),
        ];
        assert_eq!(profile.frames, tree.map(|(depth, name, us)| Frame(depth, name.into(), us)));
        assert_eq!(unnamed_share(&profile), 1.0 / 3.0);
    }

    #[test]
    fn any_text_gives_a_tree_whose_frames_have_their_callers() {
        let (mut rng, parts) = (
            fastrand::Rng::with_seed(1),
            ["\n\t1 ", "\n", "a", "é", " (", "/", ")", ".", "[unknown]"],
        );
        for _ in 0..500 {
            let text = String::from_iter((0..60).map(|_| parts[rng.usize(..parts.len())]));
            let frames = profile(&[Stacks::parse(text.lines().map(String::from), 1.0)]).frames;
            assert!(frames.windows(2).all(|pair| pair[1].0 <= pair[0].0 + 1), "{text}");
        }
    }
}
