//! What layouts and profiles need of a plan.

use anyhow::Result;
use benchprobe_model::experiment::Measure;

use super::Plan;
use crate::sys::error::refuse;

impl Plan {
    /// The link order that a round runs, if there are several. Experiments begin at different ones.
    pub fn layout_of(&self, round: u32) -> Option<u32> {
        let layouts = self.experiment.layouts.filter(|&layouts| layouts > 1)?;
        Some(1 + (self.experiment.seed.unwrap_or_default() % layouts + round) % layouts)
    }

    pub(super) fn check_programs(&self) -> Result<()> {
        let (layouts, least) = (self.experiment.layouts.unwrap_or(1), self.least_rounds());
        let has_rounds = self.cells_of(Measure::Throughput).next().is_some();
        if (2..least).contains(&layouts) && self.round_limit().is_none() && has_rounds {
            refuse!(
                "each layout is one sample, and a verdict here needs {least} or more; raise --layouts"
            );
        } else if !self.experiment.profile || !has_rounds {
            return Ok(());
        } else if self.has_remote() {
            refuse!(
                "--profile samples servers that benchprobe starts; give --pg or --git in place of --dsn"
            );
        } else if self.replay().is_some() {
            refuse!(
                "--profile does not apply to a replay; put the statement that changed in a --script"
            );
        } else if !self.pairs() || self.experiment.variants.len() < 2 {
            refuse!(
                "--profile compares variants that take turns; give two or more, without --only, start or stop"
            );
        }
        Ok(())
    }
}
