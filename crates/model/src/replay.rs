//! A log's statements, replayed on each variant.
//!
//! A replay is its experiment's only workload. Each statement that is timed is a cell of
//! [`Family::Replay`](crate::experiment::Family), whose `workload` is the statement's text without its
//! values. The cells are declared after the first pass, so one that was left out is no cell.
//!
//! - A **run** is one statement's executions in one round: `transactions` counts them, `seconds` is their
//!   total time, and `tps` is the one over the other. Every variant gets the same ones. A round leaves
//!   out the statements that are settled, so cells differ in their rounds. `round_seconds` is that of
//!   the whole round, and so the same in all its cells. A statement that fails gives no failed run.
//! - **Results** are the experiment's `answers`: a digest for each variant, over those executions that
//!   can be checked. A variant has none where it is `unchecked`, or fails.
//! - **Plans** are its `plan_shapes`, with the start of the cell's text for their statement.
//!
//! Nothing here can hold a value from the log.

use serde::{Deserialize, Serialize};

use crate::experiment::CellId;
use crate::run::Metrics;

/// What the first pass found. It is recorded once.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Replay {
    /// All that the log records.
    pub executions: u64,
    /// The rest were replayed. That includes BEGIN, SET and the like, which are no cells.
    pub left_out: Vec<LeftOut>,
    pub statements: Vec<ReplayedStatement>,
    /// It grows if a statement begins to fail in a timed round.
    #[serde(default)]
    pub errors: Vec<StatementError>,
}

impl Replay {
    pub fn replayed(&self) -> u64 {
        self.executions.saturating_sub(self.left_out.iter().map(|left| left.executions).sum())
    }
}

/// Executions of the log that were not replayed, at capture or at replay.
#[derive(Debug, Serialize, Deserialize)]
pub struct LeftOut {
    /// A word in snake case. It is kept as text, since a later release may have written it.
    pub reason: String,
    /// The same for a reader, to follow a count, as in "12 write, which needs --allow-writes".
    pub message: String,
    /// Worked out from the sample, where only some of a statement's were left out.
    pub executions: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReplayedStatement {
    pub cell: CellId,
    /// In the log, less those that were left out. Times the mean time of one, this is its weight.
    pub executions: u64,
    /// How many of them, with their values, stand for all.
    pub sampled: u64,
    /// The mean time of one on the baseline in the first pass, for want of a run.
    pub first_ms: f64,
    pub unchecked: Option<Unchecked>,
}

words! {
    /// Why a statement's rows were not compared.
    Unchecked {
        /// Two executions on the baseline gave different rows.
        Varies,
        /// It uses the clock, random numbers, a sequence or the server's own state.
        Volatile,
        /// Which rows it gives, or in what order it gathers them, is up to its plan.
        Unordered,
        /// Something before it wrote other rows, or failed, on a variant.
        AfterDifference,
        /// It was cancelled for taking too long.
        TooSlow,
    }
}

/// A statement that works on the baseline fails on a variant, which is a finding. It is not timed there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatementError {
    pub cell: CellId,
    pub variant: String,
    pub sqlstate: String,
    /// In our words, or in the server's where those cannot quote a value.
    pub message: String,
}

/// The record that declares a replay's cells.
#[derive(Debug, Serialize)]
pub struct Declaration<'a> {
    #[serde(flatten)]
    pub replay: Replay,
    pub clients: u32,
    pub cells: Vec<ReplayCell>,
    pub answers: Vec<Said<'a>>,
    pub plans: Vec<Said<'a>>,
}

#[derive(Debug, Serialize)]
pub struct ReplayCell {
    pub cell: CellId,
    pub statement: String,
}

/// A variant's digest for a statement, or the shape of its plan.
#[derive(Debug, Serialize)]
pub struct Said<'a> {
    pub cell: CellId,
    pub variant: &'a str,
    pub text: String,
}

/// One variant's executions of one statement in a round.
#[derive(Debug, Serialize)]
pub struct StatementRun<'a> {
    pub cell: CellId,
    pub variant: &'a str,
    pub transactions: u64,
    pub seconds: f64,
    pub metrics: Metrics,
}
