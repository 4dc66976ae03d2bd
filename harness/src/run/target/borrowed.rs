//! Someone else's server as a target, reached by a connection string.
//!
//! It is never restarted, reconfigured, checkpointed or frozen, and its statistics are never reset.
//! All that the harness changes goes per connection.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Awake, Instruments};
use crate::error::{bad_input, refuse};
use crate::experiment::plan::{Plan, Planned};
use crate::run::environment;
use crate::server::connection::{Connection, Endpoint};

/// Connections that are left for others.
const HEADROOM: i64 = 5;
/// An experiment may spend this share of the transaction ids that are left before wraparound.
const XID_SHARE: f64 = 0.02;

#[derive(Deserialize)]
pub struct Survey {
    pub free_connections: i64,
    pub others_active: i64,
    pub xids_left: i64,
    pub next_xid: i64,
}

impl Survey {
    pub fn take(connection: &Connection) -> Result<Self> {
        connection.value(include_str!("../../../sql/survey.sql"), &[])
    }

    pub fn xid_allowance(&self) -> i64 {
        (self.xids_left as f64 * XID_SHARE) as i64
    }
}

pub struct Borrowed<'plan> {
    variant: &'plan Planned,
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
    for (name, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        let sql = "SELECT to_json(held IS NOT DISTINCT FROM set_config($1, $2, true))
                   FROM (SELECT current_setting($1, true) AS held OFFSET 0) before";
        ensure!(
            connection.value::<bool>(sql, &[Some(name), Some(value)])?,
            "{name} did not reach the server"
        );
    }
    Ok(endpoint)
}

impl<'plan> Borrowed<'plan> {
    /// Checks that the plan can run there without harm. It changes nothing.
    pub fn create(plan: &Plan, variant: &'plan Planned, given: &Endpoint) -> Result<Self> {
        let name = &variant.spec.name;
        let connection = given.connect().context("cannot connect")?;
        if connection.version() < 130000 {
            refuse!("the server is too old; use PostgreSQL 13 or later");
        }
        let survey = Survey::take(&connection)?;
        let clients = plan.most_clients();
        if survey.free_connections < i64::from(clients) + HEADROOM {
            refuse!(
                "{clients} clients would leave under {HEADROOM} of the {} free connections; use fewer clients",
                survey.free_connections
            );
        }
        let mut notices = Vec::new();

        // The user's own options, from wherever libpq found them, stay in force.
        let base = given.with("options", &connection.options());
        let mut guards = guards(plan, connection.version());
        guards.retain(|guard| {
            !variant.settings.keys().any(|name| guard.starts_with(&format!("{name}=")))
        });
        let mut endpoint = connect_with(&base, &guards).or_else(|error| {
            if !plan.allow_writes && plan.experiment.workloads.iter().any(|workload| workload.script.is_some()) {
                refuse!("connections cannot be made read-only ({error}); connect without the pooler, or give --allow-writes");
            }
            notices.push(("no_timeouts", format!("{name} takes no settings per connection, as with a pooler, so statements have no time limit.")));
            Ok(base)
        })?;
        let watcher = endpoint.clone();
        if !variant.settings.is_empty() {
            let settings: Vec<_> =
                variant.settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
            endpoint = connect_with(&endpoint, &settings).map_err(|error| {
                bad_input!("a connection string takes only settings that this role can set per connection: {error}")
            })?;
        }
        let last_xid = survey.next_xid + survey.xid_allowance();
        Ok(Self { variant, endpoint, watcher, last_xid, notices })
    }

    pub fn offer(&self) -> Result<(Instruments, Connection)> {
        let connection = self.endpoint.connect()?;
        let instruments = Instruments {
            extension: connection.execute("SELECT FROM benchprobe.timing LIMIT 1").is_ok(),
            prewarm: false,
            statements: crate::run::statements::Statements::read(&connection).is_ok(),
        };
        Ok((instruments, connection))
    }

    pub fn describe(&self) -> Result<Value> {
        environment::of_remote(self.variant, &self.endpoint.connect()?)
    }

    pub fn wake(&mut self, instruments: Instruments) -> Result<Awake> {
        if Survey::take(&self.watcher.connect()?)?.others_active > 0 {
            let name = &self.variant.spec.name;
            let message = format!(
                "Other sessions were at work on {name}, which disturbs both them and the result."
            );
            self.notices.push(("other_activity", message));
        }
        let (endpoint, watcher) = (self.endpoint.clone(), self.watcher.clone());
        Ok(Awake { endpoint, watcher, instruments, last_xid: Some(self.last_xid) })
    }
}
