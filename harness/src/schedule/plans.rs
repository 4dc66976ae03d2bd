//! The plans that a variant really uses, from a short run under auto_explain that is not measured.
//!
//! Plain EXPLAIN would need the statements' parameters, and a generic plan need not be the one used.
//! This needs a superuser and runs the workload once more, so it is only for throwaway clusters.

use std::sync::LazyLock;

use anyhow::Result;
use indexmap::IndexMap;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::session::Setting;
use crate::load::Order;
use crate::load::pgbench::Pgbench;
use crate::spec::file::Protocol;
use crate::spec::workload::Cell;
use crate::target::Target;

const AUTO_EXPLAIN: [&str; 5] = [
    "session_preload_libraries=auto_explain",
    "auto_explain.log_min_duration=0",
    "auto_explain.log_format=json",
    "auto_explain.log_level=notice",
    "client_min_messages=notice",
];
/// A prepared statement may change to its generic plan at the sixth execution.
const PREPARED_ITERATIONS: u32 = 7;
const MOST_PLANS: usize = 50;

pub fn capture(target: &mut Target, setting: Setting) -> Result<Vec<Value>> {
    let Setting { plan, seed, scratch, .. } = setting;
    let cell = Cell { clients: 1, threads: 1, rate: None, ..setting.cell.clone() };
    let awake = target.wake(&cell, None, false)?;
    let iterations = if cell.protocol == Protocol::Prepared { PREPARED_ITERATIONS } else { 1 };
    let endpoint = awake.endpoint.with_settings(&AUTO_EXPLAIN);
    let order = Order { iterations: Some(iterations), ..awake.order(&endpoint, seed) };
    let mut pgbench = Pgbench::launch(plan, &cell, target.variant, order, scratch)?;
    pgbench.wait(plan.patience())?;
    let notices = std::fs::read(pgbench.workspace.file("stderr"))?;
    drop(pgbench);
    target.rest(true)?;
    let shapes = shapes(&String::from_utf8_lossy(&notices)).into_iter().take(MOST_PLANS);
    Ok(shapes.map(|(statement, shape)| json!({"statement": statement, "shape": shape})).collect())
}

/// The last plan of each statement, by its text without the constants.
fn shapes(notices: &str) -> IndexMap<String, String> {
    static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"'(?:[^']|'')*'|-?\$?\b\d+(?:\.\d+)?\b").expect("it is valid")
    });
    let plans = notices.split(" plan:\n").skip(1);
    let plans = plans.filter_map(|text| {
        serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok()
    });
    let named = plans.filter_map(|plan| {
        let text = CONSTANT.replace_all(plan["Query Text"].as_str()?, "?");
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let jit = if plan["JIT"].is_object() { ", with JIT" } else { "" };
        Some((text.trim_end_matches(';').chars().take(200).collect(), shape(&plan["Plan"]) + jit))
    });
    named
        .filter(|(text, _): &(String, _)| {
            !text.contains("pg_catalog.") && !text.contains("from pgbench_branches")
        })
        .collect()
}

fn shape(node: &Value) -> String {
    let part = |word: &str, key: &str| {
        node[key].as_str().map_or(String::new(), |name| format!("{word}{name}"))
    };
    let strategy = node["Strategy"]
        .as_str()
        .filter(|&s| s != "Plain")
        .map_or(String::new(), |s| format!("{s} "));
    let own = strategy
        + &part("", "Node Type")
        + &part(" using ", "Index Name")
        + &part(" on ", "Relation Name");
    match node["Plans"].as_array() {
        Some(children) => {
            format!("{own} ({})", children.iter().map(shape).collect::<Vec<_>>().join(", "))
        }
        None => own,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn constants_and_costs_do_not_make_a_plan_differ() {
        let notice = |id, cost, scan| {
            format!(
                "NOTICE:  duration: 1 ms  plan:\n{{\"Query Text\": \"SELECT a1 FROM t\\n WHERE id = {id};\", \"Plan\": \
                 {{\"Node Type\": \"Limit\", \"Total Cost\": {cost}, \"Plans\": [{{\"Node Type\": \"{scan}\", \"Relation Name\": \"t\"}}]}}}}\n"
            )
        };
        let found = super::shapes(
            &(notice("7", 1, "Tid Scan") + &notice("'x'", 2, "Seq Scan") + " plan:\n{cut"),
        );
        let found: Vec<_> = found.iter().map(|(text, shape)| format!("{text}: {shape}")).collect();
        assert_eq!(found, ["SELECT a1 FROM t WHERE id = ?: Limit (Seq Scan on t)"]);
    }
}
