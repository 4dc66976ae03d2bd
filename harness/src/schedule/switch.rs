//! A variant's `start` and `stop` commands, which bring its machine up and down.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::instrument::environment;
use crate::plan::variant::{Site, Variant};
use crate::sys::process::child::Job;
use crate::sys::process::janitor;
use crate::sys::{interrupt, progress};

/// A command that reboots a machine returns while the old server still answers.
const FAREWELL: Duration = Duration::from_secs(30);

/// Where the commands run, and for how long at most.
#[derive(Clone, Copy)]
pub struct Shell<'a> {
    pub folder: &'a Path,
    pub timeout: Duration,
}

fn run(shell: Shell, variant: &Variant, key: &str, line: Option<&str>) -> Result<()> {
    let Some(line) = line else { return Ok(()) };
    let (name, limit) = (&variant.spec.name, shell.timeout);
    progress::status(format_args!("{name}: running its {key} command"));
    let mut sh = Command::new("sh");
    sh.args(["-c", janitor::RUN_COMMAND]).env(janitor::COMMAND, line).current_dir(shell.folder);
    let mut job = Job::start(&mut sh, Stdio::null(), None)?;
    let outcome = match job.wait(limit)? {
        Some(status) if status.success() => return Ok(()),
        Some(status) => format!("ended with {status}"),
        None => format!(
            "was still running after {} (the key command_timeout), and was ended",
            progress::roughly(limit)
        ),
    };
    let said = job.last_lines();
    bail!(
        "the {key} command of {name} {outcome}; it printed{}",
        if said.is_empty() { " nothing".into() } else { format!(": {said}") }
    )
}

/// Starts the variant's machine, does `work`, and stops it whatever has happened. If the harness is
/// killed meanwhile, the janitor stops it, and holds `lock` until then.
pub fn with_machine(
    shell: Shell,
    variant: &Variant,
    lock: &Path,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let stop = variant.spec.stop.as_deref();
    stop.iter()
        .try_for_each(|line| janitor::run_afterwards(line, shell.folder, shell.timeout, lock))?;
    let outcome = start(shell, variant).and_then(|()| work());
    let (stopped, was_cut_short) =
        interrupt::despite(|| (run(shell, variant, "stop", stop), interrupt::happened()));
    if !was_cut_short {
        janitor::run_nothing();
    }
    match (outcome, stopped) {
        (Err(error), Err(also)) => {
            progress::warn(format_args!("warning: {also:#}"));
            Err(error)
        }
        (outcome, stopped) => outcome.and(stopped),
    }
}

fn start(shell: Shell, variant: &Variant) -> Result<()> {
    let (Site::Remote(endpoint), Some(line)) = (&variant.site, &variant.spec.start) else {
        return run(shell, variant, "start", variant.spec.start.as_deref());
    };
    let endpoint = endpoint.with("connect_timeout", "5");
    let started =
        || endpoint.connect().and_then(|connection| environment::server_start(&connection));
    let before = started().ok();
    run(shell, variant, "start", Some(line))?;
    let (name, limit) = (&variant.spec.name, shell.timeout);
    progress::status(format_args!("{name}: waiting for its server"));
    if before.is_some() {
        interrupt::poll(FAREWELL.min(limit), || Ok((started().ok() != before).then_some(())))?;
    }
    if interrupt::poll(limit, || Ok(started().ok()))?.is_none() {
        started().with_context(|| format!("the server of {name} did not answer within {} of its start command (the key command_timeout)", progress::roughly(limit)))?;
    }
    Ok(())
}
