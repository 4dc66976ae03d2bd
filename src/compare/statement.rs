//! Parses, plans and runs one statement as a client's would be. SPI would keep its plan, and on
//! PostgreSQL 13 all of its rows.
//!
//! The callers have opened a subtransaction, whose rollback frees what is allocated here.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::PgSqlErrorCode::{ERRCODE_FEATURE_NOT_SUPPORTED, ERRCODE_INVALID_PARAMETER_VALUE};
use pgrx::pg_sys::{self, NodeTag::*};

use super::digest::Order;
use crate::compat;
use crate::error::raise;

/// # Safety
/// `list` must be null, or a list of pointers to `T` that outlives the result.
unsafe fn members<T>(list: *mut pg_sys::List) -> impl Iterator<Item = *mut T> {
    // SAFETY: by this function's contract.
    unsafe {
        let length = list.as_ref().map_or(0, |list| list.length as usize);
        (0..length).map(move |index| (*(*list).elements.add(index)).ptr_value.cast())
    }
}

fn parse(sql: &CStr) -> *mut pg_sys::RawStmt {
    // SAFETY: the parser returns a list of RawStmt.
    let mut statements = unsafe { members(pg_sys::pg_parse_query(sql.as_ptr())) };
    match (statements.next(), statements.next()) {
        (Some(only), None) => only,
        _ => raise(
            ERRCODE_INVALID_PARAMETER_VALUE,
            "each side of a comparison must be one statement",
            "Put several into a function or a DO block.",
        ),
    }
}

/// Only what a rollback undoes, and what sends nothing to the client, may be compared.
pub fn check(sql: &CStr) {
    // SAFETY: a RawStmt has a node.
    match unsafe { (*(*parse(sql)).stmt).type_ } {
        T_SelectStmt | T_InsertStmt | T_UpdateStmt | T_DeleteStmt | T_ExecuteStmt | T_CallStmt
        | T_DoStmt | T_IndexStmt | T_CreateTableAsStmt | T_RefreshMatViewStmt => {}
        tag if compat::is_merge(tag) => {}
        _ => raise(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            "this kind of statement cannot be compared inside a transaction",
            "Give a query, INSERT, UPDATE, DELETE, MERGE, EXECUTE, CALL, DO, CREATE INDEX, CREATE TABLE AS or REFRESH. Compare others with benchprobe run --script.",
        ),
    }
}

/// What the statement promises about the order of its rows.
pub fn order(sql: &CStr) -> Order {
    // SAFETY: the lists have members of these types, and each sort clause has a target.
    unsafe {
        let mut queries = members::<pg_sys::Query>(compat::analyze(parse(sql), sql)).map(|q| &*q);
        let Some(query) = queries.find(|query| query.canSetTag) else { return Order::default() };
        let keys = Vec::from_iter(
            members(query.sortClause)
                .map(|clause| &*pg_sys::get_sortgroupclause_tle(clause, query.targetList)),
        );
        let shown = keys.iter().take_while(|key| !key.resjunk);
        Order {
            columns: shown.map(|key| key.resno as usize - 1).collect(),
            has_hidden_keys: keys.iter().any(|key| key.resjunk),
            has_limit: !query.limitCount.is_null(),
            has_offset: !query.limitOffset.is_null(),
        }
    }
}

/// Returns how many rows it returned or changed.
///
/// # Safety
/// `dest` must be a valid receiver, and a snapshot must be active.
pub unsafe fn run(sql: &CStr, dest: *mut pg_sys::DestReceiver) -> u64 {
    let mut count = 0;
    // SAFETY: this is the sequence of calls by which PostgreSQL runs an extension's script.
    unsafe {
        let options = pg_sys::CURSOR_OPT_PARALLEL_OK as i32;
        let queries = compat::analyze(parse(sql), sql);
        let plans = pg_sys::pg_plan_queries(queries, sql.as_ptr(), options, null_mut());
        for plan in members::<pg_sys::PlannedStmt>(plans) {
            pg_sys::CommandCounterIncrement();
            pg_sys::PushCopiedSnapshot(pg_sys::GetActiveSnapshot());
            pg_sys::UpdateActiveSnapshotCommandId();
            // What a rule adds is no part of the result.
            let is_main = (*plan).canSetTag;
            let dest = if is_main { dest } else { pg_sys::None_Receiver };
            let processed = if (*plan).utilityStmt.is_null() {
                let (snapshot, none) = (pg_sys::GetActiveSnapshot(), null_mut());
                let text = sql.as_ptr();
                let query = pg_sys::CreateQueryDesc(
                    plan,
                    text,
                    snapshot,
                    none,
                    dest,
                    null_mut(),
                    null_mut(),
                    0,
                );
                pg_sys::ExecutorStart(query, 0);
                compat::run_to_end(query);
                pg_sys::ExecutorFinish(query);
                let processed = (*(*query).estate).es_processed;
                pg_sys::ExecutorEnd(query);
                pg_sys::FreeQueryDesc(query);
                processed
            } else {
                compat::run_utility(plan, sql, dest)
            };
            count += if is_main { processed } else { 0 };
            pg_sys::PopActiveSnapshot();
        }
    }
    count
}
