//! The load: running pgbench, and counting what it did.

pub mod log;
pub mod pgbench;
pub mod tally;
