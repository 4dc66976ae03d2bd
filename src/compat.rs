//! Everything that differs between PostgreSQL 13 and 18.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys;

/// The lock that guards `ShmemInitStruct` for extensions. It is a C macro, which pgrx cannot bind.
pub fn addin_shmem_init_lock() -> *mut pg_sys::LWLock {
    const INDEX: usize = 21;
    // SAFETY: the array is set up before any backend starts, and has this entry in 13 to 18.
    unsafe { &raw mut (*pg_sys::MainLWLockArray.add(INDEX)).lock }
}

/// Whether the JIT compiler spent any time on inlining.
pub fn has_inlined(jit: &pg_sys::JitInstrumentation) -> bool {
    #[cfg(any(feature = "pg13", feature = "pg14", feature = "pg15"))]
    return jit.inlining_counter.tv_sec > 0 || jit.inlining_counter.tv_nsec > 0;
    #[cfg(not(any(feature = "pg13", feature = "pg14", feature = "pg15")))]
    return jit.inlining_counter.ticks > 0;
}

/// Every setting that this backend knows.
pub fn settings() -> Vec<*const pg_sys::config_generic> {
    // SAFETY: the array has that many entries. From 16 on it is a copy in the current context.
    unsafe {
        #[cfg(any(feature = "pg13", feature = "pg14", feature = "pg15"))]
        let (array, count) = (pg_sys::get_guc_variables(), pg_sys::GetNumConfigOptions());
        #[cfg(not(any(feature = "pg13", feature = "pg14", feature = "pg15")))]
        let (array, count) = {
            let mut count = 0;
            (pg_sys::get_guc_variables(&mut count), count)
        };
        std::slice::from_raw_parts(array.cast(), count as usize).to_vec()
    }
}

/// Runs a plan and drops its rows: as they come on 14 and later, at the end on 13.
///
/// # Safety
/// SPI must be connected, and `plan` must be a live plan without parameters.
pub unsafe fn execute_discarding(plan: pg_sys::SPIPlanPtr) -> i32 {
    // SAFETY: by this function's contract.
    unsafe {
        #[cfg(feature = "pg13")]
        let code = pg_sys::SPI_execute_plan(plan, null_mut(), std::ptr::null(), false, 0);
        #[cfg(not(feature = "pg13"))]
        let code = pg_sys::SPI_execute_plan_extended(
            plan,
            &pg_sys::SPIExecuteOptions { dest: pg_sys::None_Receiver, ..Default::default() },
        );
        if !pg_sys::SPI_tuptable.is_null() {
            pg_sys::SPI_freetuptable(pg_sys::SPI_tuptable);
        }
        code
    }
}

pub fn is_merge(_tag: pg_sys::NodeTag) -> bool {
    #[cfg(any(feature = "pg13", feature = "pg14"))]
    return false;
    #[cfg(not(any(feature = "pg13", feature = "pg14")))]
    return _tag == pg_sys::NodeTag::T_MergeStmt;
}

/// The list of queries that a statement without parameters is rewritten to.
///
/// # Safety
/// `parsed` must be what the parser made of `sql`.
pub unsafe fn analyze(parsed: *mut pg_sys::RawStmt, sql: &CStr) -> *mut pg_sys::List {
    #[cfg(any(feature = "pg13", feature = "pg14"))]
    use pg_sys::pg_analyze_and_rewrite as analyze;
    #[cfg(not(any(feature = "pg13", feature = "pg14")))]
    use pg_sys::pg_analyze_and_rewrite_fixedparams as analyze;
    // SAFETY: by this function's contract.
    unsafe { analyze(parsed, sql.as_ptr(), null_mut(), 0, null_mut()) }
}

/// # Safety
/// `query` must have been started, and not yet run.
pub unsafe fn run_to_end(query: *mut pg_sys::QueryDesc) {
    let forward = pg_sys::ScanDirection::ForwardScanDirection;
    // SAFETY: by this function's contract.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        pg_sys::ExecutorRun(query, forward, 0, true);
        #[cfg(feature = "pg18")]
        pg_sys::ExecutorRun(query, forward, 0);
    }
}

/// Runs a utility statement that may not end the transaction, and returns the rows that it counted.
///
/// # Safety
/// `plan` must be that of `sql` and of no further use, and `dest` a valid receiver.
pub unsafe fn run_utility(
    plan: *mut pg_sys::PlannedStmt,
    sql: &CStr,
    dest: *mut pg_sys::DestReceiver,
) -> u64 {
    let context = pg_sys::ProcessUtilityContext::PROCESS_UTILITY_QUERY;
    let (sql, mut done) = (sql.as_ptr(), pg_sys::QueryCompletion::default());
    // SAFETY: by this function's contract.
    unsafe {
        #[cfg(feature = "pg13")]
        pg_sys::ProcessUtility(plan, sql, context, null_mut(), null_mut(), dest, &mut done);
        #[cfg(not(feature = "pg13"))]
        pg_sys::ProcessUtility(plan, sql, false, context, null_mut(), null_mut(), dest, &mut done);
    }
    done.nprocessed
}
