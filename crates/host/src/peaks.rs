//! The most memory that a server has taken for one client, by looks at its processes.
//!
//! The kernel keeps each process's highest resident size, so no peak slips between two looks. But that
//! figure includes the shared buffers that the process has touched, which only grow. Taking off those
//! of now gives too little for a peak that is long past, so the highest of all looks counts.
//! Parallel workers come and go, and count with what they hold at a look.

use std::collections::HashMap;

use procfs::process::{MMapPath, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Backend,
    Worker { leader: i32 },
}

/// By its title, which says this much even without `update_process_title`.
fn role(title: &str) -> Option<Role> {
    match title.split_once("parallel worker for PID ") {
        _ if title.contains("[local]") => Some(Role::Backend),
        Some((_, rest)) => Some(Role::Worker { leader: rest.split(' ').next()?.parse().ok()? }),
        None => None,
    }
}

/// In bytes: what is private now, and the most that has been.
fn private(process: &Process) -> Option<(u64, u64)> {
    let status = process.status().ok()?;
    let peak = status.vmhwm?.saturating_sub(status.rssshmem? + status.rssfile?);
    Some((1024 * status.rssanon?, 1024 * peak))
}

/// The dynamic shared memory that it has now, in which a parallel hash join keeps its table.
fn segments(process: &Process) -> u64 {
    let maps = process.maps().into_iter().flatten();
    let is_segment = |path: &str| path.contains("/PostgreSQL.") || path.contains("/pg_dynshmem/");
    maps.filter(
        |map| matches!(&map.pathname, MMapPath::Path(p) if is_segment(&p.to_string_lossy())),
    )
    .map(|map| map.address.1 - map.address.0)
    .sum()
}

/// In bytes, the peak of the largest backend among these processes, with its parallel workers.
/// `None` if none is a backend on a Unix socket.
pub fn largest(pids: impl IntoIterator<Item = i32>) -> Option<u64> {
    let (mut backends, mut workers) = (Vec::new(), HashMap::<i32, u64>::new());
    for process in pids.into_iter().filter_map(|pid| Process::new(pid).ok()) {
        let role = process.cmdline().ok().and_then(|words| role(&words.join(" ")));
        match role.and_then(|role| Some((role, private(&process)?))) {
            Some((Role::Backend, (_, peak))) => backends.push((process.pid, peak)),
            Some((Role::Worker { leader }, (now, _))) => *workers.entry(leader).or_default() += now,
            None => {}
        }
    }
    let with_workers = |(pid, peak): (i32, u64)| {
        let Some(of_workers) = workers.get(&pid) else { return peak };
        // Its segments are taken off with all else that it shares, so they are put back.
        let whole = Process::new(pid).ok().and_then(|leader| {
            let (before, (_, peak), after) =
                (segments(&leader), private(&leader)?, segments(&leader));
            Some(peak + before.min(after) + of_workers)
        });
        whole.unwrap_or(0).max(peak)
    };
    backends.into_iter().map(with_workers).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clients_backends_and_their_workers_count() {
        let titles = [
            "postgres: main: me bench [local] SELECT",
            "postgres: parallel worker for PID 4711 ",
            "postgres: autovacuum worker bench",
            "/usr/bin/postgres -D data",
        ];
        let expected = [Some(Role::Backend), Some(Role::Worker { leader: 4711 }), None, None];
        assert_eq!(titles.map(role), expected);
    }
}
