//! Spends the budget: a round for each cell that is worth one, until all are settled.

mod explaining;
mod first;
mod profiling;
mod soaks;
mod tracing;

use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::experiment::{Measure, Schedule};
use benchprobe_model::record::{Record, Timing};
use benchprobe_stats::sequence::MIN_ROUNDS;

use super::context::RunContext;
use super::distortions::Distortions;
use super::method::Method;
use super::outcome::Run;
use super::state::CellState;
use super::{board, lengths, priority, round};
use crate::plan::cell::Cell;
use crate::plan::layout::Layout;
use crate::store::queries::CellPast;
use crate::store::recorder::Recorder;
use crate::sys::progress;
use crate::target::Target;

/// A variant that fails this often in a cell leaves it.
const MOST_FAILURES: u32 = 2;

/// The time that is left to spend.
#[derive(Clone, Copy)]
struct Budget {
    end: Instant,
}

impl Budget {
    fn left(self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }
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
        let spent = Duration::try_from_secs_f64(past.seconds)? + self.check_results(&mut cells)?;
        self.check_answers(&mut cells)?;
        let unspent = self.budget.saturating_sub(spent);
        let budget = Budget { end: Instant::now() + unspent };
        self.soak(&past, rng.u32(..))?;
        let mut order = Vec::from_iter(0..self.targets.len());
        let mut passes = 0;
        loop {
            self.take_stock(&mut cells, budget, &mut rng)?;
            let chosen = self.choose(&cells, budget);
            if let Some(&new) = chosen.iter().find(|&&index| !cells[index].begun) {
                self.show(&cells, new, budget.left());
                self.begin(&mut cells[new], budget, &mut rng)?;
            } else if chosen.is_empty() {
                break;
            } else {
                // Over as many passes as there are variants, each starts in each place once.
                match passes % order.len() {
                    0 => rng.shuffle(&mut order),
                    _ => order.rotate_left(1),
                }
                passes += 1;
                self.pass(&mut cells, chosen, &order, budget, &mut rng)?;
            }
        }
        for state in &mut cells {
            let has_time = 2 * state.round_time() < budget.left();
            self.explain(state, has_time, budget, rng.u32(..))?;
        }
        self.profile(&mut cells, &past, &mut rng)?;
        self.trace_leaks(rng.u32(..))
    }

    /// Asks the store where the cells stand, and closes those that are settled.
    fn take_stock(
        &mut self,
        cells: &mut [CellState],
        budget: Budget,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        let plan = self.context.plan;
        let is_stale = |state: &CellState| state.rounds > 0 && state.is_stale;
        if plan.pairs() && cells.iter().any(is_stale) {
            let mut all = self.recorder.store.standings(self.recorder.id())?;
            for state in cells.iter_mut() {
                state.standings = all.extract_if(.., |s| s.cell == state.cell.number).collect();
                state.is_stale = false;
            }
        }
        for state in cells.iter_mut().filter(|state| !state.closed && state.is_finished(plan)) {
            state.closed = true;
            self.explain(state, false, budget, rng.u32(..))?;
        }
        Ok(())
    }

    /// The cells that get a round next; none once the budget is spent.
    fn choose(&self, cells: &[CellState], budget: Budget) -> Vec<usize> {
        let plan = self.context.plan;
        let open = Vec::from_iter((0..cells.len()).filter(|&index| !cells[index].closed));
        // A script's explaining round must fit in too.
        let scripts = open.iter().map(|&index| &cells[index]).filter(|state| {
            plan.pairs()
                && state.rounds >= MIN_ROUNDS as u32
                && state.cell.workload.source().is_some()
        });
        let kept_back = scripts.map(CellState::round_time).sum::<Duration>().min(self.budget / 5);
        let left = budget.left().saturating_sub(kept_back);
        let mut chosen = open.clone();
        if plan.pairs() {
            let needs = Vec::from_iter(open.iter().map(|&index| cells[index].need(plan)));
            let places = priority::choose(&needs, MIN_ROUNDS as u32, left);
            chosen = Vec::from_iter(places.into_iter().map(|place| open[place]));
        } else {
            // A boot is too dear to leave a cell out.
            let is_owed = |state: &CellState| self.visit.is_some() && state.rounds == 0;
            chosen.retain(|&index| cells[index].round_time() <= left || is_owed(&cells[index]));
            let fewest = chosen.iter().map(|&index| cells[index].rounds).min();
            chosen.retain(|&index| Some(cells[index].rounds) == fewest);
        }
        // However small the budget, something is measured.
        if chosen.is_empty() && cells.iter().all(|state| state.rounds == 0) {
            chosen.extend(open.first());
        }
        chosen
    }

    /// A round of each chosen cell. Those that only read the same data share one start of each server.
    fn pass(
        &mut self,
        cells: &mut [CellState<'plan>],
        mut chosen: Vec<usize>,
        order: &[usize],
        budget: Budget,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        let plan = self.context.plan;
        let layout = Layout::of(plan, &plan.variants[0]);
        let slot = |state: &CellState| layout.slot_of(state.cell);
        chosen.sort_by_key(|&at| (slot(&cells[at]), !cells[at].method.sliced, cells[at].writes));
        let mut is_due = true;
        for (place, &index) in chosen.iter().enumerate() {
            let state = &cells[index];
            let is_owed = self.visit.is_some() && state.rounds == 0;
            if is_due || is_owed || state.round_time() <= budget.left() {
                is_due = chosen.get(place + 1).map(|&next| &cells[next]).is_some_and(|next| {
                    state.can_hand_over_to(next)
                        && slot(state) == slot(next)
                        && state.round_time() + next.round_time() <= budget.left()
                });
                self.show(cells, index, budget.left());
                cells[index].order.sort_by_key(|target| order.iter().position(|at| at == target));
                self.advance(&mut cells[index], is_due, budget, rng.u32(..))?;
            }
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
            writes: lengths::seems_to_write(cell),
            standings: Vec::new(),
            is_stale: true,
            method,
            begun: past.method.is_some(),
            rounds: past.rounds,
            number: past.last_round,
            is_explained: past.is_explained,
            is_slow: false,
            order: (0..self.targets.len()).collect(),
            failures: vec![0; self.targets.len()],
            distortions: Distortions::default(),
            closed: skipped.is_some(),
        };
        self.dismiss(&mut state, |_, target| target.unfit.is_some());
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
            .map(|limit| open().map(|c| c.round_time() * (limit - c.rounds)).sum());
        let left = progress::roughly(to_limit.unwrap_or(budget_left).min(budget_left));
        let CellState { cell, rounds, .. } = &cells[index];
        let plan = self.context.plan;
        let rows = Vec::from_iter(open().flat_map(|state| {
            state.unsettled(plan).map(|standing| board::row(plan, &state.cell.title(), standing))
        }));
        progress::status_with(
            format_args!(
                "{} {left} left; {} of {} cells done; round {} of {}",
                if self.context.plan.pairs() { "at most" } else { "about" },
                cells.len() - open().count(),
                cells.len(),
                rounds + 1,
                cell.title(),
            ),
            &rows,
        );
    }

    /// One round. Where the servers `stay`, another cell's round follows on them.
    fn advance(
        &mut self,
        state: &mut CellState,
        stay: bool,
        budget: Budget,
        seed: u32,
    ) -> Result<()> {
        let mut method = state.method.clone();
        method.stays_up = stay;
        // Without a comparison, a bound on a run's speed is of no use.
        if self.context.plan.pairs() {
            method = method.until(budget.end);
        }
        let start = Instant::now();
        let runs = self.play(state, &method, state.number + 1, seed)?;
        let time = start.elapsed();
        // A round that the end of the budget has cut short would only spoil the others.
        let is_unfinished =
            method.lengths.cut_after.is_none() && runs.iter().any(Run::is_cut_short);
        if is_unfinished && runs.iter().all(|run| run.measured().is_some()) {
            state.closed |= state.rounds == 0;
            return Ok(());
        }
        (state.rounds, state.number) = (state.rounds + 1, state.number + 1);
        state.is_stale = true;
        self.record(state, state.number, time, &runs)?;
        for notice in state.distortions.after(self.context.plan, state.cell, &method, &runs) {
            self.recorder.add(Record::Warning(notice))?;
        }
        let Some(measured) = runs.iter().map(Run::measured).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        state.writes |= measured.iter().any(|run| run.wrote_rows());
        let timed = Duration::from_secs_f64(measured.iter().map(|run| run.figures.seconds).sum());
        let mut tps = Vec::from_iter(measured.iter().map(|run| run.figures.tps));
        tps.swap(0, state.order.iter().position(|&target| target == 0).unwrap_or_default());
        state.method.lengths.reconsider(&tps);
        state.method.lengths.learn(state.rounds, time.saturating_sub(timed) / runs.len() as u32);
        // The lengths settle in the first rounds.
        match measured.first().filter(|_| state.rounds == 1 || state.rounds == MIN_ROUNDS as u32) {
            Some(run) => self.record_method(state, run.slice),
            None => Ok(()),
        }
    }

    fn record_method(&mut self, state: &CellState, slice: Duration) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        let method = &state.method;
        self.recorder.add(Record::Cell {
            cell: cell.number,
            schedule: if method.sliced { Schedule::Sliced } else { Schedule::Blocks },
            schedule_reason: method.reason,
            slice_ms: method.sliced.then_some((slice.as_secs_f64() * 1e3).round().max(1.0)),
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
        let layout = self.context.plan.layout_of(round);
        self.targets.iter_mut().for_each(|target| target.relaunch(|launch| launch.layout = layout));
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

    fn record(
        &mut self,
        state: &mut CellState,
        round: u32,
        time: Duration,
        runs: &[Run],
    ) -> Result<()> {
        let timing = Some(Timing { visit: self.visit, seconds: time.as_secs_f64() });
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
}
