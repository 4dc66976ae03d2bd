//! Finds the runs whose mean describes no part of them.

use benchprobe_model::run::StoredRun;

/// Dips at checkpoints are shallower than this share of the usual level, or shorter than this
/// share of the run.
const DEPTH: f64 = 0.6;
const EXTENT: f64 = 0.25;
/// A busy machine can hold any run up for a moment.
const LEAST_SECONDS: f64 = 5.0;
/// With fewer transactions in an interval, chance alone makes such dips.
const LEAST_TRANSACTIONS: f64 = 20.0;

/// A long stretch of a run, far below the level that it held at another time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slump {
    pub usual_tps: f64,
    pub tps: f64,
    /// In seconds since the start.
    pub from: f64,
    pub to: f64,
}

fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}

pub fn of_run(run: &StoredRun) -> Option<Slump> {
    slump(run.progress_tps.as_deref()?, run.progress_seconds?)
}

/// `series` has the tps of each `interval` of seconds.
pub fn slump(series: &[f64], interval: f64) -> Option<Slump> {
    let n = series.len();
    // The usual level is the best that it held for a tenth of the run.
    let usual =
        series.windows((n / 10).max(3)).step_by(n / 200 + 1).map(median).reduce(f64::max)?;
    // One interval alone does not end a stretch.
    let is_low = |at: usize| series.get(at).is_some_and(|&tps| tps < DEPTH * usual);
    let is_inside = |&at: &usize| {
        is_low(at)
            || (at > 1 && is_low(at - 2) && is_low(at - 1) && is_low(at + 1) && is_low(at + 2))
    };
    let low = Vec::from_iter((0..n).filter(is_inside));
    let longest = low.chunk_by(|a, b| a + 1 == *b).max_by_key(|stretch| stretch.len())?;
    let (first, length) = (longest[0], longest.len());
    let is_long = length >= 3
        && length as f64 >= EXTENT * n as f64
        && length as f64 * interval >= LEAST_SECONDS;
    (is_long && usual * interval >= LEAST_TRANSACTIONS).then(|| Slump {
        usual_tps: median(&Vec::from_iter((0..n).filter(|&at| !is_low(at)).map(|at| series[at]))),
        tps: median(&series[first..first + length]),
        from: first as f64 * interval,
        to: (first + length) as f64 * interval,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(parts: &[(usize, f64)]) -> Vec<f64> {
        parts.iter().flat_map(|&(length, tps)| vec![tps; length]).collect()
    }

    #[test]
    fn a_collapse_is_found_wherever_it_lies() {
        let found = |parts| slump(&series(parts), 10.0).map(|s| [s.usual_tps, s.tps, s.from, s.to]);
        assert_eq!(found(&[(20, 400.0), (40, 40.0)]), Some([400.0, 40.0, 200.0, 600.0]));
        assert_eq!(found(&[(20, 400.0), (20, 0.0), (20, 400.0)]), Some([400.0, 0.0, 200.0, 400.0]));
        assert_eq!(found(&[(30, 40.0), (30, 400.0)]), Some([400.0, 40.0, 0.0, 300.0]));
        let with_a_spike = [(40, 400.0), (10, 40.0), (1, 400.0), (9, 40.0)];
        assert_eq!(found(&with_a_spike), Some([400.0, 40.0, 400.0, 600.0]));
    }

    #[test]
    fn checkpoints_spikes_and_moments_are_no_collapse() {
        assert_eq!(slump(&series(&[(20, 2000.0), (10, 300.0)].repeat(4)), 10.0), None);
        assert_eq!(slump(&series(&[(5, 100.0), (55, 2000.0)]), 1.0), None);
        assert_eq!(slump(&series(&[(30, 400.0), (2, 4000.0), (30, 400.0)]), 1.0), None);
        assert_eq!(slump(&series(&[(20, 4000.0), (40, 40.0)]), 0.05), None);
        assert_eq!(slump(&series(&[(20, 4.0), (40, 1.0)]), 1.0), None);
        assert_eq!(slump(&[], 1.0), None);
    }
}
