//! What an experiment judges beside its throughput, when it is asked to.

use serde::Deserialize;

use crate::experiment::Experiment;
use crate::judged::Estimate;
use crate::verdict::Finding;

/// A run needs this many transactions for its p99 to be judged. Five of them then lie beyond it.
pub const LEAST_TRANSACTIONS: u32 = 500;
/// A smaller change in peak memory counts as none, whatever the margin. The kernel counts pages in batches.
pub const LEAST_BYTES: f64 = 1024.0 * 1024.0;

words! {
    /// What `--judge` can name. Throughput is judged in any case.
    Judge { Throughput, P99, Memory }
}

words! {
    /// Less of either is better.
    Metric { P99, PeakMemory }
}

words! {
    MetricVerdict { Worse, Inconclusive, NotTested, Better, Equivalent }
}

impl MetricVerdict {
    pub fn finding(self) -> Option<Finding> {
        match self {
            Self::Worse => Some(Finding::Slower),
            Self::Inconclusive => Some(Finding::Inconclusive),
            Self::NotTested => Some(Finding::NotTested),
            Self::Better | Self::Equivalent => None,
        }
    }
}

impl Metric {
    /// Each once, in their own order.
    pub fn among(asked: &[Judge]) -> Vec<Self> {
        let all = [(Judge::P99, Self::P99), (Judge::Memory, Self::PeakMemory)];
        all.into_iter().filter(|(word, _)| asked.contains(word)).map(|pair| pair.1).collect()
    }

    pub fn judged_in(e: &Experiment) -> Vec<Self> {
        Self::among(&Vec::deserialize(&e.plan["judge"]).unwrap_or_default())
    }
}

/// One metric of a [`crate::judged::Comparison`], whose fields of the same names mean the same.
pub struct MetricComparison {
    pub metric: Metric,
    /// The baseline's and the variant's geometric mean over the rounds, in milliseconds or bytes.
    pub values: Option<[f64; 2]>,
    pub estimate: Option<Estimate>,
    pub verdict: MetricVerdict,
    pub reason: Option<MetricReason>,
    pub cleared: bool,
    pub rounds: usize,
    pub rounds_to_clear: Option<usize>,
    pub rounds_to_decide: Option<usize>,
    pub settled: bool,
}

/// Why a metric has no verdict, where more time would not give one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricReason {
    /// What keeps the two from being compared at all.
    NotComparable,
    CutShort,
    NotMeasured,
    /// In the typical run of the side that has fewer.
    TooFewTransactions(u32),
    /// They differ in a setting that never came into play, or the like.
    BlindSpot,
    ControlDiffers,
}
