//! Times an execution without the moments for which other processes took its core.

use std::time::{Duration, Instant};

use pgrx::pg_sys;

/// How often this backend has gone to sleep, and the CPU time that it has had.
fn usage() -> (libc::c_long, Duration) {
    // SAFETY: both structs are plain numbers, which the calls fill in.
    unsafe {
        let (mut usage, mut cpu) = std::mem::zeroed::<(libc::rusage, libc::timespec)>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut cpu);
        (usage.ru_nvcsw, Duration::new(cpu.tv_sec as u64, cpu.tv_nsec as u32))
    }
}

fn has_had_workers() -> bool {
    // SAFETY: a backend has a PGPROC, and only it sets this field.
    unsafe { !(*pg_sys::MyProc).lockGroupLeader.is_null() }
}

/// The time by the clock. But what never waited for a disk, a lock or a worker would have taken
/// just its CPU time on an idle machine, and a busy one adds nothing to that but noise.
pub fn time(work: impl FnOnce()) -> Duration {
    let (before, start) = (usage(), Instant::now());
    work();
    let (elapsed, after) = (start.elapsed(), usage());
    let cpu = after.1.saturating_sub(before.1);
    let is_alone = before.0 == after.0 && !has_had_workers();
    if is_alone && !cpu.is_zero() { elapsed.min(cpu) } else { elapsed }
}
