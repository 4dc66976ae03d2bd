//! Finds the programs that make the load.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::installation::Installation;
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::child;

pub fn sysbench() -> Result<PathBuf> {
    which::which("sysbench").map_err(|_| {
        bad_input!(
            "sysbench was not found; install version 1.0 or later (on Debian: apt install sysbench)"
        )
    })
}

/// The one that is `named`, or else the newest, which can talk to all the others.
pub fn pgbench(named: Option<&Path>, mut installations: Vec<Installation>) -> Result<PathBuf> {
    installations.sort_by_key(|build| {
        std::cmp::Reverse((build.major, build.version.len(), build.version.clone()))
    });
    let found = match named {
        Some(path) => which::which(path).ok(),
        None => {
            let bundled = installations
                .into_iter()
                .chain(Installation::all())
                .map(|build| build.program("pgbench"));
            bundled.chain(["pgbench".into()]).find_map(|path| which::which(path).ok())
        }
    };
    match found {
        Some(path) => Ok(std::path::absolute(path)?),
        None => refuse!("pgbench was not found; install it, or name it with the key pgbench"),
    }
}

/// Refuses a pgbench that cannot try a transaction again.
pub fn check_retries(pgbench: &Path) -> Result<()> {
    if !child::run(Command::new(pgbench).arg("--help"))?.contains("--max-tries") {
        refuse!(
            "--max-tries needs pgbench 15 or later, and {} is older; name a newer one with the key pgbench in an experiment file, since it can drive older servers too",
            pgbench.display()
        );
    }
    Ok(())
}
