//! The first line of a report.

use benchprobe_model::experiment::Status;
use benchprobe_model::judged::{Judged, Reason};
use benchprobe_model::leak::LeakChange;
use benchprobe_model::scope::Aspect;
use benchprobe_model::verdict::{LeakVerdict, Outcome, Verdict};
use itertools::Itertools;

use crate::numbers::{count, percent};
use crate::scope;

pub struct Headline {
    pub word: &'static str,
    pub sentence: String,
}

impl std::fmt::Display for Headline {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}  {}", self.word, self.sentence)
    }
}

pub fn of(judged: &Judged) -> Headline {
    let (e, base) = (judged.experiment, &judged.baseline.name);
    let word = match judged.outcome {
        Outcome::Error => "ERROR",
        Outcome::Fail => "FAIL",
        Outcome::Unsure => "UNSURE",
        Outcome::Done => "DONE",
        Outcome::Pass => "PASS",
    };
    // A control is named only when it is all there is.
    let subject = match &judged.others().min_set_by_key(|variant| variant.is_control)[..] {
        [] => e.name.clone(),
        [other] => format!("{} vs {base}", other.name),
        others => format!("{} variants vs {base}", others.len()),
    };
    let state = match e.outcome {
        Status::Failed => Some("the run failed".into()),
        Status::Done if judged.gate().judged => None,
        Status::Done => {
            let failed = e.runs.iter().filter(|run| !run.is_ok()).count();
            let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
            Some(format!("{}{failed}, nothing compared", count(e.runs.len(), "run")))
        }
        unfinished => Some(unfinished.to_string()),
    };
    let parts = state
        .into_iter()
        .chain(of_speed(judged))
        .chain(of_memory(judged))
        .chain(scope::largest(judged));
    Headline { word, sentence: format!("{subject}: {}", parts.format("; ")) }
}

fn of_speed(judged: &Judged) -> Vec<String> {
    use Verdict::*;
    let (e, counts) =
        (judged.experiment, judged.counted().counts_by(|comparison| comparison.verdict));
    let total: usize = counts.values().sum();
    let is_clear = total > 0 && e.outcome == Status::Done && judged.counted().all(|c| c.cleared);
    let words = [
        (Slower, "slower"),
        (Faster, "faster"),
        (Inconclusive, "inconclusive"),
        (NotTested, "not tested"),
    ];
    let counts = words
        .iter()
        .filter_map(|(verdict, word)| Some(format!("{} of {total} {word}", counts.get(verdict)?)));
    let speeds = judged
        .scope
        .judged
        .iter()
        .filter(|a| matches!(a, Aspect::Throughput | Aspect::MeanLatency));
    let clear =
        format!("no regression beyond {} in {}", percent(e.margin), scope::aspects(speeds, " or "));
    let idle = judged.counted().find_map(|c| match c.reason {
        Some(Reason::DriedUp { .. }) => Some("the work ran out".into()),
        Some(Reason::NothingWritten { .. }) => Some("there was no work".into()),
        _ => None,
    });
    is_clear.then_some(clear).into_iter().chain(counts).chain(idle).collect()
}

fn of_memory(judged: &Judged) -> Vec<String> {
    let leaks = || judged.soaks.iter().map(|soak| &soak.leak);
    let with = |verdict| leaks().filter(|leak| leak.verdict == verdict).count();
    let changed = |change| {
        leaks()
            .filter(|leak| leak.change == Some(change) && leak.verdict == LeakVerdict::Leak)
            .count()
    };
    let fixed = leaks().filter(|leak| leak.change == Some(LeakChange::Fixed)).count();
    let (new, worse) = (changed(LeakChange::New), changed(LeakChange::Worse));
    let old = changed(LeakChange::Same) + changed(LeakChange::Smaller);
    let counts = [
        (if new + worse + fixed + old == 0 { with(LeakVerdict::Leak) } else { 0 }, "leak", ""),
        (new, "new leak", ""),
        (worse, "leak", " worse"),
        (fixed, "leak", " fixed"),
        (old, "leak", " in both"),
        (with(LeakVerdict::Inconclusive), "soak", " inconclusive"),
        (with(LeakVerdict::NotTested), "soak", " not tested"),
    ];
    let is_clear = !judged.soaks.is_empty() && with(LeakVerdict::Stable) == judged.soaks.len();
    let counts =
        counts.into_iter().filter(|part| part.0 > 0).map(|(n, noun, rest)| count(n, noun) + rest);
    is_clear.then(|| "no leak".into()).into_iter().chain(counts).collect()
}
