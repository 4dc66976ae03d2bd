//! Parsers for what benchmark tools print.
#![forbid(unsafe_code)]

pub mod pgbench_log;
