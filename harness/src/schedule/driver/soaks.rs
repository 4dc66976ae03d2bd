//! The soaks' part of the budget.

use anyhow::Result;
use benchprobe_model::experiment::Measure;
use benchprobe_model::record::Record;

use super::Driver;
use crate::schedule::soak;
use crate::store::queries::Past;
use crate::sys::progress;

impl Driver<'_, '_, '_> {
    /// Soaks come first. They share the budget, or half of it if there are rounds to run too.
    pub(super) fn soak(&mut self, past: &Past, seed: u32) -> Result<()> {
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
}
