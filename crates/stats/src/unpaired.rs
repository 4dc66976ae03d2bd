//! Verdicts on samples that were not taken in pairs: separate boots, or imported runs.
//!
//! Welch's interval holds for a number of samples that was fixed beforehand, and knows nothing of
//! drift between the two sides.

use crate::sequence::{Moments, t_quantile};
use crate::verdict::{Judgement, Rule, Verdict};

/// The difference of two means with half the width of its interval, which needs two samples a side.
pub fn welch(base: &[f64], other: &[f64], alpha: f64) -> Option<(f64, Option<f64>)> {
    let sides = [Moments::of(base)?, Moments::of(other)?];
    let variances = sides.map(|side| side.sd.powi(2) / side.n as f64);
    let variance: f64 = variances.iter().sum();
    let parts = variances.iter().zip(sides).map(|(v, side)| v.powi(2) / (side.n as f64 - 1.0));
    // Samples without any spread are copies, and no evidence.
    let quantile = (variance > 1e-24)
        .then(|| t_quantile(alpha, variance.powi(2) / parts.sum::<f64>()))
        .flatten();
    Some((sides[1].mean - sides[0].mean, quantile.map(|t| t * variance.sqrt())))
}

impl Rule {
    /// Each side has one logarithm of speed a sample. `witness` is the same for transactions per CPU
    /// second, and may be empty.
    pub fn judge_unpaired(&self, speed: [&[f64]; 2], witness: [&[f64]; 2]) -> Option<Judgement> {
        let (mean, half_width) = welch(speed[0], speed[1], self.alpha)?;
        let by_speed = self.verdict(mean, half_width);
        let suspected = welch(witness[0], witness[1], 0.05).map(|(mean, h)| self.verdict(mean, h));
        let witness_disagrees = by_speed.is_contradicted_by(suspected);
        let withheld = by_speed == Verdict::Equivalent && witness_disagrees;
        let verdict = if withheld { Verdict::Inconclusive } else { by_speed };
        Some(Judgement {
            mean,
            half_width,
            verdict,
            witness_disagrees,
            settled: false,
            rounds_needed: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_welchs() {
        // Variances of the means 1/3 and 5/3, so 4.08 degrees of freedom and a t of 2.755.
        let (difference, half_width) =
            welch(&[1.0, 2.0, 3.0], &[2.0, 4.0, 6.0, 8.0], 0.05).unwrap();
        assert!(
            (difference - 3.0).abs() < 1e-12
                && (half_width.unwrap() - 2.755 * 2f64.sqrt()).abs() < 0.005
        );
    }

    #[test]
    fn one_sample_or_copies_of_one_give_a_ratio_and_no_bounds() {
        assert_eq!(welch(&[1.0], &[2.0, 4.0], 0.05), Some((2.0, None)));
        assert_eq!(welch(&[1.0, 1.0], &[2.0, 2.0], 0.05), Some((1.0, None)));
        assert_eq!(welch(&[], &[2.0], 0.05), None);
    }

    #[test]
    fn equal_sides_are_seldom_told_apart() {
        let mut rng = fastrand::Rng::with_seed(11);
        let mut side = |sd: f64| {
            Vec::from_iter((0..3).map(|_| sd * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0)))
        };
        let rule = Rule { alpha: 0.05, margin: 0.02 };
        let verdicts = (0..4000)
            .map(|_| rule.judge_unpaired([&side(0.05), &side(0.1)], [&[], &[]]).unwrap().verdict);
        let wrong =
            verdicts.filter(|verdict| matches!(verdict, Verdict::Slower | Verdict::Faster)).count();
        assert!((50..200).contains(&wrong), "{wrong} of 4000");
    }
}
