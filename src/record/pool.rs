//! The bounded pool of records, in one pinned dynamic shared memory segment.
//!
//! Main shared memory cannot be reserved without preloading, but it has a little slack. A few bytes
//! of that hold the pool's lock and the segment's handle.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use pgrx::pg_sys::{self, LWLockMode};
use pgrx::prelude::*;

use super::Record;
use super::label::{Label, Padded};
use crate::compat;
use crate::error::raise;

/// The version of everything that is in shared memory. Raise it with any change to those types.
const LAYOUT: u32 = 0;
const _: () = assert!(
    size_of::<Entry>() == 128 && size_of::<Header>() == 1544 && size_of::<Record>() == 14768,
    "shared memory has changed: raise LAYOUT, and then correct these sizes"
);

static MAX_RECORDS: GucSetting<i32> = GucSetting::<i32>::new(0);
/// By default the pool has a record for each possible backend, and this many more.
const SPARE_RECORDS: usize = 1024;
/// Keeps the default pool inside the 64 MB of /dev/shm that containers often have.
const DEFAULT_LIMIT: usize = 3072;

pub fn define_settings() {
    GucRegistry::define_int_guc(
        c"benchprobe.max_records",
        c"Sets how many probe records shared memory holds.",
        c"0 sizes the pool from max_connections. It is read at the first probe after a restart.",
        &MAX_RECORDS,
        0,
        65536,
        GucContext::Sighup,
        GucFlags::default(),
    );
}

/// One installation of the extension. Its records are invisible to every other.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Owner {
    database: pg_sys::Oid,
    extension: pg_sys::Oid,
}

impl Owner {
    /// Looks the installation up in the catalog.
    pub fn current() -> Self {
        // SAFETY: SQL functions run inside a transaction.
        unsafe {
            let extension = pg_sys::get_extension_oid(c"benchprobe".as_ptr(), true);
            Self { database: pg_sys::MyDatabaseId, extension }
        }
    }
}

/// What a record measures. Iterations with equal subjects may share a histogram.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Subject {
    pub owner: Owner,
    pub probe: Padded<44>,
    /// Whose statement `detail` shows, if anyone's. 0.1.0 has the zeros that pad `probe` here.
    pub author: pg_sys::Oid,
    pub detail: Label,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum State {
    // In the order in which a claim prefers them.
    Free = 0,
    /// Ended, and in the tables.
    Saved,
    Ended,
    Active,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Entry {
    pub state: State,
    pub pid: i32,
    pub backend_start: pg_sys::TimestampTz,
    /// When it was claimed. No two claims have the same value.
    pub began_at: pg_sys::TimestampTz,
    pub subject: Subject,
}

/// The measurements that an installation lost to a full pool.
#[derive(Clone, Copy)]
#[repr(C)]
struct Losses {
    owner: Owner,
    evicted: u64,
    dropped: u64,
}

/// The part in main shared memory. It is the same in every layout.
#[repr(C)]
struct Anchor {
    lock: pg_sys::LWLock,
    handle: pg_sys::dsm_handle,
    /// That of the module which made the segment.
    layout: u32,
    /// 0 until the segment exists.
    capacity: usize,
}

/// The segment is a `Header`, then the entries, then the records.
#[repr(C)]
struct Header {
    last_claim: pg_sys::TimestampTz,
    losses: [Losses; 64],
}

/// This backend's mapping of the pool, which lasts until it exits.
#[derive(Clone, Copy)]
pub struct Pool {
    anchor: *mut Anchor,
    header: *mut Header,
    capacity: usize,
}

thread_local! {
    static MAPPED: Cell<Option<Pool>> = const { Cell::new(None) };
}

/// Runs `body` under a lock. On an error, the transaction's abort releases it.
fn locked<T>(lock: *mut pg_sys::LWLock, mode: LWLockMode::Type, body: impl FnOnce() -> T) -> T {
    // SAFETY: the callers pass initialised locks in main shared memory.
    unsafe { pg_sys::LWLockAcquire(lock, mode) };
    let result = body();
    // SAFETY: it was acquired above.
    unsafe { pg_sys::LWLockRelease(lock) };
    result
}

fn anchor() -> *mut Anchor {
    // SAFETY: the first caller initialises the struct, under the lock that exists for this.
    locked(compat::addin_shmem_init_lock(), LWLockMode::LW_EXCLUSIVE, || unsafe {
        let mut found = false;
        let name = c"benchprobe pool 1".as_ptr();
        let anchor =
            pg_sys::ShmemInitStruct(name, size_of::<Anchor>(), &mut found).cast::<Anchor>();
        if !found {
            anchor.write_bytes(0, 1);
            pg_sys::LWLockInitialize(&raw mut (*anchor).lock, pg_sys::LWLockNewTrancheId());
        }
        anchor
    })
}

/// The module may have been replaced while the server ran.
fn check_layout(found: u32) {
    if found != LAYOUT {
        raise(
            PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!(
                "another version of benchprobe made the records in shared memory (layout {found}, not {LAYOUT})"
            ),
            "Restart the server. Records that were not flushed are lost; the tables stay.",
        );
    }
}

fn configured_capacity() -> usize {
    match MAX_RECORDS.get() {
        // SAFETY: it is constant after start-up.
        0 => (unsafe { pg_sys::MaxBackends } as usize + SPARE_RECORDS).min(DEFAULT_LIMIT),
        records => records as usize,
    }
}

#[pg_guard]
extern "C-unwind" fn on_detach(_segment: *mut pg_sys::dsm_segment, _argument: pg_sys::Datum) {
    super::recorder::release_all();
    MAPPED.set(None);
}

impl Pool {
    /// The pool, if a probe has made it.
    pub fn existing() -> Option<Self> {
        MAPPED.get().or_else(|| Self::map(false))
    }

    /// The pool, made if need be. Without room in /dev/shm this raises PostgreSQL's own error.
    pub fn get_or_create() -> Option<Self> {
        MAPPED.get().or_else(|| Self::map(true))
    }

    fn map(create: bool) -> Option<Self> {
        let anchor = anchor();
        // SAFETY: the anchor is read and written under its lock, and the segment is large enough
        // for `capacity` entries and records. Pinning keeps it mapped until this backend exits.
        unsafe {
            locked(&raw mut (*anchor).lock, LWLockMode::LW_EXCLUSIVE, || {
                let segment = if (*anchor).capacity > 0 {
                    check_layout((*anchor).layout);
                    pg_sys::dsm_attach((*anchor).handle)
                } else if create {
                    let capacity = configured_capacity();
                    let index = size_of::<Header>() + capacity * size_of::<Entry>();
                    let segment = pg_sys::dsm_create(index + capacity * size_of::<Record>(), 0);
                    // A segment from min_dynamic_shared_memory may hold old bytes. A record is
                    // cleared when it is claimed.
                    pg_sys::dsm_segment_address(segment).cast::<u8>().write_bytes(0, index);
                    pg_sys::dsm_pin_segment(segment);
                    (*anchor).handle = pg_sys::dsm_segment_handle(segment);
                    (*anchor).layout = LAYOUT;
                    (*anchor).capacity = capacity;
                    segment
                } else {
                    std::ptr::null_mut()
                };
                if !segment.is_null() {
                    pg_sys::dsm_pin_mapping(segment);
                    pg_sys::on_dsm_detach(segment, Some(on_detach), pg_sys::Datum::null());
                    let header = pg_sys::dsm_segment_address(segment).cast();
                    MAPPED.set(Some(Self { anchor, header, capacity: (*anchor).capacity }));
                }
            });
        }
        MAPPED.get()
    }

    pub fn capacity(self) -> usize {
        self.capacity
    }

    fn entries(self) -> *mut Entry {
        // SAFETY: the entries follow the header, and all three parts are aligned to 8 bytes.
        unsafe { self.header.add(1).cast() }
    }

    pub(super) fn record(self, index: usize) -> &'static Record {
        assert!(index < self.capacity);
        // SAFETY: the records follow the entries, stay mapped, and consist of atomics.
        unsafe { &*self.entries().add(self.capacity).cast::<Record>().add(index) }
    }

    fn read<T>(self, body: impl FnOnce(&Header, &[Entry]) -> T) -> T {
        // SAFETY: the shared lock keeps writers out.
        unsafe {
            locked(&raw mut (*self.anchor).lock, LWLockMode::LW_SHARED, || {
                body(&*self.header, std::slice::from_raw_parts(self.entries(), self.capacity))
            })
        }
    }

    fn write<T>(self, body: impl FnOnce(&mut Header, &mut [Entry]) -> T) -> T {
        // SAFETY: the exclusive lock keeps everyone else out.
        unsafe {
            locked(&raw mut (*self.anchor).lock, LWLockMode::LW_EXCLUSIVE, || {
                let entries = std::slice::from_raw_parts_mut(self.entries(), self.capacity);
                body(&mut *self.header, entries)
            })
        }
    }

    /// An empty record for this backend: a free one, or else the oldest that has ended.
    pub(super) fn claim(self, subject: &Subject) -> Option<usize> {
        // SAFETY: these read the clock and constants of this process.
        let (now, pid, backend_start) =
            unsafe { (pg_sys::GetCurrentTimestamp(), pg_sys::MyProcPid, pg_sys::MyStartTimestamp) };
        self.write(|header, entries| {
            let candidates = entries.iter_mut().enumerate().filter(|e| e.1.state != State::Active);
            let (index, entry) = candidates.min_by_key(|(_, e)| (e.state, e.began_at))?;
            if entry.state == State::Ended {
                header.losses_of(entry.subject.owner).evicted += 1;
            }
            let began_at = now.max(header.last_claim + 1);
            header.last_claim = began_at;
            *entry =
                Entry { state: State::Active, pid, backend_start, began_at, subject: *subject };
            self.record(index).clear();
            Some(index)
        })
    }

    pub(super) fn count_dropped(self, owner: Owner) {
        self.write(|header, _| header.losses_of(owner).dropped += 1);
    }

    /// Ends this backend's use of a record, which stays readable unless it was discarded.
    pub(super) fn release(self, index: usize) {
        self.write(|_, entries| {
            let discarded = self.record(index).discarded.load(Relaxed);
            entries[index].state = if discarded { State::Free } else { State::Ended };
        });
    }

    /// Applies `copy` to the record at `index`, if that is a visible record of `owner`.
    pub fn inspect<T>(
        self,
        index: usize,
        owner: Owner,
        copy: impl FnOnce(&Entry, &Record) -> T,
    ) -> Option<T> {
        self.read(|_, entries| {
            let (entry, record) = (&entries[index], self.record(index));
            let mine = entry.state != State::Free && entry.subject.owner == owner;
            (mine && !record.discarded.load(Relaxed)).then(|| copy(entry, record))
        })
    }

    /// Notes that records, each given by its index and `began_at`, can go without loss.
    pub fn mark_saved(self, records: &[(usize, pg_sys::TimestampTz)]) {
        self.write(|_, entries| {
            for &(index, began_at) in records {
                let entry = &mut entries[index];
                if entry.state == State::Ended && entry.began_at == began_at {
                    entry.state = State::Saved;
                }
            }
        });
    }

    /// Forgets everything that `owner` recorded or lost.
    pub fn discard(self, owner: Owner) {
        self.write(|header, entries| {
            for (index, entry) in entries.iter_mut().enumerate() {
                match entry.state {
                    _ if entry.subject.owner != owner => {}
                    State::Active => self.record(index).discarded.store(true, Relaxed),
                    _ => entry.state = State::Free,
                }
            }
            for losses in header.losses.iter_mut().filter(|losses| losses.owner == owner) {
                (losses.evicted, losses.dropped) = (0, 0);
            }
        });
    }

    /// How many of `owner`'s records were evicted unflushed, and how many were never made.
    pub fn losses(self, owner: Owner) -> (u64, u64) {
        self.read(|header, _| {
            let losses = header.losses.iter().find(|losses| losses.owner == owner);
            losses.map_or((0, 0), |losses| (losses.evicted, losses.dropped))
        })
    }
}

impl Header {
    /// The counters of `owner`. A newcomer takes the place of whoever has lost least.
    fn losses_of(&mut self, owner: Owner) -> &mut Losses {
        let rank = |losses: &&mut Losses| (losses.owner != owner, losses.evicted + losses.dropped);
        let losses = self.losses.iter_mut().min_by_key(rank).expect("the array is not empty");
        if losses.owner != owner {
            *losses = Losses { owner, evicted: 0, dropped: 0 };
        }
        losses
    }
}
