//! The probes: small pieces of work that time themselves, one record a backend.

use std::time::Instant;

use pgrx::PgSqlErrorCode::*;
use pgrx::prelude::*;

use crate::error::{count, raise, required};
use crate::record::label::{Label, Padded};
use crate::record::pool::{Owner, Subject};
use crate::record::recorder;

mod jit;
mod settings;
mod spi;
mod statement;
pub mod wording;

const MAX_ITERATIONS: i64 = 1_000_000_000;

/// One call of a probe: whose it is, and how many iterations it asks for.
#[derive(Clone, Copy)]
struct Call {
    owner: Owner,
    iterations: i64,
    author: pg_sys::Oid,
}

impl Call {
    fn new(fcinfo: pg_sys::FunctionCallInfo, iterations: Option<i64>) -> Self {
        let iterations = count(iterations, "iterations", 0, MAX_ITERATIONS);
        // SAFETY: the function manager passes a valid call, and SQL calls have an `flinfo`.
        let function = unsafe { (*(*fcinfo).flinfo).fn_oid };
        Self { owner: recorder::owner_of(function), iterations, author: pg_sys::InvalidOid }
    }

    /// Times each iteration of `work`. Recording and sampling fall between the timed spans.
    fn repeat(self, probe: &str, detail: Label, mut work: impl FnMut()) {
        let Self { owner, author, .. } = self;
        let subject = Subject { owner, probe: Padded::new(probe.as_bytes()), author, detail };
        let mut recorder = recorder::Recorder::new(subject);
        for _ in 0..self.iterations {
            check_for_interrupts!();
            let start = Instant::now();
            work();
            recorder.add(start.elapsed());
        }
    }

    fn empty(self) {
        spi::connected(|spi| self.repeat("empty", Label::EMPTY, || spi.parse_and_run(c";")));
    }

    fn txid(self) -> Option<i64> {
        let mut id = None;
        // SAFETY: these two calls are the body of txid_current(), and a transaction is open.
        self.repeat("txid", Label::EMPTY, || unsafe {
            pg_sys::PreventCommandDuringRecovery(c"benchprobe.txid()".as_ptr());
            id = Some(pg_sys::GetTopFullTransactionId().value as i64);
        });
        id
    }
}

#[pg_extern]
fn empty(iterations: default!(Option<i64>, 1), fcinfo: pg_sys::FunctionCallInfo) -> i64 {
    let call = Call::new(fcinfo, iterations);
    call.empty();
    call.iterations
}

// Two functions rather than a default argument, which the parser would expand at every call.
#[pg_extern]
fn txid(fcinfo: pg_sys::FunctionCallInfo) -> Option<i64> {
    Call::new(fcinfo, Some(1)).txid()
}

#[pg_extern(name = "txid")]
fn txid_repeated(iterations: Option<i64>, fcinfo: pg_sys::FunctionCallInfo) -> Option<i64> {
    Call::new(fcinfo, iterations).txid()
}

#[pg_extern]
fn jit(
    iterations: default!(Option<i64>, 1),
    rows: default!(Option<i64>, 10),
    fcinfo: pg_sys::FunctionCallInfo,
) -> i64 {
    let call = Call::new(fcinfo, iterations);
    jit::measure(call, count(rows, "rows", 1, jit::FIXTURE_ROWS));
    call.iterations
}

/// The text is taken as bytes, because the server's encoding need not be UTF-8.
#[pg_extern(sql = "
    CREATE FUNCTION statement(sql text, iterations bigint DEFAULT 1) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', '@FUNCTION_NAME@';")]
fn statement(sql: Option<&[u8]>, iterations: Option<i64>, fcinfo: pg_sys::FunctionCallInfo) -> i64 {
    let sql = required(sql, "the statement", "Give the SQL to time, such as 'SELECT 1'.");
    let call = Call::new(fcinfo, iterations);
    statement::measure(call, sql);
    call.iterations
}

#[pg_extern(sql = "
    CREATE PROCEDURE run(probe text, iterations bigint DEFAULT 1)
    LANGUAGE c AS 'MODULE_PATHNAME', '@FUNCTION_NAME@';")]
fn run(probe: Option<&[u8]>, iterations: Option<i64>, fcinfo: pg_sys::FunctionCallInfo) {
    const PROBES: &str = "The probes are 'empty', 'txid' and 'jit'.";
    let probe: fn(Call) = match required(probe, "the probe", PROBES) {
        b"empty" => Call::empty,
        b"txid" => |call| _ = call.txid(),
        b"jit" => |call| jit::measure(call, jit::DEFAULT_ROWS),
        other => {
            let message = format!("unknown probe \"{}\"", Label::new(other).text());
            raise(ERRCODE_INVALID_PARAMETER_VALUE, message, PROBES)
        }
    };
    let call = Call::new(fcinfo, iterations);
    // SAFETY: the node's tag is checked before it is read as a CallContext.
    let may_commit = unsafe {
        let context = (*fcinfo).context;
        pgrx::is_a(context, pg_sys::NodeTag::T_CallContext)
            && !(*context.cast::<pg_sys::CallContext>()).atomic
    };
    if !may_commit {
        raise(
            ERRCODE_ACTIVE_SQL_TRANSACTION,
            "benchprobe.run() cannot run inside a transaction block",
            "It commits after each iteration. Send the CALL on its own, outside BEGIN.",
        );
    }
    spi::in_transactions(call.iterations, || probe(Call { iterations: 1, ..call }));
}
