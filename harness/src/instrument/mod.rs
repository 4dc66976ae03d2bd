//! What is read on a server while it is measured.

pub mod counters;
pub mod environment;
pub mod measured;
pub mod memory;
pub mod monitor;
pub mod statements;
pub mod trace;
