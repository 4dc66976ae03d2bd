//! Parsers for what benchmark tools print. [`reader`] takes any of it, and [`record`] labels that
//! for the store.
#![forbid(unsafe_code)]

pub mod context_log;
mod field;
pub mod log_run;
pub mod pgbench;
pub mod pgbench_log;
pub mod pidstat;
pub mod reader;
pub mod record;
pub mod summary;
pub mod sysbench;
pub mod version;
