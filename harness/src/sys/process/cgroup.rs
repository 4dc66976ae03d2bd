//! A limit on the memory of a family of processes, its page cache included.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{child, janitor};

pub struct MemoryLimit(PathBuf);

impl MemoryLimit {
    /// A cgroup in the harness's own or, since version 2 allows no controller below a cgroup with
    /// processes, beside it. That takes root, or a cgroup that systemd has delegated to the user.
    pub fn new(bytes: u64) -> Result<Self> {
        let own = benchprobe_host::machine::memory_cgroups();
        let mut places = own.iter().flat_map(|(folder, file)| {
            folder.ancestors().take(2).map(move |parent| (parent, *file))
        });
        places
            .find_map(|(parent, file)| Self::within(parent, file, bytes).ok())
            .context("no cgroup can be made here")
    }

    fn within(parent: &Path, limit_file: &str, bytes: u64) -> Result<Self> {
        fs::metadata(parent.join("cgroup.procs"))?;
        let folder = parent.join(format!("benchprobe-{:08x}", fastrand::u32(..)));
        fs::create_dir(&folder)?;
        let limit = Self(folder);
        janitor::remove_afterwards(&limit.0)?;
        let set = |file: &str, value: u64| {
            File::options()
                .write(true)
                .open(limit.0.join(file))?
                .write_all(value.to_string().as_bytes())
        };
        set(limit_file, bytes)?;
        // Else shared buffers would go to swap, where there is any.
        _ = set("memory.swap.max", 0).or_else(|_| set("memory.swappiness", 0));
        Ok(limit)
    }

    /// Whether a process can be put under a limit here.
    pub fn is_available() -> bool {
        let mut probe = Command::new("true");
        Self::new(1 << 30).is_ok_and(|limit| {
            limit.apply(&mut probe).and_then(|()| child::run(&mut probe)).is_ok()
        })
    }

    pub fn apply(&self, command: &mut Command) -> Result<()> {
        let members = File::options().write(true).open(self.0.join("cgroup.procs"))?;
        // SAFETY: a write to an open file is safe between fork and exec. 0 means the writer.
        unsafe { command.pre_exec(move || (&members).write_all(b"0")) };
        Ok(())
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}
