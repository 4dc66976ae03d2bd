//! What a run gives, in the shape of the store's table `run`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_host::machine::CpuTicks;
use benchprobe_host::process::Usage;
use benchprobe_stats::histogram;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::counters::Counters;
use super::monitor::Waits;
use super::statements::Statements;
use crate::load::{Count, pgbench};
use crate::pg::connection::Connection;
use crate::schedule::session::Setting;

/// The kernel's counters at one edge of the measured window.
pub struct Reading {
    pub server: Option<Usage>,
    pub client: Option<Usage>,
    pub machine: Option<CpuTicks>,
}

#[derive(Serialize)]
pub struct Run {
    pub variant: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Outcome {
    Ok(Box<Measured>),
    Failed { message: String, errors: u64, metrics: Value },
}

impl Outcome {
    /// On a server that is not ours, a lost connection need not be the variant's doing.
    pub fn failed(message: String, errors: u64, is_remote: bool) -> Self {
        let signs = [
            "terminating connection",
            "server closed the connection",
            "backend died",
            "connection to server",
            "SSL SYSCALL",
            "was lost",
            "could not receive data",
        ];
        let is_lost = is_remote && signs.iter().any(|sign| message.contains(sign));
        Self::Failed { message, errors, metrics: serde_json::json!({"is_lost": is_lost}) }
    }
}

impl Run {
    /// Whether it failed for no fault of its variant's.
    pub fn was_starved(&self) -> bool {
        matches!(&self.outcome, Outcome::Failed { message, .. } if message.contains(pgbench::STARVED))
    }

    pub fn measured(&self) -> Option<&Measured> {
        match &self.outcome {
            Outcome::Ok(measured) => Some(measured),
            Outcome::Failed { .. } => None,
        }
    }
}

/// What the target's own tables held.
#[derive(Default, Deserialize)]
pub struct Probes {
    backends: Vec<Value>,
    probes: Vec<Value>,
    records_lost: u64,
}

/// What a run found as it began.
#[derive(Clone, Copy, Serialize)]
pub struct Surroundings {
    /// The median of a few empty statements.
    round_trip_ms: f64,
    /// Of benchprobe's schema if it has one there, and else of the database.
    database_bytes: Option<u64>,
}

impl Surroundings {
    pub fn read(connection: &Connection, schema: Option<&str>) -> Result<Self> {
        let trip = |_| {
            let start = Instant::now();
            connection.execute("").map(|()| start.elapsed())
        };
        let mut trips = (0..9).map(trip).collect::<Result<Vec<_>>>()?;
        trips.sort();
        let size = "SELECT CASE WHEN $1::text IS NULL THEN pg_database_size(current_database()) ELSE
                    (SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'r') END";
        Ok(Self {
            round_trip_ms: trips[trips.len() / 2].as_secs_f64() * 1e3,
            database_bytes: connection.value(size, &[schema]).unwrap_or_default(),
        })
    }
}

/// What the server itself said about a run.
pub struct Gathered {
    pub counters: Counters,
    pub statements: Option<Statements>,
    pub waits: Waits,
    pub wait_samples: u64,
    pub probes: Probes,
    pub surroundings: Surroundings,
    pub all_seconds: f64,
}

#[derive(Serialize)]
pub struct Measured {
    pub tps: f64,
    transactions: f64,
    seconds: f64,
    errors: u64,
    latency_ms: Option<f64>,
    p50_ms: Option<f64>,
    p95_ms: Option<f64>,
    p99_ms: Option<f64>,
    latency_left_out: Option<f64>,
    bucket_us: Vec<u64>,
    bucket_count: Vec<u64>,
    progress_seconds: Option<f64>,
    progress_tps: Option<Vec<f64>>,
    server_cpu_us: Option<f64>,
    pub metrics: Metrics,
    backends: Vec<Value>,
    probes: Vec<Value>,
    #[serde(skip)]
    pub typical: Duration,
    #[serde(skip)]
    pub slow_share: f64,
}

#[derive(Serialize)]
pub struct Metrics {
    /// The share of its time for which the average pgbench thread was on a core.
    #[serde(skip_serializing_if = "Option::is_none")]
    client_busy: Option<f64>,
    /// Cores that the server and pgbench wanted together, whether or not others held them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores_wanted: Option<f64>,
    /// Of the server's processes and of pgbench, in the measured time.
    usage: BTreeMap<&'static str, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statements: Option<Statements>,
    wait_samples: u64,
    autovacuums: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    steal: Option<f64>,
    pub wrote_rows: bool,
    checkpoints: u64,
    records_lost: u64,
    pub waits: Waits,
    #[serde(flatten)]
    surroundings: Surroundings,
    /// Over the whole run, which had `all_transactions` and took `all_seconds`.
    pub counters: Counters,
    pub all_transactions: u64,
    all_seconds: f64,
}

impl Measured {
    pub fn new(setting: Setting, count: Count, readings: &[Reading], gathered: Gathered) -> Self {
        let Gathered {
            counters,
            statements,
            waits,
            wait_samples,
            probes,
            surroundings,
            all_seconds,
        } = gathered;
        let Count { seconds, latencies, .. } = count;
        let (progress_seconds, progress_tps) = count.progress.unzip();
        let percentile =
            |fraction| histogram::percentile(&latencies, fraction).map(|us| us as f64 / 1e3);
        let edges = readings.first().zip(readings.get(1));
        let server = edges.and_then(|(first, last)| Some(last.server?.since(&first.server?)));
        let client = edges.and_then(|(first, last)| Some(last.client?.since(&first.client?)));
        let Probes { backends, probes, records_lost } = probes;
        let of_server = server.into_iter().flat_map(|u| {
            let times = [
                ("cpu_us", u.cpu),
                ("user_us", u.user),
                ("system_us", u.system),
                ("queued_us", u.queued),
            ];
            let counts = [
                ("switches", u.switches),
                ("minor_faults", u.minor_faults),
                ("major_faults", u.major_faults),
            ];
            times.map(|(name, seconds)| (name, seconds * 1e6)).into_iter().chain(counts)
        });
        Self {
            tps: count.measured / seconds,
            transactions: count.measured,
            seconds,
            errors: count.errors,
            latency_ms: count.mean_latency_us.map(|us| us / 1e3),
            p50_ms: percentile(0.50),
            p95_ms: percentile(0.95),
            p99_ms: percentile(0.99),
            latency_left_out: count.left_out,
            bucket_us: latencies.iter().map(|bucket| bucket.0).collect(),
            bucket_count: latencies.iter().map(|bucket| bucket.1).collect(),
            progress_seconds,
            progress_tps,
            server_cpu_us: server.map(|server| server.cpu * 1e6 / count.measured),
            metrics: Metrics {
                client_busy: client
                    .map(|client| client.cpu / seconds / f64::from(setting.cell.threads))
                    .or(count.client_busy),
                cores_wanted: server
                    .zip(client)
                    .map(|(s, c)| (s.cpu + s.queued + c.cpu + c.queued) / seconds),
                usage: of_server
                    .chain(client.map(|client| ("client_cpu_us", client.cpu * 1e6)))
                    .collect(),
                statements,
                wait_samples,
                autovacuums: counters.sum(&["tables.autovacuums"]),
                steal: edges.and_then(|(first, last)| last.machine?.steal_since(&first.machine?)),
                wrote_rows: counters.wrote_rows(),
                checkpoints: counters.checkpoints(),
                records_lost,
                waits,
                counters,
                all_transactions: count.done,
                all_seconds,
                surroundings,
            },
            backends,
            probes,
            typical: count.typical,
            slow_share: count.slow_share,
        }
    }
}
