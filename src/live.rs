//! Shared memory and `/proc` as SQL sees them. `schema/probes.sql` builds the public objects on these.
// pgrx reads a function's columns from its signature, so those types cannot be given names.
#![allow(clippy::type_complexity)]

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::{cell::Cell, rc::Rc};

use benchprobe_host::environment;
use benchprobe_host::memory::Memory;
use pgrx::JsonB;
use pgrx::callbacks::*;
use pgrx::prelude::*;

use crate::record::Record;
use crate::record::pool::{Entry, Owner, Pool, State};
use crate::rights;

/// Copies something from each of this installation's records, locking for one record at a time.
fn each_record<T>(copy: impl Fn(usize, &Entry, &Record) -> T) -> impl Iterator<Item = T> {
    let (pool, owner) = (Pool::existing(), Owner::current());
    (0..pool.map_or(0, Pool::capacity))
        .filter_map(move |index| pool?.inspect(index, owner, |e, record| copy(index, e, record)))
}

fn timestamp(value: pg_sys::TimestampTz) -> Option<TimestampWithTimeZone> {
    value.try_into().ok()
}

#[pg_extern]
fn _live_timing() -> TableIterator<
    'static,
    (
        name!(pid, i32),
        name!(began_at, Option<TimestampWithTimeZone>),
        name!(backend_start, Option<TimestampWithTimeZone>),
        name!(probe, String),
        name!(detail, String),
        name!(iterations, i64),
        name!(total_ns, i64),
        name!(max_ns, i64),
        name!(bucket_ns, Vec<i64>),
        name!(bucket_count, Vec<i64>),
    ),
> {
    rights::require_reading(&[c"timing", c"summary", c"backend_timing", c"_live_backend_timing"]);
    let copies = each_record(|_, entry, record| (*entry, record.timing()));
    TableIterator::new(copies.filter(|(_, t)| !t.histogram.is_empty()).map(|(entry, timing)| {
        let (values, counts): (Vec<_>, Vec<_>) =
            timing.histogram.iter().map(|&(ns, count)| (ns as i64, count as i64)).unzip();
        (
            entry.pid,
            timestamp(entry.began_at),
            timestamp(entry.backend_start),
            entry.subject.probe.text(),
            match entry.subject.author {
                pg_sys::InvalidOid => entry.subject.detail.text(),
                author if rights::may_see_statements_of(author) => entry.subject.detail.text(),
                _ => entry.subject.detail.hash(),
            },
            counts.iter().sum(),
            timing.total_ns as i64,
            timing.max_ns as i64,
            values,
            counts,
        )
    }))
}

/// `flush()` writes to a table that others read, so of these it keeps only the hash.
#[pg_extern]
fn _others_statements()
-> TableIterator<'static, (name!(began_at, Option<TimestampWithTimeZone>), name!(hash, String))> {
    rights::require_flushing();
    // SAFETY: it reads a variable.
    let own = [pg_sys::InvalidOid, unsafe { pg_sys::GetUserId() }];
    let others =
        each_record(|_, entry, _| *entry).filter(move |e| !own.contains(&e.subject.author));
    TableIterator::new(others.map(|entry| (timestamp(entry.began_at), entry.subject.detail.hash())))
}

#[pg_extern]
fn _live_memory() -> TableIterator<
    'static,
    (
        name!(pid, i32),
        name!(began_at, Option<TimestampWithTimeZone>),
        name!(probe, String),
        name!(iteration, i64),
        name!(sampled_at, Option<TimestampWithTimeZone>),
        name!(rss_anon_bytes, Option<i64>),
        name!(swap_bytes, Option<i64>),
        name!(rss_bytes, Option<i64>),
        name!(context_bytes, i64),
        name!(contexts, JsonB),
    ),
> {
    rights::require_reading(&[c"memory", c"summary", c"memory_sample"]);
    let copies = each_record(|_, entry, record| (*entry, record.memory.read()));
    TableIterator::new(copies.flat_map(|(entry, samples)| {
        samples.into_iter().map(move |sample| {
            (
                entry.pid,
                timestamp(entry.began_at),
                entry.subject.probe.text(),
                sample.iteration as i64,
                timestamp(sample.taken_at),
                sample.process.map(|memory| memory.rss_anon as i64),
                sample.process.map(|memory| memory.swap as i64),
                sample.process.map(|memory| memory.rss as i64),
                sample.context_bytes as i64,
                JsonB(sample.contexts.into_iter().collect()),
            )
        })
    }))
}

fn is_server_process(pid: i32) -> bool {
    // SAFETY: both take their own locks, and the results are only compared with null.
    unsafe {
        !pg_sys::BackendPidGetProc(pid).is_null() || !pg_sys::AuxiliaryPidGetProc(pid).is_null()
    }
}

#[pg_extern]
fn _has_loaded_jit(pid: i32) -> Option<bool> {
    is_server_process(pid).then(|| benchprobe_host::process::has_loaded(pid, "llvmjit")).flatten()
}

#[pg_extern]
fn _process_memory(
    pid: i32,
) -> TableIterator<
    'static,
    (name!(rss_anon_bytes, i64), name!(swap_bytes, i64), name!(rss_bytes, i64)),
> {
    let memory = is_server_process(pid).then(|| Memory::of(pid)).flatten();
    TableIterator::new(memory.map(|m| (m.rss_anon as i64, m.swap as i64, m.rss as i64)))
}

/// The server's machine. A backend's working directory is the data directory.
#[pg_extern]
fn _host() -> JsonB {
    let mut facts = environment::describe(&environment::Here, std::process::id() as i32);
    facts.extend(environment::disk(Path::new(".")));
    JsonB(facts.into_iter().collect())
}

#[pg_extern]
fn _pool_losses() -> TableIterator<'static, (name!(evicted, i64), name!(dropped, i64))> {
    rights::require_reading(&[c"losses"]);
    let (evicted, dropped) = Pool::existing().map_or((0, 0), |pool| pool.losses(Owner::current()));
    TableIterator::once((evicted as i64, dropped as i64))
}

#[pg_extern]
fn _discard_records() {
    rights::require_resetting();
    if let Some(pool) = Pool::existing() {
        pool.discard(Owner::current());
    }
}

/// Arranges that the records which have ended by now count as saved if this transaction commits.
/// After any rollback to a savepoint they do not, which at worst overstates the evictions.
#[pg_extern]
fn _save_on_commit() {
    rights::require_flushing();
    let ended =
        |index, e: &Entry, _: &Record| (e.state == State::Ended).then_some((index, e.began_at));
    let ended: Vec<_> = each_record(ended).flatten().collect();
    if ended.is_empty() {
        return;
    }
    let intact = Rc::new(Cell::new(true));
    let (spoil, check) = (AssertUnwindSafe(intact.clone()), AssertUnwindSafe(intact));
    register_subxact_callback(PgSubXactCallbackEvent::AbortSub, move |_, _| spoil.set(false));
    register_xact_callback(PgXactCallbackEvent::Commit, move || {
        if let Some(pool) = Pool::existing().filter(|_| check.get()) {
            pool.mark_saved(&ended);
        }
    });
}
