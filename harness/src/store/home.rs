//! The folder with the experiment files, the private store and the clusters.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::Uid;
use tempfile::TempDir;

use crate::pg::account::Account;
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::scratch;

const ROOTS_HOME: &str = "/var/lib/benchprobe";

#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
    experiments: PathBuf,
    pub account: Account,
    /// False when the harness is root and the servers' user cannot get in.
    pub holds_servers: bool,
}

impl Home {
    pub fn open() -> Result<Self> {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let data = variable("XDG_DATA_HOME")
            .or(std::env::home_dir().map(|home| home.join(".local/share")));
        let path = match (variable("BENCHPROBE_HOME"), data) {
            (Some(path), _) => std::path::absolute(path)?,
            // Root's own home is closed to the servers' user.
            _ if Uid::effective().is_root() => ROOTS_HOME.into(),
            (None, Some(data)) => data.join("benchprobe"),
            (None, None) => refuse!("there is no home directory; set BENCHPROBE_HOME"),
        };
        let experiments = path.join("experiments");
        fs::create_dir_all(&experiments).map_err(|error| {
            bad_input!(
                "cannot use {}: {error}; set BENCHPROBE_HOME to a folder of yours",
                path.display()
            )
        })?;
        let account = Account::for_servers()?;
        Ok(Self { holds_servers: account.can_reach(&path), path, experiments, account })
    }

    pub fn experiments(&self) -> PathBuf {
        self.experiments.clone()
    }

    /// The same home, but its experiments are those of one step of a bisection, which no list shows.
    pub fn for_step(&self, bisection: &str, step: &str) -> Result<Self> {
        let experiments = self.path.join("steps").join(bisection).join(step);
        fs::create_dir_all(&experiments)?;
        Ok(Self { experiments, ..self.clone() })
    }

    /// Builds from git, where the servers' user can run them.
    pub fn builds(&self) -> PathBuf {
        if self.holds_servers { &self.path } else { Path::new(ROOTS_HOME) }.join("builds")
    }

    /// Loaded datasets.
    pub fn cache(&self) -> PathBuf {
        self.path.join("cache")
    }

    pub fn clusters(&self) -> PathBuf {
        self.path.join("clusters")
    }

    /// A new folder for clusters, which goes when the harness does.
    pub fn scratch(&self) -> Result<TempDir> {
        if !self.holds_servers {
            return scratch::folder(Path::new("/var/tmp"));
        }
        let clusters = self.clusters();
        scratch::passable(&clusters)?;
        scratch::folder(&clusters)
    }
}
