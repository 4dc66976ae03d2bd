//! A backend's memory against its iterations, in bounded space.
//!
//! Samples are evenly spaced over the record's whole life: when the array is full, every other one
//! goes and the spacing doubles. `version` is odd while the owner writes; a reader that saw it odd
//! or changed reads again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize, fence};

use benchprobe_host::memory::Memory;
use pgrx::pg_sys;

use super::contexts::Census;
use super::label::Label;

const SAMPLES: usize = 64;
/// How many context names a series follows: the first to reach `FOLLOWED_BYTES`.
const NAMES: usize = 8;
const FOLLOWED_BYTES: u64 = 256 * 1024;
/// Stands for a figure that `/proc` did not give.
const UNKNOWN: u64 = u64::MAX;

#[repr(C)]
pub struct Series {
    version: AtomicU64,
    length: AtomicUsize,
    /// Iterations from one sample to the next.
    stride: AtomicU64,
    names: [[AtomicU8; Label::BYTES]; NAMES],
    slots: [Slot; SAMPLES],
}

#[repr(C)]
struct Slot {
    /// A `TimestampTz`, then in bytes: RssAnon, swap, RSS and the context total.
    figures: [AtomicU64; 5],
    /// In kB, in the order of `Series::names`.
    contexts: [AtomicU32; NAMES],
}

/// A copy of one sample.
pub struct Sample {
    pub iteration: u64,
    pub taken_at: pg_sys::TimestampTz,
    pub process: Option<Memory>,
    pub context_bytes: u64,
    pub contexts: Vec<(String, u64)>,
}

impl Series {
    pub(super) fn clear(&self) {
        self.version.store(0, Relaxed);
        self.length.store(0, Relaxed);
        self.stride.store(1, Relaxed);
        self.names.iter().flatten().for_each(|byte| byte.store(0, Relaxed));
    }

    /// Samples this backend, and returns the iteration after which the next sample is due.
    /// The first is due after iteration 1.
    #[cold]
    pub(super) fn sample(&self) -> u64 {
        let process = Memory::own().map_or([UNKNOWN; 3], |m| [m.rss_anon, m.swap, m.rss]);
        let census = Census::take();
        // SAFETY: it only reads the clock.
        let now = unsafe { pg_sys::GetCurrentTimestamp() };

        self.version.fetch_add(1, Relaxed);
        fence(Release);
        let slot = &self.slots[self.length.load(Relaxed)];
        let figures = [now as u64, process[0], process[1], process[2], census.total];
        slot.figures.iter().zip(figures).for_each(|(to, value)| to.store(value, Relaxed));
        slot.contexts.iter().for_each(|kb| kb.store(0, Relaxed));
        for &(name, bytes) in census.by_name() {
            if let Some(index) = self.follow(Label::new(name.to_bytes()), bytes) {
                slot.contexts[index].store((bytes / 1024).try_into().unwrap_or(u32::MAX), Relaxed);
            }
        }
        if self.length.fetch_add(1, Relaxed) + 1 == SAMPLES {
            self.thin();
        }
        self.version.fetch_add(1, Release);
        (self.length.load(Relaxed) as u64 + 1) * self.stride.load(Relaxed)
    }

    /// The place of a context name among those followed, adding it once it is large enough.
    fn follow(&self, name: Label, bytes: u64) -> Option<usize> {
        for (index, stored) in self.names.iter().enumerate() {
            let pairs = || stored.iter().zip(name.padded());
            if stored[0].load(Relaxed) == 0 && bytes >= FOLLOWED_BYTES {
                pairs().for_each(|(to, &byte)| to.store(byte, Relaxed));
            }
            if pairs().all(|(at, &byte)| at.load(Relaxed) == byte) {
                return Some(index);
            }
        }
        None
    }

    fn thin(&self) {
        for (to, from) in self.slots.iter().zip(self.slots.iter().skip(1).step_by(2)) {
            for (to, from) in to.figures.iter().zip(&from.figures) {
                to.store(from.load(Relaxed), Relaxed);
            }
            for (to, from) in to.contexts.iter().zip(&from.contexts) {
                to.store(from.load(Relaxed), Relaxed);
            }
        }
        self.length.store(SAMPLES / 2, Relaxed);
        self.stride.store(self.stride.load(Relaxed) * 2, Relaxed);
    }

    /// A consistent copy, or nothing if the owner stays in mid-write (it may be stopped).
    pub fn read(&self) -> Vec<Sample> {
        for _ in 0..100 {
            let version = self.version.load(Acquire);
            if version.is_multiple_of(2) {
                let samples = self.copy();
                fence(Acquire);
                if self.version.load(Relaxed) == version {
                    return samples;
                }
            }
            std::thread::yield_now();
        }
        Vec::new()
    }

    fn copy(&self) -> Vec<Sample> {
        let names = self.names.each_ref().map(|name| {
            let bytes = name.iter().map(|byte| byte.load(Relaxed));
            bytes.take_while(|&byte| byte != 0).map(char::from).collect::<String>()
        });
        let stride = self.stride.load(Relaxed);
        let slots = self.slots.iter().take(self.length.load(Relaxed));
        (1..)
            .zip(slots)
            .map(|(position, slot)| {
                let [taken_at, rss_anon, swap, rss, context_bytes] =
                    slot.figures.each_ref().map(|figure| figure.load(Relaxed));
                let sizes = slot.contexts.iter().map(|kb| u64::from(kb.load(Relaxed)) * 1024);
                Sample {
                    iteration: position * stride,
                    taken_at: taken_at as i64,
                    process: (rss != UNKNOWN).then_some(Memory { rss_anon, swap, rss }),
                    context_bytes,
                    contexts: names.iter().cloned().zip(sizes).filter(|c| c.1 > 0).collect(),
                }
            })
            .collect()
    }
}
