//! Counts a run's transactions against the time for which its variant was awake.
//!
//! A frozen variant does nothing, so its transactions are laid on a clock that stands still during
//! pauses. Latencies are read from that clock, and the measured window is a stretch of it. A
//! transaction that straddles an edge counts by the part that lies inside, which keeps slow
//! transactions from adding rounding noise.
//!
//! A client's transaction is taken to start when its previous one ended. pgbench's own latency is 0
//! whenever the answer is there at its first look, which is common when it shares a core with the
//! server, and it adds that time to a later transaction. Its end times are right, and so is
//! its latency where `pgbench::scripts` sees to that.
//!
//! At a fixed rate, clients rest between transactions. There the latency is pgbench's, which counts
//! from when a transaction was due, and one that was due or ended in the window is timed.
//!
//! At a gate, no transaction spans a pause: each client starts anew with its turn, and the turn is
//! over when the last one's transaction ends.

use std::collections::BTreeMap;
use std::time::Duration;

use benchprobe_formats::pgbench_log::{Outcome, Transaction};
use benchprobe_stats::histogram;

use super::Totals;

/// The most intervals in a run's series of tps.
pub const PROGRESS_POINTS: usize = 120;

/// All times are microseconds; `from` and `to` since the epoch.
struct Awake {
    from: u64,
    to: u64,
    /// Awake time before this span.
    before: u64,
    /// When its last transaction ended, at a gate.
    last_end: u64,
}

pub struct Tally {
    spans: Vec<Awake>,
    /// When each client's last transaction ended.
    last_ends: Vec<Option<u64>>,
    /// On the awake clock; `u64::MAX` until reached.
    window: (u64, u64),
    buckets: Vec<u64>,
    /// The same in steps of a 1,024th at most, which a verdict on the tail needs.
    awake_buckets: BTreeMap<u64, u64>,
    latency_sum: u64,
    /// The part of that from transactions that spanned a pause.
    spanning_time: u64,
    /// The start and end of each transaction that spanned two pauses. Each thread has a log of its
    /// own, so they come in no order.
    overruns: Vec<(u64, u64)>,
    /// Transactions in the window.
    pub measured: f64,
    /// The rest cover the whole run, warm-up and all.
    pub done: u64,
    pub failed: u64,
    done_time: u64,
    slow_time: u64,
    /// Transactions that take longer than this count in [`Totals::slow_share`].
    slow_from: u64,
    extent: Option<(u64, u64)>,
    pub is_paced: bool,
    pub is_gated: bool,
    /// Transactions that ended in each interval of the window, and the length of one.
    progress: Vec<u64>,
    interval: u64,
}

impl Tally {
    /// For a variant that is awake from `now` on.
    pub fn new(now: u64, clients: u32, slow_from: u64) -> Self {
        Self {
            spans: vec![Awake { from: now, to: u64::MAX, before: 0, last_end: now }],
            last_ends: vec![None; clients as usize],
            window: (u64::MAX, u64::MAX),
            buckets: vec![0; histogram::BUCKETS],
            awake_buckets: BTreeMap::new(),
            latency_sum: 0,
            spanning_time: 0,
            overruns: Vec::new(),
            measured: 0.0,
            done: 0,
            failed: 0,
            done_time: 0,
            slow_time: 0,
            slow_from,
            extent: None,
            is_paced: false,
            is_gated: false,
            progress: vec![0; PROGRESS_POINTS],
            interval: 1_000_000,
        }
    }

    pub fn clients(&self) -> usize {
        self.last_ends.len()
    }

    /// Whether every client has ended a transaction.
    pub fn has_heard_all(&self) -> bool {
        self.last_ends.iter().all(Option::is_some)
    }

    fn span_at(&self, time: u64) -> usize {
        self.spans.partition_point(|span| span.from <= time).saturating_sub(1)
    }

    fn awake_at(&self, time: u64) -> u64 {
        let span = &self.spans[self.span_at(time)];
        span.before + time.min(span.to).saturating_sub(span.from)
    }

    pub fn pause(&mut self, now: u64) {
        self.spans.last_mut().into_iter().for_each(|span| span.to = span.to.min(now));
    }

    pub fn resume(&mut self, now: u64) {
        self.spans.push(Awake {
            from: now,
            to: u64::MAX,
            before: self.awake_at(now),
            last_end: now,
        });
    }

    /// The first call opens the window, and the second closes it.
    pub fn mark_edge(&mut self, now: u64) {
        match self.window.0 {
            u64::MAX => self.window.0 = self.awake_at(now),
            _ => self.window.1 = self.awake_at(now),
        }
    }

    pub fn add(&mut self, transaction: Transaction) {
        let client = self.last_ends.get_mut(transaction.client as usize);
        let mut previous = client.and_then(|last| last.replace(transaction.ended_us));
        if self.is_gated {
            let at = self.span_at(transaction.ended_us);
            let span = &mut self.spans[at];
            span.last_end = span.last_end.max(transaction.ended_us);
            previous = previous.map(|end| end.max(span.from));
        }
        let Outcome::Done { latency_us } = transaction.outcome else {
            // Once it is told to end, pgbench gives up on those that it would have tried again.
            self.failed += u64::from(self.awake_at(transaction.ended_us) <= self.window.1);
            return;
        };
        // Nothing says when a first transaction without a latency began.
        if previous.is_none() && latency_us == 0 && !self.is_paced {
            self.done += 1;
            return;
        }
        let previous = previous.filter(|_| !self.is_paced);
        let latency_us =
            previous.map_or(latency_us, |end| transaction.ended_us.saturating_sub(end));
        let began_us = transaction.ended_us.saturating_sub(latency_us);
        let start = self.awake_at(began_us);
        let end = self.awake_at(transaction.ended_us);
        let length = end - start;
        self.done += 1;
        self.done_time += length;
        self.slow_time += if length > self.slow_from { length } else { 0 };
        self.extent = Some(self.extent.map_or((start, end), |(a, b)| (a.min(start), b.max(end))));

        let (from, to) = self.window;
        let ended_inside = from < end && end <= to;
        self.measured += match length == 0 || self.is_paced {
            true => f64::from(ended_inside),
            false => end.min(to).saturating_sub(start.max(from)) as f64 / length as f64,
        };
        if ended_inside {
            self.add_to_progress(end - from);
        }
        if length < latency_us && self.span_at(transaction.ended_us) > self.span_at(began_us) + 1 {
            self.overruns.push((start, end));
        }
        let is_timed = (from..to).contains(&start) || (self.is_paced && ended_inside);
        if is_timed {
            let shift = (length | 1).ilog2().saturating_sub(10);
            *self.awake_buckets.entry(length >> shift << shift).or_default() += 1;
            self.buckets[histogram::bucket_of(length)] += 1;
            self.latency_sum += length;
            self.spanning_time += if length < latency_us { length } else { 0 };
        }
    }

    /// Counts what was cancelled `at` that time as if it had ended then, which is more than is due.
    /// Returns whether there was any.
    pub fn cut_short(&mut self, at: u64) -> bool {
        let ((from, to), end) = (self.window, self.awake_at(at));
        // A first transaction began no later than the window.
        let starts = self.last_ends.iter().map(|last| last.map_or(from, |at| self.awake_at(at)));
        let starts = Vec::from_iter(starts.filter(|&start| start < to));
        for &start in &starts {
            self.measured += (to - start.max(from)) as f64 / (end.max(to) - start) as f64;
            (self.done, self.done_time) = (self.done + 1, self.done_time + (end - start));
        }
        !starts.is_empty()
    }

    /// The length of the window. One that was never closed covers the transactions themselves,
    /// which leaves out the time to connect.
    pub fn seconds(&self) -> f64 {
        let (from, to) =
            if self.window.1 == u64::MAX { self.extent.unwrap_or_default() } else { self.window };
        // It takes a moment to notice that the last client has come to the gate.
        let turns = self.spans.iter().filter(|s| self.is_gated && (from..to).contains(&s.before));
        let late: u64 = turns.map(|span| span.to.saturating_sub(span.last_end)).sum();
        (to - from).saturating_sub(late) as f64 / 1e6
    }

    /// The part of the window in which any of those that spanned two pauses was in flight.
    fn overrun_time(&self) -> u64 {
        let mut overruns = self.overruns.clone();
        overruns.sort_unstable();
        let (mut time, (mut until, to)) = (0, self.window);
        for (start, end) in overruns {
            time += end.min(to).saturating_sub(start.max(until));
            until = until.max(end);
        }
        time
    }

    fn add_to_progress(&mut self, time: u64) {
        while time / self.interval >= PROGRESS_POINTS as u64 {
            self.interval *= 2;
            self.progress = self.progress.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.progress.resize(PROGRESS_POINTS, 0);
        }
        self.progress[(time / self.interval) as usize] += 1;
    }

    pub fn count(&self) -> Totals {
        let timed: u64 = self.buckets.iter().sum();
        let interval = self.interval as f64 / 1e6;
        let whole = self.progress.iter().take((self.seconds() / interval) as usize);
        let series: Vec<_> = whole.map(|&count| count as f64 / interval).collect();
        let clients_time = (self.seconds() * 1e6 * self.clients() as f64).max(1.0);
        Totals {
            doubt: match self.is_gated {
                true => 1.0 - self.latency_sum as f64 / clients_time,
                false => self.spanning_time as f64 / clients_time,
            },
            overrun: self.overrun_time() as f64 / (self.seconds() * 1e6).max(1.0),
            measured: self.measured,
            seconds: self.seconds(),
            done: self.done,
            errors: self.failed,
            latencies: histogram::occupied(self.buckets.iter().copied()),
            awake_p99_us: histogram::percentile(
                &Vec::from_iter(self.awake_buckets.iter().map(|(&us, &count)| (us, count))),
                0.99,
            ),
            mean_latency_us: (timed > 0).then(|| self.latency_sum as f64 / timed as f64),
            progress: (self.window.1 != u64::MAX && !series.is_empty())
                .then_some((interval, series)),
            typical: Duration::from_micros(self.done_time / self.done.max(1)),
            client_busy: None,
            is_cut_short: false,
            slow_share: self.slow_time as f64 / self.done_time.max(1) as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn done(start: u64, end: u64) -> Transaction {
        Transaction { client: 0, outcome: Outcome::Done { latency_us: end - start }, ended_us: end }
    }

    #[test]
    fn a_pause_counts_in_neither_time_nor_latency() {
        let mut tally = Tally::new(1000, 1, 0);
        tally.mark_edge(1000);
        tally.pause(1100);
        tally.resume(5000);
        tally.mark_edge(5100);
        [done(1000, 1050), done(1050, 5050), done(5050, 5100)]
            .into_iter()
            .for_each(|t| tally.add(t));
        assert_eq!((tally.measured, tally.seconds()), (3.0, 200e-6));
        assert_eq!(tally.count().latencies, [(50, 2), (101, 1)]);
    }

    #[test]
    fn only_transactions_that_span_two_pauses_overrun_and_their_time_counts_once() {
        let overrun = |transactions: &[(u64, u64)]| {
            let mut tally = Tally::new(0, 2, 0);
            tally.mark_edge(0);
            for turn in 1..=4 {
                tally.pause(turn * 200 - 100);
                tally.resume(turn * 200);
            }
            tally.mark_edge(900);
            for (client, &(start, end)) in (0..).zip(transactions) {
                tally.add(Transaction { client, ..done(start, end) });
            }
            (tally.count().overrun * 500.0).round()
        };
        assert_eq!(overrun(&[(10, 290)]), 0.0);
        assert_eq!(overrun(&[(90, 410)]), 120.0);
        assert_eq!(overrun(&[(90, 410), (250, 650)]), 260.0);
        assert_eq!(overrun(&[(250, 650), (90, 850)]), 360.0);
        assert_eq!(overrun(&[(490, 810), (90, 410)]), 240.0);
    }

    #[test]
    fn at_a_gate_a_turn_lasts_until_the_last_client_arrives() {
        let mut tally = Tally { is_gated: true, ..Tally::new(0, 2, 0) };
        tally.pause(100);
        tally.mark_edge(500);
        tally.resume(1000);
        tally.pause(1250);
        tally.mark_edge(2000);
        tally.resume(3000);
        // The latencies that pgbench logs include the wait at the gate.
        for (client, start, end) in [(0, 0, 50), (1, 0, 90), (0, 50, 1100), (1, 90, 1200)] {
            tally.add(Transaction { client, ..done(start, end) });
        }
        let count = tally.count();
        assert_eq!((count.measured, count.seconds), (2.0, 200e-6));
        assert_eq!(count.mean_latency_us, Some(150.0));
        assert!((count.doubt - 0.25).abs() < 1e-9);
    }

    #[test]
    fn a_latency_that_pgbench_logs_as_zero_is_the_time_since_the_last() {
        let mut tally = Tally::new(0, 1, 0);
        tally.mark_edge(0);
        [done(0, 30), done(60, 60), done(30, 90)].into_iter().for_each(|t| tally.add(t));
        assert_eq!(tally.count().latencies, [(30, 3)]);
    }

    #[test]
    fn a_first_transaction_of_unknown_length_is_not_measured() {
        let mut tally = Tally::new(0, 1, 0);
        [40, 100].into_iter().for_each(|edge| tally.mark_edge(edge));
        [done(50, 50), done(50, 100)].into_iter().for_each(|t| tally.add(t));
        assert_eq!((tally.done, tally.measured), (2, 1.0));
    }

    #[test]
    fn at_a_fixed_rate_the_rest_between_transactions_is_no_latency() {
        let mut tally = Tally { is_paced: true, ..Tally::new(0, 1, 0) };
        [0, 2000].into_iter().for_each(|edge| tally.mark_edge(edge));
        [done(100, 130), done(900, 930), done(1990, 2020)].into_iter().for_each(|t| tally.add(t));
        assert_eq!((tally.measured, tally.count().latencies), (2.0, vec![(30, 3)]));
    }

    #[test]
    fn a_long_run_keeps_a_short_series_with_a_stall_in_its_place() {
        let mut tally = Tally::new(0, 1, 0);
        [0, 600_000_000].into_iter().for_each(|edge| tally.mark_edge(edge));
        let ends = (0..6000).filter(|n| !(80..160).contains(n)).map(|n| n * 100_000 + 1);
        ends.for_each(|end| tally.add(done(end - 1, end)));
        let (interval, series) = tally.count().progress.unwrap();
        assert_eq!((interval, series.len(), &series[..3]), (8.0, 75, &[10.0, 0.0, 10.0][..]));
    }

    #[test]
    fn cancelling_never_makes_a_run_look_slower_than_it_is() {
        let mut rng = fastrand::Rng::with_seed(50);
        for _ in 0..500 {
            let cost = rng.u64(100..9000);
            let (from, to, cut) = (rng.u64(1..500), rng.u64(500..1000), rng.u64(1000..3000));
            let mut tally = Tally::new(0, 1, 0);
            [from, to].into_iter().for_each(|edge| tally.mark_edge(edge));
            let starts = (0..to).step_by(cost as usize).filter(|start| start + cost <= cut);
            starts.for_each(|start| tally.add(done(start, start + cost)));
            let is_cut = tally.cut_short(cut);
            let excess = tally.measured / (to - from) as f64 * cost as f64 - 1.0;
            assert!(excess > -1e-9 && (is_cut || excess < 1e-9), "{excess} at {cost} us");
        }
    }

    #[test]
    fn a_fixed_count_is_timed_without_connecting() {
        let mut tally = Tally::new(0, 1, 0);
        tally.mark_edge(0);
        [done(9000, 9100), done(9100, 9400)].into_iter().for_each(|t| tally.add(t));
        assert_eq!((tally.measured, tally.seconds()), (2.0, 400e-6));
    }

    #[test]
    fn steady_work_reads_its_true_rate_however_it_is_sliced() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let cost = rng.u64(20..90_000);
            let (mut now, mut started, mut left) = (0, 0, cost);
            let mut tally = Tally::new(now, 1, 0);
            for slice in 0..60 {
                let mut time = rng.u64(15_000..25_000);
                while time >= left {
                    (now, time, left) = (now + left, time - left, cost);
                    tally.add(done(started, now));
                    started = now;
                }
                (now, left) = (now + time, left - time);
                tally.pause(now);
                if slice == 5 || slice == 45 {
                    tally.mark_edge(now);
                }
                now += rng.u64(1..50_000);
                tally.resume(now);
            }
            let error = tally.measured / tally.seconds() * cost as f64 / 1e6 - 1.0;
            assert!(error.abs() < 1e-9, "{error} at {cost} us");
        }
    }
}
