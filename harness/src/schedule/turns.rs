//! What rules short turns out. `docs/method.md` gives the reasons for each rule.

use benchprobe_model::metric::Metric;

use super::resting;
use crate::instrument::measured::Measured;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::spec::keywords::{Fit, Schedule};
use crate::sys::process::placement;

pub const QUOTA_REASON: &str = "a CPU quota does not keep to slices";

/// What rules slices out before anything has run.
pub fn obstacle(plan: &Plan, cell: &Cell) -> Option<&'static str> {
    let workload = &cell.workload;
    if plan.has_trial() {
        Some(crate::plan::trial::REASON)
    } else if workload.iterations().is_some() {
        Some("a fixed number of transactions")
    } else if cell.rate.is_some() {
        Some("a fixed rate would catch up after each pause")
    } else if plan.judges(Metric::P99) {
        Some("a pause would be part of the tail that is judged")
    } else if plan.has_remote() {
        beside_running_server(plan, cell)
    } else if plan.experiment.schedule == Schedule::Sliced {
        None
    } else if workload.sleeps_in_client() {
        Some("the script sleeps")
    } else if placement::quota().is_some_and(|q| q < plan.experiment.cores.unwrap_or(1).into()) {
        Some(QUOTA_REASON)
    } else {
        None
    }
}

/// `--schedule sliced` overrides none of these, since some keep the server from harm.
fn beside_running_server(plan: &Plan, cell: &Cell) -> Option<&'static str> {
    if !plan.tools.hosts.is_empty() {
        Some("clients on load hosts cannot be held")
    } else if cell.workload.says_that_it_writes() {
        Some(resting::WRITES)
    } else if cell.workload.takes_session_locks() {
        Some(resting::LOCKS)
    } else if cell.size == Some(Fit::Disk) {
        Some("disks do not freeze")
    } else {
        placement::quota().map(|_| QUOTA_REASON)
    }
}

/// What the pilots show against slices, for a load that could keep so many cores busy.
pub fn obstacle_in(pilots: &[&Measured], cores: f64) -> Option<&'static str> {
    let idles = |pilot: &Measured| {
        pilot.figures.metrics.cores_wanted.is_none_or(|busy| busy < 0.75 * cores)
    };
    // A slice lasts until a backend's own read or write has ended, and locks are held by backends.
    let waits_in_turn = |pilot: &Measured| {
        let known =
            ["CPU", "IO:", "LWLock:", "Lock:", "Client:"].map(|kind| pilot.wait_share(kind));
        pilot.wait_share("IO:") > 0.0
            && known.iter().sum::<f64>() - pilot.wait_share("IO:Aio") > 0.9
    };
    if pilots.iter().any(|pilot| pilot.wait_share("Timeout:") > 0.02) {
        Some("transactions sleep, and timers do not freeze")
    } else if pilots
        .iter()
        .any(|pilot| pilot.slow_share > 0.25 && idles(pilot) && !waits_in_turn(pilot))
    {
        Some("slow transactions wait for something that does not freeze")
    } else {
        None
    }
}
