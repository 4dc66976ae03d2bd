//! Nothing that a script does hides its backends or its statements from the harness.

mod support;

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use support::{Sandbox, Server, column};

const HIDING: &str = "SET application_name = 'benchprobe'; SET track_activities = off;\n";

/// The records of one kind, from every experiment's file.
fn records(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    let texts = sandbox.journals().into_iter().map(|path| std::fs::read_to_string(path).unwrap());
    let all = texts.collect::<String>();
    let records = all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.filter(|record| record["kind"] == kind).collect()
}

#[test]
fn a_soak_follows_a_backend_that_hides() {
    let server = Server::start();
    server.sql("CREATE EXTENSION benchprobe");
    for route in [String::new(), format!("--dsn '{}'", server.dsn("postgres"))] {
        let sandbox = Sandbox::new();
        let hoard = "SELECT set_config('hoard.v' || (random() * 1e15)::bigint, repeat('x', 65536), false) IS NULL, pg_sleep(0.002);";
        sandbox.write("s.sql", [HIDING, hoard].concat());
        let line = format!("run leak --script s.sql {route} --memory-cap 50MB --format json");
        let leaks = &sandbox.run(&line).exits(0).json()["leaks"];
        assert_eq!(column(leaks, "ended_by"), ["memory_cap"], "{route}: {leaks}");
    }
}

#[test]
fn a_script_s_waits_and_statements_are_counted_under_any_role_and_nothing_else_is() {
    let sandbox = Sandbox::new();
    let script = "SET ROLE pg_monitor;
SELECT pg_sleep(0.002 * :n), (SELECT count(*) FROM pg_stat_database);
RESET ROLE;";
    sandbox.write("s.sql", ["SET application_name = 'mine';\n", script].concat());
    sandbox.write("e.toml", "rounds = 1\n[[workload]]\nscript = 's.sql'\nclients = 1\nduration = '200ms'\nwarmup = '50ms'");
    sandbox.run("run e.toml -D n=1,10").exits(0);
    let metrics = records(&sandbox, "explanation").pop().unwrap()["metrics"].take();
    assert!(metrics["waits"]["Timeout:PgSleep"].is_number(), "{metrics}");
    let texts = Vec::from_iter(metrics["statements"].as_object().unwrap().keys());
    assert_eq!(texts.len(), 4, "{texts:?}");
    assert!(texts.iter().any(|text| text.contains("pg_stat_database")), "{texts:?}");
}

#[test]
fn a_run_fails_if_its_clients_went_to_another_server() {
    let (sandbox, watched, other) = (Sandbox::new(), Server::start(), Server::start());
    let (from, to) = (&watched.host, &other.host);
    let pgbench = watched.client("pgbench").get_program().to_str().unwrap().to_owned();
    sandbox.write(
        "astray",
        format!("#!/bin/bash\nexec {pgbench} \"${{@//{}/{to}}}\"\n", from.replace('/', "\\/")),
    );
    std::fs::set_permissions(sandbox.path("astray"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.write("s.sql", "SELECT pg_sleep(0.01)");
    let run = |pgbench: &str, length: &str| {
        let file = format!(
            "pgbench = '{pgbench}'\nrounds = 1\n[[workload]]\nscript = 's.sql'\nclients = 1\n{length}"
        );
        sandbox
            .write("e.toml", file)
            .run(&format!("run e.toml --dsn '{}'", watched.dsn("postgres")))
    };
    for length in ["duration = '3s'", "iterations = 150", "measure = 'leak'\niterations = 1000"] {
        let ran = run(sandbox.path("astray").to_str().unwrap(), length);
        let said = [ran.stdout, ran.stderr].concat();
        assert!(ran.code != Some(0) && said.contains("PGSERVICE"), "{length}: {said}");
    }
    run(&pgbench, "iterations = 1").exits(0);
}
