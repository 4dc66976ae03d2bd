//! The change in the total time of a mix, whose parts need not all have run in every round.
//!
//! Parts of one round may err together, so the round stays the sample: each round's pull on the
//! estimate is added up over its parts. If every part ran in every round, this is the ordinary
//! confidence sequence. If not, the rounds weigh unequally, and count as fewer.
//!
//! A part leaves when its figures look good enough, which tilts its mean. Such tilts all go one way
//! and do not average out, so the interval is widened by a standard error of each part that left.

use std::collections::BTreeMap;

use crate::sequence::{Moments, half_width_per_sd};
use crate::unpaired::Difference;

pub struct Part {
    /// Its time on the baseline, in any unit.
    pub time: f64,
    /// Each of its rounds by number, with the logarithm of its ratio of speeds.
    pub rounds: Vec<(i32, f64)>,
}

#[derive(Default)]
struct Round {
    pull: f64,
    /// The variance to expect of `pull` if the parts are independent.
    apart: f64,
    /// Its standard deviation if they all move as one.
    together: f64,
}

/// The logarithm of the baseline's total time over the variant's.
pub fn change(parts: &[Part], alpha: f64) -> Option<Difference> {
    let moments = |part: &Part| Moments::of(&Vec::from_iter(part.rounds.iter().map(|r| r.1)));
    let parts = Vec::from_iter(parts.iter().filter_map(|part| Some((part, moments(part)?))));
    let time_after = |(part, sample): &(&Part, Moments)| part.time * (-sample.mean).exp();
    let before: f64 = parts.iter().map(|(part, _)| part.time).sum();
    let after: f64 = parts.iter().map(time_after).sum();
    let mean = Some((before / after).ln()).filter(|mean| mean.is_finite())?;
    if parts.iter().any(|(_, sample)| sample.n < 2) {
        return Some((mean, None));
    }

    let mut rounds = BTreeMap::<i32, Round>::new();
    for each @ (part, sample) in &parts {
        let n = sample.n as f64;
        let weight = time_after(each) / after / n;
        for &(number, value) in &part.rounds {
            let round = rounds.entry(number).or_default();
            round.pull += weight * (value - sample.mean) * (n / (n - 1.0)).sqrt();
            round.apart += (weight * sample.sd).powi(2);
            round.together += weight * sample.sd;
        }
    }
    // Satterthwaite's count, whichever way the parts depend on each other.
    let count = |variance: fn(&Round) -> f64| {
        let each = rounds.values().map(variance);
        each.clone().sum::<f64>().powi(2) / each.map(|v| v * v).sum::<f64>()
    };
    let n = count(|r| r.apart).min(count(|r| r.together.powi(2))).min(rounds.len() as f64);
    let n = (n + 1e-6).floor();
    let variance: f64 = rounds.values().map(|round| round.pull.powi(2)).sum();
    let left = parts.iter().filter(|(part, _)| part.rounds.len() < rounds.len());
    let error = |sample: Moments| sample.sd / (sample.n as f64).sqrt();
    let tilt: f64 = left.map(|each| time_after(each) / after * error(each.1)).sum();
    let factor = half_width_per_sd(n as u64, alpha);
    Some((mean, factor.map(|factor| factor * (n * variance).sqrt() + tilt)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(time: f64, values: impl IntoIterator<Item = f64>) -> Part {
        Part { time, rounds: (1..).zip(values).collect() }
    }

    #[test]
    fn parts_that_move_as_one_give_the_interval_of_one() {
        let values = [0.1, 0.12, 0.07, 0.11, 0.09];
        let (mean, h) = change(&[part(1.0, values), part(3.0, values)], 0.05).unwrap();
        let one = Moments::of(&values).unwrap();
        assert!((mean - one.mean).abs() < 1e-12);
        assert!((h.unwrap() - one.half_width(0.05).unwrap()).abs() < 1e-12);
    }

    #[test]
    fn it_is_times_that_add_up() {
        // A tenth of the time takes eleven times as long.
        let (mean, h) = change(&[part(1.0, [-11f64.ln()]), part(9.0, [0.0])], 0.05).unwrap();
        assert!((mean.exp() - 0.5).abs() < 1e-12 && h.is_none());
        assert!(change(&[], 0.05).is_none());
    }

    #[test]
    fn it_holds_when_parts_leave_early_and_rounds_err_together() {
        let mut rng = fastrand::Rng::with_seed(15);
        for common in [0.0, 0.02, 0.1] {
            let is_wrong = |_: &i32| {
                let shape = Vec::from_iter((0..20).map(|_| (rng.f64().powi(4), rng.usize(4..40))));
                let mut normal = || (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
                let shifts = Vec::from_iter((0..40).map(|_| common * normal()));
                let parts = Vec::from_iter(shape.iter().map(|&(time, rounds)| {
                    part(time, shifts[..rounds].iter().map(|shift| shift + 0.04 * normal()))
                }));
                let (mean, h) = change(&parts, 0.05).unwrap();
                h.is_some_and(|h| mean.abs() > h)
            };
            let wrong = (0..1000).filter(is_wrong).count();
            assert!(wrong < 50, "{wrong} of 1,000 at {common}");
        }
    }
}
