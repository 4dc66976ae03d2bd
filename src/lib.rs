//! The benchprobe extension: probes that time themselves inside the server, and the SQL that
//! summarises and judges results. The tables, views and reports are in `sql/schema`.

use pgrx::prelude::*;

mod arithmetic;
mod compat;
mod error;
mod live;
mod probe;
mod record;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    record::pool::define_settings();
}

// In this order: each file may use what those above it define.
extension_sql!(
    "-- The functions written in Rust end here.",
    name = "rust",
    requires = [
        arithmetic::_judge,
        arithmetic::_judge_leak,
        live::_host,
        arithmetic::_percentile,
        live::_live_memory,
        live::_live_timing,
        live::_pool_losses,
        live::_process_memory,
    ]
);
extension_sql_file!("../sql/jit/fixture.sql", name = "fixture", requires = ["rust"]);
extension_sql_file!("../sql/schema/format.sql", name = "format", requires = ["fixture"]);
extension_sql_file!("../sql/schema/probes.sql", name = "probes", requires = ["format"]);
extension_sql_file!("../sql/schema/store.sql", name = "store", requires = ["probes"]);
extension_sql_file!("../sql/schema/ingest.sql", name = "ingest", requires = ["store"]);
extension_sql_file!("../sql/schema/results.sql", name = "results", requires = ["ingest"]);
extension_sql_file!("../sql/schema/differences.sql", name = "differences", requires = ["results"]);
extension_sql_file!(
    "../sql/schema/comparisons.sql",
    name = "comparisons",
    requires = ["differences"]
);
extension_sql_file!("../sql/schema/leaks.sql", name = "leaks", requires = ["comparisons"]);
extension_sql_file!("../sql/schema/causes.sql", name = "causes", requires = ["leaks"]);
extension_sql_file!("../sql/schema/warnings.sql", name = "warnings", requires = ["causes"]);
extension_sql_file!(
    "../sql/schema/report_probes.sql",
    name = "report_probes",
    requires = ["warnings"]
);
extension_sql_file!(
    "../sql/schema/report_tables.sql",
    name = "report_tables",
    requires = ["report_probes"]
);
extension_sql_file!(
    "../sql/schema/report_notes.sql",
    name = "report_notes",
    requires = ["report_tables"]
);
extension_sql_file!(
    "../sql/schema/report_text.sql",
    name = "report_text",
    requires = ["report_notes"]
);
extension_sql_file!(
    "../sql/schema/report_json.sql",
    name = "report_json",
    requires = ["report_text"]
);
extension_sql_file!("../sql/schema/finish.sql", finalize);
