//! One pgbench process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use benchprobe_formats::pgbench_log::Transaction;
use indexmap::IndexMap;
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::log::Logs;
use super::tally::Tally;
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::workload::{Cell, Script};
use crate::process::child::Child;
use crate::process::placement;
use crate::server::connection::Endpoint;

/// The harness ends a timed run itself, with SIGALRM, which pgbench takes as its `-T` expiring.
const LONGER_THAN_ANY_RUN: &str = "--time=99999999";

pub struct Pgbench {
    process: Child,
    logs: Logs,
    folder: TempDir,
}

/// What one run is told, beyond its cell.
pub struct Order<'a> {
    pub endpoint: &'a Endpoint,
    pub with_extension: bool,
    pub cores: Option<u32>,
    pub seed: u32,
    /// Transactions for each client; `None` runs until [`Pgbench::finish`].
    pub iterations: Option<u32>,
    /// What goes before and after a script's text.
    pub frame: (&'static str, &'static str),
}

/// The options that say what to send. `script` is where a script's text has been written.
pub fn options(plan: &Plan, cell: &Cell, variant: &Planned, script: &Path) -> Vec<OsString> {
    let workload = plan.workload(cell);
    // Without -n, pgbench would truncate pgbench_history, even for a script.
    let mut options = vec![
        "--no-vacuum".to_owned(),
        format!("--client={}", cell.clients),
        format!("--jobs={}", cell.threads),
        format!("--protocol={}", cell.protocol),
    ];
    let variables: IndexMap<_, _> =
        workload.variables.0.iter().chain(&variant.spec.variables.0).collect();
    options.extend(variables.iter().map(|(name, value)| format!("--define={name}={value}")));
    match workload.script(false) {
        Script::Named(builtin) => options.push(format!("--builtin={builtin}")),
        Script::Text(_) => {
            options.extend(cell.scale.map(|scale| format!("--scale={scale}")));
            // pgbench reads what follows the last @ as a weight.
            options.push(format!("--file={}@1", script.display()));
        }
    }
    options.into_iter().map(OsString::from).collect()
}

impl Pgbench {
    pub fn launch(
        plan: &Plan,
        cell: &Cell,
        variant: &Planned,
        order: &Order,
        scratch: &Path,
    ) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("run-").tempdir_in(scratch)?;
        fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let file = |name: &str| folder.path().join(name);
        let workload = plan.workload(cell);
        if let Script::Text(text) = workload.script(order.with_extension) {
            let (before, after) = order.frame;
            // A second semicolon would be one more statement.
            let is_open = !after.is_empty() && !text.trim_end().ends_with(';');
            fs::write(
                file("script.sql"),
                [before, &text, if is_open { "\n;" } else { "" }, after].concat(),
            )?;
        }
        let mut options = options(plan, cell, variant, &file("script.sql"));
        let length =
            order.iterations.map_or(LONGER_THAN_ANY_RUN.into(), |n| format!("--transactions={n}"));
        let prefix = file("log").display().to_string();
        let own = [
            length,
            format!("--random-seed={}", order.seed),
            "--log".into(),
            format!("--log-prefix={prefix}"),
        ];
        options.extend(own.map(OsString::from));
        options.push("--progress=1".into());

        let endpoint =
            order.endpoint.with_settings(&variant.session_settings(workload, order.with_extension));
        let mut command = endpoint.client(plan.pgbench.clone(), options);
        command.stdout(File::create(file("stdout"))?).stderr(File::create(file("stderr"))?);
        placement::pin(&mut command, order.cores)?;
        let process = Child::spawn(&mut command, Signal::SIGKILL)?;
        let logs = Logs::new(&format!("{prefix}.{}", process.pid()), cell.threads);
        Ok(Self { process, logs, folder })
    }

    pub fn pid(&self) -> i32 {
        self.process.pid()
    }

    /// Its log appears after it has set up its handler for SIGALRM.
    pub fn has_begun(&self) -> bool {
        self.logs.exist()
    }

    /// It reports progress only once all its clients are connected.
    pub fn has_reported(&self) -> bool {
        self.printed("stderr").take(1000).any(|line| line.starts_with("progress:"))
    }

    /// Asks it to end once the transactions in flight have.
    pub fn finish(&mut self) {
        self.process.signal(Signal::SIGALRM);
    }

    /// Stops it at once. Thawing its family lets it go on.
    pub fn halt(&mut self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.status()
    }

    pub fn count_into(&mut self, tally: &mut Tally) -> Result<()> {
        self.drain(|transaction| tally.add(transaction))
    }

    /// Counts what it can before `deadline`. Among many busy threads, the harness may read more
    /// slowly than they write.
    pub fn count_until(&mut self, tally: &mut Tally, deadline: Instant) -> Result<()> {
        self.logs.drain(|transaction| tally.add(transaction), Some(deadline))
    }

    pub fn drain(&mut self, take: impl FnMut(Transaction)) -> Result<()> {
        self.logs.drain(take, None)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        self.process.wait(limit)
    }

    pub fn outputs(&self) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|name| self.folder.path().join(name))
    }

    fn printed(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        let file = File::open(self.folder.path().join(name)).into_iter();
        let lines = file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        lines.map(|line| String::from_utf8_lossy(&line).into_owned())
    }

    /// Its first error message.
    pub fn complaint(&self) -> Option<String> {
        let words = ["error:", "fatal:", "ERROR:", "FATAL:", "aborted"];
        let line =
            self.printed("stderr").find(|line| words.iter().any(|word| line.contains(word)))?;
        // The server's own words are the part that matters, and are the same for every client.
        let start = line.find("ERROR:").or(line.find("FATAL:")).unwrap_or(0);
        let folder = format!("{}/", self.folder.path().display());
        Some(line[start..].replace(&folder, "").chars().take(500).collect())
    }

    /// Success is exit 0, some work, no failure and a whole log; pgbench prints a tps without them.
    pub fn check(&mut self, tally: &Tally) -> Result<()> {
        match self.status()? {
            Some(status) if status.success() => {}
            Some(status) => {
                bail!("{}", self.complaint().unwrap_or(format!("pgbench ended with {status}")))
            }
            None => bail!("pgbench has not ended"),
        }
        ensure!(
            tally.failed == 0,
            "{} transactions failed, by serialization or deadlock",
            tally.failed
        );
        ensure!(
            tally.measured > 0.0 && tally.seconds() > 0.0,
            "no transaction ran in the measured time"
        );
        let processed = self.printed("stdout").find_map(|line| {
            let count = line.strip_prefix("number of transactions actually processed: ")?;
            count.split('/').next()?.parse::<u64>().ok()
        });
        ensure!(
            processed == Some(tally.done),
            "pgbench's log lacks transactions; is the disk full?"
        );
        Ok(())
    }
}
