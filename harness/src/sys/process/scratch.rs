//! Folders that last as long as the harness.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::janitor;

const PREFIX: &str = "benchprobe-";

/// A new folder in `parent`. Others may pass through it but not list it, because servers run as
/// another user when the harness is root.
pub fn folder(parent: &Path) -> Result<TempDir> {
    let prefix = format!("{PREFIX}{}-", std::process::id());
    let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent);
    let folder = folder.with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    janitor::remove_afterwards(folder.path())?;
    passable(folder.path())?;
    Ok(folder)
}

/// Makes a folder if it is missing, such that others may pass through it but not list it.
pub fn passable(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o711))?)
}

/// Makes or empties a file that only this user can read. Writes go to its end.
pub fn private_file(path: &Path) -> Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    file.set_len(0)?;
    Ok(file)
}

/// Whether this is such a folder, and the harness that made it has gone.
pub fn is_abandoned(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let pid = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-')?.0.parse().ok());
    pid.is_some_and(benchprobe_host::process::has_ended)
}

/// Bytes that an ordinary user can still write there.
pub fn free_bytes(path: &Path) -> Result<u64> {
    let disk = nix::sys::statvfs::statvfs(path)?;
    Ok(disk.blocks_available() * disk.fragment_size())
}
