//! This machine and this process: errors, signals, the terminal and child processes.

pub mod error;
pub mod interrupt;
pub mod process;
pub mod progress;
pub mod secret;
pub mod text;
