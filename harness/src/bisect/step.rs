//! One step of a bisection: an experiment of two candidates, with a file of its own.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use benchprobe_model::bisection::{Purpose, Question, Step, StepFigures, Wish};
use benchprobe_model::verdict::{Until, Verdict};

use super::series::{self, Bisection};
use super::summary;
use crate::build::{self, DoesNotBuild};
use crate::plan::Plan;
use crate::plan::build::Options;
use crate::plan::stored::Stored;
use crate::schedule::boots::Visits;
use crate::schedule::{self, Start};
use crate::spec::file::Experiment;
use crate::spec::units::{Percent, Span};
use crate::store::home::Home;
use crate::store::journal::{self, Journal};
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::{interrupt, progress};

/// The experiment that answers a question.
pub fn experiment(
    Bisection { experiment, series, .. }: &Bisection,
    question: Question,
) -> Result<Experiment> {
    let variants =
        [question.before, question.after].map(|place| series::variant(experiment, series, place));
    Ok(Experiment {
        name: format!("{:.150}, {}", experiment.name, question.purpose),
        variants: variants
            .into_iter()
            .collect::<Option<_>>()
            .context("the stored plan lacks a candidate")?,
        until: Until::Decided,
        // Looking for causes also finds plans that differ by luck, which withhold a verdict.
        causes: experiment.causes && question.purpose != Purpose::Narrow,
        profile: experiment.profile && question.purpose == Purpose::Confirm,
        // Its rounds must not repeat another step's turns and random numbers.
        seed: None,
        ..experiment.clone()
    })
}

pub fn plan(experiment: Experiment, options: Options) -> Result<Plan> {
    let plan = Plan::new(experiment, options)?;
    if plan.cells.len() != 1 {
        refuse!(
            "a bisection follows one cell, and this has {}; give one --script, or a suite with one workload, and one value each for --clients, --protocol and --scale",
            plan.cells.len()
        );
    }
    Ok(plan)
}

/// Measures for `allowed` seconds in all, going on from where an earlier try ended.
pub fn take(
    bisection: &Bisection,
    wish: &Wish,
    allowed: f64,
    home: &Home,
    recorder: &Recorder,
) -> Result<Step> {
    let question @ Question { before, after, purpose } = wish.question;
    let names = [before, after].map(|place| bisection.series.label(place));
    progress::say(format_args!("{purpose}: {} vs {}", names[1], names[0]));
    let mut step = Step {
        question,
        verdict: Verdict::NotTested,
        figures: StepFigures::default(),
        allowed_seconds: allowed,
        seconds: 0.0,
        detail: None,
        warnings: Vec::new(),
        profiles: None,
    };
    let home =
        home.for_step(&journal::slug(recorder.id()), &format!("{before}-{after}-{purpose}"))?;
    let store = recorder.store;
    let measured = ready(bisection, wish, allowed, &home).and_then(|(plan, journal)| {
        let start = Start { journal, visits: Visits::All, is_step: true };
        schedule::execute(&plan, start, &home, store, "benchprobe bisect", None)
    });
    interrupt::check()?;
    match measured {
        Ok(journal) => {
            let failure = summary::fill(&mut step, store, &journal.id)?;
            store.drop_experiment(&journal.id)?;
            if let Some(failure) = failure.filter(|_| purpose == Purpose::Ends) {
                bail!("{failure}");
            }
        }
        // Only these meet a candidate for the first time, and can do without it.
        Err(why)
            if matches!(purpose, Purpose::Narrow | Purpose::Spot)
                && is_its_fault(&why, names[1]) =>
        {
            let lines =
                Vec::from_iter(why.root_cause().to_string().trim().lines().map(String::from));
            let what =
                if why.is::<DoesNotBuild>() { "it does not build" } else { "it does not run" };
            step.detail = Some(format!("{what}: {}", lines.first().map_or("", String::as_str)));
        }
        Err(why) => return Err(why),
    }
    progress::say(format_args!("  {}", summary::line(&step)));
    Ok(step)
}

/// An error in making a variant's server has that variant's name for its context.
fn is_its_fault(error: &anyhow::Error, name: &str) -> bool {
    error.is::<DoesNotBuild>() || error.to_string() == name
}

fn ready(
    bisection: &Bisection,
    wish: &Wish,
    allowed: f64,
    home: &Home,
) -> Result<(Plan, Option<Journal>)> {
    let earlier = journal::all(&home.experiments())?.pop();
    let mut options = Options { allow_writes: bisection.allow_writes, ..Options::default() };
    let percent = |share: f64| Percent((100.0 * share).clamp(0.001, 99.999));
    let mut experiment = Experiment {
        budget: Span(Duration::from_secs_f64(allowed)),
        margin: percent(wish.margin),
        confidence: percent(wish.confidence),
        rounds: wish.most_rounds.into_iter().chain(bisection.experiment.rounds).min(),
        ..experiment(bisection, wish.question)?
    };
    if let Some((_, header)) = &earlier {
        let stored = Stored::parse(&header.plan)?;
        (experiment.seed, experiment.layouts) = (stored.seed(), stored.layouts());
        options.capacity = Some(stored.capacity);
    }
    build::provide(&mut experiment, home)?;
    Ok((plan(experiment, options)?, earlier.map(|(path, _)| Journal::reopen(&path)).transpose()?))
}
