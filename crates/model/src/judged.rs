//! What the rules conclude from an experiment. Nothing here is a sentence; reports make those.

use std::collections::BTreeMap;

use crate::bisection::Bisection;
use crate::cause::Explained;
use crate::experiment::{Cell, CellId, Experiment, Variant};
use crate::leak::{LeakChange, SoakVerdict};
use crate::metric::MetricComparison;
use crate::profile::Profiled;
use crate::replayed::Replayed;
use crate::scope::{Observation, Scope};
use crate::verdict::{Answers, Finding, Gate, LeakVerdict, Outcome, Standing, Until, Verdict};
use crate::warning::Warning;

/// In a shorter history one odd experiment can look like a step, so none is taken for new.
pub const LEAST_HISTORY: usize = 5;

pub struct Judged<'e> {
    pub experiment: &'e Experiment,
    pub baseline: &'e Variant,
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
    /// The findings that could not have come up for some variant.
    pub not_looked_for: Vec<Finding>,
    pub scope: Scope,
    pub observations: Vec<Observation<'e>>,
    /// For each cell and variant that has a run.
    pub totals: BTreeMap<(CellId, &'e str), Totals<'e>>,
    /// By variant, and then by cell.
    pub comparisons: Vec<Comparison<'e>>,
    pub means: Vec<GeometricMean<'e>>,
    /// For each variant, if the experiment replays a log.
    pub replayed: Vec<Replayed<'e>>,
    /// Only if more rounds would help.
    pub outlook: Option<Outlook>,
    /// By cell, with the baseline first.
    pub soaks: Vec<SoakVerdict<'e>>,
    /// For each comparison that is a change.
    pub explained: Vec<Explained<'e>>,
    pub profiled: Vec<Profiled<'e>>,
    /// A bisection has no cells of its own, and so nothing that follows from those.
    pub bisection: Option<Bisection<'e>>,
    pub plan_changes: Vec<PlanChange<'e>>,
    pub steps: Vec<Step<'e>>,
    /// The experiments of this name that can be compared with it, in the cell that has fewest.
    pub history: usize,
    pub differences: Vec<Difference<'e>>,
    /// Empty unless the variants are booted one by one.
    pub boots: Vec<Boots<'e>>,
    pub next_boot: Option<Boots<'e>>,
    pub warnings: Vec<Warning<'e>>,
}

impl<'e> Judged<'e> {
    pub fn totals_of(&self, cell: &Cell, variant: &'e Variant) -> Option<&Totals<'e>> {
        self.totals.get(&(cell.cell, variant.name.as_str()))
    }

    /// By cell, and then in the variants' order.
    pub fn all_totals(&self) -> Vec<&Totals<'e>> {
        let mut all = Vec::from_iter(self.totals.values());
        all.sort_by_key(|totals| (totals.cell.cell, totals.variant.position));
        all
    }

    pub fn others(&self) -> impl Iterator<Item = &'e Variant> {
        self.experiment.variants.iter().filter(|variant| variant.name != self.baseline.name)
    }

    /// The comparisons that count. A control's do only when there is nothing else to compare.
    pub fn counted(&self) -> impl Iterator<Item = &Comparison<'e>> {
        let only_controls = self.comparisons.iter().all(|c| c.is_control);
        self.comparisons.iter().filter(move |c| only_controls || !c.is_control)
    }

    /// Those of the comparisons that count.
    pub fn metrics(&self) -> impl Iterator<Item = &MetricComparison> {
        self.counted().flat_map(|c| &c.metrics)
    }

    pub fn finding_of(&self, soak: &SoakVerdict) -> Option<Finding> {
        let is_alone = self.experiment.real_variants().count() == 1;
        match (soak.leak.verdict, soak.leak.change) {
            (LeakVerdict::Inconclusive, _) => Some(Finding::Inconclusive),
            (LeakVerdict::NotTested, _) => Some(Finding::NotTested),
            (LeakVerdict::Leak, Some(LeakChange::New | LeakChange::Worse)) => Some(Finding::Leak),
            (LeakVerdict::Leak, _) if is_alone => Some(Finding::Leak),
            // A leak that cannot be set against the baseline's may be new.
            (LeakVerdict::Leak, None) if soak.variant.name != self.baseline.name => {
                Some(Finding::Inconclusive)
            }
            (LeakVerdict::Leak | LeakVerdict::Stable, _) => None,
        }
    }

    /// The steps for the worse that this experiment is the first of its history to show.
    pub fn new_slowdowns(&self) -> impl Iterator<Item = &Step<'e>> {
        self.steps.iter().filter(|step| step.is_new && step.ratio < 1.0)
    }

    pub fn standings(&self) -> Vec<Standing> {
        self.comparisons.iter().map(|c| c.standing(self.experiment.until())).collect()
    }

    /// `not_cleared` only sums up other findings, and `step` is about earlier experiments, so a
    /// report does not list those among its own.
    pub fn gate(&self) -> Gate {
        let (mut findings, mut not_looked_for) =
            (self.findings.clone(), self.not_looked_for.clone());
        if self.counted().all(|c| c.verdict == Verdict::NotTested) {
            not_looked_for.push(Finding::NotCleared);
        } else if self.counted().any(|c| !c.is_wholly_cleared()) {
            findings.push(Finding::NotCleared);
        }
        let counted = Vec::from_iter(self.counted());
        let mut by_variant = counted.chunk_by(|a, b| a.variant.name == b.variant.name);
        if counted.iter().any(|c| c.result == Answers::Differs) {
            findings.push(Finding::ResultDiffers);
        } else if counted.is_empty()
            || by_variant.any(|own| own.iter().all(|c| c.result == Answers::Unchecked))
        {
            not_looked_for.push(Finding::ResultDiffers);
        }
        findings.extend(self.new_slowdowns().next().map(|_| Finding::Step));
        Gate {
            history: self.history,
            status: self.experiment.outcome,
            findings,
            not_looked_for,
            judged: !self.comparisons.is_empty()
                || !self.soaks.is_empty()
                || self.bisection.is_some(),
            lacks_boots: self.next_boot.is_some(),
        }
    }
}

/// What it would take to finish an experiment that is undecided.
pub struct Outlook {
    /// The whole budget, with what has been spent.
    pub seconds: f64,
    /// No time can be promised, since some cell lies near the margin, or none has shown its noise yet.
    pub may_need_more: bool,
    /// The plan's most rounds, if that is what stopped it.
    pub round_limit: Option<usize>,
}

/// What one variant did in one cell, over all rounds.
#[derive(serde::Serialize)]
pub struct Totals<'e> {
    #[serde(skip)]
    pub cell: &'e Cell,
    #[serde(skip)]
    pub variant: &'e Variant,
    pub runs: usize,
    pub failed: usize,
    /// Of the first run that failed.
    pub message: Option<String>,
    /// A geometric mean, so that the ratio of two of these is the ratio that is judged.
    pub tps: Option<f64>,
    pub tps_min: Option<f64>,
    pub tps_max: Option<f64>,
    pub errors: Option<f64>,
    /// These four are of the runs that allowed for serialization failures and deadlocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_transactions: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<f64>,
    pub latency_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub latency_left_out: Option<f64>,
    pub server_cpu_us: Option<f64>,
    pub tps_per_dollar: Option<f64>,
    pub progress_min: Option<f64>,
    pub progress_max: Option<f64>,
    pub round_trip_ms: Option<f64>,
    pub database_bytes: Option<f64>,
    pub checkpoints: Option<f64>,
    pub checkpoint_minutes: Option<f64>,
    pub writing_seconds: Option<f64>,
}

/// A ratio that is above 1 when the variant is better.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub ratio: f64,
    /// `None` while the interval is unbounded. After [`CutShort`], one end is 0 or infinite.
    pub bounds: Option<(f64, f64)>,
}

/// Whose transactions were cancelled for being hopelessly slow. That side's speed is known only from above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutShort {
    Baseline,
    Variant,
    Both,
}

impl CutShort {
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Both }
    }
}

/// One variant against the baseline in one cell.
pub struct Comparison<'e> {
    pub cell: &'e Cell,
    pub variant: &'e Variant,
    pub is_control: bool,
    /// Of throughput; at a fixed rate, of the baseline's mean latency over the variant's.
    pub estimate: Option<Estimate>,
    pub verdict: Verdict,
    pub reason: Option<Reason<'e>>,
    pub result: Answers,
    /// The result differs by its digest or by an error, and not only by a count of rows.
    pub has_other_answer: bool,
    pub cut_short: Option<CutShort>,
    /// A slowdown beyond the margin is ruled out.
    pub cleared: bool,
    /// The one-sided lower bound of the ratio, which `cleared` rests on.
    pub at_worst: Option<f64>,
    /// All the rounds that it needs to be cleared, those so far included, if the mean and the noise
    /// stay. With under two rounds it is the fewest that could do. `None` if no number would do: the
    /// mean is beyond the margin, or something other than noise is in the way.
    pub rounds_to_clear: Option<usize>,
    /// The same for a verdict.
    pub rounds_to_decide: Option<usize>,
    /// More rounds would change nothing.
    pub settled: bool,
    /// Or boots, or imported runs: those of the side that has fewer.
    pub rounds: usize,
    /// All the time that this cell would need for a decision.
    pub seconds_needed: Option<f64>,
    pub cpu_ratio: Option<f64>,
    pub cpu_disagrees: bool,
    /// What else the experiment judges. The fields above are about speed alone.
    pub metrics: Vec<MetricComparison>,
}

impl<'e> Comparison<'e> {
    pub fn is_wholly_cleared(&self) -> bool {
        self.cleared && self.metrics.iter().all(|m| m.cleared)
    }

    /// Those that more rounds could give what was asked for. Nothing waits for a control's.
    pub fn open_metrics(&self, until: Until) -> impl Iterator<Item = &MetricComparison> {
        let is_done = move |m: &MetricComparison| m.settled || until.is_met_by(m.cleared);
        self.metrics.iter().filter(move |m| !self.is_control && !is_done(m))
    }

    /// Of its speed and its metrics together.
    pub fn standing(&self, until: Until) -> Standing {
        let open = || self.open_metrics(until);
        let is_done = self.settled || until.is_met_by(self.cleared);
        let most = |own: Option<usize>, of: fn(&MetricComparison) -> Option<usize>| {
            open().try_fold(own?, |most, m| Some(most.max(of(m)?)))
        };
        Standing {
            cell: self.cell.cell,
            variant: self.variant.name.clone(),
            verdict: self.verdict,
            settled: is_done && open().next().is_none(),
            cleared: self.cleared && open().all(|m| m.cleared),
            rounds: self.rounds,
            ratio: self.estimate.map(|estimate| estimate.ratio).filter(|ratio| ratio.is_normal()),
            bounds: (self.estimate.and_then(|estimate| estimate.bounds))
                .filter(|(low, high)| low.is_normal() && high.is_normal()),
            rounds_to_clear: most(self.rounds_to_clear, |m| m.rounds_to_clear),
            rounds_to_decide: most(self.rounds_to_decide, |m| m.rounds_to_decide),
            results_differ: self.has_other_answer,
        }
    }

    /// Takes its verdict away, and all that would have led to one.
    pub fn withhold(&mut self, reason: Reason<'e>) {
        (self.verdict, self.reason, self.cleared) = (Verdict::NotTested, Some(reason), false);
        (self.at_worst, self.seconds_needed) = (None, None);
        (self.rounds_to_clear, self.rounds_to_decide) = (None, None);
    }
}

/// Why a comparison has no verdict, where more time would not give one. Of several reasons that
/// hold, the first in this order is given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason<'e> {
    Failed {
        variant: &'e str,
    },
    /// In a replay.
    StatementFails {
        variant: &'e str,
        sqlstate: &'e str,
        message: &'e str,
    },
    ResultsDiffer {
        baseline_digest: &'e str,
        digest: &'e str,
    },
    /// The harness saw that the two did not get the same chance.
    Unfair {
        why: &'e str,
    },
    MixedKernels {
        variant: &'e str,
    },
    MixedVersions {
        variant: &'e str,
    },
    VariantSkipped {
        variant: &'e str,
        why: &'e str,
    },
    SameKernel,
    Copies,
    CellSkipped {
        why: &'e str,
    },
    BothCutShort,
    NoRound,
    NoRunOnOneSide,
    IdleSetting {
        setting: String,
        event: RareEvent,
    },
    RateNotReached,
    /// Its long transactions weighed on the other's turns as much as on its own.
    Overruns {
        variant: &'e str,
    },
    ScriptOverrides,
    DriedUp {
        variant: &'e str,
    },
    NothingWritten {
        variant: &'e str,
    },
    OtherRows,
    MoreFailures,
    /// The figures go against what its being cut short suggests, and prove nothing that way.
    CutShort {
        variant: &'e str,
    },
    ControlDiffers,
    CpuDisagrees,
    OneSample,
    TooFewBoots {
        wanted: usize,
    },
}

words! {
    /// Work that a server does only now and then.
    RareEvent { Autovacuum, Checkpoint }
}

/// A variant against the baseline over all TPC-H-derived queries.
pub struct GeometricMean<'e> {
    pub variant: &'e Variant,
    pub queries: usize,
    pub left_out: usize,
    pub estimate: Option<Estimate>,
}

pub struct PlanChange<'e> {
    pub cell: &'e Cell,
    pub variant: &'e Variant,
    pub statement: &'e str,
    pub before: &'e str,
    pub after: &'e str,
}

/// A lasting change between two neighbours: variants, or in a history the ids of experiments.
pub struct Step<'e> {
    pub cell: &'e Cell,
    pub series: Series<'e>,
    pub before: &'e str,
    pub after: &'e str,
    pub ratio: f64,
    /// The history did not show it before its last experiment.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Series<'e> {
    Variants,
    History { variant: &'e str },
}

/// A fact in which the variants differ, or that could not be seen of some.
pub struct Difference<'e> {
    /// A script's variable begins with `:`, and one of the environment with `$`.
    pub name: String,
    pub values: Vec<(&'e Variant, Option<String>)>,
}

#[derive(Clone, Copy)]
pub struct Boots<'e> {
    pub variant: &'e Variant,
    pub boots: usize,
    pub wanted: usize,
    pub last_visit: Option<i32>,
}
