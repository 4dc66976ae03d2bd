//! Verdicts on samples that were not taken in pairs: separate boots, or imported runs.
//!
//! These intervals hold for a number of samples that was fixed beforehand, unless alpha is cut by
//! [`share_of_look`]. They know nothing of drift between the two sides.

use crate::sequence::{Moments, t_quantile};
use crate::verdict::{Judgement, Rule, Verdict};

/// The difference of two means with half the width of its interval, which needs two samples a side.
pub type Difference = (f64, Option<f64>);

/// Samples without any spread are copies, and no evidence.
const LEAST_VARIANCE: f64 = 1e-24;

/// Welch's interval. It is too narrow when a side with few samples agrees by chance.
pub fn welch(base: &[f64], other: &[f64], alpha: f64) -> Option<Difference> {
    let sides = [Moments::of(base)?, Moments::of(other)?];
    let variances = sides.map(|side| side.sd.powi(2) / side.n as f64);
    let variance: f64 = variances.iter().sum();
    let parts = variances.iter().zip(sides).map(|(v, side)| v.powi(2) / (side.n as f64 - 1.0));
    let quantile = (variance > LEAST_VARIANCE)
        .then(|| t_quantile(alpha, variance.powi(2) / parts.sum::<f64>()))
        .flatten();
    Some((sides[1].mean - sides[0].mean, quantile.map(|t| t * variance.sqrt())))
}

/// An interval that does not take the agreement of a few samples for precision.
pub fn guarded(base: &[f64], other: &[f64], alpha: f64) -> Option<Difference> {
    let [a, b] = [Moments::of(base)?, Moments::of(other)?];
    let [of_a, of_b] = [a, b].map(|side| side.sd.powi(2) / side.n as f64);
    let variance = of_a + of_b;
    let half_width = || {
        if a.n.abs_diff(b.n) > 1 {
            // Banerjee's, which holds for any two variances, but is needlessly wide for like counts.
            return Some(a.t_half_width(alpha)?.hypot(b.t_half_width(alpha)?));
        }
        // Welch's at the smaller count. His freedom doubles when the sides look equally noisy,
        // which is also how a noisy side looks when its samples agree by chance.
        let least = (a.n.min(b.n) - 1) as f64;
        let welchs = least * variance.powi(2) / (of_a.powi(2) + of_b.powi(2));
        Some(t_quantile(alpha, welchs.min(f64::max(1.5 * least, 2.0)))? * variance.sqrt())
    };
    Some((b.mean - a.mean, (variance > LEAST_VARIANCE).then(half_width).flatten()))
}

/// The share of alpha for a look at `samples` on the smaller side, when there may be a look at
/// every size. Most goes to three, which is what people usually have.
///
/// The shares add up to more than 1, since neighbouring looks mostly err together. They are set
/// by the simulations in `benchprobe-judge`.
pub fn share_of_look(samples: usize) -> f64 {
    match samples {
        ..=2 => 0.15,
        3 => 0.5,
        4 => 0.2,
        _ => 0.5 / samples as f64,
    }
}

impl Rule {
    /// Each side has one logarithm of speed a sample. `witness` is the same for transactions per CPU
    /// second, and may be empty.
    pub fn judge_unpaired(&self, speed: [&[f64]; 2], witness: [&[f64]; 2]) -> Option<Judgement> {
        Some(self.judge_difference(0.0, welch(speed[0], speed[1], self.alpha)?, witness))
    }

    /// The verdict on a difference in speed. The interval of a change must leave out `share` of the margin.
    pub fn judge_difference(
        &self,
        share: f64,
        (mean, half_width): Difference,
        witness: [&[f64]; 2],
    ) -> Judgement {
        let by_speed = self.verdict_clear_of(share, mean, half_width);
        let suspected = welch(witness[0], witness[1], 0.05).map(|(mean, h)| self.verdict(mean, h));
        let witness_disagrees = by_speed.is_contradicted_by(suspected);
        let withheld = by_speed == Verdict::Equivalent && witness_disagrees;
        let verdict = if withheld { Verdict::Inconclusive } else { by_speed };
        Judgement {
            mean,
            half_width,
            verdict,
            witness_disagrees,
            witness_says_slower: suspected == Some(Verdict::Slower),
            settled: false,
            rounds_needed: None,
        }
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
        for interval in [welch, guarded] {
            assert_eq!(interval(&[1.0], &[2.0, 4.0], 0.05), Some((2.0, None)));
            assert_eq!(interval(&[1.0], &[2.0, 3.0, 4.0], 0.05), Some((2.0, None)));
            assert_eq!(interval(&[1.0, 1.0], &[2.0, 2.0], 0.05), Some((1.0, None)));
            assert_eq!(interval(&[], &[2.0], 0.05), None);
        }
    }

    #[test]
    fn the_guarded_interval_matches_the_tables_of_t() {
        let half_width =
            |base: &[f64], other: &[f64]| guarded(base, other, 0.05).unwrap().1.unwrap();
        // Three degrees of freedom, where Welch has four.
        let like = half_width(&[1.0, 2.0, 3.0], &[5.0, 6.0, 7.0]);
        assert!((like - 3.182 * (2.0f64 / 3.0).sqrt()).abs() < 0.001);
        // Each side has its own t, for one and for three degrees.
        let unlike = half_width(&[1.0, 3.0], &[2.0, 4.0, 6.0, 8.0]);
        assert!((unlike - 12.706f64.hypot(3.182 * (5.0f64 / 3.0).sqrt())).abs() < 0.001);
    }

    #[test]
    fn the_guarded_interval_is_symmetric_and_never_narrower_than_welchs() {
        let mut rng = fastrand::Rng::with_seed(12);
        for _ in 0..2000 {
            let alpha = 0.05 / f64::from(rng.u32(1..10_000));
            let [a, b] = [1.0, 5.0 * rng.f64()]
                .map(|scale| Vec::from_iter((0..rng.usize(2..9)).map(|_| scale * rng.f64())));
            let [ours, turned, welchs] =
                [guarded(&a, &b, alpha), guarded(&b, &a, alpha), welch(&a, &b, alpha)]
                    .map(|d| d.unwrap().1.unwrap());
            assert!(ours == turned && ours >= welchs * 0.999, "{a:?} {b:?} {alpha}");
        }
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
