//! What the user asks for: experiment files, suites, workloads and their datasets.

pub use benchprobe_answers::{chance, tokens};

pub mod checks;
mod code;
pub mod conf;
pub mod dataset;
pub mod directory;
pub mod file;
pub mod given;
pub mod keywords;
pub mod mix;
pub mod reach;
pub mod reading;
pub mod replay;
mod resolve;
pub mod scripts;
pub mod source;
pub mod statements;
pub mod suite;
pub mod sweep;
pub mod tpch;
pub mod units;
pub mod workload;
