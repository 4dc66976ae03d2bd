//! What earlier releases stored, and promised, still holds. `released/` has a folder for each, which
//! `scripts/snapshot` wrote and nobody changes.

mod support;

use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Sandbox, Server};

fn entries(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    assert!(!found.is_empty());
    found
}

fn releases() -> Vec<PathBuf> {
    entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released"), "")
}

fn unpacked(path: &Path) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()))
        .unwrap()
}

/// Every field that was there is there, with its value; wording may change, and fields may be added.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, value) in then.iter().filter(|(key, _)| {
                !["message", "headline", "detail", "reason", "warnings", "started_at"]
                    .contains(&key.as_str())
            }) {
                assert_holds(
                    now.get(key).unwrap_or_else(|| panic!("{path}.{key} has gone")),
                    value,
                    &format!("{path}.{key}"),
                );
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, path))
        }
        _ => match now.as_f64().zip(then.as_f64()) {
            Some((now, then)) => assert!(
                (now - then).abs() <= 1e-6 * then.abs().max(1e-3),
                "{path} was {then} and is {now}"
            ),
            None => assert_eq!(now, then, "{path}"),
        },
    }
}

fn assert_reports_hold(release: &Path, sandbox: &Sandbox, flags: &str) {
    for then in serde_json::Deserializer::from_str(&unpacked(&release.join("reports.json.gz")))
        .into_iter::<Value>()
    {
        let then = then.unwrap();
        let id = then["id"].as_str().unwrap();
        assert_holds(&sandbox.run(&format!("report {id} --format json {flags}")).json(), &then, id);
    }
}

#[test]
fn experiment_files_give_the_reports_that_they_gave() {
    for release in releases() {
        let sandbox = Sandbox::new();
        for (number, file) in entries(&release, ".jsonl.gz").iter().enumerate() {
            sandbox.write(&format!("home/experiments/{number}.jsonl"), unpacked(file));
        }
        assert_reports_hold(&release, &sandbox, "");
    }
}

#[test]
fn a_dump_restores_whole() {
    for release in releases() {
        let (sandbox, server) = (Sandbox::new(), Server::start());
        sandbox.write("dump.sql", unpacked(&release.join("dump.sql.gz")));
        server.run_file(&sandbox, "dump.sql");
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
        let server = Server::start();
        let fresh = server.sql(&format!("BEGIN; CREATE EXTENSION benchprobe; {catalog}; ROLLBACK"));
        // Under a name of its own, since it may be the current version.
        let version = release.file_name().unwrap().to_str().unwrap();
        let folder = PathBuf::from(server.sql("SELECT current_setting('data_directory') || '/../stage' || setting || '/extension' FROM pg_config WHERE name = 'SHAREDIR'"));
        std::fs::write(
            folder.join("benchprobe--released.sql"),
            unpacked(&release.join("benchprobe.sql.gz")),
        )
        .unwrap();
        std::fs::write(folder.join(format!("benchprobe--released--{version}.sql")), "").unwrap();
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
            "after an update from {version}; see docs/development.md"
        );
    }
}
