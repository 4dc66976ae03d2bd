//! What stays the same while a plan runs.

use std::path::Path;

use anyhow::Result;

use super::conditions::Conditions;
use crate::export::folder::OutFolder;
use crate::load::workspace::Workspace;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::store::home::Home;
use crate::target::Target;

#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub plan: &'a Plan,
    pub home: &'a Home,
    pub scratch: &'a Path,
    pub out: Option<&'a OutFolder>,
}

impl<'a> RunContext<'a> {
    pub fn conditions(self, cell: &'a Cell, seed: u32) -> Conditions<'a> {
        let Self { plan, scratch, .. } = self;
        Conditions {
            cell,
            tools: &plan.tools,
            patience: plan.patience(),
            untimed_wait: plan.untimed_wait(),
            seed,
            scratch,
        }
    }

    /// Keeps what a round's runs print, if there is an `--out` folder.
    pub fn keeper(
        self,
        cell: &Cell,
        round: u32,
    ) -> impl Fn(&Target, Option<&Workspace>) -> Result<()> {
        move |target, workspace| {
            let log = target.cluster().map(|cluster| cluster.log());
            self.out.map_or(Ok(()), |out| out.keep_run(cell, round, target.variant, workspace, log))
        }
    }
}
