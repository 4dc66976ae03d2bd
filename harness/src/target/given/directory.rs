//! Makes a throwaway cluster of a copy of someone's data directory.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::notes::Notes;
use super::{databases, neighbours, settings};
use crate::pg::account::Account;
use crate::pg::cluster::Cluster;
use crate::pg::connection::{Connection, Endpoint, identifier, literal};
use crate::pg::seal;
use crate::plan::layout::DATABASE;
use crate::spec::given::Given;
use crate::spec::{conf, directory};
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::child::{self, Job};
use crate::sys::{interrupt, progress};

/// Of initdb's cluster, these stay: empty folders, and files that keep the copy private.
const KEPT: [&str; 10] = [
    "pg_dynshmem",
    "pg_hba.conf",
    "pg_ident.conf",
    "pg_logical",
    "pg_notify",
    "pg_replslot",
    "pg_snapshots",
    "pg_stat",
    "pg_stat_tmp",
    "postgresql.conf",
];
const IN_PLACE: &str = "allow_in_place_tablespaces";
const HAS_TABLES: &str =
    "SELECT to_json(EXISTS (SELECT FROM pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p')))";

/// What pg_controldata prints, by label.
struct Control(HashMap<String, String>);

impl Control {
    fn read(cluster: &Cluster) -> Result<Self> {
        let mut command = Command::new(cluster.installation.program("pg_controldata"));
        let printed = child::run(command.arg(cluster.data()).env("LC_ALL", "C"))?;
        let pairs = printed.lines().filter_map(|line| line.split_once(':'));
        Ok(Self(pairs.map(|(label, value)| (label.into(), value.trim().into())).collect()))
    }

    fn get(&self, label: &str) -> Result<&str> {
        self.0.get(label).map(String::as_str).with_context(|| format!("pg_control has no {label}"))
    }
}

/// Turns a cluster that initdb has just made into a copy, which is consistent and stopped.
pub fn copy(
    given: &Given,
    cluster: &mut Cluster,
    account: &Account,
    name: &str,
    notes: &mut Notes,
) -> Result<()> {
    let (data, major) = (cluster.data(), cluster.installation.major);
    for entry in fs::read_dir(&data)?.flatten() {
        let path = entry.path();
        if !KEPT.iter().any(|kept| entry.file_name() == *kept) {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        }
    }
    copy_files(given, &data, major, name)?;
    if directory::digest(&given.path, major)?.0 != given.digest {
        refuse!("it changed while it was copied; stop its server, or use pg_basebackup");
    }
    if conf::main_file(&given.path).is_none() {
        notes.say("The data directory has no postgresql.conf, so the copy has initdb's settings. Give any that matter with --set.");
    }
    let control = Control::read(cluster)?;
    let segment: u64 = control.get("Bytes per WAL segment")?.parse()?;
    let mut lines = String::new();
    if segment > 16 << 20 {
        let megabytes = segment >> 20;
        lines += &format!("min_wal_size = {}\nmax_wal_size = {}\n", 5 * megabytes, 64 * megabytes);
    }
    // The server takes a folder in the place of a tablespace's link only with this.
    let has_tablespaces = fs::read_dir(data.join("pg_tblspc"))?.next().is_some();
    let mut asking = account.command(cluster.installation.program("postgres"));
    if has_tablespaces && child::run(asking.arg("-D").arg(&data).args(["-C", IN_PLACE])).is_ok() {
        lines += &format!("{IN_PLACE} = on\n");
    }
    // Until they are rolled back, the original's prepared transactions need their room.
    for (label, setting) in [
        ("max_prepared_xacts setting", "max_prepared_transactions"),
        ("max_locks_per_xact setting", "max_locks_per_transaction"),
    ] {
        lines += &format!("{setting} = {}\n", control.get(label)?);
    }
    settings::append(&data, &lines)?;
    progress::status(format_args!("{name}: recovering the copy"));
    check_wal(cluster, &control)?;
    recover(cluster, account, notes)
}

fn copy_files(given: &Given, data: &Path, major: u32, name: &str) -> Result<()> {
    let (owner, mut done) = (fs::metadata(data)?, 0);
    for (part, metadata) in directory::parts(&given.path, major)? {
        let (from, to) = (given.path.join(&part), data.join(&part));
        let mode = if metadata.is_dir() {
            fs::create_dir(&to).map(|()| 0o700)
        } else if metadata.is_file() {
            done += metadata.len();
            fs::copy(&from, &to).map(|_| 0o600)
        } else {
            continue;
        };
        let mode = mode.with_context(|| format!("cannot copy {}", from.display()))?;
        fs::set_permissions(&to, Permissions::from_mode(mode))?;
        chown(&to, Some(owner.uid()), Some(owner.gid()))?;
        progress::status(format_args!("{name}: copying {}", progress::bar(done, given.bytes)));
        interrupt::check()?;
    }
    Ok(())
}

/// Replaying a CREATE TABLESPACE would link the copy to the original's folder, and write there.
fn check_wal(cluster: &Cluster, control: &Control) -> Result<()> {
    let label = fs::read_to_string(cluster.data().join("backup_label")).unwrap_or_default();
    let labelled =
        |start| label.lines().find_map(|line| line.strip_prefix(start)?.split(' ').next());
    let start = labelled("START WAL LOCATION: ");
    if start.is_none() && control.get("Database cluster state")? == "shut down" {
        return Ok(());
    }
    let start = start.map_or_else(|| control.get("Latest checkpoint's REDO location"), Ok)?;
    let first = labelled("START TIMELINE: ");
    let first = first.map_or_else(|| control.get("Latest checkpoint's TimeLineID"), Ok)?;
    let last = control.get("Min recovery ending loc's timeline")?;
    for timeline in [first, last].into_iter().filter(|timeline| *timeline != "0") {
        let mut command = Command::new(cluster.installation.program("pg_waldump"));
        command.args(["--rmgr=Tablespace", "--start", start, "--timeline", timeline, "--path"]);
        command.arg(cluster.data().join("pg_wal")).env("LC_ALL", "C");
        let mut job = Job::start(&mut command, std::process::Stdio::null(), None)?;
        // It always ends with an error, where the WAL does.
        job.wait(std::time::Duration::MAX)?;
        if job
            .printed()
            .lines()
            .any(|line| line.contains("desc: CREATE") && !line.ends_with("\"\""))
        {
            refuse!(
                "a tablespace was made after its last checkpoint, and recovery would write into the original's; start its server and stop it cleanly, or make a new base backup"
            );
        }
    }
    Ok(())
}

/// In single-user mode, which starts no worker and needs no role's name.
fn recover(cluster: &Cluster, account: &Account, notes: &mut Notes) -> Result<()> {
    let run = |database: &str| {
        let mut input = tempfile::tempfile()?;
        input.write_all(include_bytes!("../../../sql/given/take_over.sql"))?;
        input.rewind()?;
        let mut command = account.command(cluster.installation.program("postgres"));
        command.args(["--single", "-j", "-F", "-D"]).arg(cluster.data());
        for setting in ["exit_on_error=on", "max_replication_slots=200", "log_checkpoints=off"] {
            command.args(["-c", setting]);
        }
        seal::apply(command.arg(database), cluster.installation.major);
        Job::start(&mut command, input.into(), None)?.finish(None)
    };
    let printed = run("template1").or_else(|first| run("postgres").map_err(|_| first));
    let printed = printed.map_err(|error| {
        let said = error.to_string();
        let lines = said.lines().filter_map(|line| {
            ["FATAL:  ", "PANIC:  ", "DETAIL:  "].iter().find_map(|level| Some(line.split_once(level)?.1))
        });
        bad_input!(
            "the server cannot open the copy ({}); it needs the original's locales and build options, and a base backup needs its WAL (pg_basebackup -X stream). Otherwise use pg_dump and --dump",
            Vec::from_iter(lines).join("; ")
        )
    })?;
    let names =
        printed.lines().filter_map(|line| line.split_once("subname = \"")?.1.split_once("\"\t"));
    notes.list(neighbours::SUBSCRIPTIONS, names.map(|(name, _)| name.to_owned()));
    // The progress of subscriptions that are gone.
    _ = fs::remove_file(cluster.data().join("pg_logical/replorigin_checkpoint"));
    Ok(())
}

/// Leaves the chosen database under the scripts' name, and an empty `postgres`. `server` is running.
pub fn keep_one_database(given: &Given, server: &Endpoint, notes: &mut Notes) -> Result<()> {
    let connect = |database: &str| {
        server.with("dbname", database).connect().map_err(|error| {
            bad_input!("cannot open its database {database}: {error}; install its locale, or use pg_dump and --dump")
        })
    };
    let any = connect("template1").or_else(|_| connect("postgres"))?;
    let prepared = "SELECT json_build_array(database, gid) FROM pg_prepared_xacts";
    for pair in any.column(prepared, &[])? {
        let (database, gid): (String, String) = serde_json::from_str(&pair)?;
        connect(&database)?.execute(&format!("ROLLBACK PREPARED {}", literal(&gid)))?;
        notes.say("The original's prepared transactions are rolled back in the copy.");
    }
    let names = "SELECT datname FROM pg_database WHERE datname <> 'template0' AND datconnlimit <> -2 ORDER BY 1";
    let mut found = IndexMap::new();
    for name in any.column(names, &[])? {
        let has_tables = connect(&name).and_then(|database| database.value(HAS_TABLES, &[]));
        found.insert(name, has_tables.unwrap_or(true));
    }
    let chosen = databases::choose(&found, given.database.as_deref())?;
    drop(any);
    let connection = connect(&chosen)?;
    let others =
        "SELECT datname FROM pg_database WHERE datname NOT IN ('template0', current_database())";
    for name in connection.column(others, &[])? {
        connection.execute(&format!("DROP DATABASE {}", identifier(&name)))?;
    }
    connection.execute("DELETE FROM pg_subscription_rel")?;
    check_collations(&connection, notes)?;
    // A database cannot rename itself.
    connection.execute("CREATE DATABASE benchprobe_helper TEMPLATE template0")?;
    drop(connection);
    let helper = connect("benchprobe_helper")?;
    if chosen != DATABASE {
        helper.execute(&format!("ALTER DATABASE {} RENAME TO {DATABASE}", identifier(&chosen)))?;
    }
    helper.execute("CREATE DATABASE template1 TEMPLATE template0 IS_TEMPLATE true")?;
    drop(helper);
    connect(DATABASE)?.execute("ALTER DATABASE benchprobe_helper RENAME TO postgres")
}

fn check_collations(connection: &Connection, notes: &mut Notes) -> Result<()> {
    let differs =
        "SELECT to_json(bool_or(datcollversion <> pg_database_collation_actual_version(oid)))
        FROM pg_database WHERE datname = current_database()";
    if connection.version() >= 150000
        && connection.value::<Option<bool>>(differs, &[])? == Some(true)
    {
        notes.say("This machine's collation is of another version than the original's, so indexes on text may miss rows. Put REINDEX DATABASE bench in a setup file, or use --dump.");
        // Otherwise no database can be made from the template.
        connection.execute("UPDATE pg_database SET datcollversion = NULL")?;
    }
    Ok(())
}
