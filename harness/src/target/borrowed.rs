//! Someone else's server as a target, reached by a connection string.
//!
//! It is never restarted, reconfigured, checkpointed or frozen, and its statistics are never reset.
//! All that the harness changes goes per connection, but for what a variant applies for its runs.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benchprobe_model::experiment::Environment;
use benchprobe_model::notice::{Notice, NoticeCode};
use serde::Deserialize;

use super::access::Access;
use super::followers::Followers;
use super::schema::{self, State};
use super::trial::Trial;
use crate::instrument::{Instruments, environment};
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::cell::{Cell, most_clients};
use crate::plan::guard::Guards;
use crate::plan::layout::{Layout, Slot};
use crate::spec::dataset::Dataset;
use crate::sys::error::{bad_input, refuse};
use crate::sys::interrupt;

/// Connections that are left for others.
pub const HEADROOM: i64 = 5;
/// How long a server may stay away, as after a restart or a failover.
const ABSENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub struct Survey {
    pub version: String,
    pub role: String,
    pub free_connections: i64,
    pub others_active: i64,
    pub xids_left: i64,
    pub next_xid: i64,
}

impl Survey {
    pub fn take(connection: &Connection) -> Result<Self> {
        connection.value(include_str!("../../sql/survey.sql"), &[])
    }

    pub fn xid_allowance(&self, guards: Guards) -> i64 {
        (self.xids_left as f64 * guards.xid_share) as i64
    }

    /// A pooler has its own limit on what it takes from the server.
    fn check_room(&self, clients: u32, connection: &Connection) -> Result<()> {
        if self.free_connections < i64::from(clients) + HEADROOM && connection.is_direct()? {
            refuse!(
                "{clients} clients would leave under {HEADROOM} of the {} free connections; use fewer clients",
                self.free_connections
            );
        }
        Ok(())
    }
}

pub struct Borrowed<'plan> {
    layout: Layout<'plan>,
    /// For loading, which may take long.
    loader: Endpoint,
    /// For each of the layout's slots.
    schemas: Vec<Option<String>>,
    /// Holds a lock on each, which tells other harnesses that they are in use.
    holder: Option<Connection>,
    /// Until then it has only read, and has nothing to remove.
    has_begun_loading: bool,
    /// False behind a pooler.
    takes_settings: bool,
    /// With the guards and the variant's settings.
    endpoint: Endpoint,
    /// With the guards alone.
    watcher: Endpoint,
    /// The id at which to stop.
    last_xid: i64,
    pub trial: Trial<'plan>,
    pub notices: Vec<Notice>,
}

/// So that a statement ends when its client has been killed. PostgreSQL 13 lacks it, and some
/// platforms, such as Windows, refuse it.
const CHECK_CLIENT: &str = "client_connection_check_interval=1000";

fn guard_settings(guards: Guards, version: i32) -> Vec<String> {
    let limit = guards.patience.as_millis().min(i32::MAX as u128);
    let mut settings = vec![
        format!("statement_timeout={limit}"),
        format!("idle_in_transaction_session_timeout={limit}"),
    ];
    settings.extend((version >= 140000).then(|| CHECK_CLIENT.into()));
    settings.extend((!guards.allow_writes).then(|| "default_transaction_read_only=on".into()));
    settings
}

/// Connects with settings, each `name=value`, and makes sure that they arrived: a pooler may drop
/// them without a word.
fn connect_with(base: &Endpoint, settings: &[String]) -> Result<Endpoint> {
    let endpoint = base.with_settings(settings);
    let connection = endpoint.connect()?;
    // The harness's own connections have left the search_path that they were given.
    let each = settings.iter().filter_map(|setting| setting.split_once('='));
    for (name, value) in each
        .filter(|(name, _)| *name != "search_path" || connection.is_direct().is_ok_and(|is| !is))
    {
        let sql = include_str!("../../sql/has_setting.sql");
        ensure!(
            connection.value::<bool>(sql, &[Some(name), Some(value)])?,
            "{name} did not reach the server"
        );
    }
    Ok(endpoint)
}

/// Once connections are read-only, libpq would find no server `read-write`, and every one
/// `read-only`. This asks instead for the role of the server that it has chosen.
fn by_role(base: &Endpoint, chosen: &Connection) -> Result<Endpoint> {
    if !matches!(base.get("target_session_attrs"), Some("read-write" | "read-only")) {
        return Ok(base.clone());
    }
    let is_standby = chosen.value("SELECT to_json(pg_is_in_recovery())", &[])?;
    Ok(base.with("target_session_attrs", if is_standby { "standby" } else { "primary" }))
}

/// Built-in statements are rewritten to name their schema. The user's, and the queries', are not.
fn needs_search_path(layout: &Layout, cell: &Cell) -> bool {
    let workload = &cell.workload;
    workload.is_tpch()
        || !layout.setups.is_empty()
        || (workload.source().is_some() && cell.dataset.is_some())
}

impl<'plan> Borrowed<'plan> {
    /// Checks that the plan can run there without harm. It changes nothing.
    pub fn create(layout: Layout<'plan>, guards: Guards, given: &Endpoint) -> Result<Self> {
        let variant = layout.variant;
        let name = &variant.spec.name;
        let connection = given.connect().context("cannot connect")?;
        if connection.version() < 130000 {
            refuse!("the server is too old; use PostgreSQL 13 or later");
        }
        let survey = Survey::take(&connection)?;
        // One more holds the locks on its schemas.
        survey.check_room(most_clients(layout.cells) + 1, &connection)?;
        let schemas: Vec<_> = layout
            .slots
            .iter()
            .map(|slot| schema::name(&layout, slot.dataset, &survey.role))
            .collect();
        let mut notices = Vec::new();
        for schema in schemas.iter().flatten() {
            let followers = Followers::of(&connection, schema)?;
            followers.check()?;
            notices.extend(followers.notice(name).filter(|notice| !notices.contains(notice)));
        }

        // The user's own options, from wherever libpq found them, stay in force.
        let base = given.resolved(&connection)?;
        let mut guarding = guard_settings(guards, connection.version());
        guarding.retain(|guard| {
            !variant.settings.keys().any(|name| guard.starts_with(&format!("{name}=")))
        });
        let aimed = if guards.allow_writes { base.clone() } else { by_role(&base, &connection)? };
        let guarded = connect_with(&aimed, &guarding).or_else(|_| {
            guarding.retain(|guard| guard != CHECK_CLIENT);
            connect_with(&aimed, &guarding)
        });
        let takes_settings = guarded.is_ok();
        let mut endpoint = guarded.or_else(|error| {
            if connection.is_direct()? {
                return Err(error.context("cannot connect with time limits"));
            }
            if !guards.allow_writes && layout.any_workload(|workload| workload.source().is_some()) {
                refuse!("connections cannot be made read-only ({error}); connect without the pooler, or give --allow-writes");
            }
            if let Some(cell) = layout.cells.iter().find(|cell| needs_search_path(&layout, cell)) {
                refuse!(
                    "workload \"{}\" finds its tables by search_path, which does not reach the server ({error}); connect without the pooler, or load the tables yourself and give no setup file or scale",
                    cell.workload.name
                );
            }
            notices.push(Notice::new(NoticeCode::NoTimeouts, format!("{name} takes no settings per connection, as with a pooler, so statements have no time limit.")));
            Ok(base.clone())
        })?;
        if variant.settings.contains_key("search_path")
            && layout.cells.iter().any(|cell| needs_search_path(&layout, cell))
        {
            refuse!(
                "search_path cannot be set: it keeps the workload in benchprobe's own schema; remove it"
            );
        }
        let shaping =
            variant.shaping_settings().into_iter().map(|(name, value)| format!("{name}={value}"));
        let loading: Vec<_> =
            shaping.chain(takes_settings.then(|| "statement_timeout=0".into())).collect();
        let loader = endpoint.with_settings(&loading);
        let watcher = endpoint.clone();
        if !variant.settings.is_empty() {
            let settings: Vec<_> =
                variant.settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
            endpoint = connect_with(&endpoint, &settings).map_err(|error| {
                bad_input!("a connection string takes only settings that this role can set per connection: {error}")
            })?;
        }
        let last_xid = survey.next_xid + survey.xid_allowance(guards);
        Ok(Self {
            trial: Trial::new(&layout, &loader, &connection)?,
            layout,
            loader,
            schemas,
            holder: None,
            has_begun_loading: false,
            takes_settings,
            endpoint,
            watcher,
            last_xid,
            notices,
        })
    }

    pub fn offer(&self) -> Result<(Instruments, Connection)> {
        let connection = self.endpoint.connect()?;
        let instruments = Instruments {
            extension: connection.execute("SELECT FROM benchprobe.timing LIMIT 1").is_ok(),
            prewarm: false,
            statements: crate::instrument::statements::Statements::read(&connection).is_ok(),
        };
        Ok((instruments, connection))
    }

    /// Loads what is not there yet, and returns the server's environment.
    pub fn load(&mut self, scratch: &Path) -> Result<Environment> {
        self.has_begun_loading = true;
        for (&Slot { dataset, is_written }, name) in self.layout.slots.iter().zip(&self.schemas) {
            let Some(name) = name else { continue };
            let holder = self.holder.take().map_or_else(|| self.loader.connect(), Ok)?;
            let found =
                schema::provide(&self.layout, (&self.loader, &holder), name, dataset, scratch)?;
            self.holder = Some(holder);
            let servers: HashSet<_> =
                self.layout.peers.iter().map(|variant| &variant.spec.dsn).collect();
            if found == State::Written && servers.len() > 1 {
                let message = format!(
                    "{} reuses tables that an earlier experiment has written to, which may slow it. For fresh ones, run \"benchprobe clean --dsn\" first.",
                    self.layout.variant.spec.name
                );
                self.notices.push(Notice::new(NoticeCode::AgedData, message));
            }
            if found == State::Written
                && matches!(dataset, Some(Dataset::Pgbench { .. }))
                && is_written
            {
                // As pgbench does before a run.
                let connection = self.loader.connect()?;
                connection.execute(&format!("TRUNCATE {name}.pgbench_history"))?;
                connection
                    .execute(&format!("VACUUM {name}.pgbench_branches, {name}.pgbench_tellers"))?;
            }
        }
        environment::of_remote(self.layout.variant, &self.endpoint.connect()?)
    }

    pub fn wake(&mut self, cell: &Cell, instruments: Instruments) -> Result<Access> {
        let back = interrupt::poll(ABSENCE, || Ok(self.watcher.connect().ok()))?;
        let connection = back.map_or_else(|| self.watcher.connect(), Ok)?;
        let survey = Survey::take(&connection)?;
        survey.check_room(cell.clients, &connection)?;
        if survey.others_active > 0 {
            let name = &self.layout.variant.spec.name;
            let message = format!(
                "Other sessions were at work on {name}, which disturbs both them and the result."
            );
            self.notices.push(Notice::new(NoticeCode::OtherActivity, message));
        }
        let schema = self.schemas[self.layout.slot_of(cell)].clone();
        let workload = &cell.workload;
        if let Some(name) =
            schema.as_ref().filter(|_| workload.may_write_rows() && cell.dataset.is_some())
        {
            schema::mark_written(&connection, name)?;
        }
        self.trial.begin(&connection, schema.as_deref())?;
        let path = schema.iter().filter(|_| needs_search_path(&self.layout, cell));
        Ok(Access {
            endpoint: self
                .endpoint
                .with_settings(&Vec::from_iter(path.map(|name| format!("search_path={name}")))),
            watcher: self.watcher.clone(),
            schema,
            takes_settings: self.takes_settings,
            instruments,
            last_xid: Some(self.last_xid),
        })
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.trial.end_or_warn();
        if self.has_begun_loading && !self.layout.setups.is_empty() {
            let holder = self.holder.take();
            self.schemas
                .iter()
                .flatten()
                .for_each(|name| schema::discard(&self.loader, holder.as_ref(), name));
        }
    }
}
