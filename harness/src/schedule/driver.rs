//! Spends the budget: a round for each open cell in turn, until all are settled.

use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::experiment::{Measure, Schedule};
use benchprobe_model::record::{Record, Timing};

use super::context::RunContext;
use super::distortions::Distortions;
use super::method::Method;
use super::outcome::Run;
use super::{answers, plans, round, soak, work};
use crate::plan::cell::Cell;
use crate::store::queries::{CellPast, Past};
use crate::store::recorder::Recorder;
use crate::sys::progress;
use crate::target::Target;

/// A variant that fails this often in a cell leaves it.
const MOST_FAILURES: u32 = 2;

struct CellState<'plan> {
    cell: &'plan Cell,
    method: Method,
    begun: bool,
    /// Those that count towards the limit.
    rounds: u32,
    /// The number of its last round; in a visit, earlier visits have taken some.
    number: u32,
    is_explained: bool,
    /// How long its next round is likely to take.
    round_time: Duration,
    /// The targets that are still in, in the order in which they start.
    order: Vec<usize>,
    failures: Vec<u32>,
    distortions: Distortions,
    closed: bool,
}

pub struct Driver<'a, 'plan, 'store> {
    pub context: RunContext<'plan>,
    /// Every variant's, or in a visit that one's.
    pub targets: &'a mut [Target<'plan>],
    pub recorder: &'a mut Recorder<'store>,
    pub budget: Duration,
    pub visit: Option<u32>,
}

impl<'plan> Driver<'_, 'plan, '_> {
    pub fn run(&mut self) -> Result<()> {
        let plan = self.context.plan;
        let past = self.recorder.store.past(self.recorder.id(), self.visit)?;
        // Going on must not repeat the turns and the random numbers of the rounds so far.
        let taken: u32 = past.cells.values().map(|cell| cell.last_round).sum();
        let mut rng = fastrand::Rng::with_seed(
            u64::from(plan.experiment.seed.unwrap_or_default()) + (u64::from(taken) << 32),
        );
        let cells = plan
            .cells_of(Measure::Throughput)
            .map(|cell| self.open(cell, &past.cells[&cell.number]));
        let mut cells = cells.collect::<Result<Vec<_>>>()?;
        self.check_answers(&mut cells)?;
        let end =
            Instant::now() + self.budget.saturating_sub(Duration::try_from_secs_f64(past.seconds)?);
        let left = || end.saturating_duration_since(Instant::now());
        self.soak(&past, rng.u32(..))?;
        while cells.iter().any(|state| !state.closed) {
            // Cells that an interruption has left behind catch up first.
            let fewest = cells.iter().filter(|c| !c.closed).map(|c| c.rounds).min();
            for index in 0..cells.len() {
                // However small the budget, something is measured; and a boot is too dear to leave a cell out.
                let has_some = cells.iter().any(|c| c.rounds > 0)
                    && (self.visit.is_none() || cells[index].rounds > 0);
                cells[index].closed |= cells[index].round_time > left() && has_some;
                if !cells[index].closed && Some(cells[index].rounds) == fewest {
                    self.show(&cells, index, left());
                    self.advance(&mut cells[index], &mut rng)?;
                }
            }
        }
        let explains = plan.experiment.causes && !plan.is_apart;
        for state in
            cells.iter().filter(|state| explains && state.rounds > 0 && !state.is_explained)
        {
            self.explain(state, 2 * state.round_time < left(), rng.u32(..))?;
        }
        Ok(())
    }

    /// Takes out of a cell the variants whose query fails, or has another answer than the baseline's.
    fn check_answers(&mut self, cells: &mut [CellState]) -> Result<()> {
        let plan = self.context.plan;
        let mut queries: Vec<_> = cells
            .iter_mut()
            .filter(|p| p.cell.workload.is_tpch() && plan.compares() && !p.closed)
            .collect();
        let asked: Vec<_> = queries.iter().map(|state| state.cell).collect();
        let mut failed = answers::check(plan.patience(), self.targets, &asked, self.recorder)?;
        for state in &mut queries {
            let runs: Vec<_> = failed
                .extract_if(.., |(cell, _)| *cell == state.cell.number)
                .map(|(_, run)| run)
                .collect();
            if !runs.is_empty() {
                self.record(state, 0, &runs)?;
            }
            let mut out =
                self.recorder
                    .store
                    .variants_where(self.recorder.id(), state.cell.number, |s| s.results_differ)?;
            out.extend(runs.into_iter().map(|run| run.variant));
            self.dismiss(state, |_, target| out.contains(&target.variant.spec.name));
        }
        Ok(())
    }

    /// Soaks come first. They share the budget, or half of it if there are rounds to run too.
    fn soak(&mut self, past: &Past, seed: u32) -> Result<()> {
        let (context, plan) = (self.context, self.context.plan);
        let variants = self.targets.iter().filter(|target| !target.variant.is_control).count();
        let soaks = plan.cells_of(Measure::Leak).count() * variants;
        let shares =
            if plan.cells_of(Measure::Throughput).next().is_some() { 2 * soaks } else { soaks };
        let limit = self.budget / shares.max(1) as u32;
        let each = plan
            .cells
            .iter()
            .filter_map(|cell| Some((cell, cell.workload.soak()?)))
            .flat_map(|soak| (0..variants).map(move |index| (soak, index)));
        for (done, ((cell, asked), index)) in each.enumerate() {
            let target = &mut self.targets[index];
            let name = &target.variant.spec.name;
            if past.soaks.contains(&(cell.number, name.clone())) {
                continue;
            }
            let left = progress::roughly(limit * (soaks - done) as u32);
            progress::status(format_args!(
                "at most {left} of soaks left; {} on {name}",
                cell.workload.name
            ));
            let soak = soak::run(
                target,
                context.conditions(cell, seed),
                asked,
                limit,
                &context.keeper(cell, 0),
            )?;
            self.recorder.add(Record::Soak { cell: cell.number, variant: name, soak: &soak })?;
            self.record_notices()?;
        }
        Ok(())
    }

    /// One more round, outside the verdict and with every instrument: always where there is a change
    /// to explain, and for the user's own statements if there is time.
    fn explain(&mut self, state: &CellState, has_time: bool, seed: u32) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        let workload = &cell.workload;
        let has_tables = workload.source().is_some() || cell.scale.is_some();
        let has_plans = has_tables || cell.workload.is_tpch();
        let (store, id) = (self.recorder.store, self.recorder.id());
        let has =
            |holds| store.variants_where(id, cell.number, holds).map(|found| !found.is_empty());
        let changed = has(|s| s.verdict.is_change())?;
        // It may show that a script's work has run out, which no pass should stand on.
        let has_time = has_time || (workload.source().is_some() && has(|s| s.cleared)?);
        let is_sound = state.failures.iter().all(|&failures| failures == 0);
        if !(changed || (has_tables && has_time && is_sound && workload.iterations().is_none())) {
            return Ok(());
        }
        progress::status(format_args!("looking into {}", cell.title()));
        let round = state.number + 1;
        let runs = self.play(state, &state.method.explaining(), round, seed)?;
        for run in &runs {
            let (cell, variant) = (cell.number, &run.variant);
            self.recorder.add(match run.measured() {
                Some(measured) => {
                    Record::Explanation { cell, variant, metrics: &measured.figures.metrics }
                }
                // A crash counts wherever it happens.
                None => Record::Round { cell, round, timing: None, runs: vec![run.record()] },
            })?;
        }
        self.record_notices()?;
        if changed && has_plans && !plan.has_remote() {
            plans::record(
                self.targets,
                &state.order,
                self.context.conditions(cell, seed),
                self.recorder,
            )?;
        }
        Ok(())
    }

    fn open(&mut self, cell: &'plan Cell, past: &CellPast) -> Result<CellState<'plan>> {
        let plan = self.context.plan;
        let planned = Method::planned(plan, cell);
        let method = past.method.as_ref().map_or(planned.clone(), |chosen| planned.resumed(chosen));
        let unable = |t: &Target| Some(format!("{} {}", t.variant.spec.name, t.cannot_run(cell)?));
        let skipped = cell.skipped.clone().or_else(|| self.targets.iter().find_map(unable));
        if let Some(reason) = &skipped {
            self.recorder.add(Record::SkippedCell { cell: cell.number, skipped: reason })?;
        }
        let mut state = CellState {
            cell,
            round_time: method.round_time(self.targets.len()),
            method,
            begun: past.method.is_some(),
            rounds: past.rounds,
            number: past.last_round,
            is_explained: past.is_explained,
            order: (0..self.targets.len()).collect(),
            failures: vec![0; self.targets.len()],
            distortions: Distortions::default(),
            closed: skipped.is_some(),
        };
        self.dismiss(&mut state, |_, target| target.unfit.is_some());
        state.closed |= self.is_finished(&state)?;
        Ok(state)
    }

    /// Takes targets out of a cell, and closes it if too few are left to compare.
    fn dismiss(&self, state: &mut CellState, is_out: impl Fn(usize, &Target) -> bool) {
        state.order.retain(|&index| !is_out(index, &self.targets[index]));
        state.closed |=
            !state.order.contains(&0) || (self.context.plan.pairs() && state.order.len() < 2);
    }

    fn show(&self, cells: &[CellState], index: usize, budget_left: Duration) {
        let open = || cells.iter().filter(|state| !state.closed);
        let to_limit = self
            .context
            .plan
            .round_limit()
            .map(|limit| open().map(|c| c.round_time * (limit - c.rounds)).sum());
        let left = progress::roughly(to_limit.unwrap_or(budget_left).min(budget_left));
        let CellState { cell, rounds, .. } = &cells[index];
        progress::status(format_args!(
            "{} {left} left; {} of {} cells done; round {} of {}",
            if self.context.plan.pairs() { "at most" } else { "about" },
            cells.len() - open().count(),
            cells.len(),
            rounds + 1,
            cell.title(),
        ));
    }

    fn advance(&mut self, state: &mut CellState<'plan>, rng: &mut fastrand::Rng) -> Result<()> {
        if !std::mem::replace(&mut state.begun, true) {
            if self.context.plan.pairs() {
                let conditions = self.context.conditions(state.cell, rng.u32(..));
                work::record(self.targets, &state.order, conditions, self.recorder)?;
            }
            self.choose_method(state, rng.u32(..))?;
            if state.closed {
                return Ok(());
            }
        }
        // Over as many rounds as there are variants, each starts in each place once.
        match state.rounds as usize % state.order.len() {
            0 => rng.shuffle(&mut state.order),
            _ => state.order.rotate_left(1),
        }
        (state.rounds, state.number) = (state.rounds + 1, state.number + 1);
        let start = Instant::now();
        let runs = self.play(state, &state.method, state.number, rng.u32(..))?;
        state.round_time = start.elapsed();
        self.record(state, state.number, &runs)?;
        for notice in state.distortions.after(self.context.plan, state.cell, &state.method, &runs) {
            self.recorder.add(Record::Warning(notice))?;
        }
        state.closed |= self.is_finished(state)?;
        Ok(())
    }

    fn choose_method(&mut self, state: &mut CellState<'plan>, seed: u32) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        if let Some(pilot) = state.method.pilot(plan, cell) {
            let (passed, failed): (Vec<_>, Vec<_>) = self
                .play(state, &pilot, 0, seed)?
                .into_iter()
                .partition(|run| run.measured().is_some());
            let pilots: Vec<_> = passed.iter().filter_map(Run::measured).collect();
            state.method = state.method.clone().informed(plan, cell, &pilots);
            // The pilot's figures are discarded, but a crash in it is not.
            if !failed.is_empty() {
                self.record(state, 0, &failed)?;
            }
        }
        let method = &state.method;
        self.recorder.add(Record::Cell {
            cell: cell.number,
            schedule: if method.sliced { Schedule::Sliced } else { Schedule::Blocks },
            schedule_reason: method.reason,
            slice_ms: method.sliced.then_some(method.slice.as_secs_f64() * 1e3),
            // Those of a running server are not ours to count.
            cores: (!plan.has_remote()).then(|| method.cores_used()),
            method: method.chosen(),
        })
    }

    fn play(
        &mut self,
        state: &CellState,
        method: &Method,
        round: u32,
        seed: u32,
    ) -> Result<Vec<Run>> {
        let (conditions, keep) =
            (self.context.conditions(state.cell, seed), self.context.keeper(state.cell, round));
        let mut attempt = || {
            let mut free: Vec<_> = self.targets.iter_mut().map(Some).collect();
            let targets = state.order.iter().filter_map(|&index| free[index].take()).collect();
            round::run(targets, conditions, method, &keep)
        };
        let runs = attempt()?;
        // A round in which only the client failed is played once more.
        let failures = Vec::from_iter(runs.iter().filter_map(|run| run.outcome.as_ref().err()));
        let is_void = !failures.is_empty() && failures.iter().all(|failed| failed.was_starved);
        if is_void { attempt() } else { Ok(runs) }
    }

    fn record(&mut self, state: &mut CellState, round: u32, runs: &[Run]) -> Result<()> {
        let timing = Some(Timing { visit: self.visit, seconds: state.round_time.as_secs_f64() });
        let recorded = runs.iter().map(Run::record).collect();
        self.recorder.add(Record::Round {
            cell: state.cell.number,
            round,
            timing,
            runs: recorded,
        })?;
        self.record_notices()?;
        for (index, variant) in self.targets.iter().map(|target| target.variant).enumerate() {
            let Some(run) = runs.iter().find(|run| run.variant == variant.spec.name) else {
                continue;
            };
            let failures = &mut state.failures[index];
            // What fails at once will fail again, unless a network or someone else's restart did it.
            *failures = match (run.measured(), variant.installation()) {
                (Some(_), None) => 0,
                (Some(_), Some(_)) => *failures,
                (None, Some(_)) if state.rounds <= 1 => MOST_FAILURES,
                (None, _) => *failures + 1,
            };
        }
        let failures = state.failures.clone();
        self.dismiss(state, |index, _| failures[index] >= MOST_FAILURES);
        Ok(())
    }

    fn record_notices(&mut self) -> Result<()> {
        let mut notices = self.targets.iter_mut().flat_map(Target::take_notices);
        notices.try_for_each(|notice| self.recorder.add(Record::Warning(notice)))
    }

    fn is_finished(&self, state: &CellState) -> Result<bool> {
        let plan = self.context.plan;
        let is_at_limit = plan.round_limit().is_some_and(|limit| state.rounds >= limit);
        if is_at_limit || !plan.pairs() || state.rounds < plan.least_rounds() {
            return Ok(is_at_limit);
        }
        let open =
            self.recorder
                .store
                .variants_where(self.recorder.id(), state.cell.number, |s| !s.settled)?;
        Ok(state.order.iter().all(|&index| !open.contains(&self.targets[index].variant.spec.name)))
    }
}
