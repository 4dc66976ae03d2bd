//! Someone's data directory, which is only ever read: whether it can be copied, and which parts.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use benchprobe_host::process;
use benchprobe_model::digest;
use walkdir::WalkDir;

use super::conf;
use crate::sys::error::{bad_input, refuse};

/// What a copy needs. Settings, signal files and `tablespace_map` would lead it back to the original.
const COPIED: [&str; 12] = [
    "PG_VERSION",
    "backup_label",
    "base",
    "global",
    "pg_commit_ts",
    "pg_multixact",
    "pg_serial",
    "pg_subtrans",
    "pg_tblspc",
    "pg_twophase",
    "pg_wal",
    "pg_xact",
];

/// Returns its major version.
pub fn check(path: &Path) -> Result<u32> {
    let name = path.display();
    let version = match fs::read_to_string(path.join("PG_VERSION")) {
        Ok(version) => version,
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied || !path.exists() => {
            refuse!("cannot read {name}: {error}; check the path, and run as its owner or as root")
        }
        Err(_) if path.join("base.tar").exists() || path.join("base.tar.gz").exists() => refuse!(
            "{name} is a base backup in tar format; extract base.tar into a folder and pg_wal.tar into its pg_wal, and give that folder"
        ),
        Err(_) => refuse!(
            "{name} is no data directory, since it has no PG_VERSION; give the folder that has, or a dump with --dump"
        ),
    };
    if let Some(pid) = server(path) {
        refuse!(
            "a server is running in {name} (process {pid}), so a copy would be torn; stop it, or give --data a backup made with pg_basebackup"
        );
    } else if !path.join("global/pg_control").is_file() {
        refuse!("{name} has no global/pg_control; give the whole data directory");
    }
    let label = fs::read_to_string(path.join("backup_label")).unwrap_or_default();
    if label.contains("INCREMENTAL FROM LSN") {
        refuse!("{name} is an incremental backup; make a full one of it with pg_combinebackup");
    }
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok());
    major.ok_or_else(|| bad_input!("{name} has a damaged PG_VERSION; give a whole data directory"))
}

/// A server works in its data directory, also when a container gives it another pid and path. A
/// postmaster.pid alone proves nothing, since a crash leaves it and a copy takes it along.
fn server(path: &Path) -> Option<i32> {
    let place = |path: &Path| fs::metadata(path).ok().map(|folder| (folder.dev(), folder.ino()));
    let lock = fs::read_to_string(path.join("postmaster.pid")).ok()?;
    let mut lines = lock.lines();
    let named = lines.next().and_then(|pid| pid.trim_start_matches('-').parse::<i32>().ok());
    let named = named.filter(|_| lines.next().is_some_and(|at| place(at.as_ref()) == place(path)));
    let pids = fs::read_dir("/proc").ok()?.flatten();
    pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(|&pid| {
        let is_here = match place(format!("/proc/{pid}/cwd").as_ref()) {
            None => named == Some(pid) && !process::has_ended(pid),
            seen => seen == place(path),
        };
        is_here && process::name(pid).is_some_and(|name| name.starts_with("post"))
    })
}

/// The folders and files of a copy, each by its path below the directory. Links are followed, so
/// that the copy holds its tablespaces and its WAL itself.
pub fn parts(path: &Path, major: u32) -> Result<Vec<(PathBuf, Metadata)>> {
    let below = |entry: &Path| entry.strip_prefix(path).unwrap_or(entry).to_owned();
    let is_copied = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        match entry.depth() {
            _ if name.starts_with("pgsql_tmp") || name == "lost+found" => false,
            // Servers of other majors may share a tablespace's folder.
            2 if below(entry.path()).starts_with("pg_tblspc") => {
                name.starts_with(&format!("PG_{major}_"))
            }
            _ => true,
        }
    };
    let tops =
        COPIED.iter().map(|name| path.join(name)).filter(|top| top.symlink_metadata().is_ok());
    let walk = |top| WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
    let each = tops.flat_map(|top| walk(top).filter_entry(is_copied)).map(|entry| {
        entry.and_then(|entry| Ok((below(entry.path()), entry.metadata()?))).map_err(|error| {
            bad_input!(
                "cannot read all of {}: {error}; its tablespaces and its pg_wal must be where their links point, and readable",
                path.display()
            )
        })
    });
    each.collect()
}

/// Of its settings, its control file and its files' names, sizes and times, which every write changes;
/// and its size.
pub fn digest(path: &Path, major: u32) -> Result<(u64, u64)> {
    let mut hash = digest::of_bytes(&fs::read(path.join("global/pg_control"))?);
    let mut bytes = 0;
    for (name, file) in parts(path, major)?.iter().filter(|(_, part)| part.is_file()) {
        let facts = (hash, name, file.len(), file.mtime(), file.mtime_nsec());
        hash = digest::of_text(&serde_json::to_string(&facts)?);
        bytes += file.len();
    }
    hash = digest::of_text(&serde_json::to_string(&(hash, conf::settings(path)))?);
    Ok((hash, bytes))
}
