//! `crates/stats`, for the views.

use benchprobe_stats::verdict::Rule;
use benchprobe_stats::{histogram, leak};
use pgrx::prelude::*;

/// A percentile of a histogram whose values ascend.
#[pg_extern(immutable, parallel_safe)]
fn _percentile(bucket_values: Vec<i64>, bucket_counts: Vec<i64>, fraction: f64) -> Option<i64> {
    let unsigned = |number: i64| number.max(0) as u64;
    let pairs =
        bucket_values.into_iter().map(unsigned).zip(bucket_counts.into_iter().map(unsigned));
    histogram::percentile(&pairs.collect::<Vec<_>>(), fraction).map(|value| value as i64)
}

/// The verdict on one log ratio a round. See [`Rule::judge`].
#[pg_extern(immutable, parallel_safe)]
#[allow(clippy::type_complexity)]
fn _judge(
    rounds: Vec<f64>,
    witness: Vec<f64>,
    alpha: f64,
    margin: f64,
) -> TableIterator<
    'static,
    (
        name!(mean, f64),
        name!(half_width, Option<f64>),
        name!(verdict, &'static str),
        name!(witness_disagrees, bool),
        name!(settled, bool),
        name!(rounds_needed, Option<i64>),
    ),
> {
    TableIterator::new(Rule { alpha, margin }.judge(&rounds, &witness).map(|j| {
        let needed = j.rounds_needed.map(|rounds| rounds as i64);
        (j.mean, j.half_width, j.verdict.name(), j.witness_disagrees, j.settled, needed)
    }))
}

/// The verdict on a soak. Without a margin, the positions are seconds. See [`leak::judge`].
#[pg_extern(immutable, parallel_safe)]
fn _judge_leak(
    positions: Option<Vec<f64>>,
    bytes: Option<Vec<f64>>,
    margin: Option<f64>,
    used_jit: bool,
) -> TableIterator<
    'static,
    (name!(verdict, &'static str), name!(rate, f64), name!(low, f64), name!(high, f64)),
> {
    let samples: Vec<_> =
        positions.into_iter().flatten().zip(bytes.into_iter().flatten()).collect();
    let axis = margin.map_or(leak::Axis::Seconds, |margin| leak::Axis::Iterations { margin });
    TableIterator::new(
        leak::judge(&samples, axis, used_jit).map(|j| (j.verdict.name(), j.rate, j.low, j.high)),
    )
}
