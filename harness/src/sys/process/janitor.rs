//! A second process that cleans up when the harness has gone, however it went.
//!
//! It reads chores from a pipe. When the pipe closes, it does those that were not called off.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use benchprobe_host::process::start_time;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use super::family;
use crate::sys::interrupt;

/// Its `argv[0]`, chosen so that `pkill benchprobe` spares it.
const NAME: &str = "bp-janitor";

#[derive(Serialize, Deserialize)]
enum Chore {
    /// A child's own word that it is there, until the harness speaks. `None` takes it back.
    Newborn(Option<i32>),
    End {
        pid: i32,
        birth: Option<u64>,
        ender: i32,
    },
    Forget {
        pid: i32,
    },
    Remove(PathBuf),
    /// There is one at a time, and `None` calls it off.
    Run(Option<Errand>),
}

#[derive(Serialize, Deserialize)]
struct Errand {
    line: String,
    folder: PathBuf,
    limit: Duration,
    lock: PathBuf,
}

/// A user's shell command goes in this variable, since it may hold a password.
pub const COMMAND: &str = "BENCHPROBE_COMMAND";
pub const RUN_COMMAND: &str = "eval \"$BENCHPROBE_COMMAND\"";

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

/// Has the child announce itself before it runs, since the harness may die before `watch`.
pub fn await_birth(command: &mut Command) -> Result<()> {
    tell(&Chore::Newborn(None))?;
    let pipe = JANITOR.with_borrow(|janitor| Some(janitor.as_ref()?.stdin.as_ref()?.as_raw_fd()));
    let pipe = pipe.context("no pipe")?;
    let announce = move || {
        let mut line = std::io::Cursor::new([0; 32]);
        writeln!(line, "{{\"Newborn\":{}}}", std::process::id())?;
        // SAFETY: the pipe is open until exec.
        let pipe = unsafe { BorrowedFd::borrow_raw(pipe) };
        Ok(nix::unistd::write(pipe, &line.get_ref()[..line.position() as usize]).map(drop)?)
    };
    // SAFETY: it allocates nothing, and getpid and write are safe between fork and exec.
    unsafe { command.pre_exec(announce) };
    Ok(())
}

pub fn no_birth() {
    _ = tell(&Chore::Newborn(None));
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

/// Runs a shell command for at most `limit`. From now until that is done or called off,
/// [`has_errand`] holds for the file `lock`.
pub fn run_afterwards(line: &str, folder: &Path, limit: Duration, lock: &Path) -> Result<()> {
    tell(&Chore::Run(Some(Errand {
        line: line.into(),
        folder: folder.into(),
        limit,
        lock: lock.into(),
    })))?;
    let file = File::open(lock)?;
    interrupt::poll(Duration::from_secs(2), || Ok(has_errand(&file).then_some(()))).map(drop)
}

/// A record lock, because the harness holds the same file with flock, and the two kinds do not meet.
fn whole_file(kind: i32) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

fn hold(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    fcntl(&file, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK))).ok().map(|_| file)
}

/// Whether a janitor has a command to run for the harness that writes, or wrote, this file.
pub fn has_errand(file: &File) -> bool {
    let mut lock = whole_file(libc::F_WRLCK);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok() && i32::from(lock.l_type) == libc::F_RDLCK
}

pub fn run_nothing() {
    _ = tell(&Chore::Run(None));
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
    let (mut processes, mut folders, mut errand) = (Vec::new(), Vec::new(), None);
    let (mut newborn, mut lock) = (None, None);
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Chore::Newborn(pid)) => newborn = pid,
            Ok(Chore::End { pid, birth, ender }) => {
                newborn = None;
                processes.push((pid, birth, ender));
            }
            Ok(Chore::Forget { pid }) => processes.retain(|process| process.0 != pid),
            Ok(Chore::Remove(folder)) => folders.push(folder),
            Ok(Chore::Run(next)) => {
                lock = next.as_ref().and_then(|errand| hold(&errand.lock));
                errand = next;
            }
            Err(_) => {}
        }
    }
    processes.extend(newborn.map(|pid| (pid, start_time(pid), Signal::SIGKILL as i32)));
    // On NFS the two kinds of lock do meet, so this one is to be had only now.
    let lock = lock.or_else(|| hold(&errand.as_ref()?.lock));
    // The kernel has killed these, but not what they started. A group's number is not given out again
    // while it has members.
    for &(pid, birth, ender) in &processes {
        if ender == Signal::SIGKILL as i32 && start_time(pid).is_none_or(|now| Some(now) == birth) {
            family::send(&[-pid], Signal::SIGKILL);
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
    if let Some(Errand { line, folder, limit, .. }) = errand {
        let mut shell = Command::new("timeout");
        shell.args(["-s", "KILL", &limit.as_secs().max(1).to_string(), "sh", "-c", RUN_COMMAND]);
        _ = shell.env(COMMAND, line).current_dir(folder).stdin(Stdio::null()).status();
    }
    drop(lock);
    for folder in folders {
        // A cgroup goes only this way, with its files still in it.
        _ = std::fs::remove_dir(&folder).or_else(|_| std::fs::remove_dir_all(&folder));
    }
}
