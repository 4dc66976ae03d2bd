//! The records of an experiment's file, as they are written. `docs/formats.md` describes each.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bisection::Step;
use crate::defaults;
use crate::experiment::{CellId, Environment, Family, Measure, Schedule, Status, Unit};
use crate::import::{ImportedRun, ImportedSoak};
use crate::notice::Notice;
use crate::profile::Profile;
use crate::replay::{Declaration, StatementError, StatementRun};
use crate::run::Metrics;
use crate::soak::{LeakStack, Soak};
use crate::verdict::Until;
use crate::work::Work;

/// A line, without the `format`, `experiment` and `seq` that the file adds.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Record<'a> {
    Experiment {
        name: &'a str,
        started_at: String,
        method: u32,
        command: &'a str,
        #[serde(flatten)]
        design: Design,
    },
    Variant {
        name: &'a str,
        environment: &'a Environment,
        skipped: Option<&'a str>,
    },
    Visit(Visit),
    Departure {
        visit: u32,
    },
    Answers {
        variant: &'a str,
        answers: Vec<Answer>,
    },
    /// How a cell is run.
    Cell {
        cell: CellId,
        schedule: Schedule,
        schedule_reason: Option<&'a str>,
        slice_ms: Option<f64>,
        cores: Option<u32>,
        method: CellMethod,
    },
    #[serde(rename = "cell")]
    SkippedCell {
        cell: CellId,
        skipped: &'a str,
    },
    Round {
        cell: CellId,
        round: u32,
        /// An explaining round, which is recorded only if it failed, has none.
        #[serde(flatten)]
        timing: Option<Timing>,
        runs: Vec<Run<'a>>,
    },
    Soak {
        cell: CellId,
        variant: &'a str,
        #[serde(flatten)]
        soak: &'a Soak,
    },
    #[serde(rename = "import")]
    ImportedRuns {
        variants: &'a [String],
        runs: &'a [ImportedRun],
    },
    #[serde(rename = "import")]
    ImportedSoaks {
        variants: &'a [String],
        soaks: &'a [ImportedSoak],
    },
    Explanation {
        cell: CellId,
        variant: &'a str,
        metrics: &'a Metrics,
    },
    Profile {
        cell: CellId,
        variant: &'a str,
        #[serde(flatten)]
        profile: &'a Profile,
    },
    LeakStack {
        cell: CellId,
        variant: &'a str,
        stack: &'a LeakStack,
    },
    BisectionStep {
        step: &'a Step,
    },
    Work(&'a Work),
    Plans {
        cell: CellId,
        variant: &'a str,
        plans: Vec<Shape>,
    },
    Replay(Declaration<'a>),
    /// A round of all the statements that took part in it.
    ReplayRound {
        round: u32,
        /// The wall time of the whole round.
        seconds: f64,
        runs: Vec<StatementRun<'a>>,
        errors: Vec<StatementError>,
    },
    Warning(Notice),
    /// A later command changed the plan's.
    Until {
        until: Until,
    },
    Status {
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
}

impl Record<'_> {
    pub const DONE: Self = Self::Status { status: Status::Done, message: None };
}

/// What an experiment sets out to do. An import declares its variants and cells as it goes.
#[derive(Debug, Serialize)]
pub struct Design {
    pub margin: f64,
    pub confidence: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
    /// It was begun with `--only`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_hand: Option<bool>,
    /// The experiment file with every default filled in, and its scripts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<VariantEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellEntry>,
}

impl Default for Design {
    fn default() -> Self {
        Self {
            margin: defaults::MARGIN,
            confidence: defaults::CONFIDENCE,
            unit: None,
            by_hand: None,
            plan: None,
            variants: Vec::new(),
            cells: Vec::new(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct VariantEntry {
    pub name: String,
    pub position: usize,
    /// A backend that is only watched has none.
    #[serde(flatten)]
    pub role: Option<VariantRole>,
}

#[derive(Debug, Serialize)]
pub struct VariantRole {
    pub is_control: bool,
    pub cost_per_hour: Option<f64>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct CellEntry {
    pub cell: CellId,
    pub workload: String,
    pub measure: Measure,
    /// A backend that is only watched has none.
    #[serde(flatten)]
    pub load: Option<CellLoad>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct CellLoad {
    pub clients: u32,
    pub threads: u32,
    pub protocol: String,
    pub scale: Option<u32>,
    pub size: Option<String>,
    pub rate: Option<u32>,
    pub family: Option<Family>,
    pub skipped: Option<String>,
}

/// How a variant waits for its next slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resting {
    /// Its clients and its whole server are stopped. Whole runs have this too.
    #[default]
    Frozen,
    /// Only its clients are stopped, wherever they are.
    Paused,
    /// Its clients are held between transactions.
    Gated,
}

/// What a cell's pilot decided, which a resumed experiment goes on with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellMethod {
    pub sliced: bool,
    pub cores: Option<u32>,
    /// This machine's CPUs that the runs were given, such as `2-3,6`.
    pub cpus: Option<String>,
    /// A CPU quota over them, in cores.
    pub quota: Option<f64>,
    pub warmup_seconds: f64,
    pub seconds: f64,
    #[serde(default)]
    pub resting: Resting,
    /// What its transactions need, where only the clients rest.
    #[serde(default)]
    pub least_turn_seconds: f64,
    /// Transactions that are still in flight so long after the measured time are cancelled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_after_seconds: Option<f64>,
}

/// The start of one variant's turn in a boot.
#[derive(Debug, Serialize, Deserialize)]
pub struct Visit {
    pub visit: u32,
    pub variant: String,
    pub boot: String,
    pub kernel_boot: Option<String>,
    pub environment: Environment,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub cell: CellId,
    pub digest: String,
}

#[derive(Debug, Serialize)]
pub struct Shape {
    pub statement: String,
    pub shape: String,
}

#[derive(Debug, Serialize)]
pub struct Timing {
    pub visit: Option<u32>,
    /// The wall time of the whole round.
    pub seconds: f64,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Run<'a> {
    Ok {
        variant: &'a str,
        #[serde(flatten)]
        figures: &'a Figures,
    },
    Failed {
        variant: &'a str,
        message: &'a str,
        errors: u64,
        metrics: FailedMetrics,
    },
}

#[derive(Debug, Serialize)]
pub struct FailedMetrics {
    pub is_lost: bool,
}

/// What a run measured; [`crate::run::StoredRun`] explains each.
#[derive(Debug, Serialize)]
pub struct Figures {
    pub tps: f64,
    pub transactions: f64,
    pub seconds: f64,
    pub errors: u64,
    pub latency_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub latency_left_out: Option<f64>,
    pub bucket_us: Vec<u64>,
    pub bucket_count: Vec<u64>,
    pub progress_seconds: Option<f64>,
    pub progress_tps: Option<Vec<f64>>,
    pub server_cpu_us: Option<f64>,
    pub metrics: Metrics,
    /// Rows for the tables `run_backend` and `run_probe`, as the target's extension gave them.
    pub backends: Vec<Value>,
    pub probes: Vec<Value>,
}
