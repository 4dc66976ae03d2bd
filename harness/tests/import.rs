//! Importing saved output, and experiments' own files.

mod support;

use std::io::Write;

use serde_json::json;
use support::{Ran, Sandbox, Server, column};

const PGBENCH: &str = include_str!("../../crates/formats/tests/samples/pgbench-16.txt");
const SYSBENCH: &str = include_str!("../../crates/formats/tests/samples/sysbench-1.1.txt");

fn output(tps: f64) -> String {
    PGBENCH.replace("1000.500250", &format!("{tps:.6}"))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(bytes).and_then(|()| packer.finish()).unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn a_tree_gives_verdicts_and_a_step_and_importing_it_again_changes_nothing() {
    let sandbox = Sandbox::new();
    for (place, kernel) in ["3.4", "3.9", "3.10-rc1", "3.10", "3.11", "4.0"].into_iter().enumerate()
    {
        for run in 0..3 {
            let text = output(
                if place < 3 { 1000.0 } else { 900.0 } + f64::from(run) + place as f64 / 10.0,
            );
            let path = format!("tree/{kernel}/{run}/rw-4.log");
            match run {
                0 => sandbox.write(&path, text),
                1 => sandbox.write(&path, utf16(&text)),
                _ => sandbox.write(&(path + ".gz"), gzip(text.as_bytes())),
            };
        }
    }
    sandbox.write("tree/notes.txt", "").write("tree/4.0/0/empty-4.log", "no run");
    let line = "import tree --layout '{variant}/{run}/{workload}-{clients}.log'";
    assert!(
        sandbox
            .run(&format!("{line} --dry-run"))
            .exits(0)
            .stdout
            .contains("variant 3.10, rw, scale 10, clients 4")
    );
    assert!(sandbox.journals().is_empty());

    let import = |flags: &str| sandbox.run(&format!("{line} --format json {flags}"));
    let report = import("")
        .exits(0)
        .complains("notes.txt: its path")
        .complains("empty-4.log: it has no output")
        .json();
    assert_eq!(
        column(&report["comparisons"], "verdict"),
        ["equivalent", "equivalent", "slower", "slower", "slower"]
    );
    assert_eq!(
        (column(&report["steps"], "before"), column(&report["steps"], "after")),
        (vec![json!("3.10-rc1")], vec![json!("3.10")])
    );
    let stored = std::fs::read(&sandbox.journals()[0]).unwrap();
    assert_eq!(import("--fail-on slower").exits(1).json(), report);
    assert_eq!(import("--name tree").exits(0).json(), report);
    assert_eq!(
        Vec::from_iter(sandbox.journals().iter().map(|path| std::fs::read(path).unwrap())),
        [stored]
    );

    sandbox.write("tree/4.0/3/rw-8.log", output(5.0));
    import("").exits(2).complains("rw-8.log:1: its label says clients 8, but it says 4");
}

#[test]
fn a_name_collects_variants_and_the_two_tools_are_never_compared() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a", [output(10.0), output(1000.0), output(1001.0)].concat())
        .write("b", SYSBENCH);
    sandbox.run("import a --name E --variant old --workload w --drop-warmup").exits(0);
    let mut piped = sandbox.command("import - --name E --variant new --workload w --format json");
    let report =
        Ran::from(piped.stdin(std::fs::File::open(sandbox.path("b")).unwrap()).output().unwrap())
            .exits(0)
            .json();
    assert_eq!(column(&report["runs"], "tps"), [json!(1000), json!(1001), json!(90.75)]);
    assert_eq!(column(&report["comparisons"], "verdict"), ["not_tested", "not_tested"]);
}

#[test]
fn headings_name_variants_and_an_aborted_run_is_kept_but_never_passes() {
    let sandbox = Sandbox::new();
    let aborted =
        output(1003.0) + "pgbench: fatal: Run was aborted; the above results are incomplete.\n";
    let runs = |tps: f64| [output(tps), output(tps + 1.0), output(tps + 2.0)].concat();
    let loading = "100000 of 5000000 tuples (2%) done\n".repeat(50);
    sandbox.write(
        "all.md",
        format!(
            "## Instance: a\n{}\n## Instance: b\n{loading}{}{aborted}",
            runs(1000.0),
            runs(1000.5)
        ),
    );
    let report = sandbox.run("import all.md --format json").exits(0).json();
    assert_eq!(
        (column(&report["variants"], "name"), &report["runs"][6]["status"]),
        (vec![json!("a"), json!("b")], &json!("failed"))
    );
    sandbox.run("report all --fail-on not_tested").exits(1);
    let listing = format!("Version: 1\nVersion: 2\n{}", runs(1000.0));
    let preview = sandbox
        .write("one.txt", listing)
        .run("import one.txt --dry-run --format json")
        .exits(0)
        .json();
    assert_eq!(preview["warnings"], json!([]));
    sandbox.run("import all.md --heading 'Host {variant}'").exits(2).complains("no heading");
}

#[test]
fn no_heading_gives_its_runs_to_the_one_before() {
    let sandbox = Sandbox::new();
    let variants = |first: &str, second: &str, flags: &str| {
        sandbox.write("n.md", format!("{first}\n{}{second}\n{}", output(1000.0), output(500.0)));
        sandbox.run(&format!("import n.md --dry-run --format json {flags}"))
    };
    let loading =
        "sysbench 1.0.20\nInitializing worker threads...\n".to_owned() + &"Inserting\n".repeat(300);
    for (first, second, flags, name) in [
        ("## a", "## feature/lock", "--heading '## {variant}'", "feature/lock"),
        ("Branch: a", "Branch: feature/lock", "", "feature/lock"),
        ("## a", "## sysbench 1.0.20", "--heading '## {variant}'", "sysbench 1.0.20"),
        ("## a", &format!("## b\n{loading}"), "--heading '## {variant}'", "b"),
        ("## On a", "## Run 2", "--heading '## On {variant}'", "a"),
    ] {
        let preview = variants(first, second, flags).exits(0).json();
        assert_eq!(column(&preview["runs"], "variant"), ["a", name]);
    }
    variants("## On a", "## With b", "--heading '## On {variant}'").exits(2).complains("With b");
}

#[test]
fn what_an_earlier_release_stored_is_not_counted_again() {
    let sandbox = Sandbox::new();
    let killed = "pgbench (16.2)\nprogress: 1.0 s, 9.0 tps, lat 444.4 ms stddev 1\n";
    sandbox.write("a.txt", format!("## x/y\n{PGBENCH}{killed}"));
    let runs = |flags: &str| {
        let report = sandbox.run(&format!("import a.txt --format json {flags}")).exits(0).json();
        report["runs"].as_array().unwrap().len()
    };
    assert_eq!(runs("--name a"), 2);
    // Rewrite it as 0.1.0 would have written it.
    let path = &sandbox.journals()[0];
    let lines = std::fs::read_to_string(path).unwrap();
    let lines = lines.lines().map(|line| {
        let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
        for run in record.get_mut("runs").and_then(|runs| runs.as_array_mut()).into_iter().flatten()
        {
            let run = run.as_object_mut().unwrap();
            run.remove("claim");
            if let Some(key) = run.remove("former_key") {
                (run["import_key"], run["tps"]) = (key, json!(null));
            }
        }
        format!("{record}\n")
    });
    std::fs::write(path, String::from_iter(lines)).unwrap();
    assert_eq!(runs("--name a"), 2);
    sandbox
        .run("import a.txt --name a --heading '## {variant}'")
        .exits(2)
        .complains("another --name");
    assert_eq!((runs(""), sandbox.journals().len()), (2, 2));
}

#[test]
fn pidstat_gives_a_leak_in_bytes_a_second_with_a_warning() {
    let sandbox = Sandbox::new();
    let log = |allocated: u32| {
        let rows = (0..200).map(|n| {
            let (vsz, rss) = (400_000 + allocated * n, 90_000 + 1000 * n);
            format!("{} 0 42 0.00 0.00 {vsz} {rss} 0.1 postgres\n", 1_767_000_000 + 2 * n)
        });
        "# Time UID PID minflt/s majflt/s VSZ RSS %MEM Command\n".to_owned()
            + &String::from_iter(rows)
    };
    sandbox.write("p.log", log(1000)).write("buffers.log", log(0));
    let touched = sandbox.run("import buffers.log --format json").exits(0).json();
    assert_eq!(column(&touched["leaks"], "verdict"), ["inconclusive"]);
    let report = sandbox.run("import p.log --fail-on leak --format json").exits(1).json();
    assert_eq!(
        (&report["leaks"][0]["bytes_per_second"], column(&report["warnings"], "code")),
        (&json!(512_000), vec![json!("plain_rss")])
    );
}

#[test]
fn an_experiments_file_travels_however_it_was_saved() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    let report = here.write("a.txt", PGBENCH).run("import a.txt --format json").exits(0).json();
    let text = std::fs::read_to_string(&here.journals()[0]).unwrap();
    there.write("mail.gz", gzip(&utf16(&text))).write("copy.jsonl", &text);
    for file in ["mail.gz", "copy.jsonl"] {
        assert_eq!(there.run(&format!("import {file} --format json")).exits(0).json(), report);
    }
    assert_eq!(there.journals().len(), 1);
    there
        .write("new.jsonl", text.replace("\"format\":1", "\"format\":2"))
        .run("import new.jsonl")
        .exits(2)
        .complains("newer benchprobe");
}

#[test]
fn what_is_past_a_limit_or_is_no_output_is_refused() {
    let sandbox = Sandbox::new();
    let block = gzip(format!("{}\n", " ".repeat(1023)).repeat(1024).as_bytes());
    sandbox
        .write("bomb.gz", block.repeat(2000))
        .write("long", vec![b'x'; 2 << 20])
        .write("cut.gz", &gzip(PGBENCH.as_bytes())[..99]);
    for (file, words) in [
        ("bomb.gz", "200 times its size"),
        ("long", "limit of 1 MB"),
        ("cut.gz", "cut off"),
        ("absent", "check the path"),
    ] {
        sandbox.run(&format!("import {file}")).exits(2).complains(words);
    }
    assert!(sandbox.journals().is_empty());
}

#[test]
fn real_pgbench_output_and_its_logs_agree() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    sandbox.write("logs/s.sql", "SELECT 1;");
    let mut pgbench = server.client("pgbench");
    pgbench.args(["-n", "-c4", "-j2", "-t500", "-fs.sql", "-l"]).current_dir(sandbox.path("logs"));
    sandbox.write("logs/summary.txt", Ran::from(pgbench.output().unwrap()).exits(0).stdout);
    let report = sandbox.run("import logs --format json").exits(0).json();
    assert_eq!(
        (column(&report["runs"], "transactions"), column(&report["runs"], "clients")),
        (vec![json!(2000); 2], vec![json!(4); 2])
    );
}

#[test]
fn what_came_before_is_the_baseline_and_a_guess_is_told() {
    let sandbox = Sandbox::new();
    let runs = |tps: f64| [0.0, 1.0, 2.0].map(|more| output(tps + more)).concat();
    sandbox.write("t/after/r.txt", runs(800.0)).write("t/before/r.txt", runs(1000.0));
    sandbox.run("import t --fail-on slower").exits(1);
    sandbox.write("u/ext4/r.txt", runs(800.0)).write("u/xfs/r.txt", runs(1000.0));
    assert!(sandbox.run("import u --dry-run").exits(0).stdout.contains("only for being first"));
}

#[test]
fn stored_warmups_cannot_be_dropped_and_no_added_run_is_lost() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    sandbox.write("a.txt", [900.0, 1000.0, 1001.0].map(output).concat());
    sandbox.run("import a.txt --name n").exits(0);
    sandbox.run("import a.txt --name n --drop-warmup").exits(2).complains("warm-up runs already");

    other.write("n.jsonl", std::fs::read(&sandbox.journals()[0]).unwrap());
    other.run("import n.jsonl").exits(0);
    other.write("b.txt", output(5.0)).run("import b.txt --name n").exits(0);
    sandbox.write("c.txt", output(7.0)).run("import c.txt --name n").exits(0);
    sandbox.write("n.jsonl", std::fs::read(&other.journals()[0]).unwrap());
    sandbox.run("import n.jsonl").exits(2).complains("went on in two ways");
}

#[test]
fn the_gate_fails_on_the_findings_that_it_names_and_on_no_other() {
    let sandbox = Sandbox::new();
    let runs = |tps: f64| [0.0, 1.0, 2.0].map(|more| output(tps + more)).concat();
    sandbox.write("t/old/r.txt", runs(800.0)).write("t/new/r.txt", runs(1000.0));
    sandbox.run("import t --fail-on slower,inconclusive,not_tested").exits(0);
    for (findings, code) in
        [("inconclusive,not_tested", 0), ("leak,slower,not_tested", 1), ("leak", 3)]
    {
        let ran = sandbox.run(&format!("report --baseline new --fail-on {findings}")).exits(code);
        assert!(ran.stdout.starts_with("FAIL "), "{}", ran.stdout);
    }
}
