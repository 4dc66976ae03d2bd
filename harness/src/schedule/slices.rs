//! How long a slice is.
//!
//! The shorter the slices, the more alike is the machine for all variants. But changing turns takes
//! time, which grows with the clients and with their waits for the disk, so slices grow with that.

use std::time::Duration;

pub const SHORTEST: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_millis(20);
/// In a crowd, the longest for each client.
const LONGEST_EACH: Duration = Duration::from_micros(140);
/// A slice is this many times as long as a change of turns.
const TO_CHANGE: u32 = 15;

pub struct Slices {
    range: (Duration, Duration),
    changes: u32,
    changing: Duration,
}

impl Slices {
    pub fn fixed(slice: Duration) -> Self {
        Self { range: (slice, slice), changes: 0, changing: Duration::ZERO }
    }

    pub fn growing(least: Duration, clients: u32) -> Self {
        Self {
            range: (least, LONGEST.max(LONGEST_EACH * clients).max(least)),
            ..Self::fixed(least)
        }
    }

    /// Takes note of a turn that was so much longer than its slice.
    pub fn learn(&mut self, change: Duration) {
        // One stall says little about the next change.
        self.changing += change.min(self.range.1.min(4 * self.usual()) / 4);
        self.changes += 1;
    }

    fn usual(&self) -> Duration {
        (TO_CHANGE * self.changing / self.changes.max(1)).clamp(self.range.0, self.range.1)
    }

    /// The next one, for every variant. Slices of one length would hold the same whole number of
    /// steady disk waits.
    pub fn draw(&self, rng: &mut fastrand::Rng) -> Duration {
        self.usual().mul_f64(0.75 + rng.f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_grow_with_the_cost_of_a_change_unless_they_are_fixed() {
        let after = |mut slices: Slices, micros| {
            (0..200).for_each(|_| slices.learn(Duration::from_micros(micros)));
            slices.usual().as_millis()
        };
        let grown = |clients, micros| after(Slices::growing(SHORTEST, clients), micros);
        assert_eq!([grown(4, 50), grown(4, 400), grown(4, 9000), grown(256, 9000)], [2, 6, 20, 35]);
        assert_eq!(after(Slices::fixed(5 * SHORTEST), 9000), 10);
    }
}
