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
use crate::spec::dataset::Dataset;
use crate::spec::source::Source;
use crate::spec::workload::SYSBENCH_TESTS;
use crate::sys::process::child::Job;
use crate::sys::progress;

/// No more than the connections that are left free for others.
const SYSBENCH_LOADERS: u32 = 4;
/// Set-up may write and take long, whatever the variant's settings.
pub const SETUP_SETTINGS: [&str; 3] =
    ["default_transaction_read_only=off", "statement_timeout=0", "jit=off"];

const PSQL_OPTIONS: [&str; 4] = ["-X", "--quiet", "--set=ON_ERROR_STOP=1", "--output=/dev/null"];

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

pub fn setups(layout: &Layout, endpoint: &Endpoint) -> Result<()> {
    layout.setups.iter().try_for_each(|setup| {
        progress::status(format_args!(
            "{}: running {}",
            layout.variant.spec.name,
            setup.path.display()
        ));
        run_setup(&psql(layout), endpoint, setup)
    })
}

/// Through psql, in the file's own folder, so that `\i` and `\copy` work as they do by hand.
fn run_setup(psql: &Path, endpoint: &Endpoint, setup: &Source) -> Result<()> {
    let mut input = tempfile::tempfile()?;
    input.write_all(setup.text.as_bytes())?;
    input.rewind()?;
    // With one seed, random() gives every variant the same data.
    let options = PSQL_OPTIONS.into_iter().chain(["--command=SELECT setseed(0.5)", "--file=-"]);
    let mut command = endpoint.client(psql, options);
    command.current_dir(setup.path.parent().unwrap_or(Path::new("/")));
    Job::start(&mut command, input.into(), None)?.finish(None).map(drop).map_err(|error| {
        let said = error.to_string().replace("psql:<stdin>", &setup.path.display().to_string());
        let lines = said.lines().filter(|line| line.trim() != "^" && !line.starts_with("LINE "));
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    })
}
