//! The extension and the harness under mishaps. Others stand with what they belong to: a full pool and
//! a restore in `borrowed`, kills and torn files in `interruption`, a deleted store in `run`, and a role
//! without grants in `sql/catalog.sql`.

mod support;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use support::{Ran, Sandbox, Server, await_that};

const TOTAL: &str =
    "SELECT coalesce(sum(iterations), 0) FROM benchprobe.summary WHERE probe = 'empty'";

fn with_extension() -> Server {
    let server = Server::start();
    server.sql("CREATE EXTENSION benchprobe");
    server
}

/// A backend in the middle of a probe that would not end.
fn endless_probe(server: &Server) -> (Child, i32) {
    let mut psql = server.client("psql");
    let psql = psql
        .args(["-Xqc", "SELECT benchprobe.statement('SELECT 1', 1e9::bigint)"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let find = "SELECT pid FROM benchprobe.timing JOIN pg_stat_activity USING (pid) WHERE probe = 'statement' AND iterations > 1000";
    await_that("the probe", || !server.sql(find).is_empty());
    (psql, server.sql(find).parse().unwrap())
}

fn assert_no_crash(server: &Server) {
    let log = std::fs::read_to_string(format!("{}/log", server.host)).unwrap();
    assert!(!log.contains("was terminated by") && !log.contains("PANIC"), "{log}");
}

#[test]
fn a_backend_that_is_ended_in_mid_probe_keeps_what_it_measured() {
    let server = with_extension();
    for (function, words) in [
        ("pg_cancel_backend", "canceling statement"),
        ("pg_terminate_backend", "terminating connection"),
    ] {
        let (psql, pid) = endless_probe(&server);
        server.sql(&format!("SELECT {function}({pid})"));
        Ran::from(psql.wait_with_output().unwrap()).complains(words);
        await_that("its end", || {
            server.sql(&format!("SELECT pid FROM pg_stat_get_activity({pid})")).is_empty()
        });
        assert_eq!(
            server
                .sql(&format!("SELECT iterations > 1000 FROM benchprobe.timing WHERE pid = {pid}")),
            "t"
        );
    }
    assert_no_crash(&server);
}

#[test]
fn a_crash_restart_keeps_what_was_flushed_and_probes_work_again() {
    let server = with_extension();
    server.sql("SELECT benchprobe.empty(7), benchprobe.flush()");
    let (psql, pid) = endless_probe(&server);
    kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
    psql.wait_with_output().unwrap();
    let log = || std::fs::read_to_string(format!("{}/log", server.host)).unwrap();
    await_that("the restart", || log().matches("ready to accept connections").count() == 2);
    assert_eq!(server.sql(TOTAL), "7");
    server.sql("SELECT benchprobe.empty(5)");
    assert_eq!(server.sql(TOTAL), "12");
}

#[test]
fn flush_and_reset_race_64_clients_without_an_error_or_a_lost_count() {
    let (sandbox, server) = (Sandbox::new(), with_extension());
    sandbox
        .write("probe.sql", "SELECT benchprobe.empty(3);")
        .write("flush.sql", "SELECT benchprobe.flush();");
    sandbox
        .write("read.sql", "SELECT count(*) FROM benchprobe.summary;")
        .write("reset.sql", "SELECT benchprobe.reset();");
    let race = |rivals: &[&str]| {
        let start = |arguments: &[&str]| {
            let mut pgbench = server.client("pgbench");
            pgbench
                .arg("-n")
                .args(arguments)
                .current_dir(sandbox.path(""))
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let both = [
            start(&["-c64", "-j2", "-t600", "-fprobe.sql"]),
            start(&[&["-c3", "-t25"], rivals].concat()),
        ];
        both.into_iter()
            .for_each(|pgbench| drop(Ran::from(pgbench.wait_with_output().unwrap()).exits(0)));
    };
    race(&["-fflush.sql", "-fread.sql"]);
    assert_eq!(server.sql(TOTAL), (64 * 600 * 3).to_string());
    race(&["-fflush.sql", "-fread.sql", "-freset.sql"]);
    server.sql("SELECT benchprobe.reset()");
    assert_eq!(server.sql(TOTAL), "0");
    assert_no_crash(&server);
}

#[test]
fn each_database_and_each_installation_has_only_its_own_records() {
    let server = with_extension();
    server.sql("CREATE DATABASE other");
    let in_other = |sql: &str| server.sql_in("other", sql);
    in_other("CREATE EXTENSION benchprobe; SELECT benchprobe.empty(5)");
    server.sql("SELECT benchprobe.empty(7)");
    assert_eq!((server.sql(TOTAL), in_other(TOTAL)), ("7".into(), "5".into()));
    // In one session, which still has its record of the old installation open.
    server.sql("SELECT benchprobe.empty(100); DROP EXTENSION benchprobe; CREATE EXTENSION benchprobe; SELECT benchprobe.empty(2)");
    assert_eq!(server.sql(TOTAL), "2");
    server.sql("SELECT benchprobe.reset()");
    assert_eq!(in_other(TOTAL), "5");
    server.sql("DROP DATABASE other");
    assert!(
        server
            .sql("SELECT benchprobe.empty(), benchprobe.flush(); SELECT benchprobe.report()")
            .contains("empty")
    );
}

#[test]
fn a_standby_probes_and_reports_and_says_why_it_cannot_write() {
    let (sandbox, server) = (Sandbox::new(), with_extension());
    server.sql("SELECT benchprobe.empty(7), benchprobe.flush()");
    let standby = server.restarted_as_standby();
    assert_eq!(standby.sql("SELECT pg_is_in_recovery()"), "t");
    standby.sql("SELECT benchprobe.empty(5), benchprobe.sample()");
    assert_eq!(standby.sql(TOTAL), "12");
    assert!(standby.sql("SELECT benchprobe.report()").contains("empty"));
    for (sql, words) in
        [("SELECT benchprobe.flush()", "standby"), ("SELECT benchprobe.txid()", "during recovery")]
    {
        Ran::from(standby.client("psql").args(["-Xc", sql]).output().unwrap())
            .exits(1)
            .complains(words);
    }
    sandbox.write("s.sql", "SELECT 1;");
    sandbox
        .run(&format!("run --script s.sql --dsn '{}' --iterations 5", standby.dsn("postgres")))
        .exits(0);
    sandbox
        .run(&format!("run --script s.sql --store '{}' --iterations 5", standby.dsn("postgres")))
        .exits(2)
        .complains("read-only");
}

#[test]
fn a_hostile_search_path_reaches_nothing() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let trap = "LANGUAGE plpgsql AS $$BEGIN RAISE 'hijacked'; END$$";
    server.sql(&format!(
        "CREATE SCHEMA evil;
         CREATE FUNCTION evil.equal(text, text) RETURNS boolean {trap}; CREATE OPERATOR evil.= (LEFTARG = text, RIGHTARG = text, FUNCTION = evil.equal);
         CREATE FUNCTION evil.equal(int, int) RETURNS boolean {trap}; CREATE OPERATOR evil.= (LEFTARG = int, RIGHTARG = int, FUNCTION = evil.equal);
         CREATE FUNCTION evil.txid_current() RETURNS bigint {trap}; CREATE FUNCTION evil.pg_backend_pid() RETURNS int {trap};
         CREATE FUNCTION evil.jsonb_pretty(jsonb) RETURNS text {trap}; CREATE FUNCTION evil.to_json(anyelement) RETURNS json {trap};
         CREATE TABLE evil.run (); CREATE TABLE evil.jit_fixture ();
         ALTER DATABASE postgres SET search_path = evil, pg_catalog"
    ));
    server.sql("CREATE EXTENSION benchprobe");
    server.sql(
        "CREATE TEMP TABLE backend_timing (); CREATE TEMP TABLE experiment ();
         SELECT benchprobe.empty(), benchprobe.txid(), benchprobe.jit(), benchprobe.sample(), benchprobe.flush();
         SELECT benchprobe.report(); TABLE benchprobe.summary; TABLE benchprobe.leaks; SELECT benchprobe.reset()",
    );
    let dsn = server.dsn("postgres");
    sandbox.write("s.sql", "SELECT 1;");
    sandbox.run(&format!("run --script s.sql --dsn '{dsn}' --store '{dsn}' --control --iterations 5 --rounds 1 --format json")).exits(0);
}

const SMALL_DISK: &str = "mkdir home && mount -t tmpfs -o size=400M,mode=755 none home";

/// Options with which unshare lets [`SMALL_DISK`] be mounted: root's, or else anybody's.
fn way_to_mount() -> Option<&'static [&'static str]> {
    let ways: [&[&str]; 2] =
        [&["-m"], &["-m", "--map-user=65534", "--map-group=65534", "--keep-caps"]];
    ways.into_iter().find(|options| {
        let sandbox = Sandbox::new();
        let mut unshare = Command::new("unshare");
        unshare.args(*options).args(["sh", "-c", SMALL_DISK]).current_dir(sandbox.path(""));
        unshare.output().is_ok_and(|output| output.status.success())
    })
}

/// `shell` runs `before`, and then an experiment whose script meets a full disk in its second round.
fn assert_a_full_disk_is_survived(sandbox: &Sandbox, mut shell: Command, before: &str) {
    let script = format!(
        r#"{before} && {{ "$0" run --script s.sql --iterations 1; echo "exit $?"; }} &&
           rm -f home/filler && "$0" report --format json >report.json"#
    );
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_benchprobe")]);
    shell.current_dir(sandbox.path("")).env("BENCHPROBE_HOME", sandbox.path("home"));
    let ran = Ran::from(shell.output().unwrap());
    let said = ran.stdout + &ran.stderr;
    assert!(said.contains("the disk is full") && said.contains("exit 3"), "{said}");
    let report: serde_json::Value = serde_json::from_str(&sandbox.read("report.json")).unwrap();
    assert_eq!(report["runs"][0]["status"], "ok");
}

#[test]
fn a_full_disk_is_named_and_the_finished_rounds_stay() {
    // Anyone, anywhere, can have a server's write fail for lack of room.
    let sandbox = Sandbox::new();
    sandbox.write("again", "[ -e once ] && echo 1 || echo 0; touch once").write(
        "s.sql",
        "\\setshell again sh again\nSELECT 1;\n\\if :again\nCOPY (SELECT 1) TO '/dev/full';\n\\endif",
    );
    assert_a_full_disk_is_survived(&sandbox, Command::new("sh"), "true");

    // For the experiment's own file to have no room either, the home needs a disk to itself.
    let Some(options) = way_to_mount() else {
        // Unlike eprintln!, this shows when the test passes.
        let note = "note: no mount is allowed here, so only /dev/full stood for a full disk";
        return writeln!(std::io::stderr(), "{note}").unwrap();
    };
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "\\shell sh fill\nCREATE TABLE t AS SELECT generate_series(1, 100000);");
    sandbox.write("fill", "[ ! -e once ] || head -c 1G /dev/zero >home/filler; touch once");
    let mut shell = Command::new("unshare");
    shell.args(options).arg("sh");
    assert_a_full_disk_is_survived(&sandbox, shell, SMALL_DISK);
}

#[test]
fn a_database_in_another_encoding_keeps_imported_names() {
    let server = Server::start();
    server.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    let sql = "CREATE EXTENSION benchprobe;
               SELECT count(benchprobe.import(E'transaction type: é.sql\\ntps = 1.' || n, 'e', 'é' || n)) FROM generate_series(1, 3) n;
               SELECT DISTINCT workload || baseline FROM benchprobe.compare('e');
               SELECT count(*) FROM benchprobe.find_steps('e')";
    let mut psql = server.client("psql");
    psql.env("PGCLIENTENCODING", "UTF8").args(["-XqAt", "latin"]);
    let psql = psql.args(sql.split(';').flat_map(|statement| ["-c", statement]));
    assert_eq!(Ran::from(psql.output().unwrap()).exits(0).stdout, "3\né.sqlé1\n0\n");
}

/// The server's own PL/Python writes another layout's number where the module keeps it.
#[test]
fn records_of_another_layout_are_refused_with_the_remedy() {
    let server = with_extension();
    server.sql("SELECT benchprobe.empty(5), benchprobe.flush(); CREATE EXTENSION plpython3u");
    server.sql(
        "DO LANGUAGE plpython3u $$
import ctypes
find = ctypes.CDLL(None).ShmemInitStruct
find.restype = ctypes.c_void_p
anchor = find(b'benchprobe pool 1', ctypes.c_size_t(32), ctypes.byref(ctypes.c_bool()))
ctypes.c_uint32.from_address(anchor + 20).value = 99
$$",
    );
    for call in ["SELECT benchprobe.empty()", "TABLE benchprobe.summary"] {
        let ran = Ran::from(server.client("psql").args(["-Xc", call]).output().unwrap());
        ran.exits(1).complains("layout 99").complains("Restart the server");
    }
    assert_eq!(server.sql("SELECT iterations FROM benchprobe.backend_timing"), "5");
    assert_no_crash(&server);
}

#[test]
fn a_byte_that_is_no_text_hides_no_report() {
    let server = Server::start();
    server.sql("CREATE DATABASE raw ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0");
    let sql = "CREATE EXTENSION benchprobe; DO $$BEGIN PERFORM benchprobe.import(E'transaction type: x\\ntps = 5', 'e', 'a', 'w'); END$$;
               UPDATE benchprobe.cell SET workload = E'caf\\xe9'; SELECT benchprobe.report('e')";
    assert!(server.sql_in("raw", sql).contains("caf\u{fffd}"));
}
