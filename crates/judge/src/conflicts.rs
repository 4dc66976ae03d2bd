//! Transactions that failed by serialization or deadlock, in runs that went on. Only the others count
//! in tps, so a variant can look faster by failing those that cost most.

use benchprobe_model::experiment::{Cell, Experiment, Variant};
use benchprobe_model::run::StoredRun;
use benchprobe_stats::sequence::Moments;

/// A smaller rise in the share of transactions that fail is let pass.
const LEAST_GAP: f64 = 0.001;
const ALPHA: f64 = 0.01;

/// Only a run that allowed for failures has counted its retries.
fn share(run: &StoredRun) -> Option<f64> {
    let failed = run.metrics.retries.and(run.errors)? as f64;
    Some(failed / (failed + run.metrics.all_transactions? as f64)).filter(|s| s.is_finite())
}

/// Whether more of the other's transactions failed: round after round, or by more than the margin.
pub fn fails_more(e: &Experiment, cell: &Cell, base: &Variant, other: &Variant) -> bool {
    let shares = |variant: &Variant| {
        Vec::from_iter(e.good_runs(cell.cell, &variant.name).map(|run| share(run).unwrap_or(0.0)))
    };
    are_apart(&shares(base), &shares(other), e.margin)
}

fn are_apart(before: &[f64], after: &[f64], margin: f64) -> bool {
    let gaps = Vec::from_iter(before.iter().zip(after).map(|(before, after)| after - before));
    let mean = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let noise = Moments::of(&gaps).and_then(|gaps| gaps.t_half_width(ALPHA));
    let never_failed = before.iter().all(|&share| share == 0.0);
    mean > LEAST_GAP && (mean > margin || never_failed || noise.is_some_and(|noise| mean > noise))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_failures_count_and_noise_in_them_seldom_does() {
        assert!(are_apart(&[0.0; 2], &[0.01, 0.0], 0.02));
        assert!(are_apart(&[0.1], &[0.2], 0.02));
        assert!(are_apart(&[0.10, 0.20, 0.10, 0.20], &[0.11, 0.21, 0.111, 0.209], 0.02));
        assert!(!are_apart(&[0.2; 5], &[0.1; 5], 0.02) && !are_apart(&[], &[], 0.02));
        let mut rng = fastrand::Rng::with_seed(4);
        let mut side = || Vec::from_iter((0..8).map(|_| 0.1 + 0.03 * rng.f64()));
        let wrong = (0..5000).filter(|_| are_apart(&side(), &side(), 0.02)).count();
        assert!(wrong < 50, "{wrong} of 5,000");
    }
}
