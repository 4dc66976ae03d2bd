//! The user's own data: dumps, data directories, and a change to a running server's real tables.

mod support;

use std::fs;
use std::io::{self, ErrorKind::WouldBlock};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use support::{Ran, Sandbox, Server, await_that, column};

const BRIEFLY: &str = "--rounds 1 --iterations 1 --format json";
const APP: &str = "
    CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw;
    CREATE SERVER old FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'own', dbname 'postgres');
    CREATE USER MAPPING FOR PUBLIC SERVER old OPTIONS (user 'postgres');
    CREATE MATERIALIZED VIEW far AS SELECT * FROM dblink('old', 'SELECT 1') AS far (a int);
    ALTER SERVER old OPTIONS (SET host :'neighbour');
    CREATE SUBSCRIPTION feed CONNECTION :'publisher' PUBLICATION p WITH (connect = false);
    ALTER SUBSCRIPTION feed ENABLE;
    ALTER DATABASE shop SET work_mem = '7MB'; ALTER DATABASE shop SET lock_timeout = '77s';
    SET ROLE app; CREATE SCHEMA app;
    CREATE TABLE item (id int PRIMARY KEY, name text) TABLESPACE fast;
    INSERT INTO item SELECT g, 'marked-value' FROM generate_series(1, 100) g;";
/// It fails unless the rows, the owner's schema and the settings are there, and the last run's row is not.
const SCRIPT: &str = "INSERT INTO item VALUES (0);
    SELECT 1 / (count(*) = 101 AND current_setting('work_mem') = '7MB')::int FROM item;
    DO $$ BEGIN PERFORM dblink_connect('old'); RAISE 'connected';
          EXCEPTION WHEN sqlclient_unable_to_establish_sqlconnection THEN END $$;";

/// It stands for the publisher and the foreign server.
struct Neighbour(UnixListener);

impl Neighbour {
    fn listen(sandbox: &Sandbox) -> Self {
        let path = sandbox.path("neighbour/.s.PGSQL.5432");
        let listener = UnixListener::bind(&path).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o777)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// Since the last time that it was asked.
    fn was_called(&self) -> bool {
        let waits = |call: &io::Result<_>| !matches!(call, Err(e) if e.kind() == WouldBlock);
        self.0.incoming().take_while(waits).map(Result::unwrap).count() > 0
    }

    /// Once the original has gone, whoever calls is a copy.
    fn outlive(&self, original: Server) {
        drop(original);
        self.was_called();
    }
}

/// A server with the database `shop`, whose subscription has been seen to call its neighbour.
fn shop(sandbox: &Sandbox) -> (Server, Neighbour) {
    let server = Server::start();
    let [own, neighbour] = [server.host.clone(), sandbox.path("neighbour").display().to_string()];
    let owner = std::os::unix::fs::MetadataExt::uid(&fs::metadata(format!("{own}/data")).unwrap());
    for folder in ["neighbour", "fast"].map(|name| sandbox.path(name)) {
        fs::create_dir(&folder).unwrap();
        std::os::unix::fs::chown(folder, Some(owner), None).unwrap();
    }
    let fast = sandbox.path("fast").display().to_string();
    sandbox.write("my.sql", SCRIPT).write(
        "app.sql",
        format!(
            "CREATE ROLE app; CREATE DATABASE shop OWNER app; CREATE TABLESPACE fast OWNER app LOCATION '{fast}';
             \\c shop\n\\set own {own}\n\\set neighbour {neighbour}\n\\set publisher 'host={neighbour} port=5432'\n{APP}"
        ),
    );
    let neighbour = Neighbour::listen(sandbox);
    server.run_file(sandbox, "app.sql");
    await_that("the original's call", || neighbour.was_called());
    (server, neighbour)
}

fn succeed(mut command: Command, sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output = command.args(arguments).current_dir(sandbox.path("")).output();
    Ran::from(output.unwrap()).exits(0).stdout
}

#[test]
fn a_dump_is_loaded_once_without_its_roles_and_contacts_nobody() {
    let sandbox = Sandbox::new();
    let (server, publisher) = shop(&sandbox);
    succeed(server.client("pg_dump"), &sandbox, &["-Fc", "-fshop.dump", "shop"]);
    let all = succeed(server.client("pg_dumpall"), &sandbox, &[]);
    publisher.outlive(server);

    let line = "run --script my.sql --dump shop.dump --rounds 2 --iterations 1 --format json";
    let ran = sandbox.run(&format!("{line} --out out")).exits(0);
    let warnings = format!("{:?}", column(&ran.json()["warnings"], "message"));
    for name in ["feed", "public.far", "the foreign server old", "lock_timeout", "fast"] {
        assert!(warnings.contains(name), "no {name} in {warnings}");
    }
    assert!(sandbox.read("out/repeat.sh").contains("since it needs the dump"));
    assert!(sandbox.run("clean").exits(0).stdout.contains("shop.dump)"));

    fs::copy(sandbox.path("shop.dump"), sandbox.path("same.dump")).unwrap();
    sandbox.write("shop.dump", all.replace("\n77\t", "\nmarked-value\t"));
    sandbox.run("resume my --budget 1h").exits(2).complains("shop.dump has changed");
    let failed = sandbox.run(line).exits(3).stdout;
    assert!(
        failed.contains("COPY app.item at line") && !failed.contains("marked-value"),
        "{failed}"
    );
    sandbox.run(&line.replace("shop.dump", "same.dump")).exits(0);
    assert_eq!(fs::read_dir(sandbox.path("home/cache")).unwrap().count(), 1);
    let dsn = format!("host={}", sandbox.path("neighbour").display());
    sandbox.run(&format!("{line} --dsn {dsn}")).exits(2).complains("restore it there");

    // pg_dump leaves a subscription off, but a dump for an upgrade or an edited one turns it on.
    let live = all.replace("connect = false", "connect = true");
    assert_ne!(live, all);
    sandbox.write("shop.dump", live + "\\connect shop\nALTER SUBSCRIPTION feed ENABLE;\n");
    assert!(sandbox.run(line).exits(0).stdout.contains("publishers: feed"));

    for folder in ["out", "home/experiments"] {
        assert!(!Sandbox::holds_text(&sandbox.path(folder), "marked-value"));
    }
    assert!(!publisher.was_called());
}

#[test]
fn a_standbys_backup_is_copied_untouched_and_contacts_nobody() {
    let sandbox = Sandbox::new();
    let (server, publisher) = shop(&sandbox);
    let [fast, moved, neighbour] =
        ["fast", "moved", "neighbour"].map(|name| sandbox.path(name).display().to_string());
    let options = ["-Dbackup", "-R", "-cfast", "-N", &format!("-T{fast}={moved}")];
    succeed(server.client("pg_basebackup"), &sandbox, &options);
    sandbox
        .run(&format!("run --script my.sql --data {}/data", server.host))
        .exits(2)
        .complains("is running");
    publisher.outlive(server);
    sandbox.write(
        "backup/postgresql.auto.conf",
        format!(
            "primary_conninfo = 'host={neighbour}'\nsynchronous_standby_names = '*'\narchive_mode = always
             archive_command = 'touch {neighbour}/touched'\nrestore_command = 'touch {neighbour}/touched; false'
             shared_preload_libraries = 'absent'\nrandom_page_cost = 1.25\ninclude_if_exists = 'more.conf'"
        ),
    );
    sandbox.write(
        "my.sql",
        format!("{SCRIPT}\nSELECT 1 / (current_setting('random_page_cost') = '1.25')::int;"),
    );
    let listing =
        || succeed(Command::new("find"), &sandbox, &["backup", "moved", "-printf", "%p %s %C@\n"]);
    let before = listing();
    let ran = sandbox.run(&format!("run --script my.sql --data backup {BRIEFLY}")).exits(0);
    assert!(
        ran.stdout.contains("publishers: feed") && ran.stdout.contains("shared_preload_libraries")
    );
    assert_eq!(listing(), before);
    sandbox.write("backup/more.conf", "jit = off");
    sandbox.run("resume my --budget 1h").exits(2).complains("backup has changed");
    assert!(!publisher.was_called() && !sandbox.path("neighbour/touched").exists());
}

#[test]
fn a_small_dump_that_psql_can_run_stays_a_setup_file() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE TABLE item ()");
    let dump = succeed(server.client("pg_dump"), &sandbox, &[]);
    let line = "run --script my.sql --setup small.sql";
    sandbox
        .write("my.sql", "SELECT 1 / count(*) FROM item")
        .write("more.sql", "INSERT INTO public.item SELECT;");
    sandbox
        .write("small.sql", format!("{dump}\\ir more.sql\n"))
        .run(&format!("{line} {BRIEFLY}"))
        .exits(0);
    sandbox.write("small.sql", dump.replace("OWNER TO postgres", "OWNER TO app"));
    assert!(sandbox.run(&format!("{line} --dry-run")).exits(0).stdout.contains("a loaded copy"));
}

#[test]
fn a_change_has_its_results_checked_and_spares_what_others_make() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let answer = |n| {
        format!("CREATE OR REPLACE FUNCTION answer() RETURNS int LANGUAGE sql AS 'SELECT {n}';")
    };
    server.sql(&format!("{} CREATE VIEW v AS SELECT 1; GRANT SELECT ON v TO PUBLIC", answer(1)));
    let line = format!(
        "run --script my.sql --dsn '{}' --apply apply.sql --undo undo.sql --allow-writes --budget 1h --rounds 1 --duration 50ms --format json",
        server.dsn("postgres")
    );
    sandbox.write("my.sql", "SELECT answer()");
    for (apply, undo, left) in [
        ("DROP VIEW v", "CREATE VIEW v AS SELECT 1", "the view public.v"),
        ("COMMENT ON VIEW v IS 'x'", "COMMENT ON VIEW v IS 'y'", "the comment on view public.v"),
    ] {
        sandbox.write("apply.sql", apply).write("undo.sql", undo);
        let ran = sandbox.run(&format!("{} --iterations 1", line.replace("--duration 50ms", "")));
        assert!(ran.exits(3).stdout.contains(left), "{left}");
    }

    // From the second apply on, this stands for a session that makes a table at that very moment.
    server.sql(
        "CREATE SEQUENCE n; CREATE FUNCTION meddle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             IF current_query() ~ 'SELECT 2' THEN IF nextval('n') > 1 THEN
                 EXECUTE format('CREATE TABLE other%s ()', currval('n'));
             END IF; END IF;
         END $$; CREATE EVENT TRIGGER meddle ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION meddle()",
    );
    sandbox.write("apply.sql", answer(2)).write("undo.sql", answer(1));
    let report = sandbox.run(&format!("{line} --out out")).json();
    assert_eq!(column(&report["comparisons"], "result"), ["differs"], "{report}");
    assert_eq!(column(&report["runs"], "status"), ["ok"; 2], "{report}");
    assert_eq!(server.sql("SELECT answer(), count(*) FROM other2"), "1|0");
    assert!(sandbox.read("out/repeat.sh").contains("since it changes a running server"));
}

#[test]
fn an_index_is_there_for_its_variant_alone_and_never_stays() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    let table = "CREATE TABLE item (a int, b int); CREATE INDEX old ON item (b)";
    server.sql(table);
    let state = || {
        server.sql(
            "SELECT string_agg(name, ' ' ORDER BY name) FROM (SELECT indexname FROM pg_indexes WHERE tablename = 'item'
             UNION SELECT nspname FROM pg_namespace WHERE nspname ^@ 'benchprobe') AS found (name)",
        )
    };
    let dsn = server.dsn("postgres");
    let file = |place: &str| {
        format!(
            "[[variant]]\nname = 'without'\nvariables.n = 0\n{place}
             [[variant]]\nname = 'with'\nvariables.n = 1\napply = 'apply.sql'\nundo = 'undo.sql'\n{place}
             [[workload]]\nscript = 'my.sql'"
        )
    };
    sandbox
        .write("e.toml", file(&format!("dsn = '{dsn}'")))
        .write("my.sql", "SELECT 1 / (count(*) = :n)::int FROM pg_indexes WHERE indexname = 'new'")
        .write("apply.sql", "CREATE INDEX new ON item (a); ANALYZE item")
        .write("undo.sql", "DROP INDEX old");
    let run = format!("run e.toml --allow-writes {BRIEFLY}");
    sandbox.run("run e.toml").exits(2).complains("--allow-writes");
    let mistaken = format!("run --script my.sql --setup apply.sql --dsn '{dsn}' --allow-writes");
    assert!(sandbox.run(&format!("{mistaken} {BRIEFLY}")).exits(3).stdout.contains("--apply and"));
    assert!(sandbox.run("run e.toml --dry-run").exits(0).stdout.contains("DROP INDEX old"));
    assert!(
        sandbox.run(&run).exits(3).stdout.contains("the index public.new, the index public.old")
    );
    assert_eq!(state(), "old");

    sandbox.write("undo.sql", "DROP INDEX new").run(&run).exits(0);
    sandbox.write(
        "apply.sql",
        "CREATE INDEX CONCURRENTLY new ON item (a); CREATE INDEX old ON item (a)",
    );
    sandbox.write("undo.sql", "DROP INDEX old; DROP INDEX CONCURRENTLY new").run(&run).exits(3);
    assert_eq!(state(), "old");
    sandbox
        .write("apply.sql", "DROP INDEX CONCURRENTLY old")
        .run(&run)
        .exits(2)
        .complains("would lose");

    // The planner passes over an index on updated rows until an older transaction has ended.
    server.sql("INSERT INTO item VALUES (1, 1)");
    let mut older = server.client("psql");
    let hold = "BEGIN; SELECT txid_current(); SELECT pg_sleep(100)";
    let mut older = older.args(["-Xc", hold]).stderr(Stdio::null()).spawn().unwrap();
    let count = |which| server.sql(&format!("SELECT count(*) FROM pg_stat_activity WHERE {which}"));
    await_that("its sleep", || count("wait_event = 'PgSleep'") == "1");
    server.sql("UPDATE item SET a = 2");
    sandbox.write("apply.sql", "CREATE INDEX new ON item (a)").write("undo.sql", "DROP INDEX new");
    let mut running = sandbox.start(&run);
    await_that("the wait", || state().contains("new") && count("query ~ 'indcheck[x]min'") != "0");
    std::thread::sleep(Duration::from_millis(500));
    assert!(state().contains("new") && count("query ~ 'indcheck[x]min'") != "0");
    server.sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    older.wait().unwrap();
    await_that("the end", || running.has_ended());
    assert_eq!(state(), "old");

    // The run of the variant with the index lasts until it is ended.
    let script = sandbox.read("my.sql");
    sandbox.write("my.sql", "SELECT pg_sleep(100 * :n)");
    for (signal, left) in [(Signal::SIGINT, "old"), (Signal::SIGKILL, "benchprobe_undo new old")] {
        let running = sandbox.start(&run);
        await_that("the index", || {
            state().contains("new") && count("wait_event = 'PgSleep'") != "0"
        });
        running.end(signal);
        assert_eq!(state(), left);
    }
    sandbox
        .write("my.sql", script)
        .run(&format!("run --script my.sql -D n=0 --dsn '{dsn}'"))
        .exits(2)
        .complains("not undone");
    sandbox.run(&format!("clean --dsn '{dsn}' --yes")).exits(0);
    assert_eq!(state(), "old");

    sandbox.write("e.toml", file("") + "\nsetup = 'table.sql'").write("table.sql", table);
    sandbox.run(&format!("run e.toml {BRIEFLY}")).exits(0);
}
