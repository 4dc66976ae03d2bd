//! A variant's server: a throwaway cluster that the harness owns, or one that it borrows.

pub mod access;
pub mod borrowed;
mod cache;
pub mod census;
mod databases;
mod fence;
pub mod fill;
mod fingerprint;
mod followers;
pub mod generate;
mod given;
mod owned;
pub mod room;
pub mod schema;
mod trial;
pub mod undoing;

use std::path::Path;

use anyhow::{Result, anyhow};
use benchprobe_model::experiment::Environment;
use benchprobe_model::notice::Notice;

use crate::instrument::{Instruments, environment};
use crate::pg::account::Account;
use crate::pg::cluster::Cluster;
use crate::pg::failure::Fault;
use crate::pg::launch::Launch;
use crate::plan::cell::Cell;
use crate::plan::guard::Guards;
use crate::plan::layout::Layout;
use crate::plan::setup::Stage;
use crate::plan::variant::{Site, Variant};
use crate::spec::workload::Workload;
use crate::store::home::Home;
use access::Access;
use borrowed::{Borrowed, Survey};
use census::Census;
use owned::Owned;

enum Server<'plan> {
    Owned(Box<Owned<'plan>>),
    Borrowed(Box<Borrowed<'plan>>),
}

pub struct Target<'plan> {
    pub variant: &'plan Variant,
    server: Server<'plan>,
    instruments: Instruments,
    probes_jit: bool,
    allow_writes: bool,
    pub has_jit: bool,
    /// Why it is not what its variant asks for, and so is not measured.
    pub unfit: Option<String>,
}

impl<'plan> Target<'plan> {
    /// Refuses what cannot work there, before anything is recorded.
    pub fn create(
        layout: Layout<'plan>,
        guards: Guards,
        folder: &Path,
        account: &Account,
    ) -> Result<Self> {
        let (variant, probes_jit) = (layout.variant, layout.any_workload(Workload::probes_jit));
        let server = match &variant.site {
            Site::Build(build) => {
                Server::Owned(Box::new(Owned::create(layout, build, folder, account)?))
            }
            Site::Remote(endpoint) => {
                Server::Borrowed(Box::new(Borrowed::create(layout, guards, endpoint)?))
            }
        };
        Ok(Self {
            variant,
            probes_jit,
            allow_writes: guards.allow_writes,
            server,
            instruments: Instruments::default(),
            has_jit: false,
            unfit: None,
        })
    }

    /// The second half of [`Self::create`].
    pub fn await_creation(&mut self) -> Result<()> {
        match &mut self.server {
            Server::Owned(owned) => owned.await_creation(),
            Server::Borrowed(_) => Ok(()),
        }
    }

    /// What it could be instrumented with.
    pub fn offer(&mut self) -> Result<Instruments> {
        let (instruments, connection) = match &mut self.server {
            Server::Owned(owned) => owned.offer()?,
            Server::Borrowed(borrowed) => borrowed.offer()?,
        };
        // Asking loads LLVM, which takes a moment.
        if self.probes_jit || self.cluster().is_none() {
            self.has_jit = connection.value(
                "SELECT to_json(pg_jit_available()) FROM set_config('jit', 'on', true)",
                &[],
            )?;
        }
        Ok(instruments)
    }

    /// Gets it ready to be measured, and returns its environment.
    pub fn load(
        &mut self,
        instruments: Instruments,
        home: &Home,
        scratch: &Path,
    ) -> Result<Environment> {
        self.instruments = instruments;
        match &mut self.server {
            Server::Owned(owned) => owned.load(instruments, self.has_jit, home, scratch),
            Server::Borrowed(borrowed) => borrowed.load(scratch),
        }
    }

    /// What tells this sample of its variant from others, and the kernel's boot id. A start command
    /// makes a new sample with each new server, which for a throwaway cluster is at each visit. So
    /// does a restart where the boot cannot be seen.
    pub fn boot(&self, visit: u32, any_has_commands: bool) -> Result<(String, Option<String>)> {
        let (server, kernel) = match &self.variant.site {
            Site::Build(_) => (format!("visit {visit}"), environment::own_boot()),
            Site::Remote(endpoint) => {
                let connection = endpoint.connect()?;
                (environment::server_start(&connection)?, environment::remote_boot(&connection)?)
            }
        };
        let is_started =
            self.variant.spec.start.is_some() || (self.cluster().is_some() && any_has_commands);
        Ok((kernel.clone().filter(|_| !is_started).unwrap_or(server), kernel))
    }

    /// Keeps it as 0.1.0 would have set it up, for an experiment that that release began.
    pub fn set_up_as_first_release(&mut self) {
        if let Server::Owned(owned) = &mut self.server {
            owned.heeds_alter_system = false;
        }
    }

    /// What the setup files that it ran itself have loaded, if its layout asks for that.
    pub fn censuses(&self, layout: &Layout) -> Result<Vec<Census>> {
        let connection = match (&self.server, &self.variant.site) {
            (Server::Owned(owned), _) => return Ok(owned.censuses.clone()),
            (_, Site::Remote(endpoint)) if layout.takes_census && !layout.setups.is_empty() => {
                endpoint.connect()?
            }
            _ => return Ok(Vec::new()),
        };
        let role = Survey::take(&connection)?.role;
        let schemas =
            layout.slots.iter().filter_map(|slot| schema::name(layout, slot.dataset, &role));
        let take = |(slot, schema): (usize, String)| {
            Census::take(&connection, Some(&schema), self.variant, (slot, Stage::Own))
        };
        schemas.enumerate().map(take).collect()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        match &mut self.server {
            Server::Owned(owned) => std::mem::take(&mut owned.notices),
            Server::Borrowed(borrowed) => std::mem::take(&mut borrowed.notices),
        }
    }

    /// Why this cell could not show anything here.
    pub fn cannot_run(&self, cell: &Cell) -> Option<&'static str> {
        match cell.workload.probes_jit() {
            true if !self.has_jit => Some("has no JIT compiler"),
            true if self.cluster().is_none() && !self.instruments.extension => {
                Some("lacks the extension, which has the JIT probe's table")
            }
            _ => None,
        }
    }

    fn instruments_for(&self, cell: &Cell, with_statements: bool) -> Instruments {
        let workload = &cell.workload;
        Instruments {
            extension: self.instruments.extension
                && workload.calls_extension()
                && !cell.overrides_jit_probe,
            statements: self.instruments.statements
                && with_statements
                && workload.suits_statement_counts(),
            ..self.instruments
        }
    }

    /// Changes how a throwaway server is started from now on.
    pub fn relaunch(&mut self, change: impl Fn(&mut Launch)) {
        if let Server::Owned(owned) = &mut self.server {
            owned.relaunch(change);
        }
    }

    /// Lets throwaway servers start side by side. What goes wrong shows again in [`Self::wake`].
    pub fn rouse(
        targets: &mut [&mut Self],
        cell: &Cell,
        cores: Option<u32>,
        with_statements: bool,
    ) {
        let mut owned = Vec::from_iter(targets.iter_mut().filter_map(|target| {
            let instruments = target.instruments_for(cell, with_statements);
            let Server::Owned(owned) = &mut target.server else { return None };
            owned.launch(cell, cores, instruments).ok().map(|()| (owned, instruments))
        }));
        for (owned, instruments) in &mut owned {
            if owned.warm(cell, *instruments).is_err() {
                owned.abandon();
            }
        }
    }

    pub fn wake(
        &mut self,
        cell: &Cell,
        cores: Option<u32>,
        with_statements: bool,
    ) -> Result<Access> {
        let instruments = self.instruments_for(cell, with_statements);
        match &mut self.server {
            Server::Owned(owned) => {
                let endpoint = owned.wake(cell, cores, instruments)?;
                Ok(Access {
                    watcher: endpoint.clone(),
                    endpoint,
                    schema: None,
                    takes_settings: true,
                    instruments,
                    last_xid: None,
                })
            }
            Server::Borrowed(borrowed) => borrowed.wake(cell, instruments),
        }
    }

    /// After a run that went well. `wrote` is whether it took any transaction id.
    pub fn rest(&mut self, wrote: bool) -> Result<()> {
        match &mut self.server {
            Server::Owned(owned) => owned.rest(wrote),
            Server::Borrowed(borrowed) => borrowed.trial.end(),
        }
    }

    /// The first half of [`Self::rest`], or all of it for a server that `stays` for another cell.
    pub fn leave(&mut self, wrote: bool, stays: bool) {
        if let Server::Owned(owned) = &mut self.server {
            owned.leave(wrote, stays);
        }
    }

    /// Ends a throwaway server at once, if it is still running, or undoes what was applied to a borrowed one.
    pub fn abandon(&mut self) {
        match &mut self.server {
            Server::Owned(owned) => owned.abandon(),
            Server::Borrowed(borrowed) => borrowed.trial.end_or_warn(),
        }
    }

    /// Whether it must rest before another wakes, since a variant changes the server for its runs.
    pub fn must_be_alone(&self) -> bool {
        matches!(&self.server, Server::Borrowed(borrowed) if borrowed.trial.must_be_alone)
    }

    /// Only if the harness owns it.
    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.server {
            Server::Owned(owned) => Some(owned.cluster()),
            Server::Borrowed(_) => None,
        }
    }

    /// An error, with what the server's log and experience add to it.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        let mut message = format!("{error:#}");
        let gist = |said: &str| {
            let words = said.split_once(':').map_or(said, |(_, rest)| rest);
            words.split(" at character").next().unwrap_or_default().trim().to_owned()
        };
        let logged = self
            .cluster()
            .and_then(Cluster::complaint)
            .filter(|said| !message.contains(&gist(&said.message)));
        if let Some(said) = &logged {
            message += &format!("; the server's log says: {said}");
        }
        let mut faults = [Fault::of(error)].into_iter().chain(logged.map(|said| said.fault));
        if let Some(remedy) = faults.find_map(|fault| self.remedy(fault)) {
            message += &format!("; {remedy}");
        } else if let Server::Owned(owned) = &self.server {
            message.extend(owned.hint.iter().map(|hint| format!("; {hint}")));
        }
        crate::sys::error::describe(&anyhow!(message))
    }

    fn remedy(&self, fault: Fault) -> Option<&'static str> {
        let is_borrowed = self.cluster().is_none();
        Some(match fault {
            Fault::UnsetVariable => {
                "if a pgbench variable has no value, give it one with -D NAME=VALUE"
            }
            Fault::PreparedStatement if is_borrowed => {
                "behind a pooler in transaction mode, use --protocol simple"
            }
            Fault::Timeout => "to allow it longer, raise the workload's timeout",
            Fault::ReadOnly if is_borrowed && !self.allow_writes => {
                "give --allow-writes to let it write"
            }
            _ => return None,
        })
    }
}
