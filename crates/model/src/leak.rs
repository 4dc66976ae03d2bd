//! The verdict on a backend's memory.

use serde::Deserialize;

use crate::experiment::{Cell, Variant};
use crate::soak::{EndedBy, LeakStack, Soak};
use crate::verdict::LeakVerdict;

pub struct SoakVerdict<'e> {
    pub cell: &'e Cell,
    pub variant: &'e Variant,
    pub leak: Leak<'e>,
}

pub struct Leak<'e> {
    pub verdict: LeakVerdict,
    pub reason: Option<LeakReason<'e>>,
    /// Growth is then for one second, and else for one iteration.
    pub by_clock: bool,
    pub growth: Option<Growth>,
    pub iterations: Option<u64>,
    pub seconds: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub ended_by: Option<EndedBy>,
    pub place: Option<LeakPlace<'e>>,
    pub stack: Option<&'e LeakStack>,
    pub comes_back: Option<ComesBack>,
    pub change: Option<LeakChange>,
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Growth {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

pub enum LeakReason<'e> {
    NotRun,
    TooShort,
    /// The memory was level until it passed the cap, where the samples end.
    OverCap,
    /// The growth came in steps, of so many bytes in all.
    Steps {
        count: usize,
        bytes: f64,
    },
    /// It failed or was skipped, and this is the message.
    Stopped(&'e str),
    /// It grew like a leak, but its message says why that is no proof.
    Unproven(&'e str),
}

#[derive(Debug, PartialEq)]
pub struct LeakPlace<'e> {
    /// The memory contexts that grow; empty if they do so together, and no name stands out.
    pub inside: Option<Vec<&'e str>>,
    pub outside: bool,
}

words! {
    /// When the memory is given back.
    ComesBack { Statement, Transaction, Since, No }
}

words! {
    /// A soak against the baseline's.
    LeakChange { New, Worse, Same, Smaller, Fixed }
}

/// What one backend of this database recorded for one probe.
#[derive(Deserialize)]
pub struct ProbeMemory {
    pub pid: i32,
    pub probe: String,
    pub detail: String,
    /// In all; the soak has those up to its last sample.
    pub iterations: u64,
    pub soak: Soak,
    /// If the backend still lives.
    pub private_bytes_now: Option<f64>,
}
