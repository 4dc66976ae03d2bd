//! Counts a run's transactions against the time for which its variant was awake.
//!
//! A frozen variant does nothing, so its transactions are laid on a clock that stands still during
//! pauses. The measured window is a stretch of that clock. A transaction that straddles an edge
//! counts by the part that lies inside, which keeps slow transactions from adding rounding noise.
//!
//! A client's transaction is taken to start when its previous one ended. pgbench's own latency is 0
//! whenever the answer is there at its first look, which is common when it shares a core with the
//! server, and it adds that time to a later transaction. Its end times are right.

use benchprobe_formats::pgbench_log::{Outcome, Transaction};
use benchprobe_stats::histogram;

/// All times are microseconds; `from` and `to` since the epoch.
struct Awake {
    from: u64,
    to: u64,
    /// Awake time before this span.
    before: u64,
}

pub struct Tally {
    spans: Vec<Awake>,
    /// When each client's last transaction ended.
    last_ends: Vec<Option<u64>>,
    /// On the awake clock; `u64::MAX` until reached.
    window: (u64, u64),
    buckets: Vec<u64>,
    latency_sum: u64,
    spanned_a_pause: u64,
    /// Transactions in the window.
    pub measured: f64,
    /// The rest cover the whole run, warm-up and all.
    pub done: u64,
    pub failed: u64,
    done_time: u64,
    slow_time: u64,
    /// Transactions that take longer than this count in [`Self::slow_share`].
    slow_from: u64,
    extent: Option<(u64, u64)>,
}

impl Tally {
    /// For a variant that is awake from `now` on.
    pub fn new(now: u64, clients: u32, slow_from: u64) -> Self {
        Self {
            spans: vec![Awake { from: now, to: u64::MAX, before: 0 }],
            last_ends: vec![None; clients as usize],
            window: (u64::MAX, u64::MAX),
            buckets: vec![0; histogram::BUCKETS],
            latency_sum: 0,
            spanned_a_pause: 0,
            measured: 0.0,
            done: 0,
            failed: 0,
            done_time: 0,
            slow_time: 0,
            slow_from,
            extent: None,
        }
    }

    fn awake_at(&self, time: u64) -> u64 {
        let span =
            &self.spans[self.spans.partition_point(|span| span.from <= time).saturating_sub(1)];
        span.before + time.min(span.to).saturating_sub(span.from)
    }

    pub fn pause(&mut self, now: u64) {
        self.spans.last_mut().into_iter().for_each(|span| span.to = span.to.min(now));
    }

    pub fn resume(&mut self, now: u64) {
        self.spans.push(Awake { from: now, to: u64::MAX, before: self.awake_at(now) });
    }

    pub fn open_window(&mut self, now: u64) {
        self.window.0 = self.awake_at(now);
    }

    pub fn close_window(&mut self, now: u64) {
        self.window.1 = self.awake_at(now);
    }

    pub fn add(&mut self, transaction: Transaction) {
        let client = self.last_ends.get_mut(transaction.client as usize);
        let previous = client.and_then(|last| last.replace(transaction.ended_us));
        let Outcome::Done { latency_us } = transaction.outcome else {
            self.failed += 1;
            return;
        };
        let latency_us =
            previous.map_or(latency_us, |end| transaction.ended_us.saturating_sub(end));
        let start = self.awake_at(transaction.ended_us.saturating_sub(latency_us));
        let end = self.awake_at(transaction.ended_us);
        let length = end - start;
        self.done += 1;
        self.done_time += length;
        self.slow_time += if length > self.slow_from { length } else { 0 };
        self.extent = Some(self.extent.map_or((start, end), |(a, b)| (a.min(start), b.max(end))));

        let (from, to) = self.window;
        self.measured += match length {
            0 => f64::from(from < end && end <= to),
            _ => end.min(to).saturating_sub(start.max(from)) as f64 / length as f64,
        };
        if (from..to).contains(&start) {
            if length == latency_us {
                self.buckets[histogram::bucket_of(latency_us)] += 1;
                self.latency_sum += latency_us;
            } else {
                self.spanned_a_pause += 1;
            }
        }
    }

    /// The length of the window. One that was never closed covers the transactions themselves,
    /// which leaves out the time to connect.
    pub fn seconds(&self) -> f64 {
        let (from, to) =
            if self.window.1 == u64::MAX { self.extent.unwrap_or_default() } else { self.window };
        (to - from) as f64 / 1e6
    }

    /// Ascending `(microseconds, count)` pairs, without the transactions that spanned a pause.
    pub fn latencies(&self) -> Vec<(u64, u64)> {
        histogram::occupied(self.buckets.iter().copied())
    }

    fn timed(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub fn mean_latency_us(&self) -> Option<f64> {
        (self.timed() > 0).then(|| self.latency_sum as f64 / self.timed() as f64)
    }

    pub fn share_left_out(&self) -> Option<f64> {
        let all = self.timed() + self.spanned_a_pause;
        (all > 0).then(|| self.spanned_a_pause as f64 / all as f64)
    }

    /// The mean awake time of a transaction, over the whole run.
    pub fn typical_us(&self) -> u64 {
        self.done_time / self.done.max(1)
    }

    /// The share of the clients' time that went to slow transactions.
    pub fn slow_share(&self) -> f64 {
        self.slow_time as f64 / self.done_time.max(1) as f64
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
        tally.open_window(1000);
        tally.pause(1100);
        tally.resume(5000);
        tally.close_window(5100);
        [done(1000, 1050), done(1050, 5050), done(5050, 5100)]
            .into_iter()
            .for_each(|t| tally.add(t));
        assert_eq!((tally.measured, tally.seconds()), (3.0, 200e-6));
        assert_eq!(
            (tally.mean_latency_us(), tally.share_left_out()),
            (Some(50.0), Some(1.0 / 3.0))
        );
    }

    #[test]
    fn a_latency_that_pgbench_logs_as_zero_is_the_time_since_the_last() {
        let mut tally = Tally::new(0, 1, 0);
        tally.open_window(0);
        [done(0, 30), done(60, 60), done(30, 90)].into_iter().for_each(|t| tally.add(t));
        assert_eq!(tally.latencies(), [(30, 3)]);
    }

    #[test]
    fn a_fixed_count_is_timed_without_connecting() {
        let mut tally = Tally::new(0, 1, 0);
        tally.open_window(0);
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
                match slice {
                    5 => tally.open_window(now),
                    45 => tally.close_window(now),
                    _ => {}
                }
                now += rng.u64(1..50_000);
                tally.resume(now);
            }
            let error = tally.measured / tally.seconds() * cost as f64 / 1e6 - 1.0;
            assert!(error.abs() < 1e-9, "{error} at {cost} us");
        }
    }
}
