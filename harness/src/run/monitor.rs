//! The harness's own connection to a target, which watches a run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::interrupt;
use crate::server::connection::{Connection, Endpoint};

/// A variant's settings are for its workload. They must not make watching it costly, or stop it.
const OWN_SETTINGS: &str = "
    SELECT pg_catalog.set_config(name, value, false)
    FROM (VALUES ('jit', 'off'), ('max_parallel_workers_per_gather', '0'), ('statement_timeout', '0'),
                 ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('search_path', 'pg_catalog'),
                 ('default_transaction_isolation', 'read committed')) AS own (name, value)
    WHERE pg_catalog.current_setting(name, true) IS NOT NULL";

/// How often backends were seen doing each thing: `CPU`, `Worker`, or `type:event`.
#[derive(Clone, Default, Serialize)]
pub struct Waits(pub BTreeMap<String, u64>);

impl Waits {
    /// The share of sightings whose name starts with `prefix`.
    pub fn share(&self, prefix: &str) -> f64 {
        let matching: u64 =
            self.0.iter().filter(|(name, _)| name.starts_with(prefix)).map(|w| w.1).sum();
        matching as f64 / self.0.values().sum::<u64>().max(1) as f64
    }
}

pub struct Monitor {
    connection: Connection,
    /// The `application_name` of the run's clients.
    pub clients_name: String,
    sampling: bool,
    pub waits: Waits,
    pub samples: u64,
}

impl Monitor {
    pub fn connect(endpoint: &Endpoint) -> Result<Self> {
        // With JIT forced, even the first query would be compiled.
        let connection = endpoint.connect()?;
        connection.execute("SET jit = off")?;
        connection.execute(OWN_SETTINGS)?;
        let clients_name = format!("benchprobe load {:08x}", fastrand::u32(..));
        Ok(Self { connection, clients_name, sampling: false, waits: Waits::default(), samples: 0 })
    }

    pub fn pid(&self) -> i32 {
        self.connection.pid()
    }

    /// The connection, once it is free.
    pub fn connection(&mut self) -> Result<&Connection> {
        if std::mem::take(&mut self.sampling) {
            for row in self.connection.receive()? {
                self.samples += 1;
                for (doing, backends) in serde_json::from_str::<BTreeMap<String, u64>>(&row)? {
                    *self.waits.0.entry(doing).or_default() += backends;
                }
            }
        }
        Ok(&self.connection)
    }

    /// Asks what the clients' backends are doing. It never waits, so it cannot stretch a slice.
    pub fn sample_waits(&mut self) -> Result<()> {
        if !self.sampling || self.connection.has_answer() {
            let name = self.clients_name.clone();
            self.connection()?.send(include_str!("../../sql/waits.sql"), &[Some(&name)])?;
            self.sampling = true;
        }
        Ok(())
    }

    /// The pids of the clients' backends, oldest first.
    pub fn backends(&mut self) -> Result<Vec<i32>> {
        let sql = "SELECT coalesce(json_agg(pid ORDER BY backend_start), '[]') FROM pg_stat_get_activity(NULL)
                   WHERE application_name = $1 AND backend_type = 'client backend'";
        let name = self.clients_name.clone();
        self.connection()?.value(sql, &[Some(&name)])
    }

    /// Ends the clients' backends, which no other session shares a name with.
    pub fn end_backends(&mut self) -> Result<()> {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL) WHERE application_name = $1";
        let name = self.clients_name.clone();
        self.connection()?.column(sql, &[Some(&name)]).map(drop)
    }

    /// Backends report their statistics as they exit. A pooler's never do, so this gives up.
    pub fn await_departure(&mut self, clients: u32) -> Result<()> {
        let patience = Duration::from_millis(1000 + 20 * u64::from(clients));
        interrupt::poll(patience, || Ok(self.backends()?.is_empty().then_some(()))).map(drop)
    }
}
