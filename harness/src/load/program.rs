//! pgbench or sysbench, as one process on this machine that logs its transactions.

use anyhow::Result;

use super::Totals;
use super::log::Logs;
use super::tally::Tally;
use super::workspace::Workspace;
use crate::pg::failure::Failure;

pub trait Program {
    fn pid(&self) -> i32;
    fn workspace(&self) -> &Workspace;
    fn logs(&mut self) -> &mut Logs;
    fn is_connected(
        &self,
        clients: usize,
        backends: &mut dyn FnMut() -> Result<usize>,
    ) -> Result<bool>;
    fn has_ended(&mut self) -> Result<bool>;
    fn complaint(&self) -> Option<Failure>;
    fn finish(&mut self);
    /// After it has ended, and `tally` has its whole log: judges its success, and counts.
    fn count(&mut self, tally: &Tally) -> Result<Totals>;
}
