//! What comes after a cell's rounds: one more that shows where the time goes, and the plans.

use anyhow::Result;
use benchprobe_model::record::Record;
use benchprobe_model::verdict::Standing;

use super::{Budget, Driver};
use crate::schedule::plans;
use crate::schedule::state::CellState;
use crate::sys::progress;

impl Driver<'_, '_, '_> {
    /// One more round, outside the verdict and with every instrument: always where there is a change
    /// to explain, and for the user's own statements if there is time.
    pub(super) fn explain(
        &mut self,
        state: &mut CellState,
        has_time: bool,
        budget: Budget,
        seed: u32,
    ) -> Result<()> {
        let (plan, cell) = (self.context.plan, state.cell);
        if !plan.experiment.causes || plan.is_apart || state.rounds == 0 || state.is_explained {
            return Ok(());
        }
        let workload = &cell.workload;
        let has_tables = workload.source().is_some() || cell.scale.is_some();
        let has_plans = has_tables || cell.workload.is_tpch();
        let has = |holds: fn(&Standing) -> bool| state.standings.iter().any(holds);
        let changed = has(|s| s.verdict.is_change());
        // It may show that a script's work has run out, which no pass should stand on.
        let has_time = has_time || (workload.source().is_some() && has(|s| s.cleared));
        let is_sound = state.failures.iter().all(|&failures| failures == 0);
        if !(changed || (has_tables && has_time && is_sound && workload.iterations().is_none())) {
            return Ok(());
        }
        progress::status(format_args!("looking into {}", cell.title()));
        let round = state.number + 1;
        state.is_explained = true;
        // What is cancelled leaves nothing to count.
        let mut runs = Vec::new();
        if state.method.lengths.cut_after.is_none() {
            let mut method = state.method.explaining().until(budget.end);
            method.stays_up = changed && has_plans;
            runs = self.play(state, &method, round, seed)?;
            runs.retain(|run| !run.is_cut_short());
        }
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
        if changed && has_plans {
            plans::record(
                self.targets,
                &state.order,
                self.context.conditions(cell, seed),
                self.recorder,
            )?;
        }
        Ok(())
    }
}
