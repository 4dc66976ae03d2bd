//! What a script did on fresh data, before it was timed. Each variant ran the same batches of
//! transactions, with the same random values and a new connection for each batch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::experiment::CellId;
use crate::run::Counts;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub cell: CellId,
    pub variant: String,
    /// In each batch.
    pub transactions: f64,
    /// How far the server's counters of writes rose in each batch.
    pub counters: Vec<Counts>,
    /// By their text; empty without pg_stat_statements.
    pub statements: BTreeMap<String, StatementWork>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StatementWork {
    /// It is an INSERT, an UPDATE, a DELETE or a MERGE.
    pub writes: bool,
    pub calls: Vec<f64>,
    /// Returned or changed. Like `calls`, it has a figure for each batch.
    pub rows: Vec<f64>,
}
