//! Loading data and running setup files.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::layout::{self, Dataset};
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::source::Source;
use crate::process::child;
use crate::progress;
use crate::server::connection::Endpoint;

/// Set-up may write and take long, whatever the variant's settings.
pub const SETUP_SETTINGS: [&str; 3] =
    ["default_transaction_read_only=off", "statement_timeout=0", "jit=off"];

pub fn dataset(
    plan: &Plan,
    variant: &Planned,
    endpoint: &Endpoint,
    dataset: Dataset,
) -> Result<()> {
    progress::status(format_args!(
        "{}: loading pgbench's tables at scale {}",
        variant.spec.name, dataset.scale
    ));
    let mut pgbench =
        endpoint.client(plan.pgbench.clone(), dataset.pgbench_options().map(OsString::from));
    child::run(&mut pgbench).context("loading pgbench's tables failed").map(drop)
}

pub fn setups(plan: &Plan, variant: &Planned, endpoint: &Endpoint) -> Result<()> {
    let psql = variant
        .installation()
        .map_or(plan.pgbench.with_file_name("psql"), |build| build.program("psql"));
    layout::setups(plan, variant).into_iter().try_for_each(|setup| {
        progress::status(format_args!("{}: running {}", variant.spec.name, setup.path.display()));
        run_setup(&psql, endpoint, setup)
    })
}

/// Through psql, in the file's own folder, so that `\i` and `\copy` work as they do by hand.
fn run_setup(psql: &Path, endpoint: &Endpoint, setup: &Source) -> Result<()> {
    let mut input = tempfile::tempfile()?;
    input.write_all(setup.text.as_bytes())?;
    input.rewind()?;
    // With one seed, random() gives every variant the same data.
    let options = [
        "-X",
        "--quiet",
        "--set=ON_ERROR_STOP=1",
        "--output=/dev/null",
        "--command=SELECT setseed(0.5)",
        "--file=-",
    ];
    let mut command = endpoint.client(psql.to_owned(), options.map(OsString::from));
    command.current_dir(setup.path.parent().unwrap_or(Path::new("/")));
    child::run_with_input(&mut command, input.into()).map(drop).map_err(|error| {
        let said = error.to_string().replace("psql:<stdin>", &setup.path.display().to_string());
        let lines = said.lines().filter(|line| line.trim() != "^" && !line.starts_with("LINE "));
        anyhow!(lines.collect::<Vec<_>>().join("\n"))
    })
}
