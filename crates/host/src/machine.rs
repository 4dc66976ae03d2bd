//! The machine as a whole.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::Process;
use procfs::{Current, CurrentSI, KernelStats, Meminfo};

/// Clock ticks of all cores since boot.
#[derive(Clone, Copy, Debug)]
pub struct CpuTicks {
    /// A virtual core had work, and the hypervisor ran someone else.
    stolen: u64,
    worked: u64,
}

impl CpuTicks {
    pub fn now() -> Option<Self> {
        let all = KernelStats::current().ok()?.total;
        let interrupts = all.irq.unwrap_or(0) + all.softirq.unwrap_or(0);
        Some(Self { stolen: all.steal?, worked: all.user + all.nice + all.system + interrupts })
    }

    /// The share of wanted CPU time that was stolen; `None` over too short a time to tell.
    pub fn steal_since(&self, earlier: &Self) -> Option<f64> {
        let stolen = self.stolen.saturating_sub(earlier.stolen);
        let wanted = stolen + self.worked.saturating_sub(earlier.worked);
        (wanted >= 50).then(|| stolen as f64 / wanted as f64)
    }
}

pub fn memory_total() -> Option<u64> {
    Some(Meminfo::current().ok()?.mem_total)
}

/// This process's cgroups that may control memory, each with the name of its file for the limit.
pub fn memory_cgroups() -> Vec<(PathBuf, &'static str)> {
    let own = Process::myself().and_then(|process| process.cgroups()).into_iter().flatten();
    let groups = own.filter_map(|group| match group.controllers.as_slice() {
        [] => Some((format!("/sys/fs/cgroup{}", group.pathname), "memory.max")),
        named if named.iter().any(|name| name == "memory") => {
            Some((format!("/sys/fs/cgroup/memory{}", group.pathname), "memory.limit_in_bytes"))
        }
        _ => None,
    });
    groups.map(|(folder, limit)| (folder.into(), limit)).collect()
}

/// Bytes that could still be taken before the OOM killer acts: the machine's, or this cgroup's.
pub fn memory_available() -> Option<u64> {
    let machine = Meminfo::current().ok()?.mem_available?;
    let room = memory_cgroups().into_iter().flat_map(|(folder, limit)| {
        let files =
            [limit, if limit == "memory.max" { "memory.current" } else { "memory.usage_in_bytes" }];
        let room_in = |folder: &Path| {
            let [limit, used] = files
                .map(|file| fs::read_to_string(folder.join(file)).ok()?.trim().parse::<u64>().ok());
            // What is used includes page cache, which gives way; so at least a quarter is there.
            Some(limit?.saturating_sub(used?).max(limit? / 4))
        };
        folder.ancestors().filter_map(room_in).collect::<Vec<_>>()
    });
    Some(room.fold(machine, u64::min))
}
