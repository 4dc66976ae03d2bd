//! The few SPI calls that the probes need.
//!
//! pgrx's own wrapper assigns a transaction id and keeps every result until the end of the call,
//! which would change what is measured. After an error, the abort closes whatever is open here.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use pgrx::PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED;
use pgrx::pg_sys;

use crate::compat;
use crate::error::raise;

/// Proof that SPI is connected.
pub struct Spi(());

/// A prepared statement.
pub struct Plan<'spi>(pg_sys::SPIPlanPtr, PhantomData<&'spi Spi>);

pub fn connected(body: impl FnOnce(&Spi)) {
    // SAFETY: probes run inside a transaction, and the two calls are paired.
    unsafe {
        pg_sys::SPI_connect();
        body(&Spi(()));
        pg_sys::SPI_finish();
    }
}

/// Runs `body` `times` times and commits after each. The caller must be a non-atomic CALL.
pub fn in_transactions(times: i64, mut body: impl FnMut()) {
    // SAFETY: SPI_commit itself refuses an atomic context, and no snapshot is held across it.
    unsafe {
        pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32);
        for _ in 0..times {
            pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
            body();
            pg_sys::PopActiveSnapshot();
            pg_sys::SPI_commit();
            pg_sys::SPI_start_transaction();
        }
        pg_sys::SPI_finish();
    }
}

fn check(code: i32) {
    if code < 0 {
        // SAFETY: it returns a string for every code.
        let name = unsafe { CStr::from_ptr(pg_sys::SPI_result_code_string(code)) };
        raise(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            format!("this statement cannot run inside a probe ({})", name.to_string_lossy()),
            "Time transaction control and COPY to or from the client with benchprobe run --script.",
        );
    }
}

impl Spi {
    /// Parses and runs a statement that returns no rows.
    pub fn parse_and_run(&self, sql: &CStr) {
        // SAFETY: SPI is connected.
        check(unsafe { pg_sys::SPI_execute(sql.as_ptr(), true, 0) });
    }

    /// Prepares a statement as a client's would be, so that it may run in parallel.
    pub fn prepare(&self, sql: &CStr) -> Plan<'_> {
        self.prepare_with(sql, pg_sys::CURSOR_OPT_PARALLEL_OK)
    }

    /// Prepares a query for [`Plan::run_with_jit_counters`].
    pub fn prepare_cursor(&self, sql: &CStr) -> Plan<'_> {
        self.prepare_with(sql, pg_sys::CURSOR_OPT_NO_SCROLL)
    }

    fn prepare_with(&self, sql: &CStr, options: u32) -> Plan<'_> {
        // SAFETY: SPI is connected.
        unsafe {
            let plan = pg_sys::SPI_prepare_cursor(sql.as_ptr(), 0, null_mut(), options as i32);
            // Only a kept plan is made anew after DDL, which the measured statement may run.
            check(pg_sys::SPI_keepplan(plan));
            Plan(plan, PhantomData)
        }
    }
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        // SAFETY: a kept plan is valid until this call. Whatever still runs it holds its own count.
        unsafe { pg_sys::SPI_freeplan(self.0) };
    }
}

impl Plan<'_> {
    pub fn run(&self) {
        // SAFETY: the plan's connection is open.
        check(unsafe { compat::execute_discarding(self.0) });
    }

    /// Runs a query to its end, and returns what the JIT compiler did for it.
    pub fn run_with_jit_counters(&self) -> Option<pg_sys::JitInstrumentation> {
        // SAFETY: the portal of a single SELECT keeps its executor state until it is closed.
        unsafe {
            let portal = pg_sys::SPI_cursor_open(null(), self.0, null_mut(), null(), true);
            pg_sys::SPI_cursor_move(portal, true, i64::MAX);
            let jit = (*(*(*portal).queryDesc).estate).es_jit.as_ref().map(|jit| jit.instr);
            pg_sys::SPI_cursor_close(portal);
            jit
        }
    }
}
