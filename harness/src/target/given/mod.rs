//! Fills a throwaway cluster with the user's own data, from a dump or a data directory.

mod databases;
mod directory;
mod locale;
mod neighbours;
pub mod notes;
mod older;
mod refusal;
mod restore;
mod settings;
mod stream;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::fill::SETUP_SETTINGS;
use crate::pg::account::Account;
use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::pg::connection::loading::Answer;
use crate::plan::layout::{DATABASE, Layout};
use crate::spec::conf;
use crate::spec::given::Given;
use crate::spec::statements::Statement;
use crate::sys::progress;
use notes::Notes;

/// For the harness's connections, while the original's roles and databases still have their own.
const UNDISTURBED: [&str; 9] = [
    "search_path=pg_catalog",
    "role=none",
    "session_preload_libraries=",
    "local_preload_libraries=",
    "default_tablespace=",
    "default_transaction_isolation=read committed",
    "idle_in_transaction_session_timeout=0",
    "lock_timeout=0",
    "synchronous_commit=off",
];
const ANALYZE_THE_REST: &str = "SELECT format('ANALYZE %s', oid::regclass) FROM pg_class
    WHERE oid >= 16384 AND relkind IN ('r', 'm') AND relpersistence <> 't'
      AND NOT EXISTS (SELECT FROM pg_statistic WHERE starelid = pg_class.oid)";

/// The cluster is new from initdb, and is stopped before and after.
pub fn load(
    layout: &Layout,
    given: &Given,
    cluster: &mut Cluster,
    account: &Account,
) -> Result<()> {
    fill(layout, given, cluster, account).with_context(|| format!("cannot load {given}"))
}

fn fill(layout: &Layout, given: &Given, cluster: &mut Cluster, account: &Account) -> Result<()> {
    let (name, mut notes) = (&layout.variant.spec.name, Notes::default());
    let server = cluster.endpoint("postgres").with_settings(&SETUP_SETTINGS);
    let undisturbed = server.with_settings(&UNDISTURBED);
    let mut files = IndexMap::new();
    if given.is_directory() {
        cluster.settings.shift_remove("max_wal_size");
        directory::copy(given, cluster, account, name, &mut notes)?;
        cluster.start(None, &[])?;
        directory::keep_one_database(given, &undisturbed, &mut notes)?;
        files = conf::settings(&given.path);
    } else {
        cluster.start(None, &[])?;
        restore::load(
            layout,
            given,
            &server.with_settings(&["synchronous_commit=off"]),
            &mut notes,
        )?;
    }
    let connection = undisturbed.with("dbname", DATABASE).connect()?;
    neighbours::part_from(&connection, &mut notes)?;
    settings::adopt(&connection, files, &cluster.data(), &mut notes)?;
    drop(connection);
    // The original's statistics target and search path hold from here on.
    cluster.stop()?;
    cluster.start(None, &[])?;
    progress::status(format_args!("{name}: taking statistics"));
    analyze(&server.with("dbname", DATABASE).connect()?, given, &cluster.installation.version)?;
    cluster.stop()?;
    notes.keep(&cluster.data())
}

/// A data directory keeps its statistics and its dead rows, which are part of what it is given for.
fn analyze(connection: &Connection, given: &Given, version: &str) -> Result<()> {
    let statements = match given.is_directory() {
        true => connection.column(ANALYZE_THE_REST, &[])?,
        false => vec!["VACUUM (FREEZE, ANALYZE)".into()],
    };
    for statement in statements.iter().map(|text| Statement::of(text.as_bytes())) {
        if let Answer::Refused(why) = connection.run_bytes(&statement.text)? {
            return Err(refusal::error(&statement, &why, "", version));
        }
    }
    Ok(())
}
