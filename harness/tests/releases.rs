//! What earlier releases stored, and promised, still holds. `released/` has a folder for each, which
//! `scripts/snapshot` wrote and nobody changes.

mod support;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use support::{Ran, Sandbox, Server};

fn entries(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    assert!(!found.is_empty());
    found
}

fn releases() -> Vec<PathBuf> {
    entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released"), "")
}

fn unpacked(path: &Path) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(path).unwrap())).unwrap()
}

fn version(release: &Path) -> &str {
    release.file_name().unwrap().to_str().unwrap()
}

fn is_close(now: f64, then: f64, tolerance: f64) -> bool {
    (now - then).abs() <= tolerance * then.abs().max(1e-3)
}

/// Every field that was there is there, with its value. Fields may be added, and our own sentences
/// reworded; but a sentence neither comes nor goes, and a headline keeps its first word.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    let is_sentence =
        [".warnings.message", ".causes.detail", ".reason"].iter().any(|end| path.ends_with(end));
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, value) in then {
                let path = format!("{path}.{key}");
                assert_holds(
                    now.get(key).unwrap_or_else(|| panic!("{path} has gone")),
                    value,
                    &path,
                );
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, path))
        }
        (Value::String(now), Value::String(then)) if path.ends_with(".headline") => {
            assert_eq!(now.split(' ').next(), then.split(' ').next(), "{path}")
        }
        (Value::String(now), Value::String(then)) if is_sentence => {
            assert_eq!(now.is_empty(), then.is_empty(), "{path} was {then:?} and is {now:?}")
        }
        _ => match now.as_f64().zip(then.as_f64()) {
            Some((now, then)) => {
                assert!(is_close(now, then, 1e-6), "{path} was {then} and is {now}")
            }
            None => assert_eq!(now, then, "{path}"),
        },
    }
}

/// Each report is as it was, with its exit code, and nothing else is said.
fn assert_reports_hold(release: &Path, sandbox: &Sandbox, flags: &str) {
    let text = unpacked(&release.join("reports.json.gz"));
    let reports = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let reports: Vec<_> = reports.map(Result::unwrap).collect();
    assert_eq!(reports.len(), entries(release, ".jsonl.gz").len());
    for then in reports {
        let id = then["id"].as_str().unwrap();
        let code = if then["status"] == "failed" { 3 } else { 0 };
        let ran = sandbox.run(&format!("report {id} --format json {flags}")).exits(code);
        assert_eq!(ran.stderr, "");
        assert_holds(&ran.json(), &then, id);
    }
}

fn home_of(release: &Path) -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, file) in entries(release, ".jsonl.gz").iter().enumerate() {
        sandbox.write(&format!("home/experiments/{number}.jsonl"), unpacked(file));
    }
    sandbox
}

/// The folder with the extension's scripts, in a copy of what `make` staged.
fn scripts_in(stage: &Path) -> PathBuf {
    let output = Command::new(Server::pg_config()).arg("--sharedir").output().unwrap();
    stage.join(Ran::from(output).stdout.trim().trim_start_matches('/')).join("extension")
}

/// A server on which `CREATE EXTENSION benchprobe VERSION released` runs the release's own script.
/// That has a name of its own, since the release may be the current version.
fn server_with(release: &Path) -> Server {
    let server = Server::start();
    let folder = scripts_in(&Path::new(&server.host).join("stage"));
    let script = unpacked(&release.join("benchprobe.sql.gz"));
    fs::write(folder.join("benchprobe--released.sql"), script).unwrap();
    fs::write(folder.join(format!("benchprobe--released--{}.sql", version(release))), "").unwrap();
    server
}

#[test]
fn experiment_files_give_the_reports_that_they_gave() {
    for release in releases() {
        assert_reports_hold(&release, &home_of(&release), "");
    }
}

#[test]
fn a_private_store_of_another_build_is_taken_over_without_a_word() {
    // So that its store gives no report, even where the release is the current version.
    const SPOILER: &str = "
        CREATE OR REPLACE FUNCTION report_json(name text, baseline text DEFAULT NULL) RETURNS jsonb
        LANGUAGE sql AS $$SELECT to_jsonb(text 'of another build')$$;";
    for release in releases() {
        // The command takes the extension from beside itself.
        let (sandbox, old) = (home_of(&release), Sandbox::new());
        let command = Path::new(env!("CARGO_BIN_EXE_benchprobe"));
        let mut copy = Command::new("cp");
        copy.arg("-r").args([command, &command.with_file_name("stage"), &old.path("")]);
        assert!(copy.status().unwrap().success());
        // Under the current version's name, or this command would not use it.
        let name = concat!("benchprobe--", env!("CARGO_PKG_VERSION"), ".sql");
        let script = unpacked(&release.join("benchprobe.sql.gz")) + SPOILER;
        fs::write(scripts_in(&old.path("stage")).join(name), script).unwrap();

        let mut list = Command::new(old.path("benchprobe"));
        list.arg("list").env("BENCHPROBE_HOME", sandbox.path("home"));
        Ran::from(list.output().unwrap()).exits(0);
        assert!(Sandbox::holds_text(&sandbox.path("home/store"), "of another build"));
        assert_reports_hold(&release, &sandbox, "");
    }
}

#[test]
fn a_dump_restores_whole() {
    for release in releases() {
        let (sandbox, server) = (Sandbox::new(), Server::start());
        sandbox.write("dump.sql", unpacked(&release.join("dump.sql.gz")));
        server.run_file(&sandbox, "dump.sql");
        server.sql("ALTER DATABASE postgres SET timezone = 'UTC'");
        assert_eq!(
            server.sql("SELECT iterations FROM benchprobe.summary WHERE probe = 'empty'"),
            "1000"
        );
        assert_reports_hold(&release, &sandbox, &format!("--store '{}'", server.dsn("postgres")));
    }
}

/// So a change to the schema after a release needs a new version, and a script that updates to it.
#[test]
fn an_updated_extension_equals_a_fresh_one() {
    let catalog = include_str!("support/catalog.sql");
    for release in releases() {
        let server = server_with(&release);
        let fresh = server.sql(&format!("BEGIN; CREATE EXTENSION benchprobe; {catalog}; ROLLBACK"));
        server.sql("CREATE EXTENSION benchprobe VERSION released; SELECT benchprobe.empty(3), benchprobe.flush()");
        server.sql("ALTER EXTENSION benchprobe UPDATE");
        assert_eq!(server.sql("SELECT sum(iterations) FROM benchprobe.backend_timing"), "3");
        let updated = server.sql(catalog);
        assert!(fresh.lines().count() > 300);
        let differing =
            fresh.lines().zip(updated.lines()).find(|(fresh, updated)| fresh != updated);
        assert_eq!(
            (differing, fresh.len()),
            (None, updated.len()),
            "after an update from {}; see docs/development.md",
            version(&release)
        );
    }
}

/// The grants of docs/sql.md. They are given once, before the update.
const GRANTS: &str = "
    CREATE ROLE tester LOGIN;
    GRANT USAGE ON SCHEMA benchprobe TO tester;
    GRANT EXECUTE ON ALL ROUTINES IN SCHEMA benchprobe TO tester;
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA benchprobe TO tester";

/// The public views and the tables that a dump carries, each with its columns.
const RELATIONS: &str = "
    SELECT json_object_agg(relname, (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0))
    FROM pg_class c
    WHERE relnamespace = 'benchprobe'::regnamespace AND relname !~ '^_'
      AND (relkind = 'v' OR oid IN (SELECT unnest(extconfig) FROM pg_extension))";

/// The rows of each relation. `reader` is a connection string, and `prefix` says where they are.
fn contents(
    server: &Server,
    reader: &str,
    prefix: &str,
    relations: &BTreeMap<String, String>,
) -> BTreeMap<String, Vec<Value>> {
    let each = relations.iter().map(|(name, columns)| {
        format!("SELECT '{name}', ARRAY(SELECT to_jsonb(r) FROM (SELECT {columns} FROM {prefix}{name}) r)")
    });
    let all = each.collect::<Vec<_>>().join(" UNION ALL ");
    let sql = format!("SELECT json_object_agg(name, rows) FROM ({all}) AS a (name, rows)");
    serde_json::from_str(&server.sql_in(reader, &sql)).unwrap()
}

/// Equal, but for what adding floats in another order would change.
fn is_same(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            now.len() == then.len()
                && then.iter().all(|(key, then)| now.get(key).is_some_and(|now| is_same(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| is_same(now, then))
        }
        _ if now.is_f64() || then.is_f64() => {
            now.as_f64().zip(then.as_f64()).is_some_and(|(now, then)| is_close(now, then, 1e-9))
        }
        _ => now == then,
    }
}

/// In any order.
fn assert_same_rows(mut now: Vec<Value>, then: &[Value], what: &str) {
    let mut gone = Vec::new();
    for row in then {
        match now.iter().position(|other| is_same(other, row)) {
            Some(place) => drop(now.remove(place)),
            None => gone.push(row.clone()),
        }
    }
    let (gone, new) = (Value::from(gone), Value::from(now));
    assert!(gone[0].is_null() && new[0].is_null(), "{what}\nhas lost {gone}\nand gained {new}");
}

#[test]
fn rows_grants_and_a_users_views_outlast_an_update_and_then_a_restore() {
    for release in releases() {
        let (sandbox, server) = (Sandbox::new(), server_with(&release));
        let dump = unpacked(&release.join("dump.sql.gz"));
        let dump =
            dump.replace("WITH SCHEMA benchprobe;", "WITH SCHEMA benchprobe VERSION released;");
        server.run_file(sandbox.write("released.sql", dump), "released.sql");
        let installed = "SELECT extversion FROM pg_extension WHERE extname = 'benchprobe'";
        assert_eq!(server.sql(installed), "released");
        server.sql(GRANTS);
        let relations: BTreeMap<String, String> =
            serde_json::from_str(&server.sql(RELATIONS)).unwrap();
        let views = relations
            .keys()
            .map(|name| format!("CREATE VIEW public.my_{name} AS TABLE benchprobe.{name};"));
        server.sql(&views.collect::<String>());

        let before = contents(&server, "postgres", "benchprobe.", &relations);
        for name in ["comparisons", "causes", "leaks", "warnings", "summary", "backend_timing"] {
            assert!(!before[name].is_empty(), "{name}");
        }
        let assert_all_holds = |database: &str, when: &str| {
            let tester = format!("dbname={database} user=tester");
            for (reader, prefix) in [(tester.as_str(), "benchprobe."), (database, "public.my_")] {
                for (name, rows) in contents(&server, reader, prefix, &relations) {
                    assert_same_rows(
                        rows,
                        &before[&name],
                        &format!("after {when}, {prefix}{name}"),
                    );
                }
            }
            let report = server.sql_in(&tester, "SELECT benchprobe.report('paired')");
            assert!(report.starts_with("FAIL "), "after {when}: {report}");
        };

        server.sql("ALTER EXTENSION benchprobe UPDATE");
        assert_eq!(server.sql(installed), env!("CARGO_PKG_VERSION"));
        assert_all_holds("postgres", "the update");

        server.sql("CREATE DATABASE copy");
        for (program, arguments) in
            [("pg_dump", ["-Fc", "-fdump"]), ("pg_restore", ["-dcopy", "dump"])]
        {
            let output =
                server.client(program).args(arguments).current_dir(sandbox.path("")).output();
            Ran::from(output.unwrap()).exits(0);
        }
        assert_all_holds("copy", "the restore");
    }
}

#[test]
fn a_shared_store_that_is_not_updated_is_named_with_the_remedy() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe; UPDATE pg_extension SET extversion = '0.1.0' WHERE extname = 'benchprobe'");
    let ran = sandbox.run(&format!("list --store '{}'", server.dsn("postgres")));
    ran.exits(2).complains("ALTER EXTENSION benchprobe UPDATE");
}
