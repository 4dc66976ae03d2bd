//! The cores and the limits that processes run under.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::sys::error::refuse;

const SELF: Pid = Pid::from_raw(0);

/// The cores that this process may use.
pub fn cores() -> Vec<usize> {
    let Ok(allowed) = sched_getaffinity(SELF) else { return vec![0] };
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect()
}

/// How many cores a sliced variant may have. One is left for the harness and the kernel: on two
/// cores, sharing it triples the noise of a round.
pub fn working_cores() -> u32 {
    (cores().len() as u32 - 1).max(1)
}

/// Keeps a program on the last `count` cores; the first take most interrupts. `None` leaves it free.
pub fn pin(command: &mut Command, count: Option<u32>) -> Result<()> {
    let Some(count) = count else { return Ok(()) };
    let mut set = CpuSet::new();
    cores().into_iter().rev().take(count as usize).try_for_each(|core| set.set(core))?;
    // SAFETY: a plain system call, safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(SELF, &set)?)) };
    Ok(())
}

/// Raises the limit on open files, for this process and so for its children.
pub fn allow_open_files(needed: u64) -> Result<()> {
    let (soft, hard) = getrlimit(RLIMIT_NOFILE)?;
    if soft < needed && setrlimit(RLIMIT_NOFILE, needed, hard.max(needed)).is_err() {
        refuse!(
            "so many clients need {needed} open files, and the hard limit is {hard}; \
             use fewer clients, or raise it (ulimit -Hn)"
        );
    }
    Ok(())
}
