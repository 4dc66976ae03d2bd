//! Servers that the harness does not own: as targets, and as a shared store.

mod support;

use serde_json::json;
use support::{Ran, Sandbox, Server, column};

const BRIEF: &str = "--rounds 1 --duration 200ms --format json";

#[test]
fn a_plain_role_gets_a_report_without_a_trace_of_its_password_or_of_this_machine() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE ROLE plain LOGIN");
    let before = server.sql("SELECT txid_current_snapshot()");
    // The script saves the command line of the pgbench that runs it.
    sandbox.write("s.sql", "\\shell cat /proc/$PPID/cmdline >>argv\nSELECT 1;");
    let line = format!(
        "run --script s.sql --dsn '{} password=hunter2' --set work_mem=1MB,2MB --out out {BRIEF}",
        server.dsn("plain")
    );
    let ran = sandbox.run(&line).exits(0);
    let report = ran.json();
    assert_eq!(report["variants"][1]["environment"]["settings"]["work_mem"], "2MB");
    assert_eq!(report["variants"][0]["environment"].get("kernel"), Some(&json!(null)));
    assert!(
        !(ran.stdout + &ran.stderr).contains("hunter2")
            && !Sandbox::holds_text(&sandbox.path(""), "hunter2")
    );
    assert!(sandbox.read("argv").contains("user='plain'"));
    assert_eq!(server.sql("SELECT txid_current_snapshot()"), before);
}

#[test]
fn nothing_is_written_or_reconfigured_without_leave() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE t (n int); CREATE FUNCTION sly() RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (1)'");
    sandbox
        .write("write.sql", "INSERT INTO t VALUES (1);")
        .write("sly.sql", "SELECT sly();")
        .write("read.sql", "TABLE t;");
    let run = |flags: &str| {
        sandbox.run(&format!("run --dsn '{}' {flags} {BRIEF}", server.dsn("postgres")))
    };
    run("").exits(2).complains("spends transaction ids");
    run("--script write.sql").exits(2).complains("--allow-writes");
    run("--script read.sql --set shared_buffers=1GB").exits(2).complains("per connection");
    run("--script read.sql --clients 98").exits(2).complains("free connections");
    run("--script sly.sql --set default_transaction_read_only=off")
        .exits(2)
        .complains("--allow-writes");
    assert!(run("--script sly.sql").exits(3).stdout.contains("--allow-writes"));
    assert_eq!(server.sql("SELECT count(*) FROM t"), "0");
    run("--script write.sql --allow-writes").exits(0);
    assert_ne!(server.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn leave_to_write_is_no_leave_to_reconfigure() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let dsn = server.dsn("postgres");
    sandbox.write("s.sql", "SELECT 1;").write("alter.sql", "ALTER SYSTEM SET work_mem = '7MB';");
    for (variant, workload) in [
        ("", "script = 'alter.sql'"),
        ("", "script = 's.sql'\nsetup = 'alter.sql'"),
        ("setup = 'alter.sql'", "script = 's.sql'"),
    ] {
        let file = format!("[[variant]]\ndsn = '{dsn}'\n{variant}\n[[workload]]\n{workload}");
        let line = format!("run e.toml --allow-writes {BRIEF}");
        sandbox.write("e.toml", file).run(&line).exits(2).complains("never sends");
    }
    assert_eq!(server.sql("SELECT count(*) FROM pg_file_settings WHERE name = 'work_mem'"), "0");
}

#[test]
fn clients_have_time_limits_and_stop_at_their_share_of_transaction_ids() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE seen (setting text)");
    sandbox.write(
        "s.sql",
        "INSERT INTO seen VALUES (current_setting('statement_timeout')), (current_setting('idle_in_transaction_session_timeout'));
         DO $$BEGIN FOR n IN 1..1000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END$$;",
    );
    // That is 21,474 ids.
    let file = "xid_share = '0.001%'\nbudget = '2min'\nrounds = 1\n[[workload]]\nscript = 's.sql'\nduration = '1min'";
    let line =
        format!("run e.toml --dsn '{}' --allow-writes --format json", server.dsn("postgres"));
    let report = sandbox.write("e.toml", file).run(&line).exits(0).json();
    assert!(column(&report["warnings"], "code").contains(&json!("out_of_ids")), "{report}");
    assert_eq!(report["runs"], json!([]));
    assert_eq!(server.sql("SELECT DISTINCT setting FROM seen"), "2min");
}

#[test]
fn a_password_reaches_the_server_and_is_in_no_message_whether_it_is_right_or_wrong() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server
        .sql("CREATE EXTENSION benchprobe; CREATE ROLE locked LOGIN SUPERUSER PASSWORD 'hunter2'");
    let rules = "local all locked md5\nlocal all all trust\n";
    std::fs::write(server.sql("SHOW hba_file"), rules).unwrap();
    // The reload that brings this setting brings the rules too.
    server.configure("work_mem", "5MB");
    let uri = |password| {
        format!("'postgresql://locked:{password}@/postgres?host={}&port=5432'", server.host)
    };
    let (right, wrong) = (uri("hunter2"), uri("hunter3"));
    sandbox.write("s.sql", "SELECT 1;");
    let run = |flags: String| {
        let ran = sandbox.run(&format!("run --script s.sql --iterations 1 --rounds 1 {flags}"));
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(!said.contains("hunter"), "{said}");
        ran
    };
    run(format!("--dsn {wrong} --store {right}")).complains("authentication failed");
    run(format!("--dsn {right} --store {wrong}")).complains("authentication failed");
    run(format!("--dsn {right} --dry-run")).exits(0);
    run(format!("--dsn {right} --store {right} --out out")).exits(0);
    assert!(!Sandbox::holds_text(&sandbox.path(""), "hunter"));
    let stored = server.sql("SELECT e::text FROM benchprobe.experiment e");
    assert!(stored.contains("locked") && !stored.contains("hunter"), "{stored}");
}

#[test]
fn resume_needs_the_server_as_it_was_and_leave_to_write_again() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE t (n int)");
    server.configure("work_mem", "5MB");
    sandbox.write("s.sql", "INSERT INTO t VALUES (1);");
    let dsn = server.dsn("postgres");
    sandbox
        .run(&format!("run --script s.sql --dsn '{dsn}' --allow-writes --iterations 1"))
        .exits(0);
    // As if it had been killed in the last of its three rounds, which no store would have either.
    let path = &sandbox.journals()[0];
    let journal = || std::fs::read_to_string(path).unwrap();
    let mut cut = journal();
    cut.truncate(cut[..cut.rfind(r#""kind":"round""#).unwrap()].rfind('\n').unwrap() + 1);
    std::fs::write(path, &cut).unwrap();
    std::fs::remove_dir_all(sandbox.path("home/store")).unwrap();
    server.sql("TRUNCATE t");

    sandbox.run("resume").exits(2).complains("--allow-writes");
    server.configure("work_mem", "6MB");
    sandbox.run("resume --allow-writes").exits(2).complains("put that back").complains("6MB");
    assert_eq!((journal(), server.sql("SELECT count(*) FROM t")), (cut, "0".into()));

    server.configure("work_mem", "5MB");
    let report = sandbox.run("resume --allow-writes --format json").exits(0).json();
    assert_eq!(column(&report["runs"], "round"), [1, 2, 3]);
    assert_eq!(server.sql("SELECT count(*) FROM t"), "1");
}

#[test]
fn a_remote_soak_reads_memory_through_the_extension_and_keeps_its_records() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe; SELECT benchprobe.empty(7)");
    sandbox.write(
        "e.toml",
        "[[workload]]\nprobe = 'empty'\nmeasure = 'leak'\niterations = 40000\nleak_margin = '1kB'",
    );
    let report = sandbox
        .run(&format!("run e.toml --dsn '{}' --format json", server.dsn("postgres")))
        .exits(0)
        .json();
    assert_eq!(column(&report["leaks"], "verdict"), ["stable"], "{report}");
    assert!(report["variants"][0]["environment"]["kernel"].is_string());
    assert_eq!(server.sql("SELECT iterations FROM benchprobe.summary"), "40007");
}

#[test]
fn counts_outlive_their_clients_a_rolled_back_flush_and_a_parallel_restore() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let succeed = |program, arguments: &[&str]| {
        Ran::from(
            server.client(program).args(arguments).current_dir(sandbox.path("")).output().unwrap(),
        )
        .exits(0);
    };
    server.sql("CREATE EXTENSION benchprobe");
    sandbox.write("s.sql", "SELECT benchprobe.empty();");
    for flush in [
        "BEGIN; SELECT benchprobe.flush(); ROLLBACK",
        "SELECT benchprobe.flush(), benchprobe.flush()",
    ] {
        succeed("pgbench", &["-n", "-c8", "-t200", "-fs.sql"]);
        server.sql(flush);
    }
    let counts = "SELECT count(DISTINCT pid), sum(iterations) FROM benchprobe.backend_timing";
    assert_eq!(server.sql(counts), "16|3200");
    assert_eq!(server.sql("SELECT backends, iterations FROM benchprobe.summary"), "16|3200");

    let store = format!("--store '{}'", server.dsn("postgres"));
    let report = sandbox.run(&format!("run --script s.sql {store} {BRIEF}")).exits(0).json();
    server.sql("CREATE DATABASE copy");
    succeed("pg_dump", &["-Fc", "-fdump"]);
    succeed("pg_restore", &["-j4", "-dcopy", "dump"]);
    let copy = store.replace("dbname=postgres", "dbname=copy");
    assert_eq!(sandbox.run(&format!("report {copy} --format json")).exits(0).json(), report);
    succeed(
        "psql",
        &["-X", "-dcopy", "-c", &format!("SELECT 1 / (sum = 3200)::int FROM ({counts}) c")],
    );
}

#[test]
fn a_full_pool_drops_measurements_and_says_so_but_fails_no_query() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe");
    let data = server.sql("SHOW data_directory");
    let mut settings =
        std::fs::File::options().append(true).open(format!("{data}/postgresql.conf")).unwrap();
    std::io::Write::write_all(&mut settings, b"benchprobe.max_records = 4\n").unwrap();
    server.sql("SELECT pg_reload_conf()");
    support::await_that("the reload", || {
        server.sql("SELECT current_setting('benchprobe.max_records', true)") == "4"
    });
    sandbox.write("s.sql", "SELECT benchprobe.empty();");
    let mut pgbench = server.client("pgbench");
    Ran::from(
        pgbench.args(["-n", "-c8", "-t50", "-f"]).arg(sandbox.path("s.sql")).output().unwrap(),
    )
    .exits(0);
    assert_eq!(
        server.sql(
            "SELECT backends, evicted + dropped >= 4 FROM benchprobe.summary, benchprobe.losses"
        ),
        "4|t"
    );
    assert!(server.sql("SELECT benchprobe.report()").contains("was full"));
}

#[test]
fn a_dry_run_keeps_the_servers_order_and_says_what_would_be_refused() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let (dsn, pg) = (server.dsn("postgres"), Server::pg_config());
    let line =
        format!("run --script s.sql --dsn '{dsn}' --pg {pg} --set shared_buffers=20MB --dry-run");
    let text = sandbox.write("s.sql", "SELECT 1;").run(&line).exits(2).stdout;
    assert!(text.find("Refused").unwrap() < text.find("a throwaway cluster").unwrap(), "{text}");
}

#[test]
fn a_dry_run_leaves_the_schema_of_an_earlier_run() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox
        .write("s.sql", "SELECT 1;")
        .write("e.toml", "seed = 1\n[[workload]]\nscript = 's.sql'\nsetup = 's.sql'");
    let preview = || {
        sandbox
            .run(&format!("run e.toml --dsn '{}' --dry-run", server.dsn("postgres")))
            .exits(0)
            .stdout
    };
    let text = preview();
    let name = text.split([' ', ':']).find(|word| word.starts_with("benchprobe_setup")).unwrap();
    let mark = "Made by benchprobe; \"benchprobe clean\" removes it. Loaded.";
    server.sql(&format!("CREATE SCHEMA {name}; COMMENT ON SCHEMA {name} IS '{mark}'"));
    assert!(preview().contains("(reused)"));
    assert_eq!(server.sql(&format!("SELECT to_regnamespace('{name}')")), name);
}

#[test]
fn tables_are_not_loaded_where_a_publication_would_take_them_in() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox.write("s.sql", "SELECT 1;").write("t.sql", "CREATE TABLE t (n int);");
    let run = |flags: &str| {
        let dsn = server.dsn("postgres");
        sandbox.run(&format!("run --script s.sql --dsn '{dsn}' --iterations 1 --rounds 1 {flags}"))
    };
    server.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    for flags in ["--allow-writes", "--allow-writes --dry-run", "--dry-run"] {
        run(&format!("--setup t.sql {flags}")).exits(2).complains("publication everything");
    }
    run("--dry-run").exits(0);

    server.sql(
        "DROP PUBLICATION everything; CREATE PUBLICATION each;
         CREATE FUNCTION publish() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN
             EXECUTE (SELECT 'ALTER PUBLICATION each ADD TABLE ' || object_identity
                      FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' LIMIT 1);
         END$$;
         CREATE EVENT TRIGGER publish ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION publish()",
    );
    assert!(run("--setup t.sql --dry-run").exits(0).stdout.contains("event trigger publish"));
    let ran = run("--setup t.sql --allow-writes");
    assert!(ran.code != Some(0) && (ran.stdout + &ran.stderr).contains("publication each"));
    assert_eq!(server.sql("SELECT count(*) FROM pg_namespace WHERE nspname ~ 'benchprobe'"), "0");
}

#[test]
fn what_a_setup_file_does_out_of_sight_is_rolled_back() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql(
        "CREATE TABLE payroll AS SELECT 1 AS id; COMMENT ON TABLE payroll IS 'ours'; CREATE ROLE clerk;
         CREATE FUNCTION spare() RETURNS int LANGUAGE sql AS 'SELECT 1';
         CREATE TABLE chores (chore text);
         CREATE FUNCTION chore() RETURNS void LANGUAGE plpgsql AS $$BEGIN
             EXECUTE (TABLE public.chores); EXCEPTION WHEN division_by_zero THEN END$$",
    );
    let dump = || {
        let text = Ran::from(server.client("pg_dumpall").output().unwrap()).exits(0).stdout;
        Vec::from_iter(text.lines().filter(|line| !line.starts_with('\\')).map(String::from))
    };
    let dsn = server.dsn("postgres");
    let line = format!(
        "run --script s.sql --setup t.sql --dsn '{dsn}' --allow-writes --iterations 1 --rounds 1"
    );
    let run = |setup: &str| sandbox.write("s.sql", "SELECT 1;").write("t.sql", setup).run(&line);
    run("GRANT SELECT ON public.payroll TO PUBLIC;").exits(2).complains("own schema");

    let before = dump();
    let ways = [
        "SELECT public.chore()",
        "TABLE public.chores \\gexec",
        "BEGIN; SELECT public.chore(); COMMIT;",
        "DO $$BEGIN PERFORM public.chore(); COMMIT; END$$;",
        "DO $x$DECLARE BEGIN COMMIT; PERFORM public.chore(); END;$x$",
    ];
    let chores = [
        "GRANT SELECT ON public.payroll TO PUBLIC",
        "GRANT SELECT (id) ON public.payroll TO clerk",
        "COMMENT ON TABLE public.payroll IS NULL",
        "ALTER FUNCTION public.spare OWNER TO clerk",
        "DROP FUNCTION public.spare",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO clerk",
        "ALTER ROLE clerk SET jit = off",
        "CREATE TABLE public.more ()",
        "DELETE FROM public.payroll",
    ];
    for (chore, way) in chores.iter().zip(ways.iter().cycle()) {
        server.sql(&format!("INSERT INTO chores VALUES ('{chore}')"));
        let ran = run(way);
        let said = ran.stdout + &ran.stderr;
        assert!(ran.code != Some(0) && said.contains("reaches"), "{chore}: {said}");
        server.sql("DELETE FROM chores");
    }
    run("CREATE TABLE t AS TABLE public.payroll; GRANT SELECT ON t TO clerk; COMMENT ON TABLE t IS 'x';
         CREATE TEMP TABLE scratch (words text); CREATE TYPE span AS RANGE (subtype = float8);
         CREATE INDEX CONCURRENTLY ON t (id); VACUUM t; SELECT 2 AS n \\gset \\\\ INSERT INTO t VALUES (:n);
         COPY t FROM stdin;\n3\n\\.\n\\copy t from stdin\n4\n\\.
         BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; DELETE FROM t; ROLLBACK;
         DO $$BEGIN INSERT INTO t VALUES (5); COMMIT; END$$;
         SELECT 1 / (sum(id) = 15)::int FROM t; DROP TABLE t")
        .exits(0);
    assert_eq!(dump(), before);
}

#[test]
fn a_statement_that_a_variable_spells_is_refused_too() {
    let line = "run --script s.sql -D what=CHECKPOINT --dsn host=/absent --dry-run";
    Sandbox::new().write("s.sql", ":what;").run(line).exits(2).complains("never sends");
}

#[test]
fn connections_that_rds_holds_back_are_not_free() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let line =
        format!("run --script s.sql --dsn '{}' --clients 60 --dry-run", server.dsn("postgres"));
    sandbox.write("s.sql", "SELECT 1;").run(&line).exits(0);
    server.sql("ALTER DATABASE postgres SET rds.rds_superuser_reserved_connections = 40");
    sandbox.run(&line).exits(2).complains("free connections");
}

/// Passes connections on to `server`, but for those with a setting that Windows refuses.
fn act_as_windows(socket: &std::path::Path, server: String) {
    use std::io::{Read, Write, copy};
    use std::os::unix::net::{UnixListener, UnixStream};
    let relay = |mut from: UnixStream, mut to: UnixStream| {
        std::thread::spawn(move || {
            (copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Write))
        })
    };
    let listener = UnixListener::bind(socket).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut start = [0; 4096];
            let length = client.read(&mut start).unwrap();
            if String::from_utf8_lossy(&start).contains("client_connection_check_interval") {
                _ = client.write_all(b"E\0\0\0\x10SFATAL\0Mno\0\0");
                continue;
            }
            let mut backend = UnixStream::connect(&server).unwrap();
            backend.write_all(&start[..length]).unwrap();
            relay(backend.try_clone().unwrap(), client.try_clone().unwrap());
            relay(client, backend);
        }
    });
}

#[test]
fn a_server_that_refuses_one_guard_keeps_the_others() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    act_as_windows(&sandbox.path(".s.PGSQL.5432"), format!("{}/.s.PGSQL.5432", server.host));
    let guarded = "current_setting('statement_timeout') <> '0' AND current_setting('transaction_read_only')::bool";
    let dsn = format!("{} host={}", server.dsn("postgres"), sandbox.path("").display());
    sandbox
        .write("s.sql", format!("SELECT 1 / ({guarded})::int;"))
        .run(&format!("run --script s.sql --dsn '{dsn}' --iterations 1 --rounds 1"))
        .exits(0);
}

#[test]
fn sysbench_reaches_the_server_that_was_chosen_from_a_list() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let dsn = format!("{} host={1},{1} port=1,5432", server.dsn("postgres"), server.host);
    sandbox
        .write(
            "e.toml",
            "[[workload]]\nsysbench = 'oltp_point_select'\nrows = 100\nduration = '1s'",
        )
        .run(&format!("run e.toml --dsn '{dsn}' --allow-writes --rounds 1"))
        .exits(0);
}
