//! Set-up gives each variant what was asked for, and otherwise the same as the others.

mod support;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};
use support::{Ran, Sandbox, Server, await_that, column};

const ONCE: &str = "--iterations 1 --rounds 1 --set fsync=off --format json";
const WORKLOAD: &str = "[[workload]]\nscript = 's.sql'\nsetup = 'setup.sql'\n";

fn warnings(report: &Value, code: &str) -> String {
    let all = report["warnings"].as_array().unwrap().iter();
    all.filter(|warning| warning["code"] == code).map(|w| w["message"].to_string()).collect()
}

#[test]
fn work_that_no_script_would_see_is_an_error() {
    let sandbox = Sandbox::new();
    let run = |setup: &str| {
        sandbox.write("s.sql", "TABLE t;").write("setup.sql", setup);
        sandbox.run(&format!(
            "run --script s.sql --setup setup.sql --set max_prepared_transactions=1 {ONCE}"
        ))
    };
    for (setup, words) in [
        ("BEGIN; CREATE TABLE t ()", "setup.sql ends inside a transaction, so"),
        ("\\set AUTOCOMMIT off\nCREATE TABLE t ();\n\\q", "ends inside a transaction, so"),
        ("\\unset ON_ERROR_STOP\nBEGIN; CREATE TABLE t (); SELECT 1/0;", "that has failed"),
        ("\\unset ON_ERROR_STOP\nBEGIN; SELECT 1/0; COMMIT; CREATE TABLE t ();", "SQLSTATE 22012"),
        ("BEGIN; CREATE TABLE t (); PREPARE TRANSACTION 'it''s';", "COMMIT PREPARED"),
        ("CREATE DATABASE shop;\n\\c shop\nCREATE TABLE t ();", "in the database shop"),
    ] {
        let message = run(setup).exits(3).json()["message"].to_string();
        assert!(message.contains(words), "{setup}: {message}");
    }
    run("\\set AUTOCOMMIT off\nCREATE TABLE t (); COMMIT; TABLE t;").exits(0);
    run("\\unset ON_ERROR_STOP\nDROP TABLE t; CREATE TABLE t ();").exits(0);
}

#[test]
fn variables_and_the_scale_reach_every_setup_file() {
    let sandbox = Sandbox::new();
    sandbox
        .write("setup.sql", "\\ir more/rows.sql")
        .write("more/rows.sql", "CREATE TABLE t AS SELECT generate_series(1, :rows * :scale);")
        .write("own.sql", "INSERT INTO t SELECT length(:'word');")
        .write("s.sql", "SELECT 1 / (count(*) = :expected)::int FROM t;")
        .write(
            "e.toml",
            format!(
                "[[variant]]\n[[variant]]\nsetup = 'own.sql'\n\
                 variables = {{ rows = 5, expected = 11, word = \"it's\" }}\n\
                 {WORKLOAD}scale = 2\nvariables = {{ rows = 3, expected = 6 }}"
            ),
        );
    let report = sandbox.run(&format!("run e.toml {ONCE}")).exits(0).json();
    assert_eq!(warnings(&report, "data_differs"), "");

    let twice = "variables = { rows = 1 }\n";
    sandbox.write("e.toml", format!("{WORKLOAD}{twice}{WORKLOAD}name = 'b'\nvariables.rows = 2"));
    sandbox.run("run e.toml --dry-run").exits(2).complains("give its :rows two values");
}

#[test]
fn variants_get_the_same_random_rows_and_the_same_sample() {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "setup.sql",
            "CREATE TABLE t AS SELECT gen_random_uuid() AS id, now() FROM generate_series(1, 2000);
             ALTER TABLE t ALTER id SET STATISTICS 1, ALTER now SET STATISTICS 1; ANALYZE t;",
        )
        // It fails, so as to show what it found.
        .write(
            "s.sql",
            "SELECT md5(histogram_bounds::text || (SELECT max(now) FROM t))::int FROM pg_stats
             WHERE (tablename, attname) = ('t', 'id');",
        );
    let line = format!("run --script s.sql --setup setup.sql --set work_mem=1MB,2MB {ONCE}");
    let messages = column(&sandbox.run(&line).exits(3).json()["runs"], "message");
    let found = |n: usize| messages[n].as_str().unwrap().split('"').nth(1).unwrap().to_owned();
    assert_eq!((found(0).len(), found(0)), (32, found(1)));
}

#[test]
fn data_that_a_setting_changed_withholds_the_verdict() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox.write("s.sql", "TABLE t;").write(
        "setup.sql",
        "CREATE TABLE t AS SELECT generate_series(1, current_setting('default_statistics_target')::int);",
    );
    let line = "run --script s.sql --setup setup.sql --set default_statistics_target=10,20 \
                --iterations 1 --rounds 1 --format json";
    for place in ["".into(), format!("--allow-writes --dsn '{}'", server.dsn("postgres"))] {
        let report = sandbox.run(&format!("{line} {place}")).exits(0).json();
        assert_eq!(column(&report["comparisons"], "verdict"), ["not_tested"]);
        assert!(warnings(&report, "data_differs").contains("t has 20 rows against 10"), "{report}");
    }
}

/// Each variant's own file analyses until the sample has, or lacks, the rare kind. The planner then
/// picks the index that reads one row, or the one that reads all.
#[test]
fn a_plan_is_luck_only_if_each_variant_can_get_the_others() {
    let sandbox = Sandbox::new();
    let analyse_until = |kinds: u32| {
        format!(
            "DO $$ BEGIN LOOP ANALYZE t; EXIT WHEN (SELECT n_distinct FROM pg_stats
             WHERE (tablename, attname) = ('t', 'kind')) = {kinds}; END LOOP; END $$;"
        )
    };
    sandbox
        .write(
            "setup.sql",
            "CREATE TABLE t AS SELECT g AS id, (g > 49885)::int AS kind FROM generate_series(1, 50000) g;
             ALTER TABLE t ADD PRIMARY KEY (id), ALTER id SET STATISTICS 1, ALTER kind SET STATISTICS 1;
             CREATE INDEX ON t (kind);",
        )
        .write("s.sql", "SELECT id FROM t WHERE kind = 1 ORDER BY id LIMIT 1;")
        .write("missed.sql", analyse_until(1))
        .write("seen.sql", analyse_until(2))
        .write("dropped.sql", format!("DROP INDEX t_kind_idx; {}", analyse_until(2)));
    let variants = ["missed", "seen", "dropped"]
        .map(|n| format!("[[variant]]\nname = '{n}'\nsetup = '{n}.sql'\n"));
    sandbox.write(
        "e.toml",
        format!("{}{WORKLOAD}duration = '100ms'\nwarmup = '20ms'", variants.concat()),
    );
    let report =
        sandbox.run("run e.toml --set fsync=off --confidence 50% --format json").exits(0).json();
    assert_eq!(column(&report["comparisons"], "verdict"), ["not_tested", "slower"], "{report}");
    assert!(warnings(&report, "plan_by_chance").contains("missed and seen"));
}

#[test]
fn alter_system_counts_or_is_said_not_to_and_a_default_is_no_difference() {
    let sandbox = Sandbox::new();
    sandbox
        .write("own.sql", "ALTER SYSTEM SET max_connections = 50; ALTER SYSTEM SET fsync = on;")
        .write(
            "e.toml",
            "[[variant]]\n[[variant]]\nsetup = 'own.sql'\n\
             settings = { work_mem = 4096, archive_mode = false, temp_buffers = '1MB' }\n\
             [[workload]]\nbuiltin = 'select-1'",
        );
    let report = sandbox.run(&format!("run e.toml {ONCE}")).exits(0).json();
    assert_eq!(support::known_differences(&report), ["max_connections", "temp_buffers", "setup"]);
    assert_eq!(report["variants"][1]["environment"]["settings"]["max_connections"], json!("50"));
    assert!(warnings(&report, "setting_overridden").contains("sets fsync"));
}

#[test]
fn large_wal_segments_load() {
    let sandbox = Sandbox::new();
    let text = "[[variant]]\ninitdb = ['--wal-segsize=64']\n[[workload]]\nbuiltin = 'select-only'";
    sandbox.write("e.toml", text).run(&format!("run e.toml {ONCE}")).exits(0);
}

#[test]
fn resume_and_a_later_boot_refuse_another_module_or_other_included_files() {
    let sandbox = Sandbox::new();
    let libdir = Ran::from(Command::new(Server::pg_config()).arg("--pkglibdir").output().unwrap());
    let module = std::fs::read(format!("{}/auto_explain.so", libdir.stdout.trim())).unwrap();
    sandbox.write("mine.so", &module).write("rows.csv", "1\n").write("s.sql", "TABLE t;");
    sandbox.write("setup.sql", "CREATE TABLE t (n int);\n\\copy t from rows.csv");
    let settings =
        format!("settings.session_preload_libraries = '{}'", sandbox.path("mine").display());
    sandbox.write("e.toml", format!("[[variant]]\nname = 'a'\n{settings}\n{WORKLOAD}"));
    let boot = format!("run e.toml --name boots --only a {ONCE}");
    sandbox.run(&format!("run e.toml {ONCE}")).exits(0);
    sandbox.run(&boot).exits(0);
    let resume = "resume e --budget 1h --format json";

    sandbox.write("mine.so", [&module[..], b"patched"].concat());
    for line in [resume, &boot] {
        sandbox.run(line).exits(2).complains("the build of a has changed").complains("mine.so");
    }
    sandbox.write("mine.so", &module).write("rows.csv", "2\n");
    sandbox.run(resume).exits(2).complains("rows.csv, which a setup file reads, has changed");
    let report = sandbox.write("rows.csv", "1\n").run(resume).exits(0).json();
    assert_eq!(warnings(&report, "setup_repeated"), "");
}

#[test]
fn a_running_server_resumes_with_another_budget_and_repeat_sh_admits_what_it_leaves_out() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox
        .write("s.sql", "TABLE t;")
        .write("setup.sql", "CREATE TABLE t AS SELECT :n, :scale AS s;");
    let dsn = server.dsn("postgres");
    let line = "run --script s.sql --setup setup.sql -D n=1 --iterations 1 --rounds 1 --budget 10s";
    sandbox.run(&format!("{line} --dsn '{dsn}' --allow-writes --out out")).exits(0);
    sandbox.run("resume s --budget 2min --allow-writes").exits(0);
    Ran::from(Command::new(sandbox.path("out/repeat.sh")).output().unwrap())
        .exits(3)
        .complains("left out");
}

#[test]
fn out_keeps_the_files_that_a_setup_file_reads() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/sql/setup.sql", "\\i tables.sql\n\\copy t from '../rows.csv'")
        .write(
            "in/sql/tables.sql",
            "CREATE TABLE t (n int DEFAULT :n); CREATE ROLE r PASSWORD 'hunter2';",
        )
        .write("in/rows.csv", "1\n")
        .write("s.sql", "SELECT 1 / count(*) FROM t;");
    sandbox
        .run(&format!("run --script s.sql --setup in/sql/setup.sql -D n=1 --out out {ONCE}"))
        .exits(0);
    std::fs::remove_dir_all(sandbox.path("in")).unwrap();
    assert!(!Sandbox::holds_text(&sandbox.path("out"), "hunter2"));
    sandbox.run("run out/experiment.toml").exits(0);
    let mut repeat = Command::new(sandbox.path("out/repeat.sh"));
    if nix::unistd::geteuid().is_root() {
        repeat.uid(nix::unistd::User::from_name("nobody").unwrap().unwrap().uid.as_raw());
    }
    Ran::from(repeat.current_dir("/").env("ROUNDS", "1").output().unwrap()).exits(0);
}

#[test]
fn resume_waits_for_the_stop_command_of_a_killed_harness() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "").write("up", "#!/bin/sh\necho start >>log; test -e go || sleep 600");
    std::fs::set_permissions(sandbox.path("up"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.write(
        "e.toml",
        "boots = 1\n[[variant]]\nstart = './up'\nstop = 'echo stop >>log'\n[[workload]]\nbuiltin = 'noop'",
    );
    let harness = sandbox.start(&format!("run e.toml {ONCE}"));
    await_that("the start", || sandbox.read("log") == "start\n");
    let is_janitor = |child: &i32| {
        std::fs::read(format!("/proc/{child}/cmdline")).is_ok_and(|c| c.starts_with(b"bp-"))
    };
    let janitor = benchprobe_host::process::children(harness.pid()).into_iter().find(is_janitor);
    let janitor = nix::unistd::Pid::from_raw(janitor.unwrap());
    // A janitor that is slow to get a core.
    nix::sys::signal::kill(janitor, nix::sys::signal::SIGSTOP).unwrap();
    drop(harness);
    let mut resumed = sandbox.write("go", "").start("resume e");
    await_that("a wait or an end", || {
        sandbox.read("stderr").contains("waiting for the stop") || resumed.has_ended()
    });
    nix::sys::signal::kill(janitor, nix::sys::signal::SIGCONT).unwrap();
    await_that("the end", || resumed.has_ended());
    assert_eq!(sandbox.read("log"), "start\nstop\nstart\nstop\n");
}
