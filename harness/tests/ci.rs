//! What a CI job uses: the examples, the formats for programs, a nightly history, and the schemas.

mod support;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use support::{Ran, Sandbox, Server, schema};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const BUILDERS: &str = include_str!("../../sql/support/experiment.sql");
const HOSTILE: &str =
    "]]></failure></details><script>\"&amp;' | `x` @all \u{1b}[2J\u{ffff} é_bencher_ignore";

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/examples/ci/{name}")).unwrap()
}

fn yaml(name: &str) -> Value {
    let program = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.argv[1])))";
    let output = Command::new("/usr/bin/python3").args(["-c", program, &example(name)]).output();
    Ran::from(output.unwrap()).exits(0).json()
}

/// Runs a job's lines as its service would, with the command on PATH.
fn job(sandbox: &Sandbox, lines: Vec<&Value>, variables: &Value) -> Ran {
    let script = Vec::from_iter(lines.iter().filter_map(|line| line.as_str())).join("\n");
    let folder = Path::new(env!("CARGO_BIN_EXE_benchprobe")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-ec", &script]).current_dir(sandbox.path(""));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.env("BENCHPROBE_HOME", sandbox.path("home"));
    shell.envs(variables.as_object().unwrap().iter().map(|(name, v)| (name, v.as_str().unwrap())));
    shell.output().unwrap().into()
}

#[test]
fn the_examples_stop_a_pull_request_that_drops_an_index() {
    let sandbox = Sandbox::new();
    for name in ["gate.toml", "schema.sql", "bench.sql"] {
        sandbox.write(name, example(name));
    }
    let git = "git -c user.name=test -c user.email=test@example.invalid";
    let history = format!(
        "git init -q; git add .; {git} commit -qm Base; sed -i /INDEX/d schema.sql; {git} commit -qam Drop"
    );
    job(&sandbox, vec![&json!(history)], &json!({})).exits(0);

    let github = yaml("github.yml");
    let steps = github["jobs"]["benchprobe"]["steps"].as_array().unwrap();
    let lines = steps.iter().map(|step| &step["run"]).collect();
    job(&sandbox, lines, &json!({"GITHUB_STEP_SUMMARY": "summary.md"})).exits(1);
    let summary = sandbox.read("summary.md");
    assert!(summary.starts_with("## FAIL") && summary.contains("Seq Scan"), "{summary}");

    let gitlab = yaml("gitlab.yml");
    let script = |name: &str| gitlab[name]["script"].as_array().unwrap().iter().collect();
    job(&sandbox, script("benchprobe"), &json!({"CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD^"}))
        .exits(1);
    let junit =
        sandbox.read(gitlab["benchprobe"]["artifacts"]["reports"]["junit"].as_str().unwrap());
    assert!(junit.contains(r#"<failure type="slower""#), "{junit}");

    let nightly = &gitlab["benchprobe-nightly"];
    job(&sandbox, script("benchprobe-nightly"), &nightly["variables"])
        .exits(0)
        .complains("this one has 1");
    let kept = sandbox.path(nightly["cache"]["paths"][0].as_str().unwrap());
    assert_eq!(std::fs::read_dir(kept).unwrap().count(), 1);
}

fn store_with(sandbox: &Sandbox, sql: &str) -> (Server, String) {
    let server = Server::start();
    server.sql("CREATE EXTENSION benchprobe");
    server.run_file(sandbox.write("made.sql", [BUILDERS, sql].concat()), "made.sql");
    let flag = format!("--store '{}'", server.dsn("postgres"));
    (server, flag)
}

#[test]
fn a_step_down_fails_one_night_and_a_step_up_none() {
    let sandbox = Sandbox::new();
    let (server, store) = store_with(
        &sandbox,
        "SELECT pg_temp.pair(name || n, CASE WHEN n <= 8 THEN 1000 WHEN n > 10 AND name = 'twice' THEN 810 ELSE after END + n % 3, 0.002), pg_temp.by_method_2(name || n)
         FROM generate_series(1, 13) n, (VALUES ('down', 900), ('up', 1100), ('twice', 900)) v (name, after) ORDER BY n;
         UPDATE benchprobe.experiment SET name = rtrim(id, '0123456789')",
    );
    let fails = |name: &str, night: &i32| {
        let ran = sandbox.run(&format!("report {name}{night} {store} --fail-on step"));
        let is_told = ran.stdout.replace("\n     ", "").contains("its history has a new step");
        ran.exits(is_told.into());
        is_told
    };
    assert_eq!(Vec::from_iter((7..=13).filter(|night| fails("down", night))), [10]);
    assert_eq!(Vec::from_iter((9..=13).filter(|night| fails("twice", night))), [10, 12]);
    assert!(!(9..=11).any(|night| fails("up", &night)));
    server
        .sql("UPDATE benchprobe.run SET tps = 20 WHERE (experiment_id, variant) = ('up3', 'new')");
    assert!(!(3..=6).any(|night| fails("up", &night)), "one slow night is no step");

    server.sql("UPDATE benchprobe.cell SET schedule = 'blocks' WHERE experiment_id = 'down13'");
    sandbox
        .run(&format!("report down {store} --fail-on step"))
        .exits(0)
        .complains("this one has 1");
}

#[test]
fn five_hundred_hostile_statements_stay_text_and_fit_their_formats() {
    let sandbox = Sandbox::new();
    let replay = BUILDERS[BUILDERS.find("CREATE FUNCTION pg_temp.replay").unwrap()..]
        .replace("CREATE FUNCTION", "CREATE OR REPLACE FUNCTION")
        .replace("generate_series(8, 41)", "generate_series(8, 500)")
        .replace(
            "'SELECT * FROM t%s",
            &format!("$h$SELECT {HOSTILE}{}$h$ || ' FROM t%s", " , a".repeat(60)),
        );
    let (server, store) =
        store_with(&sandbox, &format!("{replay} SELECT pg_temp.replay($h${HOSTILE}$h$)"));
    server.sql("CREATE EXTENSION benchprobe_plot CASCADE");
    let report = |format: &str| sandbox.run(&format!("report {store} --format {format}")).exits(0);

    let [html, markdown, junit] = ["html", "markdown", "junit"].map(|format| report(format).stdout);
    assert!(
        html.len() < 1_000_000 && markdown.chars().count() < 65_536,
        "{} {}",
        html.len(),
        markdown.len()
    );
    println!("{} bytes of HTML", html.len());
    assert!(html.contains("FROM t500 ") && markdown.contains("more lines would not fit"));
    let prose = String::from_iter(markdown.lines().filter(|line| !line.starts_with("    ")));
    for text in [&html, &junit, &prose.replace("\\<", "")] {
        assert!(!text.contains("<script") && !text.contains('\u{1b}'), "{text:.3000}");
    }
    assert_eq!(markdown.matches("\n</details>").count(), markdown.matches("\n<details>").count());
    let names = "SELECT count(DISTINCT n) FROM benchprobe.experiment,
                 unnest(xpath('//testcase/@name', benchprobe.report_junit(id)::xml)::text[]) n";
    assert_eq!(server.sql(names), "501");

    let bencher = report("bencher").json();
    let benchmarks = bencher.as_object().unwrap();
    assert_eq!(benchmarks.len(), 2 * 500 - 4, "one fails, one differs, and one is cut short");
    assert!(benchmarks.keys().all(|name| name.len() <= 1024 && name.ends_with(']')));
    let slowed = benchmarks
        .iter()
        .find(|(name, _)| name.contains("orders o JOIN") && name.ends_with("[new]"));
    let speed = ["lower_value", "value", "upper_value"]
        .map(|end| slowed.unwrap().1["relative-speed"][end].as_f64().unwrap());
    assert!(speed.is_sorted() && (speed[1] - 0.29).abs() < 1e-9, "{speed:?}");
}

#[test]
fn the_schema_of_experiments_has_every_key_and_takes_every_file() {
    let sandbox = Sandbox::new();
    let described = sandbox.run("schema experiment").exits(0).json();
    let defs = &described["$defs"];
    for (section, part) in
        [("", &described), ("[[variant]]", &defs["variant"]), ("[[workload]]", &defs["workload"])]
    {
        let refusal = sandbox
            .write("e.toml", format!("{section}\nnam = 1"))
            .run("run e.toml")
            .exits(2)
            .stderr;
        let mut keys =
            Vec::from_iter(refusal.split_once("Keys here: ").unwrap().1.trim().split(", "));
        keys.sort_unstable();
        assert_eq!(Vec::from_iter(part["properties"].as_object().unwrap().keys()), keys);
    }
    let breaches = |text: &str| schema::breaches("experiment", &toml::from_str(text).unwrap());
    for file in std::fs::read_dir(format!("{ROOT}/harness/suites")).unwrap() {
        assert_eq!(breaches(&std::fs::read_to_string(file.unwrap().path()).unwrap()), "");
    }
    assert_eq!(
        breaches("margin = 2\n[[workload]]\nclinets = 4\nprotocol = 'fast'").lines().count(),
        3
    );

    sandbox.run("init").exits(0);
    sandbox.run("init").exits(2).complains("init my.toml");
    sandbox.run("init my.toml").exits(0);
    sandbox.run("run my.toml --dry-run").exits(0);
}

#[test]
fn every_package_has_this_version() {
    let read = |name: &str| std::fs::read_to_string(format!("{ROOT}/{name}")).unwrap();
    let meta: Value = serde_json::from_str(&read("META.json")).unwrap();
    let provided = meta["provides"].as_object().unwrap().values();
    assert!(provided.chain([&meta]).all(|part| part["version"] == env!("CARGO_PKG_VERSION")));
    assert!(
        read("packaging/conda/recipe.yaml")
            .contains(concat!("version: ", env!("CARGO_PKG_VERSION")))
    );
}

#[test]
fn a_terminal_shows_the_interval_and_has_no_colour_if_asked() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT 1");
    let line = "run --script s.sql --control --duration 100ms --rounds 6 --margin 0.001% >report";
    let mut script = Command::new("script");
    script.args(["-qec", &format!("{} {line}", env!("CARGO_BIN_EXE_benchprobe")), "/dev/null"]);
    script.current_dir(sandbox.path("")).env("BENCHPROBE_HOME", sandbox.path("home"));
    let shown = Ran::from(script.env("TERM", "xterm").env("NO_COLOR", "1").output().unwrap())
        .exits(0)
        .stdout;
    let has = |pattern: &str| regex_lite::Regex::new(pattern).unwrap().is_match(&shown);
    assert!(has(r"left; .*\r\ns/1 +[ =o:|]{25} [-+0-9]") && !has(r"\x1b\[[0-9;]*m"), "{shown:?}");
}
