//! A server's cumulative counters, read before and after a run and never during it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use crate::server::connection::Connection;

/// From which version on each query works. All the numbers in its row are kept, so columns may
/// come and go between versions.
const SOURCES: [(&str, i32, &str); 3] = [
    ("progress", 0, "SELECT txid_snapshot_xmax(txid_current_snapshot()) AS xids,
                            CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() - '0/0' END AS wal_bytes"),
    ("bgwriter", 0, "SELECT * FROM pg_stat_bgwriter"),
    ("checkpointer", 170000, "SELECT * FROM pg_stat_checkpointer"),
];

/// Values by `source.column`.
#[derive(Clone, Default, Serialize)]
pub struct Counters(BTreeMap<String, f64>);

impl Counters {
    pub fn read(connection: &Connection) -> Result<Self> {
        let mut counters = BTreeMap::new();
        for (source, _, query) in SOURCES.iter().filter(|source| connection.version() >= source.1) {
            let row: BTreeMap<String, Value> =
                connection.value(&format!("SELECT to_json(r) FROM ({query}) r"), &[])?;
            let numbers = row.iter().filter_map(|(column, value)| {
                Some((format!("{source}.{column}"), value.as_f64()?))
            });
            counters.extend(numbers);
        }
        Ok(Self(counters))
    }

    /// The counters that rose, and by how much.
    pub fn since(&self, earlier: &Self) -> Self {
        let rises = self
            .0
            .iter()
            .filter_map(|(name, now)| Some((name.clone(), now - earlier.0.get(name)?)));
        Self(rises.filter(|&(_, rise)| rise > 0.0).collect())
    }

    fn sum(&self, names: &[&str]) -> f64 {
        names.iter().filter_map(|&name| self.0.get(name)).fold(0.0, |sum, value| sum + value)
    }

    pub fn xids(&self) -> f64 {
        self.sum(&["progress.xids"])
    }

    /// Whether there was more WAL than bare commit records, which take 40 bytes each.
    pub fn wrote_rows(&self) -> bool {
        self.xids() > 2.0 && self.sum(&["progress.wal_bytes"]) > 64.0 * self.xids()
    }

    pub fn checkpoints(&self) -> u64 {
        let before_17 = self.sum(&["bgwriter.checkpoints_timed", "bgwriter.checkpoints_req"]);
        (before_17 + self.sum(&["checkpointer.num_timed", "checkpointer.num_requested"])) as u64
    }
}
