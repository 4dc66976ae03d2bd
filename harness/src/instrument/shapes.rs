//! The shapes of plans, from what auto_explain prints.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex_lite::Regex;
use serde_json::Value;

pub struct Plan {
    pub shape: String,
    /// The bare names of those that it reads.
    pub tables: Vec<String>,
}

/// By the statement's text without its constants.
pub type Plans = IndexMap<String, Plan>;

/// The last plan of each statement.
pub fn read(notices: &str) -> Plans {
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
        let plan = Plan { shape: shape(&plan["Plan"]) + jit, tables: tables(&plan["Plan"]) };
        Some((text.trim_end_matches(';').chars().take(200).collect(), plan))
    });
    named
        .filter(|(text, _): &(String, _)| {
            !text.contains("pg_catalog.") && !text.contains("from pgbench_branches")
        })
        .collect()
}

fn tables(node: &Value) -> Vec<String> {
    let below = node["Plans"].as_array().into_iter().flatten().flat_map(tables);
    below.chain(node["Relation Name"].as_str().map(str::to_owned)).collect()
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
        let found = super::read(
            &(notice("7", 1, "Tid Scan") + &notice("'x'", 2, "Seq Scan") + " plan:\n{cut"),
        );
        let found: Vec<_> =
            found.iter().map(|(text, plan)| format!("{text}: {}", plan.shape)).collect();
        assert_eq!(found, ["SELECT a1 FROM t WHERE id = ?: Limit (Seq Scan on t)"]);
    }
}
