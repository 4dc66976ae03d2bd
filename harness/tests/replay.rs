//! Replays of logs, on throwaway clusters and on someone else's server.

mod support;

use nix::sys::signal::Signal;
use serde_json::Value;
use support::{Sandbox, Server, await_that, column};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const ACCOUNTS: &str =
    "CREATE TABLE account (id serial PRIMARY KEY, name text UNIQUE, cash integer);
    INSERT INTO account (name, cash) SELECT 'n' || g, 0 FROM generate_series(1, 500) g;
    ANALYZE account;";

/// One backend's log. A line with ` <- ` is a prepared statement and its values.
fn log(lines: &str) -> String {
    const PREFIX: &str = "2026-01-01 10:00:00.000 UTC [77]";
    let entry = |line: &str| match line.split_once(" <- ") {
        Some((sql, values)) => {
            format!("{PREFIX} LOG:  execute s: {sql}\n{PREFIX} DETAIL:  parameters: {values}\n")
        }
        None => format!("{PREFIX} LOG:  statement: {line}\n"),
    };
    lines.lines().map(str::trim).filter(|line| !line.starts_with("--")).map(entry).collect()
}

#[track_caller]
fn statement<'a>(report: &'a Value, words: &str) -> &'a Value {
    let mut all = report["statement_comparisons"].as_array().unwrap().iter();
    let found = all.find(|row| row["statement"].as_str().unwrap().contains(words));
    found.unwrap_or_else(|| panic!("no {words} in {}", report["statement_comparisons"]))
}

#[test]
fn only_the_statements_that_a_variant_changes_return_other_rows() {
    let sandbox = Sandbox::new();
    let tags = "CREATE TABLE tag (id uuid DEFAULT gen_random_uuid(), n integer);
        CREATE TABLE seat (id integer PRIMARY KEY); INSERT INTO seat SELECT generate_series(1, 600);";
    // More rows are in the way than a transaction has tries.
    let seats = String::from_iter((1..=600).map(|n| format!("INSERT INTO seat VALUES ({n})\n")));
    let more = format!(
        "INSERT INTO tag (n) SELECT generate_series(1, 20)\nSELECT n FROM tag ORDER BY id\nBEGIN\n{seats}COMMIT"
    );
    sandbox
        .write("results.toml", include_str!("../../bench/cases/results.toml"))
        .write(
            "results.setup.sql",
            include_str!("../../bench/cases/results.setup.sql").to_owned() + tags,
        )
        .write("results.log", log(include_str!("../../bench/cases/results.sql")) + &log(&more));
    let report = sandbox.run("run results.toml --format json").exits(0).json();
    let rows = report["statement_comparisons"].as_array().unwrap();
    assert_eq!(rows.len(), 3 * 24);
    assert_eq!(statement(&report, "INTO seat")["executions"], 600);
    for row in rows {
        let meant = format!("AS {}", row["variant"].as_str().unwrap());
        let is_meant = row["statement"].as_str().unwrap().contains(&meant);
        assert_eq!(row["result"] == "differs", is_meant, "{row}");
    }
    assert_eq!(statement(&report, "now()")["result"], "unchecked");
    assert_eq!(statement(&report, "name AS nothing FROM person WHERE id")["result"], "same");
}

#[test]
fn a_running_server_is_only_read_and_no_value_is_kept_or_shown() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(ACCOUNTS);
    server.sql("CREATE FUNCTION pay() RETURNS void LANGUAGE sql AS 'UPDATE account SET cash = 1'");
    server.sql("CREATE FUNCTION vet(t text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('enable_indexscan') = 'off' THEN RAISE 'no %', t USING ERRCODE = '42501'; END IF;
        RETURN t; END $$");
    let lines = "SELECT cash FROM account WHERE name = $1 <- $1 = 'MARKED ''one'''
        SELECT id FROM account WHERE name = 'MARKED two'
        SELECT $1 + $2, $3 IS NULL <- $1 = '1', $2 = '2', $3 = NULL
        SELECT vet($1) <- $1 = 'MARKED three'
        SELECT 'MARKED four'::integer
        ALTER ROLE postgres PASSWORD 'MARKED five'
        SELECT pay()
        SET default_transaction_read_only = off
        BEGIN READ WRITE
        SELECT pay() AS again
        UPDATE account SET cash = 2 WHERE name <> 'MARKED six'
        COMMIT";
    let dsn = server.dsn("postgres");
    let file = format!(
        "rounds = 2\n[[variant]]\nname = 'old'\ndsn = '{dsn}'\n[[variant]]\nname = 'new'\ndsn = '{dsn}'
        settings = {{ enable_indexscan = 'off' }}\n[[workload]]\nreplay = 'app.log'"
    );
    sandbox.write("app.log", log(lines)).write("e.toml", file);
    let mut shown = sandbox.run("run e.toml --dry-run").exits(0).stdout;
    assert!(shown.contains("--allow-writes") && shown.contains("SELECT vet("), "{shown}");

    let ran = sandbox.run("run e.toml --format json --out out").exits(0);
    let report = ran.json();
    assert_eq!(statement(&report, "SELECT cash")["plan_changed"], true);
    assert_eq!(statement(&report, "IS NULL")["result"], "same");
    assert!(statement(&report, "vet(")["error"].as_str().unwrap().contains("permission denied"));
    assert!(!report["statement_comparisons"].to_string().contains("pay()"));
    assert_eq!(server.sql("SELECT sum(cash), max(xmax::text) FROM account"), "0|0");
    shown += &(ran.stdout + &ran.stderr);
    for format in ["text", "markdown"] {
        shown += &sandbox.run(&format!("report --format {format}")).exits(0).stdout;
    }

    let ran = sandbox.run("run e.toml --format json --allow-writes --rounds 1").exits(0);
    assert_eq!(statement(&ran.json(), "UPDATE account")["result"], "same");
    assert!(column(&ran.json()["warnings"], "code").contains(&"rolled_back".into()));
    assert_eq!(server.sql("SELECT sum(cash) FROM account"), "0");
    shown += &(ran.stdout + &ran.stderr);
    assert!(shown.contains("Bitmap") && !shown.contains("MARKED"), "{shown}");
    for folder in ["home", "out"] {
        assert!(!Sandbox::holds_text(&sandbox.path(folder), "MARKED"), "{folder}");
    }

    let lines = "BEGIN\nUPDATE account SET cash = 3\nSELECT pg_sleep(600)\nCOMMIT";
    sandbox.write("app.log", log(lines));
    let running = sandbox.start("run e.toml --allow-writes --budget 2h");
    let ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name ^@ 'benchprobe'";
    await_that("the sleep", || server.sql(&format!("{ours} AND wait_event = 'PgSleep'")) == "1");
    running.end(Signal::SIGKILL);
    await_that("the end of its transaction", || server.sql(ours) == "0");
    assert_eq!(server.sql("SELECT sum(cash) FROM account"), "0");
}

/// Variants `old` and `new` on one running server, which differ in `app.new` and in their plans.
fn on_one_server(sandbox: &Sandbox, server: &Server, lines: &str, flags: &str) -> Value {
    let dsn = server.dsn("postgres");
    let file = format!(
        "rounds = 1\n[[variant]]\nname = 'old'\ndsn = '{dsn}'\nsettings = {{ 'app.new' = 'off', enable_indexscan = 'off' }}
        [[variant]]\nname = 'new'\ndsn = '{dsn}'
        settings = {{ 'app.new' = 'on', enable_seqscan = 'off', enable_sort = 'off', search_path = 'new,public' }}
        [[workload]]\nreplay = 'app.log'"
    );
    sandbox.write("app.log", log(lines)).write("e.toml", file);
    sandbox.run(&format!("run e.toml --format json {flags}")).exits(0).json()
}

#[test]
fn nothing_lasts_on_a_running_server_and_only_sure_differences_are_reported() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(ACCOUNTS);
    server.sql(
        "CREATE INDEX ON account (cash, id DESC); CREATE INDEX ON account (id DESC) INCLUDE (cash);
        CREATE FUNCTION pay() RETURNS void LANGUAGE sql AS 'UPDATE account SET cash = 1';
        CREATE FUNCTION pay_if_new() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF current_setting('app.new')::boolean THEN PERFORM pay(); END IF; END $$;
        CREATE FUNCTION rewind() RETURNS bigint LANGUAGE sql AS $$ SELECT setval('account_id_seq', 2) $$;
        CREATE FUNCTION anyone() RETURNS integer LANGUAGE plpgsql AS
            'BEGIN RETURN (SELECT id FROM account WHERE cash = 0 LIMIT 1); END';
        CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
        CREATE FOREIGN TABLE far (a integer) SERVER nowhere; CREATE VIEW near AS TABLE far;
        CREATE SCHEMA new; CREATE TABLE word AS SELECT 'a' AS w; CREATE TABLE new.word AS SELECT 'b' AS w;
        CREATE FUNCTION twice(integer) RETURNS integer LANGUAGE sql AS 'SELECT 2 * $1';
        CREATE FUNCTION new.twice(date) RETURNS integer LANGUAGE sql AS 'SELECT 0'",
    );
    let lines = "SELECT pay_if_new()
        BEGIN
        SET TRANSACTION READ WRITE
        SELECT pay() AS lifted
        COMMIT
        SELECT setval('account_id_seq', 1)
        SELECT rewind()
        TRUNCATE account
        SELECT * FROM near
        SELECT w, g FROM word, generate_series(1, 2) g
        SELECT DISTINCT w FROM word ORDER BY w
        SELECT row_to_json(a) FROM account a ORDER BY cash
        SELECT anyone()
        SELECT 'word'::regclass::oid
        SELECT twice($1) <- $1 = '4'
        COPY (SELECT g FROM generate_series(1, 20000) g) TO STDOUT";
    let report = on_one_server(&sandbox, &server, lines, "--allow-writes");
    assert_eq!(server.sql("SELECT sum(cash), nextval('account_id_seq') FROM account"), "0|501");
    assert!(statement(&report, "pay_if_new")["error"].as_str().unwrap().contains("read-only"));
    let sent = report["statement_comparisons"].to_string();
    for words in ["setval", "rewind", "TRUNCATE", "near"] {
        assert!(!sent.contains(words), "{words}");
    }
    assert!(report.to_string().contains("use a foreign table"));
    for (words, result) in [
        ("lifted", "same"),
        ("COPY", "same"),
        ("FROM word, generate_series", "differs"),
        ("DISTINCT w", "differs"),
        ("row_to_json", "unchecked"),
        ("anyone", "unchecked"),
        ("regclass", "unchecked"),
    ] {
        assert_eq!(statement(&report, words)["result"], result, "{words}");
    }
    assert!(column(&report["warnings"], "code").contains(&"types_guessed".into()));
}

#[test]
fn a_slow_prepared_statement_is_timed_with_its_generic_plan_and_few_values_are_warned_of() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(
        "CREATE FUNCTION nap(integer) RETURNS void LANGUAGE sql AS $$
        SELECT pg_sleep(CASE WHEN current_setting('app.new')::boolean AND bool_or(
            coalesce(to_jsonb(p)->>'generic_plans', '1') <> '0') THEN 0.4 ELSE 0.11 END)
        FROM pg_prepared_statements p WHERE NOT from_sql $$",
    );
    let lines = String::from_iter((0..30).map(|n| format!("SELECT nap($1) <- $1 = '{n}'\n")));
    let report = on_one_server(&sandbox, &server, &lines, "--budget 3s");
    assert!(statement(&report, "nap(")["ratio"].as_f64().unwrap() < 0.5);
    assert!(column(&report["warnings"], "code").contains(&"few_values".into()));
}

#[test]
fn a_killed_replay_leaves_no_process_and_goes_on_with_the_same_work_for_each_variant() {
    let sandbox = Sandbox::new();
    let visit = |n| {
        format!(
            "BEGIN
            UPDATE account SET cash = cash + 1 WHERE id = $1 <- $1 = '{n}'
            INSERT INTO account (name) VALUES ($1) <- $1 = 'n{}'
            COMMIT
            SELECT name FROM account WHERE id = {n}\n",
            495 + n
        )
    };
    let lines = String::from_iter((1..40).map(visit));
    sandbox.write("app.log", log(&lines)).write("app.sql", ACCOUNTS);
    let running = sandbox
        .start("run --replay app.log --dump app.sql --set work_mem=4MB,8MB --clients 3 --rounds 3");
    let rounds = || {
        let texts = sandbox.journals().into_iter().flat_map(std::fs::read_to_string);
        texts.map(|text| text.matches(r#""kind":"replay_round""#).count()).sum::<usize>()
    };
    await_that("a round", || rounds() > 0);
    running.end(Signal::SIGKILL);
    await_that("the end of its servers", || sandbox.processes().is_empty());

    sandbox.write("app.log", log(&visit(1)));
    sandbox.run("resume").exits(2).complains("the log is not what it was");
    sandbox.write("app.log", log(&lines));
    let report = sandbox.run("resume --format json").exits(0).json();
    assert_eq!(rounds(), 3);
    assert_eq!(column(&report["statement_comparisons"], "executions"), [39; 4]);
    assert!(column(&report["warnings"], "code").contains(&"dump_after_log".into()));
    let runs = report["runs"].as_array().unwrap();
    for run in runs {
        let is_peer = |other: &&Value| ["workload", "round"].iter().all(|&k| other[k] == run[k]);
        let peers = Vec::from_iter(runs.iter().filter(is_peer).map(|peer| &peer["transactions"]));
        assert_eq!(peers, [&run["transactions"]; 2]);
    }
}

#[test]
fn a_statement_that_would_take_an_hour_is_cut_short_and_is_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", log("SELECT pg_sleep(current_setting('app.nap')::float8)"));
    let line = "run --replay app.log --set app.nap=0,3600 --budget 3s --rounds 1 --format json";
    let report = sandbox.run(line).exits(0).json();
    let slow = statement(&report, "pg_sleep");
    assert!(slow["ratio"].as_f64().unwrap() < 0.5 && slow["cleared"] == false, "{slow}");
}

#[test]
fn the_example_is_replayed_whole() {
    let example = format!("{ROOT}/examples/replay");
    let line =
        format!("run --replay {example}/postgresql.log --dump {example}/shop.sql --rounds 1");
    let report = Sandbox::new().run(&format!("{line} --set random_page_cost=4,1.1")).exits(0);
    assert!(report.stdout.contains("100% of the log's executions"), "{}", report.stdout);
}

#[test]
fn what_cannot_be_replayed_is_refused_with_a_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("app.log", log("SELECT * FROM absent")).write("empty.log", "");
    for (flags, words) in [
        ("--replay missing.log", "missing.log"),
        ("--replay empty.log", "empty.log"),
        ("--replay app.log --clients 1,2", "one number of clients"),
        ("--replay app.log --duration 1s", "--budget"),
        ("--replay app.log --schedule blocks", "short turns"),
        ("--replay app.log --dsn host=/absent --apply app.log --undo app.log", "at once"),
        ("--replay app.log --pg 99", "neither on PATH nor installed"),
        ("--replay app.log", "--dump"),
    ] {
        let ran = sandbox.run(&format!("run {flags}"));
        assert!(matches!(ran.code, Some(2 | 3)), "{flags}");
        assert!((ran.stdout + &ran.stderr).contains(words), "{flags}: {}", ran.stderr);
    }
}
