//! What keeps a comparison from a verdict, whatever its figures are.

use std::collections::HashSet;

use benchprobe_model::experiment::{Cell, Experiment, Family, Variant};
use benchprobe_model::judged::{CutShort, Difference, RareEvent, Reason};
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::run::StoredRun;
use itertools::{Itertools, iproduct};

use crate::figures::Figures;
use crate::results::Results;
use crate::{boots, method};

/// Settings that act only now and then, by how their names begin.
const RARE: [(&str, RareEvent); 4] = [
    ("max_wal_size", RareEvent::Checkpoint),
    ("min_wal_size", RareEvent::Checkpoint),
    ("checkpoint_", RareEvent::Checkpoint),
    ("autovacuum", RareEvent::Autovacuum),
];

/// One variant beside the baseline.
pub struct Pair<'e> {
    e: &'e Experiment,
    pub base: &'e Variant,
    pub other: &'e Variant,
    pub results: Results<'e>,
    /// What holds in every cell.
    anywhere: Option<Reason<'e>>,
    rare_settings: Vec<(String, RareEvent)>,
}

impl<'e> Pair<'e> {
    pub fn new(
        e: &'e Experiment,
        base: &'e Variant,
        other: &'e Variant,
        differences: &[Difference],
    ) -> Self {
        let differs = |difference: &&Difference| {
            let values = difference.values.iter();
            let ours = values.filter(|(v, _)| v.name == base.name || v.name == other.name);
            !ours.filter_map(|(_, value)| value.as_ref()).all_equal()
        };
        let rare_settings = iproduct!(differences, RARE)
            .filter(|(difference, (start, _))| {
                // It only reserves room, and differs between 18 and every earlier release.
                difference.name != "autovacuum_worker_slots"
                    && difference.name.starts_with(start)
                    && differs(difference)
            })
            .map(|(difference, (_, event))| (difference.name.clone(), event));
        // A start command may change what cannot be seen, and a control is meant to be the same.
        let is_same = base.environment == other.environment
            && !(base.is_control || other.is_control)
            && !boots::kernels(e, other).is_empty()
            && e.planned("variant", "start").next().is_none();
        let unfit = [base, other].into_iter().filter_map(|variant| unfit(e, variant));
        let anywhere = unfit.chain(is_same.then_some(Reason::SameKernel)).min();
        let results = Results::of(e, base, other);
        Self { e, base, other, results, anywhere, rare_settings: rare_settings.collect() }
    }

    /// A connection that was lost, and came back, spoils only its own run.
    pub fn failure(&self, cell: &Cell) -> Option<Reason<'e>> {
        let has_failed = |variant: &&Variant| {
            let runs = self.e.runs_of(cell.cell, &variant.name);
            let last_good = runs.iter().rfind(|run| run.is_ok()).map(|run| run.round);
            let came_back =
                |run: &StoredRun| run.metrics.is_lost == Some(true) && Some(run.round) < last_good;
            runs.iter().any(|run| !run.is_ok() && !came_back(run))
        };
        [self.other, self.base]
            .into_iter()
            .find(has_failed)
            .map(|v| Reason::Failed { variant: &v.name })
    }

    pub fn cut_short(&self, cell: &Cell) -> Option<CutShort> {
        let sides = [(self.base, CutShort::Baseline), (self.other, CutShort::Variant)].into_iter();
        let cut = sides.filter(|(variant, _)| {
            self.e.runs_of(cell.cell, &variant.name).iter().any(StoredRun::is_cut_short)
        });
        cut.map(|(_, side)| side).reduce(CutShort::and)
    }

    /// Why the two cannot be set against each other. A script or a statement that gives other rows and
    /// is slower too is still slower.
    pub fn obstacle(&self, cell: &Cell, is_slower: bool) -> Option<Reason<'e>> {
        let overlooks = |reason: &Reason| {
            is_slower
                && cell.family != Some(Family::Tpch)
                && matches!(reason, Reason::ResultsDiffer { .. })
        };
        let unfair = [NoticeCode::DataDiffers, NoticeCode::PlanByChance, NoticeCode::RestingWork]
            .into_iter()
            .flat_map(|code| self.notices(cell, code));
        (self.results.in_cell(cell).1.filter(|reason| !overlooks(reason)).into_iter())
            .chain(unfair.map(|notice| Reason::Unfair { why: &notice.message }))
            .chain((self.cut_short(cell) == Some(CutShort::Both)).then_some(Reason::BothCutShort))
            .chain(self.are_copies(cell).then_some(Reason::Copies))
            .chain(self.anywhere.clone())
            .min()
    }

    /// Those about this cell and either variant.
    fn notices(&self, cell: &Cell, code: NoticeCode) -> impl Iterator<Item = &'e Notice> + use<'e> {
        let (cell, names) = (cell.cell, [&self.base.name, &self.other.name]);
        self.e.notices.iter().filter(move |notice| {
            notice.is(code)
                && notice.cell.is_none_or(|number| number == cell)
                && notice.variant.as_ref().is_none_or(|name| names.contains(&name))
        })
    }

    /// Two imported runs can agree in every figure by chance, but not half of them.
    fn are_copies(&self, cell: &Cell) -> bool {
        let figures = |variant: &Variant| {
            let runs = self.e.good_runs(cell.cell, &variant.name).filter(|run| run.is_imported());
            Vec::from_iter(runs.map(|r| {
                [r.tps, r.transactions, r.seconds, r.latency_ms].map(|x| x.map(f64::to_bits))
            }))
        };
        let (base, other) = (figures(self.base), figures(self.other));
        let (fewer, known) = (base.len().min(other.len()), HashSet::<_>::from_iter(base));
        fewer > 0 && 2 * other.iter().filter(|run| known.contains(*run)).count() >= fewer
    }

    /// Why level figures say nothing: what differs had no chance to show.
    pub fn blind_spot(&self, cell: &Cell) -> Option<Reason<'e>> {
        let both = [self.base, self.other];
        let runs = || both.iter().flat_map(|variant| self.e.runs_of(cell.cell, &variant.name));
        let is_idle = |event: RareEvent| {
            let saw_it = |run: &&StoredRun| match event {
                RareEvent::Checkpoint => run.metrics.checkpoints > Some(0),
                RareEvent::Autovacuum => run.metrics.autovacuums > Some(0.0),
            };
            runs().any(|run| run.metrics.wrote_rows == Some(true))
                && 2 * runs().filter(saw_it).unique_by(|run| run.round).count()
                    < runs().unique_by(|run| run.round).count()
        };
        let idle = self.rare_settings.iter().filter(|(_, event)| is_idle(*event));
        let idle = idle.map(|(setting, event)| Reason::IdleSetting {
            setting: setting.clone(),
            event: *event,
        });
        // Transactions that never started have no latency.
        let is_behind = both.iter().any(|variant| is_behind_rate(self.e, cell, variant));
        let overridden =
            self.notices(cell, NoticeCode::ScriptOverrides).map(|_| Reason::ScriptOverrides);
        let unseen = idle.chain(is_behind.then_some(Reason::RateNotReached)).chain(overridden);
        unseen.chain(self.overruns(cell).map(|(reason, _)| reason)).min()
    }

    /// While a long transaction runs, it may take a core from every variant alike, so all of that
    /// time counts. A few rounds hold too few of them to ask for more than the mean.
    /// It comes with how much faster that may make the variant look, which may be negative.
    pub fn overruns(&self, cell: &Cell) -> Option<(Reason<'e>, f64)> {
        let share = |variant: &Variant| {
            let runs = self.e.good_runs(cell.cell, &variant.name);
            runs.filter_map(|run| run.metrics.overrun).average()
        };
        let excess = share(self.other)? - share(self.base)?;
        let variant = if excess > 0.0 { &self.other.name } else { &self.base.name };
        (excess.abs() > self.e.margin / 2.0).then_some((Reason::Overruns { variant }, excess))
    }
}

fn unfit<'e>(e: &'e Experiment, v: &'e Variant) -> Option<Reason<'e>> {
    let variant = v.name.as_str();
    let mut versions = boots::visits(e, v).filter_map(|visit| visit.environment.get("version"));
    if boots::kernels(e, v).len() > 1 {
        Some(Reason::MixedKernels { variant })
    } else if !versions.all_equal() {
        Some(Reason::MixedVersions { variant })
    } else {
        v.skipped.as_deref().map(|why| Reason::VariantSkipped { variant, why })
    }
}

/// Arrivals are random, so their count is good only to its square root.
pub fn is_behind_rate(e: &Experiment, cell: &Cell, variant: &Variant) -> bool {
    let Some(rate) = cell.axes.rate else { return false };
    let runs = e
        .good_runs(cell.cell, &variant.name)
        .filter(|run| !run.is_imported() || method::knows_imported_rates(e));
    let done = runs.clone().filter_map(|run| run.transactions).total();
    let due = runs.filter_map(|run| Some(rate * run.seconds?)).total();
    done.zip(due).is_some_and(|(done, due)| done < (0.95 * due).min(due - 4.0 * due.sqrt()))
}
