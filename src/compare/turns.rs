//! The two sides take turns of one execution each, and the turns are summed into rounds.

use std::time::{Duration, Instant};

/// Long enough to average out the interrupts and time slices that fall on single executions.
const ROUND: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Rounds {
    /// For each round, the logarithm of the first side's time over the second's.
    pub speed: Vec<f64>,
    pub totals: [Duration; 2],
    /// How often each side ran.
    pub pairs: u64,
}

/// There is one round at least. `time` runs side 0 or 1 once.
pub fn take(
    time: impl Fn(usize) -> Duration,
    is_settled: impl Fn(&[f64]) -> bool,
    deadline: Instant,
) -> Rounds {
    let (mut rounds, mut first) = (Rounds::default(), 0);
    let mut rng = fastrand::Rng::new();
    loop {
        let (start, mut sums) = (Instant::now(), [Duration::ZERO; 2]);
        while sums[0].is_zero() || sums[1].is_zero() || start.elapsed() < ROUND {
            // Of every two pairs, each side begins one.
            first = if rounds.pairs % 2 == 0 { rng.usize(..2) } else { 1 - first };
            for side in [first, 1 - first] {
                sums[side] += time(side);
            }
            rounds.pairs += 1;
        }
        rounds.speed.push(sums[0].div_duration_f64(sums[1]).ln());
        rounds.totals = [0, 1].map(|side| rounds.totals[side] + sums[side]);
        if is_settled(&rounds.speed) || Instant::now() >= deadline {
            return rounds;
        }
    }
}
