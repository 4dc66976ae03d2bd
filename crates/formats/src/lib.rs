//! Parsers for what benchmark tools print.
#![forbid(unsafe_code)]

pub mod context_log;
pub mod pgbench_log;
