//! The time as pgbench logs it: the wall clock, read once, plus the monotonic clock.

use std::time::{Instant, SystemTime};

pub struct Clock {
    origin: Instant,
    wall: SystemTime,
}

impl Clock {
    pub fn start() -> Self {
        // Being descheduled between the two readings would shift every edge.
        let readings = (0..5).map(|_| (Instant::now(), SystemTime::now(), Instant::now()));
        let (origin, wall, _) =
            readings.min_by_key(|(before, _, after)| *after - *before).expect("five");
        Self { origin, wall }
    }

    /// In microseconds since the epoch.
    pub fn at(&self, instant: Instant) -> u64 {
        let wall = self.wall + instant.duration_since(self.origin);
        wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
    }

    pub fn now(&self) -> u64 {
        self.at(Instant::now())
    }

    pub fn was_stepped(&self) -> bool {
        let fresh = Self::start();
        fresh.at(fresh.origin).abs_diff(self.at(fresh.origin)) > 2000
    }
}
