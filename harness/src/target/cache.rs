//! Loaded clusters that are kept in the home, so that a later experiment only has to copy one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::fingerprint;
use crate::pg::cluster::{self, Cluster};
use crate::plan::layout::Layout;
use crate::spec::dataset::Dataset;
use crate::store::home::Home;
use crate::store::private::stamp;
use crate::sys::process::scratch;

/// Less than this is loaded about as fast as it is copied.
const LEAST_BYTES: u64 = 50 << 20;

pub struct Entry {
    folder: PathBuf,
    /// Of the server's program. A new build in the same place replaces the entry.
    build: String,
    /// What it holds, for `clean` to say.
    about: String,
}

impl Entry {
    /// `None` for a dataset that is not worth keeping.
    pub fn of(home: &Home, layout: &Layout, dataset: Dataset) -> Option<Self> {
        // The user's tables may be slow to load at any size, and `resume` should find the same statistics.
        let is_worth_it = dataset.given().is_some() || dataset.bytes() >= LEAST_BYTES;
        let build = layout.variant.installation().filter(|_| is_worth_it)?;
        let fingerprint = fingerprint::of_cluster(
            [&build.bindir, layout.pgbench],
            home.account.name(),
            &layout.initdb,
            &layout.loading_settings(dataset),
        );
        Some(Self {
            folder: home.cache().join(format!("{}-{}-{fingerprint}", dataset.slug(), build.major)),
            build: format!("{:?}", stamp(&build.program("postgres"))),
            about: dataset.to_string(),
        })
    }

    /// The stopped cluster, if it is there.
    pub fn data(&self) -> Option<PathBuf> {
        let is_current =
            fs::read_to_string(self.folder.join("build")).is_ok_and(|build| build == self.build);
        is_current.then(|| self.folder.join("data"))
    }

    /// Keeps a copy of a stopped cluster. It appears whole or not at all.
    pub fn keep(&self, cluster: &Cluster) -> Result<()> {
        let parent = self.folder.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(parent)?;
        let draft = scratch::folder(parent)?;
        cluster::copy(&cluster.data(), &draft.path().join("data"))?;
        fs::write(draft.path().join("build"), &self.build)?;
        fs::write(draft.path().join("about"), &self.about)?;
        nix::unistd::syncfs(File::open(parent)?)?;
        if self.data().is_none() {
            _ = fs::remove_dir_all(&self.folder);
            fs::rename(draft.path(), &self.folder)?;
        }
        Ok(())
    }
}
