//! Whole experiments. Only invariants are asserted, never a speed.

mod support;

use serde_json::json;
use support::{Sandbox, column};

#[test]
fn every_call_of_every_backend_is_recorded_and_reported_again() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "e.toml",
        "rounds = 2\n[[workload]]\nprobe = 'empty'\nclients = 8\niterations = 200",
    );
    let report = sandbox.run("run e.toml --format json").exits(0).json();
    assert_eq!(report["status"], "done");
    assert_eq!(column(&report["runs"], "transactions"), [1600.0, 1600.0]);
    assert_eq!(
        (&report["probes"][0]["iterations"], &report["probes"][0]["backends"]),
        (&json!(3200), &json!(16))
    );

    assert_eq!(sandbox.run("report e --format json").exits(0).json(), report);
    std::fs::remove_dir_all(sandbox.path("home/store")).unwrap();
    assert_eq!(sandbox.run("report --format json").exits(0).json(), report);
    sandbox.run("report --fail-on not_tested").exits(1).complains("nothing is compared");
    assert_eq!(column(&sandbox.run("list --format json").exits(0).json(), "name"), ["e"]);
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn the_default_suite_runs_whatever_the_users_libpq_variables_say() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run --clients 2 --rounds 1 --duration 100ms");
    command.envs([("PGSERVICE", "absent"), ("PGHOST", "/absent"), ("PGOPTIONS", "-c absent=1")]);
    let text = support::Ran::from(command.output().unwrap()).exits(0).stdout;
    assert!(text.starts_with("DONE  probes") && text.contains("txid/2"), "{text}");
    assert!(text.lines().all(|line| line.len() <= 72), "{text}");
}

#[test]
fn more_clients_than_the_default_limits_allow_are_all_recorded() {
    let sandbox = Sandbox::new();
    sandbox
        .write("e.toml", "rounds = 1\n[[workload]]\nprobe = 'txid'\nclients = 150\niterations = 3");
    let line = format!(
        "ulimit -Sn 100; exec {} run e.toml --format json",
        env!("CARGO_BIN_EXE_benchprobe")
    );
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &line])
        .current_dir(sandbox.path(""))
        .env("BENCHPROBE_HOME", sandbox.path("home"));
    assert_eq!(
        support::Ran::from(shell.output().unwrap()).exits(0).json()["probes"][0]["backends"],
        150
    );
}

#[test]
fn a_variant_that_errors_fails_with_its_servers_message_and_spares_the_others() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT :n / :n;");
    let report = sandbox
        .run("run --script s.sql -D n=1,0,2 --rounds 2 --duration 100ms --format json")
        .exits(3)
        .json();
    assert_eq!(report["status"], "failed");
    assert_eq!(column(&report["comparisons"], "verdict"), ["not_tested", "inconclusive"]);
    assert_eq!(column(&report["comparisons"], "rounds"), [0, 2]);
    assert!(sandbox.run("report").exits(3).stdout.contains("division by zero"));
}

#[test]
fn a_crash_is_reported_as_the_server_logged_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.sql",
        "SELECT pg_backend_pid() AS pid \\gset\n\\shell kill -9 :pid\nSELECT pg_sleep(1);",
    );
    let report = sandbox.run("run --script s.sql --format json").exits(3).json();
    assert_eq!(column(&report["runs"], "tps"), [json!(null)]);
    assert!(
        report["runs"][0]["message"].as_str().unwrap().contains("terminated by signal 9"),
        "{report}"
    );
}

#[test]
fn serialization_failures_fail_a_run_although_pgbench_exits_with_zero() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.sql",
        "DO $$BEGIN IF random() < 0.5 THEN RAISE serialization_failure; END IF; END$$;",
    );
    let text = sandbox.run("run --script s.sql --iterations 200").exits(3).stdout;
    assert!(text.contains("serialization"), "{text}");
}

#[test]
fn written_data_is_restored_for_each_round() {
    let sandbox = Sandbox::new();
    sandbox
        .write("setup.sql", "CREATE TABLE t (n int PRIMARY KEY);")
        .write("s.sql", "INSERT INTO t VALUES (1);");
    let report = sandbox
        .run("run --script s.sql --setup setup.sql --iterations 1 --format json")
        .exits(0)
        .json();
    assert_eq!(column(&report["runs"], "status"), ["ok", "ok", "ok"]);
}

#[test]
fn in_blocks_each_variant_runs_alone_and_takes_each_place_in_the_order() {
    let sandbox = Sandbox::new();
    sandbox.write("note", "echo $1 $(find home/clusters -name postmaster.pid | wc -l) >>runs");
    sandbox.write("s.sql", "\\shell sh note :v\nSELECT 1;");
    sandbox.write("e.toml", "seed = 1\nrounds = 3\n[[workload]]\nscript = 's.sql'\niterations = 1");
    sandbox.run("run e.toml -D v=1,2,3").exits(0);
    let noted = sandbox.read("runs");
    // The check of results comes first.
    let timed = noted.lines().skip_while(|line| line.ends_with(" 3"));
    let (order, servers): (Vec<_>, Vec<_>) =
        timed.map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(servers, ["1"; 9]);
    for place in 0..3 {
        let mut variants: Vec<_> = order.chunks(3).map(|round| round[place]).collect();
        variants.sort();
        assert_eq!(variants, ["1", "2", "3"], "{order:?}");
    }
}

#[test]
fn a_single_transaction_is_timed_however_its_script_ends() {
    let sandbox = Sandbox::new();
    let endings = [";", "", "; -- remark", " AS n \\gset"];
    let mut file = "rounds = 1\n".to_owned();
    for (n, ending) in endings.iter().enumerate() {
        sandbox.write(&format!("{n}.sql"), format!("SELECT pg_sleep(0.01){ending}"));
        file += &format!("[[workload]]\nscript = '{n}.sql'\niterations = 1\n");
    }
    let report = sandbox.write("e.toml", file).run("run e.toml --format json").exits(0).json();
    let seconds = column(&report["runs"], "seconds");
    assert_eq!(seconds.len(), endings.len());
    assert!(seconds.iter().all(|s| s.as_f64().unwrap() >= 0.01), "{report}");
}

#[test]
fn a_workload_that_sleeps_is_never_sliced_by_choice() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT pg_sleep(0.05);");
    let line = "run --script s.sql --control --rounds 1 --duration 200ms --fail-on inconclusive --format json";
    let report = sandbox.run(line).exits(1).json();
    assert_eq!(column(&report["comparisons"], "schedule"), ["blocks"]);
    // It cannot have done more than its sleeps allow.
    let rates = column(&report["runs"], "tps");
    assert_eq!(rates.len(), 2);
    assert!(rates.iter().all(|tps| tps.as_f64().unwrap() <= 20.1), "{report}");
    sandbox.run("report --fail-on slower").exits(0);
}

#[test]
fn out_keeps_what_is_needed_to_repeat_and_no_password() {
    let sandbox = Sandbox::new();
    sandbox.write("it's $HOME@2.sql", "SELECT count(*) FROM t;");
    sandbox.write("setup.sql", "CREATE TABLE t (); CREATE ROLE r PASSWORD 'hunter2';");
    let line = r#"run --script "it's \$HOME@2.sql" --setup setup.sql --set work_mem=1MB,2MB --schedule sliced
                  --rounds 1 --duration 100ms --out out --format json"#;
    let report = sandbox.run(line).exits(0).json();
    assert_eq!(support::known_differences(&report), ["work_mem"]);
    assert!(sandbox.read("out/report.md").starts_with("## UNSURE"));
    assert!(Sandbox::holds_text(&sandbox.path("out/raw"), "actually processed"));
    assert!(Sandbox::holds_text(&sandbox.path("out/logs"), "ready to accept"));
    assert!(!Sandbox::holds_text(&sandbox.path("out"), "hunter2"));
    assert!(!Sandbox::holds_text(&sandbox.path("home"), "hunter2"));
    sandbox.run(line).exits(2).complains("not empty");
    assert_eq!(sandbox.run("import out --format json").exits(0).json(), report);

    sandbox.run("run out/experiment.toml").exits(0);
    let mut repeat = std::process::Command::new(sandbox.path("out/repeat.sh"));
    if let Some(nobody) =
        nix::unistd::User::from_name("nobody").unwrap().filter(|_| nix::unistd::geteuid().is_root())
    {
        std::os::unix::process::CommandExt::uid(&mut repeat, nobody.uid.as_raw());
    }
    repeat.current_dir("/").envs([("ROUNDS", "1"), ("SECONDS_EACH", "1")]);
    assert_eq!(
        support::Ran::from(repeat.output().unwrap()).exits(0).stdout.matches("tps = ").count(),
        2
    );
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}\\set n 1\r\nSELECT :n, 'é';\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    sandbox.write("d/s.sql", utf16);
    sandbox.write(
        "d/e.toml",
        "\u{feff}rounds = 1\r\n[[workload]]\r\nscript = 's.sql'\r\niterations = 5\r\n",
    );
    assert_eq!(
        sandbox.run("run d/e.toml --format json").exits(0).json()["runs"][0]["transactions"],
        5.0
    );
}

#[test]
fn bad_input_is_exit_2_with_its_cause_and_records_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.sql", "SELECT 1;")
        .write("blank.sql", "-- nothing\n")
        .write("big.sql", vec![b' '; 2 << 20]);
    for (line, words) in [
        ("run minor-upgrad", "did you mean \"minor-upgrade\""),
        ("run absent.toml", "cannot read absent.toml"),
        ("run --pg /absent", "no PostgreSQL server at /absent"),
        ("run --clients 0", "not a count"),
        ("run --margin 2", "like 2%"),
        ("run --script blank.sql", "has no command"),
        ("run --script big.sql", "limit of 1 MB"),
        ("run --script s.sql -D extra=1,2", "no script uses the variable"),
        ("run --set work_men=1MB,2MB", "unrecognized configuration parameter"),
        ("run --set listen_addresses=*", "cannot be set"),
        ("run --set max_connections=10", "too few"),
        ("run --script s.sql --set jit=on,off --set JIT=on", "given twice"),
        ("run leak --memory-cap 1kB", "give 16MB or more"),
        ("run leak --duration 1min", "--iterations and --budget"),
        ("watch --pid 1", "no PostgreSQL process 1"),
        ("report absent", "there is no experiment \"absent\""),
    ] {
        sandbox.run(line).exits(2).complains(words);
    }
    assert!(sandbox.journals().is_empty());
}

#[test]
fn a_folder_that_is_not_the_stores_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox
        .write("home/store/files/mine", "precious")
        .run("list")
        .exits(2)
        .complains("is not benchprobe's");
    assert_eq!(sandbox.read("home/store/files/mine"), "precious");
}

#[test]
fn a_dropped_index_shows_in_the_buffers_the_statements_and_the_plan() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT * FROM t WHERE id = 7;").write("drop.sql", "DROP INDEX i;");
    sandbox.write("t.sql", "CREATE TABLE t AS SELECT generate_series(1, 500000) id; CREATE INDEX i ON t (id); ANALYZE t;");
    let variants = "[settings]\nmax_parallel_workers_per_gather = 0\n[[variant]]\n[[variant]]\nsetup = 'drop.sql'";
    sandbox.write(
        "e.toml",
        format!("{variants}\n[[workload]]\nscript = 's.sql'\nsetup = 't.sql'\nduration = '200ms'"),
    );
    // Hundreds of times slower: no noise can hide that.
    let report = sandbox.run("run e.toml --fail-on slower --format json").exits(1).json();
    assert!(column(&report["causes"], "cause").contains(&json!("buffers")), "{report}");
    assert_eq!(column(&report["plan_changes"], "after"), ["Seq Scan on t"]);
    assert_eq!(column(&report["statements"], "statement"), ["SELECT * FROM t WHERE id = $1"; 2]);
}
