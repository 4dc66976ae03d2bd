//! An experiment as the store holds it. Each struct has the columns of the table of its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bisection::Step;
use crate::notice::Notice;
use crate::profile::StoredProfile;
use crate::replay::Replay;
use crate::run::{Explanation, Histogram, PlanShape, ProbeResult, Statement, StoredRun};
use crate::soak::StoredSoak;
use crate::verdict::Until;
use crate::work::Work;

words! {
    Status { Incomplete, Done, Failed, Interrupted }
}

words! {
    /// What one sample is: a round with every variant, one variant's boot, or an imported run.
    #[derive(Default)]
    Unit { #[default] Round, Boot, Run }
}

words! {
    #[derive(Default)]
    Measure { #[default] Throughput, Leak }
}

words! {
    /// How the variants took turns: in short slices, or in whole runs.
    Schedule { Sliced, Blocks }
}

words! {
    /// Workloads that are not plain pgbench runs. `Log` is an imported log of pgbench's, and
    /// `Replay` one statement of a server's log; see [`crate::replay`].
    Family { Log, Sysbench, Tpch, Replay }
}

/// A cell's number within its experiment, from 1.
pub type CellId = i32;

/// Facts about a variant's server and machine, by name. One that could not be seen is null.
/// `settings`, `variables` and `env` are objects, which hold only what was set.
pub type Environment = BTreeMap<String, Value>;

#[derive(Debug, Deserialize)]
pub struct Experiment {
    pub id: String,
    pub name: String,
    /// In RFC 3339, with the session's time zone.
    pub started_at: String,
    /// The same to the minute, in UTC.
    pub started_utc: String,
    /// As its last record says.
    pub status: Status,
    /// As reports give it: a failed run fails its experiment.
    pub outcome: Status,
    pub message: Option<String>,
    pub margin: f64,
    pub confidence: f64,
    pub method: u32,
    pub unit: Unit,
    pub command: Option<String>,
    /// The experiment file with every default filled in; empty for an import.
    pub plan: Value,
    /// In order; the first is the baseline unless another is asked for.
    pub variants: Vec<Variant>,
    pub cells: Vec<Cell>,
    pub visits: Vec<Visit>,
    pub answers: Vec<Answer>,
    pub work: Vec<Work>,
    pub notices: Vec<Notice>,
    /// Only if its workload is a log, and its first pass has ended.
    #[serde(default)]
    pub replay: Option<Replay>,
    /// By cell, variant and round; see [`Self::set_runs`].
    #[serde(skip)]
    pub runs: Vec<StoredRun>,
    pub soaks: Vec<StoredSoak>,
    pub histograms: Vec<Histogram>,
    pub probes: Vec<ProbeResult>,
    pub explanations: Vec<Explanation>,
    pub statements: Vec<Statement>,
    pub plan_shapes: Vec<PlanShape>,
    #[serde(default)]
    pub profiles: Vec<StoredProfile>,
    /// In the order of their records.
    #[serde(default)]
    pub bisection_steps: Vec<Step>,
    /// The experiments of this name up to this one, oldest first.
    pub history: Vec<Earlier>,
}

/// As much of an experiment as a history needs.
#[derive(Debug, Deserialize)]
pub struct Earlier {
    pub id: String,
    pub variants: Vec<Variant>,
    pub cells: Vec<Cell>,
    pub runs: Vec<EarlierRun>,
}

/// A run that did not fail. A history can have very many.
#[derive(Debug, Deserialize)]
pub struct EarlierRun {
    pub cell: CellId,
    pub variant: String,
    pub round: i32,
    pub tps: Option<f64>,
    pub latency_ms: Option<f64>,
}

#[derive(Debug, Default, Deserialize)]
pub struct Variant {
    pub name: String,
    pub position: i32,
    /// A second copy of the baseline.
    pub is_control: bool,
    #[serde(default)]
    pub environment: Environment,
    pub cost_per_hour: Option<f64>,
    /// Why it is not what it was meant to be.
    pub skipped: Option<String>,
}

/// What tells the cells of an experiment apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Axes {
    pub workload: String,
    pub clients: Option<i32>,
    pub threads: Option<i32>,
    pub protocol: Option<String>,
    pub scale: Option<i32>,
    /// `buffers`, `ram` or `disk`, if the scale was worked out from that.
    pub size: Option<String>,
    /// A fixed load, in transactions a second.
    pub rate: Option<f64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Cell {
    pub cell: CellId,
    #[serde(flatten)]
    pub axes: Axes,
    pub family: Option<Family>,
    pub measure: Measure,
    pub schedule: Option<Schedule>,
    pub schedule_reason: Option<String>,
    pub slice_ms: Option<f64>,
    /// How many each variant was given, shared with its clients.
    pub cores: Option<i32>,
    #[serde(skip_serializing)]
    pub method: Option<crate::record::CellMethod>,
    /// Why the cell could not have shown anything.
    pub skipped: Option<String>,
}

/// One time that a variant was measured alone.
#[derive(Debug, Deserialize)]
pub struct Visit {
    pub visit: i32,
    pub variant: String,
    /// Visits that share this are one sample.
    pub boot: String,
    pub environment: Environment,
    pub is_whole: bool,
}

/// What a variant returned in a cell, before it was timed: for a TPC-H-derived query or a script.
///
/// Two variants' results are the `same` if their digests are equal, and `differs` if they are not.
/// They are `unchecked` if either has no answer: the command stores none where the rows may differ
/// by chance, or took too long. A digest reads like `12 rows, 3fa9c1d2`. A script's answer that
/// differs is never a pass, but a variant that is slower as well stays `slower`.
#[derive(Debug, Deserialize)]
pub struct Answer {
    pub cell: CellId,
    pub variant: String,
    pub digest: String,
}

impl Experiment {
    pub fn variant(&self, name: &str) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.name == name)
    }

    /// The variants that the user asked for, without a control.
    pub fn real_variants(&self) -> impl Iterator<Item = &Variant> {
        self.variants.iter().filter(|variant| !variant.is_control)
    }

    /// The values that the plan's variants or workloads have for a key.
    pub fn planned(&self, list: &str, key: &'static str) -> impl Iterator<Item = &Value> + use<'_> {
        let items = self.plan[list].as_array().into_iter().flatten();
        items.map(move |item| &item[key]).filter(|value| !value.is_null())
    }

    pub fn until(&self) -> Until {
        Until::deserialize(&self.plan["until"]).unwrap_or_default()
    }

    /// How many link orders its rounds go through in turn, if several.
    pub fn layouts(&self) -> Option<i32> {
        i32::deserialize(&self.plan["layouts"]).ok().filter(|&layouts| layouts > 1)
    }

    /// Rounds with the same answer ran the same programs, and so are one sample.
    pub fn draw_of(&self, round: i32) -> i32 {
        self.layouts().map_or(round, |layouts| round % layouts)
    }

    pub fn cells_of(&self, measure: Measure) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.measure == measure)
    }

    pub fn set_runs(&mut self, mut runs: Vec<StoredRun>) {
        runs.sort_by_cached_key(|run| (run.cell, run.variant.clone(), run.round));
        self.runs = runs;
    }

    pub fn runs_in(&self, cell: CellId) -> &[StoredRun] {
        let rest = &self.runs[self.runs.partition_point(|run| run.cell < cell)..];
        &rest[..rest.partition_point(|run| run.cell == cell)]
    }

    pub fn runs_of(&self, cell: CellId, variant: &str) -> &[StoredRun] {
        let runs = self.runs_in(cell);
        let rest = &runs[runs.partition_point(|run| *run.variant < *variant)..];
        &rest[..rest.partition_point(|run| run.variant == variant)]
    }

    /// The runs that did not fail.
    pub fn good_runs(
        &self,
        cell: CellId,
        variant: &str,
    ) -> impl Iterator<Item = &StoredRun> + Clone + use<'_> {
        self.runs_of(cell, variant).iter().filter(|run| run.is_ok())
    }
}

/// A fact as text; `None` if it could not be seen.
pub fn text_of(fact: &Value) -> Option<String> {
    match fact {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

impl Variant {
    pub fn fact(&self, name: &str) -> Option<String> {
        self.environment.get(name).and_then(text_of)
    }
}
