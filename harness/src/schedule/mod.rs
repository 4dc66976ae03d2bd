//! Running a plan: who runs when, and for how long.

mod answers;
pub mod boots;
mod driver;
pub mod method;
mod past;
mod plans;
mod prepare;
mod round;
pub mod session;
mod soak;
mod switch;

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::export::folder::{self, Keepsake};
use crate::instrument::monitor;
use crate::plan::Plan;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::Journal;
use crate::store::recorder::{self, Recorder};
use crate::sys::error::{self, BadInput};
use crate::sys::{interrupt, progress};
use boots::Itinerary;
use driver::Driver;

/// Where a command takes an experiment up.
pub struct Start {
    /// `None` begins a new one.
    pub journal: Option<Journal>,
    pub itinerary: Itinerary,
}

impl Start {
    pub const NEW: Self = Self { journal: None, itinerary: Itinerary::All };
}

/// What stays the same while a plan runs.
#[derive(Clone, Copy)]
struct Stage<'plan, 'a> {
    plan: &'plan Plan,
    home: &'a Home,
    scratch: &'a Path,
    keepsake: Option<&'a Keepsake>,
}

/// Runs the plan and records it. Once there is a record, a failure is part of it and no error.
pub fn execute(
    plan: &Plan,
    start: Start,
    home: &Home,
    store: &Store,
    command: &str,
    keepsake: Option<&Keepsake>,
) -> Result<Journal> {
    let scratch = home.scratch()?;
    let stage = Stage { plan, home, scratch: scratch.path(), keepsake };
    prepare::check_room(stage)?;
    let mut targets =
        if plan.is_apart { Vec::new() } else { prepare::create(stage, &plan.variants)? };
    let mut recorder = match start.journal {
        Some(journal) => Recorder::reopen(journal, store)?,
        None => {
            let mut header = recorder::header(plan);
            header["by_hand"] = matches!(start.itinerary, Itinerary::Only(_)).into();
            Recorder::begin(home, store, &plan.experiment.name, command, header)?
        }
    };
    keepsake.iter().try_for_each(|keepsake| keepsake.keep_plan(plan))?;
    let records = recorder.journal.records();
    let outcome = match plan.is_apart {
        true => boots::travel(stage, &mut recorder, start.itinerary),
        false => prepare::load(stage, &mut targets, &mut recorder).and_then(|_| {
            let budget = plan.experiment.budget.0;
            Driver { stage, targets: &mut targets, recorder: &mut recorder, budget, visit: None }
                .run()
        }),
    };
    let outcome = outcome.or_else(|error| match error.is::<monitor::OutOfIds>() {
        true => recorder.warn("out_of_ids", error.to_string()),
        false => Err(error),
    });
    let status = match &outcome {
        Ok(()) => json!({"status": "done"}),
        Err(_) if interrupt::happened() => json!({"status": "interrupted"}),
        // A command that could not begin must not spoil what earlier ones have measured.
        Err(error) if error.is::<BadInput>() && (records > 1 || plan.is_apart) => {
            return outcome.map(|()| recorder.journal);
        }
        Err(_) if records > 1 && recorder.journal.records() == records => {
            return outcome.map(|()| recorder.journal);
        }
        Err(error) => json!({"status": "failed", "message": error::describe(error)}),
    };
    let recorded = interrupt::despite(|| recorder.add("status", status));
    if let Some(keepsake) = keepsake {
        keepsake.copy(&recorder.journal.path, folder::JOURNAL)?;
    }
    if interrupt::happened() {
        let id = &recorder.journal.id;
        progress::warn(format_args!(
            "interrupted; the finished rounds are kept: benchprobe report {id}, or benchprobe resume {id}"
        ));
        interrupt::check()?;
    }
    if recorded.is_err() {
        outcome?;
    }
    recorded.map(|()| recorder.journal)
}
