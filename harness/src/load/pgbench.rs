//! One pgbench process.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use benchprobe_formats::pgbench_log::Transaction;
use indexmap::IndexMap;
use nix::sys::signal::Signal;

use super::gate::Gate;
use super::log::Logs;
use super::program::Program;
use super::tally::Tally;
use super::workspace::Workspace;
use super::{Request, Totals};
use crate::pg::failure::{Failure, Fault};
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::keywords::Builtin;
use crate::spec::workload::{Script, Workload};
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

/// pgbench takes 0 for no limit only in a timed run.
const ENDLESS_TRIES: u32 = 1_000_000_000;

/// A script as pgbench is given it.
#[derive(Clone)]
pub struct ScriptFile {
    /// Without a folder. pgbench's errors name the file.
    pub name: String,
    pub text: String,
    pub weight: u32,
}

pub struct Pgbench {
    process: Child,
    logs: Logs,
    pub workspace: Workspace,
    reconnects: bool,
    allows_conflicts: bool,
}

/// The options that say what to send. The scripts have been written to `folder`; without any, it is a
/// builtin of pgbench's.
pub fn options(
    cell: &Cell,
    variant: &Variant,
    scripts: &[ScriptFile],
    folder: &Path,
) -> Vec<String> {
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
    options.extend(workload.reconnects.then(|| "--connect".into()));
    let tries = workload.max_tries.map(|tries| if tries == 0 { ENDLESS_TRIES } else { tries });
    options.extend(tries.map(|tries| format!("--max-tries={tries}")));
    if !scripts.is_empty() {
        options.extend(cell.scale.map(|scale| format!("--scale={scale}")));
    } else if let Script::Named(builtin) = workload.script(false) {
        options.push(format!("--builtin={builtin}"));
    }
    // pgbench reads what follows the last @ as a weight.
    let file = |s: &ScriptFile| format!("--file={}@{}", folder.join(&s.name).display(), s.weight);
    options.extend(scripts.iter().map(file));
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

/// The scripts of a workload on a variant, as they are written; none for a builtin of pgbench's.
pub fn plain_scripts(
    workload: &Workload,
    variant: &Variant,
    with_extension: bool,
) -> Vec<ScriptFile> {
    match (workload.mix(), workload.script(with_extension)) {
        (Some(mix), _) => {
            let mut files = Vec::<ScriptFile>::new();
            for (source, weight) in mix.of(&variant.spec) {
                let mut name = format!("{}.sql", source.stem());
                while files.iter().any(|file| file.name == name) {
                    name = format!("{}-{name}", files.len() + 1);
                }
                files.push(ScriptFile { name, text: source.text.clone(), weight });
            }
            files
        }
        (None, Script::Text(text)) => vec![ScriptFile::only(text)],
        (None, Script::Named(_)) => Vec::new(),
    }
}

impl ScriptFile {
    fn only(text: String) -> Self {
        Self { name: "script.sql".into(), text, weight: 1 }
    }
}

/// The scripts that pgbench is given; none where its own builtin serves as it is.
pub fn scripts(request: Request) -> Result<Vec<ScriptFile>> {
    let cell = request.cell;
    let needs_latency = cell.rate.is_some() || request.iterations.is_some();
    let (before, after) = match request.frame {
        (before, "") if needs_latency => (before, READ_THE_CLOCK),
        frame => frame,
    };
    let mut files = plain_scripts(&cell.workload, request.variant, request.with_extension);
    if let Script::Named(builtin) = cell.workload.script(request.with_extension)
        && (request.schema.is_some() || !after.is_empty())
    {
        let shown = builtin_text(&request.tools.pgbench, builtin)?;
        files.push(ScriptFile::only(request.schema.map_or(shown.clone(), |schema| {
            shown.replace(" pgbench_", &format!(" {schema}.pgbench_"))
        })));
    }
    // A meta-command ends an open statement. A semicolon here could be one more.
    files.iter_mut().for_each(|file| file.text = [before, &file.text, after].concat());
    Ok(files)
}

/// Whether transactions may fail by serialization or deadlock without failing their run.
pub fn allows_conflicts(workload: &Workload, variant: &Variant) -> bool {
    workload.max_tries.is_some()
        || workload.isolates()
        || variant.settings.contains_key("default_transaction_isolation")
}

pub fn check_conflicts(failed: u64, are_allowed: bool) -> Result<()> {
    ensure!(
        failed == 0 || are_allowed,
        "{failed} transactions failed, by serialization or deadlock; to try them again, give --max-tries 10, or to only count them, --max-tries 1"
    );
    Ok(())
}

/// The transactions that were tried again, and how often in all, from every pgbench's summary.
pub fn retries(workspace: &Workspace) -> [u64; 2] {
    ["number of transactions retried: ", "total number of retries: "].map(|label| {
        let figure = |line: String| {
            let (before, figure) = line.split_once(label)?;
            // Each script of a mix repeats its own share, in a list.
            figure.split(' ').next()?.parse::<u64>().ok().filter(|_| !before.ends_with(" - "))
        };
        workspace.lines("stdout").filter_map(figure).sum()
    })
}

/// Success is some work and a whole log; pgbench prints a tps without them.
pub fn check_log(tally: &Tally, mut summary: impl Iterator<Item = String>) -> Result<()> {
    ensure!(
        tally.failed == 0 || tally.measured > 0.0,
        "every transaction failed, by serialization or deadlock; raise --max-tries, or use fewer clients"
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
        Self::launch_with(request, &scripts(request)?)
    }

    /// With these scripts in place of its workload's.
    pub fn launch_with(request: Request, scripts: &[ScriptFile]) -> Result<Self> {
        Self::launch_in(request, scripts, Workspace::new(request.scratch)?, None)
    }

    pub fn launch_in(
        request: Request,
        scripts: &[ScriptFile],
        workspace: Workspace,
        gate: Option<&Gate>,
    ) -> Result<Self> {
        let Request { tools, cell, variant, .. } = request;
        scripts.iter().try_for_each(|file| fs::write(workspace.file(&file.name), &file.text))?;
        let mut options = options(cell, variant, scripts, &workspace.file(""));
        let prefix = workspace.file("log").display().to_string();
        options.extend(run_options(request, &prefix));

        let settings = variant.session_settings(&cell.workload, request.with_extension);
        let mut command = request.endpoint.with_settings(&settings).client(&tools.pgbench, options);
        workspace.capture(&mut command)?;
        placement::pin(&mut command, request.cores)?;
        if let Some(gate) = gate {
            gate.take_logs(&mut command, &workspace.file(""), cell.threads)?;
        }
        let process = Child::spawn(&mut command, Signal::SIGKILL)?;
        let logs = gate.map_or_else(
            || Logs::new(&format!("{prefix}.{}", process.pid()), cell.threads),
            Gate::logs,
        );
        let allows_conflicts = allows_conflicts(&cell.workload, variant);
        Ok(Self {
            process,
            logs,
            workspace,
            reconnects: cell.workload.reconnects,
            allows_conflicts,
        })
    }

    pub fn pid(&self) -> i32 {
        self.process.pid()
    }

    /// Its log appears after it has set up its handler for SIGALRM.
    pub fn has_begun(&self) -> bool {
        self.logs.exist()
    }

    /// It reports progress only once all its clients are connected. Those that connect for each
    /// transaction are at work at once.
    pub fn has_reported(&self) -> bool {
        self.reconnects
            || self.workspace.lines("stderr").take(1000).any(|line| line.starts_with("progress:"))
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
            Some(status) if status.success() => {
                check_conflicts(tally.failed, self.allows_conflicts)?;
                check_log(tally, self.workspace.lines("stdout"))
            }
            Some(status) => Err(self.workspace.failure(format!("pgbench ended with {status}"))),
            None => bail!("pgbench has not ended"),
        }
    }
}

impl Program for Pgbench {
    fn pid(&self) -> i32 {
        self.pid()
    }

    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn logs(&mut self) -> &mut Logs {
        &mut self.logs
    }

    fn is_connected(
        &self,
        clients: usize,
        backends: &mut dyn FnMut() -> Result<usize>,
    ) -> Result<bool> {
        Ok(self.has_begun() && (self.has_reported() || backends()? >= clients))
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.status()?.is_some())
    }

    fn complaint(&self) -> Option<Failure> {
        self.workspace.complaint()
    }

    fn finish(&mut self) {
        self.finish();
    }

    fn count(&mut self, tally: &Tally) -> Result<Totals> {
        self.check(tally).map(|()| tally.count())
    }
}
