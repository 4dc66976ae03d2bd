//! While one variant has its slice, nothing of the other runs. The kernel is the witness.

mod support;

use std::time::{Duration, Instant};

use benchprobe_host::process::{self, Usage};
use nix::sys::signal::Signal;
use support::{Running, Sandbox, await_that};

/// Once the table has rows, autovacuum analyses the index, and never ends: work that no client drives.
const SETUP: &str = "
    CREATE FUNCTION spin(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$BEGIN
        WHILE (SELECT backend_type FROM pg_stat_get_activity(pg_backend_pid())) = 'autovacuum worker'
        LOOP END LOOP;
        RETURN n;
    END$$;
    CREATE TABLE t (n int) WITH (autovacuum_analyze_threshold = 0);
    CREATE INDEX ON t (spin(n));";

/// Each side's name is in the command lines of its server and its pgbench. Under the wrapper, the
/// server's processes are grandchildren of the one that the harness started.
const EXPERIMENT: &str = r#"
    schedule = 'sliced'
    budget = '1h'
    settings = { autovacuum_naptime = '1s', fsync = false }
    [[variant]]
    name = 'left'
    settings = { cluster_name = 'left' }
    variables = { side = 'left' }
    [[variant]]
    name = 'right'
    settings = { cluster_name = 'right' }
    variables = { side = 'right' }
    wrapper = ['sh', '-c', '"$@"; true', '-']
    [[workload]]
    script = 's.sql'
    setup = 'setup.sql'
    duration = '5min'"#;

#[derive(Debug)]
struct Member {
    pid: i32,
    title: String,
}

impl Member {
    fn is_at_rest(&self) -> bool {
        matches!(process::state(self.pid), None | Some('T' | 'Z' | 'X'))
    }
}

fn title(pid: i32) -> String {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).replace('\0', " ")
}

/// All of a side's processes, if it has a pgbench, a backend for it, and a worker that is busy.
fn side(harness: &Running, name: &str) -> Option<Vec<Member>> {
    let roots = process::children(harness.pid()).into_iter();
    let roots = roots.filter(|&root| title(root).split([' ', '=']).any(|word| word == name));
    let members: Vec<_> =
        roots.flat_map(process::family).map(|pid| Member { pid, title: title(pid) }).collect();
    let with = |words| members.iter().filter(move |member| member.title.contains(words));
    let is_whole = with("pgbench ").count() == 1
        // The checks before the rounds load this, and are not timed.
        && with("pg_stat_statements").count() == 0
        // One is the harness's own.
        && with("[local]").count() >= 2
        && with("autovacuum worker").any(|worker| Usage::of(&[worker.pid]).cpu > 0.1);
    is_whole.then_some(members)
}

fn sides(harness: &Running) -> Option<[Vec<Member>; 2]> {
    Some([side(harness, "left")?, side(harness, "right")?])
}

/// Which side has the turn, if one has. The harness is held meanwhile, so that the turn cannot change
/// however slowly this looks.
fn whose_turn(harness: &Running) -> Option<usize> {
    harness.send(Signal::SIGSTOP);
    await_that("the harness's stop", || process::state(harness.pid()) == Some('T'));
    let sides = sides(harness).expect("a side has lost its client or its busy worker");
    let awake = |side: usize| Vec::from_iter(sides[side].iter().filter(|m| !m.is_at_rest()));
    // A process that was sent its signal needs a core before it shows as stopped.
    let start = Instant::now();
    while !awake(0).is_empty() && !awake(1).is_empty() {
        let is_overdue = start.elapsed() > Duration::from_secs(15);
        assert!(!is_overdue, "both sides are awake: {:#?} and {:#?}", awake(0), awake(1));
        std::thread::sleep(Duration::from_millis(5));
    }
    let turn = (0..2).find(|&side| awake(side).len() == sides[side].len());
    harness.send(Signal::SIGCONT);
    turn
}

#[test]
fn the_resting_variant_is_frozen_whole_and_each_wakes_whole_in_its_turn() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", SETUP).write("e.toml", EXPERIMENT);
    sandbox.write("s.sql", "INSERT INTO t VALUES (length(':side'));");
    let mut harness = sandbox.start("run e.toml --quiet");
    await_that("a busy worker on each side", || {
        assert!(!harness.has_ended(), "{}", sandbox.read("stderr"));
        sides(&harness).is_some()
    });

    let mut turns = Vec::new();
    await_that("ten changes of turn", || {
        turns.extend(whose_turn(&harness));
        turns.dedup();
        turns.len() > 10
    });
    harness.end(Signal::SIGINT);
    await_that("no process left", || sandbox.processes().is_empty());
}
