//! Sums up a result as its rows come, in constant memory. A value counts as the text that a client
//! would get.

use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};

use pgrx::prelude::*;

/// What a statement promises about the order of its rows.
#[derive(Default)]
pub struct Order {
    /// The leading keys of ORDER BY that are in the result, from 0.
    pub columns: Vec<usize>,
    pub has_hidden_keys: bool,
    pub has_limit: bool,
    pub has_offset: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Digest {
    /// It is a statement that returns rows, even if there were none.
    pub has_result: bool,
    /// Rows returned, or else changed.
    pub count: u64,
    /// Of the rows in any order,
    pub rows: u64,
    /// the same without the last digits of floating-point numbers,
    pub rounded: u64,
    /// and that without the rows that tie where LIMIT or OFFSET cuts the result.
    pub inner: u64,
    /// Of the sort keys in their order, which ties do not change.
    pub keys: u64,
    pub sequence: u64,
}

#[repr(C)]
pub struct Receiver<'a> {
    /// First, so that PostgreSQL's pointer to it is also one to the whole.
    dest: pg_sys::DestReceiver,
    order: &'a Order,
    /// Each column's type and output function.
    columns: Vec<(pg_sys::Oid, pg_sys::Oid)>,
    scratch: pg_sys::MemoryContext,
    digest: Digest,
    /// The key of the latest rows, and their sum so far.
    tie: Option<(u64, u64)>,
    is_first_tie: bool,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A sum of floats depends on the order of its terms, and so on the plan.
fn rounded(kind: pg_sys::Oid, text: &CStr) -> Option<String> {
    let digits = match kind {
        pg_sys::FLOAT4OID => 2,
        pg_sys::FLOAT8OID => 7,
        _ => return None,
    };
    Some(format!("{:.digits$e}", text.to_str().ok()?.parse::<f64>().ok()?))
}

impl<'a> Receiver<'a> {
    pub fn new(order: &'a Order) -> Self {
        // SAFETY: the name is a constant. The context goes with its parent, the subtransaction's.
        let scratch = unsafe {
            let (parent, name) = (pg_sys::CurrentMemoryContext, c"benchprobe row".as_ptr());
            pg_sys::AllocSetContextCreateInternal(parent, name, 0, 8 << 10, 8 << 20)
        };
        Self {
            dest: pg_sys::DestReceiver {
                receiveSlot: Some(receive),
                rStartup: Some(start),
                rShutdown: Some(ignore),
                rDestroy: Some(ignore),
                mydest: pg_sys::CommandDest::DestNone,
            },
            order,
            columns: Vec::new(),
            scratch,
            digest: Digest::default(),
            tie: None,
            is_first_tie: true,
        }
    }

    pub fn as_dest(&mut self) -> *mut pg_sys::DestReceiver {
        (&raw mut *self).cast()
    }

    /// `cells` has the hash of each value, exact and rounded.
    fn add(&mut self, cells: Vec<(u64, u64)>) {
        let (exact, rounded): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
        let key = hash(Vec::from_iter(self.order.columns.iter().map(|&at| rounded.get(at))));
        let (exact, rounded) = (hash(exact), hash(rounded));
        if self.tie.is_some_and(|(last, _)| last != key) {
            self.end_tie();
        }
        let (_, sum) = self.tie.get_or_insert((key, 0));
        *sum = sum.wrapping_add(rounded);
        let digest = &mut self.digest;
        digest.count += 1;
        digest.rows = digest.rows.wrapping_add(exact);
        digest.rounded = digest.rounded.wrapping_add(rounded);
        digest.keys = hash((digest.keys, key));
        digest.sequence = hash((digest.sequence, exact));
    }

    fn end_tie(&mut self) {
        let is_cut = std::mem::take(&mut self.is_first_tie) && self.order.has_offset;
        if let Some((_, sum)) = self.tie.take().filter(|_| !is_cut) {
            self.digest.inner = self.digest.inner.wrapping_add(sum);
        }
    }

    pub fn finish(mut self, changed: u64) -> Digest {
        if !self.order.has_limit {
            self.end_tie();
        }
        if self.digest.has_result { self.digest } else { Digest { count: changed, ..self.digest } }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn start(
    dest: *mut pg_sys::DestReceiver,
    _command: i32,
    row: pg_sys::TupleDesc,
) {
    // SAFETY: `dest` came from `as_dest`, and `row` describes the rows to come.
    unsafe {
        let receiver = &mut *dest.cast::<Receiver>();
        receiver.digest.has_result = true;
        receiver.columns = Vec::from_iter((1..=(*row).natts).map(|column| {
            let (kind, mut output) = (pg_sys::SPI_gettypeid(row, column), pg_sys::InvalidOid);
            pg_sys::getTypeOutputInfo(kind, &mut output, &mut false);
            (kind, output)
        }));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(
    slot: *mut pg_sys::TupleTableSlot,
    dest: *mut pg_sys::DestReceiver,
) -> bool {
    // SAFETY: `dest` came from `as_dest`, and the slot has the columns that `start` was given.
    unsafe {
        let receiver = &mut *dest.cast::<Receiver>();
        if ((*slot).tts_nvalid as usize) < receiver.columns.len() {
            pg_sys::slot_getsomeattrs_int(slot, receiver.columns.len() as i32);
        }
        let before = pg_sys::MemoryContextSwitchTo(receiver.scratch);
        let cells = receiver.columns.iter().enumerate().map(|(at, &(kind, output))| {
            let text = (!*(*slot).tts_isnull.add(at)).then(|| {
                CStr::from_ptr(pg_sys::OidOutputFunctionCall(output, *(*slot).tts_values.add(at)))
            });
            let exact = hash(text);
            (exact, text.and_then(|text| rounded(kind, text)).map_or(exact, hash))
        });
        receiver.add(cells.collect());
        pg_sys::MemoryContextSwitchTo(before);
        pg_sys::MemoryContextReset(receiver.scratch);
    }
    true
}

extern "C-unwind" fn ignore(_: *mut pg_sys::DestReceiver) {}
