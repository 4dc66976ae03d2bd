//! Starting and stopping a throwaway server around its runs.
//!
//! Waking has three steps, so that the variants can take each at the same time. A server that was
//! left running serves the next cell too, if that needs the same one.

use anyhow::Result;
use benchprobe_host::process;

use super::{Owned, PRELOAD, STATEMENTS, Start, admin};
use crate::instrument::Instruments;
use crate::pg::connection::{Connection, Endpoint};
use crate::pg::launch::Launch;
use crate::plan::cell::Cell;
use crate::plan::layout::DATABASE;
use crate::sys::process::placement;

const PREWARM: &str = include_str!("../../../sql/prewarm.sql");

impl Owned<'_> {
    /// Changes how its servers are started from now on.
    pub fn relaunch(&mut self, change: impl Fn(&mut Launch)) {
        self.slots.iter_mut().for_each(|slot| change(&mut slot.cluster.launch));
    }

    /// Begins to start the server as it was after loading, unless a fitting one is running.
    pub fn launch(&mut self, cell: &Cell, cores: Option<u32>, tools: Instruments) -> Result<()> {
        let mut extra = Vec::new();
        if tools.statements && !self.preloaded.contains(STATEMENTS) {
            let own = Some(&self.preloaded).filter(|libraries| !libraries.trim().is_empty());
            let own = own.map_or(String::new(), |own| format!("{own},"));
            extra = vec![format!("{PRELOAD}={own}{STATEMENTS}"), format!("{STATEMENTS}.save=off")];
        }
        // A wrapper such as taskset has the last word on the cores.
        let is_wrapped = !self.layout.variant.spec.wrapper.is_empty();
        let slot = self.layout.slot_of(cell);
        let layout = self.slots[slot].cluster.launch.layout;
        let start = Start { slot, extra, fixed_cores: is_wrapped.then_some(cores), layout };
        if self.cluster().pid().is_some() && self.start.as_ref() == Some(&start) {
            return Ok(());
        }
        self.cluster_mut().stop()?;
        self.programs.check_unchanged()?;
        (self.current, self.warming) = (slot, None);
        if std::mem::take(&mut self.slots[slot].written) {
            self.cluster_mut().restore().inspect_err(|_| self.slots[slot].written = true)?;
        }
        let at_once = cores.map(|cores| cores.max(self.layout.peers.len() as u32));
        self.cluster_mut().spawn(start.fixed_cores.unwrap_or(at_once), &start.extra)?;
        self.start = Some(start);
        Ok(())
    }

    /// Waits for it to start, and begins to fill its shared buffers.
    pub fn warm(&mut self, cell: &Cell, tools: Instruments) -> Result<()> {
        self.cluster_mut().await_start()?;
        let has_tables = cell.workload.source().is_some() || cell.dataset.is_some();
        if tools.prewarm && has_tables && self.warming.is_none() {
            let connection = admin(self.cluster(), DATABASE).connect()?;
            connection.send(PREWARM, &[])?;
            self.warming = Some(connection);
        }
        Ok(())
    }

    /// Takes whichever steps are left, and returns where the cell's clients connect.
    pub fn wake(
        &mut self,
        cell: &Cell,
        cores: Option<u32>,
        tools: Instruments,
    ) -> Result<Endpoint> {
        self.launch(cell, cores, tools)?;
        // Until the run has shown otherwise.
        self.was_written = std::mem::replace(&mut self.slots[self.current].written, true);
        self.warm(cell, tools)?;
        self.warming.take().as_ref().map(Connection::receive).transpose()?;
        let is_movable = self.start.as_ref().is_some_and(|start| start.fixed_cores.is_none());
        if let Some(postmaster) = self.cluster().pid().filter(|_| is_movable) {
            // The postmaster first, so that a child that is born meanwhile inherits its cores.
            placement::repin(&[postmaster], cores)?;
            placement::repin(&process::family(postmaster), cores)?;
        }
        Ok(self.cluster().endpoint(DATABASE))
    }

    /// After a run that went well. `wrote` is whether it took any transaction id. Unless it `stays`
    /// for another cell, the server begins to stop.
    pub fn leave(&mut self, wrote: bool, stays: bool) {
        let written = wrote || self.was_written;
        self.slots[self.current].written = written;
        let is_discarded = written && self.cluster().has_snapshot();
        match stays {
            true => {}
            false if is_discarded && !self.cluster().launch.writes_at_exit => self.abandon(),
            false => self.cluster().ask_to_stop(),
        }
    }

    /// As [`Self::leave`], and waits until the server has stopped.
    pub fn rest(&mut self, wrote: bool) -> Result<()> {
        self.leave(wrote, false);
        self.cluster_mut().stop()
    }

    pub fn abandon(&mut self) {
        self.warming = None;
        self.cluster_mut().abandon();
    }
}
