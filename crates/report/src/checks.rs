//! An experiment as a list of checks, each of which passes or has a finding.

use benchprobe_model::bisection::{Bisection, Step};
use benchprobe_model::experiment::{Cell, Status};
use benchprobe_model::judged::{Comparison, Judged};
use benchprobe_model::verdict::{Finding, Until, Verdict};
use itertools::Itertools;
use serde::Serialize;

use crate::titles::Titles;
use crate::{bisection, headline, kind, leak_words, metrics, words};

#[derive(Serialize)]
pub struct Check {
    /// Mostly a variant.
    pub group: String,
    pub name: String,
    pub finding: Option<Finding>,
    /// The experiment failed, or did not finish.
    pub is_error: bool,
    pub message: String,
}

impl Check {
    fn new(group: &str, name: String, finding: Option<Finding>, message: String) -> Self {
        Self { group: group.into(), name, finding, is_error: false, message }
    }
}

pub fn all(judged: &Judged) -> Vec<Check> {
    let (e, titles) = (judged.experiment, Titles::of(judged.experiment));
    let name = |cell: &Cell, what: &str| format!("{}: {what}", titles.key(cell));
    let mut checks = Vec::from_iter(judged.counted().flat_map(|c| of_comparison(judged, c, name)));
    checks.extend(judged.soaks.iter().map(|soak| {
        let (finding, message) = (judged.finding_of(soak), leak_words::leak(&soak.leak));
        Check::new(&soak.variant.name, name(soak.cell, "leaks"), finding, message)
    }));
    checks.extend(judged.bisection.iter().flat_map(of_bisection));

    // Some findings are about no one cell, and being cleared can make up for being inconclusive.
    let is_excused = |f: Finding| {
        f == Finding::Inconclusive && e.until() == Until::Cleared && judged.bisection.is_none()
    };
    let is_told = |f: Finding| checks.iter().any(|check| check.finding == Some(f));
    let left = judged.findings.iter().copied().find(|&f| !is_told(f) && !is_excused(f));
    let said = [headline::of(judged).to_string()].into_iter().chain(e.message.clone()).join(": ");
    let whole = Check::new("experiment", "is complete".into(), left, said);
    checks.push(Check { is_error: e.outcome != Status::Done, ..whole });
    checks
}

fn of_comparison(
    judged: &Judged,
    c: &Comparison,
    name: impl Fn(&Cell, &str) -> String,
) -> Vec<Check> {
    let counts = |cleared: bool| !judged.experiment.until().is_met_by(cleared);
    let message = |verdict: String, details: [Option<String>; 2]| {
        let against = format!("{verdict} against {}", judged.baseline.name);
        [against].into_iter().chain(details.into_iter().flatten()).join("; ")
    };
    let finding = match c.has_other_answer && judged.findings.contains(&Finding::ResultDiffers) {
        true => Some(Finding::ResultDiffers),
        false => c.verdict.finding().filter(|_| counts(c.cleared)),
    };
    let said = message(kind::verdict(c).text, [kind::figures(c), words::reason(judged, c)]);
    let speed = Check::new(&c.variant.name, name(c.cell, "speed"), finding, said);
    let others = c.metrics.iter().map(|m| {
        let details = [m.estimate.map(metrics::movement), metrics::reason(judged, (c, m))];
        let finding = m.verdict.finding().filter(|_| counts(m.cleared));
        let said = message(m.verdict.to_string(), details);
        Check::new(&c.variant.name, name(c.cell, metrics::name(m.metric)), finding, said)
    });
    [speed].into_iter().chain(others).collect()
}

fn of_bisection(b: &Bisection) -> Vec<Check> {
    let check = |step: &Step| {
        let finding = match step.verdict {
            Verdict::Slower => Some(b.harm()),
            verdict => verdict.finding(),
        };
        let said = [Some(bisection::word(b, step)), bisection::figures(step), step.detail.clone()];
        let name = bisection::ends(b, step).join(" to ");
        Check::new("bisection", name, finding, said.into_iter().flatten().join("; "))
    };
    b.changes.iter().map(|change| change.1).chain(b.open.iter().copied()).map(check).collect()
}
