//! `crates/stats`, for the views.

use benchprobe_stats::verdict::Rule;
use benchprobe_stats::{histogram, leak, steps};
use pgrx::prelude::*;

/// A percentile of a histogram whose values ascend.
#[pg_extern(immutable, parallel_safe)]
fn _percentile(bucket_values: Vec<i64>, bucket_counts: Vec<i64>, fraction: f64) -> Option<i64> {
    let unsigned = |number: i64| number.max(0) as u64;
    let pairs =
        bucket_values.into_iter().map(unsigned).zip(bucket_counts.into_iter().map(unsigned));
    histogram::percentile(&pairs.collect::<Vec<_>>(), fraction).map(|value| value as i64)
}

/// The verdict on one log ratio a round; see [`Rule::judge`]. With the baseline's own samples, the
/// others are the variant's; see [`Rule::judge_unpaired`].
#[pg_extern(immutable, parallel_safe)]
#[allow(clippy::type_complexity)]
fn _judge(
    rounds: Option<Vec<f64>>,
    witness: Option<Vec<f64>>,
    alpha: f64,
    margin: f64,
    base: Option<Vec<f64>>,
    base_witness: Option<Vec<f64>>,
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
    let [rounds, witness, base_witness] =
        [rounds, witness, base_witness].map(Option::unwrap_or_default);
    let rule = Rule { alpha, margin };
    let judgement = match base {
        Some(base) => rule.judge_unpaired([&base, &rounds], [&base_witness, &witness]),
        None => rule.judge(&rounds, &witness),
    };
    TableIterator::new(judgement.map(|j| {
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

/// The steps in a series; `at` counts the points before one. See [`steps::find`].
#[pg_extern(immutable, parallel_safe)]
fn _find_steps(
    means: Vec<f64>,
    samples: Vec<f64>,
    squares: Vec<f64>,
    alpha: f64,
    margin: f64,
) -> TableIterator<'static, (name!(at, i32), name!(change, f64))> {
    // The search cannot be cancelled, and is quadratic.
    const MOST_POINTS: usize = 2000;
    let points = means.into_iter().zip(samples).zip(squares).take(MOST_POINTS);
    let points: Vec<_> =
        points.map(|((mean, samples), squares)| steps::Point { mean, samples, squares }).collect();
    TableIterator::new(
        steps::find(&points, alpha, margin).into_iter().map(|step| (step.at as i32, step.change)),
    )
}
