//! The JIT probe: a query with two correlated subqueries, compiled and inlined at every iteration.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pgrx::PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED;
use pgrx::pg_sys;

use super::{Call, settings, spi};
use crate::compat;
use crate::error::raise;

pub const DEFAULT_ROWS: i64 = 10;
pub const FIXTURE_ROWS: i64 = 100_000;

/// Optimisation is left to the session's threshold, which the full fixture passes by default.
const FORCED: [(&CStr, &CStr); 5] = [
    (c"jit", c"on"),
    (c"jit_expressions", c"on"),
    (c"jit_above_cost", c"0"),
    (c"jit_inline_above_cost", c"0"),
    (c"search_path", c"pg_catalog, pg_temp"),
];

pub fn measure(call: Call, rows: i64) {
    let query = include_str!("../../schema/jit/query.sql").replace(":rows", &rows.to_string());
    let query = CString::new(query).expect("the query has no zero byte");
    let label =
        settings::plain_label(format!("{rows} rows").as_bytes(), &FORCED.map(|(name, _)| name));
    with_forced_jit(|| {
        require_jit();
        spi::connected(|spi| {
            let plan = spi.prepare_cursor(&query);
            call.repeat("jit", label, || {
                let counters = plan.run_with_jit_counters();
                if !counters.is_some_and(|c| c.created_functions > 0 && compat::has_inlined(&c)) {
                    raise(
                        ERRCODE_FEATURE_NOT_SUPPORTED,
                        "the query of the JIT probe was not compiled and inlined",
                        "Check jit_provider, and extensions that change plans.",
                    );
                }
            });
        });
    });
}

/// Changes the settings as a function's SET clause would. After an error, the abort restores them.
fn with_forced_jit(body: impl FnOnce()) {
    // SAFETY: a transaction is open, and the nesting level is closed once.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in FORCED {
            pg_sys::set_config_option(
                name.as_ptr(),
                value.as_ptr(),
                pg_sys::GucContext::PGC_USERSET,
                pg_sys::GucSource::PGC_S_SESSION,
                pg_sys::GucAction::GUC_ACTION_SAVE,
                true,
                0,
                false,
            );
        }
        body();
        pg_sys::AtEOXact_GUC(true, level);
    }
}

fn require_jit() {
    // SAFETY: the function takes no arguments, and the path is set at start-up.
    let (available, modules) = unsafe {
        let available = pgrx::direct_function_call::<bool>(pg_sys::pg_jit_available, &[]);
        (available, CStr::from_ptr((&raw const pg_sys::pkglib_path).cast()))
    };
    if available != Some(true) {
        raise(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            "this server has no JIT compiler",
            "Use a build made --with-llvm, and install its JIT package if that is separate.",
        );
    }
    // Without the bitcode the inliner runs, finds nothing, and says so only at DEBUG1.
    if !Path::new(OsStr::from_bytes(modules.to_bytes())).join("bitcode/postgres.index.bc").exists()
    {
        raise(
            ERRCODE_FEATURE_NOT_SUPPORTED,
            "this server's JIT compiler has nothing to inline",
            "Install the server's bitcode files: bitcode/postgres.index.bc is missing.",
        );
    }
}
