//! Bisections of a small history. Its changes are so large that no noise hides them.

mod support;

use nix::sys::signal::Signal;
use serde_json::json;
use support::{Sandbox, await_that, column};

#[test]
fn a_bisection_skips_what_does_not_build_survives_a_kill_and_names_the_commit() {
    let sandbox = Sandbox::with_source();
    let costs = ["2", "broken", "3", "30000"];
    let commits = costs.map(|cost| sandbox.set_cost(cost).commit(&format!("Cost <b>{cost}")));
    let harness = sandbox
        .start("bisect --git repo --good first --bad HEAD --script s.sql --layouts 1 --margin 90%");
    await_that("a second step", || sandbox.read("stderr").contains("narrow:"));
    harness.end(Signal::SIGKILL);
    await_that("no process left", || sandbox.processes().is_empty());

    let report = sandbox.run("resume --format json --fail-on slower").exits(1).json();
    let found = &report["bisections"];
    let fields = ["status", "before", "after", "verdict"].map(|field| column(found, field));
    assert_eq!(json!(fields), json!([["found"], [commits[2]], [commits[3]], ["slower"]]));
    assert!(found[0]["high"].as_f64().unwrap() < 1.0);
    let steps = report["bisection_steps"].as_array().unwrap();
    assert_eq!(steps.iter().filter(|step| step["purpose"] == "ends").count(), 1);
    assert_eq!([&steps[1]["after"], &steps[1]["verdict"]], [&commits[1], "not_tested"]);
    assert!(sandbox.run("report").exits(0).stdout.contains("it does not build: executor/cost.c:3"));
    assert!(sandbox.run("report --format html").exits(0).stdout.contains("Cost &lt;b&gt;30000"));
    assert_eq!(column(&sandbox.run("list --format json").exits(0).json(), "name"), ["s"]);
}

#[test]
fn a_leak_is_bisected_over_the_values_of_a_setting() {
    let sandbox = Sandbox::new();
    let script =
        "SELECT set_config('app.v' || (random() * 1e15)::bigint, repeat('x', 20000), false)
                  WHERE current_setting('app.n')::int > 2";
    let ran = sandbox.write("s.sql", script).run("bisect leak --script s.sql --set app.n=1,2,3 --iterations 3000 --fail-on leak --format json");
    let found = &ran.exits(1).json()["bisections"];
    let fields = ["status", "before", "after", "verdict"].map(|field| column(found, field));
    assert_eq!(json!(fields), json!([["found"], ["app.n=2"], ["app.n=3"], ["leaks_more"]]));
}

#[test]
fn what_cannot_be_bisected_is_refused_before_anything_is_built() {
    let sandbox = Sandbox::with_source();
    sandbox.commit("One way");
    sandbox.git("tag other");
    sandbox.git("checkout -q first");
    sandbox.commit("Another way");
    for (flags, words) in [
        ("", "needs candidates"),
        ("--git repo --good other --bad HEAD", "git merge-base"),
        ("--git repo --good HEAD --bad HEAD", "the same commit"),
        ("--git repo --good first --bad HEAD --set jit=on,off", "one value"),
        ("--git repo --good first --bad HEAD --clients 1,2", "follows one cell"),
    ] {
        sandbox.run(&format!("bisect --script s.sql {flags}")).exits(2).complains(words);
    }
    assert!(!sandbox.path("home/builds").exists() && sandbox.journals().is_empty());
}
