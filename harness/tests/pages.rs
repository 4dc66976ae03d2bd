//! Charts, and the HTML report.

mod support;

use support::{Ran, Sandbox, Server};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const PGBENCH: &str = include_str!("../../crates/formats/tests/samples/pgbench-16.txt");

#[test]
fn names_stay_text_in_the_page_and_in_its_charts() {
    let sandbox = Sandbox::new();
    let names = ["<script>alert(1)</script>", "_$a^{2$ | \"&amp;\" \\ 'x' é日本", "</svg>"];
    for (name, tps) in names.iter().zip(["1000", "900", "800"]) {
        sandbox.write(
            "out",
            (1..4).map(|n| PGBENCH.replace("1000.5", &format!("{tps}.{n}"))).collect::<String>(),
        );
        let mut import = sandbox.command("import out --name '<b>' --workload '<i>$w$' --variant");
        Ran::from(import.arg(name).output().unwrap()).exits(0);
    }
    let page = sandbox.run("report --format html").exits(0).stdout;
    assert_eq!((page.matches("<svg").count(), page.matches("</svg>").count()), (3, 3), "{page}");
    assert!(
        ["<script", "<b>", "<i>", "src=", "href=\"http"]
            .iter()
            .all(|markup| !page.contains(markup))
    );
    assert!(page.contains("<td>_$a^{2$ | &quot;&amp;amp;&quot; \\ 'x' é日本<td"), "{page}");
    assert!(page.contains("_$a^{2$ | \"&amp;amp;\"") && page.contains("&lt;i&gt;$w$/4</text>"));
}

/// The words of the latency chart, and how many curves it has, for one run with these figures.
fn latency_chart(
    server: &Server,
    id: &str,
    tps: f64,
    left_out: f64,
    buckets: &str,
) -> (String, usize) {
    let design = r#""name": "n", "started_at": "2026-01-01T00:00:00Z", "method": 1, "margin": 0.02, "confidence": 0.95,
        "variants": [{"name": "a", "position": 1}],
        "cells": [{"cell": 1, "workload": "w", "clients": 1, "measure": "throughput", "schedule": "sliced"}]"#;
    let round = format!(
        r#""cell": 1, "round": 1, "runs": [{{"variant": "a", "status": "ok", "tps": {tps},
        "latency_left_out": {left_out}, "bucket_us": {buckets}, "bucket_count": {buckets}}}]"#
    );
    for (seq, kind, fields) in [(1, "experiment", design), (2, "round", &round)] {
        server.sql(&format!(
            r#"SELECT benchprobe.ingest('{{"format": 1, "experiment": "{id}", "seq": {seq}, "kind": "{kind}", {fields}}}')"#
        ));
    }
    let svg = server.sql(&format!("SELECT benchprobe.plot('{id}', 'latency')"));
    let is_curve = |path: &&str| path.contains("clip-path") && path.contains("stroke-width: 1.5");
    let curves =
        svg.split("<path").filter_map(|rest| rest.split('>').next()).filter(is_curve).count();
    (svg, curves)
}

#[test]
fn the_latency_chart_says_what_was_not_timed_and_draws_no_curve_of_the_lucky_few() {
    let server = Server::start();
    server.sql("CREATE EXTENSION benchprobe_plot CASCADE");
    for (id, tps, left_out, buckets, words, expected) in [
        ("most", 33.4, 0.97, "[15000, 19000]", "mean 29.9 ms; 97% not timed", 0),
        ("all", 5.0, 1.0, "[]", "mean 200 ms; 100% not timed", 0),
        ("stalls", 100.0, 0.02, "[100, 200]", "mean 10 ms; 2% not timed", 1),
    ] {
        let (svg, curves) = latency_chart(&server, id, tps, left_out, buckets);
        assert!(svg.contains(words) && curves == expected, "{curves} curves in {svg}");
    }
}

#[test]
fn each_kind_is_drawn_and_without_the_companion_the_page_says_what_to_install() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe");
    let page = sandbox
        .run(&format!("import {STORED}/0.1.0 --store '{}' --format html", server.dsn("postgres")))
        .exits(0)
        .stdout;
    assert!(
        page.contains("<table>") && page.contains("python3-matplotlib") && !page.contains("<svg"),
        "{page}"
    );

    server.sql("CREATE EXTENSION benchprobe_plot CASCADE");
    let drawn = server.sql(
        "SELECT string_agg(DISTINCT kind, ' ' ORDER BY kind)
         FROM benchprobe.experiment, unnest('{forest,clients,relative,memory,latency,timeline,causes}'::text[]) AS kind
         WHERE xml_is_well_formed_document(benchprobe.plot(id, kind))",
    );
    assert_eq!(drawn, "causes clients forest latency memory relative timeline");
    let threads = "SELECT benchprobe.plot('paired') IS NULL; SELECT count(*) FROM pg_ls_dir('/proc/self/task')";
    assert_eq!(server.sql(threads).lines().last(), Some("1"));
    let refusal = server
        .client("psql")
        .args(["-Xc", "SELECT benchprobe.plot('paired', 'pie')"])
        .output()
        .unwrap();
    Ran::from(refusal).exits(1).complains("The kinds are");
}
