//! The figures of a run, from what its load, the kernel and the server counted.

use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_host::machine::CpuTicks;
use benchprobe_host::process::Usage;
use benchprobe_model::record::Figures;
use benchprobe_model::run::Metrics;
use benchprobe_stats::histogram;
use serde::Deserialize;
use serde_json::Value;

use super::counters::Counters;
use super::others::Seen;
use super::sharing::{Shared, Sharing};
use super::stacks::Stacks;
use crate::load::Totals;
use crate::pg::connection::Connection;

/// The kernel's counters at one edge of the measured window.
pub struct Reading {
    pub server: Option<Usage>,
    pub client: Option<Usage>,
    pub sharing: Sharing,
    pub machine: Option<CpuTicks>,
}

/// What the target's own tables held.
#[derive(Default, Deserialize)]
pub struct Probes {
    backends: Vec<Value>,
    probes: Vec<Value>,
    records_lost: u64,
}

impl Probes {
    /// Someone else's records are only read; the harness's own are flushed first, and then reset.
    pub fn take(connection: &Connection, are_own: bool) -> Result<Self> {
        if are_own {
            connection.execute("SET default_transaction_read_only = off")?;
            connection.execute("SELECT benchprobe.flush()")?;
        }
        let probes = connection.value(include_str!("../../sql/probes.sql"), &[])?;
        if are_own {
            connection.execute("SELECT benchprobe.reset()")?;
        }
        Ok(probes)
    }
}

/// The metrics that are read as a run begins.
pub fn first_metrics(connection: &Connection, schema: Option<&str>) -> Result<Metrics> {
    let trip = |_| {
        let start = Instant::now();
        connection.execute("").map(|()| start.elapsed())
    };
    let mut trips = (0..9).map(trip).collect::<Result<Vec<_>>>()?;
    trips.sort();
    let size = include_str!("../../sql/size.sql");
    Ok(Metrics {
        round_trip_ms: Some(trips[trips.len() / 2].as_secs_f64() * 1e3),
        database_bytes: connection.value(size, &[schema]).unwrap_or_default(),
        ..Metrics::default()
    })
}

pub struct Measured {
    pub figures: Figures,

    pub typical: Duration,
    /// The mean length of its turns.
    pub slice: Duration,
    pub slow_share: f64,
    pub shared: Shared,
    /// See [`Totals::doubt`].
    pub doubt: f64,
    pub others: Seen,
    /// For one transaction, in a round that is profiled.
    pub stacks: Option<Result<Stacks>>,

    pub xids: f64,
    /// For one transaction.
    pub wal_bytes: f64,
}

impl Measured {
    pub fn wrote_rows(&self) -> bool {
        self.figures.metrics.wrote_rows == Some(true)
    }

    pub fn is_cut_short(&self) -> bool {
        self.figures.metrics.is_cut_short == Some(true)
    }

    /// The share of the sightings of backends in which their wait's name starts with `prefix`.
    pub fn wait_share(&self, prefix: &str) -> f64 {
        let waits = &self.figures.metrics.waits;
        let matching = waits.iter().filter(|(name, _)| name.starts_with(prefix));
        matching.map(|wait| wait.1).sum::<u64>() as f64 / waits.values().sum::<u64>().max(1) as f64
    }

    /// For a run in which only the clients rested. Its server's counters may hold another variant's
    /// work, so only those stay that show whether anything was written.
    pub fn beside(mut self, others: Option<Seen>) -> Self {
        self.figures
            .metrics
            .counters
            .retain(|name, _| others.is_none() || name.starts_with("progress."));
        // A frozen server does not go on with a long transaction.
        self.figures.metrics.overrun.take_if(|_| others.is_none());
        Self { others: others.unwrap_or_default(), ..self }
    }

    /// `seen` has the metrics that do not follow from the rest.
    pub fn new(
        threads: u32,
        count: Totals,
        readings: &[Reading],
        counters: Counters,
        probes: Probes,
        seen: Metrics,
    ) -> Self {
        let Totals { seconds, latencies, .. } = count;
        let (progress_seconds, progress_tps) = count.progress.unzip();
        let percentile =
            |fraction| histogram::percentile(&latencies, fraction).map(|us| us as f64 / 1e3);
        let edges = readings.first().zip(readings.get(1));
        let server = edges.and_then(|(first, last)| Some(last.server?.since(&first.server?)));
        let client = edges.and_then(|(first, last)| Some(last.client?.since(&first.client?)));
        let shared = edges.map(|(first, last)| last.sharing.since(&first.sharing, seconds));
        let shared = shared.unwrap_or_default();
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
        let (xids, wal_bytes) = (counters.xids(), counters.wal_bytes() / count.done as f64);
        let figures = Figures {
            tps: count.measured / seconds,
            transactions: count.measured,
            seconds,
            errors: count.errors,
            latency_ms: count.mean_latency_us.map(|us| us / 1e3),
            p50_ms: percentile(0.50),
            p95_ms: percentile(0.95),
            p99_ms: percentile(0.99),
            latency_left_out: None,
            bucket_us: latencies.iter().map(|bucket| bucket.0).collect(),
            bucket_count: latencies.iter().map(|bucket| bucket.1).collect(),
            progress_seconds,
            progress_tps,
            server_cpu_us: server.map(|server| server.cpu * 1e6 / count.measured),
            metrics: Metrics {
                client_busy: client
                    .map(|client| client.cpu / seconds / f64::from(threads))
                    .or(count.client_busy),
                cores_wanted: server
                    .zip(client)
                    .map(|(s, c)| (s.cpu + s.queued + c.cpu + c.queued) / seconds),
                usage: of_server
                    .chain(client.map(|client| ("client_cpu_us", client.cpu * 1e6)))
                    .map(|(name, figure)| (name.to_owned(), figure))
                    .collect(),
                awake_p99_ms: count.awake_p99_us.map(|us| us as f64 / 1e3),
                peak_private_bytes: server.map(|server| server.peak_private),
                autovacuums: Some(counters.sum(&["tables.autovacuums"])),
                steal: edges.and_then(|(first, last)| last.machine?.steal_since(&first.machine?)),
                wrote_rows: Some(counters.wrote_rows()),
                checkpoints: Some(counters.checkpoints()),
                records_lost: Some(records_lost),
                is_cut_short: count.is_cut_short.then_some(true),
                counters: counters.0,
                all_transactions: Some(count.done),
                overrun: Some(count.overrun),
                ..seen
            },
            backends,
            probes,
        };
        Self {
            figures,
            typical: count.typical,
            slice: Duration::ZERO,
            slow_share: count.slow_share,
            shared,
            doubt: count.doubt,
            others: Seen::default(),
            stacks: None,
            xids,
            wal_bytes,
        }
    }
}
