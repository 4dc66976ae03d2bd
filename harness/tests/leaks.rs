//! Soaks of real backends, with leaks far too large for noise to hide.

mod support;

use std::process::Stdio;

use serde_json::json;
use support::{Sandbox, Server, await_that, column};

/// Each prepared statement stays until the session ends.
const HOARD: &str = "EXECUTE format('PREPARE p%s AS SELECT 1', md5(random()::text))";

#[test]
fn a_new_leak_is_found_placed_and_fails_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.sql",
        format!("\\if :leak = 1 and random(1, 4) = 1\nDO $$BEGIN {HOARD}; END$$;\n\\else\nSELECT 1;\n\\endif\n"),
    );
    sandbox.write(
        "e.toml",
        "[[workload]]\nscript = 's.sql'\nmeasure = 'leak'\niterations = 100000\nleak_margin = '1kB'",
    );
    let leaks = &sandbox.run("run e.toml -D leak=0,1 --fail-on leak --format json").exits(1).json()
        ["leaks"];
    assert_eq!(column(leaks, "verdict"), ["stable", "leak"], "{leaks}");
    assert_eq!((&leaks[1]["change"], &leaks[1]["comes_back"]), (&json!("new"), &json!("no")));
    assert!(leaks[1]["place"].as_str().unwrap().contains("Cached"), "{leaks}");
    sandbox.run("report --baseline leak=1 --fail-on leak").exits(0);
}

#[test]
fn the_cap_ends_an_endless_block_and_the_verdict_stands() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", format!("DO $$BEGIN LOOP {HOARD}; END LOOP; END$$"));
    let leak = &sandbox
        .run("run leak --script s.sql --memory-cap 200MB --format json")
        .exits(0)
        .json()["leaks"][0];
    assert_eq!(
        (&leak["ended_by"], &leak["bytes_per_iteration"]),
        (&json!("memory_cap"), &json!(null))
    );
    // By the clock, a machine that slows down halfway looks like a leak that levels off.
    assert!(
        leak["verdict"] != "stable" && leak["bytes_per_second"].as_f64().unwrap() > 0.0,
        "{leak}"
    );
}

#[test]
fn a_short_jit_soak_is_never_a_leak() {
    let report = Sandbox::new().run("run leak --iterations 100 --format json").exits(0).json();
    assert!(
        ["inconclusive", "not_tested"].contains(&report["leaks"][0]["verdict"].as_str().unwrap()),
        "{report}"
    );
}

#[test]
fn watch_sees_growth_here_and_through_the_extension_and_calls_idleness_untested() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe");
    let block = format!("DO $$BEGIN LOOP {HOARD}; PERFORM pg_sleep(0.001); END LOOP; END$$");
    let mut busy =
        server.client("psql").args(["-Xc", &block]).stderr(Stdio::null()).spawn().unwrap();
    let mut idle = server.client("psql").arg("-X").stdin(Stdio::piped()).spawn().unwrap();
    let pid = |state| {
        let sql =
            format!("SELECT pid FROM pg_stat_activity WHERE application_name = 'psql' AND {state}");
        await_that("a session", || !server.sql(&sql).is_empty());
        server.sql(&sql)
    };
    let (busy_pid, idle_pid) = (pid("query LIKE 'DO%'"), pid("query = ''"));
    for route in [String::new(), format!("--dsn '{}'", server.dsn("postgres"))] {
        let watch = |pid| {
            sandbox
                .run(&format!("watch --pid {pid} {route} --duration 3s --format json"))
                .exits(0)
                .json()
        };
        let leak = &watch(&busy_pid)["leaks"][0];
        assert!(
            leak["verdict"] != "stable" && leak["bytes_per_second"].as_f64().unwrap() > 0.0,
            "{leak}"
        );
        assert_eq!(watch(&idle_pid)["leaks"][0]["verdict"], "not_tested");
    }
    assert_eq!(server.sql("SELECT count(*) FROM benchprobe.memory_sample"), "0");
    server.sql(&format!("SELECT pg_terminate_backend({busy_pid})"));
    busy.wait().unwrap();
    idle.wait().unwrap();
}
