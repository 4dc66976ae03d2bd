//! What is read on a server while it is measured.

pub mod counters;
pub mod environment;
pub mod heap;
pub mod measured;
pub mod memory;
pub mod monitor;
pub mod others;
pub mod peak;
pub mod perf;
pub mod programs;
pub mod rows;
pub mod shapes;
pub mod sharing;
pub mod stacks;
pub mod statements;
pub mod statistics;
mod symbols;
pub mod trace;
pub mod transcript;

/// What the harness adds to targets, or reads on them. Whatever instruments one variant
/// instruments all.
#[derive(Clone, Copy, Default)]
pub struct Instruments {
    pub extension: bool,
    /// Refills shared buffers after a restart.
    pub prewarm: bool,
    /// pg_stat_statements.
    pub statements: bool,
}

impl Instruments {
    pub fn and(self, other: Self) -> Self {
        Self {
            extension: self.extension && other.extension,
            prewarm: self.prewarm && other.prewarm,
            statements: self.statements && other.statements,
        }
    }
}
