//! A whole run from pgbench's logs, which are a file for each thread: either a line for each
//! transaction, or with `--aggregate-interval` a line for each interval.

use std::ops::Range;

use benchprobe_model::import::Doubt;
use benchprobe_model::notice::NoticeCode;
use benchprobe_stats::histogram;

use crate::pgbench_log::{self, Outcome};
use crate::summary::{Summary, Tool};

/// From 2001 to 2096. Other tables of numbers have no such column.
const EPOCH_SECONDS: Range<u64> = 1_000_000_000..4_000_000_000;
const MOST_CLIENTS: u64 = 100_000;
const MOST_COLUMNS: usize = 16;
/// A shorter time without transactions is not taken for a break between runs.
const LEAST_BREAK_SECONDS: f64 = 30.0;
const SAMPLED: Doubt =
    (NoticeCode::SampledLog, "A log that is sampled or lacks clients gives latency but no tps");
const THREADS: Doubt = (
    NoticeCode::LogThreads,
    "A log names neither its workload nor its threads; its tps is that of the files that were given, and --workload tells unlike logs apart",
);

#[derive(Clone, Copy)]
struct Client {
    /// Its lowest and highest transaction number.
    least: u64,
    most: u64,
    ended_us: u64,
}

impl Client {
    fn count(&self) -> u64 {
        self.most - self.least + 1
    }
}

#[derive(Clone, Default)]
pub struct LogRun {
    pub lines: u64,
    transactions: u64,
    failed: u64,
    skipped: u64,
    latency_sum_us: f64,
    is_paced: bool,
    /// Of the column that has the lag, or else the retries: its sum, its most, and how often it was not 0.
    lag_sum_us: f64,
    most_lag_us: f64,
    lagging: u64,
    /// In microseconds since the epoch.
    extent: Option<(u64, u64)>,
    /// The most by which anything lay outside the extent so far.
    gap_us: u64,
    last_start_us: u64,
    buckets: Vec<u64>,
    clients: Vec<Option<Client>>,
    /// Of an aggregate log: the start of the last interval, and the length of one.
    last_interval: Option<u64>,
    interval_seconds: Option<u64>,
    /// The start and the transactions of its first interval, which begins before the run does.
    first_interval: Option<(u64, u64)>,
    /// Set once several aggregate logs are merged.
    merged_tps: Option<f64>,
    /// The first line in it that is not one of its own.
    pub damaged_at: Option<u64>,
}

impl LogRun {
    #[inline]
    fn cover(&mut self, (from, to): (u64, u64)) {
        let (least, most) = self.extent.unwrap_or((from, to));
        self.gap_us = self.gap_us.max(from.saturating_sub(most)).max(least.saturating_sub(to));
        self.extent = Some((least.min(from), most.max(to)));
    }

    fn span(&self) -> Option<f64> {
        self.extent.map(|(from, to)| (to - from) as f64 / 1e6)
    }

    /// Of an aggregate log, over its whole intervals.
    fn interval_tps(&self) -> Option<f64> {
        let own = || {
            Some(
                (self.transactions - self.first_interval?.1) as f64
                    / self.span().filter(|&span| span > 0.0)?,
            )
        };
        self.merged_tps.or_else(own)
    }

    /// How many clients stopped long before the last transaction began. With `-t` some do, but all have one count.
    fn dropouts(&self) -> usize {
        let (Some((from, to)), clients) = (self.extent, self.clients.iter().flatten()) else {
            return 0;
        };
        let most = clients.clone().map(Client::count).max().unwrap_or(0);
        let stopped = |client: &&Client| {
            let usual = client.ended_us.saturating_sub(from) / client.count();
            let allowed = usual.saturating_mul(50).max((to - from) / 10).max(1_000_000);
            client.count() < most && self.last_start_us.saturating_sub(client.ended_us) > allowed
        };
        clients.filter(stopped).count()
    }

    /// The seconds of a gap that neither a low rate nor long intervals explain.
    fn break_seconds(&self, span: f64) -> Option<f64> {
        let gap = self.gap_us as f64 / 1e6;
        let explained = match self.last_interval {
            Some(_) => 3.0 * self.interval_seconds? as f64,
            None => 50.0 * (span - gap) * self.clients.len() as f64 / self.lines as f64,
        };
        (gap > explained.max(LEAST_BREAK_SECONDS)).then_some(gap)
    }

    /// Whether it is a line of a log.
    #[inline]
    pub fn read(&mut self, line: &[u8]) -> bool {
        let is_ours = match pgbench_log::parse_numbered(line) {
            Some((transaction, number, seventh))
                if transaction.client < MOST_CLIENTS
                    && EPOCH_SECONDS.contains(&(transaction.ended_us / 1_000_000)) =>
            {
                let client = transaction.client as usize;
                if client >= self.clients.len() {
                    self.clients.resize(client + 1, None);
                    self.buckets.resize(histogram::BUCKETS, 0);
                }
                let own = self.clients[client].get_or_insert(Client {
                    least: number,
                    most: number,
                    ended_us: 0,
                });
                (own.least, own.most) = (own.least.min(number), own.most.max(number));
                own.ended_us = own.ended_us.max(transaction.ended_us);
                if let Some(lag @ 1..) = seventh {
                    self.lagging += 1;
                    self.lag_sum_us += lag as f64;
                    self.most_lag_us = self.most_lag_us.max(lag as f64);
                }
                match transaction.outcome {
                    Outcome::Done { latency_us } => {
                        self.transactions += 1;
                        self.latency_sum_us += latency_us as f64;
                        self.buckets[histogram::bucket_of(latency_us)] += 1;
                        let start = transaction.ended_us.saturating_sub(latency_us);
                        self.last_start_us = self.last_start_us.max(start);
                        self.cover((start, transaction.ended_us));
                    }
                    Outcome::Failed => self.failed += 1,
                    Outcome::Skipped => (self.skipped, self.is_paced) = (self.skipped + 1, true),
                }
                true
            }
            _ => self.read_interval(line).is_some(),
        };
        self.lines += u64::from(is_ours);
        is_ours
    }

    /// Its start, transactions, and the sum, sum of squares, least and most of their latency; then the
    /// same four of their lag; and since 15, skipped, retried, retries and two kinds of failure.
    fn read_interval(&mut self, line: &[u8]) -> Option<()> {
        let fields = str::from_utf8(line).ok()?.split_ascii_whitespace().take(MOST_COLUMNS + 1);
        let fields = fields
            .map(|field| field.parse().ok().filter(|n: &f64| (0.0..1e30).contains(n)))
            .collect::<Option<Vec<f64>>>()?;
        let [start, count, sum, _, least, most, ref rest @ ..] = fields[..] else { return None };
        (fields.len() <= MOST_COLUMNS).then_some(())?;
        let start = Some(start as u64)
            .filter(|start| EPOCH_SECONDS.contains(start) && least <= most && count < 1e12)?;
        if let Some(step) = self
            .last_interval
            .replace(start)
            .and_then(|last| start.checked_sub(last))
            .filter(|&step| step > 0)
        {
            self.interval_seconds =
                Some(self.interval_seconds.map_or(step, |known| known.min(step)));
        }
        self.cover((start * 1_000_000, start * 1_000_000));
        // The logs of several threads may have been joined.
        self.first_interval = Some(match self.first_interval {
            Some((first, sum)) if first == start => (first, sum.saturating_add(count as u64)),
            Some(earlier) if earlier.0 < start => earlier,
            _ => (start, count as u64),
        });
        self.transactions = self.transactions.saturating_add(count as u64);
        self.latency_sum_us += sum;
        self.is_paced |= rest.first().is_some_and(|&lag| lag > 0.0);
        self.lag_sum_us += rest.first().unwrap_or(&0.0);
        self.most_lag_us = self.most_lag_us.max(*rest.get(3).unwrap_or(&0.0));
        self.skipped = self.skipped.saturating_add(rest.get(4).map_or(0, |&n| n as u64));
        self.failed = self.failed.saturating_add(rest.iter().skip(7).sum::<f64>() as u64);
        Some(())
    }

    /// Adds another thread's log of the same run.
    pub fn merge(&mut self, other: Self) {
        self.merged_tps =
            [&*self, &other].into_iter().filter_map(Self::interval_tps).reduce(|a, b| a + b);
        self.lines += other.lines;
        self.transactions = self.transactions.saturating_add(other.transactions);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.gap_us = self.gap_us.max(other.gap_us);
        self.last_start_us = self.last_start_us.max(other.last_start_us);
        self.latency_sum_us += other.latency_sum_us;
        self.is_paced |= other.is_paced;
        self.lagging += other.lagging;
        self.lag_sum_us += other.lag_sum_us;
        self.most_lag_us = self.most_lag_us.max(other.most_lag_us);
        other.extent.into_iter().for_each(|extent| self.cover(extent));
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, count)| *own += count);
        for (place, client) in
            other.clients.into_iter().enumerate().filter(|(_, client)| client.is_some())
        {
            self.clients.resize(self.clients.len().max(place + 1), None);
            // Old versions count the clients of each thread from 0.
            if self.clients[place].is_some() {
                self.clients.push(client)
            } else {
                self.clients[place] = client
            }
        }
        self.last_interval = self.last_interval.or(other.last_interval);
        self.interval_seconds = self.interval_seconds.or(other.interval_seconds);
        self.damaged_at = self.damaged_at.or(other.damaged_at);
    }

    pub fn summary(&self) -> Summary {
        let is_aggregate = self.last_interval.is_some();
        let numbered: f64 = self.clients.iter().flatten().map(|client| client.count() as f64).sum();
        let is_whole = is_aggregate
            || (self.clients.iter().all(Option::is_some) && self.lines as f64 >= 0.999 * numbered);
        let span = self.span();
        let seconds = if is_aggregate {
            span.zip(self.interval_seconds).map(|(span, last)| span + last as f64)
        } else {
            span
        };
        let transactions = self.transactions as f64;
        let histogram = histogram::occupied(self.buckets.iter().copied());
        let percentile =
            |fraction| histogram::percentile(&histogram, fraction).map(|us| us as f64 / 1e3);
        // Nearly every transaction lags a little, but few are tried again, or very often.
        let is_paced = self.is_paced || (self.most_lag_us > 100.0 && 2 * self.lagging > self.lines);
        let mut run = Summary {
            tool: Tool::PgbenchLog,
            line: 1,
            workload: Some(if is_aggregate { "aggregate log" } else { "log" }.into()),
            clients: (is_whole && !is_aggregate).then_some(self.clients.len() as u32),
            is_paced,
            lag_ms: (is_paced && transactions > 0.0).then(|| self.lag_sum_us / transactions / 1e3),
            most_lag_ms: is_paced.then_some(self.most_lag_us / 1e3),
            seconds,
            transactions: Some(transactions),
            tps: match is_aggregate {
                true => self.interval_tps(),
                false => {
                    span.filter(|&span| is_whole && span > 0.0).map(|span| transactions / span)
                }
            }
            .filter(|&tps| tps > 0.0),
            latency_ms: (transactions > 0.0).then(|| self.latency_sum_us / transactions / 1e3),
            p95_ms: percentile(0.95),
            p99_ms: percentile(0.99),
            errors: Some(self.failed as f64),
            doubts: vec![if is_whole { THREADS } else { SAMPLED }],
            histogram,
            ..Summary::default()
        };
        if let Some(line) = self.damaged_at {
            run.flaw(
                self.lines >= 100,
                &format!("line {line} of its log is damaged or cut off, as when pgbench is killed"),
            );
        }
        run.fail_if_errors();
        run.fail_if_skipped(self.skipped as f64);
        if self.transactions == 0 {
            run.fail("no transaction ran");
        } else if let Some(count @ 1..) = is_whole.then(|| self.dropouts()) {
            run.fail(&format!(
                "{count} of its {} clients stopped early, as when they are aborted",
                self.clients.len()
            ));
        } else if let Some(gap) =
            span.filter(|_| is_whole).and_then(|span| self.break_seconds(span))
        {
            run.fail(&format!(
                "its log has a gap of {gap:.0} s, as when runs are joined; give each run a file of its own"
            ));
        }
        run
    }
}
