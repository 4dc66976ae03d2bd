//! The versions of the rules. An experiment is judged by the one that it was recorded with, so that
//! an upgrade never rewrites an old verdict, except to correct a wrong one.

use benchprobe_model::experiment::{Experiment, Measure, Unit};
use benchprobe_stats::verdict::Rule;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    First,
    Second,
}

impl Method {
    /// `None` for one of a later release.
    pub fn numbered(number: u32) -> Option<Self> {
        [Self::First, Self::Second].get(number.checked_sub(1)? as usize).copied()
    }

    /// The rule for one comparison, with its share of the error rate.
    pub(crate) fn rule(self, e: &Experiment) -> Rule {
        let cells = e.cells_of(Measure::Throughput).count();
        let variants = match (self, e.unit) {
            (Self::Second, _) | (Self::First, Unit::Round) => e.variants.len().saturating_sub(1),
            (Self::First, Unit::Boot | Unit::Run) => 1,
        };
        shared_among(e, cells * variants)
    }
}

/// The rule for one of several tests, which together keep the experiment's confidence.
pub(crate) fn shared_among(e: &Experiment, tests: usize) -> Rule {
    Rule { alpha: (1.0 - e.confidence) / tests as f64, margin: e.margin }
}
