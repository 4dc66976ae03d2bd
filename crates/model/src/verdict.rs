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
}

words! {
    LeakVerdict { Leak, Stable, Inconclusive, NotTested }
}

words! {
    /// What `--fail-on` can name.
    Finding { Inconclusive, Leak, NotTested, Slower }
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
    pub settled: bool,
    pub results_differ: bool,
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
}
