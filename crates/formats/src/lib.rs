//! Parsers for what benchmark tools print.
#![forbid(unsafe_code)]

pub mod context_log;
mod field;
pub mod pgbench_log;
pub mod summary;
pub mod sysbench;
