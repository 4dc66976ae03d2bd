//! One process that the harness started.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{Pid, getpid, getppid};

use super::{family, janitor};
use crate::sys::text::tail;
use crate::sys::{interrupt, progress};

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
            janitor::await_birth(command)?;
        } else {
            command.process_group(0);
        }
        command.stdin(input);
        let parent = getpid();
        // SAFETY: all that it calls is safe between fork and exec. This runs after the change of
        // user, which would clear the setting.
        unsafe { command.pre_exec(move || Ok(end_with(parent, ender)?)) };
        let process = command.spawn().inspect_err(|_| janitor::no_birth());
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

/// Has the kernel send this process `ender` when its parent dies, from this moment on.
fn end_with(parent: Pid, ender: Signal) -> nix::Result<()> {
    if ender != Signal::SIGKILL {
        // A shell's background job ignores SIGQUIT, as would a postmaster until it has its handlers.
        // SAFETY: the default action runs no code of ours.
        unsafe { signal(ender, SigHandler::SigDfl) }?;
    }
    nix::sys::prctl::set_pdeathsig(ender)?;
    if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH) }
}

impl Drop for Child {
    fn drop(&mut self) {
        if matches!(self.status(), Ok(None)) {
            family::end(self.pid(), self.ender);
            // What a shell has put in the background is no longer in its family, but in its group.
            family::send(&[-self.pid()], Signal::SIGKILL);
            _ = self.process.wait();
        }
        janitor::forget(self.pid());
    }
}

/// Runs a program to its end. If it fails, the error has the last of what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    Job::start(command, Stdio::null(), None)?.finish(None)
}

/// A program that runs to its end, with what it prints in a file.
pub struct Job {
    child: Child,
    printed: File,
}

impl Job {
    /// `output` takes its standard output in the file's place.
    pub fn start(command: &mut Command, input: Stdio, output: Option<Stdio>) -> Result<Self> {
        let printed = tempfile::tempfile().context("cannot make a temporary file")?;
        let output = output.map_or_else(|| printed.try_clone().map(Stdio::from), Ok)?;
        command.stdout(output).stderr(printed.try_clone()?);
        let child = Child::spawn_with_input(command, input, Signal::SIGKILL);
        // The other end of a pipe sees its end only when this copy has gone too.
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(Self { child: child?, printed })
    }

    /// Waits for its end. Under `title`, the last line that it printed shows as progress.
    pub fn finish(&mut self, title: Option<&str>) -> Result<String> {
        let status = interrupt::poll(Duration::MAX, || {
            if let Some(title) = title {
                let printed = tail(&self.printed, 256)?;
                let last = printed.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default();
                progress::status(format!("{title}: {last}").trim_end_matches([':', ' ']));
            }
            self.child.status()
        })?;
        let status = status.context("it did not end")?;
        let last = self.last_lines();
        ensure!(
            status.success(),
            "{}",
            if last.is_empty() { format!("it ended with {status}") } else { last }
        );
        Ok(self.printed())
    }

    pub fn wait(&mut self, limit: Duration) -> Result<Option<ExitStatus>> {
        self.child.wait(limit)
    }

    pub fn pid(&self) -> i32 {
        self.child.pid()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.status(), Ok(None))
    }

    pub fn last_lines(&self) -> String {
        let printed = tail(&self.printed, 4096).unwrap_or_default();
        let lines: Vec<_> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(6)..].join("\n")
    }

    /// The end of what it has printed so far.
    pub fn printed(&self) -> String {
        tail(&self.printed, 1 << 16).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_child_heeds_its_ender_even_if_we_ignore_it_and_never_starts_as_an_orphan() {
        let status = |parent: Pid| {
            let mut command = Command::new("sh");
            let prepare = move || {
                // SAFETY: ignoring a signal runs no code.
                unsafe { signal(Signal::SIGTERM, SigHandler::SigIgn) }?;
                Ok(end_with(parent, Signal::SIGTERM)?)
            };
            // SAFETY: as in `spawn_with_input`.
            unsafe { command.args(["-c", "kill -TERM $$"]).pre_exec(prepare) }.status()
        };
        assert_eq!(status(getpid()).unwrap().signal(), Some(Signal::SIGTERM as i32));
        assert!(status(getppid()).is_err());
    }
}
