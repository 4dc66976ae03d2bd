//! What takes CPU time from a run's clients and their backends: a quota, and the server's helpers.

use benchprobe_host::environment::Here;
use benchprobe_host::process::Usage;
use benchprobe_host::quota::Quotas;

/// At one edge of the measured window.
pub struct Sharing {
    quotas: Quotas,
    helpers: Usage,
}

/// Over the measured window.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shared {
    /// The tightest CPU quota over the server or the load, in cores.
    pub quota: Option<f64>,
    /// The share of the time for which a quota held them back.
    pub throttled: f64,
    /// The cores that were kept busy by I/O workers, the WAL writer, autovacuum and the like.
    pub helper_cores: f64,
}

/// A throwaway cluster has only a Unix socket, which is in the part of a backend's title that no
/// setting or script changes.
fn is_helper(pid: i32) -> bool {
    let title = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let title = String::from_utf8_lossy(&title);
    title.starts_with("postgres: ") && !title.contains(" [local]")
}

impl Sharing {
    /// `family` are the server's processes. Its helpers matter only where they are pinned.
    pub fn read(postmaster: Option<i32>, family: &[i32], is_pinned: bool) -> Self {
        let helpers = family.iter().copied().filter(|&pid| is_pinned && is_helper(pid));
        Self {
            quotas: Quotas::read(&Here, postmaster),
            helpers: Usage::of(&Vec::from_iter(helpers)),
        }
    }

    pub fn since(&self, earlier: &Self, seconds: f64) -> Shared {
        Shared {
            quota: self.quotas.cores(),
            throttled: self.quotas.throttled_since(&earlier.quotas).unwrap_or(0.0),
            helper_cores: self.helpers.since(&earlier.helpers).cpu / seconds,
        }
    }
}
