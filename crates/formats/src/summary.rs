//! What a benchmark tool says about one run.

use benchprobe_model::import::Doubt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    #[default]
    Pgbench,
    PgbenchLog,
    Sysbench,
}

/// What a run's import key is made of: its figures as printed, before any correction. A run that an
/// earlier release stored is known by them, so they must always be read in the same way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Printed {
    pub workload: Option<String>,
    pub reconnects: bool,
    /// Its tps, transactions, latency and seconds.
    pub figures: [Option<f64>; 4],
}

/// `None` is what the output did not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub tool: Tool,
    /// Where it starts, counted from 1.
    pub line: u64,
    pub last_line: u64,
    /// The last lines before it that are not the tool's.
    pub preamble: Vec<String>,
    /// The lines between the last run and the preamble that look like headings.
    pub earlier: Vec<String>,
    /// What it stands under, the headings of the runs before it included.
    pub heading: Option<String>,
    /// Only if a figure was corrected.
    pub printed: Option<Printed>,
    /// The program and its version.
    pub printed_by: Option<String>,
    pub workload: Option<String>,
    /// Another name that its figures allow.
    pub or_workload: Option<String>,
    pub server_version: Option<String>,
    pub clients: Option<u32>,
    pub threads: Option<u32>,
    pub protocol: Option<String>,
    pub scale: Option<u32>,
    /// Whether it ran at a fixed rate.
    pub is_paced: bool,
    pub rate: Option<f64>,
    /// How late its transactions began, on average and at most.
    pub lag_ms: Option<f64>,
    pub most_lag_ms: Option<f64>,
    pub skipped: f64,
    /// Whether it made a connection for each transaction.
    pub reconnects: bool,
    pub may_reconnect: bool,
    pub seconds: Option<f64>,
    pub transactions: Option<f64>,
    /// Without the time to connect, unless that was a part of the work.
    pub tps: Option<f64>,
    pub latency_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub errors: Option<f64>,
    /// Why the run cannot count, whatever tps it printed.
    pub failure: Option<String>,
    /// It failed in a way that leaves its figures nearly right.
    pub is_measured: bool,
    /// It printed no summary, and its figures are those of its progress lines.
    pub is_unfinished: bool,
    pub doubts: Vec<Doubt>,
    /// The end of each interval in seconds, and its tps.
    pub progress: Vec<(f64, f64)>,
    /// Ascending `(microseconds, count)` pairs.
    pub histogram: Vec<(u64, u64)>,
}

impl Summary {
    /// No more of a series or a histogram is kept; a day of seconds fits.
    pub(crate) const MOST_POINTS: usize = 100_000;

    /// All that may be its heading, in order.
    pub fn lines_before(&self) -> impl Iterator<Item = &String> {
        self.earlier.iter().chain(&self.preamble)
    }

    /// To be called before a figure is corrected.
    pub(crate) fn as_printed(&mut self) -> &mut Printed {
        self.printed.get_or_insert(Printed {
            workload: self.workload.clone(),
            reconnects: self.reconnects,
            figures: [self.tps, self.transactions, self.latency_ms, self.seconds],
        })
    }

    pub(crate) fn fail(&mut self, reason: &str) {
        self.failure.get_or_insert_with(|| reason.chars().take(300).collect());
        self.is_measured = false;
    }

    /// Fails it, and leaves its figures standing if the flaw is small and there is no worse one.
    pub(crate) fn flaw(&mut self, is_small: bool, reason: &str) {
        let is_measured = is_small && (self.failure.is_none() || self.is_measured);
        self.fail(reason);
        self.is_measured = is_measured;
    }

    fn is_few(&self, transactions: f64) -> bool {
        self.transactions.is_some_and(|done| transactions <= 0.01 * done)
    }

    pub(crate) fn fail_if_errors(&mut self) {
        if let Some(errors) = self.errors.filter(|&errors| errors > 0.0) {
            let reason = format!("{errors} transactions failed, by serialization or deadlock");
            self.flaw(self.is_few(errors), &reason);
        }
    }

    /// pgbench skips the transactions that are late, which flatters the latency of the rest.
    pub(crate) fn fail_if_skipped(&mut self, skipped: f64) {
        self.skipped = skipped;
        if skipped > 0.0 {
            let share = self.transactions.map_or(String::new(), |done| {
                format!(" ({:.3}%)", 100.0 * skipped / (done + skipped))
            });
            self.flaw(self.is_few(skipped), &format!(
                "{skipped} transactions{share} were skipped as late, and its latency leaves them out; lower --rate or drop --latency-limit"
            ));
        }
    }

    /// For a run without a summary.
    pub(crate) fn end_with_progress(&mut self) {
        self.as_printed();
        // The first line may be stamped with the time of day, or not be the run's first.
        let first = match self.progress[..] {
            [(first, _), (second, _), ..] => second - first,
            [(only, _)] if only < 1e9 => only,
            _ => 0.0,
        };
        let mut start = self.progress.first().map_or(0.0, |point| point.0 - first);
        let (mut done, mut seconds) = (0.0, 0.0);
        for &(end, tps) in &self.progress {
            let length = (end - std::mem::replace(&mut start, end)).max(0.0);
            (done, seconds) = (done + tps * length, seconds + length);
        }
        if done < 1.0 {
            return self.fail("it has no summary");
        }
        (self.tps, self.transactions) = (Some(done / seconds), Some(done.round()));
        (self.seconds, self.is_unfinished) = (Some(seconds), true);
        let series = self.progress.iter().map(|point| point.1);
        let (least, most) = (series.clone().fold(f64::MAX, f64::min), series.fold(0.0, f64::max));
        self.flaw(self.progress.len() >= 3, &format!(
            "it has no summary; its progress lines give {:.1} tps over {seconds:.0} s, between {least} and {most}",
            done / seconds
        ));
    }

    pub(crate) fn add_progress(&mut self, point: (f64, f64)) {
        self.progress.extend((self.progress.len() < Self::MOST_POINTS).then_some(point));
    }
}
