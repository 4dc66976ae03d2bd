//! The shapes of plans, from what auto_explain prints.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex_lite::Regex;
use serde_json::Value;

/// The last plan of each statement, by its text without the constants.
pub fn read(notices: &str) -> IndexMap<String, String> {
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
        let found = super::read(
            &(notice("7", 1, "Tid Scan") + &notice("'x'", 2, "Seq Scan") + " plan:\n{cut"),
        );
        let found: Vec<_> = found.iter().map(|(text, shape)| format!("{text}: {shape}")).collect();
        assert_eq!(found, ["SELECT a1 FROM t WHERE id = ?: Limit (Seq Scan on t)"]);
    }
}
