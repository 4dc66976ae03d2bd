//! Freezing, thawing and ending a process with all its descendants.
//!
//! This uses signals rather than a cgroup freezer: they need no privilege, and the kernel undoes
//! them if the harness dies, whereas a frozen cgroup stays frozen.

use std::time::{Duration, Instant};

use benchprobe_host::process::{self, family};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A process in a disk wait stops only when that ends. It runs no code meanwhile, so go on.
const STOP_PATIENCE: Duration = Duration::from_millis(50);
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
pub struct Frozen(Vec<i32>);

impl Frozen {
    /// Stops the families of `roots`, and says when the last signal to those at work went out.
    pub fn new(roots: &[i32]) -> (Self, Instant) {
        let mut members = roots.to_vec();
        members.extend(roots.iter().flat_map(|&root| process::children(root)));
        send(&members, Signal::SIGSTOP);
        let stopped_at = Instant::now();
        // Stopping is not instant, and until then anyone may fork.
        let mut checked = 0;
        while checked < members.len() {
            let fresh = members[checked..].to_vec();
            checked = members.len();
            await_each(&fresh, STOP_PATIENCE, Duration::from_micros(20), |pid| {
                matches!(process::state(pid), None | Some('T' | 't' | 'Z' | 'X'))
            });
            let mut born: Vec<_> = fresh.iter().flat_map(|&pid| process::children(pid)).collect();
            born.retain(|pid| !members.contains(pid));
            send(&born, Signal::SIGSTOP);
            members.extend(born);
        }
        (Self(members), stopped_at)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.reverse();
        send(&self.0, Signal::SIGCONT);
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
