//! The cores and the limits that processes run under.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use benchprobe_host::environment::Here;
use benchprobe_host::quota::Quotas;
use benchprobe_host::topology::Topology;
use nix::errno::Errno;
use nix::libc;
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

fn topology() -> &'static Topology {
    static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| Topology::read(&Here, &cores()));
    &TOPOLOGY
}

/// The CPU quota of this process's cgroups, in cores, if it is less than the cores themselves.
pub fn quota() -> Option<f64> {
    static QUOTA: LazyLock<Option<f64>> = LazyLock::new(|| Quotas::read(&Here, None).cores());
    QUOTA.filter(|&quota| quota < cores().len() as f64)
}

/// How many cores can be kept busy, the last perhaps only in part.
pub fn usable_cores() -> u32 {
    quota().map_or(cores().len() as u32, |quota| quota.ceil() as u32)
}

/// How many cores a sliced variant may have: no more than a quota pays for, and with one left for
/// the harness and the kernel. On two cores, sharing that one triples the noise of a round.
pub fn working_cores() -> u32 {
    (topology().working() as u32).min(quota().map_or(u32::MAX, |quota| quota as u32)).max(1)
}

/// The CPUs that [`pin`] leaves to a program.
pub fn cpus(count: Option<u32>) -> &'static [usize] {
    topology().best(count.unwrap_or(u32::MAX) as usize)
}

/// Those of [`cpus`] that are slower than the rest.
pub fn slow_cpus(count: Option<u32>) -> Vec<usize> {
    topology().slow_among(cpus(count).len())
}

fn cpu_set(count: Option<u32>) -> Result<CpuSet> {
    let mut set = CpuSet::new();
    cpus(count).iter().try_for_each(|&cpu| set.set(cpu))?;
    Ok(set)
}

/// Moves running processes to the CPUs of [`pin`].
pub fn repin(pids: &[i32], count: Option<u32>) -> Result<()> {
    let set = cpu_set(count)?;
    pids.iter().try_for_each(|&pid| match sched_setaffinity(Pid::from_raw(pid), &set) {
        Err(Errno::ESRCH) => Ok(()),
        outcome => outcome.context("cannot keep the server to its cores"),
    })
}

/// The ids of a process's threads, each of which has cores of its own.
pub fn threads(pid: i32) -> impl Iterator<Item = i32> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok())
}

/// Whether the kernel schedules it as it does by default, or it has ended.
pub fn has_usual_policy(pid: i32) -> bool {
    // SAFETY: a plain system call.
    matches!(unsafe { libc::sched_getscheduler(pid) }, libc::SCHED_OTHER | -1)
}

/// Has threads that wake up wait for a core, rather than take it from whoever woke them.
pub fn forbid_preempting(threads: &[i32]) {
    // SAFETY: it holds only integers.
    let no_priority: libc::sched_param = unsafe { std::mem::zeroed() };
    for &thread in threads {
        // SAFETY: a plain system call. It needs no privilege, and fails for a thread that has ended.
        unsafe { libc::sched_setscheduler(thread, libc::SCHED_BATCH, &no_priority) };
    }
}

/// Moves a program with so many `threads` to one of two sets of CPUs, if the machine has room for two.
pub fn move_to_side(pid: i32, threads: u32, is_second: bool) {
    let both = cpus(Some(2 * threads));
    let Some(side) = both.chunks_exact(threads as usize).nth(is_second.into()) else { return };
    let mut set = CpuSet::new();
    if both.len() < 2 * side.len() || side.iter().any(|&cpu| set.set(cpu).is_err()) {
        return;
    }
    for task in self::threads(pid) {
        // It fails only for a thread that has just ended.
        _ = sched_setaffinity(Pid::from_raw(task), &set);
    }
}

/// Keeps a program on the best `count` CPUs. `None` leaves it free.
pub fn pin(command: &mut Command, count: Option<u32>) -> Result<()> {
    if count.is_none() {
        return Ok(());
    }
    let set = cpu_set(count)?;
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
