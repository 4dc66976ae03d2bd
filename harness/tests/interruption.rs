//! However the harness ends, no process stays and no finished round is lost.

mod support;

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use support::{Ran, Sandbox, await_that};

const ENDLESS: &str = "run --script s.sql --control --clients 4 --schedule sliced --duration 200ms \
                       --margin 0.001% --budget 1h --quiet --fail-on slower";

fn has_pending_stop(pid: i32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:")).unwrap_or("0");
    let pending =
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (Signal::SIGSTOP as u32 - 1) & 1 == 1;
    pending && !status.contains("(stopped)")
}

fn socket_folders(harness: i32) -> usize {
    let names = std::fs::read_dir("/tmp").unwrap().map(|entry| entry.unwrap().file_name());
    let prefix = format!("benchprobe-{harness}-");
    names.filter(|name| name.to_string_lossy().starts_with(&prefix)).count()
}

/// The id of each System V segment, and the pid that made it. A postmaster that is simply killed
/// leaves its own.
fn shared_memory() -> Vec<[i32; 2]> {
    let table = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
    table
        .lines()
        .skip(1)
        .map(|row| [1, 4].map(|at| row.split_whitespace().nth(at).unwrap().parse().unwrap()))
        .collect()
}

fn interrupt(signal: Signal, janitor_too: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 1;");
    // The pids of those who made these may be used again.
    let older = shared_memory();
    let harness = sandbox.start(ENDLESS);
    await_that("two rounds", || sandbox.rounds() >= 2);
    await_that("a frozen variant", || sandbox.processes().iter().any(|process| process.1 == 'T'));
    let finished = sandbox.rounds();
    let pid = harness.pid();
    assert_ne!(socket_folders(pid), 0);
    if janitor_too {
        let is_janitor = |child: &i32| {
            std::fs::read(format!("/proc/{child}/cmdline")).is_ok_and(|c| c.starts_with(b"bp-"))
        };
        let janitor = benchprobe_host::process::children(pid).into_iter().find(is_janitor).unwrap();
        harness.send(Signal::SIGSTOP);
        // The kernel wakes only what has come to a stop; see `process/mod.rs`.
        await_that("every stop signal taken", || {
            sandbox.processes().iter().all(|&(pid, _)| !has_pending_stop(pid))
        });
        kill(Pid::from_raw(janitor), signal).unwrap();
    }
    let processes = sandbox.processes();
    assert!(!harness.end(signal).success());
    await_that("no process left", || sandbox.processes().is_empty());
    if !janitor_too {
        assert_eq!(socket_folders(pid), 0);
        let newer = shared_memory().into_iter().filter(|segment| !older.contains(segment));
        let makers = Vec::from_iter(newer.map(|[_, maker]| maker));
        assert!(processes.iter().all(|(pid, _)| !makers.contains(pid)), "shared memory is left");
    }
    let report = sandbox.run("report --format json").exits(0).json();
    assert!(report["comparisons"][0]["rounds"].as_u64().unwrap() >= finished as u64);
    assert_eq!(
        report["status"],
        if signal == Signal::SIGKILL { "incomplete" } else { "interrupted" }
    );
    sandbox
}

#[test]
fn ctrl_c_and_sigterm() {
    let said = interrupt(Signal::SIGINT, false).read("stderr");
    assert!(said.contains("benchprobe resume ") && said.contains(" --fail-on slower"), "{said}");
    let sandbox = interrupt(Signal::SIGTERM, false);
    // It has no such finding, but what did not finish cannot pass.
    sandbox.run("report --fail-on leak").exits(3);
}

#[test]
fn ctrl_c_during_initdb_leaves_no_shared_memory() {
    let sandbox = Sandbox::new();
    let harness = sandbox.write("s.sql", "SELECT 1;").start(ENDLESS);
    let is_of_initdb = |&[_, maker]: &[i32; 2]| {
        let command = std::fs::read_to_string(format!("/proc/{maker}/cmdline")).unwrap_or_default();
        command.contains("--single")
            && benchprobe_host::process::family(harness.pid()).contains(&maker)
    };
    let mut made = Vec::new();
    await_that("initdb's server", || {
        made = Vec::from_iter(shared_memory().into_iter().filter(is_of_initdb));
        !made.is_empty() || sandbox.rounds() > 0
    });
    assert!(!harness.end(Signal::SIGINT).success());
    assert!(shared_memory().iter().all(|segment| !made.contains(segment)), "{made:?} is left");
}

#[test]
fn sigkill_in_mid_slice() {
    let sandbox = interrupt(Signal::SIGKILL, false);
    assert_eq!(std::fs::read_dir(sandbox.path("home/clusters")).unwrap().count(), 0);
}

#[test]
fn sigkill_of_the_janitor_too() {
    interrupt(Signal::SIGKILL, true);
}

#[test]
fn two_harnesses_at_once_both_end_up_in_the_store() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 1;");
    let start = |name| {
        let mut command =
            sandbox.command(&format!("run --script s.sql --duration 200ms --name {name}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for harness in [start("a"), start("b")] {
        Ran::from(harness.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(support::column(&sandbox.run("list --format json").exits(0).json(), "runs"), [3, 3]);
}

#[test]
fn a_torn_last_line_costs_only_that_line_and_a_damaged_file_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 1;").run("run --script s.sql --iterations 5").exits(0);
    let path = &sandbox.journals()[0];
    let text = std::fs::read_to_string(path).unwrap();
    std::fs::write(path, &text[..text.rfind(r#""kind":"round""#).unwrap()]).unwrap();
    sandbox.write("home/experiments/other.jsonl", "not json\n{}\n");
    let ran = sandbox
        .run("report --format json")
        .exits(0)
        .complains("is incomplete")
        .complains("other.jsonl, line 1");
    assert_eq!(support::column(&ran.json()["runs"], "round"), [1, 2]);
}

#[test]
fn killed_at_five_random_points_and_resumed_it_has_each_round_exactly_once() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT :n; -- password=hunter2").write(
        "e.toml",
        "rounds = 6\nmargin = '0.001%'\nconfidence = '99.999%'\n[[workload]]\nscript = 's.sql'\nclients = [1, 2]\nduration = '100ms'",
    );
    let mut rng = fastrand::Rng::with_seed(12);
    for kill in 0..5 {
        let mut harness = sandbox
            .command(if kill == 0 { "run e.toml -q -D n=1,2" } else { "resume e -q" })
            .spawn()
            .unwrap();
        let before = sandbox.rounds();
        await_that("another round", || sandbox.rounds() > before);
        std::thread::sleep(std::time::Duration::from_millis(rng.u64(..600)));
        harness.kill().and_then(|()| harness.wait()).unwrap();
        let mut file = std::fs::File::options().append(true).open(&sandbox.journals()[0]).unwrap();
        std::io::Write::write_all(&mut file, &b"{\"format\":1,\"exper"[..rng.usize(..18)]).unwrap();
    }
    let report = sandbox.run("resume e --format json").exits(0).json();
    let rounds: Vec<_> = (0..24).map(|n| n % 12 / 2 + 1).collect();
    assert_eq!((report["status"].as_str(), sandbox.rounds()), (Some("done"), 12));
    assert_eq!(support::column(&report["runs"], "round"), rounds);
    assert_eq!(sandbox.run("resume e --format json").exits(0).json(), report);
    sandbox.run("resume").exits(2).complains("no experiment is unfinished");
    assert!(!Sandbox::holds_text(&sandbox.path("home/experiments"), "hunter2"));
}
