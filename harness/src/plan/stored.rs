//! A plan as its experiment's file holds it, and the way back to a plan.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use benchprobe_model::bisection::Series;
use benchprobe_model::experiment::Unit;
use benchprobe_model::record::{Design, VariantEntry, VariantRole};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Plan;
use super::capacity::Capacity;
use super::cell::Cell;
use super::given;
use crate::pg::connection::Endpoint;
use crate::spec::file::Experiment;
use crate::spec::source;
use crate::sys::error::{bad_input, refuse};
use crate::sys::secret;

/// Keys that may change between the commands that make one experiment.
const FREE_KEYS: [&str; 10] = [
    "name",
    "budget",
    "rounds",
    "seed",
    "command_timeout",
    "origin",
    "bearings",
    "boots",
    "until",
    "slice",
];

#[derive(Deserialize)]
pub struct Stored {
    /// By path.
    scripts: BTreeMap<PathBuf, String>,
    /// The digests of its dumps and data directories, by path.
    #[serde(default, rename = "given data")]
    given: BTreeMap<PathBuf, String>,
    origin: Option<PathBuf>,
    #[serde(rename = "bearings")]
    pub capacity: Capacity,
    #[serde(rename = "bisect")]
    pub series: Option<Series>,
    #[serde(flatten)]
    experiment: Map<String, Value>,
}

/// For the first record of its experiment.
pub fn design(plan: &Plan, by_hand: bool) -> Design {
    let variants = plan.variants.iter().map(|variant| VariantEntry {
        name: variant.spec.name.clone(),
        position: variant.position,
        role: Some(VariantRole {
            is_control: variant.is_control,
            cost_per_hour: variant.spec.cost_per_hour,
        }),
    });
    Design {
        margin: plan.experiment.margin.share(),
        confidence: plan.experiment.confidence.share(),
        unit: Some(if plan.is_apart { Unit::Boot } else { Unit::Round }),
        by_hand: Some(by_hand),
        plan: Some(to_json(&plan.experiment, &plan.capacity)),
        variants: variants.collect(),
        // A replay declares its own, once it knows which statements work.
        cells: plan.cells.iter().filter(|_| plan.replay().is_none()).map(Cell::entry).collect(),
    }
}

/// For the first record of a bisection. Its variants are its ends, and its steps have the cells.
pub fn design_of_bisection(experiment: &Experiment, series: &Series) -> Design {
    let mut plan = to_json(experiment, &Capacity::default());
    plan["bisect"] = json!(series);
    let ends = [0, series.candidates.len() - 1].into_iter().zip(1..);
    let variants = ends.map(|(place, position)| VariantEntry {
        name: series.label(place).into(),
        position,
        role: None,
    });
    Design {
        margin: experiment.margin.share(),
        confidence: experiment.confidence.share(),
        plan: Some(plan),
        variants: variants.collect(),
        ..Design::default()
    }
}

fn to_json(experiment: &Experiment, capacity: &Capacity) -> Value {
    let mut experiment = experiment.clone();
    let mut stored = json!(experiment);
    let scripts: Map<_, _> =
        experiment.sources().map(|s| (s.path.display().to_string(), json!(s.text))).collect();
    stored["scripts"] = scripts.into();
    if let Some(digests) = given::digests(&experiment).ok().filter(|all| !all.is_empty()) {
        stored["given data"] = json!(digests);
    }
    stored["origin"] = json!(experiment.origin);
    stored["bearings"] = json!(capacity);
    stored
}

/// The first key in which a plan differs from a stored one.
pub fn difference(plan: &Plan, stored: &Value) -> Option<String> {
    let mut now = to_json(&plan.experiment, &plan.capacity);
    secret::redact_json(&mut now);
    let mut keys = [&now, stored].into_iter().flat_map(Value::as_object).flat_map(Map::keys);
    keys.find(|key| !FREE_KEYS.contains(&key.as_str()) && now[key] != stored[key]).cloned()
}

/// Every text in a value, with the key that it stands under.
fn texts<'a>(key: &str, value: &'a mut Value, found: &mut Vec<(String, &'a mut String)>) {
    match value {
        Value::String(text) => found.push((key.to_owned(), text)),
        Value::Array(items) => items.iter_mut().for_each(|item| texts(key, item, found)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| texts(key, field, found))
        }
        _ => {}
    }
}

fn redacted(key: &str, text: &str) -> Value {
    let mut pair = json!({key: text});
    secret::redact_json(&mut pair);
    pair[key].take()
}

impl Stored {
    pub fn parse(plan: &Value) -> Result<Self> {
        Self::deserialize(plan).map_err(|_| {
            bad_input!("only an experiment that \"benchprobe run\" made can be continued")
        })
    }

    pub fn seed(&self) -> Option<u32> {
        self.experiment.get("seed")?.as_u64()?.try_into().ok()
    }

    pub fn layouts(&self) -> Option<u32> {
        self.experiment.get("layouts")?.as_u64()?.try_into().ok()
    }

    /// Passwords are not stored. They are taken from the original files again, or left to libpq.
    pub fn experiment(&self) -> Result<Experiment> {
        let mut stored = Value::Object(self.experiment.clone());
        let original = self.origin.as_deref().and_then(|path| Experiment::read(path).ok());
        let (mut original, mut known, mut hidden) = (json!(original), Vec::new(), Vec::new());
        texts("", &mut original, &mut known);
        texts("", &mut stored, &mut hidden);
        for (key, text) in hidden.into_iter().filter(|(_, text)| text.contains(secret::HIDDEN)) {
            let mut fitting = known
                .iter()
                .filter(|(k, whole)| *k == key && redacted(k, whole) == **text)
                .map(|pair| &pair.1);
            *text = match fitting.next().filter(|first| fitting.all(|other| other == *first)) {
                Some(whole) => whole.to_string(),
                None if key == "dsn" => Endpoint::parse(text)?.without_password(),
                None => refuse!(
                    "{key} had a password, which was not stored; put the experiment's TOML file back as it was"
                ),
            };
        }
        let mut experiment =
            Experiment::deserialize(stored).context("the stored plan is damaged")?;
        experiment.origin = self.origin.clone();
        experiment.forget_builds();
        given::check_unchanged(&experiment, &self.given)?;
        for script in experiment.sources() {
            let text = self.scripts.get(&script.path).context("the stored plan lacks a script")?;
            script.text = match text.contains(secret::HIDDEN) {
                true => source::read_text(&script.path)
                    .ok()
                    .filter(|whole| secret::redact(whole) == *text)
                    .ok_or_else(|| {
                        bad_input!(
                            "{} had a password, which was not stored; put that file back as it was",
                            script.path.display()
                        )
                    })?,
                false => text.clone(),
            };
            script.is_loaded = true;
        }
        Ok(experiment)
    }
}
