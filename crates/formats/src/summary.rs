//! What a benchmark tool says about one run.

use benchprobe_model::import::Doubt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Pgbench,
    PgbenchLog,
    Sysbench,
}

/// `None` is what the output did not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub tool: Tool,
    /// Where it starts, counted from 1.
    pub line: u64,
    /// The last lines before it that are not the tool's.
    pub preamble: Vec<String>,
    pub workload: Option<String>,
    pub server_version: Option<String>,
    pub clients: Option<u32>,
    pub threads: Option<u32>,
    pub protocol: Option<String>,
    pub scale: Option<u32>,
    /// Whether it ran at a fixed rate.
    pub is_paced: bool,
    /// Whether it made a connection for each transaction.
    pub reconnects: bool,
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
    pub doubts: Vec<Doubt>,
    /// The end of each interval in seconds, and its tps.
    pub progress: Vec<(f64, f64)>,
    /// Ascending `(microseconds, count)` pairs.
    pub histogram: Vec<(u64, u64)>,
}

impl Summary {
    /// No more of a series or a histogram is kept; a day of seconds fits.
    pub(crate) const MOST_POINTS: usize = 100_000;

    pub(crate) fn fail(&mut self, reason: &str) {
        self.failure.get_or_insert_with(|| reason.chars().take(300).collect());
    }

    /// pgbench skips the transactions that are late, which flatters the latency of the rest.
    pub(crate) fn fail_if_skipped(&mut self, skipped: f64) {
        if skipped > 0.0 {
            let share = self.transactions.map_or(String::new(), |done| {
                format!(" ({:.3}%)", 100.0 * skipped / (done + skipped))
            });
            self.fail(&format!(
                "{skipped} transactions{share} were skipped as late, and its latency leaves them out; lower --rate or drop --latency-limit"
            ));
        }
    }

    pub(crate) fn add_progress(&mut self, point: (f64, f64)) {
        self.progress.extend((self.progress.len() < Self::MOST_POINTS).then_some(point));
    }
}
