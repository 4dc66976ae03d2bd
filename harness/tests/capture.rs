//! `benchprobe capture`, as a user runs it.

mod support;

use std::fs;

use serde_json::json;
use support::{Sandbox, Server, column};

const LOG: &str = include_str!("../../crates/capture/tests/samples/shop.log");

#[test]
fn the_summary_accounts_for_everything_and_shows_no_value() {
    let sandbox = Sandbox::new();
    sandbox.write("pg.log", LOG);
    let text = sandbox.run("capture pg.log --out shop.capture").exits(0);
    let json = sandbox.run("capture pg.log --format json").exits(0);
    for shown in [&text.stdout, &text.stderr, &json.stdout, &json.stderr] {
        assert!(!shown.contains("MARKED") && !shown.contains("hunter2"), "{shown}");
    }
    assert!(text.stdout.lines().all(|line| line.len() <= 72), "{}", text.stdout);
    assert!(text.stdout.contains("1  with a password"), "{}", text.stdout);
    let saved = sandbox.read("shop.capture");
    assert!(saved.contains("MARKED") && !saved.contains("hunter2"));

    let summary = json.json();
    let sum = |key: &str| -> u64 {
        column(&summary[key], "executions").iter().map(|count| count.as_u64().unwrap()).sum()
    };
    assert_eq!(summary["executions"], sum("statements") + sum("left_out"));
    assert_eq!(summary["with_parameters"], 7);
    assert!(column(&summary["left_out"], "reason").contains(&json!("password")));
    assert_eq!(sandbox.run("capture shop.capture --format json").exits(0).json(), summary);
}

#[test]
fn bad_input_is_refused_with_its_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("pg.log", LOG);
    sandbox.run("capture absent.log").exits(2).complains("cannot read absent.log");
    sandbox.run("capture pg.log --out pg.log").exits(2).complains("give --out another name");
    sandbox.run("capture pg.log --out -").exits(2).complains("never printed");
    sandbox.run("capture pg.log --database blog").exits(2).complains("one of: shop");
    assert_eq!(sandbox.read("pg.log"), LOG);
}

#[test]
fn the_advice_for_a_log_without_statements_works_on_a_server() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let line = format!("capture {}/log --format json", server.host);
    let advice = sandbox.run(&line).exits(2).stderr;
    let statements: Vec<_> = advice.lines().filter(|line| line.ends_with(';')).collect();
    assert_eq!(statements.len(), 4, "{advice}");
    for statement in statements {
        server.sql(statement);
    }
    support::await_that("the reload", || server.sql("SHOW log_min_duration_statement") == "0");

    fs::write(sandbox.path("s.sql"), "BEGIN;\nSELECT :a::text, :unset::int;\nEND;\n").unwrap();
    let mut pgbench = server.client("pgbench");
    pgbench.args(["-n", "-Mprepared", "-t5", "-c2", "-Da=it's", "-f"]).arg(sandbox.path("s.sql"));
    assert!(pgbench.output().unwrap().status.success());
    let summary = sandbox.run(&format!("{line} --out saved")).exits(0).json();
    assert_eq!(summary["with_parameters"], 10);
    assert_eq!(summary["database"], "postgres");
    assert_eq!(sandbox.read("saved").matches(r#""parameters":["it's",null]"#).count(), 10);
}
