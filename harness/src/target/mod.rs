//! A variant's server: a throwaway cluster that the harness owns, or one that it borrows.

pub mod borrowed;
mod cache;
pub mod fill;
pub mod generate;
mod owned;
pub mod schema;

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::instrument::environment;
use crate::load::Order;
use crate::pg::account::Account;
use crate::pg::cluster::Cluster;
use crate::pg::connection::Endpoint;
use crate::plan::{Plan, Planned, Site};
use crate::spec::workload::Cell;
use crate::store::home::Home;
use borrowed::Borrowed;
use owned::Owned;

/// What the harness adds to targets, or reads on them. Whatever instruments one variant
/// instruments all.
#[derive(Clone, Copy, Default)]
pub struct Instruments {
    pub extension: bool,
    /// Refills shared buffers after a restart.
    pub prewarm: bool,
    /// pg_stat_statements.
    pub statements: bool,
}

impl Instruments {
    pub fn and(self, other: Self) -> Self {
        Self {
            extension: self.extension && other.extension,
            prewarm: self.prewarm && other.prewarm,
            statements: self.statements && other.statements,
        }
    }
}

enum Server<'plan> {
    Owned(Box<Owned<'plan>>),
    Borrowed(Box<Borrowed<'plan>>),
}

pub struct Target<'plan> {
    plan: &'plan Plan,
    pub variant: &'plan Planned,
    server: Server<'plan>,
    instruments: Instruments,
    pub has_jit: bool,
    /// Why it is not what its variant asks for, and so is not measured.
    pub unfit: Option<String>,
}

/// A target that is ready for one run.
pub struct Awake {
    pub endpoint: Endpoint,
    /// On a borrowed server, where the cell's tables are.
    pub schema: Option<String>,
    /// Whether a connection can bring settings; a pooler's cannot.
    pub takes_settings: bool,
    /// As they apply to this cell.
    pub instruments: Instruments,
    /// For the harness's own queries.
    pub watcher: Endpoint,
    /// On a borrowed server, the transaction id at which to stop.
    pub last_xid: Option<i64>,
}

impl Awake {
    /// An order for clients that connect to `endpoint`, with nothing else asked of them.
    pub fn order<'a>(&'a self, endpoint: &'a Endpoint, seed: u32) -> Order<'a> {
        let (schema, with_extension) = (self.schema.as_deref(), self.instruments.extension);
        Order {
            endpoint,
            schema,
            with_extension,
            cores: None,
            seed,
            iterations: None,
            frame: ("", ""),
        }
    }
}

impl<'plan> Target<'plan> {
    /// Refuses what cannot work there, before anything is recorded.
    pub fn create(
        plan: &'plan Plan,
        variant: &'plan Planned,
        folder: &Path,
        account: &Account,
    ) -> Result<Self> {
        let server = match &variant.site {
            Site::Build(build) => {
                Server::Owned(Box::new(Owned::create(plan, variant, build, folder, account)?))
            }
            Site::Remote(endpoint) => {
                Server::Borrowed(Box::new(Borrowed::create(plan, variant, endpoint)?))
            }
        };
        Ok(Self {
            plan,
            variant,
            server,
            instruments: Instruments::default(),
            has_jit: false,
            unfit: None,
        })
    }

    /// What it could be instrumented with.
    pub fn offer(&mut self) -> Result<Instruments> {
        let (instruments, connection) = match &mut self.server {
            Server::Owned(owned) => owned.offer()?,
            Server::Borrowed(borrowed) => borrowed.offer()?,
        };
        // Asking loads LLVM, which takes a moment.
        if self.plan.probes_jit() || self.cluster().is_none() {
            self.has_jit = connection.value(
                "SELECT to_json(pg_jit_available()) FROM set_config('jit', 'on', true)",
                &[],
            )?;
        }
        Ok(instruments)
    }

    /// Gets it ready to be measured, and returns its environment.
    pub fn load(&mut self, instruments: Instruments, home: &Home, scratch: &Path) -> Result<Value> {
        self.instruments = instruments;
        match &mut self.server {
            Server::Owned(owned) => owned.load(instruments, self.has_jit, home, scratch),
            Server::Borrowed(borrowed) => borrowed.load(scratch),
        }
    }

    /// What tells this sample of its variant from others, and the kernel's boot id. A start command
    /// makes a new sample with each new server, which for a throwaway cluster is at each visit. So
    /// does a restart where the boot cannot be seen.
    pub fn boot(&self, visit: u32) -> Result<(String, Option<String>)> {
        let (server, kernel) = match &self.variant.site {
            Site::Build(_) => (format!("visit {visit}"), environment::own_boot()),
            Site::Remote(endpoint) => {
                let connection = endpoint.connect()?;
                (environment::server_start(&connection)?, environment::remote_boot(&connection)?)
            }
        };
        let is_started = self.variant.spec.start.is_some()
            || (self.cluster().is_some() && self.plan.has_commands());
        Ok((kernel.clone().filter(|_| !is_started).unwrap_or(server), kernel))
    }

    pub fn take_notices(&mut self) -> Vec<(&'static str, String)> {
        match &mut self.server {
            Server::Owned(_) => Vec::new(),
            Server::Borrowed(borrowed) => std::mem::take(&mut borrowed.notices),
        }
    }

    /// Why this cell could not show anything here.
    pub fn cannot_run(&self, cell: &Cell) -> Option<&'static str> {
        match self.plan.workload(cell).probes_jit() {
            true if !self.has_jit => Some("has no JIT compiler"),
            true if self.cluster().is_none() && !self.instruments.extension => {
                Some("lacks the extension, which has the JIT probe's table")
            }
            _ => None,
        }
    }

    pub fn wake(
        &mut self,
        cell: &Cell,
        cores: Option<u32>,
        with_statements: bool,
    ) -> Result<Awake> {
        let workload = self.plan.workload(cell);
        let instruments = Instruments {
            extension: self.instruments.extension
                && workload.calls_extension()
                && !self.plan.overrides_jit_probe(workload),
            statements: self.instruments.statements
                && with_statements
                && workload.suits_statement_counts(),
            ..self.instruments
        };
        match &mut self.server {
            Server::Owned(owned) => {
                let endpoint = owned.wake(cell, cores, instruments)?;
                Ok(Awake {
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
        let Server::Owned(owned) = &mut self.server else { return Ok(()) };
        owned.rest(wrote)
    }

    /// Ends a throwaway server at once, if it is still running.
    pub fn abandon(&mut self) {
        if let Server::Owned(owned) = &mut self.server {
            owned.abandon();
        }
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
        if let Some(said) = self
            .cluster()
            .and_then(Cluster::complaint)
            .filter(|said| !message.contains(&gist(said)))
        {
            message += &format!("; the server's log says: {said}");
        }
        if message.contains("at or near \":\"") {
            message += "; if a pgbench variable has no value, give it one with -D NAME=VALUE";
        } else if message.contains("prepared statement \"") && self.cluster().is_none() {
            message += "; behind a pooler in transaction mode, use --protocol simple";
        } else if message.contains("statement timeout") {
            message += "; to allow it longer, raise the workload's timeout";
        } else if message.contains("read-only transaction")
            && !self.plan.allow_writes
            && self.cluster().is_none()
        {
            message += "; give --allow-writes to let it write";
        }
        crate::sys::error::describe(&anyhow::anyhow!(message))
    }
}
