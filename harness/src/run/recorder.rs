//! Writes what an experiment gathers: first to its file, then to the store.

use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::experiment::plan::Plan;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::Journal;

/// The version of the rules in `docs/method.md`.
const METHOD: u32 = 1;

pub struct Recorder<'a> {
    pub journal: Journal,
    pub store: &'a Store,
}

impl<'a> Recorder<'a> {
    pub fn begin(home: &Home, store: &'a Store, plan: &Plan, command: &str) -> Result<Self> {
        let experiment = &plan.experiment;
        let mut recorder =
            Self { journal: Journal::create(&home.experiments(), &experiment.name)?, store };
        let variants = (1..).zip(&plan.variants).map(|(position, variant)| {
            json!({"name": variant.spec.name, "position": position, "is_control": variant.is_control})
        });
        let mut resolved = json!(experiment);
        let scripts = experiment
            .clone()
            .sources()
            .map(|s| (s.path.display().to_string(), json!(s.text)))
            .collect::<Map<_, _>>();
        resolved["scripts"] = scripts.into();
        recorder.add(
            "experiment",
            json!({
                "name": experiment.name,
                "started_at": humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
                "margin": experiment.margin.share(),
                "confidence": experiment.confidence.share(),
                "method": METHOD,
                "command": command,
                "plan": resolved,
                "variants": variants.collect::<Vec<_>>(),
                "cells": plan.cells,
            }),
        )?;
        Ok(recorder)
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
