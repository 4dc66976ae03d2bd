//! pgbench or sysbench on this machine as a run's load, counted from its log as that is written.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use benchprobe_model::record::Resting;

use super::clock::Clock;
use super::gate::{self, Gate};
use super::pgbench::{self, Pgbench};
use super::program::Program;
use super::sysbench::Sysbench;
use super::tally::Tally;
use super::workspace::Workspace;
use super::{Load, Request, Totals};
use crate::pg::failure::Failure;
use crate::plan::cell::Cell;
use crate::spec::workload::Kind;
use crate::sys::interrupt;
use crate::sys::process::family::{Family, Frozen};
use crate::sys::process::placement;

/// The least and the most time between two looks at clients that are on their way to the gate.
const LOOKS: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(20)];

pub struct Local {
    // First, so that it is woken before it is ended.
    paused: Option<Frozen>,
    family: Family,
    /// Its threads, where the choice of their cores is left to the harness.
    movable: Option<u32>,
    is_on_second_side: bool,
    program: Box<dyn Program>,
    gate: Option<Gate>,
    is_at_gate: bool,
    /// By how much its turns have been too long, since the last edge.
    overrun: Duration,
    /// After an error, pgbench still writes out its log.
    can_be_cut: bool,
    /// When its transactions were cancelled.
    cut_at: Option<u64>,
    tally: Tally,
    clock: Clock,
}

impl Local {
    /// A transaction that takes longer than `slow_from` counts as slow.
    pub fn launch(request: Request, slow_from: Duration, resting: Resting) -> Result<Self> {
        let (clock, cell) = (Clock::start(), request.cell);
        let mut tally = Tally::new(clock.now(), cell.clients, slow_from.as_micros() as u64);
        tally.is_paced = cell.rate.is_some();
        tally.is_gated = resting == Resting::Gated;
        if request.iterations.is_some() {
            tally.mark_edge(0);
        }
        let workspace = Workspace::new(request.scratch)?;
        let gate = tally.is_gated.then(|| Gate::new(workspace.file("gated"))).transpose()?;
        let cell = Cell { threads: super::threads(cell, resting), ..cell.clone() };
        let request = Request { cell: &cell, ..request };
        let movable = request.cores.is_none().then_some(cell.threads);
        let program: Box<dyn Program> = match &cell.workload.kind {
            Kind::Sysbench { test, .. } => {
                Box::new(Sysbench::launch(test, request, workspace, gate.as_ref())?)
            }
            _ => Box::new(Pgbench::launch_in(
                request,
                &pgbench::scripts(request)?,
                workspace,
                gate.as_ref(),
            )?),
        };
        let overrun = Duration::ZERO;
        Ok(Self {
            paused: None,
            family: Family::default(),
            movable,
            is_on_second_side: false,
            program,
            gate,
            is_at_gate: false,
            overrun,
            can_be_cut: !cell.workload.is_sysbench(),
            cut_at: None,
            tally,
            clock,
        })
    }

    fn await_arrival(&mut self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        while !self.has_ended()? && !gate::have_all_arrived(self.program.pid()) {
            interrupt::check()?;
            if start.elapsed() > patience {
                bail!(
                    "transactions were still running after {} s; raise --budget",
                    patience.as_secs()
                );
            }
            std::thread::sleep((start.elapsed() / 10).clamp(LOOKS[0], LOOKS[1]));
        }
        self.overrun += start.elapsed();
        Ok(())
    }
}

impl Load for Local {
    fn pid(&self) -> Option<i32> {
        Some(self.program.pid())
    }

    fn workspace(&self) -> &Workspace {
        self.program.workspace()
    }

    fn is_connected(&mut self, backends: &mut dyn FnMut() -> Result<usize>) -> Result<bool> {
        self.keep_up(Some(Instant::now() + LOOKS[1]))?;
        // Behind a pooler there may never be a backend for each.
        Ok(self.tally.has_heard_all()
            || self.program.is_connected(self.tally.clients(), backends)?)
    }

    fn has_ended(&mut self) -> Result<bool> {
        self.program.has_ended()
    }

    fn complaint(&self) -> Option<Failure> {
        self.program.complaint()
    }

    fn keep_up(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.program.logs().drain(|transaction| self.tally.add(transaction), deadline)
    }

    fn pause(&mut self, at: Instant) {
        self.tally.pause(self.clock.at(at));
    }

    fn resume(&mut self) {
        self.tally.resume(self.clock.now());
    }

    fn rest(&mut self, patience: Duration) -> Result<()> {
        if self.is_at_gate || self.paused.is_some() || self.has_ended()? {
            return Ok(());
        }
        if let Some(gate) = &self.gate {
            gate.close();
            self.is_at_gate = true;
            self.await_arrival(patience)?;
            self.pause(Instant::now());
        } else {
            let (paused, at) = self.family.freeze(&[self.program.pid()]);
            self.paused = Some(paused);
            self.pause(at);
            // Left alone, it would keep for a whole run whatever luck placed it beside or apart from
            // the backends of a server on this machine.
            if let Some(threads) = self.movable {
                self.is_on_second_side ^= true;
                placement::move_to_side(self.program.pid(), threads, self.is_on_second_side);
            }
        }
        Ok(())
    }

    fn end_rest(&mut self) {
        if std::mem::take(&mut self.is_at_gate) || self.paused.is_some() {
            self.resume();
            self.paused = None;
            self.gate.iter().for_each(Gate::open);
        }
    }

    fn sits_out(&mut self, turn: Duration) -> bool {
        self.overrun.checked_sub(turn).inspect(|&left| self.overrun = left).is_some()
    }

    fn mark_edge(&mut self) -> Result<()> {
        self.overrun = Duration::ZERO;
        self.tally.mark_edge(self.clock.now());
        Ok(())
    }

    fn finish(&mut self) {
        self.program.finish();
    }

    fn expect_cancelling(&mut self) -> bool {
        self.cut_at = (self.can_be_cut && !self.tally.is_paced).then(|| self.clock.now());
        self.cut_at.is_some()
    }

    fn transactions(&self) -> u64 {
        self.tally.done
    }

    fn errors(&self) -> u64 {
        self.tally.failed
    }

    fn conclude(&mut self) -> Result<Totals> {
        self.gate.iter_mut().try_for_each(Gate::finish)?;
        self.keep_up(None)?;
        let totals = match self.cut_at.is_some_and(|at| self.tally.cut_short(at)) {
            true => Totals { is_cut_short: true, ..self.tally.count() },
            false => self.program.count(&self.tally)?,
        };
        ensure!(!self.clock.was_stepped(), "the system clock was set during the run");
        Ok(totals)
    }
}
