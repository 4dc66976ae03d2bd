//! pgbench on this machine as a run's load, counted from its log as that is written.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::clock::Clock;
use super::pgbench::Pgbench;
use super::tally::Tally;
use super::workspace::Workspace;
use super::{Load, Request, Totals};
use crate::pg::failure::Failure;

pub struct Local {
    pgbench: Pgbench,
    tally: Tally,
    clock: Clock,
}

impl Local {
    /// A transaction that takes longer than `slow_from` counts as slow.
    pub fn launch(request: Request, slow_from: Duration) -> Result<Self> {
        let clock = Clock::start();
        let mut tally = Tally::new(clock.now(), request.cell.clients, slow_from.as_micros() as u64);
        tally.is_paced = request.cell.rate.is_some();
        if request.iterations.is_some() {
            tally.mark_edge(0);
        }
        Ok(Self { pgbench: Pgbench::launch(request)?, tally, clock })
    }
}

impl Load for Local {
    fn pid(&self) -> Option<i32> {
        Some(self.pgbench.pid())
    }

    fn workspace(&self) -> &Workspace {
        &self.pgbench.workspace
    }

    fn is_connected(&mut self, backends: &mut dyn FnMut() -> Result<usize>) -> Result<bool> {
        Ok(self.pgbench.has_begun()
            && (self.pgbench.has_reported() || backends()? >= self.tally.clients()))
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.pgbench.status()?.is_some())
    }

    fn complaint(&self) -> Option<Failure> {
        self.pgbench.workspace.complaint()
    }

    fn keep_up(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.pgbench.drain(|transaction| self.tally.add(transaction), deadline)
    }

    fn pause(&mut self, at: Instant) {
        self.tally.pause(self.clock.at(at));
    }

    fn resume(&mut self) {
        self.tally.resume(self.clock.now());
    }

    fn mark_edge(&mut self) -> Result<()> {
        self.tally.mark_edge(self.clock.now());
        Ok(())
    }

    fn finish(&mut self) {
        self.pgbench.finish();
    }

    fn errors(&self) -> u64 {
        self.tally.failed
    }

    fn conclude(&mut self) -> Result<Totals> {
        self.keep_up(None)?;
        self.pgbench.check(&self.tally)?;
        ensure!(!self.clock.was_stepped(), "the system clock was set during the run");
        Ok(self.tally.count())
    }
}
