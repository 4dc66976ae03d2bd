//! Takes in an experiment's own file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use benchprobe_model::digest;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Journal};
use crate::sys::error::{bad_input, refuse};

/// Puts a copy of an experiment's file in the home, unless that has it already.
pub fn adopt(
    home: &Home,
    store: &mut Store,
    copy: &NamedTempFile,
    origin: &Path,
) -> Result<String> {
    let renamed = |error: anyhow::Error| {
        bad_input!(
            "{}",
            format!("{error:#}")
                .replace(&copy.path().display().to_string(), &origin.display().to_string())
        )
    };
    let mut whole = NamedTempFile::new_in(home.experiments())?;
    let mut records = 0;
    journal::read(copy.path(), |line| {
        records += 1;
        Ok(std::io::Write::write_all(&mut whole, format!("{line}\n").as_bytes())?)
    })
    .map_err(renamed)?;
    let header = journal::header(copy.path()).map_err(renamed)?;
    let known = journal::all(&home.experiments())?
        .into_iter()
        .find(|(_, other)| other.experiment == header.experiment);
    if let Some((path, _)) = &known
        && !agree(path, whole.path())?
    {
        refuse!(
            "{} and {} are one experiment that went on in two ways; import the copy with another BENCHPROBE_HOME",
            origin.display(),
            path.display()
        );
    }
    let id = store.ingest_file(copy.path()).map_err(renamed)?;
    let path = match known {
        Some((path, _)) if Journal::reopen(&path)?.records() >= records => return Ok(id),
        Some((path, _)) => path,
        None => home.experiments().join(journal::file_name(&header.name, &id)),
    };
    fs::set_permissions(whole.path(), std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    whole.as_file().sync_all()?;
    whole.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    store.holds(&path, &id);
    Ok(id)
}

/// Whether one experiment file is the other, or its beginning.
fn agree(one: &Path, other: &Path) -> Result<bool> {
    let digests = |path| {
        let mut all = Vec::new();
        journal::read(path, |line| {
            let mut record: Map<String, Value> = serde_json::from_str(line)?;
            // It is for the store to refuse a newer format.
            record.remove("format");
            all.push(digest::of_text(&serde_json::to_string(&record)?));
            Ok(())
        })?;
        anyhow::Ok(all)
    };
    Ok(digests(one)?.into_iter().zip(digests(other)?).all(|(a, b)| a == b))
}
