//! Builds that are kept in the home. One appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::pg::installation::DATA_FORMAT;
use crate::sys::error::refuse;
use crate::sys::process::{child, scratch};
use crate::sys::progress;

/// For the source, its objects and the installed files.
const LEAST_FREE_BYTES: u64 = 1 << 30;

/// Beside the builds: the log of the last one that failed.
pub const FAILURE_LOG: &str = "failed.log";

/// A folder that is the build's prefix.
#[derive(PartialEq)]
pub struct Entry {
    pub folder: PathBuf,
}

/// A build that is under way. It goes with the harness.
pub struct Draft(TempDir);

impl Draft {
    pub fn source(&self) -> PathBuf {
        self.0.path().join("source")
    }

    /// What `make install` takes for the root.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Every build is configured with [`Self::PREFIX`], so that they differ in nothing but their
    /// source, and ccache knows them again. PostgreSQL finds its files wherever it is moved.
    pub fn prefix(&self) -> PathBuf {
        self.root().join(&Self::PREFIX[1..])
    }

    pub const PREFIX: &str = "/benchprobe/pgsql";

    pub fn failure_log(&self) -> PathBuf {
        self.root().with_file_name(FAILURE_LOG)
    }
}

impl Entry {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn is_built(&self) -> bool {
        self.folder.join(DATA_FORMAT).exists()
    }

    pub fn bindir(&self) -> PathBuf {
        self.folder.join("bin")
    }

    pub fn draft(&self) -> Result<Draft> {
        let parent = self.folder.parent().context("no folder")?;
        scratch::passable(parent)?;
        let free = scratch::free_bytes(parent)?;
        if free < LEAST_FREE_BYTES {
            refuse!(
                "a build needs about 1 GB of disk, and {} has {} free; run \"benchprobe clean\", or set BENCHPROBE_HOME",
                parent.display(),
                progress::bytes(free)
            );
        }
        scratch::folder(parent).map(Draft)
    }

    /// `about` is what `clean` says of it.
    pub fn keep(&self, draft: Draft, data_format: &str, about: &str) -> Result<()> {
        let prefix = draft.prefix();
        fs::write(prefix.join("about"), format!("a build of {about}"))?;
        fs::write(prefix.join(DATA_FORMAT), data_format)?;
        child::run(Command::new("chmod").args(["-R", "a+rX,go-w"]).arg(&prefix))?;
        nix::unistd::syncfs(File::open(&prefix)?)?;
        // Another harness may have been quicker.
        if !self.is_built() {
            _ = fs::remove_dir_all(&self.folder);
            fs::rename(prefix, &self.folder)
                .or_else(|why| if self.is_built() { Ok(()) } else { Err(why) })?;
        }
        Ok(())
    }

    /// So that what is left of it is never taken for a whole one.
    pub fn spoil(&self) {
        _ = fs::remove_file(self.folder.join(DATA_FORMAT));
    }
}
