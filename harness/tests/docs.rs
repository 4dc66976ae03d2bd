//! The examples in the README and the docs. Their servers and builds all stand for a local one, and
//! long runs go only as far as their plan.

mod support;

use std::path::Path;

use regex_lite::Regex;
use support::{Sandbox, Server};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const PGBENCH: &str = include_str!("../../crates/formats/tests/samples/pgbench-16.txt");

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let docs =
        std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        docs.filter(|path| path.extension().is_some_and(|e| e == "md")).collect();
    paths.sort();
    paths.extend(["README.md", "results/README.md"].map(|name| Path::new(ROOT).join(name)));
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    let found: Vec<_> = pages()
        .iter()
        .flat_map(|(_, text)| {
            block.captures_iter(text).map(|block| block[1].to_owned()).collect::<Vec<_>>()
        })
        .collect();
    assert!(found.len() >= 3);
    found
}

fn replace(text: &str, pattern: &str, with: &str) -> String {
    Regex::new(pattern).unwrap().replace_all(text, with).into_owned()
}

/// With the folder `postgresql`, its revisions and `sort.patch`, as the examples name them.
fn with_repository() -> Sandbox {
    let sandbox = Sandbox::with_source();
    sandbox.git("tag REL_17_0");
    sandbox.set_cost("2").commit("More");
    sandbox.git("tag REL_17_2");
    sandbox.git("checkout -qB master");
    let patch = sandbox.set_cost("3").git("diff");
    sandbox.write("sort.patch", &patch).write("spin.patch", &patch);
    std::fs::rename(sandbox.path("repo"), sandbox.path("postgresql")).unwrap();
    sandbox
}

#[test]
fn every_experiment_file_gives_a_plan() {
    let sandbox = with_repository();
    for block in blocks("toml") {
        let local = replace(
            &replace(&block, r#"dsn = ".*""#, "dsn = 'host=/absent'"),
            r#"wrapper = "\w+"#,
            "wrapper = \"env",
        );
        sandbox.write("e.toml", local).run("run e.toml --dry-run").exits(0);
    }
}

#[test]
fn every_command_runs() {
    let (sandbox, server) = (with_repository(), Server::start());
    server.sql("ALTER SYSTEM SET effective_cache_size = '1GB'");
    let variants =
        "[[variant]]\nname = 'old'\n[[variant]]\nname = 'new'\n[[workload]]\nbuiltin = 'noop'";
    sandbox
        .write("my.sql", "SELECT 1 -- :batch")
        .write("new.sql", "SELECT 1")
        .write("sort.sql", "SELECT 1")
        .write("lookup.sql", "SELECT 1")
        .write("schema.sql", "")
        .write("add.sql", "CREATE INDEX i ON t (a)")
        .write("drop.sql", "DROP INDEX i")
        .write("app.dump", "CREATE TABLE t ();")
        .write("postgresql.log", include_str!("../../examples/replay/postgresql.log"))
        .write("experiment.toml", variants)
        .write("kernels.toml", variants);
    sandbox
        .write("old.txt", PGBENCH)
        .write("new.txt", PGBENCH)
        .write("results/a/10/1/rw-4.log", PGBENCH);
    sandbox.run("import old.txt --name minor-upgrade --variant 15.6").exits(0);
    sandbox.write("some/where/experiment.jsonl", std::fs::read(&sandbox.journals()[0]).unwrap());
    sandbox
        .write("e.toml", "rounds = 1\n[[workload]]\nbuiltin = 'noop'\niterations = 1")
        .run("run e.toml --name oltp")
        .exits(0);

    let lines = blocks("sh").concat().replace("\\\n", " ");
    let commands = Regex::new(r"(?m)(?:^|\| )benchprobe ([^#>\n]*)").unwrap();
    assert!(commands.find_iter(&lines).count() >= 10, "the docs' commands were not found");
    for command in commands.captures_iter(&lines) {
        let line = replace(&command[1], r"--pg \S+", &format!("--pg {}", Server::pg_config()));
        let line = replace(&line, r"service=\w+", &format!("'{}'", server.dsn("postgres")));
        let line = replace(
            &line,
            r"--pid \d+.*",
            &format!(
                "--pid {} --duration 100ms",
                server.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
            ),
        );
        let line = line
            .replace(" examples/", &format!(" {ROOT}/examples/"))
            .replace("import - ", "import old.txt ");
        let is_long = ["run", "bisect"].iter().any(|word| line.starts_with(word))
            && !line.contains("--dry-run");
        // Its guest's port is not this test's to knock on.
        if line.contains("/examples/kernels/") {
            let text = std::fs::read_to_string(line.split_whitespace().nth(1).unwrap()).unwrap();
            sandbox
                .write("e.toml", replace(&text, r#"dsn = ".*""#, "dsn = 'host=/absent'"))
                .run("run e.toml --dry-run")
                .exits(0);
        } else {
            // Neither has anything left to do.
            let expected = if ["resume", "init"].contains(&line.trim()) { 2 } else { 0 };
            sandbox
                .run(&format!("{line} {}", if is_long { "--dry-run" } else { "" }))
                .exits(expected);
        }
    }
}

#[test]
fn every_statement_runs() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe; CREATE ROLE tester");
    std::fs::write(format!("{}/data/old.txt", server.host), PGBENCH).unwrap();
    server.sql("SELECT benchprobe.import(pg_read_file('old.txt'), 'minor-upgrade', v) FROM unnest('{a,b}'::text[]) AS v");
    sandbox.write(
        "all.sql",
        blocks("sql").concat().replace("CREATE EXTENSION", "CREATE EXTENSION IF NOT EXISTS"),
    );
    server.run_file(&sandbox, "all.sql");
}

#[test]
fn every_link_has_its_file_and_its_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    assert!(pages().iter().any(|(_, text)| link.is_match(text)), "no link was found");
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{} in {page:?}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |line: &str| {
                replace(
                    &line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-"),
                    r"[^\w-]",
                    "",
                )
            };
            let has_it = std::fs::read_to_string(target)
                .unwrap()
                .lines()
                .any(|line| line.starts_with('#') && slug(line) == anchor.as_str());
            assert!(has_it, "{} in {page:?}", &found[0]);
        }
    }
}
