//! `benchprobe resume`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{args, bisect, report, run};
use crate::bisect::Bisection;
use crate::plan::Plan;
use crate::plan::build::Options;
use crate::plan::stored::Stored;
use crate::schedule::Start;
use crate::schedule::boots::Visits;
use crate::store::home::Home;
use crate::store::journal::{self, COPY_NAME, Journal};
use crate::store::until;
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
        (None, Some(name)) if Path::new(name).join(COPY_NAME).is_file() => {
            let id = journal::header(&Path::new(name).join(COPY_NAME))?.experiment;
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
    if journal::is_done(&path) && flags.budget.is_none() && flags.until.is_none() {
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
    if let Some(series) = stored.series {
        let bisection = Bisection { experiment, series, allow_writes: flags.allow_writes };
        return bisect::measure_and_show(
            &bisection,
            Some(Journal::reopen(&path)?),
            flags.out.as_deref(),
            &flags.output,
        );
    }
    run::get_ready(&mut experiment)?;
    experiment.until = flags.until.unwrap_or(until::recorded(&path)?);
    let options = Options {
        allow_writes: flags.allow_writes,
        is_apart: header.is_apart(),
        capacity: Some(stored.capacity),
    };
    let plan = Plan::new(experiment, options)?;
    let visits =
        if plan.experiment.has_commands() && !header.by_hand { Visits::All } else { Visits::Rest };
    run::measure_and_show(
        &plan,
        Start { journal: Some(Journal::reopen(&path)?), visits, is_step: false },
        flags.out.as_deref(),
        &flags.output,
    )
}
