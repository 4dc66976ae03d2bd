//! Follows the peak memory of a run's backends, on a server that the harness has started.

use std::time::{Duration, Instant};

use benchprobe_host::{peaks, process};

const INTERVAL: Duration = Duration::from_millis(10);
/// With many backends, looks get so rare that they take only this part of one core.
const RESTS_PER_LOOK: u32 = 50;

pub struct Peak {
    server: i32,
    due: Instant,
    pub bytes: Option<u64>,
}

impl Peak {
    pub fn of(server: i32) -> Self {
        Self { server, due: Instant::now(), bytes: None }
    }

    /// `helpers` are the server's processes before any client came.
    pub fn look(&mut self, helpers: &[i32]) {
        let start = Instant::now();
        let new = process::family(self.server).into_iter().filter(|pid| !helpers.contains(pid));
        self.bytes = self.bytes.max(peaks::largest(new));
        self.due = Instant::now() + INTERVAL.max(RESTS_PER_LOOK * start.elapsed());
    }

    pub fn look_if_due(&mut self, helpers: &[i32]) {
        if Instant::now() >= self.due {
            self.look(helpers);
        }
    }
}
