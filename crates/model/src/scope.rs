//! What a verdict is about, and what was seen beside it.

use crate::experiment::{Cell, Variant};

words! {
    /// What a change can make worse. `MeanLatency` is judged in place of throughput at a fixed rate.
    Aspect { Throughput, MeanLatency, Leaks, TailLatency, PeakMemory, Results }
}

#[derive(Default, serde::Serialize)]
pub struct Scope {
    pub judged: Vec<Aspect>,
    pub not_judged: Vec<Aspect>,
}

/// A large change in something that gets no verdict.
pub struct Observation<'e> {
    pub cell: &'e Cell,
    pub variant: &'e Variant,
    pub measure: Observed,
    /// The baseline's and the variant's.
    pub values: [f64; 2],
}

words! {
    /// Rows are those that one call of a statement returned or changed.
    Observed { Rows, P99Ms, P95Ms, PeakMemoryBytes }
}
