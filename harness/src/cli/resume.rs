//! `benchprobe resume`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{args, report, run};
use crate::export::folder::JOURNAL;
use crate::plan::stored::Stored;
use crate::plan::{Plan, Terms};
use crate::schedule::Start;
use crate::schedule::boots::Itinerary;
use crate::store::home::Home;
use crate::store::journal::{self, Journal};
use crate::sys::error::{Exit, refuse};
use crate::sys::progress;

fn find(home: &Home, name: Option<&str>) -> Result<PathBuf> {
    let all = journal::all(&home.experiments())?;
    let found = match name {
        Some(name) if name.ends_with(".jsonl") => return Ok(std::path::absolute(Path::new(name))?),
        Some(name) => {
            all.into_iter().rfind(|(_, header)| header.name == name || header.experiment == name)
        }
        None => all.into_iter().rfind(|(path, _)| !journal::is_done(path)),
    };
    match (found, name) {
        (Some((path, _)), _) => Ok(path),
        (None, Some(name)) if Path::new(name).join(JOURNAL).is_file() => {
            let id = journal::header(&Path::new(name).join(JOURNAL))?.experiment;
            refuse!(
                "{name} holds a copy; give its id, {id}, after \"benchprobe import {name}\" if it was run elsewhere"
            )
        }
        (None, Some(name)) => refuse!("there is no experiment \"{name}\"; see \"benchprobe list\""),
        (None, None) => refuse!(
            "no experiment is unfinished; to give one more time, name it and raise --budget"
        ),
    }
}

pub fn execute(flags: &args::Resume) -> Result<Exit> {
    let path = find(&Home::open()?, flags.name.as_deref())?;
    let header = journal::header(&path)?;
    let stored = Stored::parse(&header.plan)?;
    if journal::is_done(&path) && flags.budget.is_none() {
        progress::say(format_args!(
            "{} has finished; to go on with its undecided cells, raise --budget",
            header.name
        ));
        let name = Some(path.display().to_string());
        return report::execute(&args::Report {
            name,
            baseline: None,
            output: flags.output.clone(),
        });
    }
    let mut experiment = stored.experiment()?;
    experiment.budget = flags.budget.unwrap_or(experiment.budget);
    let terms = Terms {
        allow_writes: flags.allow_writes,
        is_apart: header.is_apart(),
        bearings: Some(stored.bearings),
    };
    let plan = Plan::new(experiment, terms)?;
    let itinerary =
        if plan.has_commands() && !header.by_hand { Itinerary::All } else { Itinerary::Rest };
    run::measure_and_show(
        &plan,
        Start { journal: Some(Journal::reopen(&path)?), itinerary },
        flags.out.as_deref(),
        &flags.output,
    )
}
