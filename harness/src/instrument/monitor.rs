//! The harness's own connection to a target, which watches a run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::pg::connection::{Connection, Endpoint};
use crate::sys::interrupt;

const OWN_SETTINGS: &str = include_str!("../../sql/own_settings.sql");

/// It ends an experiment as a spent budget does.
#[derive(Debug)]
pub struct OutOfIds;

impl std::fmt::Display for OutOfIds {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("It stopped before spending more of the server's transaction ids than the key xid_share allows.")
    }
}

impl std::error::Error for OutOfIds {}

pub struct Monitor {
    connection: Connection,
    /// The `application_name` of the run's clients.
    pub clients_name: String,
    /// The query for one sample of wait events.
    sample: String,
    sampling: bool,
    last_xid: Option<i64>,
    xids_checked: Option<Instant>,
    /// How often backends were seen doing each thing: `CPU`, `Worker`, or `type:event`.
    pub waits: BTreeMap<String, u64>,
    pub samples: u64,
}

impl Monitor {
    /// `last_xid` is the transaction id at which to stop, on a borrowed server.
    pub fn connect(endpoint: &Endpoint, last_xid: Option<i64>) -> Result<Self> {
        let connection = endpoint.connect()?;
        let clients_name = format!("benchprobe load {:08x}", fastrand::u32(..));
        let mut sample =
            include_str!("../../sql/waits.sql").replace(":name", &format!("'{clients_name}'"));
        // Behind a pooler, session state would stay with someone else's connection.
        if last_xid.is_none() {
            // With JIT forced, even the first query would be compiled.
            connection.execute("SET jit = off")?;
            connection.execute(OWN_SETTINGS)?;
            connection.execute(&format!("PREPARE sample AS {sample}"))?;
            sample = "EXECUTE sample".into();
        }
        let mut monitor = Self {
            connection,
            clients_name,
            sample,
            sampling: false,
            waits: BTreeMap::new(),
            samples: 0,
            last_xid,
            xids_checked: None,
        };
        // The first sample loads catalogs and makes a plan, which must not fall in the measured time.
        monitor.connection.execute(&monitor.sample)?;
        monitor.check_xids()?;
        Ok(monitor)
    }

    /// Fails once a borrowed server has spent its allowance of transaction ids. It asks once a second.
    pub fn check_xids(&mut self) -> Result<()> {
        let is_due = self.xids_checked.is_none_or(|at| at.elapsed() >= Duration::from_secs(1));
        let Some(last) = self.last_xid.filter(|_| is_due) else { return Ok(()) };
        self.xids_checked = Some(Instant::now());
        let next: i64 =
            self.connection()?.value("SELECT txid_snapshot_xmax(txid_current_snapshot())", &[])?;
        ensure!(next < last, OutOfIds);
        Ok(())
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
                    *self.waits.entry(doing).or_default() += backends;
                }
            }
        }
        Ok(&self.connection)
    }

    /// Asks what the clients' backends are doing. It never waits, so it cannot stretch a slice.
    pub fn sample_waits(&mut self) -> Result<()> {
        if !self.sampling || self.connection.has_answer() {
            self.connection()?;
            self.connection.send(&self.sample, &[])?;
            self.sampling = true;
        }
        Ok(())
    }

    /// The pids of the clients' backends, oldest first.
    pub fn backends(&mut self) -> Result<Vec<i32>> {
        let sql = include_str!("../../sql/backends.sql");
        let name = self.clients_name.clone();
        self.connection()?.value(sql, &[Some(&name)])
    }

    /// Ends a client's backend, which is younger than this connection.
    pub fn end_backend(&mut self, pid: i32) -> Result<()> {
        let sql = include_str!("../../sql/end_backend.sql");
        self.connection()?.column(sql, &[Some(&pid.to_string())]).map(drop)
    }

    /// Backends report their statistics as they exit. A pooler's never do, so this gives up.
    pub fn await_departure(&mut self, clients: u32) -> Result<()> {
        let patience = Duration::from_millis(1000 + 20 * u64::from(clients));
        interrupt::poll(patience, || Ok(self.backends()?.is_empty().then_some(()))).map(drop)
    }
}
