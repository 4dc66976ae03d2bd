//! `benchprobe run`.

use std::path::Path;

use anyhow::Result;

use super::args::{self, Output};
use super::stdout::print;
use super::{overrides, preview, report};
use crate::build;
use crate::export::folder::OutFolder;
use crate::instrument::perf;
use crate::plan::Plan;
use crate::plan::build::Options;
use crate::plan::stored::{self, Stored};
use crate::schedule::boots::Visits;
use crate::schedule::{self, Start};
use crate::spec::file::Experiment;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Journal};
use crate::store::queries::Format;
use crate::sys::error::{Exit, refuse};
use crate::sys::{progress, secret};

pub fn execute(flags: &args::Run) -> Result<Exit> {
    let mut experiment = overrides::experiment(flags)?;
    // A dry run writes nothing, and is how one learns what writing would mean.
    let allow_writes = flags.allow_writes || flags.dry_run;
    let mut options = Options { allow_writes, is_apart: flags.only.is_some(), capacity: None };
    let earlier = match flags.only {
        Some(_) => journal::all(&Home::open()?.experiments())?
            .into_iter()
            .rfind(|(_, header)| header.name == experiment.name),
        None => None,
    };
    let earlier = earlier.filter(|(_, header)| header.is_apart());
    if let Some((_, header)) = &earlier {
        let stored = Stored::parse(&header.plan)?;
        experiment.seed = stored.seed();
        options.capacity = Some(stored.capacity);
    }
    if flags.only.is_some() && experiment.variants.iter().any(|variant| variant.git.is_some()) {
        if experiment.layouts > Some(1) {
            refuse!("--layouts needs variants that take turns; leave it or --only out");
        }
        experiment.layouts = Some(1);
    }
    match flags.dry_run {
        true => build::pretend(&mut experiment, &Home::open()?)?,
        false => get_ready(&mut experiment)?,
    }
    let plan = Plan::new(experiment, options)?;
    let visits = flags.only.as_deref().map_or(Ok(Visits::All), |name| only(&plan, name))?;
    if let Some(key) =
        earlier.as_ref().and_then(|(_, header)| stored::difference(&plan, &header.plan))
    {
        refuse!(
            "\"{key}\" is not what it was when the experiment {} began; give the file and the flags of its first run, or begin another with --name",
            plan.experiment.name
        );
    }
    if flags.dry_run {
        let (text, refusal) = preview::in_full(&plan, flags.allow_writes)?;
        print(&text)?;
        return refusal.map_or(Ok(Exit::Done), Err);
    }
    let journal = earlier.map(|(path, _)| Journal::reopen(&path)).transpose()?;
    measure_and_show(
        &plan,
        Start { journal, visits, is_step: false },
        flags.out.as_deref(),
        &flags.output,
    )
}

/// Sees to the programs that an experiment needs. Building takes longest, and so comes last.
pub fn get_ready(experiment: &mut Experiment) -> Result<()> {
    experiment.profile.then(perf::check).transpose()?;
    build::provide(experiment, &Home::open()?)
}

fn only(plan: &Plan, wanted: &str) -> Result<Visits> {
    let names: Vec<_> = plan.variants.iter().map(|variant| variant.spec.name.as_str()).collect();
    match names.iter().position(|&name| name == wanted) {
        Some(index) => Ok(Visits::Only(index)),
        None => {
            refuse!("there is no variant \"{wanted}\"; --only takes one of: {}", names.join(", "))
        }
    }
}

pub fn measure_and_show(
    plan: &Plan,
    start: Start,
    out: Option<&Path>,
    output: &Output,
) -> Result<Exit> {
    let out = out.map(OutFolder::create).transpose()?;
    let (store, id) = measure(plan, start, output.store.as_deref(), out.as_ref())?;
    show(&store, &id, out.as_ref(), output)
}

/// Prints the report, keeps it in every format in `out`, and returns the exit code that it earns.
pub fn show(store: &Store, id: &str, out: Option<&OutFolder>, output: &Output) -> Result<Exit> {
    let exit = report::show(store, id, None, output)?;
    if let Some(out) = out {
        for (name, format) in [
            ("txt", Format::Text),
            ("md", Format::Markdown),
            ("json", Format::Json),
            ("html", Format::Html),
            ("xml", Format::Junit),
        ] {
            out.write(&format!("report.{name}"), &store.report(id, None, format)?)?;
        }
    }
    Ok(exit)
}

/// Runs a plan, and returns the store that holds it with the experiment's id.
pub fn measure(
    plan: &Plan,
    start: Start,
    store: Option<&str>,
    out: Option<&OutFolder>,
) -> Result<(Store, String)> {
    let home = Home::open()?;
    progress::say(preview::outline(plan)?.trim_end());
    let installations: Vec<_> = plan.installations().cloned().collect();
    let mut store = Store::open(&home, store, &installations)?;
    let journal = schedule::execute(plan, start, &home, &store, &command_line(), out)?;
    store.holds(&journal.path, &journal.id);
    // The report looks at earlier experiments of this name.
    store.synchronise(&home)?;
    progress::say(format_args!("Saved as {}", journal.path.display()));
    Ok((store, journal.id))
}

/// This command as it could be typed again, without passwords and without `--out`, whose folder is
/// no longer new. It stands for the commands of all boots, so `--only` names no variant.
pub fn command_line() -> String {
    let mut words = vec!["benchprobe".to_owned()];
    let mut arguments =
        std::env::args_os().skip(1).map(|word| secret::redact_argument(&word.to_string_lossy()));
    while let Some(word) = arguments.next() {
        let plain = !word.is_empty()
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c));
        match word.as_str() {
            "--out" => drop(arguments.next()),
            _ if word.starts_with("--out=") => {}
            _ if word == "--only" || word.starts_with("--only=") => {
                arguments.by_ref().take(usize::from(word == "--only")).for_each(drop);
                words.push("--only VARIANT".into());
            }
            _ if plain => words.push(word),
            _ => words.push(shlex::try_quote(&word).unwrap_or_default().into_owned()),
        }
    }
    words.join(" ")
}
