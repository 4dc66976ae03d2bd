//! Families of processes, and what they have used.

use std::fs::{self, File};
use std::io::Read;

use procfs::process::{Process, Stat, Status};

fn stat(pid: i32) -> Option<Stat> {
    Process::new(pid).and_then(|process| process.stat()).ok()
}

/// With the pid, this tells a process from a later one that got the same number.
pub fn start_time(pid: i32) -> Option<u64> {
    stat(pid).map(|stat| stat.starttime)
}

/// The letter that `ps` shows; `None` once the process has gone.
pub fn state(pid: i32) -> Option<char> {
    // This is asked thousands of times a second, so the rest of the line is not parsed.
    let mut line = [0; 128];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    let after_name = line[..length].iter().rposition(|&byte| byte == b')')?;
    line.get(after_name + 2).map(|&letter| letter.into())
}

pub fn has_ended(pid: i32) -> bool {
    matches!(state(pid), None | Some('Z' | 'X'))
}

/// When a process started, in seconds since the epoch; good to about a second.
pub fn started_at(pid: i32) -> Option<f64> {
    let since_boot = start_time(pid)? as f64 / procfs::ticks_per_second() as f64;
    Some(procfs::boot_time_secs().ok()? as f64 + since_boot)
}

/// The name of its program.
pub fn name(pid: i32) -> Option<String> {
    stat(pid).map(|stat| stat.comm)
}

/// Whether a library with this in its name is loaded; `None` for another user's process.
pub fn has_loaded(pid: i32, library: &str) -> Option<bool> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok().filter(|maps| !maps.is_empty())?;
    Some(String::from_utf8_lossy(&maps).contains(library))
}

/// The children of a process's main thread.
pub fn children(pid: i32) -> Vec<i32> {
    match fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")) {
        Ok(list) => list.split_whitespace().filter_map(|child| child.parse().ok()).collect(),
        Err(_) if state(pid).is_none() => Vec::new(),
        // A kernel without CONFIG_PROC_CHILDREN.
        Err(_) => {
            let all = procfs::process::all_processes().into_iter().flatten().flatten();
            all.filter(|p| p.stat().is_ok_and(|stat| stat.ppid == pid)).map(|p| p.pid).collect()
        }
    }
}

/// The pid that was last given out. While it stays the same, no process has been born.
pub fn newest() -> Option<i32> {
    let mut line = [0; 16];
    let length = File::open("/proc/sys/kernel/ns_last_pid").ok()?.read(&mut line).ok()?;
    str::from_utf8(&line[..length]).ok()?.trim().parse().ok()
}

/// A process and all its descendants, parents before their children.
pub fn family(root: i32) -> Vec<i32> {
    let mut members = vec![root];
    let mut next = 0;
    while let Some(&pid) = members.get(next) {
        members.extend(children(pid));
        next += 1;
    }
    members
}

/// Cumulative counters of a set of processes; times are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Exact where the kernel has schedstat, and otherwise in clock ticks.
    pub cpu: f64,
    /// In clock ticks, so good only for splitting `cpu`.
    pub user: f64,
    pub system: f64,
    /// Runnable, but waiting for a core. This and `switches` miss processes that have ended.
    pub queued: f64,
    pub switches: f64,
    pub minor_faults: f64,
    pub major_faults: f64,
    /// The most private bytes that one of them has had: its peak RSS, less what it shares now.
    pub peak_private: f64,
}

impl Usage {
    /// All threads of these processes, and the children that they have reaped.
    pub fn of(pids: &[i32]) -> Self {
        let seconds = |ticks: f64| ticks / procfs::ticks_per_second() as f64;
        let mut sum = Self::default();
        for process in pids.iter().filter_map(|&pid| Process::new(pid).ok()) {
            let Ok(stat) = process.stat() else { continue };
            let threads: Vec<_> = match stat.num_threads {
                1 => process.schedstat().into_iter().collect(),
                _ => process
                    .tasks()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flat_map(|t| t.schedstat())
                    .collect(),
            };
            let exact: u64 = threads.iter().map(|thread| thread.sum_exec_runtime).sum();
            sum.cpu += match exact {
                0 => seconds((stat.utime + stat.stime) as f64),
                ns => ns as f64 / 1e9,
            };
            sum.cpu += seconds((stat.cutime + stat.cstime) as f64);
            sum.user += seconds(stat.utime as f64 + stat.cutime as f64);
            sum.system += seconds(stat.stime as f64 + stat.cstime as f64);
            sum.queued += threads.iter().map(|thread| thread.run_delay as f64 / 1e9).sum::<f64>();
            sum.switches += threads.iter().map(|thread| thread.pcount as f64).sum::<f64>();
            sum.minor_faults += (stat.minflt + stat.cminflt) as f64;
            let private = |s: Status| Some(s.vmhwm?.saturating_sub(s.rssshmem? + s.rssfile?));
            let peak_kb = process.status().ok().and_then(private).unwrap_or(0);
            sum.peak_private = sum.peak_private.max(peak_kb as f64 * 1024.0);
            sum.major_faults += (stat.majflt + stat.cmajflt) as f64;
        }
        sum
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let rise = |field: fn(&Self) -> f64| (field(self) - field(earlier)).max(0.0);
        Self {
            cpu: rise(|u| u.cpu),
            user: rise(|u| u.user),
            system: rise(|u| u.system),
            queued: rise(|u| u.queued),
            switches: rise(|u| u.switches),
            minor_faults: rise(|u| u.minor_faults),
            major_faults: rise(|u| u.major_faults),
            peak_private: self.peak_private,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_family_includes_grandchildren_and_loses_the_dead() {
        let mut shell = Command::new("sh")
            .args(["-c", "exec 3<&0; cat <&3 & echo; wait"])
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let pid = shell.id() as i32;
        assert_eq!(family(pid).len(), 2);
        assert!(!has_ended(pid));
        shell.wait().unwrap();
        assert!(has_ended(pid));
    }
}
