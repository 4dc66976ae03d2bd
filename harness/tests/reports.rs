//! The reports of stored experiments of every kind, to the letter. After a change that is meant, run
//! this with `INSTA_UPDATE=always`, and read the difference in `snapshots/`.

mod support;

use std::fmt::Write;

use serde_json::Value;
use support::{Sandbox, Server, schema};

const BUILDERS: &str = include_str!("../../sql/support/experiment.sql");
const KINDS: &str = include_str!("support/kinds.sql");
const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/0.1.0");

/// The last digits of a sum depend on the order of its terms.
fn rounded(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let number = number.as_f64().unwrap();
            let number = if number.abs() < 1e-9 { 0.0 } else { number };
            *value = format!("{number:.8e}").parse::<f64>().unwrap().into();
        }
        Value::Array(items) => items.iter_mut().for_each(rounded),
        Value::Object(fields) => fields.values_mut().for_each(rounded),
        _ => {}
    }
    if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
        *value = (whole as i64).into();
    }
}

/// A line for each row, with only the first few runs.
fn json_lines(report: &str) -> String {
    let mut report: Value = serde_json::from_str(report).unwrap();
    rounded(&mut report);
    let mut lines = String::new();
    for (key, value) in report.as_object().unwrap().iter().filter(|(key, _)| *key != "id") {
        let Some(rows) = value.as_array() else {
            writeln!(lines, "{key}: {value}").unwrap();
            continue;
        };
        writeln!(lines, "{key}: {} rows", rows.len()).unwrap();
        let shown = if key == "runs" { 4 } else { rows.len() };
        rows.iter().take(shown).for_each(|row| writeln!(lines, "  {row}").unwrap());
    }
    lines
}

fn junit_has_the_findings(server: &Server, arguments: &str, report: &Value) {
    let found = |path: &str| {
        let all = format!("xpath('{path}', benchprobe.report_junit({arguments})::xml)::text[]");
        server.sql(&format!("SELECT unnest({all})"))
    };
    let (failures, errors) = (found("//failure/@type"), found("//error/@type"));
    let counts =
        [&failures, &errors, &found("//testcase/@time")].map(|all| all.lines().count().to_string());
    assert_eq!(
        ["failures", "errors", "tests"].map(|name| found(&format!("//testsuite/@{name}"))),
        counts
    );
    assert_eq!(errors.is_empty(), report["status"] == "done", "{arguments}");
    let is_green =
        [&failures, &errors, &found("//skipped/@message")].iter().all(|all| all.is_empty());
    let word = report["headline"].as_str().unwrap();
    assert!(!is_green || word.starts_with("PASS"), "{arguments}");
    let findings = report["findings"].as_array().unwrap();
    assert!(failures.lines().all(|word| findings.contains(&word.into())), "{arguments}");
    for finding in findings.iter().filter(|_| errors.is_empty() && report["until"] == "decided") {
        assert!(failures.lines().any(|word| finding == word), "{arguments}: {finding}");
    }
}

#[test]
fn every_kind_of_experiment_has_its_reports() {
    let (sandbox, server) = (Sandbox::new(), Server::start());
    server.sql("CREATE EXTENSION benchprobe; ALTER DATABASE postgres SET timezone = 'UTC'");
    sandbox.write("kinds.sql", [BUILDERS, KINDS].concat());
    server.run_file(&sandbox, "kinds.sql");
    server.sql("UPDATE benchprobe.experiment SET name = 'made-up ' || name");
    sandbox.run(&format!("import {RELEASED} --store '{}'", server.dsn("postgres"))).exits(0);

    let names = server.sql("SELECT DISTINCT name FROM benchprobe.experiment");
    let as_stored = names.lines().map(|name| (name.to_owned(), format!("'{name}'")));
    let swapped = ("another baseline".to_owned(), "'made-up queries', 'new'".to_owned());
    for (name, arguments) in as_stored.chain([swapped]) {
        let report = |function| server.sql(&format!("SELECT benchprobe.{function}({arguments})"));
        let json = report("report_json");
        let all = [report("report"), report("report_markdown"), json_lines(&json)];
        let json: Value = serde_json::from_str(&json).unwrap();
        assert_eq!(schema::breaches("report", &json), "", "{name}");
        junit_has_the_findings(&server, &arguments, &json);
        insta::assert_snapshot!(name.replace(' ', "-"), all.join("\n\n========\n\n"), &arguments);
    }
}
