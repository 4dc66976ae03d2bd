//! One process that the harness started.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::{family, janitor};
use crate::interrupt;

pub struct Child {
    process: std::process::Child,
    ender: Signal,
}

impl Child {
    /// `ender` is the signal that makes it end at once, and take its own children along.
    pub fn spawn(command: &mut Command, ender: Signal) -> Result<Self> {
        Self::spawn_with_input(command, Stdio::null(), ender)
    }

    fn spawn_with_input(command: &mut Command, input: Stdio, ender: Signal) -> Result<Self> {
        // In a group of its own, Ctrl-C reaches the harness alone, which ends things in order.
        if ender == Signal::SIGKILL {
            // The scheduler shares the cores between sessions, so in ours a pgbench with a thousand
            // threads would starve us. A postmaster stays, to be woken if its group is orphaned.
            // SAFETY: setsid is safe between fork and exec.
            unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        } else {
            command.process_group(0);
        }
        command.stdin(input);
        // SAFETY: prctl is safe between fork and exec. This runs after the change of user, which
        // would clear the setting.
        unsafe { command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(ender)?)) };
        let process = command.spawn();
        let process =
            process.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let child = Self { process, ender };
        janitor::watch(child.pid(), ender)?;
        Ok(child)
    }

    pub fn pid(&self) -> i32 {
        self.process.id() as i32
    }

    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        interrupt::poll(limit, || self.status())
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it is reaped, its pid may be someone else's.
        if matches!(self.status(), Ok(None)) {
            family::send(&[self.pid()], signal);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if matches!(self.status(), Ok(None)) {
            family::end(self.pid(), self.ender);
            _ = self.process.wait();
        }
        janitor::forget(self.pid());
    }
}

/// Runs a program to its end. If it fails, the error has the last of what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    run_with_input(command, Stdio::null())
}

pub fn run_with_input(command: &mut Command, input: Stdio) -> Result<String> {
    let mut output = tempfile::tempfile().context("cannot make a temporary file")?;
    command.stdout(output.try_clone()?).stderr(output.try_clone()?);
    let status = Child::spawn_with_input(command, input, Signal::SIGKILL)?.wait(Duration::MAX)?;
    let printed = tail(&mut output, 4096)?;
    let lines: Vec<_> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(6)..].join("\n");
    ensure!(status.is_some_and(|status| status.success()), "{last}");
    Ok(printed)
}

/// The last `bytes` of a file.
pub fn tail(file: &mut File, bytes: u64) -> Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let mut tail = Vec::new();
    file.take(bytes).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).into_owned())
}
