//! `benchprobe bisect`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use benchprobe_model::verdict::Finding;

use super::args::{self, Output};
use super::stdout::print;
use super::{overrides, preview, run};
use crate::bisect::{self, Bisection, series};
use crate::export::folder::OutFolder;
use crate::instrument::perf;
use crate::plan::stored;
use crate::spec::file::Experiment;
use crate::spec::sweep::Sweep;
use crate::spec::units::Span;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{COPY_NAME, Journal};
use crate::store::recorder::Recorder;
use crate::sys::error::{Exit, refuse};
use crate::sys::progress;

const DEFAULT_BUDGET: Span = Span(Duration::from_secs(900));

pub fn execute(args::Bisect { run: flags, good, bad }: &args::Bisect) -> Result<Exit> {
    if flags.only.is_some() || flags.until.is_some() {
        refuse!(
            "a bisection compares its candidates side by side until they are decided; leave --only and --until out"
        );
    } else if [Finding::NotCleared, Finding::ResultDiffers]
        .iter()
        .any(|f| flags.output.fail_on.contains(f))
    {
        refuse!("a bisection's --fail-on takes slower, leak, inconclusive and not_tested");
    } else if flags.experiment.is_none() && flags.script.is_empty() && flags.replay.is_none() {
        refuse!("a bisection needs a workload; give --script FILE, or an experiment file");
    }
    let sweeps = flags.set.iter().chain(&flags.define).map(Sweep::count);
    let lists = sweeps.chain([flags.pg.len() + flags.dsn.len(), flags.rev.len()]);
    if lists.filter(|&values| values > 1).count() > 1 {
        refuse!(
            "the candidates need an order, so only one flag may have several values; give the others one value"
        );
    }
    let mut experiment = overrides::experiment(flags)?;
    if flags.budget.is_none() && experiment.budget.0 == Experiment::default().budget.0 {
        experiment.budget = DEFAULT_BUDGET;
    }
    let (home, ends) = (Home::open()?, good.as_deref().zip(bad.as_deref()).map(<[_; 2]>::from));
    let series = series::of(&mut experiment, ends, &home)?;
    let bisection =
        Bisection { experiment, series, allow_writes: flags.allow_writes || flags.dry_run };
    let plan = bisection.first_plan(&home)?;
    if flags.dry_run {
        let (text, refusal) = preview::in_full(&plan, flags.allow_writes)?;
        print(&format!("{}\nThe first step compares the ends.\n\n{text}", outline(&bisection)))?;
        return refusal.map_or(Ok(Exit::Done), Err);
    }
    measure_and_show(&bisection, None, flags.out.as_deref(), &flags.output)
}

fn outline(Bisection { experiment, series, .. }: &Bisection) -> String {
    let count = series.candidates.len();
    format!(
        "{}: bisecting {count} candidates from {} to {}, in about {} steps for one change; the budget is {}.",
        experiment.name,
        series.label(0),
        series.label(count - 1),
        (count - 1).next_power_of_two().ilog2() + if count > 2 { 4 } else { 2 },
        progress::roughly(experiment.budget.0)
    )
}

/// `journal` is that of an earlier command, which this goes on with.
pub fn measure_and_show(
    bisection: &Bisection,
    journal: Option<Journal>,
    out: Option<&Path>,
    output: &Output,
) -> Result<Exit> {
    let Bisection { experiment, series, .. } = bisection;
    experiment.profile.then(perf::check).transpose()?;
    let (home, out) = (Home::open()?, out.map(OutFolder::create).transpose()?);
    progress::say(outline(bisection));
    let installations = Vec::from_iter(bisection.first_plan(&home)?.installations().cloned());
    let mut store = Store::open(&home, output.store.as_deref(), &installations)?;
    let mut recorder = match journal {
        Some(journal) => Recorder::reopen(journal, &store)?,
        None => {
            let design = stored::design_of_bisection(experiment, series);
            Recorder::begin(&home, &store, &experiment.name, &run::command_line(), design)?
        }
    };
    bisect::execute(bisection, &home, &mut recorder, &run::command_line())?;
    let journal = recorder.journal;
    store.holds(&journal.path, &journal.id);
    progress::say(format_args!("Saved as {}", journal.path.display()));
    out.iter().try_for_each(|out| out.copy(&journal.path, COPY_NAME))?;
    run::show(&store, &journal.id, out.as_ref(), output)
}
