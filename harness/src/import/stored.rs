//! What an earlier import holds already.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use benchprobe_model::import::{ImportedRun, ImportedSoak};
use serde_json::Value;

use crate::store::journal;
use crate::sys::secret::redact;

#[derive(Default)]
pub struct Stored {
    pub keys: HashSet<String>,
    /// What 0.1.0 stored, which has no claim, by its key.
    old: HashMap<String, Value>,
    /// The source and the figures of each of those.
    origins: HashSet<String>,
}

/// A key ends with six figures, and its labels come before them.
fn origin(source: &str, key: &str) -> String {
    key.rsplit('|').take(6).chain([source]).collect::<Vec<_>>().join("|")
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self> {
        let mut stored = Self::default();
        journal::read(path, |line| {
            let record: Value = serde_json::from_str(line)?;
            for item in
                ["runs", "soaks"].into_iter().flat_map(|kind| record[kind].as_array()).flatten()
            {
                let Some(key) = item["import_key"].as_str() else { continue };
                stored.keys.insert(key.to_owned());
                if item["claim"].is_null() {
                    stored.origins.insert(origin(item["source"].as_str().unwrap_or_default(), key));
                    stored.old.insert(key.to_owned(), item.clone());
                }
            }
            Ok(())
        })?;
        Ok(stored)
    }

    pub fn has(&self, run: &ImportedRun) -> bool {
        self.keys.contains(&redact(&run.import_key))
            || run.former_key.as_ref().is_some_and(|key| self.old.contains_key(&redact(key)))
    }

    /// Whether 0.1.0 stored this run, and it would now have other figures or may get another cell.
    pub fn misread(&self, run: &ImportedRun) -> bool {
        let differs = |old: &Value, new: Option<f64>| match old.as_f64().zip(new) {
            Some((old, new)) => (old - new).abs() > 1e-9 * new,
            None => old.is_null() != new.is_none(),
        };
        let key = redact(run.former_key.as_ref().unwrap_or(&run.import_key));
        self.old.get(&key).is_some_and(|old| {
            old["workload"] != redact(&run.cell.workload).as_str()
                || differs(&old["tps"], run.tps)
                || differs(&old["latency_ms"], run.latency_ms)
                || run.cell.is_paced
                || run.is_measured
        })
    }

    /// Whether 0.1.0 stored this run with other labels.
    pub fn mislabelled(&self, run: &ImportedRun) -> bool {
        !self.has(run) && self.origins.contains(&redact(&origin(&run.source, &run.import_key)))
    }

    pub fn agrees_on(&self, soak: &ImportedSoak) -> bool {
        self.old
            .get(&redact(&soak.import_key))
            .is_none_or(|old| old["message"].as_str() == soak.message)
    }
}
