//! From paired rounds to a verdict. Every quantity here is the logarithm of a ratio, variant over
//! baseline, with more meaning faster.

use crate::sequence::{self, Moments};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    Faster,
    Equivalent,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Equivalent => "equivalent",
            Self::Inconclusive => "inconclusive",
        }
    }

    pub(crate) fn is_contradicted_by(self, witness: Option<Self>) -> bool {
        use Verdict::*;
        matches!(
            (self, witness),
            (Equivalent | Faster, Some(Slower)) | (Equivalent | Slower, Some(Faster))
        )
    }
}

/// What an experiment fixed before it ran.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// This comparison's share of the error rate.
    pub alpha: f64,
    /// Smaller changes count as none; 0.02 is 2%.
    pub margin: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub mean: f64,
    /// `None` while the interval is unbounded.
    pub half_width: Option<f64>,
    pub verdict: Verdict,
    /// The server's CPU per transaction tells another story than the throughput.
    pub witness_disagrees: bool,
    /// The server's CPU per transaction suggests a slowdown, whatever the throughput does.
    pub witness_says_slower: bool,
    /// More rounds would not change the verdict.
    pub settled: bool,
    /// For `Inconclusive`: all the rounds that a decision needs, if the mean and the noise stay.
    pub rounds_needed: Option<u64>,
}

impl Rule {
    pub(crate) fn band(&self) -> f64 {
        self.margin.ln_1p()
    }

    /// A change needs an interval that leaves out zero and also a mean beyond the margin: machines
    /// have small fixed offsets, which enough rounds would otherwise prove to be changes.
    pub fn verdict(&self, mean: f64, half_width: Option<f64>) -> Verdict {
        self.verdict_clear_of(0.0, mean, half_width)
    }

    /// The interval of a change must also leave out `share` of the margin. Then a true change
    /// within that share is called one no more often than the interval is wrong.
    pub(crate) fn verdict_clear_of(
        &self,
        share: f64,
        mean: f64,
        half_width: Option<f64>,
    ) -> Verdict {
        let least = share * self.band();
        match half_width {
            Some(h) if mean.abs() + h <= self.band() => Verdict::Equivalent,
            Some(h) if mean + h < -least && mean < -self.band() => Verdict::Slower,
            Some(h) if mean - h > least && mean > self.band() => Verdict::Faster,
            _ => Verdict::Inconclusive,
        }
    }

    /// The distance that the interval has to clear, for a change or for none.
    pub(crate) fn room(&self, share: f64, mean: f64) -> f64 {
        let size = mean.abs();
        if size > self.band() { size - share * self.band() } else { self.band() - size }
    }

    /// Judges one value a round. `witness` is the same for transactions per CPU second of the
    /// server, and may be empty.
    pub fn judge(&self, rounds: &[f64], witness: &[f64]) -> Option<Judgement> {
        self.judge_clear_of(0.0, rounds, witness)
    }

    /// As [`Self::judge`], but the interval of a change must leave out `share` of the margin.
    pub fn judge_clear_of(&self, share: f64, rounds: &[f64], witness: &[f64]) -> Option<Judgement> {
        let sample = Moments::of(rounds)?;
        let half_width = sample.half_width(self.alpha);
        let by_speed = self.verdict_clear_of(share, sample.mean, half_width);

        // Doubt is cheap, so the witness gets the narrower t interval: it can only withhold a verdict.
        let witness = Moments::of(witness).filter(|w| w.n >= sequence::MIN_ROUNDS);
        let suspected = witness.map(|w| self.verdict(w.mean, w.t_half_width(0.05)));
        let proven = witness.map(|w| self.verdict(w.mean, w.half_width(self.alpha)));
        use Verdict::*;
        let witness_disagrees = by_speed.is_contradicted_by(suspected);
        let withheld = by_speed == Equivalent && witness_disagrees;

        let room = self.room(share, sample.mean);
        Some(Judgement {
            mean: sample.mean,
            half_width,
            verdict: if withheld { Inconclusive } else { by_speed },
            witness_disagrees,
            witness_says_slower: suspected == Some(Slower),
            settled: by_speed != Inconclusive && (!withheld || proven == suspected),
            rounds_needed: (by_speed == Inconclusive)
                .then(|| sequence::rounds_for(room / sample.sd, self.alpha, sample.n + 1))
                .flatten(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: Rule = Rule { alpha: 0.05, margin: 0.02 };

    fn around(mean: f64, spread: f64, n: usize) -> Vec<f64> {
        (0..n).map(|i| mean + if i % 2 == 0 { spread } else { -spread }).collect()
    }

    fn verdict(rounds: &[f64]) -> Verdict {
        RULE.judge(rounds, &[]).unwrap().verdict
    }

    #[test]
    fn each_verdict_has_its_case() {
        assert_eq!(verdict(&around(-0.05, 0.005, 4)), Verdict::Slower);
        assert_eq!(verdict(&around(0.05, 0.005, 4)), Verdict::Faster);
        assert_eq!(verdict(&around(0.0, 0.004, 4)), Verdict::Equivalent);
        assert_eq!(verdict(&around(-0.05, 0.05, 4)), Verdict::Inconclusive);
    }

    #[test]
    fn three_rounds_decide_nothing_however_clear() {
        let judgement = RULE.judge(&[-1.0, -1.001, -0.999], &[]).unwrap();
        assert_eq!((judgement.verdict, judgement.half_width), (Verdict::Inconclusive, None));
        assert_eq!(judgement.rounds_needed, Some(4));
    }

    #[test]
    fn a_proven_change_inside_the_margin_is_no_regression() {
        assert_eq!(verdict(&around(-0.01, 0.001, 10)), Verdict::Equivalent);
        assert_eq!(verdict(&around(-0.019, 0.003, 10)), Verdict::Inconclusive);
    }

    #[test]
    fn a_change_that_may_be_well_inside_the_margin_goes_on() {
        // -2.1% [-4.1, -0.0]
        let rounds = around(-0.021, 0.0155, 10);
        assert_eq!(verdict(&rounds), Verdict::Slower);
        let open = RULE.judge_clear_of(0.5, &rounds, &[]).unwrap();
        assert_eq!((open.verdict, open.settled), (Verdict::Inconclusive, false));

        let needed = open.rounds_needed.unwrap().next_multiple_of(2) as usize;
        for (mean, expected) in [(-0.021, Verdict::Slower), (0.021, Verdict::Faster)] {
            let later = RULE.judge_clear_of(0.5, &around(mean, 0.0155, needed), &[]).unwrap();
            assert_eq!(later.verdict, expected);
        }
    }

    #[test]
    fn cpu_that_disagrees_withholds_equivalent() {
        let judgement = RULE.judge(&around(0.0, 0.001, 6), &around(-0.2, 0.01, 6)).unwrap();
        assert_eq!(judgement.verdict, Verdict::Inconclusive);
        assert!(judgement.witness_disagrees && judgement.settled);
        assert_eq!(judgement.rounds_needed, None);
    }

    #[test]
    fn the_rounds_needed_do_decide() {
        let needed = RULE.judge(&around(-0.04, 0.05, 6), &[]).unwrap().rounds_needed.unwrap();
        assert_eq!(
            verdict(&around(-0.04, 0.05, needed.next_multiple_of(2) as usize)),
            Verdict::Slower
        );
    }

    #[test]
    fn nothing_or_nonsense_gives_no_judgement() {
        assert!(RULE.judge(&[], &[]).is_none());
        assert!(RULE.judge(&[0.0, f64::NAN, 0.0, 0.0], &[]).is_none());
    }
}
