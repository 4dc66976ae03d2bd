//! What a bisection keeps of a step, from that step's own report.

use anyhow::Result;
use benchprobe_model::bisection::{Purpose, Step, StepFigures};
use benchprobe_model::leak::LeakChange;
use benchprobe_model::notice::Notice;
use benchprobe_model::verdict::{Answers, LeakVerdict, Verdict};
use serde::Deserialize;

use crate::store::Store;
use crate::store::queries::Format;

#[derive(Deserialize)]
struct Report {
    message: Option<String>,
    comparisons: Vec<Comparison>,
    leaks: Vec<Leak>,
    results: Vec<Failure>,
    causes: Vec<Cause>,
    plan_changes: Vec<serde::de::IgnoredAny>,
    warnings: Vec<Notice>,
}

#[derive(Deserialize)]
struct Comparison {
    verdict: Verdict,
    reason: Option<String>,
    result: Answers,
    #[serde(flatten)]
    figures: StepFigures,
}

#[derive(Deserialize)]
struct Leak {
    verdict: LeakVerdict,
    change: Option<LeakChange>,
    reason: Option<String>,
    bytes_per_iteration: Option<f64>,
    bytes_per_second: Option<f64>,
    place: Option<String>,
    library: Option<String>,
}

#[derive(Deserialize)]
struct Failure {
    message: Option<String>,
}

#[derive(Deserialize)]
struct Cause {
    detail: String,
}

/// Returns the message of a run that failed.
pub fn fill(step: &mut Step, store: &Store, id: &str) -> Result<Option<String>> {
    let mut report: Report = serde_json::from_str(&store.report(id, None, Format::Json)?)?;
    step.seconds = store.past(id, None)?.seconds;
    step.profiles = store.profiles(id)?.try_into().ok();
    step.warnings = report.warnings;
    if let Some(Comparison { verdict, reason, result, figures }) = report.comparisons.pop() {
        let plan = (!report.plan_changes.is_empty()).then(|| "the plan changed".to_owned());
        let cause =
            report.causes.into_iter().next().filter(|_| step.question.purpose == Purpose::Confirm);
        let why =
            Vec::from_iter(plan.into_iter().chain(cause.map(|cause| cause.detail))).join("; ");
        // Too little time for one round is no fault of a candidate's.
        let lacked_time = figures.rounds == Some(0) && result != Answers::Differs;
        (step.verdict, step.figures) =
            (if lacked_time { Verdict::Inconclusive } else { verdict }, figures);
        step.detail = reason.or(Some(why).filter(|why| !why.is_empty()));
    } else if let [before, after] = &report.leaks[..] {
        of_leaks(step, [before, after]);
    }
    let failure = report.message.or(report.results.into_iter().find_map(|run| run.message));
    if failure.is_some() {
        (step.verdict, step.detail) = (Verdict::NotTested, failure.clone());
    }
    Ok(failure)
}

fn of_leaks(step: &mut Step, both @ [_, after]: [&Leak; 2]) {
    step.verdict = match after.change {
        Some(LeakChange::New | LeakChange::Worse) => Verdict::Slower,
        Some(LeakChange::Fixed | LeakChange::Smaller) => Verdict::Faster,
        Some(LeakChange::Same) => Verdict::Equivalent,
        None if both.iter().any(|leak| leak.verdict == LeakVerdict::NotTested) => {
            Verdict::NotTested
        }
        None => Verdict::Inconclusive,
    };
    let rates = |rate: fn(&Leak) -> Option<f64>| Some([rate(both[0])?, rate(both[1])?]);
    let by_iteration = rates(|leak| leak.bytes_per_iteration);
    step.figures.by_clock = by_iteration.is_none();
    step.figures.leaked_bytes = by_iteration.or(rates(|leak| leak.bytes_per_second));
    let leaker = both[usize::from(step.verdict == Verdict::Slower)];
    let library =
        leaker.library.as_ref().map_or(String::new(), |name| format!(", allocated by {name}"));
    step.detail = match step.verdict.is_change() {
        true => leaker.place.as_ref().map(|place| format!("the leak is {place}{library}")),
        false => both.iter().find_map(|leak| leak.reason.clone()),
    };
}

/// For the progress.
pub fn line(step: &Step) -> String {
    let change = step.figures.ratio.map(|ratio| match (0.5..2.0).contains(&ratio) {
        true => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
        false => {
            format!("{:.1}x {}", ratio.max(1.0 / ratio), if ratio < 1.0 { "down" } else { "up" })
        }
    });
    match (step.verdict, change) {
        (Verdict::NotTested, _) => {
            format!("not tested: {}", step.detail.as_deref().unwrap_or_default())
        }
        (_, Some(change)) if step.question.purpose == Purpose::Narrow => change,
        (verdict, Some(change)) => format!("{change}, {verdict}"),
        (Verdict::Slower, None) => "leaks more".into(),
        (Verdict::Faster, None) => "leaks less".into(),
        (verdict, None) => verdict.to_string(),
    }
}
