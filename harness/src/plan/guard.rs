//! What a plan may not do on a server that the harness does not own.

use anyhow::Result;

use super::{Plan, Planned};
use crate::spec::file::Schedule;
use crate::spec::reading;
use crate::sys::error::refuse;

impl Plan {
    fn remotes(&self) -> impl Iterator<Item = &Planned> {
        self.variants.iter().filter(|variant| variant.installation().is_none())
    }

    /// What needs `--allow-writes`, in words.
    pub fn remote_writes(&self) -> Option<String> {
        let name = &self.remotes().next()?.spec.name;
        let unguards =
            |v: &Planned| v.settings.keys().any(|name| name.ends_with("transaction_read_only"));
        let by_workload = self.experiment.workloads.iter().find_map(|workload| {
            Some(format!("workload \"{}\" {} on {name}", workload.name, workload.writes()?))
        });
        by_workload.or_else(|| {
            let variant = self.remotes().find(|v| v.spec.setup.is_some() || unguards(v))?;
            Some(format!(
                "variant \"{}\" has a setup file, or sets default_transaction_read_only",
                variant.spec.name
            ))
        })
    }

    pub fn check_remote(&self) -> Result<()> {
        let Some(remote) = self.remotes().next() else { return Ok(()) };
        let name = &remote.spec.name;
        if self.experiment.schedule == Schedule::Sliced {
            refuse!(
                "{name} cannot be sliced: a paused client would keep its locks; use --schedule blocks"
            );
        }
        if let Some(deed) = self.remote_writes().filter(|_| !self.allow_writes) {
            let own = if deed.contains("loads tables") {
                ". A script that is to read your own pgbench tables must name their schema, as in public.pgbench_accounts"
            } else {
                ""
            };
            refuse!(
                "{deed}, which is not benchprobe's own server; see what it would do with run --dry-run, and give --allow-writes if it may{own}"
            );
        }
        let workloads = || self.experiment.workloads.iter();
        let setups =
            workloads().map(|w| &w.setup).chain(self.remotes().map(|v| &v.spec.setup)).flatten();
        let scripts = workloads().flat_map(|w| &w.script).map(|script| (script, false));
        for (source, is_setup) in setups.map(|setup| (setup, true)).chain(scripts) {
            let file = source.path.display();
            if let Some(words) = reading::reconfigures(&source.text) {
                refuse!(
                    "{file} has \"{words}\", which benchprobe never sends to {name}; do that yourself beforehand"
                );
            }
            if let Some(words) = reading::leaves_its_schema(&source.text).filter(|_| is_setup) {
                refuse!(
                    "{file} has \"{words}\", but on {name} a setup file must stay in benchprobe's own schema; name its tables without a schema, and keep it in one file"
                );
            }
        }
        Ok(())
    }
}
