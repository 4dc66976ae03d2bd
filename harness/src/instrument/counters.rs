//! A server's cumulative counters, read before and after a run and never during it.

use std::collections::BTreeMap;

use anyhow::Result;
use benchprobe_model::run::Counts;
use serde_json::Value;

use crate::pg::connection::Connection;

/// From which version on each query works. Every numeric column is kept, summed over the rows, so
/// columns may come and go between versions.
const SOURCES: [(&str, i32, &str); 7] = [
    ("progress", 0, "SELECT txid_snapshot_xmax(txid_current_snapshot()) AS xids,
                            CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() - '0/0' END AS wal_bytes"),
    ("database", 0, "SELECT * FROM pg_stat_database WHERE datname = current_database()"),
    ("tables", 0, "SELECT sum(pg_stat_get_autovacuum_count(oid) + pg_stat_get_autoanalyze_count(oid)) AS autovacuums
                   FROM pg_class WHERE relkind = 'r' AND oid >= 16384"),
    ("bgwriter", 0, "SELECT * FROM pg_stat_bgwriter"),
    ("wal", 140000, "SELECT * FROM pg_stat_wal"),
    ("io", 160000, "SELECT * FROM pg_stat_io"),
    ("checkpointer", 170000, "SELECT * FROM pg_stat_checkpointer"),
];

/// Numbers by name.
#[derive(Default)]
pub struct Counters(pub Counts);

impl Counters {
    /// Named `source.column`. A source that a managed server withholds is left out.
    pub fn read(connection: &Connection) -> Result<Self> {
        let mut counters = Self::default();
        for (source, _, query) in SOURCES.iter().filter(|source| connection.version() >= source.1) {
            let rows = connection.column(&format!("SELECT to_json(r) FROM ({query}) r"), &[]);
            for row in rows
                .or_else(|error| connection.execute("").map(|()| Vec::new()).map_err(|_| error))?
            {
                counters.add(&format!("{source}."), &Self::from_row(&serde_json::from_str(&row)?));
            }
        }
        Ok(counters)
    }

    pub fn from_row(row: &BTreeMap<String, Value>) -> Self {
        Self(
            row.iter()
                .filter_map(|(column, value)| Some((column.clone(), value.as_f64()?)))
                .collect(),
        )
    }

    pub fn add(&mut self, prefix: &str, other: &Self) {
        other.0.iter().for_each(|(name, value)| {
            *self.0.entry(format!("{prefix}{name}")).or_default() += value
        });
    }

    /// The counters that rose, and by how much.
    pub fn since(&self, earlier: &Self) -> Self {
        let rises = self.0.iter().map(|(name, now)| (name.clone(), now - earlier.sum(&[name])));
        Self(rises.filter(|&(_, rise)| rise > 0.0).collect())
    }

    pub fn sum(&self, names: &[&str]) -> f64 {
        names.iter().filter_map(|&name| self.0.get(name)).fold(0.0, |sum, value| sum + value)
    }

    pub fn xids(&self) -> f64 {
        self.sum(&["progress.xids"])
    }

    pub fn wal_bytes(&self) -> f64 {
        self.sum(&["progress.wal_bytes"])
    }

    /// Whether there was more WAL than bare commit records, which take 40 bytes each.
    pub fn wrote_rows(&self) -> bool {
        self.xids() > 2.0 && self.wal_bytes() > 64.0 * self.xids()
    }

    pub fn checkpoints(&self) -> u64 {
        let before_17 = self.sum(&["bgwriter.checkpoints_timed", "bgwriter.checkpoints_req"]);
        (before_17 + self.sum(&["checkpointer.num_timed", "checkpointer.num_requested"])) as u64
    }
}
