//! Turns PostgreSQL's server logs into a workload that can be replayed.
//!
//! ```text
//! input -> log -> sessions -> backend -> tally, sample -> assemble -> Capture <-> file
//! bytes    records  executions  units
//! ```

#![forbid(unsafe_code)]

mod assemble;
mod backend;
mod capture;
mod entry;
mod error;
mod file;
mod input;
mod limits;
mod log;
mod parts;
mod prepared;
mod reader;
mod sample;
mod sessions;
mod sql;
mod tally;
mod words;

use std::path::PathBuf;

pub use capture::*;
pub use error::Error;
pub use reader::{Reading, load, read, read_bytes};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The server's `log_line_prefix`. Without it, the prefix is worked out from the log.
    pub log_prefix: Option<String>,
    /// Without it, the database with the most work is taken.
    pub database: Option<String>,
}

/// Something about the logs that the user should know.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// The file was not read, since another one has the same entries.
    Copy(PathBuf),
    /// The file has no entry of a PostgreSQL log.
    NoLog(PathBuf),
    /// The compressed file is cut or damaged, and was read as far as that.
    Cut(PathBuf),
    InvalidUtf8,
    /// The log does not say which session an entry is from.
    NoSessions,
    /// A database was asked for, but the log names none.
    NoDatabases,
    /// No execution took less than this many milliseconds.
    OnlySlow(f64),
    /// There are writes, but no query and no transaction, as under `log_statement = mod`.
    OnlyWrites,
}
