//! What tied the original to other servers. The seal on the copy's server is what keeps it from them;
//! this removes what would keep trying, and says what will not work.

use anyhow::Result;

use super::notes::Notes;
use crate::pg::connection::Connection;

pub const SUBSCRIPTIONS: &str =
    "Subscriptions are left out, so nothing arrives from their publishers: {}.";
pub const JOBS: &str = "The jobs of pg_cron do not run.";
pub const TABLESPACES: &str = "All tables lie on one disk, also those of the tablespaces {}.";

/// Sentences, each with the query for its names.
const FINDINGS: [(&str, &str); 4] = [
    (
        "The copy cannot connect to anything, so statements fail that use {}.",
        "SELECT 'the foreign server ' || srvname FROM pg_foreign_server s
         JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw WHERE fdwname <> 'file_fdw'
         UNION SELECT extname FROM pg_extension WHERE extname IN ('dblink', 'http', 'pg_net') ORDER BY 1",
    ),
    (
        "Statements run as a superuser, so row security does not apply to {}. A script can SET ROLE.",
        "SELECT relname FROM pg_class WHERE relrowsecurity ORDER BY 1",
    ),
    (
        "Statements fail that use extensions which this build lacks: {}.",
        "SELECT extname FROM pg_extension EXCEPT SELECT name FROM pg_available_extensions ORDER BY 1",
    ),
    (TABLESPACES, "SELECT spcname FROM pg_tablespace WHERE oid >= 16384 ORDER BY 1"),
];

pub fn part_from(connection: &Connection, notes: &mut Notes) -> Result<()> {
    if connection.value("SELECT to_json(to_regclass('cron.job') IS NOT NULL)", &[])? {
        // Its trigger is in a module that may not be there.
        connection.execute("SET LOCAL session_replication_role = replica; DELETE FROM cron.job")?;
        notes.say(JOBS);
    }
    for (sentence, query) in FINDINGS {
        notes.list(sentence, connection.column(query, &[])?);
    }
    Ok(())
}
