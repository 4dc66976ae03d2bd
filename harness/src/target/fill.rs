//! Loading data and running setup files.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::load::workspace::Workspace;
use crate::load::{pgbench, sysbench};
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::layout::Layout;
use crate::plan::setup::Setup;
use crate::spec::dataset::Dataset;
use crate::spec::source::Source;
use crate::spec::workload::SYSBENCH_TESTS;
use crate::sys::error::refuse;
use crate::sys::process::child::Job;
use crate::sys::progress;

/// No more than the connections that are left free for others.
const SYSBENCH_LOADERS: u32 = 4;
/// Set-up may write and take long, whatever the variant's settings.
pub const SETUP_SETTINGS: [&str; 3] =
    ["default_transaction_read_only=off", "statement_timeout=0", "jit=off"];

const PSQL_OPTIONS: [&str; 4] = ["-X", "--quiet", "--set=ON_ERROR_STOP=1", "--output=/dev/null"];
/// After a setup file, in its session: a row comes only inside a transaction that has written.
const ASK_ENDING: [&str; 2] = [
    "--command=\\set ON_ERROR_STOP off",
    "--command=SELECT WHERE pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL",
];
const ENDING_MARK: &str = "benchprobe_ending";
const IN_FAILED_TRANSACTION: &str = "25P02";
/// No error, or one that a file expects which drops what may be missing or makes what may be there.
const HARMLESS: [&str; 8] =
    ["00000", "3F000", "42704", "42883", "42P01", "42710", "42P06", "42P07"];
const PREPARED: &str = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()";

fn psql(layout: &Layout) -> PathBuf {
    layout
        .variant
        .installation()
        .map_or(layout.pgbench.with_file_name("psql"), |build| build.program("psql"))
}

/// Loads a dataset into `schema`, or else into a database that is the harness's own.
pub fn dataset(
    layout: &Layout,
    endpoint: &Endpoint,
    schema: Option<&str>,
    dataset: Dataset,
    scratch: &Path,
) -> Result<()> {
    let title = format!(
        "{}: loading {} ({})",
        layout.variant.spec.name,
        dataset.slug(),
        progress::bytes(dataset.bytes())
    );
    let generated = |arguments: &[String]| {
        let mut generator = Command::new("/proc/self/exe");
        generator
            .arg0("benchprobe")
            .arg("generate")
            .args(arguments)
            .args(["--schema", schema.unwrap_or("public")]);
        pipe(&mut generator, &mut endpoint.client(&psql(layout), PSQL_OPTIONS), &title)
    };
    let loaded = match dataset {
        Dataset::Pgbench { scale, fillfactor } if schema.is_none() => {
            let mut pgbench =
                endpoint.client(layout.pgbench, pgbench::table_options(scale, fillfactor));
            Job::start(&mut pgbench, Stdio::null(), None)?.finish(Some(&title)).map(drop)
        }
        Dataset::Pgbench { scale, fillfactor } => {
            generated(&["pgbench".into(), scale.to_string(), format!("--fillfactor={fillfactor}")])
        }
        Dataset::Tpch { factor } => generated(&["tpch".into(), factor.to_string()]),
        Dataset::Sysbench { tables, rows } => {
            prepare_sysbench(endpoint, schema, tables, rows, &title, scratch)
        }
        Dataset::Given(given) => bail!("{given} needs a cluster of its own"),
    };
    let checked = loaded.and_then(|()| {
        let prefix = schema.map_or(String::new(), |schema| format!("{schema}."));
        ensure!(
            is_whole(dataset, &endpoint.connect()?, &prefix)?,
            "the loader reported success, but rows are missing"
        );
        Ok(())
    });
    checked.with_context(|| format!("loading {dataset} failed"))
}

/// Whether all a dataset's rows are there: a loader can fail without saying so, and a schema that is
/// reused may have been changed. `prefix` goes before a table's name.
pub fn is_whole(dataset: Dataset, connection: &Connection, prefix: &str) -> Result<bool> {
    let counts = match dataset {
        Dataset::Pgbench { scale, .. } => vec![
            ("max(aid)", "pgbench_accounts".to_owned(), u64::from(scale) * 100_000),
            ("count(*)", "pgbench_branches".to_owned(), scale.into()),
        ],
        Dataset::Sysbench { tables, rows } => {
            (1..=tables).map(|n| ("count(*)", format!("sbtest{n}"), rows.into())).collect()
        }
        Dataset::Tpch { .. } => vec![("count(*)", "nation".to_owned(), 25)],
        Dataset::Given(_) => Vec::new(),
    };
    for (count, table, expected) in counts {
        let exists = "SELECT to_json(to_regclass($1) IS NOT NULL)";
        if !connection.value(exists, &[Some(&format!("{prefix}{table}"))])?
            || connection
                .value::<Option<u64>>(&format!("SELECT {count} FROM {prefix}{table}"), &[])?
                != Some(expected)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn pipe(generator: &mut Command, psql: &mut Command, title: &str) -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    let mut psql = Job::start(psql, reader.into(), None)?;
    let generated = Job::start(generator, Stdio::null(), Some(writer.into()))?.finish(Some(title));
    // If the server refuses, the generator knows only of a broken pipe. If the generator dies, psql
    // sees an ordinary end, but no COMMIT.
    psql.finish(Some(title)).and(generated).map(drop)
}

fn prepare_sysbench(
    endpoint: &Endpoint,
    schema: Option<&str>,
    tables: u32,
    rows: u32,
    title: &str,
    scratch: &Path,
) -> Result<()> {
    let workspace = Workspace::new(scratch)?;
    let mut command = sysbench::command(SYSBENCH_TESTS[0], endpoint, schema, &workspace)?;
    command
        .args(sysbench::table_options(tables, rows))
        .arg(format!("--threads={}", tables.min(SYSBENCH_LOADERS)));
    let mut job = Job::start(command.arg("prepare"), Stdio::null(), None)?;
    let ended = job.finish(Some(title));
    // With several threads it exits with 0 whatever happened.
    if let Some(complaint) = sysbench::complaint(job.printed().lines().map(str::to_owned)) {
        bail!(complaint);
    }
    ended?;
    let prefix = schema.map_or(String::new(), |schema| format!("{schema}."));
    let connection = endpoint.connect()?;
    (1..=tables)
        .try_for_each(|n| connection.execute(&format!("VACUUM (ANALYZE) {prefix}sbtest{n}")))
}

/// Runs a setup file, and refuses one whose work was not committed.
pub fn setup(
    layout: &Layout,
    endpoint: &Endpoint,
    dataset: Option<Dataset>,
    setup: &Setup,
) -> Result<()> {
    let file = setup.source.path.display();
    progress::status(format_args!("{}: running {file}", layout.variant.spec.name));
    let prepared = || match setup.reach.prepares_transactions {
        true => endpoint.connect()?.column(PREPARED, &[]),
        false => Ok(Vec::new()),
    };
    let before = prepared()?;
    let place = layout.variant.setups.iter().position(|each| each.source.path == setup.source.path);
    let printed = run_psql(
        &psql(layout),
        endpoint,
        &setup.source,
        place.unwrap_or(0),
        setup.options(dataset),
    );
    // On a running server, other sessions prepare transactions too.
    let is_ours = |gid: &String| {
        !before.contains(gid)
            && (layout.variant.installation().is_some()
                || setup.source.text.contains(&literal(gid)))
    };
    let left = Vec::from_iter(prepared()?.into_iter().filter(is_ours));
    for gid in &left {
        endpoint.connect()?.execute(&format!("ROLLBACK PREPARED {}", literal(gid)))?;
    }
    let printed = printed?;
    let ending = printed.rsplit_once(ENDING_MARK).map(|(_, rest)| rest.split_whitespace());
    match Vec::from_iter(ending.into_iter().flatten())[..] {
        _ if !left.is_empty() => refuse!(
            "{file} leaves a transaction prepared, so no script would see its work; end it with COMMIT PREPARED"
        ),
        [IN_FAILED_TRANSACTION, ..] => refuse!(
            "{file} ends inside a transaction that has failed, so its work is rolled back; mend the error, which it stops at with ON_ERROR_STOP on"
        ),
        [_, "1", ..] => {
            refuse!(
                "{file} ends inside a transaction, so its work is rolled back; end it with COMMIT"
            )
        }
        [_, _, state] if !HARMLESS.contains(&state) => refuse!(
            "{file} went on after an error (SQLSTATE {state}), so part of its work is missing; mend the error, which it stops at with ON_ERROR_STOP on"
        ),
        _ => Ok(()),
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// In the file's own folder, so that `\i` and `\copy` work as they do by hand.
fn run_psql(
    psql: &Path,
    endpoint: &Endpoint,
    setup: &Source,
    place: usize,
    variables: Vec<String>,
) -> Result<String> {
    let mut input = tempfile::tempfile()?;
    input.write_all(setup.text.as_bytes())?;
    input.rewind()?;
    // random() gives the same data to variants that cannot share a load, and other data in each file.
    let seed = format!("--command=SELECT setseed({})", 1.0 / (2 + place) as f64);
    let actions = [seed.as_str(), "--file=-"].into_iter().chain(ASK_ENDING);
    let options = PSQL_OPTIONS.into_iter().chain(actions).map(str::to_owned);
    let echo = format!("--command=\\echo {ENDING_MARK} :SQLSTATE :ROW_COUNT :LAST_ERROR_SQLSTATE");
    let mut command = endpoint.client(psql, variables.into_iter().chain(options).chain([echo]));
    command.current_dir(setup.path.parent().unwrap_or(Path::new("/")));
    Job::start(&mut command, input.into(), None)?.finish(None).map_err(|error| {
        let said = error.to_string().replace("psql:<stdin>", &setup.path.display().to_string());
        let lines = said.lines().filter(|line| line.trim() != "^" && !line.starts_with("LINE "));
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    })
}
