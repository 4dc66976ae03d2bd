//! Runs and soaks that were read from another program's output, with their labels.

use serde::{Deserialize, Serialize};

use crate::experiment::Family;
use crate::notice::NoticeCode;
use crate::run::RunStatus;
use crate::soak::SoakStatus;

/// What the reader of a run must be told, with the sentence that says it.
pub type Doubt = (NoticeCode, &'static str);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImportedCell {
    pub family: Option<Family>,
    pub workload: String,
    pub scale: Option<u32>,
    pub protocol: Option<String>,
    pub clients: Option<u32>,
    pub threads: Option<u32>,
    pub is_paced: bool,
}

words! {
    /// How a rate is known, from the surest way to the least.
    PaceKind {
        /// It is that of a cell whose runs were stored without claims.
        Stored,
        /// The tool printed it.
        Stated,
        /// The run kept up, so it is about its tps.
        Kept,
        /// The run fell behind, or failed.
        Behind,
        /// The run printed nothing of a rate, but its latency is that of a run with one.
        Perhaps,
    }
}

/// A fixed rate, and the bounds within which it lies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pace {
    pub kind: PaceKind,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

/// What a run says about its cell. The cell that it gets depends on the other runs too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    #[serde(flatten)]
    pub cell: ImportedCell,
    /// Its workload's name is a stopgap.
    #[serde(default)]
    pub is_unnamed: bool,
    #[serde(default)]
    pub is_failed: bool,
    /// Another name that its figures allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub or_workload: Option<String>,
    /// Its tps times its latency, if it does not give its clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_clients: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    /// Only if it has a pace or failed, so that the claims of most runs are equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tps: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ImportedRun {
    pub variant: String,
    #[serde(flatten)]
    pub cell: ImportedCell,
    /// The same for the same run, in whatever file it stands.
    pub import_key: String,
    /// The key that 0.1.0 gave it, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_key: Option<String>,
    pub claim: Claim,
    /// The program and version whose output it is.
    pub printed_by: Option<String>,
    /// It failed in a way that leaves its figures nearly right.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_measured: bool,
    /// Its file and line.
    pub source: String,
    pub version: Option<String>,
    pub status: RunStatus,
    pub message: Option<String>,
    pub tps: Option<f64>,
    pub transactions: Option<f64>,
    pub seconds: Option<f64>,
    pub errors: Option<u64>,
    pub latency_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub bucket_us: Vec<u64>,
    pub bucket_count: Vec<u64>,
    pub progress_seconds: Option<f64>,
    pub progress_tps: Option<Vec<f64>>,
    #[serde(skip)]
    pub file: String,
    /// What the output itself calls its workload.
    #[serde(skip)]
    pub contents: Option<String>,
    #[serde(skip)]
    pub doubts: Vec<Doubt>,
    /// What it stands under in its file.
    #[serde(skip)]
    pub heading: Option<String>,
    /// Its figures are those of its progress lines.
    #[serde(skip)]
    pub is_unfinished: bool,
}

#[derive(Debug, Serialize)]
pub struct ImportedSoak {
    pub variant: String,
    pub workload: String,
    pub import_key: String,
    pub source: String,
    pub status: SoakStatus,
    /// Why it was skipped; or else, why its growth is no proof of a leak.
    pub message: Option<&'static str>,
    pub seconds: f64,
    pub positions: Vec<f64>,
    pub private_bytes: Vec<f64>,
    #[serde(skip)]
    pub rows: u64,
}
