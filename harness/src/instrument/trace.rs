//! A backend's memory over time, in bounded space, and the record that is made of it.

use std::time::Duration;

use benchprobe_model::soak::Soak;

use super::memory::{Reading, State};

/// When there are this many, every other one goes and the interval doubles.
const MOST_SAMPLES: usize = 1024;

#[derive(Clone, Copy)]
pub struct Sample {
    /// Microseconds since the epoch.
    pub at: u64,
    pub reading: Reading,
    /// Transactions that had ended by then; known once the log has passed `at`.
    pub iteration: Option<u64>,
}

pub struct Trace {
    pub samples: Vec<Sample>,
    pub interval: Duration,
    /// The samples before this one have their iteration.
    placed: usize,
    pub iterations: u64,
    pub after_statement: Option<u64>,
    pub after_transaction: Option<u64>,
}

impl Trace {
    pub fn new(interval: Duration) -> Self {
        Self {
            samples: Vec::new(),
            interval,
            placed: 0,
            iterations: 0,
            after_statement: None,
            after_transaction: None,
        }
    }

    /// Keeps a reading of a backend that has worked since the last. Time in which it is idle or
    /// blocked must not pass for stable memory.
    pub fn add(&mut self, at: u64, reading: Reading) {
        let last = self.samples.last();
        if last.is_some_and(|last| {
            (last.reading.progress, last.reading.private) == (reading.progress, reading.private)
        }) {
            match reading.state {
                State::Idle => self.after_transaction = Some(reading.private),
                State::InTransaction => self.after_statement = Some(reading.private),
                State::Busy => {}
            }
            return;
        }
        if reading.state == State::Busy {
            // The COMMIT that follows a statement must not erase what was seen after that statement.
            self.after_statement = self.after_statement.filter(|&after| reading.private <= after);
            self.after_transaction = None;
        }
        self.samples.push(Sample { at, reading, iteration: None });
        if self.samples.len() == MOST_SAMPLES {
            self.samples = self.samples.iter().copied().skip(1).step_by(2).collect();
            self.placed = self.samples.partition_point(|sample| sample.iteration.is_some());
            self.interval *= 2;
        }
    }

    /// Counts a transaction from the log, which comes later than the samples.
    pub fn count(&mut self, ended: u64) {
        while let Some(sample) =
            self.samples.get_mut(self.placed).filter(|sample| sample.at < ended)
        {
            sample.iteration = Some(self.iterations);
            self.placed += 1;
        }
        self.iterations += 1;
    }

    pub fn by_iteration(&self, margin: f64) -> Soak {
        let placed = &self.samples[..self.placed];
        Soak {
            margin_bytes: Some(margin),
            iterations: Some(self.iterations),
            positions: placed
                .iter()
                .filter_map(|sample| sample.iteration)
                .map(|n| n as f64)
                .collect(),
            // What lasts from one transaction to the next has outlived its end.
            after_transaction: placed.last().map(|sample| sample.reading.private as f64),
            ..Self::soak_of(placed)
        }
    }

    /// The stretch in which it worked, without its end, where it may have been tidying up.
    pub fn working(&self) -> &[Sample] {
        let busy = self.samples.iter().rposition(|sample| sample.reading.state == State::Busy);
        let mostly_busy = self.samples.iter().filter(|s| s.reading.state == State::Busy).count()
            * 2
            > self.samples.len();
        let samples = &self.samples
            [..busy.filter(|_| mostly_busy).map_or(self.samples.len(), |last| last + 1)];
        let tail = samples.len() * 9 / 10..samples.len();
        &samples
            [..tail.max_by_key(|&index| samples[index].reading.private).map_or(0, |peak| peak + 1)]
    }

    pub fn by_clock(&self) -> Soak {
        let working = self.working();
        Soak {
            positions: working
                .iter()
                .map(|sample| (sample.at - working[0].at) as f64 / 1e6)
                .collect(),
            after_statement: self.after_statement.map(|bytes| bytes as f64),
            after_transaction: self.after_transaction.map(|bytes| bytes as f64),
            ..Self::soak_of(working)
        }
    }

    fn soak_of(samples: &[Sample]) -> Soak {
        Soak {
            seconds: samples
                .first()
                .zip(samples.last())
                .map(|(first, last)| (last.at - first.at) as f64 / 1e6),
            private_bytes: samples.iter().map(|sample| sample.reading.private as f64).collect(),
            ..Soak::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(private: u64, state: State, progress: u64) -> Reading {
        Reading { private, state, progress }
    }

    #[test]
    fn samples_keep_their_iterations_through_thinning_and_a_late_log() {
        let mut trace = Trace::new(Duration::from_millis(1));
        for now in 1..=5000 {
            trace.add(now * 10 + 5, reading(now, State::Busy, now));
            if now % 500 == 0 {
                (now - 499..=now).for_each(|n| trace.count(n * 10));
            }
        }
        let soak = trace.by_iteration(16.0);
        assert!(soak.positions.len() < MOST_SAMPLES && soak.iterations == Some(5000));
        assert!(soak.positions.iter().zip(&soak.private_bytes).all(|(&x, &bytes)| x == bytes));
    }

    #[test]
    fn a_blocked_backend_gives_no_series() {
        let mut trace = Trace::new(Duration::ZERO);
        (0..100).for_each(|n| trace.add(n, reading(5, State::Busy, 1)));
        assert_eq!(trace.samples.len(), 1);
    }

    #[test]
    fn idle_time_and_tidying_up_are_not_part_of_the_series() {
        let mut trace = Trace::new(Duration::ZERO);
        (0..100).for_each(|n| trace.add(n, reading(n, State::Busy, n)));
        trace.add(100, reading(3, State::Busy, 100));
        (101..200).for_each(|n| trace.add(n, reading(2, State::InTransaction, 101)));
        (200..900).for_each(|n| trace.add(n, reading(1, State::Idle, 102)));
        let soak = trace.by_clock();
        assert!(soak.private_bytes.into_iter().eq((0..100).map(f64::from)));
        assert_eq!((soak.after_statement, soak.after_transaction), (Some(2.0), Some(1.0)));
    }
}
