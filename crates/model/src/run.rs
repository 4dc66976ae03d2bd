//! One variant's part of one round.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::experiment::CellId;

/// Figures by name.
pub type Counts = BTreeMap<String, f64>;

words! {
    #[derive(Default)]
    RunStatus { #[default] Ok, Failed }
}

/// What was seen around a run. A figure that could not be read is absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    /// The share of its time for which the average pgbench thread was on a core.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_busy: Option<f64>,
    /// Cores that the server and pgbench wanted together, whether or not others held them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores_wanted: Option<f64>,
    /// The share of CPU time that went to other virtual machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steal: Option<f64>,
    /// Of the server's processes and of pgbench, in the measured time.
    pub usage: Counts,
    /// A run's p99 in fine steps. Transactions that spanned a pause count, less that pause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awake_p99_ms: Option<f64>,
    /// The most private memory that a process of the server has had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_private_bytes: Option<f64>,
    /// The same for a client's backend with its parallel workers, where that is judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend_peak_bytes: Option<f64>,
    /// How often a backend was seen in each wait event, over `wait_samples` looks.
    pub waits: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_samples: Option<u64>,
    /// The server's own, over the whole run, which had `all_transactions` and took `all_seconds`.
    pub counters: Counts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_transactions: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_seconds: Option<f64>,
    /// Transactions that were tried again, and how often in all. A run has these only if it allowed
    /// for serialization failures and deadlocks; its `errors` are then the transactions that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u64>,
    /// What pg_stat_statements counted, by a statement's text.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub statements: BTreeMap<String, Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrote_rows: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autovacuums: Option<f64>,
    /// Probe records that the target's pool had no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records_lost: Option<u64>,
    /// The median of a few empty statements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<f64>,
    /// Of benchprobe's schema if it has one there, and else of the database.
    pub database_bytes: Option<u64>,
    /// The run failed because the connection to someone else's server was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_lost: Option<bool>,
    /// Its transactions were so slow that they were cancelled, so its tps is only an upper bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_cut_short: Option<bool>,
    /// Where only the clients rested: the share of the run in which a transaction that spanned
    /// two pauses was in flight. The server went on with it in the other variants' turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrun: Option<f64>,
    /// The server's version, as imported output gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The program and version that printed an imported run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed_by: Option<String>,
    /// An imported run failed in a way that leaves its figures nearly right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_measured: Option<bool>,
}

/// A row of the table `run`, without its histogram.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredRun {
    pub cell: CellId,
    pub round: i32,
    pub variant: String,
    #[serde(skip_serializing)]
    pub visit: Option<i32>,
    pub status: RunStatus,
    pub message: Option<String>,
    /// A sampled log has none.
    pub tps: Option<f64>,
    pub transactions: Option<f64>,
    /// Measured, and only while the variant was awake.
    pub seconds: Option<f64>,
    /// The wall time of the whole round.
    pub round_seconds: Option<f64>,
    pub errors: Option<i64>,
    pub latency_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    /// The share of transactions that spanned a pause.
    pub latency_left_out: Option<f64>,
    pub progress_seconds: Option<f64>,
    pub progress_tps: Option<Vec<f64>>,
    /// For one transaction.
    pub server_cpu_us: Option<f64>,
    #[serde(skip_serializing)]
    pub metrics: Metrics,
    /// The file and line that it was imported from.
    pub source: Option<String>,
}

impl StoredRun {
    pub fn is_ok(&self) -> bool {
        self.status == RunStatus::Ok
    }

    pub fn is_cut_short(&self) -> bool {
        self.metrics.is_cut_short == Some(true)
    }

    pub fn is_imported(&self) -> bool {
        self.source.is_some()
    }
}

/// Of one variant's runs in a cell, those whose figures count. Failed ones that were measured all
/// the same stand in where there are too few others; their comparison still cannot pass.
pub fn measured(runs: &[StoredRun]) -> impl Iterator<Item = &StoredRun> + Clone {
    let are_few = runs.iter().filter(|run| run.is_ok()).count() < 2;
    runs.iter().filter(move |run| run.is_ok() || are_few && run.metrics.is_measured == Some(true))
}

/// A variant's latencies in a cell, merged over its runs.
#[derive(Debug, Deserialize)]
pub struct Histogram {
    pub cell: CellId,
    pub variant: String,
    /// Ascending, each with its count in `n`.
    pub us: Vec<u64>,
    pub n: Vec<u64>,
}

/// What the target's backends recorded for one probe, over all rounds.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeResult {
    pub cell: CellId,
    pub variant: String,
    #[serde(flatten)]
    pub summary: ProbeSummary,
}

/// One probe over all backends. The three sizes are those of the largest backend.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProbeSummary {
    pub probe: String,
    pub detail: String,
    pub backends: i64,
    pub iterations: i64,
    pub mean_us: Option<f64>,
    pub p50_us: Option<f64>,
    pub p95_us: Option<f64>,
    pub p99_us: Option<f64>,
    pub max_us: Option<f64>,
    pub private_bytes: Option<f64>,
    pub rss_bytes: Option<f64>,
    pub context_bytes: Option<f64>,
}

/// A run with costly instruments, which counts towards no verdict.
#[derive(Debug, Deserialize)]
pub struct Explanation {
    pub cell: CellId,
    pub variant: String,
    pub metrics: Metrics,
}

/// A row of the view `statements`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Statement {
    pub cell: CellId,
    pub variant: String,
    pub statement: String,
    #[serde(flatten)]
    pub figures: BTreeMap<String, Option<f64>>,
}

/// The plan that a variant used for a statement, without its costs.
#[derive(Debug, Deserialize)]
pub struct PlanShape {
    pub cell: CellId,
    pub variant: String,
    pub statement: String,
    pub shape: String,
}
