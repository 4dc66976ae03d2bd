//! Parsers for what benchmark tools print. [`reader`] takes any of it, and [`record`] labels that
//! for the store.
#![forbid(unsafe_code)]

pub mod context_log;
mod field;
pub mod heading;
pub mod log_run;
mod pace;
pub mod pgbench;
pub mod pgbench_log;
pub mod pidstat;
pub mod placing;
pub mod reader;
pub mod record;
pub mod summary;
pub mod sysbench;
mod sysbench_name;
pub mod version;
