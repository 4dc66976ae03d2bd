//! The machine as a whole.

use procfs::{CurrentSI, KernelStats};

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
