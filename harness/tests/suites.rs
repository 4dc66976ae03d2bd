//! The suites' kinds of workload, on throwaway clusters and on someone else's server.

mod support;

use serde_json::json;
use support::{Ran, Sandbox, Server, column};

const BOTH_TOOLS: &str = "
    rounds = 1
    [[workload]]
    builtin = 'tpcb-like'
    duration = '1s'
    [[workload]]
    sysbench = 'oltp_write_only'
    tables = 2
    rows = 100
    duration = '1s'";
const OWN_SCHEMAS: &str = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'benchprobe%'";

#[test]
fn every_suite_is_a_file_that_plans_as_the_suite_does() {
    let sandbox = Sandbox::new();
    for suite in ["probes", "minor-upgrade", "leak", "syscalls", "oltp", "olap", "cloud"] {
        sandbox.run(&format!("init {suite}")).exits(0);
        let plan = |what: &str| sandbox.run(&format!("run {what} --dry-run")).exits(0).stdout;
        assert_eq!(plan(&format!("{suite}.toml")), plan(suite));
        plan(&format!("{suite} --full"));
    }
    sandbox.write("olap.toml", "# mine").run("init olap").exits(2).complains("is there already");
    assert_eq!(sandbox.read("olap.toml"), "# mine");
    sandbox.run("run cloud --scale 1000000").exits(2).complains("use a smaller scale");
}

#[test]
fn both_tools_give_the_figures_that_size_a_server() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .write("e.toml", BOTH_TOOLS)
        .run("run e.toml --set fsync=off --cost-per-hour 0.5 --format json")
        .exits(0)
        .json();
    for (result, run) in (0..2).map(|n| (&report["results"][n], &report["runs"][n])) {
        let figure =
            |name: &str| result[name].as_f64().unwrap_or_else(|| panic!("no {name} in {result}"));
        assert!((figure("tps_per_dollar") / figure("tps") - 2.0).abs() < 1e-9, "{result}");
        assert!(
            figure("p95_ms") <= figure("p99_ms")
                && figure("round_trip_ms") * figure("database_bytes") > 0.0
        );
        assert!(!run["progress_tps"].as_array().unwrap().is_empty());
    }
}

#[test]
fn someone_elses_tables_of_the_same_names_stay_as_they_were() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE ROLE plain LOGIN; GRANT CREATE ON DATABASE postgres TO plain; GRANT ALL ON SCHEMA public TO plain");
    server.sql("CREATE SCHEMA benchprobe_mine AUTHORIZATION plain; SET ROLE plain; CREATE TABLE sbtest1 AS SELECT 7 AS id");
    Ran::from(server.client("pgbench").args(["-iq", "-Uplain"]).output().unwrap()).exits(0);
    server.sql("INSERT INTO pgbench_history (tid) VALUES (1)");
    let theirs = "SELECT (SELECT sum(xmin::text::int) FROM pgbench_accounts), (SELECT count(*) FROM pgbench_history), (TABLE sbtest1)";
    let before = server.sql(theirs);
    let dsn = format!("--dsn '{}'", server.dsn("plain"));
    sandbox.write("e.toml", BOTH_TOOLS);

    sandbox.run(&format!("run e.toml {dsn}")).exits(2).complains("--allow-writes");
    let preview = || sandbox.run(&format!("run e.toml {dsn} --dry-run")).exits(0).stdout;
    assert!(preview().contains("(to load)") && preview().contains("needs --allow-writes"));
    assert_eq!(server.sql(OWN_SCHEMAS), "1");
    sandbox.run(&format!("run e.toml {dsn} --allow-writes")).exits(0);
    assert_eq!(preview().matches("(reused)").count(), 2);

    sandbox
        .write("setup.sql", "DROP TABLE IF EXISTS sbtest1; CREATE TABLE sbtest1 (id int);")
        .write("s.sql", "INSERT INTO sbtest1 VALUES (1);");
    let with_setup =
        format!("run --script s.sql --setup setup.sql {dsn} --allow-writes --iterations 1");
    sandbox.run(&with_setup).exits(0);
    sandbox
        .write("setup.sql", "DROP TABLE public.sbtest1;")
        .run(&with_setup)
        .exits(2)
        .complains("own schema");
    sandbox.write("setup.sql", "CHECKPOINT;").run(&with_setup).exits(2).complains("never sends");

    assert_eq!(
        sandbox.run(&format!("clean {dsn}")).exits(0).stdout.matches("schema benchprobe_").count(),
        2
    );
    let accounts = server.sql("SELECT oid::regclass FROM pg_class WHERE relname = 'pgbench_accounts' ORDER BY oid DESC LIMIT 1");
    server.sql(&format!("CREATE VIEW mine AS TABLE {accounts}"));
    sandbox.run(&format!("clean {dsn} --yes")).exits(2).complains("view public.mine depends");
    assert_eq!(server.sql(&format!("DROP VIEW mine; {OWN_SCHEMAS}")), "3");
    sandbox.run(&format!("clean {dsn} --yes")).exits(0);
    assert_eq!((server.sql(OWN_SCHEMAS), server.sql(theirs)), ("1".into(), before));
}

#[test]
fn generated_tables_are_pgbenchs_own() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE SCHEMA \"o's\"");
    Ran::from(server.client("pgbench").args(["-iq", "-s2"]).output().unwrap()).exits(0);
    sandbox.write("data.sql", sandbox.run("generate pgbench 2 --schema \"o's\"").exits(0).stdout);
    server.run_file(&sandbox, "data.sql");
    for table in ["accounts", "branches", "tellers"] {
        let digest = |schema| {
            server.sql(&format!(
                "SELECT md5(string_agg(t::text, '' ORDER BY t)) FROM {schema}.pgbench_{table} t"
            ))
        };
        assert_eq!(digest("public"), digest("\"o's\""), "{table}");
    }
}

#[test]
fn a_dropped_connection_fails_that_run_only() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE SEQUENCE calls");
    sandbox.write(
        "s.sql",
        "SELECT CASE WHEN nextval('calls') = 1 THEN pg_terminate_backend(pg_backend_pid()) END;",
    );
    let line = format!(
        "run --script s.sql --dsn '{}' --allow-writes --iterations 5 --format json",
        server.dsn("postgres")
    );
    assert_eq!(
        column(&sandbox.run(&line).exits(3).json()["runs"], "status"),
        ["failed", "ok", "ok"]
    );
}

#[test]
fn queries_that_give_other_answers_or_run_too_long_are_not_compared() {
    let sandbox = Sandbox::new();
    sandbox.write("fewer.sql", "DELETE FROM customer WHERE c_custkey % 2 = 0;").write(
        "e.toml",
        "rounds = 1\n[[variant]]\nname = 'a'\n[[variant]]\nname = 'b'\nsetup = 'fewer.sql'\n\
         [[workload]]\ntpch = [6, 13, 15]\nscale_factor = 0.01\nduration = '50ms'\n\
         [[workload]]\ntpch = 1\nscale_factor = 0.01\ntimeout = '1ms'",
    );
    let report = sandbox.run("run e.toml --format json").exits(3).json();
    assert_eq!(
        column(&report["comparisons"], "verdict"),
        ["inconclusive", "not_tested", "inconclusive", "not_tested"]
    );
    assert!(report["comparisons"][1]["reason"].as_str().unwrap().starts_with("the results differ"));
    assert!(report["results"].to_string().contains("raise the workload's timeout"));
    let mean = &report["geometric_means"][0];
    assert_eq!([&mean["queries"], &mean["left_out"]], [&json!(2), &json!(2)]);
}

#[test]
fn at_a_fixed_rate_the_ratio_is_of_latency() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT pg_sleep(:ms / 1000.0)");
    let report = sandbox.run("run --script s.sql -D ms=1,20 --rate 20 --clients 4 --duration 1s --rounds 1 --format json").exits(0).json();
    let latency = |n: usize| report["runs"][n]["latency_ms"].as_f64().unwrap();
    assert!(latency(1) >= 20.0);
    assert!(
        (report["comparisons"][0]["ratio"].as_f64().unwrap() - latency(0) / latency(1)).abs()
            < 1e-9
    );
}

#[test]
fn loaded_data_is_reused_until_it_is_cleaned() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "TABLE pgbench_branches;");
    let run = || sandbox.run("run --script s.sql --scale 4 --iterations 1 --rounds 1").exits(0);
    let cached = || {
        std::fs::read_dir(sandbox.path("home/cache"))
            .unwrap()
            .map(|e| e.unwrap().metadata().unwrap().modified().unwrap())
            .collect::<Vec<_>>()
    };
    run();
    let first = cached();
    run();
    assert!(sandbox.run("clean").exits(0).stdout.contains("pgbench_4_100"));
    assert_eq!((first.len(), cached()), (1, first));
    sandbox.run("clean --yes").exits(0);
    assert_eq!((cached().len(), sandbox.journals().len()), (0, 2));
}

#[test]
fn sysbenchs_quiet_failures_are_errors() {
    let sandbox = Sandbox::new();
    let workload = "[[workload]]\nsysbench = 'oltp_write_only'\ntables = 2\nrows = 100\n";
    sandbox
        .write("drop.sql", "DROP TABLE sbtest2;")
        .write("e.toml", format!("{workload}setup = 'drop.sql'"));
    let text = sandbox.run("run e.toml").exits(3).stdout;
    assert!(text.contains("sysbench") && text.contains("sbtest2"), "{text}");

    // Its loader exits with 0 when a thread fails.
    let server = Server::start();
    server.sql(
        "CREATE FUNCTION full_disk() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'No space left on device'; END$$;
         CREATE EVENT TRIGGER full_disk ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION full_disk()",
    );
    let line =
        format!("run e.toml --dsn '{}' --allow-writes --format json", server.dsn("postgres"));
    let report = sandbox.write("e.toml", workload).run(&line).exits(3).json();
    assert!(report["message"].as_str().unwrap().contains("the disk is full"), "{report}");
    assert_eq!(server.sql(OWN_SCHEMAS), "0");
}
