//! Runs and soaks that were read from another program's output, with their labels.

use serde::Serialize;

use crate::experiment::Family;
use crate::notice::NoticeCode;
use crate::run::RunStatus;
use crate::soak::SoakStatus;

/// What the reader of a run must be told, with the sentence that says it.
pub type Doubt = (NoticeCode, &'static str);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct ImportedCell {
    pub family: Option<Family>,
    pub workload: String,
    pub scale: Option<u32>,
    pub protocol: Option<String>,
    pub clients: Option<u32>,
    pub threads: Option<u32>,
    pub is_paced: bool,
}

#[derive(Debug, Serialize)]
pub struct ImportedRun {
    pub variant: String,
    #[serde(flatten)]
    pub cell: ImportedCell,
    /// The same for the same run, in whatever file it stands.
    pub import_key: String,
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
}

#[derive(Debug, Serialize)]
pub struct ImportedSoak {
    pub variant: String,
    pub workload: String,
    pub import_key: String,
    pub source: String,
    pub status: SoakStatus,
    pub message: Option<&'static str>,
    pub seconds: f64,
    pub positions: Vec<f64>,
    pub private_bytes: Vec<f64>,
    #[serde(skip)]
    pub rows: u64,
}
