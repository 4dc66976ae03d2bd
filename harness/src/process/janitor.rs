//! A second process that cleans up when the harness has gone, however it went.
//!
//! It reads chores from a pipe. When the pipe closes, it does those that were not called off.

use std::cell::RefCell;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use benchprobe_host::process::start_time;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::family;

/// Its `argv[0]`, chosen so that `pkill benchprobe` spares it.
const NAME: &str = "bp-janitor";

#[derive(Serialize, Deserialize)]
enum Chore {
    End { pid: i32, birth: Option<u64>, ender: i32 },
    Forget { pid: i32 },
    Remove(PathBuf),
}

thread_local! {
    static JANITOR: RefCell<Option<Child>> = const { RefCell::new(None) };
}

fn hire() -> std::io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: setsid is safe between fork and exec. It keeps the terminal's signals away.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    command.spawn()
}

fn tell(chore: &Chore) -> Result<()> {
    JANITOR.with_borrow_mut(|janitor| {
        if janitor.is_none() {
            *janitor = Some(hire().context("cannot start the clean-up process")?);
        }
        let pipe = janitor.as_mut().and_then(|janitor| janitor.stdin.as_mut());
        let line = serde_json::to_string(chore)? + "\n";
        pipe.context("no pipe")?.write_all(line.as_bytes()).context("the clean-up process has gone")
    })
}

pub fn watch(pid: i32, ender: Signal) -> Result<()> {
    tell(&Chore::End { pid, birth: start_time(pid), ender: ender as i32 })
}

pub fn forget(pid: i32) {
    _ = tell(&Chore::Forget { pid });
}

pub fn remove_afterwards(folder: &Path) -> Result<()> {
    tell(&Chore::Remove(folder.to_owned()))
}

/// Closes the pipe and waits, so that nothing is left when the command returns.
pub fn dismiss() {
    if let Some(mut janitor) = JANITOR.take() {
        _ = janitor.wait();
    }
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

pub fn serve() {
    let (mut processes, mut folders) = (Vec::new(), Vec::new());
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Chore::End { pid, birth, ender }) => processes.push((pid, birth, ender)),
            Ok(Chore::Forget { pid }) => processes.retain(|process| process.0 != pid),
            Ok(Chore::Remove(folder)) => folders.push(folder),
            Err(_) => {}
        }
    }
    processes.retain(|&(pid, birth, _)| birth.is_some() && start_time(pid) == birth);
    // All at once, so that one slow server does not keep the others stopped.
    std::thread::scope(|scope| {
        for (pid, _, ender) in processes {
            scope.spawn(move || {
                family::end(pid, Signal::try_from(ender).unwrap_or(Signal::SIGKILL))
            });
        }
    });
    for folder in folders {
        // A cgroup goes only this way, with its files still in it.
        _ = std::fs::remove_dir(&folder).or_else(|_| std::fs::remove_dir_all(&folder));
    }
}
