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

extension_sql_file!(
    "../sql/schema/probes.sql",
    name = "probes",
    requires = [
        probe::run,
        live::_live_timing,
        live::_live_memory,
        live::_process_memory,
        live::_pool_losses,
        arithmetic::_percentile,
    ]
);
extension_sql_file!("../sql/jit/fixture.sql", name = "jit_fixture");
extension_sql_file!("../sql/schema/format.sql", name = "format");
extension_sql_file!(
    "../sql/schema/report_probes.sql",
    name = "report_probes",
    requires = ["probes", "format"]
);
extension_sql_file!("../sql/schema/finish.sql", finalize);
