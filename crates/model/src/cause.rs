//! Where the time went in a cell that is slower or faster. Times are microseconds a transaction.

use crate::experiment::{Cell, Variant};

pub struct Explained<'e> {
    pub cell: &'e Cell,
    pub variant: &'e Variant,
    /// They add up to the change, and the largest is first.
    pub parts: Vec<Part<'e>>,
}

pub struct Part<'e> {
    pub spent: Spent<'e>,
    /// The baseline's time and the variant's.
    pub times: [f64; 2],
    /// The counter that moved with it.
    pub evidence: Option<Evidence>,
    pub change_us: f64,
    pub share: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spent<'e> {
    Wait {
        event: &'e str,
    },
    Jit,
    ServerCpu {
        mostly_in_kernel: bool,
    },
    /// The statements' own time, where the server's processes cannot be seen.
    Execution,
    ClientCpu,
    RunQueue,
    Remainder,
}

pub struct Evidence {
    pub counter: Counter,
    /// For one transaction, of the baseline and of the variant.
    pub values: [f64; 2],
}

words! {
    /// Temporary files are in kB, and WAL in bytes.
    Counter { TempFiles, Statements, Buffers, BufferMisses, Wal }
}
