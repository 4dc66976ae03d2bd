//! What a benchmark tool says about one run.

/// `None` is what the output did not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub clients: Option<u32>,
    pub seconds: Option<f64>,
    pub transactions: Option<f64>,
    /// Without the time to connect, where the output has such a figure.
    pub tps: Option<f64>,
    pub latency_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub errors: Option<f64>,
    /// Why the run cannot count, whatever tps it printed.
    pub failure: Option<String>,
    /// The end of each interval in seconds, and its tps.
    pub progress: Vec<(f64, f64)>,
    /// Ascending `(microseconds, count)` pairs.
    pub histogram: Vec<(u64, u64)>,
}
