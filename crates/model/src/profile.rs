//! The functions in which a server spent its CPU time. Times are microseconds for one transaction.

use serde::{Deserialize, Serialize};

use crate::experiment::{Cell, CellId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    /// Each with its own time in each round, which leaves out the functions that it calls.
    pub functions: Vec<(String, Vec<f64>)>,
    /// The tree of calls. Each frame is followed by those that it calls.
    pub frames: Vec<Frame>,
}

/// Its depth from 0, its function, and its mean time with all that it calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame(pub usize, pub String, pub f64);

/// A row of the table `profile`.
#[derive(Debug, Deserialize)]
pub struct StoredProfile {
    pub cell: CellId,
    pub variant: String,
    #[serde(flatten)]
    pub profile: Profile,
}

/// Two profiles side by side, the baseline's first.
pub struct Profiled<'e> {
    /// A bisection has none.
    pub cell: Option<&'e Cell>,
    pub names: [&'e str; 2],
    pub profiles: [&'e Profile; 2],
    pub rounds: usize,
    /// The largest change first.
    pub functions: Vec<FunctionChange<'e>>,
}

pub struct FunctionChange<'e> {
    pub function: &'e str,
    pub baseline_us: f64,
    pub change_us: f64,
    /// The intervals of all functions hold together.
    pub bounds: Option<(f64, f64)>,
}

impl FunctionChange<'_> {
    pub fn is_proven(&self) -> bool {
        self.bounds.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }
}
