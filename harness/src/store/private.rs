//! The private store: a cluster that caches the experiment files.
//!
//! One harness at a time holds the lock on the lasting one. Any other builds a temporary store from
//! the same files, so nobody waits and nothing is shared. The manifest exists only after a clean
//! stop; without it, or with another build of the extension, the cache is built anew.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::home::Home;
use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::pg::installation::{Installation, under};
use crate::sys::error::refuse;
use crate::sys::interrupt;

/// A file that says whose the folder is, since its contents get deleted.
const MARK: &str = "benchprobe-cache";

/// A file's size and time of change.
pub type Stamp = (u64, i64, i64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    build: Vec<(PathBuf, Option<Stamp>)>,
    /// The files that are cached whole, each with its experiment's id.
    pub files: BTreeMap<PathBuf, (Option<Stamp>, String)>,
}

enum Folder {
    Lasting { _lock: File, manifest: PathBuf },
    Temporary { _folder: TempDir },
}

pub struct Private {
    cluster: Cluster,
    pub manifest: Manifest,
    place: Folder,
}

/// A PostgreSQL that can load the extension.
pub fn host(also: &[Installation]) -> Result<Installation> {
    // `make` names the one that it built the extension for.
    let built_for = option_env!("BENCHPROBE_PG_CONFIG")
        .filter(|path| !path.is_empty())
        .and_then(|path| Installation::find(Some(Path::new(path))).ok());
    // A conda package has its own beside the command, whether or not that is on PATH.
    let beside = std::env::current_exe().ok().and_then(|exe| Installation::find(Some(&exe)).ok());
    let all = Installation::all().chain(built_for).chain(beside).chain(also.iter().cloned());
    let mut first = None;
    for installation in all {
        if installation.extension().is_some() {
            return Ok(installation);
        }
        first.get_or_insert(installation);
    }
    let Some(first) = first else {
        refuse!(
            "there is no PostgreSQL here, and reports are computed in one; install postgresql-NN-benchprobe, which brings it, or give --store"
        )
    };
    let remedy = match first.bindir.starts_with("/usr/lib/postgresql") {
        true => format!("install the package postgresql-{}-benchprobe", first.major),
        false => format!(
            "run \"make install-extension PG_CONFIG={}\" in its source",
            first.program("pg_config").display()
        ),
    };
    refuse!(
        "no PostgreSQL here has the benchprobe extension, which computes the reports; {remedy}, or give --store"
    )
}

fn lock(home: &Home) -> Option<File> {
    let file = File::create(home.path.join("store.lock")).ok().filter(|_| home.holds_servers)?;
    file.try_lock().ok().map(|()| file)
}

impl Private {
    pub fn open(home: &Home, installation: &Installation) -> Result<(Self, Connection)> {
        let extension = installation.extension().context("the extension has gone")?;
        let files = extension.files().into_iter().map(|file| under(&extension.root, &file));
        let build: Vec<_> = files.map(|file| (file.clone(), stamp(&file))).collect();

        let (folder, place) = match lock(home) {
            Some(_lock) => {
                let folder = home.path.join("store");
                (folder.clone(), Folder::Lasting { _lock, manifest: folder.join("manifest.json") })
            }
            None => {
                let _folder = home.scratch()?;
                (_folder.path().join("store"), Folder::Temporary { _folder })
            }
        };
        let is_empty =
            fs::read_dir(&folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
        if !is_empty && !folder.join(MARK).exists() {
            refuse!(
                "{} is not benchprobe's; set BENCHPROBE_HOME to a folder of its own",
                folder.display()
            );
        }
        let path = folder.join("manifest.json");
        let kept =
            fs::read(&path).ok().and_then(|text| serde_json::from_slice::<Manifest>(&text).ok());
        _ = fs::remove_file(&path);
        if let Some(manifest) = kept.filter(|manifest| manifest.build == build)
            && let Ok((cluster, connection)) = start(home, installation, &folder, false)
        {
            return Ok((Self { cluster, manifest, place }, connection));
        }
        // The server of a harness that was just killed may still be writing its last files.
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(MARK), ""))?;
        let files = folder.join("files");
        let gone = || Ok((fs::remove_dir_all(&files).is_ok() || !files.exists()).then_some(()));
        interrupt::poll(std::time::Duration::from_secs(10), gone)?
            .with_context(|| format!("cannot remove {}", files.display()))?;
        let (cluster, connection) = start(home, installation, &folder, true)?;
        Ok((
            Self { cluster, manifest: Manifest { build, ..Default::default() }, place },
            connection,
        ))
    }
}

fn start(
    home: &Home,
    installation: &Installation,
    folder: &Path,
    new: bool,
) -> Result<(Cluster, Connection)> {
    let mut cluster = Cluster::at(folder, installation, &home.account)?;
    // It can be built again, and must stay quiet while others are measured.
    let settings = [
        ("fsync", "off"),
        ("autovacuum", "off"),
        ("jit", "off"),
        ("work_mem", "64MB"),
        ("timezone", "UTC"),
    ];
    cluster.settings.extend(settings.map(|(name, value)| (name.into(), value.into())));
    cluster.provide_extension()?;
    if new {
        cluster.initdb(&[])?;
    }
    cluster.start(None, &[])?;
    let connection = cluster.endpoint("postgres").connect()?;
    connection.execute("CREATE EXTENSION IF NOT EXISTS benchprobe")?;
    Ok((cluster, connection))
}

impl Drop for Private {
    fn drop(&mut self) {
        if let Folder::Lasting { manifest, .. } = &self.place
            && self.cluster.stop().and_then(|()| self.cluster.settle()).is_ok()
            && let Ok(text) = serde_json::to_vec(&self.manifest)
        {
            _ = fs::write(manifest, text);
        }
    }
}
