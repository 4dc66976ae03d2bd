//! Soaks of real backends, with leaks far too large for noise to hide.

mod support;

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use support::{Ran, Sandbox, Server, await_that, column};

/// Each prepared statement stays until the session ends.
const HOARD: &str = "EXECUTE format('PREPARE p%s AS SELECT 1', md5(random()::text))";
/// Keeps 16 MB a second, for a minute. It goes by the clock and catches up after a stall, since a
/// leak that slowed down with the machine would look like one that levels off.
const PACED_LEAK: &str = "DO $$BEGIN FOR n IN 1..4000 LOOP
    PERFORM set_config('hoard.v' || n, repeat('x', 262144), false);
    PERFORM pg_sleep_until(now() + n * interval '16 ms');
END LOOP; END$$";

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
fn the_cap_ends_a_long_block_and_the_verdict_stands() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", PACED_LEAK);
    let line = "run leak --script s.sql --memory-cap 80MB --fail-on leak --format json";
    let leaks = &sandbox.run(line).exits(1).json()["leaks"];
    assert_eq!(column(leaks, "verdict"), ["leak"], "{leaks}");
    assert_eq!(column(leaks, "ended_by"), ["memory_cap"]);
    assert_eq!(column(leaks, "bytes_per_iteration"), [json!(null)]);
}

#[test]
fn a_short_jit_soak_is_neither_a_leak_nor_stable() {
    let pg_config = Server::pg_config();
    let modules = Ran::from(Command::new(pg_config).arg("--pkglibdir").output().unwrap()).stdout;
    let has_jit = Path::new(modules.trim()).join("llvmjit.so").exists();
    let line = format!("run leak --pg {pg_config} --iterations 100 --format json");
    let leaks = &Sandbox::new().run(&line).exits(0).json()["leaks"];
    let expected = if has_jit { "inconclusive" } else { "not_tested" };
    assert_eq!(column(leaks, "verdict"), [expected], "{leaks}");
}

#[test]
fn watch_sees_a_leak_here_and_through_the_extension_and_calls_idleness_untested() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe");
    let mut idle = server.client("psql").arg("-X").stdin(Stdio::piped()).spawn().unwrap();
    let pid = |state| {
        let sql =
            format!("SELECT pid FROM pg_stat_activity WHERE application_name = 'psql' AND {state}");
        await_that("a session", || !server.sql(&sql).is_empty());
        server.sql(&sql)
    };
    let idle_pid = pid("query = '' AND state = 'idle'");
    for route in [String::new(), format!("--dsn '{}'", server.dsn("postgres"))] {
        let watch = |pid: &str, duration: &str| {
            let line = format!("watch --pid {pid} {route} --duration {duration} --format json");
            sandbox.run(&line).exits(0).json()["leaks"].take()
        };
        assert_eq!(column(&watch(&idle_pid, "500ms"), "verdict"), ["not_tested"]);

        let mut psql = server.client("psql");
        let mut busy = psql.args(["-Xc", PACED_LEAK]).stderr(Stdio::null()).spawn().unwrap();
        let busy_pid = pid("query LIKE 'DO%'");
        let leaks = watch(&busy_pid, "5s");
        server.sql(&format!("SELECT pg_terminate_backend({busy_pid})"));
        busy.wait().unwrap();
        assert_eq!(column(&leaks, "verdict"), ["leak"], "{route}: {leaks}");
        await_that("its end", || {
            server.sql(&format!("SELECT pid FROM pg_stat_get_activity({busy_pid})")).is_empty()
        });
    }
    assert_eq!(server.sql("SELECT count(*) FROM benchprobe.memory_sample"), "0");
    idle.wait().unwrap();
}
