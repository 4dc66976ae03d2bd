//! What to measure: from a suite or a file, through the flags, to a checked plan.

pub mod checks;
pub mod file;
pub mod flags;
mod guard;
pub mod plan;
pub mod reading;
pub mod source;
pub mod stored;
pub mod suite;
pub mod units;
pub mod workload;
