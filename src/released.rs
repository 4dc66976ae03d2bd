//! Functions that only the script of 0.1.0 names. With them, a database that has not been updated
//! goes on working, and passes pg_upgrade.

use benchprobe_stats::verdict::Rule;
use benchprobe_stats::{leak, steps};
use pgrx::prelude::*;

/// The verdict on one log ratio a round; see [`Rule::judge`]. With the baseline's own samples, the
/// others are the variant's; see [`Rule::judge_unpaired`].
#[pg_extern(sql = false)]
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
#[pg_extern(sql = false)]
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
#[pg_extern(sql = false)]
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
