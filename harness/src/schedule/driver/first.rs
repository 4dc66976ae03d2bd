//! What comes before a cell's rounds: the checks that are not timed, and the pilot.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Budget, Driver};
use crate::schedule::outcome::Run;
use crate::schedule::state::CellState;
use crate::schedule::{answers, results, work};

impl Driver<'_, '_, '_> {
    /// Compares what the scripts return, and says how long that took.
    pub(super) fn check_results(&mut self, cells: &mut [CellState]) -> Result<Duration> {
        let start = Instant::now();
        let open = Vec::from_iter(cells.iter().filter(|s| !s.closed).map(|state| state.cell));
        // Timed runs may have changed the data.
        if cells.iter().all(|state| !state.begun) {
            let slow = results::record(self.context, self.targets, &open, self.recorder)?;
            cells.iter_mut().for_each(|state| state.is_slow = slow.contains(&state.cell.number));
        }
        Ok(start.elapsed())
    }

    /// Takes out of a cell the variants whose query fails, or has another answer than the baseline's.
    pub(super) fn check_answers(&mut self, cells: &mut [CellState]) -> Result<()> {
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
                self.record(state, 0, Duration::ZERO, &runs)?;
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

    /// All that comes before a cell's first round.
    pub(super) fn begin(
        &mut self,
        state: &mut CellState,
        budget: Budget,
        rng: &mut fastrand::Rng,
    ) -> Result<()> {
        state.begun = true;
        if self.context.plan.pairs() {
            let conditions = self.context.conditions(state.cell, rng.u32(..));
            let limit = (!state.is_slow).then(|| work::limit(self.context.plan));
            let may_differ = self.context.plan.experiment.allow_other_results;
            work::record(self.targets, &state.order, conditions, limit, may_differ, self.recorder)?;
        }
        self.choose_method(state, budget, rng.u32(..))?;
        self.record_method(state, state.method.slice)
    }

    fn choose_method(&mut self, state: &mut CellState, budget: Budget, seed: u32) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        let Some(pilot) = state.method.pilot(plan, cell, budget.left()) else { return Ok(()) };
        let mut runs = self.play(state, &pilot, 0, seed)?;
        let passed = runs.iter().map(Run::measured).collect::<Option<Vec<_>>>();
        let second = passed.and_then(|pilots| pilot.lengths.second_pilot(&pilots));
        if let Some(lengths) = &second {
            // Only what was slow is in doubt.
            let is_slow = |run: &Run| run.measured().is_some_and(|m| m.typical > lengths.duration);
            let (all, mut again) = (state.order.clone(), pilot);
            again.lengths = lengths.clone();
            for (place, run) in runs.iter_mut().enumerate().filter(|(_, run)| is_slow(run)) {
                state.order = vec![all[place]];
                *run = self.play(state, &again, 0, seed)?.remove(0);
            }
            state.order = all;
        }
        let (passed, failed): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|run| run.measured().is_some());
        let pilots: Vec<_> = passed.iter().filter_map(Run::measured).collect();
        state.method = state.method.clone().informed(plan, cell, &pilots, budget.left());
        second.iter().for_each(|second| state.method.lengths.heed(second, &cell.workload));
        state.writes |= pilots.iter().any(|pilot| pilot.wrote_rows());
        // The pilot's figures are discarded, but a crash in it is not.
        if failed.is_empty() { Ok(()) } else { self.record(state, 0, Duration::ZERO, &failed) }
    }
}
