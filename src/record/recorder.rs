//! The records that this backend is writing.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pgrx::pg_sys;

use super::Record;
use super::pool::{Owner, Pool, Subject};

/// A backend that measures more subjects ends its oldest record, so that it cannot hog the pool.
const OPEN_LIMIT: usize = 16;
const RETRY_AFTER: Duration = Duration::from_secs(1);

enum Place {
    Claimed { index: usize, record: &'static Record, iterations: u64, next_sample: u64 },
    Refused { at: Instant },
}

struct Open {
    subject: Subject,
    place: Place,
}

thread_local! {
    // Never borrowed while a probe runs: a measured statement may itself call a probe.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
    static CHANGES: Cell<u64> = const { Cell::new(0) };
    static OWNERS: RefCell<Vec<(pg_sys::Oid, Owner)>> = const { RefCell::new(Vec::new()) };
}

/// The installation that a SQL function belongs to. A function never changes its installation, so
/// the catalog is asked once.
pub fn owner_of(function: pg_sys::Oid) -> Owner {
    let known = OWNERS.with_borrow(|owners| owners.iter().find(|o| o.0 == function).copied());
    known.map(|(_, owner)| owner).unwrap_or_else(|| {
        let owner = Owner::current();
        OWNERS.with_borrow_mut(|owners| {
            owners.retain(|&(_, other)| other == owner);
            owners.push((function, owner));
        });
        owner
    })
}

/// Records the iterations of one call of a probe.
pub struct Recorder {
    subject: Subject,
    /// Its position in `OPEN`, good as long as `CHANGES` has this value.
    found: Option<(usize, u64)>,
}

impl Recorder {
    pub fn new(subject: Subject) -> Self {
        Self { subject, found: None }
    }

    /// Counts one iteration that took `elapsed`, and samples memory if that is due.
    #[inline]
    pub fn add(&mut self, elapsed: Duration) {
        OPEN.with_borrow_mut(|open| {
            let position = match self.found {
                Some((at, changes)) if changes == CHANGES.get() && open[at].place.is_current() => {
                    at
                }
                _ => self.find(open),
            };
            if let Place::Claimed { record, iterations, next_sample, .. } =
                &mut open[position].place
            {
                record.add(elapsed.as_nanos() as u64);
                *iterations += 1;
                if iterations == next_sample {
                    *next_sample = record.memory.sample();
                }
            }
        });
    }

    fn find(&mut self, open: &mut Vec<Open>) -> usize {
        let usable = open.iter().rposition(|o| o.subject == self.subject && o.place.is_current());
        let position = usable.unwrap_or_else(|| reopen(open, &self.subject));
        self.found = Some((position, CHANGES.get()));
        position
    }
}

/// Claims a record for `subject`, and returns its position in `open`.
#[cold]
fn reopen(open: &mut Vec<Open>, subject: &Subject) -> usize {
    CHANGES.set(CHANGES.get() + 1);
    let pool = Pool::get_or_create();
    let counted = open.iter().any(|o| o.subject == *subject && o.place.is_refused());
    let stale = |o: &mut Open| o.subject == *subject || o.place.is_discarded();
    open.extract_if(.., stale).for_each(Open::release);
    if open.len() == OPEN_LIMIT {
        open.remove(0).release();
    }
    let claimed = pool.and_then(|pool| {
        let index = pool.claim(subject);
        if index.is_none() && !counted {
            pool.count_dropped(subject.owner);
        }
        index.map(|i| Place::Claimed {
            index: i,
            record: pool.record(i),
            iterations: 0,
            next_sample: 1,
        })
    });
    let place = claimed.unwrap_or_else(|| Place::Refused { at: Instant::now() });
    open.push(Open { subject: *subject, place });
    open.len() - 1
}

/// Ends all of this backend's records. It runs as the backend exits.
pub fn release_all() {
    CHANGES.set(CHANGES.get() + 1);
    // A FATAL error inside `add` leaves the list borrowed; its records then stay active.
    let open = OPEN.with(|open| open.try_borrow_mut().map(|mut open| std::mem::take(&mut *open)));
    open.unwrap_or_default().into_iter().for_each(Open::release);
}

impl Place {
    fn is_current(&self) -> bool {
        match self {
            Self::Claimed { .. } => !self.is_discarded(),
            Self::Refused { at } => at.elapsed() < RETRY_AFTER,
        }
    }

    fn is_discarded(&self) -> bool {
        matches!(self, Self::Claimed { record, .. } if record.discarded.load(Relaxed))
    }

    fn is_refused(&self) -> bool {
        matches!(self, Self::Refused { .. })
    }
}

impl Open {
    fn release(self) {
        if let (Place::Claimed { index, .. }, Some(pool)) = (self.place, Pool::existing()) {
            pool.release(index);
        }
    }
}
