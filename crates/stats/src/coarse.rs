//! Verdicts on a figure that is read in steps. Quantities are logarithms, as in [`crate::verdict`].
//!
//! A steady figure can fall on the same step in every round. Its rounds then show no noise, though the
//! ratio may be off by a step, so every bound is a step wider.

use crate::clearing::Clearing;
use crate::sequence::{self, Moments};
use crate::verdict::{Judgement, Rule, Verdict};

#[derive(Clone, Copy, Debug)]
pub struct Standard {
    pub deciding: Rule,
    pub clearing: Rule,
    /// The share of the margin that the interval of a change must leave out.
    pub clearance: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Weighed {
    pub judgement: Judgement,
    pub clearing: Clearing,
}

pub fn weigh(standard: Standard, sample: Moments, step: f64) -> Weighed {
    let Standard { deciding: rule, clearing, clearance } = standard;
    let half_width = sample.half_width(rule.alpha).map(|h| h + step);
    let verdict = rule.verdict_clear_of(clearance, sample.mean, half_width);
    let (settled, room) = (verdict != Verdict::Inconclusive, rule.room(clearance, sample.mean));
    let rounds_needed = match sample.n {
        _ if settled => None,
        1 => Some(sequence::least_rounds(rule.alpha)),
        n => sequence::rounds_for((room - step) / sample.sd, rule.alpha, n + 1),
    };
    let judgement = Judgement {
        mean: sample.mean,
        half_width,
        verdict,
        witness_disagrees: false,
        witness_says_slower: false,
        settled,
        rounds_needed,
    };
    Weighed { judgement, clearing: clearing.clear(Moments { mean: sample.mean - step, ..sample }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_without_noise_proves_nothing_false() {
        let rule = Rule { alpha: 0.05, margin: 0.02 };
        let standard = Standard { deciding: rule, clearing: rule, clearance: 0.5 };
        let mut rng = fastrand::Rng::with_seed(99);
        for _ in 0..2000 {
            let (step, before, truth) = (rng.f64() * 0.05, rng.f64(), rng.f64() * 0.2 - 0.1);
            let read = |value: f64| (value / step).floor() * step;
            let sample = Moments { n: 8, mean: read(before + truth) - read(before), sd: 0.0 };
            let Weighed { judgement, clearing } = weigh(standard, sample, step);
            assert!((judgement.mean - truth).abs() <= judgement.half_width.unwrap());
            assert!(!clearing.is_cleared || truth > -rule.band());
        }
    }
}
