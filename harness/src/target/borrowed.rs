//! Someone else's server as a target, reached by a connection string.
//!
//! It is never restarted, reconfigured, checkpointed or frozen, and its statistics are never reset.
//! All that the harness changes goes per connection.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::schema::{self, Found};
use super::{Awake, Instruments};
use crate::instrument::environment;
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::{Plan, Planned, layout};
use crate::spec::dataset::Dataset;
use crate::spec::workload::Cell;
use crate::sys::error::{bad_input, refuse};
use crate::sys::interrupt;

/// Connections that are left for others.
const HEADROOM: i64 = 5;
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

    pub fn xid_allowance(&self, plan: &Plan) -> i64 {
        (self.xids_left as f64 * plan.experiment.xid_share.share()) as i64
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
    plan: &'plan Plan,
    variant: &'plan Planned,
    /// For loading, which may take long.
    loader: Endpoint,
    /// For each of [`layout::datasets`].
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
    pub notices: Vec<(&'static str, String)>,
}

fn guards(plan: &Plan, version: i32) -> Vec<String> {
    let limit = plan.patience().as_millis().min(i32::MAX as u128);
    let mut guards = vec![
        format!("statement_timeout={limit}"),
        format!("idle_in_transaction_session_timeout={limit}"),
    ];
    // So that a statement ends when its client has been killed.
    guards.extend((version >= 140000).then(|| "client_connection_check_interval=1000".into()));
    guards.extend((!plan.allow_writes).then(|| "default_transaction_read_only=on".into()));
    guards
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
        let sql = "SELECT to_json(held IS NOT DISTINCT FROM set_config($1, $2, true))
                   FROM (SELECT current_setting($1, true) AS held OFFSET 0) before";
        ensure!(
            connection.value::<bool>(sql, &[Some(name), Some(value)])?,
            "{name} did not reach the server"
        );
    }
    Ok(endpoint)
}

/// Built-in statements are rewritten to name their schema. The user's, and the queries', are not.
fn needs_search_path(plan: &Plan, variant: &Planned, cell: &Cell) -> bool {
    let workload = plan.workload(cell);
    !workload.tpch.is_empty()
        || !layout::setups(plan, variant).is_empty()
        || (workload.script.is_some() && cell.dataset.is_some())
}

impl<'plan> Borrowed<'plan> {
    /// Checks that the plan can run there without harm. It changes nothing.
    pub fn create(plan: &'plan Plan, variant: &'plan Planned, given: &Endpoint) -> Result<Self> {
        let name = &variant.spec.name;
        let connection = given.connect().context("cannot connect")?;
        if connection.version() < 130000 {
            refuse!("the server is too old; use PostgreSQL 13 or later");
        }
        let survey = Survey::take(&connection)?;
        // One more holds the locks on its schemas.
        survey.check_room(plan.most_clients() + 1, &connection)?;
        let mut notices = Vec::new();

        // The user's own options, from wherever libpq found them, stay in force.
        let base = given.with("options", &connection.options());
        let mut guards = guards(plan, connection.version());
        guards.retain(|guard| {
            !variant.settings.keys().any(|name| guard.starts_with(&format!("{name}=")))
        });
        let guarded = connect_with(&base, &guards);
        let takes_settings = guarded.is_ok();
        let mut endpoint = guarded.or_else(|error| {
            if !plan.allow_writes && plan.experiment.workloads.iter().any(|workload| workload.script.is_some()) {
                refuse!("connections cannot be made read-only ({error}); connect without the pooler, or give --allow-writes");
            }
            if let Some(cell) = plan.cells.iter().find(|cell| needs_search_path(plan, variant, cell)) {
                refuse!(
                    "workload \"{}\" finds its tables by search_path, which does not reach the server ({error}); connect without the pooler",
                    cell.workload
                );
            }
            notices.push(("no_timeouts", format!("{name} takes no settings per connection, as with a pooler, so statements have no time limit.")));
            Ok(base.clone())
        })?;
        if variant.settings.contains_key("search_path")
            && plan.cells.iter().any(|cell| needs_search_path(plan, variant, cell))
        {
            refuse!(
                "search_path cannot be set: it keeps the workload in benchprobe's own schema; remove it"
            );
        }
        let shaping = layout::shaping_settings(variant)
            .into_iter()
            .map(|(name, value)| format!("{name}={value}"));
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
        let last_xid = survey.next_xid + survey.xid_allowance(plan);
        let datasets = layout::datasets(plan).into_iter();
        let schemas =
            datasets.map(|dataset| schema::name(plan, variant, dataset, &survey.role)).collect();
        Ok(Self {
            plan,
            variant,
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
    pub fn load(&mut self, scratch: &Path) -> Result<Value> {
        self.has_begun_loading = true;
        for (slot, (dataset, name)) in
            layout::datasets(self.plan).into_iter().zip(&self.schemas).enumerate()
        {
            let Some(name) = name else { continue };
            let holder = self.holder.take().map_or_else(|| self.loader.connect(), Ok)?;
            let found = schema::provide(
                self.plan,
                self.variant,
                (&self.loader, &holder),
                name,
                dataset,
                scratch,
            )?;
            self.holder = Some(holder);
            let servers: HashSet<_> =
                self.plan.variants.iter().map(|variant| &variant.spec.dsn).collect();
            if found == Found::Written && servers.len() > 1 {
                let message = format!(
                    "{} reuses tables that an earlier experiment has written to, which may slow it. For fresh ones, run \"benchprobe clean --dsn\" first.",
                    self.variant.spec.name
                );
                self.notices.push(("aged_data", message));
            }
            if found == Found::Written
                && matches!(dataset, Some(Dataset::Pgbench { .. }))
                && layout::is_written(self.plan, slot)
            {
                // As pgbench does before a run.
                let connection = self.loader.connect()?;
                connection.execute(&format!("TRUNCATE {name}.pgbench_history"))?;
                connection
                    .execute(&format!("VACUUM {name}.pgbench_branches, {name}.pgbench_tellers"))?;
            }
        }
        environment::of_remote(self.variant, &self.endpoint.connect()?)
    }

    pub fn wake(&mut self, cell: &Cell, instruments: Instruments) -> Result<Awake> {
        let back = interrupt::poll(ABSENCE, || Ok(self.watcher.connect().ok()))?;
        let connection = back.map_or_else(|| self.watcher.connect(), Ok)?;
        let survey = Survey::take(&connection)?;
        survey.check_room(cell.clients, &connection)?;
        if survey.others_active > 0 {
            let name = &self.variant.spec.name;
            let message = format!(
                "Other sessions were at work on {name}, which disturbs both them and the result."
            );
            self.notices.push(("other_activity", message));
        }
        let schema = self.schemas[layout::slot_of(self.plan, cell)].clone();
        let workload = self.plan.workload(cell);
        if let Some(name) =
            schema.as_ref().filter(|_| workload.may_write_rows() && cell.dataset.is_some())
        {
            schema::mark_written(&connection, name)?;
        }
        let path = schema.iter().filter(|_| needs_search_path(self.plan, self.variant, cell));
        Ok(Awake {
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
        if self.has_begun_loading && !layout::setups(self.plan, self.variant).is_empty() {
            let holder = self.holder.take();
            self.schemas
                .iter()
                .flatten()
                .for_each(|name| schema::discard(&self.loader, holder.as_ref(), name));
        }
    }
}
