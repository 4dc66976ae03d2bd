//! Short turns beside a running server, and sysbench's.

mod support;

use nix::sys::signal::Signal;
use serde_json::Value;
use support::{Sandbox, Server, await_that, column};

const BRIEF: &str = "--control --rounds 1 --duration 100ms --format json";

fn reason(report: &Value) -> &str {
    report["cells"][0]["schedule_reason"].as_str().unwrap_or_default()
}

#[test]
fn a_resting_client_holds_no_lock_and_none_outlives_the_command() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    // It fails if the other variant's client rests inside its transaction.
    sandbox.write(
        "s.sql",
        "BEGIN;\nSELECT 1 / pg_try_advisory_xact_lock(1)::int;\nSELECT 2;\nCOMMIT;",
    );
    let dsn = server.dsn("postgres");
    let mut running = sandbox.start(&format!(
        "run --script s.sql --dsn '{dsn}' --control --duration 200ms \
         --margin 0.001% --confidence 99.999% --budget 10min"
    ));
    await_that("two rounds", || sandbox.rounds() >= 2 || running.has_ended());
    let clients =
        "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'benchprobe load%'";
    await_that("both clients at once", || server.sql(clients) == "2" || running.has_ended());
    running.end(Signal::SIGKILL);
    await_that("the end of all", || sandbox.processes().is_empty() && server.sql(clients) == "0");
    let journal = std::fs::read_to_string(&sandbox.journals()[0]).unwrap();
    assert!(journal.contains(r#""resting":"gated""#), "{journal}");
    assert!(!journal.contains("division by zero"), "{journal}");
}

#[test]
fn whole_runs_are_used_where_turns_could_harm_or_mislead() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(
        "CREATE TABLE t (n int); CREATE ROLE few LOGIN CONNECTION LIMIT 12;
         CREATE FUNCTION sly() RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (1)';
         CREATE FUNCTION keep() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock_shared(1)'",
    );
    for (script, user, flags, words) in [
        ("SELECT sly();", "postgres", "--allow-writes", "writes"),
        ("SELECT keep();\n\\sleep 5 ms", "postgres", "", "advisory locks"),
        ("SELECT 1;", "few", "--clients 3", "too few connections"),
    ] {
        let line = format!("run --script s.sql --dsn '{}' {flags} {BRIEF}", server.dsn(user));
        let report = sandbox.write("s.sql", script).run(&line).exits(0).json();
        assert_eq!(column(&report["comparisons"], "schedule"), ["blocks"]);
        assert!(reason(&report).contains(words), "{script}: {}", reason(&report));
    }
}

#[test]
fn sysbench_is_sliced_and_needs_no_whole_seconds() {
    let sandbox = Sandbox::new();
    sandbox
        .write("e.toml", "[[workload]]\nsysbench = 'oltp_point_select'\nrows = 100\nclients = 2");
    let report = sandbox.run(&format!("run e.toml --schedule sliced {BRIEF}")).exits(0).json();
    assert_eq!(column(&report["comparisons"], "schedule"), ["sliced"]);
    assert_eq!(column(&report["runs"], "status"), ["ok", "ok"]);
    let is_whole = |seconds: &Value| seconds.as_f64().unwrap().fract() == 0.0;
    assert!(!column(&report["runs"], "seconds").iter().any(is_whole));
}
