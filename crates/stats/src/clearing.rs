//! Whether a slowdown beyond the margin is ruled out. Quantities are logarithms, as in
//! [`crate::verdict`].
//!
//! A suite passes only if every comparison is cleared, so one that is truly too slow has to slip
//! through by itself. Each may therefore have the whole error rate, and all of it on one side.

use crate::sequence::{self, Moments};
use crate::unpaired::guarded;
use crate::verdict::Rule;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clearing {
    /// The one-sided lower bound; `None` while there is none.
    pub at_worst: Option<f64>,
    pub is_cleared: bool,
    /// All the rounds that it needs, if the mean and the noise stay; `None` if none would do.
    pub rounds_needed: Option<u64>,
}

impl Rule {
    /// One end of a two-sided interval errs half as often as the interval does.
    fn two_sided_alpha(&self) -> f64 {
        (2.0 * self.alpha).min(0.99)
    }

    /// The fewest rounds that can clear anything.
    pub fn least_rounds_to_clear(&self) -> u64 {
        sequence::least_rounds(self.two_sided_alpha())
    }

    /// It holds however often one looks.
    pub fn clear(&self, sample: Moments) -> Clearing {
        let (alpha, room) = (self.two_sided_alpha(), sample.mean + self.band());
        let half_width = sample.half_width(alpha);
        let is_cleared = half_width.is_some_and(|h| h <= room);
        let rounds_needed = match sample.n {
            n if is_cleared => Some(n),
            _ if room <= 0.0 => None,
            1 => Some(self.least_rounds_to_clear()),
            n => sequence::rounds_for(room / sample.sd, alpha, n + 1),
        };
        Clearing { at_worst: half_width.map(|h| sample.mean - h), is_cleared, rounds_needed }
    }

    /// It holds for a number of samples that was fixed beforehand.
    pub fn clear_unpaired(&self, base: &[f64], other: &[f64]) -> Clearing {
        let at_worst =
            guarded(base, other, self.two_sided_alpha()).and_then(|(mean, h)| Some(mean - h?));
        Clearing { at_worst, is_cleared: at_worst >= Some(-self.band()), rounds_needed: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: Rule = Rule { alpha: 0.05, margin: 0.02 };

    #[test]
    fn the_rounds_needed_are_the_first_that_clear() {
        let mut rng = fastrand::Rng::with_seed(14);
        for _ in 0..500 {
            let (mean, sd) = (rng.f64() * 0.1 - 0.015, rng.f64() * 0.1);
            let after = |n| RULE.clear(Moments { n, mean, sd });
            let needed = after(2).rounds_needed.unwrap();
            assert!(after(needed).is_cleared && !after(needed - 1).is_cleared, "{mean} {sd}");
        }
    }

    #[test]
    fn a_mean_beyond_the_margin_is_never_cleared() {
        let clearing = RULE.clear(Moments { n: 1000, mean: -0.0199, sd: 0.0 });
        assert_eq!((clearing.is_cleared, clearing.rounds_needed), (false, None));
    }

    #[test]
    fn one_round_has_no_bound_and_needs_the_fewest() {
        let clearing = RULE.clear(Moments::of(&[0.5]).unwrap());
        assert_eq!((clearing.at_worst, clearing.rounds_needed), (None, Some(4)));
        assert!(!RULE.clear_unpaired(&[1.0], &[2.0, 2.1]).is_cleared);
    }
}
