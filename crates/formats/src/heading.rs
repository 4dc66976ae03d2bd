//! The lines that people put between runs to say what they are.

use std::collections::BTreeMap;

use crate::summary::Summary;

const MARKS: &str = "#*=-_>` ";
/// A heading of only these words and numbers counts runs, and does not tell them apart.
const COUNTERS: [&str; 22] = [
    "run",
    "runs",
    "round",
    "iteration",
    "iter",
    "trial",
    "test",
    "pass",
    "repeat",
    "repetition",
    "attempt",
    "try",
    "sample",
    "result",
    "results",
    "output",
    "warm",
    "warmup",
    "of",
    "first",
    "second",
    "third",
];
/// The tools print these too.
const NOISE: [&str; 9] = [
    "threads ",
    "initializing",
    "latency",
    "queries performed",
    "general statistics",
    "throughput",
    "done",
    "password",
    "time limit",
];

/// Without the marks of Markdown, or a frame of signs.
pub fn bare(line: &str) -> &str {
    line.trim_matches(|c: char| MARKS.contains(c))
}

/// The signs that make it a heading, as in `## a`, `**a**` or `=== a ===`.
pub fn marks(line: &str) -> Option<&str> {
    let marks = line[..line.len() - line.trim_start_matches(|c| MARKS.contains(c)).len()].trim();
    let is_heading = marks.starts_with('#') || (marks.len() > 1 && !marks.starts_with(['`', '>']));
    (is_heading && !bare(line).is_empty()).then_some(marks)
}

/// Whether it is marked, or is like `Instance: m5a.large`.
pub(crate) fn is_likely(line: &str) -> bool {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphabetic() || c == ' ');
    marks(line).is_some() || line.split_once(": ").is_some_and(|(key, _)| is_key(key))
}

/// What a heading says besides the number or time of a run; `None` if that is nothing.
pub fn subject(line: &str) -> Option<String> {
    let is_time = |word: &&str| {
        let signs = word.matches([':', '-']).count();
        signs >= 2 && word.chars().all(|c| c.is_ascii_digit() || ":-.[]()TZ+".contains(c))
    };
    let (mut kept, mut is_counting) = (Vec::new(), false);
    for word in bare(line).split(' ').filter(|word| !is_time(word)) {
        let letters = word.replace(|c: char| !c.is_alphabetic(), "").to_lowercase();
        is_counting = COUNTERS.contains(&letters.as_str())
            || (is_counting && ["", "up", "s"].contains(&letters.as_str()));
        kept.extend((!is_counting && word.contains(char::is_alphanumeric)).then_some(word));
    }
    (!kept.is_empty()).then(|| kept.join(" ").trim_end_matches([':', ',']).to_owned())
}

/// The headings in force as a file is read: one for each kind of marks.
#[derive(Default)]
pub struct Outline(BTreeMap<String, String>);

impl Outline {
    /// Takes the lines before the next run, and returns what that run stands under.
    pub fn over(&mut self, run: &Summary) -> Option<String> {
        const MOST_KINDS: usize = 8;
        let is_plain = |line: &&String| {
            let lower = line.to_lowercase();
            line.starts_with(char::is_alphanumeric)
                && line.split(' ').count() <= 5
                && !line.contains(": ")
                && !line.ends_with(['.', ';'])
                && !lower.contains("bench")
                && !NOISE.iter().any(|start| lower.starts_with(start))
        };
        let marked = run.lines_before().filter_map(|line| Some((marks(line)?, line)));
        let plain = run.preamble.iter().rfind(|line| !line.starts_with("```")).filter(is_plain);
        for (marks, line) in marked.chain(plain.map(|line| ("~", line))) {
            let Some(subject) = subject(line) else { continue };
            // A frame may be as wide as its text leaves room for.
            let kind = if marks.starts_with('#') { marks } else { &marks[..1] };
            self.0.retain(|other, _| !other.starts_with(kind));
            if self.0.len() < MOST_KINDS {
                self.0.insert(kind.to_owned(), subject);
            }
        }
        let all = Vec::from_iter(self.0.values().map(String::as_str));
        (!all.is_empty()).then(|| all.join(", "))
    }
}
