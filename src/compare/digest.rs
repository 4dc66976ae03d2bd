//! Sums up a result as its rows come, in constant memory. A value counts as the text that a client
//! would get.

use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};

use benchprobe_answers::rows::{self, Rows};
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

pub struct Digest {
    /// It is a statement that returns rows, even if there were none.
    pub has_result: bool,
    /// Rows returned, or else changed.
    pub count: u64,
    /// Of the rows in any order,
    pub rows: u64,
    /// and the same in a form that allows for the last digits of floating-point numbers.
    pub roughly: Rows,
    /// Without those numbers, and without the rows that tie where LIMIT or OFFSET cuts the result.
    pub inner: u64,
    /// Of the sort keys in their order, which ties do not change,
    pub keys: u64,
    /// and the same up to the first floating-point key, whose last digits may make or break a tie.
    pub steady_keys: u64,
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
fn is_float(kind: pg_sys::Oid) -> bool {
    [pg_sys::FLOAT4OID, pg_sys::FLOAT8OID].contains(&kind)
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
            digest: Digest {
                has_result: false,
                count: 0,
                rows: 0,
                roughly: Rows::new(0, rows::Order::Ignored),
                inner: 0,
                keys: 0,
                steady_keys: 0,
                sequence: 0,
            },
            tie: None,
            is_first_tie: true,
        }
    }

    pub fn as_dest(&mut self) -> *mut pg_sys::DestReceiver {
        (&raw mut *self).cast()
    }

    fn add(&mut self, values: &[Option<&[u8]>]) {
        let kinds = || self.columns.iter().map(|column| column.0);
        self.digest.roughly.add(kinds().map(u32::from).zip(values.iter().copied()));
        let steady =
            Vec::from_iter(kinds().zip(values).map(|(kind, v)| (!is_float(kind)).then_some(v)));
        let keys = self.order.columns.iter();
        let key = hash(Vec::from_iter(keys.clone().map(|&at| values.get(at))));
        let steady_key = hash(Vec::from_iter(keys.map_while(|&at| *steady.get(at)?)));
        let (exact, steady) = (hash(values), hash(steady));
        if self.tie.is_some_and(|(last, _)| last != steady_key) {
            self.end_tie();
        }
        let (_, sum) = self.tie.get_or_insert((steady_key, 0));
        *sum = sum.wrapping_add(steady);
        let digest = &mut self.digest;
        digest.count += 1;
        digest.rows = digest.rows.wrapping_add(exact);
        digest.keys = hash((digest.keys, key));
        digest.steady_keys = hash((digest.steady_keys, steady_key));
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
        let values = receiver.columns.iter().enumerate().map(|(at, &(_, output))| {
            (!*(*slot).tts_isnull.add(at)).then(|| {
                let text = pg_sys::OidOutputFunctionCall(output, *(*slot).tts_values.add(at));
                CStr::from_ptr(text).to_bytes()
            })
        });
        receiver.add(&Vec::from_iter(values));
        pg_sys::MemoryContextSwitchTo(before);
        pg_sys::MemoryContextReset(receiver.scratch);
    }
    true
}

extern "C-unwind" fn ignore(_: *mut pg_sys::DestReceiver) {}
