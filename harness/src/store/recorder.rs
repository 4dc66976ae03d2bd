//! Writes what an experiment gathers: first to its file, then to the store.

use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Store;
use super::home::Home;
use super::journal::Journal;
use crate::instrument::trace::Soak;
use crate::plan::{Plan, stored};
use crate::sys::error::refuse;

/// The version of the rules in `docs/method.md`.
const METHOD: u32 = 1;

pub struct Recorder<'a> {
    pub journal: Journal,
    pub store: &'a Store,
}

/// A plan, for the first record of its experiment.
pub fn header(plan: &Plan) -> Value {
    let experiment = &plan.experiment;
    let variants = (1..).zip(&plan.variants).map(|(position, variant)| {
        json!({"name": variant.spec.name, "position": position, "is_control": variant.is_control, "cost_per_hour": variant.spec.cost_per_hour})
    });
    json!({
        "margin": experiment.margin.share(),
        "confidence": experiment.confidence.share(),
        "unit": if plan.is_apart { "boot" } else { "round" },
        "plan": stored::to_json(plan),
        "variants": variants.collect::<Vec<_>>(),
        "cells": plan.cells,
    })
}

impl<'a> Recorder<'a> {
    /// `header` has the rest of the first record.
    pub fn begin(
        home: &Home,
        store: &'a Store,
        name: &str,
        command: &str,
        mut header: Value,
    ) -> Result<Self> {
        let mut recorder = Self { journal: Journal::create(&home.experiments(), name)?, store };
        header["name"] = name.into();
        header["started_at"] =
            humantime::format_rfc3339_micros(SystemTime::now()).to_string().into();
        header["method"] = METHOD.into();
        header["command"] = command.into();
        recorder.add("experiment", header)?;
        Ok(recorder)
    }

    /// Goes on with an experiment.
    pub fn reopen(journal: Journal, store: &'a Store) -> Result<Self> {
        store.ingest_file(&journal.path)?;
        let stored: u64 = store.value(
            "SELECT last_record FROM benchprobe.experiment WHERE id = $1",
            &[Some(&journal.id)],
        )?;
        // The store would take the next records for ones that it has.
        if stored > journal.records() {
            refuse!(
                "the store has more of this experiment than {}, so someone else added to it; give another --name",
                journal.path.display()
            );
        }
        Ok(Self { journal, store })
    }

    pub fn add_soak(&mut self, cell: usize, variant: &str, soak: &Soak) -> Result<()> {
        let mut record = json!(soak);
        record["cell"] = cell.into();
        record["variant"] = variant.into();
        self.add("soak", record)
    }

    pub fn add(&mut self, kind: &str, record: Value) -> Result<()> {
        let line = self.journal.append(kind, record)?;
        let kept =
            || format!("the store failed; what was measured is in {}", self.journal.path.display());
        self.store.ingest(&line).with_context(kept)
    }

    pub fn warn(&mut self, code: &str, message: String) -> Result<()> {
        self.add("warning", json!({"code": code, "message": message}))
    }
}
