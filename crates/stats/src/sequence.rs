//! A confidence sequence for the mean of normal samples with unknown variance.
//!
//! Unlike a t interval it holds at every sample size at once, so an experiment may look after each
//! round and stop when it likes.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Fewer rounds than this give no interval.
pub const MIN_ROUNDS: u64 = 4;
/// The precision of the mixing prior. This value is tightest at about 5 to 20 rounds.
const PRIOR: f64 = 0.25;

/// The size, mean and standard deviation of a sample. `sd` is NaN for a single value.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub n: u64,
    pub mean: f64,
    pub sd: f64,
}

impl Moments {
    /// `None` for no values, or if any is not finite.
    pub fn of(values: &[f64]) -> Option<Self> {
        (!values.is_empty() && values.iter().all(|value| value.is_finite())).then(|| Self {
            n: values.len() as u64,
            mean: values.mean(),
            sd: values.std_dev(),
        })
    }

    /// Half the width of the sequence's interval; `None` while it is unbounded.
    pub fn half_width(&self, alpha: f64) -> Option<f64> {
        half_width_per_sd(self.n, alpha).map(|factor| factor * self.sd)
    }

    /// Half the width of the ordinary t interval, which holds only at a size fixed beforehand.
    pub fn t_half_width(&self, alpha: f64) -> Option<f64> {
        let n = self.n as f64;
        Some(t_quantile(alpha, n - 1.0)? * self.sd / n.sqrt())
    }
}

/// The two-sided critical value of Student's t.
pub fn t_quantile(alpha: f64, freedom: f64) -> Option<f64> {
    let usable = alpha > 0.0 && alpha < 1.0;
    Some(StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| usable)?.inverse_cdf(1.0 - alpha / 2.0))
}

/// The half-width after `n` rounds, in standard deviations; `None` while it is unbounded.
pub fn half_width_per_sd(n: u64, alpha: f64) -> Option<f64> {
    let rounds = n as f64;
    let weight = rounds + PRIOR;
    let q = (alpha * alpha * PRIOR / weight).powf(1.0 / rounds);
    let d = q * weight - PRIOR;
    (n >= MIN_ROUNDS && d > 0.0).then(|| ((rounds - 1.0) / rounds * weight * (1.0 - q) / d).sqrt())
}

/// The fewest rounds, `from` or more, at which the half-width is under `width` standard
/// deviations; `None` if a million would not do.
pub fn rounds_for(width: f64, alpha: f64, from: u64) -> Option<u64> {
    let enough = |n| half_width_per_sd(n, alpha).is_some_and(|factor| factor < width);
    let (mut low, mut high) = (from, 1_000_000);
    while low < high {
        let middle = low.midpoint(high);
        if enough(middle) { high = middle } else { low = middle + 1 }
    }
    enough(low).then_some(low)
}

/// The fewest rounds that can give any interval.
pub fn least_rounds(alpha: f64) -> u64 {
    rounds_for(f64::INFINITY, alpha, MIN_ROUNDS).unwrap_or(MIN_ROUNDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_widths_match_the_documented_table() {
        for (n, factor) in [(4, 3.607), (5, 2.396), (10, 1.256), (20, 0.813), (40, 0.560)] {
            assert!((half_width_per_sd(n, 0.05).unwrap() - factor).abs() < 0.0005, "n = {n}");
        }
        assert_eq!(half_width_per_sd(3, 0.05), None);
    }

    #[test]
    fn more_comparisons_need_more_rounds_for_any_interval() {
        assert_eq!(least_rounds(0.05), 4);
        assert_eq!(half_width_per_sd(4, 0.05 / 12.0), None);
        assert_eq!(least_rounds(0.05 / 12.0), 5);
    }

    #[test]
    fn rounds_for_finds_the_first_size_that_is_enough() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (width, alpha) = (0.1 + rng.f64() * 4.0, 0.05 / f64::from(rng.u32(1..100)));
            let first = (1..).find(|&n| half_width_per_sd(n, alpha).is_some_and(|f| f < width));
            assert_eq!(rounds_for(width, alpha, 1), first);
        }
        assert_eq!(rounds_for(0.0, 0.05, 4), None);
    }
}
