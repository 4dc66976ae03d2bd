//! What an experiment comes to as a whole.

use std::collections::BTreeSet;

use benchprobe_model::experiment::{Measure, Status};
use benchprobe_model::judged::Judged;
use benchprobe_model::verdict::{Finding, Outcome, Until};

use crate::bisection;
use crate::method::Method;

/// The kinds of finding that can fail a gate.
pub fn all(judged: &Judged) -> Vec<Finding> {
    among(judged, Until::Decided)
}

/// Where being cleared is enough, what is cleared gives no finding.
fn among(judged: &Judged, until: Until) -> Vec<Finding> {
    if let Some(bisection) = &judged.bisection {
        return bisection::findings(bisection);
    }
    let e = judged.experiment;
    let counts = |cleared: bool| !until.is_met_by(cleared);
    let of_metrics =
        judged.metrics().filter(|m| counts(m.cleared)).filter_map(|m| m.verdict.finding());
    let of_speed =
        judged.counted().filter(|c| counts(c.cleared)).filter_map(|c| c.verdict.finding());
    let has_gap = e.runs.iter().any(|run| run.is_imported() && !run.is_ok())
        || e.cells_of(Measure::Throughput).any(|cell| e.runs_in(cell.cell).is_empty());
    // The first method knew no such finding. Row counts alone only take a verdict away.
    let has_other_result = Method::numbered(e.method) != Some(Method::First)
        && judged.counted().any(|c| c.has_other_answer);
    let all = of_speed
        .chain(of_metrics)
        .chain(has_other_result.then_some(Finding::ResultDiffers))
        .chain(judged.soaks.iter().filter_map(|soak| judged.finding_of(soak)))
        .chain(has_gap.then_some(Finding::NotTested));
    Vec::from_iter(BTreeSet::from_iter(all))
}

/// It passes only if it finished, and every comparison was decided in its favour, or was cleared
/// where no more was asked for.
pub fn outcome(judged: &Judged) -> Outcome {
    let gate = judged.gate();
    let open = among(judged, judged.experiment.until());
    let is_worse =
        |f: &Finding| matches!(f, Finding::Slower | Finding::Leak | Finding::ResultDiffers);
    match gate.status {
        Status::Failed => Outcome::Error,
        _ if judged.findings.iter().any(is_worse) => Outcome::Fail,
        Status::Incomplete | Status::Interrupted => Outcome::Unsure,
        Status::Done if !gate.judged => Outcome::Done,
        Status::Done if open.is_empty() => Outcome::Pass,
        Status::Done => Outcome::Unsure,
    }
}
