//! The user's own scripts: mixes, retries, rewrites, and their results and plans.

mod support;

use serde_json::{Value, json};
use support::{Sandbox, Server, column};

const TABLE: &str = "CREATE TABLE t AS SELECT g AS id, g % 10 AS k, 1 / g::float8 AS f FROM generate_series(1, 5000) g;
    ALTER TABLE t ADD PRIMARY KEY (id); ANALYZE t;";
const DRAW: &str = "\\set id random(1, 5000)\n";
/// So large that no check gives up on a loaded machine.
const ONCE: &str = "--budget 1h --rounds 1 --format json";

/// Runs each pair of scripts as a cell, and checks its `result`.
fn compare(sandbox: &Sandbox, cases: &[(&str, &str, &str)], keys: &str, flags: &str) -> Value {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for (at, (before, after, _)) in cases.iter().enumerate() {
        for (list, name, text) in [(&mut old, "old", before), (&mut new, "new", after)] {
            list.push(format!("{name}{at}.sql"));
            sandbox.write(&list[at], format!("{DRAW}{text}"));
        }
    }
    let variants = format!("causes = false\n[[variant]]\n[[variant]]\nscript = {new:?}");
    sandbox.write(
        "e.toml",
        format!("{variants}\n[[workload]]\nscript = {old:?}\niterations = 1\n{keys}"),
    );
    let report = sandbox.run(&format!("run e.toml {ONCE} {flags}")).json();
    let results = column(&report["comparisons"], "result");
    assert_eq!(results.len(), cases.len(), "{report}");
    for (case, result) in cases.iter().zip(results) {
        assert_eq!(result, case.2, "{case:?} {}", report["warnings"]);
    }
    report
}

#[test]
fn other_rows_differ_and_chance_never_does() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(&format!(
        "{TABLE} CREATE VIEW clock AS SELECT current_date AS day; CREATE MATERIALIZED VIEW draw AS SELECT random() AS r;
        CREATE ROLE plain LOGIN; GRANT SELECT ON t, clock, draw TO plain"
    ));
    let cases = [
        ("SELECT k FROM t WHERE id = :id", "SELECT :id % 10", "same"),
        ("SELECT k FROM t WHERE id = :id", "SELECT :id % 5", "differs"),
        ("SELECT NULL::text", "SELECT ''", "differs"),
        ("SELECT sum(f) FROM t", "SELECT sum(f ORDER BY f) FROM t", "same"),
        ("SELECT id FROM t WHERE id < 9", "SELECT id FROM t WHERE id < 9 ORDER BY 1 DESC", "same"),
        (
            "SELECT id FROM t WHERE id < 9 ORDER BY id",
            "SELECT id FROM t WHERE id < 9 ORDER BY 1 DESC",
            "differs",
        ),
        (
            "SELECT id, k FROM t ORDER BY id LIMIT 3",
            "SELECT id, 0 FROM t ORDER BY id LIMIT 3",
            "differs",
        ),
        (
            "SELECT id, k FROM t ORDER BY k LIMIT 3",
            "SELECT id, k FROM t ORDER BY k, -id LIMIT 3",
            "unchecked",
        ),
        ("SELECT now()", "SELECT clock_timestamp()", "unchecked"),
        (
            "SELECT id FROM t WHERE random() < 0.5",
            "SELECT id FROM t WHERE 0.5 > random()",
            "unchecked",
        ),
        ("SELECT id FROM t LIMIT 1", "SELECT max(id) FROM t", "unchecked"),
        ("SELECT day FROM clock", "SELECT day + 1 FROM clock", "unchecked"),
        ("SELECT r FROM draw", "SELECT r + 1 FROM draw", "unchecked"),
        (
            "SELECT :id AS n \\gset\nSELECT :n + 1",
            "SELECT :id AS n \\gset\nSELECT :n + 2",
            "differs",
        ),
        ("SELECT :id", "SELECT :id;\n\\set id random(1, 9)\nSELECT :id", "unchecked"),
    ];
    compare(&sandbox, &cases, "", &format!("--dsn '{}'", server.dsn("plain")));
}

#[test]
fn a_sweep_of_sizes_may_return_other_rows() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox.write("n.sql", "SELECT sum(g) FROM generate_series(1, :n) g");
    let dsn = server.dsn("postgres");
    let line = format!("run --script n.sql -D n=20,10 --dsn '{dsn}' --iterations 1 {ONCE}");
    let report = sandbox.run(&line).json();
    assert_eq!(column(&report["comparisons"], "result"), ["differs"]);
    assert!(report["warnings"].to_string().contains("--allow-other-results"), "{report}");
    let report = sandbox.run(&format!("{line} --allow-other-results")).exits(0).json();
    assert_eq!(column(&report["comparisons"], "result"), ["unchecked"]);
}

#[test]
fn writes_are_compared_and_leave_nothing_behind() {
    let raise =
        "BEGIN; UPDATE t SET k = k + 1 WHERE id = :id RETURNING k; COMMIT; SELECT sum(k) FROM t";
    let cases = [
        (raise, &*raise.replace("k + 1", "1 + k"), "same"),
        ("DELETE FROM t WHERE k = 1", "DELETE FROM t WHERE k < 2", "differs"),
        (
            "INSERT INTO log DEFAULT VALUES RETURNING n",
            "INSERT INTO log VALUES (0) RETURNING n",
            "unchecked",
        ),
        // This would fail in the timed run if an earlier one had been committed.
        ("INSERT INTO t VALUES (0)", "INSERT INTO t VALUES (0); COMMIT", "same"),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("t.sql", format!("{TABLE} CREATE TABLE log (n serial);"));
    let report = compare(&sandbox, &cases, "setup = 't.sql'\nprotocol = 'prepared'", "");
    assert_eq!(column(&report["runs"], "status"), ["ok"; 8]);
}

#[test]
fn a_statement_that_never_ends_is_cancelled_by_the_checks() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox.write("old.sql", "SELECT 1;").write("new.sql", "SELECT 1 FROM pg_sleep(3600);");
    let dsn = server.dsn("postgres");
    let line =
        format!("run --script old.sql --rewrite new.sql --dsn '{dsn}' --budget 2s --format json");
    let report = sandbox.run(&line).json();
    assert_eq!(column(&report["comparisons"], "result"), ["unchecked"]);
    assert!(column(&report["warnings"], "code").contains(&json!("unchecked_result")), "{report}");
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    assert_eq!(server.sql(sleepers), "0");
}

#[test]
fn a_plain_role_gets_the_plans_of_a_running_server() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE t AS SELECT generate_series(1, 300000) id; CREATE INDEX i ON t (id); ANALYZE t;
        CREATE ROLE plain LOGIN; GRANT SELECT ON t TO plain");
    let script = |test| {
        format!(
            "{DRAW}SET max_parallel_workers_per_gather = 0; SELECT id FROM t WHERE {test} = :id;"
        )
    };
    sandbox.write("old.sql", script("id")).write("new.sql", script("id + 0"));
    // Hundreds of times slower: no noise can hide that.
    let line = format!(
        "run --script old.sql --rewrite new.sql --dsn '{}' --duration 100ms --format json",
        server.dsn("plain")
    );
    let report = sandbox.run(&line).exits(0).json();
    assert_eq!(column(&report["comparisons"], "result"), ["same"]);
    assert_eq!(column(&report["plan_changes"], "after"), ["Seq Scan on t"], "{report}");
}

#[test]
fn a_mix_reconnects_retries_and_cannot_pass_by_failing() {
    let sandbox = Sandbox::new();
    // A new connection has no such table yet.
    sandbox.write("a@b.sql", "CREATE TEMP TABLE own ();").write(
        "c.sql",
        "\\if :fail\nDO 'BEGIN RAISE serialization_failure; END';\n\\else\nSELECT 1;\n\\endif",
    );
    let flags = "--script a@b.sql@3 --script c.sql -C --max-tries 3 -D fail=0,1 --iterations 60";
    let shown = sandbox.run(&format!("run {flags} --dry-run")).exits(0).stdout;
    assert!(shown.contains("a@b, weight 3") && shown.contains("RAISE"), "{shown}");
    let report = sandbox.run(&format!("run {flags} {ONCE} --out out")).json();
    let [failed, retries] =
        ["failed_transactions", "retries"].map(|field| column(&report["results"], field));
    let lost = failed[1].as_u64().unwrap();
    assert!((1..45).contains(&lost) && failed[0] == 0, "{report}");
    assert_eq!(retries, [json!(0), json!(2 * lost)]);
    let comparison = &report["comparisons"][0];
    assert!(
        comparison["reason"].as_str().unwrap().starts_with("more transactions failed"),
        "{comparison}"
    );
    let again = sandbox.run("run out/experiment.toml --dry-run").exits(0).stdout;
    assert!(
        again.contains("weight 3") && sandbox.read("out/repeat.sh").contains("a@b.sql@3"),
        "{again}"
    );
}

#[test]
fn the_guards_read_every_script() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.sql", "SELECT 1;")
        .write("b.sql", "CHECKPOINT;")
        .write("c.sql", "DELETE FROM t;");
    let dsn = format!("--dsn host={}", sandbox.path("absent").display());
    for (flags, words) in [
        ("--script a.sql@9 --script b.sql@1", "b.sql has \"checkpoint\""),
        ("--script a.sql --rewrite b.sql", "b.sql has \"checkpoint\""),
        ("--script a.sql@9 --script c.sql@1", "--allow-writes"),
        ("--script a.sql --rewrite c.sql", "--allow-writes"),
    ] {
        sandbox.run(&format!("run {flags} {dsn}")).exits(2).complains(words);
    }
}
