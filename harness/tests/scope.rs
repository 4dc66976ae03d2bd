//! A pass says what was tested, and rests on the same work.

mod support;

use serde_json::{Value, json};
use support::{Sandbox, Server, column};

const QUICK: &str = "--rounds 1 --duration 100ms --format json";

fn reasons(report: &Value) -> String {
    assert_eq!(column(&report["comparisons"], "verdict"), ["not_tested"], "{report}");
    report["comparisons"][0]["reason"].to_string()
}

#[test]
fn a_variant_that_returns_fewer_rows_passes_no_gate() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rows.sql",
        "SELECT generate_series(1, current_setting('extra_float_digits')::integer);",
    );
    let ran = sandbox.run(&format!(
        "run --script rows.sql --set extra_float_digits=3,1 --fail-on slower {QUICK}"
    ));
    let report = ran.exits(3).complains("--fail-on slower cannot pass").json();
    assert!(reasons(&report).contains("other numbers of rows"));
    assert_eq!(report["comparisons"][0]["result"], "unchecked");
    let seen = report["observations"]
        .as_array()
        .unwrap()
        .iter()
        .find(|seen| seen["measure"] == "rows")
        .unwrap();
    assert_eq!([&seen["baseline_value"], &seen["value"]], [3, 1]);
}

#[test]
fn a_queue_that_runs_empty_is_not_tested() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "CREATE TABLE job AS SELECT 1 AS id;");
    sandbox.write("take.sql", "DELETE FROM job WHERE id = 1 AND :work > 0;");
    let report = sandbox
        .run(&format!("run --script take.sql --setup setup.sql -D work=1,2 {QUICK}"))
        .exits(0)
        .json();
    reasons(&report);
    assert!(report["headline"].as_str().unwrap().contains("there was no work"));
}

#[test]
fn a_gate_on_leaks_soaks_or_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1;");
    let run = format!("run --script one.sql --set jit=on,off --budget 4s {QUICK}");
    let report = sandbox.run(&format!("{run} --fail-on leak")).json();
    assert_eq!(column(&report["leaks"], "variant"), ["jit=on", "jit=off"]);

    let report = sandbox.run(&run).exits(0).json();
    assert_eq!((&report["leaks"], &report["not_looked_for"]), (&json!([]), &json!(["leak"])));
    sandbox.run("report --fail-on leak").exits(3).complains("needs a soak");
}

#[test]
fn variants_on_one_server_are_not_credited_with_each_others_writes() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE t (a integer)");
    sandbox.write("add.sql", "INSERT INTO t VALUES (:a);");
    let dsn = server.dsn("postgres");
    let run = format!("run --script add.sql -D a=1,2 --dsn '{dsn}' --allow-writes {QUICK}");
    let report = sandbox.run(&run).exits(0).json();
    assert_eq!(column(&report["comparisons"], "verdict"), ["inconclusive"], "{report}");
    assert!(std::fs::read_to_string(&sandbox.journals()[0]).unwrap().contains(r#""kind":"work""#));
}
