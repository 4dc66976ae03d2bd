//! The servers of the checks that are not timed. They start as for the explaining round, so that one
//! start can serve several checks.

use anyhow::Result;

use crate::plan::cell::Cell;
use crate::target::Target;
use crate::target::access::Access;

pub fn one_client(cell: &Cell) -> Cell {
    Cell { clients: 1, threads: 1, rate: None, ..cell.clone() }
}

/// Side by side, and only those that are not up already. One that must be alone takes a call of its own.
pub fn wake(targets: &mut [&mut Target], cell: &Cell) -> Vec<Result<Access>> {
    Target::rouse(targets, cell, None, true);
    let wake = |target: &mut &mut Target| wake_one(target, cell);
    targets.iter_mut().map(wake).collect()
}

pub fn wake_one(target: &mut Target, cell: &Cell) -> Result<Access> {
    target.wake(&one_client(cell), None, true).inspect_err(|_| target.abandon())
}

/// Stops every throwaway server that is up. It does so cleanly, since a crash would empty the
/// unlogged tables of a cluster that is not restored.
pub fn rest(targets: &mut [Target], wrote: bool) {
    let is_up = |target: &&mut Target| target.cluster().is_some_and(|own| own.pid().is_some());
    let mut up = Vec::from_iter(targets.iter_mut().filter(is_up));
    up.iter_mut().for_each(|target| target.leave(wrote, false));
    for target in up {
        _ = target.rest(wrote);
        target.abandon();
    }
}
