//! Freezing, thawing and ending a process with all its descendants.
//!
//! This uses signals rather than a cgroup freezer: they need no privilege, and the kernel undoes
//! them if the harness dies, whereas a frozen cgroup stays frozen.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use benchprobe_host::process::{self, family};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A process in a disk wait stops only when that ends. It runs no code meanwhile, so go on.
const STOP_PATIENCE: Duration = Duration::from_millis(50);
/// Most stops take less than this, which is about the shortest sleep.
const SPIN: Duration = Duration::from_micros(100);
const END_PATIENCE: Duration = Duration::from_secs(8);

pub fn send(pids: &[i32], signal: Signal) {
    for &pid in pids {
        // It fails only for a process that has just ended.
        _ = kill(Pid::from_raw(pid), signal);
    }
}

fn await_each(pids: &[i32], patience: Duration, pause: Duration, done: impl Fn(i32) -> bool) {
    let start = Instant::now();
    for &pid in pids {
        while !done(pid) && start.elapsed() < patience {
            std::thread::sleep(pause);
        }
    }
}

/// Stopped processes, parents first. A stopped parent reaps nobody, so the pids stay theirs.
///
/// A signal costs its process some microseconds. Variants can have unlike numbers of helpers, so
/// those are signalled outside the time that counts.
pub struct Frozen {
    members: Vec<i32>,
    helpers: Vec<i32>,
}

/// The processes to freeze. Looking for them takes longer than stopping them, so they are kept from
/// one turn to the next.
#[derive(Default)]
pub struct Family {
    /// The server's processes before any client came.
    pub helpers: Vec<i32>,
    /// Parents first.
    known: Vec<i32>,
    /// The machine's newest process when those were found.
    newest: Option<i32>,
}

impl Family {
    pub fn with_helpers(helpers: Vec<i32>) -> Self {
        Self { helpers, ..Self::default() }
    }

    fn is_known(&self) -> bool {
        self.newest.is_some() && self.newest == process::newest()
    }

    /// Stops `roots` and their descendants, and says when all but the helpers had ceased to work. A
    /// wait for the disk is work, and cannot be stopped.
    pub fn freeze(&mut self, roots: &[i32]) -> (Frozen, Instant) {
        if !self.is_known() {
            let children = roots.iter().flat_map(|&root| process::children(root));
            (self.known, self.newest) = (roots.iter().copied().chain(children).collect(), None);
        }
        let is_idle = |pid: &i32| self.helpers.contains(pid) && !roots.contains(pid);
        let (helpers, mut members): (Vec<_>, Vec<_>) =
            self.known.iter().copied().partition(is_idle);
        send(&members, Signal::SIGSTOP);
        let mut stopped_at = Instant::now();
        send(&helpers, Signal::SIGSTOP);
        let start = Instant::now();
        let mut wait = |pid: i32| {
            if await_stop(pid, start) && !self.helpers.contains(&pid) {
                stopped_at = Instant::now();
            }
        };
        members.iter().chain(&helpers).for_each(|&pid| wait(pid));
        // Stopping is not instant, and until then anyone may fork.
        let newest = process::newest();
        if newest.is_none() || newest != self.newest {
            let mut seen = HashSet::<i32>::from_iter(self.known.clone());
            let mut next = 0;
            while let Some(&pid) = self.known.get(next) {
                let mut born = process::children(pid);
                born.retain(|&pid| seen.insert(pid));
                send(&born, Signal::SIGSTOP);
                born.iter().for_each(|&pid| wait(pid));
                members.extend(&born);
                self.known.extend(born);
                next += 1;
            }
            self.newest = newest;
        }
        (Frozen { members, helpers }, stopped_at)
    }
}

impl Frozen {
    /// The rest go on when it is dropped.
    pub fn thaw_helpers(&mut self) {
        send(&std::mem::take(&mut self.helpers), Signal::SIGCONT);
    }
}

/// Returns whether the process was seen to wait for a disk.
fn await_stop(pid: i32, start: Instant) -> bool {
    let mut has_waited = false;
    loop {
        match process::state(pid) {
            None | Some('T' | 't' | 'Z' | 'X') => return has_waited,
            Some(state) => has_waited |= state == 'D',
        }
        match start.elapsed() {
            time if time >= STOP_PATIENCE => return has_waited,
            time if time >= SPIN => std::thread::sleep(Duration::from_micros(20)),
            _ => std::thread::yield_now(),
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.thaw_helpers();
        self.members.reverse();
        send(&self.members, Signal::SIGCONT);
    }
}

/// Ends a family by `ender`, which lets a postmaster free its shared memory, and then by force.
pub fn end(root: i32, ender: Signal) {
    let members = family(root);
    let births: Vec<_> = members.iter().map(|&pid| process::start_time(pid)).collect();
    send(&[root], ender);
    send(&members, Signal::SIGCONT);
    let pause = Duration::from_millis(1);
    await_each(&[root], END_PATIENCE / 16, pause, process::has_ended);
    if !process::has_ended(root) {
        // A child that was just being born can miss the signal, and would be waited for.
        send(&process::children(root), Signal::SIGKILL);
        await_each(&[root], END_PATIENCE, pause, process::has_ended);
    }
    let same =
        members.iter().zip(births).filter(|&(&pid, birth)| process::start_time(pid) == birth);
    let left: Vec<_> = same.map(|(&pid, _)| pid).filter(|&pid| !process::has_ended(pid)).collect();
    send(&left, Signal::SIGKILL);
    await_each(&left, END_PATIENCE, pause, process::has_ended);
}
