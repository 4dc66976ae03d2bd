//! Verdicts on tail latency and peak memory.

mod support;

use support::{Sandbox, column};

#[test]
fn a_sort_that_stays_in_memory_is_worse_and_a_few_transactions_have_no_p99() {
    let sandbox = Sandbox::new();
    sandbox
        .write("sort.sql", "SELECT g FROM generate_series(1, 150000) g ORDER BY -g OFFSET 149999;");
    let ran = sandbox.run(
        "run --script sort.sql --set work_mem=256kB,256MB --judge throughput,p99,memory --rounds 6 --duration 100ms --fail-on slower --format json",
    );
    let report = ran.exits(1).json();
    let metrics = &report["metric_comparisons"];
    assert_eq!(column(metrics, "metric"), ["p99", "peak_memory"]);
    assert_eq!(column(metrics, "verdict"), ["not_tested", "worse"], "{metrics}");
    // On a busy machine, no transaction may begin inside so short a run.
    let reason = metrics[0]["reason"].as_str().unwrap();
    assert!(reason.contains("a p99 needs 500") || reason.contains("no run has"), "{reason}");
    let figure = |name: &str| metrics[1][name].as_f64().unwrap();
    assert!(figure("value") - figure("baseline_value") > 8e6 && figure("high") < 1.0, "{metrics}");
    assert_eq!(column(&report["cells"], "schedule"), ["blocks"]);
    for format in ["text", "markdown", "html"] {
        let page = sandbox.run(&format!("report --format {format}")).exits(0).stdout.clone();
        assert!(page.contains("peak memory is") && page.contains("WORSE"), "{page}");
    }
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("one.sql", "SELECT 1;");
    for (flags, complaint) in [
        ("--judge p99", "give a second one"),
        ("--judge p50 --set jit=on,off", "p99, memory"),
        ("--judge p99 --set jit=on,off --schedule sliced", "whole runs"),
        ("--judge memory --set jit=on,off --connect", "may end before"),
        ("--judge memory --set jit=on,off --dsn host=/absent", "servers that benchprobe starts"),
    ] {
        sandbox.run(&format!("run --script one.sql {flags}")).exits(2).complains(complaint);
    }
}
