//! One pgbench process.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use benchprobe_formats::pgbench_log::Transaction;
use indexmap::IndexMap;
use nix::sys::signal::Signal;

use super::Request;
use super::log::Logs;
use super::tally::Tally;
use super::workspace::Workspace;
use crate::pg::failure::{Failure, Fault};
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::keywords::Builtin;
use crate::spec::source::Source;
use crate::spec::workload::Script;
use crate::sys::process::child::{self, Child};
use crate::sys::process::placement;

/// The harness ends a timed run itself, with SIGALRM, which pgbench takes as its `-T` expiring.
const LONGER_THAN_ANY_RUN: &str = "--time=99999999";
/// pgbench's own latency must be right at a fixed rate, where only it knows when a transaction was
/// due, and for a fixed count, where a client's first transaction counts. A last meta-command makes
/// it read the clock after the answer has come.
const READ_THE_CLOCK: &str = "\n\\set benchprobe 0\n";

/// However slow the server, a transaction in flight would have counted in part.
const STARVED: &str =
    "pgbench sent nothing in the measured time; raise --duration, or use a quieter machine";

pub struct Pgbench {
    process: Child,
    logs: Logs,
    pub workspace: Workspace,
}

/// The options that say what to send. `script` is where a script's text has been written; without
/// one, it is a builtin of pgbench's.
pub fn options(cell: &Cell, variant: &Variant, script: Option<&Path>) -> Vec<String> {
    let workload = &cell.workload;
    // Without -n, pgbench would truncate pgbench_history, even for a script.
    let mut options = vec![
        "--no-vacuum".to_owned(),
        format!("--client={}", cell.clients),
        format!("--jobs={}", cell.threads),
        format!("--protocol={}", cell.protocol),
    ];
    options.extend(cell.rate.map(|rate| format!("--rate={rate}")));
    let variables: IndexMap<_, _> =
        workload.variables.0.iter().chain(&variant.spec.variables.0).collect();
    options.extend(variables.iter().map(|(name, value)| format!("--define={name}={value}")));
    match script {
        None => {
            if let Script::Named(builtin) = workload.script(false) {
                options.push(format!("--builtin={builtin}"));
            }
        }
        Some(script) => {
            options.extend(cell.scale.map(|scale| format!("--scale={scale}")));
            // pgbench reads what follows the last @ as a weight.
            options.push(format!("--file={}@1", script.display()));
        }
    }
    options
}

/// The options that say how long to run, and where to log.
pub fn run_options(request: Request, log_prefix: &str) -> [String; 5] {
    [
        request.iterations.map_or(LONGER_THAN_ANY_RUN.into(), |n| format!("--transactions={n}")),
        format!("--random-seed={}", request.seed),
        "--log".into(),
        format!("--log-prefix={log_prefix}"),
        "--progress=1".into(),
    ]
}

/// The options that make its tables.
pub fn table_options(scale: u32, fillfactor: u32) -> [String; 4] {
    [
        "--initialize".into(),
        "--quiet".into(),
        format!("--scale={scale}"),
        format!("--fillfactor={fillfactor}"),
    ]
}

pub fn builtin_text(pgbench: &Path, builtin: Builtin) -> Result<String> {
    let shown = child::run(Command::new(pgbench).arg(format!("--show-script={builtin}")));
    shown.context("pgbench 13 or later is needed")
}

/// The script that pgbench is given; `None` where its own builtin serves as it is.
pub fn script(request: Request) -> Result<Option<String>> {
    let cell = request.cell;
    let needs_latency = cell.rate.is_some() || request.iterations.is_some();
    let (before, after) = match request.frame {
        (before, "") if needs_latency => (before, READ_THE_CLOCK),
        frame => frame,
    };
    let text = match (cell.workload.script(request.with_extension), request.schema) {
        (Script::Text(text), _) => text,
        (Script::Named(_), None) if after.is_empty() => return Ok(None),
        (Script::Named(builtin), schema) => {
            let shown = builtin_text(&request.tools.pgbench, builtin)?;
            schema.map_or(shown.clone(), |schema| {
                shown.replace(" pgbench_", &format!(" {schema}.pgbench_"))
            })
        }
    };
    // A meta-command ends an open statement. A semicolon here could be one more.
    Ok(Some([before, &text, after].concat()))
}

/// Success is some work, no failure and a whole log; pgbench prints a tps without them.
pub fn check_log(tally: &Tally, mut summary: impl Iterator<Item = String>) -> Result<()> {
    ensure!(
        tally.failed == 0,
        "{} transactions failed, by serialization or deadlock",
        tally.failed
    );
    let processed = summary.find_map(|line| {
        let count = line.strip_prefix("number of transactions actually processed: ")?;
        count.split('/').next()?.parse::<u64>().ok()
    });
    ensure!(processed == Some(tally.done), "pgbench's log lacks transactions; is the disk full?");
    match (tally.measured > 0.0 && tally.seconds() > 0.0, tally.is_paced) {
        (true, _) => Ok(()),
        (false, true) => {
            bail!("no transaction ended in the measured time; raise --rate or --duration")
        }
        (false, false) => bail!(Failure::new(Fault::Starved, STARVED)),
    }
}

impl Pgbench {
    pub fn launch(request: Request) -> Result<Self> {
        let Request { tools, cell, variant, scratch, .. } = request;
        let workspace = Workspace::new(scratch)?;
        // pgbench's errors name the file.
        let stem = cell.workload.source().map_or("script".into(), Source::stem);
        let (text, path) = (script(request)?, workspace.file(&format!("{stem}.sql")));
        text.iter().try_for_each(|text| fs::write(&path, text))?;
        let mut options = options(cell, variant, text.map(|_| path.as_path()));
        let prefix = workspace.file("log").display().to_string();
        options.extend(run_options(request, &prefix));

        let settings = variant.session_settings(&cell.workload, request.with_extension);
        let mut command = request.endpoint.with_settings(&settings).client(&tools.pgbench, options);
        workspace.capture(&mut command)?;
        placement::pin(&mut command, request.cores)?;
        let process = Child::spawn(&mut command, Signal::SIGKILL)?;
        let logs = Logs::new(&format!("{prefix}.{}", process.pid()), cell.threads);
        Ok(Self { process, logs, workspace })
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
        self.workspace.lines("stderr").take(1000).any(|line| line.starts_with("progress:"))
    }

    /// Asks it to end once the transactions in flight have.
    pub fn finish(&mut self) {
        self.process.signal(Signal::SIGALRM);
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.status()
    }

    /// Among many busy threads the harness may read more slowly than they write, so what is not
    /// read by `deadline` waits for the next call.
    pub fn drain(
        &mut self,
        take: impl FnMut(Transaction),
        deadline: Option<Instant>,
    ) -> Result<()> {
        self.logs.drain(take, deadline)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        self.process.wait(limit)
    }

    pub fn check(&mut self, tally: &Tally) -> Result<()> {
        match self.status()? {
            Some(status) if status.success() => check_log(tally, self.workspace.lines("stdout")),
            Some(status) => Err(self.workspace.failure(format!("pgbench ended with {status}"))),
            None => bail!("pgbench has not ended"),
        }
    }
}
