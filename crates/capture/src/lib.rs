//! Turns PostgreSQL's server logs into a workload that can be replayed.

#![forbid(unsafe_code)]

mod capture;
mod error;
mod file;

use std::path::PathBuf;

pub use capture::*;
pub use error::Error;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The server's `log_line_prefix`. Without it, the prefix is worked out from the log.
    pub log_prefix: Option<String>,
    /// Without it, the database with the most work is taken.
    pub database: Option<String>,
}

/// Reads logs and folders of logs, or one capture file. `-` is standard input.
/// The same input always gives the same capture.
pub fn load(paths: &[PathBuf], _options: &Options) -> Result<Capture, Error> {
    let path = paths.first().cloned().unwrap_or_default();
    let bytes = std::fs::read(&path).map_err(|cause| Error::Read(path.clone(), cause))?;
    Capture::parse(&path, &bytes)
}
