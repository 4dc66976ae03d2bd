//! The rules: from a stored experiment to its verdicts, causes, steps and warnings.
//!
//! Everything here is a pure function of the experiment. The arithmetic is in `benchprobe-stats`,
//! and `docs/verdicts.md` explains both.
#![forbid(unsafe_code)]

use benchprobe_model::experiment::{Experiment, Variant};
use benchprobe_model::judged::Judged;
use benchprobe_model::verdict::Outcome;

pub mod bisection;
pub mod boots;
mod causes;
mod compare;
mod conflicts;
mod differences;
mod figures;
mod findings;
mod functions;
mod layouts;
pub mod leaks;
mod means;
mod method;
mod metrics;
mod obstacles;
mod outlook;
mod replayed;
mod results;
mod samples;
mod scope;
pub mod steadiness;
mod steps;
mod totals;
mod warnings;
mod work;

pub use compare::estimate;
pub use method::{Method, Rules};

/// Judges an experiment by the rules of `method`, which should be those that it was recorded with.
/// `may_cancel` is called now and then during long work.
pub fn judge<'e>(
    experiment: &'e Experiment,
    method: Method,
    baseline: &'e Variant,
    may_cancel: &dyn Fn(),
) -> Judged<'e> {
    let samples = samples::Samples::of(experiment);
    let differences = differences::find(experiment);
    let boots = boots::count(experiment);
    let mut comparisons =
        compare::all(experiment, method, baseline, &samples, &differences, may_cancel);
    work::withhold(experiment, baseline, &mut comparisons);
    metrics::add(experiment, method, baseline, &differences, &mut comparisons);
    let bisection = bisection::of(experiment);
    let (steps, history) = steps::find(experiment, method, &samples, may_cancel);
    let mut judged = Judged {
        experiment,
        baseline,
        outcome: Outcome::Unsure,
        findings: Vec::new(),
        not_looked_for: Vec::new(),
        scope: Default::default(),
        observations: Vec::new(),
        totals: totals::all(experiment),
        means: means::geometric(experiment, baseline, &samples, &comparisons),
        replayed: Vec::new(),
        outlook: None,
        soaks: leaks::of_soaks(experiment, baseline),
        explained: causes::explain(experiment, baseline, &comparisons),
        profiled: functions::all(experiment, baseline, bisection.as_ref()),
        bisection,
        plan_changes: causes::plan_changes(experiment, baseline, &comparisons),
        steps,
        history,
        next_boot: boots::next(&boots),
        warnings: warnings::all(experiment, baseline, &comparisons, &boots),
        comparisons,
        differences,
        boots,
    };
    judged.replayed = replayed::all(&judged, &samples);
    judged.outlook = outlook::of(&judged);
    judged.findings = findings::all(&judged);
    judged.not_looked_for = scope::not_looked_for(&judged);
    judged.scope = scope::of(&judged);
    judged.observations = scope::observations(&judged);
    judged.outcome = findings::outcome(&judged);
    judged
}
