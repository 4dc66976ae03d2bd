//! A cluster that the harness owns. It listens only on a socket that no other user can reach.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use benchprobe_host::process;
use indexmap::IndexMap;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::signal::Signal;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use tempfile::TempDir;

use super::account::Account;
use super::connection::Endpoint;
use super::failure::Failure;
use super::initdb::Initdb;
use super::installation::Installation;
use super::launch::Launch;
use super::snapshot;
use crate::sys::error::{bad_input, refuse};
use crate::sys::process::cgroup::MemoryLimit;
use crate::sys::process::child::{self, Child, Job};
use crate::sys::process::{family, janitor, placement, scratch};
use crate::sys::{interrupt, text};

/// Settings that would open the cluster to others, or point it at someone else's files.
pub const RESERVED_SETTINGS: [&str; 9] = [
    "listen_addresses",
    "port",
    "unix_socket_directories",
    "unix_socket_permissions",
    "data_directory",
    "config_file",
    "hba_file",
    "ident_file",
    "external_pid_file",
];
/// Long enough for a checkpoint of a large shared_buffers.
const PATIENCE: Duration = Duration::from_secs(1800);

pub struct Cluster {
    // First, so that the server has ended before its folders go.
    postmaster: Option<Child>,
    pub installation: Installation,
    pub settings: IndexMap<String, String>,
    pub launch: Launch,
    memory_limit: Option<MemoryLimit>,
    /// The postmaster's own, which under a wrapper may not be the child's.
    pid: i32,
    is_starting: bool,
    account: Account,
    /// The harness's own. In it, `files` is the server's, and holds `data` and its snapshot.
    folder: PathBuf,
    /// Apart from the rest, because a socket's path may have only 107 bytes.
    sockets: TempDir,
}

impl Cluster {
    /// A cluster in `folder`, which may hold one already.
    pub fn at(folder: &Path, installation: &Installation, account: &Account) -> Result<Self> {
        if !account.can_reach(&installation.program("postgres")) {
            refuse!(
                "servers run as {} when benchprobe is root, and that user cannot reach {}; \
                 move the build to a place such as /opt, or set BENCHPROBE_USER",
                account.name(),
                installation.bindir.display()
            );
        }
        scratch::passable(folder)?;
        let sockets = scratch::folder(Path::new("/tmp"))?;
        account.make_folder(&sockets.path().join("s"))?;
        Ok(Self {
            postmaster: None,
            installation: installation.clone(),
            settings: IndexMap::new(),
            launch: Launch::default(),
            memory_limit: None,
            pid: 0,
            is_starting: false,
            account: account.clone(),
            folder: folder.to_owned(),
            sockets,
        })
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("files/data")
    }

    fn snapshot(&self) -> PathBuf {
        self.folder.join("files/snapshot")
    }

    /// What the server has said since it last started.
    pub fn log(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    fn empty(&self) -> Result<()> {
        _ = fs::remove_dir_all(self.folder.join("files"));
        self.account.make_folder(&self.folder.join("files"))
    }

    /// Makes it a copy of a stopped cluster.
    pub fn copy_from(&self, data: &Path) -> Result<()> {
        self.empty().and_then(|()| copy(data, &self.data()))
    }

    /// Makes it the stopped cluster at `data`, which is on the same file system.
    pub fn take_over(&self, data: &Path) -> Result<()> {
        self.empty()?;
        fs::rename(data, self.data()).context("cannot move the cluster")
    }

    /// A copy would share the files of a tablespace with the original.
    pub fn can_be_copied(&self) -> bool {
        let tablespaces = fs::read_dir(self.data().join("pg_tblspc")).into_iter().flatten();
        !tablespaces.flatten().any(|entry| entry.path().is_symlink())
    }

    /// The size of a WAL segment, which initdb has chosen.
    pub fn segment_bytes(&self) -> Result<u64> {
        let entries = fs::read_dir(self.data().join("pg_wal"))?.flatten();
        let files = entries.flat_map(|entry| entry.metadata()).filter(|file| file.is_file());
        files.map(|file| file.len()).max().context("the cluster has no WAL")
    }

    pub fn initdb(&self, options: &[String]) -> Result<()> {
        self.begin_initdb(options)?.finish()
    }

    pub fn begin_initdb(&self, options: &[String]) -> Result<Initdb> {
        self.empty()?;
        let mut initdb = self.account.command(self.installation.program("initdb"));
        initdb.args(initdb_options(options)).arg("-D").arg(self.data());
        Initdb::start(&mut initdb)
    }

    /// Lets the server load the extension, if there is one for it.
    pub fn provide_extension(&mut self) -> Result<()> {
        if let Some(extension) = self.installation.extension() {
            self.settings
                .extend(extension.provide(self.installation.major, &self.folder.join("stage"))?);
        }
        Ok(())
    }

    fn postgres(&self, launch: &Launch) -> Command {
        let mut command = launch.command(&self.account, &self.installation.server(launch.layout));
        command.arg("-D").arg(self.data()).args(["-h", "", "-p", "5432", "-k"]);
        command.arg(self.sockets.path().join("s"));
        for (name, value) in &self.settings {
            command.arg("-c").arg(format!("{name}={value}"));
        }
        command
    }

    /// Has the server read its settings, without starting.
    pub fn check_settings(&self) -> Result<()> {
        child::run(self.postgres(&Launch::default()).args(["-C", "port"])).map(drop).map_err(
            |error| {
                let said = error.to_string();
                let reasons = said
                    .lines()
                    .map(|line| line.split_once(":  ").map_or(line, |(_, reason)| reason));
                let reason = reasons.collect::<Vec<_>>().join("; ");
                bad_input!(
                    "PostgreSQL {} refuses the settings: {reason}",
                    self.installation.version
                )
            },
        )
    }

    /// `extra` are settings for this once, each `name=value`.
    pub fn start(&mut self, cores: Option<u32>, extra: &[String]) -> Result<()> {
        self.spawn(cores, extra).and_then(|()| self.await_start())
    }

    /// The first half of [`Self::start`].
    pub fn spawn(&mut self, cores: Option<u32>, extra: &[String]) -> Result<()> {
        let log = scratch::private_file(&self.log())?;
        let mut command = self.postgres(&self.launch);
        command.args(extra.iter().flat_map(|setting| ["-c", setting]));
        placement::pin(command.stdout(log.try_clone()?).stderr(log), cores)?;
        self.memory_limit.iter().try_for_each(|limit| limit.apply(&mut command))?;
        self.postmaster = Some(Child::spawn(&mut command, Signal::SIGQUIT)?);
        (self.pid, self.is_starting) = (0, true);
        Ok(())
    }

    /// The second half.
    pub fn await_start(&mut self) -> Result<()> {
        let is_starting = std::mem::take(&mut self.is_starting);
        let Some(mut postmaster) = self.postmaster.take_if(|_| is_starting) else { return Ok(()) };
        let pid_file = self.data().join("postmaster.pid");
        let ready = interrupt::poll(PATIENCE, || {
            let text = fs::read_to_string(&pid_file).unwrap_or_default();
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            self.pid = lines.first().and_then(|pid| pid.parse().ok()).unwrap_or(0);
            let ready = lines.get(7) == Some(&"ready")
                && process::family(postmaster.pid()).contains(&self.pid);
            Ok(ready.then_some(true).or(postmaster.status()?.map(|_| false)))
        })?;
        if ready != Some(true) {
            bail!(
                "the server did not start: {}",
                self.complaint()
                    .map(|said| said.message)
                    .or_else(|| self.said(&[""]))
                    .unwrap_or("it gave no reason".into())
            );
        }
        if self.pid != postmaster.pid() {
            // The kernel's signal at the harness's death would reach only the wrapper.
            janitor::watch(self.pid, Signal::SIGQUIT)?;
        }
        self.postmaster = Some(postmaster);
        // The loader only mentions this, and the variant would be the same as the baseline.
        self.said(&["cannot be preloaded"]).map_or(Ok(()), |line| bail!("{line}"))
    }

    /// Begins a clean shutdown.
    pub fn ask_to_stop(&self) {
        if self.pid().is_some_and(|child| process::family(child).contains(&self.pid)) {
            family::send(&[self.pid], Signal::SIGINT);
        }
    }

    /// A clean shutdown, with its checkpoint.
    pub fn stop(&mut self) -> Result<()> {
        self.await_start()?;
        self.ask_to_stop();
        if let Some(mut postmaster) = self.postmaster.take() {
            let status = postmaster.wait(PATIENCE)?.context("the server did not stop")?;
            ensure!(status.success(), "the server crashed as it shut down");
        }
        Ok(())
    }

    /// An immediate shutdown.
    pub fn abandon(&mut self) {
        // A wrapper need not pass the signal on, and only the postmaster frees its shared memory.
        if let Some(wrapper) = self.postmaster.take()
            && wrapper.pid() != self.pid
            && process::family(wrapper.pid()).contains(&self.pid)
        {
            family::end(self.pid, Signal::SIGQUIT);
        }
    }

    pub fn pid(&self) -> Option<i32> {
        self.postmaster.as_ref().map(Child::pid)
    }

    pub fn endpoint(&self, database: &str) -> Endpoint {
        Endpoint::private(&self.sockets.path().join("s"), database)
    }

    /// Keeps a copy of the stopped cluster, for [`Self::restore`].
    pub fn take_snapshot(&self) -> Result<()> {
        copy(&self.data(), &self.snapshot())
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot().exists()
    }

    /// Throws away what was written since the snapshot, if there is one.
    pub fn restore(&mut self) -> Result<()> {
        if self.has_snapshot() {
            self.abandon();
            let recycles = self.settings.get("wal_recycle").is_none_or(|value| value == "on");
            snapshot::restore(&self.snapshot(), &self.data(), recycles, copy)
                .context("cannot restore the cluster")?;
            self.settle()?;
        }
        Ok(())
    }

    /// From now on its server runs under this limit. It takes hold at the next [`Self::settle`].
    pub fn limit_memory(&mut self, bytes: u64) -> Result<()> {
        if statfs(&self.folder)?.filesystem_type() == TMPFS_MAGIC {
            refuse!(
                "memory_limit needs a disk, and {} is in memory; set BENCHPROBE_HOME",
                self.folder.display()
            );
        }
        self.memory_limit = Some(MemoryLimit::new(bytes)?);
        Ok(())
    }

    /// Writes dirty pages out now, so that the kernel does not do it during a measurement.
    pub fn settle(&self) -> Result<()> {
        nix::unistd::syncfs(File::open(&self.folder)?)?;
        let Some(limit) = &self.memory_limit else { return Ok(()) };
        // Cached pages count against whoever first read them. So drop ours, and read them as the server.
        let databases = fs::read_dir(self.data().join("base"))?.flatten();
        let files =
            databases.flat_map(|database| fs::read_dir(database.path())).flatten().flatten();
        for file in files.flat_map(|file| File::open(file.path())) {
            posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        }
        let mut read = self.account.command("find");
        read.arg(self.data().join("base"))
            .args(["-type", "f", "-size", "+1M", "-exec", "cat", "{}", "+"]);
        limit.apply(&mut read)?;
        Job::start(&mut read, Stdio::null(), Some(Stdio::null()))?.finish(None).map(drop)
    }

    /// The server's account of what went wrong: a crash if there was one, else its first error.
    pub fn complaint(&self) -> Option<Failure> {
        self.said(&["PANIC:", "TRAP:", "was terminated by"])
            .or_else(|| self.said(&["FATAL:", "ERROR:"]))
            .map(Failure::read)
    }

    /// The first line of its log with any of these words.
    fn said(&self, words: &[&str]) -> Option<String> {
        let log = text::tail(&File::open(self.log()).ok()?, 1 << 16).ok()?;
        let line = log.lines().find(|line| words.iter().any(|word| line.contains(word)))?;
        let levels = ["PANIC:", "FATAL:", "ERROR:", "LOG:"];
        let start = levels.iter().filter_map(|level| line.find(level)).min().unwrap_or(0);
        Some(line[start..].chars().take(500).collect())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.abandon();
    }
}

/// Copies a stopped cluster, with its owner.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut cp = Command::new("cp");
    cp.args(["-a", "--reflink=auto"]).arg(from).arg(to).env("LC_ALL", "C");
    child::run(&mut cp).context("cannot copy the cluster").map(drop)
}

/// The same for every cluster, so that the machine's locale is no hidden variable.
pub fn initdb_options(extra: &[String]) -> Vec<String> {
    let fixed =
        ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
    fixed.iter().map(|&option| option.to_owned()).chain(extra.iter().cloned()).collect()
}
