//! The words in which an experiment is judged.

use serde::{Deserialize, Serialize};

use crate::experiment::{CellId, Status};

words! {
    Verdict { Slower, Faster, Equivalent, Inconclusive, NotTested }
}

impl Verdict {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Slower | Self::Faster)
    }

    pub fn finding(self) -> Option<Finding> {
        match self {
            Self::Slower => Some(Finding::Slower),
            Self::Inconclusive => Some(Finding::Inconclusive),
            Self::NotTested => Some(Finding::NotTested),
            Self::Faster | Self::Equivalent => None,
        }
    }
}

words! {
    LeakVerdict { Leak, Stable, Inconclusive, NotTested }
}

words! {
    /// What `--fail-on` can name.
    Finding { Inconclusive, Leak, NotTested, Slower, NotCleared, ResultDiffers, Step }
}

words! {
    /// How a variant's results compare with the baseline's.
    Answers { Same, Differs, Unchecked }
}

words! {
    /// When a comparison has had enough rounds: with a verdict, or as soon as it is cleared.
    #[derive(Default)]
    Until { #[default] Decided, Cleared }
}

impl Until {
    /// Where being cleared is enough, what is cleared needs no more rounds and gives no finding.
    pub fn is_met_by(self, cleared: bool) -> bool {
        cleared && self == Self::Cleared
    }
}

/// The first word of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Error,
    Fail,
    Unsure,
    /// Nothing was compared.
    Done,
    Pass,
}

/// What the harness needs to know of a comparison while it runs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub cell: CellId,
    pub variant: String,
    pub verdict: Verdict,
    /// It needs no more rounds, by the experiment's [`Until`].
    pub settled: bool,
    pub results_differ: bool,
    pub cleared: bool,
    pub rounds: usize,
    pub ratio: Option<f64>,
    /// Only if both ends are known.
    pub bounds: Option<(f64, f64)>,
    /// These two are as in [`crate::judged::Comparison`].
    pub rounds_to_clear: Option<usize>,
    pub rounds_to_decide: Option<usize>,
}

/// What decides the command's exit code.
#[derive(Debug, Serialize, Deserialize)]
pub struct Gate {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub not_looked_for: Vec<Finding>,
    /// There is a comparison or a soak.
    pub judged: bool,
    pub lacks_boots: bool,
    /// As in [`crate::judged::Judged`].
    pub history: usize,
}
