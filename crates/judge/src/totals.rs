//! What each variant did in each cell, over all rounds.

use std::collections::{BTreeMap, HashMap};

use benchprobe_model::experiment::{Cell, CellId, Experiment, Variant};
use benchprobe_model::judged::Totals;
use benchprobe_model::run::{Histogram, StoredRun, measured};
use benchprobe_stats::histogram;
use itertools::iproduct;

use crate::figures::{Figures, ratio};

pub fn all(e: &Experiment) -> BTreeMap<(CellId, &str), Totals<'_>> {
    let histograms: HashMap<_, _> =
        e.histograms.iter().map(|h| ((h.cell, h.variant.as_str()), h)).collect();
    iproduct!(&e.cells, &e.variants)
        .filter_map(|(cell, variant)| {
            let (key, runs) =
                ((cell.cell, variant.name.as_str()), e.runs_of(cell.cell, &variant.name));
            (!runs.is_empty())
                .then(|| (key, of(cell, variant, runs, histograms.get(&key).copied())))
        })
        .collect()
}

fn of<'e>(
    cell: &'e Cell,
    variant: &'e Variant,
    runs: &[StoredRun],
    latencies: Option<&Histogram>,
) -> Totals<'e> {
    type Figure = fn(&StoredRun) -> Option<f64>;
    let every = |figure: Figure| runs.iter().filter_map(figure);
    let good = |figure: Figure| measured(runs).filter_map(figure);
    // What was cancelled has no latency, and its CPU time is only the beginning.
    let is_whole = !runs.iter().any(StoredRun::is_cut_short);
    let latencies = latencies.filter(|_| is_whole);
    let failures = Vec::from_iter(runs.iter().filter(|run| !run.is_ok()));
    let progress = runs.iter().flat_map(|run| run.progress_tps.iter().flatten().copied());
    let buckets = latencies.iter().flat_map(|h| h.us.iter().copied().zip(h.n.iter().copied()));
    let buckets = Vec::from_iter(buckets);
    let percentile = |fraction| Some(histogram::percentile(&buckets, fraction)? as f64 / 1e3);

    let tps = good(|run| run.tps).geometric_mean();
    let checkpoints = every(|run| Some(run.metrics.checkpoints? as f64)).total();
    let writing_seconds =
        every(|run| run.metrics.all_seconds.filter(|_| run.metrics.wrote_rows == Some(true)))
            .total();
    let failed_transactions = good(|run| Some(run.metrics.retries.and(run.errors)? as f64)).total();
    let done = good(|run| Some(run.metrics.all_transactions? as f64)).total();
    Totals {
        failed_transactions,
        failed_share: failed_transactions.zip(done).map(|(failed, done)| failed / (failed + done)),
        retried: good(|run| Some(run.metrics.retried? as f64)).total(),
        retries: good(|run| Some(run.metrics.retries? as f64)).total(),
        cell,
        variant,
        runs: runs.len() - failures.len(),
        failed: failures.len(),
        message: failures.first().map(|run| {
            let source = run.source.as_ref().map(|source| format!(" ({source})"));
            run.message.iter().cloned().chain(source).collect()
        }),
        tps,
        tps_min: good(|run| run.tps).least(),
        tps_max: good(|run| run.tps).most(),
        errors: every(|run| Some(run.errors? as f64)).total(),
        latency_ms: good(|run| run.latency_ms).average().filter(|_| is_whole),
        p50_ms: percentile(0.50),
        p95_ms: percentile(0.95),
        p99_ms: percentile(0.99),
        latency_left_out: good(|run| run.latency_left_out).average(),
        server_cpu_us: good(|run| run.server_cpu_us).average().filter(|_| is_whole),
        tps_per_dollar: ratio(tps, variant.cost_per_hour),
        progress_min: progress.clone().least(),
        progress_max: progress.most(),
        round_trip_ms: every(|run| run.metrics.round_trip_ms).median(),
        database_bytes: every(|run| Some(run.metrics.database_bytes? as f64)).most(),
        checkpoints,
        checkpoint_minutes: ratio(writing_seconds.map(|seconds| seconds / 60.0), checkpoints),
        writing_seconds,
    }
}
