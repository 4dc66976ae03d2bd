//! `benchprobe clean`: removes loaded data and builds, and undoes what a killed run had applied. Experiments are never touched.

use std::fs;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::args;
use super::stdout::print;
use crate::build::cache::{Entry, FAILURE_LOG};
use crate::pg::connection::Endpoint;
use crate::store::home::Home;
use crate::sys::error::Exit;
use crate::sys::interrupt;
use crate::sys::process::scratch;
use crate::sys::progress::{self, bytes};
use crate::target::schema::Schema;
use crate::target::undoing::{self, Undoing};

pub fn execute(flags: &args::Clean) -> Result<Exit> {
    match &flags.dsn {
        Some(dsn) => clean_server(&Endpoint::parse(dsn)?, flags),
        None => clean_home(&Home::open()?, flags),
    }
    .map(|()| Exit::Done)
}

fn clean_server(endpoint: &Endpoint, flags: &args::Clean) -> Result<()> {
    let connection = endpoint.connect().context("cannot connect")?;
    let mut schemas = Schema::all(&connection)?;
    schemas.retain(|schema| schema.state.is_some());
    let listed = schemas.iter().map(|schema| (schema.bytes, format!("schema {}", schema.name)));
    let left = Undoing::find(&connection)?;
    let undo = left.iter().map(|left| {
        let sql = progress::printable(left.sql.trim()).replace('\n', "\n             ");
        (0, format!("the change of variant \"{}\", by running:\n             {sql}", left.variant))
    });
    if !agrees(undo.chain(listed).collect(), flags)? {
        return Ok(());
    }
    if let Some(left) = left {
        undoing::finish_any(endpoint)?;
        print(&format!("Undid the change of \"{}\".", left.variant))?;
    }
    for schema in &schemas {
        schema.remove(&connection)?;
        print(&format!("Removed {}.", schema.name))?;
    }
    Ok(())
}

fn size_of(path: &Path) -> u64 {
    let files = WalkDir::new(path).into_iter().flatten().flat_map(|entry| entry.metadata());
    files.filter(|file| !file.is_dir()).map(|file| file.len()).sum()
}

/// Cached datasets and builds, and the clusters that a crash of the machine left behind.
fn clean_home(home: &Home, flags: &args::Clean) -> Result<()> {
    let entries = [home.cache(), home.clusters(), home.builds()]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    folders.retain(|folder| {
        folder.join("data/PG_VERSION").exists() && folder.join("build").exists()
            || Entry::at(folder.clone()).is_built()
            || *folder == home.builds().join(FAILURE_LOG)
            || scratch::is_abandoned(folder)
    });
    folders.sort();
    let listed = folders.iter().map(|folder| {
        let about = fs::read_to_string(folder.join("about")).map(|about| format!(" ({about})"));
        (size_of(folder), format!("{}{}", folder.display(), about.unwrap_or_default()))
    });
    if !agrees(listed.collect(), flags)? {
        return Ok(());
    }
    for folder in folders {
        // Without this file, what is left of an entry is never taken for a whole one.
        _ = fs::write(folder.join("build"), "");
        Entry::at(folder.clone()).spoil();
        if folder.is_file() { fs::remove_file(&folder) } else { fs::remove_dir_all(&folder) }
            .with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    print("Removed.")
}

/// Lists what would go, and says whether it may.
fn agrees(items: Vec<(u64, String)>, flags: &args::Clean) -> Result<bool> {
    if items.is_empty() {
        return print("There is nothing to remove.").map(|()| false);
    }
    let shown = |size: u64| if size == 0 { String::new() } else { bytes(size) };
    items.iter().try_for_each(|(size, name)| print(&format!("{:>9}  {name}", shown(*size))))?;
    let total = format!("these {}", shown(items.iter().map(|item| item.0).sum()));
    let total = total.trim_end();
    if flags.yes && !flags.dry_run {
        return Ok(true);
    } else if flags.dry_run || !stdin().is_terminal() {
        return print(&format!("Nothing was removed. To remove {total}, give --yes."))
            .map(|()| false);
    }
    progress::warn(format_args!("Remove {total}? [y/N]"));
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    interrupt::check()?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
