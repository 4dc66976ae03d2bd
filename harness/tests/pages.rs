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
