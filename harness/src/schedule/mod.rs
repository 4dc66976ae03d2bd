//! Running a plan: who runs when, and for how long.

mod answers;
mod board;
pub mod boots;
mod conditions;
mod context;
mod continuity;
mod crowd;
mod distortions;
mod driver;
mod expectations;
mod explain;
mod fairness;
mod images;
mod lengths;
pub mod method;
mod outcome;
mod participant;
mod plans;
mod prepare;
pub mod priority;
mod rehearsal;
pub mod replay;
mod resting;
mod results;
mod round;
mod session;
mod slices;
mod soak;
mod state;
mod switch;
mod transcribe;
mod turns;
mod untimed;
mod work;

use anyhow::Result;
use benchprobe_model::experiment::Status;
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::Record;

use crate::export::folder::OutFolder;
use crate::instrument::monitor;
use crate::plan::{Plan, stored};
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Journal};
use crate::store::recorder::Recorder;
use crate::store::until;
use crate::sys::error::{self, BadInput};
use crate::sys::{interrupt, progress};
use boots::Visits;
use context::RunContext;
use driver::Driver;

/// Where a command takes an experiment up.
pub struct Start {
    /// `None` begins a new one.
    pub journal: Option<Journal>,
    pub visits: Visits,
    /// It is a step of a bisection, which is what the user would resume.
    pub is_step: bool,
}

impl Start {
    pub const NEW: Self = Self { journal: None, visits: Visits::All, is_step: false };
}

/// Runs the plan and records it. Once there is a record, a failure is part of it and no error.
pub fn execute(
    plan: &Plan,
    start: Start,
    home: &Home,
    store: &Store,
    command: &str,
    out: Option<&OutFolder>,
) -> Result<Journal> {
    let scratch = home.scratch()?;
    let context = RunContext { plan, home, scratch: scratch.path(), out };
    prepare::check_room(context)?;
    let mut targets =
        if plan.is_apart { Vec::new() } else { prepare::create(context, &plan.variants)? };
    let mut recorder = match start.journal {
        Some(journal) => Recorder::reopen(journal, store)?,
        None => {
            let design = stored::design(plan, matches!(start.visits, Visits::Only(_)));
            Recorder::begin(home, store, &plan.experiment.name, command, design)?
        }
    };
    out.iter().try_for_each(|out| out.keep_plan(plan))?;
    let records = recorder.journal.records();
    if until::recorded(&recorder.journal.path)? != plan.experiment.until {
        recorder.add(Record::Until { until: plan.experiment.until })?;
    }
    let outcome = match plan.is_apart {
        true => boots::run(context, &mut recorder, start.visits),
        false => prepare::load(context, &mut targets, &mut recorder).and_then(|_| {
            if let Some(capture) = plan.replay() {
                return replay::run(plan, capture, &mut targets, &mut recorder);
            }
            let budget = plan.experiment.budget.0;
            Driver { context, targets: &mut targets, recorder: &mut recorder, budget, visit: None }
                .run()
        }),
    };
    let outcome = outcome.or_else(|error| match error.is::<monitor::OutOfIds>() {
        true => recorder.warn(NoticeCode::OutOfIds, error.to_string()),
        false => Err(error),
    });
    let status = match &outcome {
        Ok(()) => Record::DONE,
        Err(_) if interrupt::happened() => {
            Record::Status { status: Status::Interrupted, message: None }
        }
        // A command that could not begin must not spoil what earlier ones have measured.
        Err(error) if error.is::<BadInput>() && (records > 1 || plan.is_apart) => {
            return outcome.map(|()| recorder.journal);
        }
        Err(_) if records > 1 && recorder.journal.records() == records => {
            return outcome.map(|()| recorder.journal);
        }
        Err(error) => {
            Record::Status { status: Status::Failed, message: Some(error::describe(error)) }
        }
    };
    let recorded = interrupt::despite(|| recorder.add(status));
    if let Some(out) = out {
        out.copy(&recorder.journal.path, journal::COPY_NAME)?;
    }
    if interrupt::happened() && !start.is_step {
        say_how_to_resume(recorder.id(), command);
    }
    interrupt::check()?;
    if recorded.is_err() {
        outcome?;
    }
    recorded.map(|()| recorder.journal)
}

pub fn say_how_to_resume(id: &str, command: &str) {
    let resume = benchprobe_model::resume::command(id, None, command);
    progress::warn(format_args!(
        "interrupted; the finished rounds are kept: benchprobe report {id}, or {resume}"
    ));
}
