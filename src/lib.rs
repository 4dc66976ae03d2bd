//! The benchprobe extension: probes that time themselves inside the server, and the SQL that
//! summarises and judges results. The tables, views and reports are in `sql/schema`.

use pgrx::prelude::*;

mod arithmetic;
mod compat;
mod error;
mod import;
mod live;
mod merge;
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
        arithmetic::_find_steps,
        import::_earliest_name,
        import::_parse_output,
        import::_series_places,
        live::_host,
        arithmetic::_percentile,
        merge::_merge_step,
        merge::_merge_end,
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
extension_sql_file!("../sql/schema/import.sql", name = "import", requires = ["ingest"]);
extension_sql_file!("../sql/schema/results.sql", name = "results", requires = ["import"]);
extension_sql_file!("../sql/schema/differences.sql", name = "differences", requires = ["results"]);
extension_sql_file!(
    "../sql/schema/comparisons.sql",
    name = "comparisons",
    requires = ["differences"]
);
extension_sql_file!("../sql/schema/steps.sql", name = "steps", requires = ["comparisons"]);
extension_sql_file!("../sql/schema/leaks.sql", name = "leaks", requires = ["steps"]);
extension_sql_file!("../sql/schema/causes.sql", name = "causes", requires = ["leaks"]);
extension_sql_file!("../sql/schema/warnings.sql", name = "warnings", requires = ["causes"]);
extension_sql_file!("../sql/schema/report_probes.sql", name = "own", requires = ["warnings"]);
extension_sql_file!("../sql/schema/report_tables.sql", name = "tables", requires = ["own"]);
extension_sql_file!("../sql/schema/report_notes.sql", name = "notes", requires = ["tables"]);
extension_sql_file!("../sql/schema/report_text.sql", name = "text", requires = ["notes"]);
extension_sql_file!("../sql/schema/report_json.sql", name = "json", requires = ["text"]);
extension_sql_file!("../sql/schema/report_html.sql", name = "html", requires = ["json"]);
extension_sql_file!("../sql/schema/finish.sql", finalize);
