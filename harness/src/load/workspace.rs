//! The private folder of one run's load, with its script and what it printed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::pg::failure::{Failure, Fault};
use crate::sys::text;

pub struct Workspace(TempDir);

impl Workspace {
    pub fn new(scratch: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("run-").tempdir_in(scratch);
        let folder =
            folder.with_context(|| format!("cannot make a folder in {}", scratch.display()))?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
        Ok(Self(folder))
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Sends what a program prints to the files `stdout` and `stderr`.
    pub fn capture(&self, command: &mut Command) -> Result<()> {
        command
            .stdout(File::create(self.file("stdout"))?)
            .stderr(File::create(self.file("stderr"))?);
        Ok(())
    }

    pub fn lines(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        File::open(self.file(name)).into_iter().flat_map(text::lines)
    }

    /// Why a pgbench failed: its own words, or else `ended`.
    pub fn failure(&self, ended: String) -> anyhow::Error {
        self.complaint().unwrap_or(Failure::new(Fault::Other, ended)).into()
    }

    /// The first error that pgbench printed.
    pub fn complaint(&self) -> Option<Failure> {
        let words = ["error:", "fatal:", "ERROR:", "FATAL:", "aborted", "unrecognized option"];
        let line =
            self.lines("stderr").find(|line| words.iter().any(|word| line.contains(word)))?;
        // The server's own words are the part that matters, and are the same for every client.
        let start = line.find("ERROR:").or(line.find("FATAL:")).unwrap_or(0);
        let folder = format!("{}/", self.0.path().display());
        Some(Failure::read(format!("{:.500}", line[start..].replace(&folder, ""))))
    }
}
