//! The versions of the rules. An experiment is judged by the one that it was recorded with, so that
//! an upgrade never rewrites an old verdict, except to correct a wrong one.

use benchprobe_model::experiment::{Experiment, Measure, Unit};
use benchprobe_model::metric::Metric;
use benchprobe_stats::clearing::Clearing;
use benchprobe_stats::coarse::Standard;
use benchprobe_stats::sequence::{Moments, least_rounds};
use benchprobe_stats::unpaired::{guarded, share_of_look};
use benchprobe_stats::verdict::{Judgement, Rule};

use crate::boots;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    First,
    Second,
}

impl Method {
    /// `None` for one of a later release.
    pub fn numbered(number: u32) -> Option<Self> {
        [Self::First, Self::Second].get(number.checked_sub(1)? as usize).copied()
    }

    /// The rules for each comparison of an experiment, with its share of the error rate.
    pub fn rules(self, e: &Experiment) -> Rules {
        let cells = e.cells_of(Measure::Throughput).count();
        let variants = match (self, e.unit) {
            (Self::Second, _) | (Self::First, Unit::Round) => e.variants.len().saturating_sub(1),
            (Self::First, Unit::Boot | Unit::Run) => 1,
        };
        Rules {
            method: self,
            rule: shared_among(e, cells * variants * (1 + Metric::judged_in(e).len())),
            unshared: shared_among(e, 1),
            clears_both_ways: false,
            clearance: self.clearance(),
            planned: boots::wanted(e),
        }
    }

    /// Today's rules for a comparison that is no part of an experiment.
    pub fn rules_for_one(margin: f64, confidence: f64) -> Rules {
        let method = Self::numbered(benchprobe_model::METHOD).expect("it is this release's");
        let (rule, clearance) = (Rule { alpha: 1.0 - confidence, margin }, method.clearance());
        Rules { method, rule, unshared: rule, clears_both_ways: false, clearance, planned: None }
    }

    fn clearance(self) -> f64 {
        match self {
            Self::First => 0.0,
            Self::Second => 0.5,
        }
    }
}

/// How one comparison is judged. A `witness` is transactions per CPU second, and may be empty.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    method: Method,
    rule: Rule,
    /// For clearing.
    unshared: Rule,
    clears_both_ways: bool,
    /// The share of the margin that the interval of a change must leave out.
    clearance: f64,
    /// The samples of a side, if their number was fixed beforehand.
    planned: Option<usize>,
}

impl Rules {
    /// A control that differs only takes verdicts away, so it gets no benefit of the doubt.
    /// Beside real variants it is there to show drift, which may go either way.
    pub(crate) fn for_control(self, e: &Experiment) -> Self {
        Self { clearance: 0.0, clears_both_ways: e.real_variants().count() > 1, ..self }
    }

    pub(crate) fn for_metric(self, margin: f64) -> Standard {
        let [deciding, clearing] = [self.rule, self.unshared].map(|rule| Rule { margin, ..rule });
        Standard { deciding, clearing, clearance: self.clearance }
    }

    /// The fewest rounds that could clear a comparison, and that could decide it.
    pub(crate) fn least_rounds(&self) -> [u64; 2] {
        [self.unshared.least_rounds_to_clear(), least_rounds(self.rule.alpha)]
    }

    /// Takes the same figures as [`Self::paired`].
    pub fn clear_paired(&self, speed: &[f64]) -> Clearing {
        let Some(sample) = Moments::of(speed) else { return Clearing::default() };
        let clearing = self.unshared.clear(sample);
        match self.clears_both_ways && sample.mean > 0.0 {
            true => Clearing {
                at_worst: clearing.at_worst,
                ..self.unshared.clear(Moments { mean: -sample.mean, ..sample })
            },
            false => clearing,
        }
    }

    /// Takes the same figures as [`Self::unpaired`].
    pub fn clear_unpaired(&self, speed: [&[f64]; 2]) -> Clearing {
        let alpha = self.share_of_look(speed) * self.unshared.alpha;
        Rule { alpha, ..self.unshared }.clear_unpaired(speed[0], speed[1])
    }

    /// Nothing records how often an import was looked at, so it pays for a look at every size.
    fn share_of_look(&self, [base, other]: [&[f64]; 2]) -> f64 {
        let is_as_planned = self.planned >= Some(base.len().max(other.len()));
        if is_as_planned { 1.0 } else { share_of_look(base.len().min(other.len())) }
    }

    /// Judges the logarithms of each round's ratio.
    pub fn paired(&self, speed: &[f64], witness: &[f64]) -> Option<Judgement> {
        self.rule.judge_clear_of(self.clearance, speed, witness)
    }

    /// Judges the logarithms of the baseline's samples and of the variant's.
    pub fn unpaired(&self, speed: [&[f64]; 2], witness: [&[f64]; 2]) -> Option<Judgement> {
        if self.method == Method::First {
            return self.rule.judge_unpaired(speed, witness);
        }
        let difference = guarded(speed[0], speed[1], self.share_of_look(speed) * self.rule.alpha)?;
        Some(self.rule.judge_difference(self.clearance, difference, witness))
    }
}

/// The first method gave an import's cell the tps of one of its runs for a rate.
pub(crate) fn knows_imported_rates(e: &Experiment) -> bool {
    Method::numbered(e.method) != Some(Method::First)
}

/// The rule for one of several tests, which together keep the experiment's confidence.
pub(crate) fn shared_among(e: &Experiment, tests: usize) -> Rule {
    Rule { alpha: (1.0 - e.confidence) / tests as f64, margin: e.margin }
}
