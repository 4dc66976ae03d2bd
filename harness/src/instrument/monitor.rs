//! The harness's own connection to a target, which watches a run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::statements::{MARK, own};
use crate::pg::connection::{Connection, Endpoint};
use crate::sys::interrupt;

const OWN_SETTINGS: &str = include_str!("../../sql/own_settings.sql");

pub const UNSEEN: &str = "the clients never showed on the server that was watched, so their load went to another; give a connection string that leads to one server only, and check PGHOST, PGPORT and PGSERVICE";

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
    /// False behind a pooler.
    pub is_direct: bool,
    /// The condition under which a backend is a client's, whatever its name.
    is_new: String,
    /// The query for the clients' pids.
    backends: String,
    pub has_seen_clients: bool,
    /// When the last look for them began,
    looked: Instant,
    /// and the longest that they could have been connected between two looks.
    longest_blink: Duration,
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
    /// `last_xid` is the transaction id at which to stop, on a borrowed server. Where the server
    /// `is_shared`, other variants may connect to it meanwhile.
    pub fn connect(
        endpoint: &Endpoint,
        last_xid: Option<i64>,
        clients: u32,
        is_shared: bool,
    ) -> Result<Self> {
        let connection = endpoint.connect()?;
        let clients_name = format!("benchprobe load {:08x}", fastrand::u32(..));
        // Behind a pooler, session state would stay with someone else's connection.
        if last_xid.is_none() {
            // With JIT forced, even the first query would be compiled.
            connection.execute("SET jit = off")?;
            connection.execute(OWN_SETTINGS)?;
        }
        let is_direct = connection.is_direct()?;
        let is_new = if is_direct {
            let (database, role, earlier): (u32, u32, Vec<i32>) =
                connection.value(include_str!("../../sql/logins.sql"), &[])?;
            format!("datid = {database} AND usesysid = {role} AND pid <> ALL (ARRAY{earlier:?})")
        } else {
            "false".into()
        };
        let not_theirs =
            if is_shared { " AND application_name NOT LIKE 'benchprobe%'" } else { "" };
        let clients = include_str!("../../sql/clients.sql")
            .replace(":name", &format!("'{clients_name}'"))
            .replace(":is_new", &format!("{is_new}{not_theirs}"))
            .replace(":clients", &if is_direct { clients.to_string() } else { "ALL".into() });
        let [backends, mut sample] =
            [include_str!("../../sql/backends.sql"), include_str!("../../sql/waits.sql")]
                .map(|query| own(&format!("{clients}{query}")));
        if last_xid.is_none() {
            connection.execute(&format!("PREPARE {MARK} AS {sample}"))?;
            sample = format!("EXECUTE {MARK}");
        }
        let mut monitor = Self {
            connection,
            clients_name,
            is_direct,
            is_new,
            backends,
            has_seen_clients: false,
            looked: Instant::now(),
            longest_blink: Duration::ZERO,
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
        let sql = own("SELECT txid_snapshot_xmax(txid_current_snapshot())");
        let next: i64 = self.connection()?.value(&sql, &[])?;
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

    /// To be called just before the clients are started.
    pub fn expect_clients(&mut self) {
        self.looked = Instant::now();
    }

    /// The pids of the clients' backends, oldest first.
    pub fn backends(&mut self) -> Result<Vec<i32>> {
        let (sql, start) = (self.backends.clone(), Instant::now());
        let pids: Vec<i32> = self.connection()?.value(&sql, &[])?;
        self.has_seen_clients |= !pids.is_empty();
        self.longest_blink = self.longest_blink.max(self.looked.elapsed());
        self.looked = start;
        Ok(pids)
    }

    /// Whether this server has such a backend, however many others have connected.
    pub fn could_be_client(&mut self, pid: i32) -> Result<bool> {
        let sql = format!(
            "SELECT to_json(EXISTS (SELECT FROM pg_stat_get_activity({pid}) WHERE application_name = '{}' OR {}))",
            self.clients_name, self.is_new
        );
        self.connection()?.value(&sql, &[])
    }

    /// Fails if a client that was `connected` for so long could not have been overlooked, and yet none
    /// was seen. A pooler's clients need not show.
    pub fn check_seen(&self, connected: Duration) -> Result<()> {
        let is_certain = self.is_direct && connected > self.longest_blink;
        ensure!(self.has_seen_clients || !is_certain, UNSEEN);
        Ok(())
    }

    /// Ends a client's backend, which is younger than this connection.
    pub fn end_backend(&mut self, pid: i32) -> Result<()> {
        let sql = include_str!("../../sql/end_backend.sql");
        self.connection()?.column(sql, &[Some(&pid.to_string())]).map(drop)
    }

    /// Cancels what the clients are doing. Only their name makes it certain that they are ours.
    pub fn cancel_clients(&mut self) -> Result<()> {
        let sql = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = $1";
        let name = self.clients_name.clone();
        self.connection()?.column(&own(sql), &[Some(&name)]).map(drop)
    }

    /// Backends report their statistics as they exit. A pooler's never do, so they are not waited for.
    pub fn await_departure(&mut self, clients: u32) -> Result<()> {
        let patience =
            Duration::from_millis(1000 + 20 * u64::from(clients)) * u32::from(self.is_direct);
        interrupt::poll(patience, || Ok(self.backends()?.is_empty().then_some(()))).map(drop)
    }
}
