//! The benchprobe extension: probes that time themselves inside the server, and a store of
//! experiments with their verdicts. The tables and views are in `schema/`.

use pgrx::prelude::*;

mod aggregate;
mod ask;
mod compare;
mod compat;
mod error;
mod histogram;
mod import;
mod live;
mod probe;
mod record;
mod released;
mod rights;
mod stored;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    record::pool::define_settings();
}

// In this order: each file may use what those above it define.
extension_sql!(
    "-- The functions written in Rust end here.",
    name = "functions",
    requires = [
        ask::_answer,
        ask::_judging_end,
        ask::_judging_step,
        histogram::_merge_end,
        histogram::_merge_step,
        histogram::_percentile,
        live::_live_memory,
        live::_live_timing,
        live::_others_statements,
        live::_pool_losses,
    ]
);
extension_sql_file!("../schema/jit/fixture.sql", name = "fixture", requires = ["functions"]);
extension_sql_file!("../schema/rust.sql", name = "rust", requires = ["fixture"]);
extension_sql_file!("../schema/probes.sql", name = "probes", requires = ["rust"]);
extension_sql_file!("../schema/store.sql", name = "store", requires = ["probes"]);
extension_sql_file!("../schema/gather.sql", name = "gather", requires = ["store"]);
extension_sql_file!("../schema/ingest.sql", name = "ingest", requires = ["gather"]);
extension_sql_file!("../schema/import.sql", name = "import", requires = ["ingest"]);
extension_sql_file!("../schema/views.sql", name = "views", requires = ["import"]);
extension_sql_file!("../schema/reports.sql", name = "reports", requires = ["views"]);
extension_sql_file!("../schema/released.sql", name = "released", requires = ["reports"]);
extension_sql_file!("../schema/finish.sql", finalize);
