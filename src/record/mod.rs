//! Records: what one backend measured for one probe, in shared memory.
//!
//! Who writes what, and when a read is safe:
//!
//! - A record is an [`pool::Entry`] (whose it is) and a [`Record`] (what was measured). Entries are
//!   read and written only under the pool's lock, which is taken to claim, release, reset and list.
//! - A `Record` has one writer, the backend that claimed it, which takes no lock. Every field is an
//!   atomic, so anyone may read at any time. A reader holds the pool's lock in shared mode only to
//!   keep the record from being given to someone else meanwhile.
//! - The counters of a running backend may disagree by the iterations in flight. The iteration
//!   count is therefore always the histogram's sum.
//! - Memory samples are moved when they are thinned, so they have a sequence lock ([`series`]).
//! - The one write by others is `discarded`: `reset()` sets it, and the owner then gives the record
//!   back and claims a new one.
//! - Shared memory holds no pointers, and all-zero bytes are a valid, empty value.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use benchprobe_stats::histogram;

mod contexts;
pub mod label;
pub mod pool;
pub mod recorder;
pub mod series;

#[repr(C)]
pub struct Record {
    discarded: AtomicBool,
    total_ns: AtomicU64,
    max_ns: AtomicU64,
    buckets: [AtomicU64; histogram::BUCKETS],
    pub memory: series::Series,
}

/// A copy of a record's timing.
pub struct Timing {
    pub total_ns: u64,
    pub max_ns: u64,
    /// Ascending `(nanoseconds, count)` pairs.
    pub histogram: Vec<(u64, u64)>,
}

impl Record {
    /// Counts one iteration. A load and a store suffice, because there is one writer.
    #[inline]
    fn add(&self, ns: u64) {
        self.total_ns.store(self.total_ns.load(Relaxed).saturating_add(ns), Relaxed);
        self.max_ns.store(self.max_ns.load(Relaxed).max(ns), Relaxed);
        let bucket = &self.buckets[histogram::bucket_of(ns)];
        bucket.store(bucket.load(Relaxed) + 1, Relaxed);
    }

    fn clear(&self) {
        self.discarded.store(false, Relaxed);
        for counter in self.buckets.iter().chain([&self.total_ns, &self.max_ns]) {
            counter.store(0, Relaxed);
        }
        self.memory.clear();
    }

    pub fn timing(&self) -> Timing {
        Timing {
            histogram: histogram::occupied(self.buckets.iter().map(|count| count.load(Relaxed))),
            total_ns: self.total_ns.load(Relaxed),
            max_ns: self.max_ns.load(Relaxed),
        }
    }
}
