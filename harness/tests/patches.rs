//! Builds from git, their layouts, profiles, and the stacks of leaks.

mod support;

use std::process::Command;

use serde_json::json;
use support::source::COST;
use support::{Ran, Sandbox, Server, column};

fn with_patch(cost: &str) -> Sandbox {
    let sandbox = Sandbox::with_source();
    sandbox.write("more.patch", sandbox.set_cost(cost).git("diff"));
    sandbox.git("checkout -q .");
    sandbox
}

fn builds(sandbox: &Sandbox) -> usize {
    sandbox.run("clean --dry-run").exits(0).stdout.matches("(a build of").count()
}

fn can_link() -> bool {
    ["ld.lld", "ld.mold"].iter().any(|linker| which::which(linker).is_ok())
}

#[test]
fn a_patch_is_built_once_in_several_layouts_and_the_checkout_stays_as_it_is() {
    let sandbox = with_patch("20000");
    // As a mail program saves it.
    sandbox.write(
        "more.patch",
        format!("\u{feff}Subject: more\n\n{}", sandbox.read("more.patch")).replace('\n', "\r\n"),
    );
    sandbox.write("repo/mine.txt", "").set_cost("not committed");
    let before = sandbox.git("status --porcelain --ignored");
    let line = "run --git repo/src --patch more.patch --script s.sql --format json --layouts 6 --margin 30%";
    assert!(
        sandbox
            .run(&format!("{line} --dry-run"))
            .exits(0)
            .stdout
            .contains("HEAD+more, once that is built")
    );
    assert_eq!(builds(&sandbox), 0);
    if !can_link() {
        sandbox.run(line).exits(2).complains("apt install lld");
        return;
    }
    let report =
        sandbox.run(&format!("{line} --out out")).exits(0).complains("is not built").json();
    assert_eq!(column(&report["variants"], "name"), ["HEAD", "HEAD+more"]);
    assert_eq!(column(&report["comparisons"], "verdict"), ["slower"]);
    assert_eq!(support::known_differences(&report), ["source"]);
    assert_eq!((sandbox.git("status --porcelain --ignored"), builds(&sandbox)), (before, 2));
    let layout = |variant: &str, round| {
        let folder =
            std::fs::read_dir(sandbox.path(&format!("out/logs/{variant}"))).unwrap().flatten();
        let log = folder
            .map(|file| file.path())
            .find(|path| path.to_str().unwrap().ends_with(&format!("round{round}.log")));
        std::fs::read_to_string(log.unwrap()).unwrap().split(' ').next().unwrap().to_owned()
    };
    assert!(layout("1-HEAD", 1).starts_with("postgres-"));
    assert_eq!(layout("1-HEAD", 1), layout("2-HEAD_more", 1));
    assert_ne!(layout("1-HEAD", 1), layout("1-HEAD", 2));

    // Its file and its record both name the commit, wherever the branch has gone.
    sandbox.commit("Break it");
    assert!(
        !sandbox.run("run out/experiment.toml --rounds 1").exits(0).stderr.contains("building")
    );
    sandbox.run("clean --yes").exits(0);
    assert_eq!(builds(&sandbox), 0);
    sandbox
        .run(&format!("resume {} --budget 6min", report["id"].as_str().unwrap()))
        .exits(0)
        .complains("building");
}

#[test]
fn what_cannot_be_built_says_why_and_leaves_nothing() {
    let sandbox = with_patch("missing");
    sandbox
        .write("stale.patch", sandbox.read("more.patch").replace("return 1", "return 7"))
        .write("empty.patch", "");
    sandbox.write("other.patch", sandbox.read("more.patch").replace("cost.c", "gone.c"));
    for (flags, words) in [
        (
            "--git repo --patch stale.patch",
            "hunk #1 of src/backend/executor/cost.c does not fit at line 1",
        ),
        ("--git repo --patch other.patch --dry-run", "there is no src/backend/executor/gone.c"),
        ("--git repo --patch empty.patch", "changes no file"),
        ("--git repo --rev=--output=x", "has no revision"),
        ("--git repo --configure=--prefix=/usr", "places its builds itself"),
        ("--git repo --setup absent.sql", "cannot read absent.sql"),
        ("--git . ", "as a git repository"),
        ("--layouts 20", "must come from --git"),
        ("--profile --dry-run", "give two or more"),
    ] {
        sandbox.run(&format!("run --script s.sql {flags}")).exits(2).complains(words);
    }
    assert_eq!(builds(&sandbox), 0);
    let failed = sandbox.run("run --script s.sql --git repo --patch more.patch").exits(2);
    failed
        .complains("HEAD+more does not build")
        .complains("executor/cost.c:3")
        .complains("missing");
    assert_eq!((builds(&sandbox), sandbox.journals().len()), (1, 0));
}

#[test]
fn data_is_shared_unless_the_patch_may_change_what_is_stored() {
    let sandbox = with_patch("2");
    sandbox.write("repo/src/include/catalog/pg_proc.dat", "new").git("add -A");
    sandbox.write("catalog.patch", sandbox.git("diff HEAD"));
    assert!(!sandbox.read("catalog.patch").contains(&COST[5..]));
    for (patch, loads) in [("more", 1), ("catalog", 2)] {
        sandbox.write("setup.sql", format!("\\! echo >>{}", sandbox.path(patch).display()));
        let flags = "--script s.sql --setup setup.sql --rounds 1 --layouts 1";
        sandbox.run(&format!("run --git repo --patch {patch}.patch {flags}")).exits(0);
        assert_eq!(sandbox.read(patch).len(), loads, "{patch}");
    }
}

#[test]
fn a_profile_comes_after_the_timed_rounds_and_is_drawn_without_scripts() {
    let sandbox = Sandbox::new();
    sandbox.write("s.sql", "SELECT min(g) FROM generate_series(1, :n) AS g");
    let ran =
        sandbox.run("run --script s.sql -D n=1,5000 --profile --rounds 4 --format json --out out");
    if ran.code == Some(2) {
        // This machine has no perf, or lets nobody use it.
        ran.complains("--profile").complains("perf");
        return;
    }
    let report = ran.exits(0).json();
    assert_eq!(report["runs"].as_array().unwrap().len(), 8);
    assert_eq!(report["functions"][0]["rank"], 1);
    assert!(report["functions"][0]["change_us"].as_f64().unwrap() > 0.0);
    let (journal, page) = (sandbox.read("out/experiment.jsonl"), sandbox.read("out/report.html"));
    assert!(journal.rfind(r#""kind":"round""#) < journal.find(r#""kind":"profile""#));
    assert!(page.contains("<rect class=\"h h4\"") && !page.contains("<script"));
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_leak_outside_memory_contexts_names_its_function_even_if_the_backend_is_slow_to_exit() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "leaky.c",
        "#include \"postgres.h\"\n#include \"fmgr.h\"\nPG_MODULE_MAGIC;\nPG_FUNCTION_INFO_V1(lose);
        static void linger(void) { pg_usleep(500000); }
        void _PG_init(void) { atexit(linger); }
        Datum lose(PG_FUNCTION_ARGS) { memset(malloc(2000), 1, 2000); PG_RETURN_VOID(); }",
    );
    let headers =
        Ran::from(Command::new(Server::pg_config()).arg("--includedir-server").output().unwrap())
            .stdout;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-I", headers.trim(), "leaky.c", "-o", "leaky.so"])
        .current_dir(sandbox.path(""));
    Ran::from(cc.output().unwrap()).exits(0);
    let module = sandbox.path("leaky.so");
    sandbox.write(
        "setup.sql",
        format!("CREATE FUNCTION lose() RETURNS void LANGUAGE c AS '{}'", module.display()),
    );
    let report = sandbox
        .write("s.sql", "SELECT lose()")
        .run("run leak --script s.sql --setup setup.sql --format json")
        .exits(0)
        .json();
    let (leak, warnings) = (&report["leaks"][0], column(&report["warnings"], "message"));
    assert_eq!(leak["verdict"], "leak");
    if Command::new("true")
        .env("LD_PRELOAD", "libjemalloc.so.2")
        .output()
        .unwrap()
        .stderr
        .is_empty()
    {
        assert_eq!(
            [&leak["library"], &leak["stack"][0]],
            [&json!("leaky.so"), &json!("lose")],
            "{warnings:?}"
        );
    } else {
        assert!(leak["stack"].is_null());
    }
}
