//! Variants that differ in what is around the server, and load from other machines.

mod support;

use serde_json::{Value, json};
use support::{Ran, Sandbox, Server, await_that, column};

const BRIEF: &str = "[[workload]]\nbuiltin = 'select-1'\nduration = '100ms'\n";

fn difference(report: &Value, name: &str) -> Value {
    let all = report["differences"].as_array().unwrap();
    all.iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {all:?}"))["values"].clone()
}

#[test]
fn a_mitigation_is_confirmed_in_the_backend_or_not_tested() {
    let sandbox = Sandbox::new();
    let variants = "rounds = 1\n[[variant]]\nname = 'a'\n[[variant]]\nname = 'b'\nmitigations = { store_bypass = true }";
    let report = sandbox
        .write("e.toml", format!("{variants}\n{BRIEF}"))
        .run("run e.toml --format json")
        .exits(0)
        .json();
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("Bypass:\tthread vulnerable")
    {
        assert_eq!(
            difference(&report, "store_bypass"),
            json!({"a": "thread vulnerable", "b": "thread mitigated"})
        );
        assert_eq!(report["comparisons"][0]["rounds"], 1);
    } else {
        assert_eq!(report["comparisons"][0]["verdict"], "not_tested");
        let reason = report["comparisons"][0]["reason"].as_str().unwrap();
        assert!(reason.contains("no control of store_bypass"), "{reason}");
    }
}

#[test]
fn env_and_a_wrapper_that_stays_reach_the_server_and_leave_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "COPY (SELECT) TO PROGRAM 'cat; test \"$ONE$TWO\" = \"it''s 2\"';");
    let variant = "rounds = 1\n[[variant]]\nname = 'w'\nenv = { ONE = \"it's \", MY_PASSWORD = 'hunter2' }\n\
                   wrapper = ['sh', '-c', 'TWO=2 \"$@\"; true', '-']\n[[workload]]\nscript = 's.sql'\niterations = 1";
    sandbox.write("e.toml", variant).run("run e.toml --out out").exits(0);
    assert_eq!(sandbox.processes(), []);
    assert!(
        !Sandbox::holds_text(&sandbox.path("home"), "hunter2")
            && !Sandbox::holds_text(&sandbox.path("out"), "hunter2")
    );
    let missing = format!("[[variant]]\nenv = {{ LD_PRELOAD = 'libabsent.so' }}\n{BRIEF}");
    assert!(
        sandbox.write("e.toml", missing).run("run e.toml").exits(3).stdout.contains("libabsent.so")
    );
}

#[test]
fn rounds_in_one_boot_are_one_sample_however_many_commands_add_them() {
    let sandbox = Sandbox::new();
    let file = format!(
        "rounds = 2\n[[variant]]\nname = 'old'\n[[variant]]\nname = 'new'\nsettings = {{ jit = false }}\n{BRIEF}"
    );
    sandbox.write("e.toml", &file);
    let add =
        |variant: &str| sandbox.run(&format!("run e.toml --name E --only {variant} --format json"));
    assert_eq!(add("old").exits(0).json()["next_variant"], "new");
    add("new").exits(0);
    let report = add("old").exits(0).json();
    assert_eq!((sandbox.journals().len(), column(&report["runs"], "round").len()), (1, 6));
    assert_eq!(report["command"], "benchprobe run e.toml --name E --only VARIANT --format json");
    let comparison = &report["comparisons"][0];
    assert_eq!(
        [&comparison["rounds"], &comparison["low"], &comparison["verdict"]],
        [&json!(1), &json!(null), &json!("inconclusive")]
    );
    let codes = column(&report["warnings"], "code");
    assert!(
        codes.contains(&json!("one_boot")) && codes.contains(&json!("same_kernel")),
        "{codes:?}"
    );
    sandbox.run("report E --fail-on slower").exits(3);
    add("neither").exits(2).complains("old, new");
    sandbox.write("e.toml", file.replace("select-1", "noop"));
    add("new").exits(2).complains("\"workload\" is not what it was");
}

fn commanded(start: &str) -> String {
    let variant = |name: &str| {
        format!(
            "[[variant]]\nname = '{name}'\nstart = 'echo start {name} >>log; {start}'\nstop = 'echo stop {name} >>log'\n"
        )
    };
    format!("boots = 2\nrounds = 1\n{}{}{BRIEF}", variant("a"), variant("b"))
}

#[test]
fn commands_alternate_the_variants_and_always_stop_what_they_started() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .write("in/e.toml", commanded(""))
        .run("run in/e.toml --format json")
        .exits(0)
        .json();
    assert_eq!(report["comparisons"][0]["rounds"], 2);
    let log = sandbox.read("in/log").replace('\n', " ");
    let expected = |x, y| {
        format!("start {x} stop {x} start {y} stop {y} start {y} stop {y} start {x} stop {x} ")
    };
    assert!(log == expected('a', 'b') || log == expected('b', 'a'), "{log}");

    for (file, words) in [
        (commanded("echo no such kernel; false"), "no such kernel"),
        (format!("command_timeout = '4s'\n{}", commanded("echo booting; sleep 100")), "booting"),
        (
            commanded("").replace("stop =", "expect = { kernel = '2.2' }\nstop ="),
            "is the right one booted?",
        ),
    ] {
        let report = sandbox
            .write("log", "")
            .write("e.toml", file)
            .run("run e.toml --format json")
            .exits(3)
            .json();
        assert!(report["message"].as_str().unwrap().contains(words), "{report}");
        assert_eq!((sandbox.read("log").matches("stop").count(), sandbox.processes()), (1, vec![]));
    }
}

#[test]
fn a_killed_harness_still_stops_its_machine_and_resumes_with_the_boots_that_are_left() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "").write("e.toml", commanded("[ $(wc -l <log) != 5 ] || sleep 100"));
    let mut harness = sandbox.command("run e.toml -q").spawn().unwrap();
    await_that("the third start", || sandbox.read("log").lines().count() == 5);
    harness.kill().and_then(|()| harness.wait()).unwrap();
    let report = sandbox.run("resume --format json").exits(0).json();
    assert_eq!(
        (report["status"].as_str(), column(&report["runs"], "round")),
        (Some("done"), [1, 1, 2, 2].map(Value::from).to_vec())
    );
    assert_eq!((sandbox.read("log").matches("stop").count(), sandbox.processes()), (5, vec![]));
}

/// Two "hosts" whose launcher is only an environment variable.
fn two_hosts(server: &Server, workload: &str) -> String {
    let (dsn, pgbench) =
        (server.dsn("postgres"), server.client("pgbench").get_program().to_owned());
    format!(
        "rounds = 1\ncauses = false\nload_hosts = ['one', 'two']\nlauncher = 'env HOST={{host}}'\nload_pgbench = {pgbench:?}\n\
         [[variant]]\ndsn = '{dsn} password=hunter2'\n[[workload]]\nscript = 's.sql'\nclients = 5\n{workload}"
    )
}

#[test]
fn what_load_hosts_count_together_is_what_the_server_saw() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE seen (pid int, \"it's\" text)");
    sandbox
        .write("s.sql", "INSERT INTO seen VALUES (pg_backend_pid(), '$HOME `x` \\n');")
        .write("e.toml", two_hosts(&server, ""));
    let report = sandbox.run("run e.toml --allow-writes --out out --format json").exits(0).json();
    let expected = format!("{}|5|$HOME `x` \\n", report["runs"][0]["all_transactions"]);
    assert_eq!(
        server.sql("SELECT count(*), count(DISTINCT pid), min(\"it's\") FROM seen"),
        expected
    );
    assert!(!Sandbox::holds_text(&sandbox.path("out"), "hunter2"));
}

#[test]
fn a_lost_host_fails_the_run_and_leaves_no_pgbench() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    // On host two, a client kills the shell that the harness talks to: its pgbench's grandparent.
    sandbox.write(
        "cut",
        "parent() { cut -d' ' -f4 /proc/$1/stat; }\n[ $HOST = one ] || ! mkdir $0.once || kill $(parent $(parent $1))",
    );
    let script =
        format!("SELECT pg_sleep(1.5);\n\\shell sh {} $PPID\n", sandbox.path("cut").display());
    sandbox.write("s.sql", script).write("e.toml", two_hosts(&server, "duration = '60s'"));
    let report = sandbox.run("run e.toml --format json").exits(3).json();
    assert!(report["runs"][0]["message"].as_str().unwrap().contains("load host two"), "{report}");
    await_that("the clients' end", || {
        server.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()",
        ) == "0"
    });
}

#[test]
fn pgbench_is_told_all_that_a_service_holds_here_and_on_a_load_host() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let terms = "sslmode=require\nsslrootcert=ca.pem\nssl_min_protocol_version=TLSv1.3\n\
                 target_session_attrs=read-write\nsslpassword=hunter2";
    let service = server.dsn("postgres").replace(' ', "\n");
    let folder = sandbox.path("").display().to_string();
    sandbox.write("services", format!("[s]\n{service}\n{terms}\n")).write("ca.pem", "").write(
        "s.sql",
        format!("\\shell cat /proc/$PPID/cmdline >{folder}argv; cat $PGSERVICEFILE >{folder}seen\nSELECT 1;"),
    );
    let pgbench = server.client("pgbench").get_program().to_owned();
    let hosts = format!(
        "load_hosts = ['one']\nlauncher = 'env -u PGSERVICEFILE HOST={{host}}'\nload_pgbench = {pgbench:?}"
    );
    for (hosts, mode) in [("", "require"), (&hosts, "verify-ca")] {
        let file =
            format!("rounds = 1\n{hosts}\n[[workload]]\nscript = 's.sql'\nduration = '300ms'");
        let mut command = sandbox.write("e.toml", file).command("run e.toml --dsn service=s");
        command
            .env("PGSERVICEFILE", sandbox.path("services"))
            .env("PGHOST", sandbox.path("absent"));
        Ran::from(command.output().unwrap()).exits(0);
        let argv = sandbox.read("argv");
        for words in [
            &format!("host='{}'", server.host),
            "port='5432'",
            "user='postgres'",
            &format!("sslmode='{mode}'"),
            &format!("sslrootcert='{folder}ca.pem'"),
            "ssl_min_protocol_version='TLSv1.3'",
            "target_session_attrs='primary'",
        ] {
            assert!(argv.contains(words), "no {words} in {argv}");
        }
        assert!(!argv.contains("hunter2") && sandbox.read("seen").contains("sslpassword=hunter2"));
    }
}
