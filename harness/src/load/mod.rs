//! The load: running pgbench or sysbench, and counting what it did.

pub mod clock;
pub mod fleet;
pub mod gate;
mod host;
pub mod local;
pub mod log;
pub mod pgbench;
mod program;
pub mod relay;
pub mod replay;
pub mod sysbench;
pub mod tally;
pub mod workspace;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::record::Resting;

use crate::pg::connection::Endpoint;
use crate::pg::failure::Failure;
use crate::plan::Tools;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use workspace::Workspace;

/// All that one run's load is told.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub tools: &'a Tools,
    pub cell: &'a Cell,
    pub variant: &'a Variant,
    /// Where its workspace is made.
    pub scratch: &'a Path,
    pub endpoint: &'a Endpoint,
    /// Where a built-in workload's tables are, if not on the search path.
    pub schema: Option<&'a str>,
    pub with_extension: bool,
    pub cores: Option<u32>,
    pub seed: u32,
    /// Transactions for each client; `None` runs until [`Load::finish`].
    pub iterations: Option<u32>,
    /// What goes before and after a script's text. The latter starts with a meta-command.
    pub frame: (&'static str, &'static str),
}

/// What a run's clients did.
#[derive(Default)]
pub struct Totals {
    /// Transactions in the measured window, and its length.
    pub measured: f64,
    pub seconds: f64,
    /// Transactions in the whole run, warm-up and all.
    pub done: u64,
    pub errors: u64,
    /// Ascending `(microseconds, count)` pairs.
    pub latencies: Vec<(u64, u64)>,
    pub mean_latency_us: Option<f64>,
    /// More exact than `latencies` gives it.
    pub awake_p99_us: Option<u64>,
    /// The length of an interval in seconds, and the tps of each.
    pub progress: Option<(f64, Vec<f64>)>,
    /// The mean awake time of a transaction, over the whole run.
    pub typical: Duration,
    /// The share of the clients' time that went to slow transactions.
    pub slow_share: f64,
    /// The share of the clients' time that turns misjudge if only the clients rest: their waits at
    /// the gate for each other, or else the transactions that spanned a pause.
    pub doubt: f64,
    /// The share of the window in which a transaction that spanned two pauses was in flight.
    pub overrun: f64,
    /// On a load host: the share of its time for which the average pgbench thread was on a core.
    pub client_busy: Option<f64>,
    /// Transactions were cancelled, and count as if they had ended then.
    pub is_cut_short: bool,
}

/// A client can be held at the gate only if it has a thread to itself.
pub fn threads(cell: &Cell, resting: Resting) -> u32 {
    if resting == Resting::Gated { cell.clients } else { cell.threads }
}

/// One run's clients, while they are at work.
pub trait Load {
    /// Its process, if that is on this machine.
    fn pid(&self) -> Option<i32>;
    fn workspace(&self) -> &Workspace;
    /// Whether every client is at work. `backends` asks the server how many it has.
    fn is_connected(&mut self, backends: &mut dyn FnMut() -> Result<usize>) -> Result<bool>;
    fn has_ended(&mut self) -> Result<bool>;
    /// Why it ended, if it said.
    fn complaint(&self) -> Option<Failure>;
    /// Reads what it has written so far, or as much as can be read before `deadline`.
    fn keep_up(&mut self, _deadline: Option<Instant>) -> Result<()> {
        Ok(())
    }
    /// Only a load that can be sliced leaves pauses out of its time.
    fn pause(&mut self, _at: Instant) {}
    fn resume(&mut self) {}
    /// Holds the clients alone, beside a server that runs on, and leaves that time out.
    fn rest(&mut self, _patience: Duration) -> Result<()> {
        Ok(())
    }
    fn end_rest(&mut self) {}
    /// Whether it gives up a turn of this length, to make up for transactions that outlasted others.
    fn sits_out(&mut self, _turn: Duration) -> bool {
        false
    }
    /// The first call opens the measured window, and the second closes it.
    fn mark_edge(&mut self) -> Result<()> {
        Ok(())
    }
    /// Asks it to end once the transactions in flight have.
    fn finish(&mut self) {}
    /// Says that its transactions are about to be cancelled. False if it could not count them then.
    fn expect_cancelling(&mut self) -> bool {
        false
    }
    /// Transactions that it is known to have done so far.
    fn transactions(&self) -> u64 {
        0
    }
    /// Transactions that have failed so far.
    fn errors(&self) -> u64 {
        0
    }
    /// After it has ended: judges its success, and counts.
    fn conclude(&mut self) -> Result<Totals>;
}
