//! `benchprobe report`, and the printing that every command with a report shares.

use std::path::Path;

use anyhow::Result;
use benchprobe_model::experiment::Status;
use benchprobe_model::judged::LEAST_HISTORY;
use benchprobe_model::verdict::Finding;

use super::args::{self, Output};
use super::stdout::print;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::COPY_NAME;
use crate::sys::error::{Exit, refuse};
use crate::sys::progress;

pub fn execute(flags: &args::Report) -> Result<Exit> {
    let home = Home::open()?;
    let mut store = Store::open(&home, flags.output.store.as_deref(), &[])?;
    store.synchronise(&home)?;
    let name = match &flags.name {
        Some(name) if name.ends_with(".jsonl") => store.ingest_file(Path::new(name))?,
        Some(name) if Path::new(name).join(COPY_NAME).is_file() && !store.has_name(name)? => {
            store.ingest_file(&Path::new(name).join(COPY_NAME))?
        }
        Some(name) => name.clone(),
        None => {
            let Some(id) = store.latest_id()? else {
                refuse!("there is no experiment yet; make one with \"benchprobe run\"");
            };
            id
        }
    };
    show(&store, &name, flags.baseline.as_deref(), &flags.output)
}

/// Prints a report, and returns the exit code that it earns.
pub fn show(store: &Store, name: &str, baseline: Option<&str>, output: &Output) -> Result<Exit> {
    print(&store.report(name, baseline, output.format)?)?;
    let mut gate = store.gate(name, baseline)?;
    if !gate.judged && output.fail_on.contains(&Finding::NotTested) {
        progress::warn(
            "note: with one variant nothing is compared, which --fail-on takes for not_tested",
        );
        gate.findings.push(Finding::NotTested);
    }
    if gate.history < LEAST_HISTORY && output.fail_on.contains(&Finding::Step) {
        progress::warn(format_args!(
            "note: --fail-on step needs a history of {LEAST_HISTORY} experiments, and this one has {}. Keep BENCHPROBE_HOME/experiments between jobs, and the names of the experiment and its baseline, its cells and their schedule the same",
            gate.history
        ));
    }
    let named = |findings: &[Finding]| {
        findings.iter().copied().find(|finding| output.fail_on.contains(finding))
    };
    Ok(if gate.status == Status::Failed {
        Exit::Failed
    } else if named(&gate.findings).is_some() {
        Exit::Finding
    } else if (gate.status != Status::Done || gate.lacks_boots) && !output.fail_on.is_empty() {
        // What did not finish cannot pass a gate.
        Exit::Failed
    } else if let Some(finding) = named(&gate.not_looked_for) {
        let need = match finding {
            Finding::Leak => "a soak of each variant that can tell a leak from other growth",
            Finding::ResultDiffers => "a statement whose rows are the same each time it runs",
            _ => "each variant to be compared with the baseline in every cell",
        };
        progress::warn(format_args!(
            "error: --fail-on {finding} cannot pass, since it was not tested; that needs {need}"
        ));
        Exit::Failed
    } else {
        Exit::Done
    })
}
