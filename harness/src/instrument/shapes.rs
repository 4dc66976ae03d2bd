//! The shapes of plans: a node a line, with its children two spaces further in, and with no costs
//! and no values. 0.1.0 stored a shape as one line, with the children in brackets.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex_lite::Regex;
use serde_json::Value;

const LONGEST_NAME: usize = 200;

pub struct Plan {
    pub shape: String,
    /// The bare names of those that it reads.
    pub tables: Vec<String>,
}

impl Plan {
    /// From what `EXPLAIN (FORMAT JSON)` returns.
    pub fn explained(json: &str) -> Option<Self> {
        let explained = &serde_json::from_str::<Value>(json).ok()?[0];
        let (top, mut lines) = (explained.get("Plan")?, Vec::new());
        draw(top, 0, &mut lines);
        lines.extend(explained["JIT"].is_object().then(|| "JIT".to_owned()));
        Some(Self { shape: lines.join("\n"), tables: tables(top) })
    }
}

/// By the statement's [`name`].
pub type Plans = IndexMap<String, Plan>;

/// A statement's text on one line, without its constants. A long one loses its middle.
pub fn name(sql: &str) -> String {
    static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"'(?:[^']|'')*'|-?\$?\b\d+(?:\.\d+)?(?:e[-+]?\d+)?\b").expect("it is valid")
    });
    let text = CONSTANT.replace_all(sql, "?").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut letters = Vec::from_iter(text.chars());
    if letters.len() > LONGEST_NAME {
        letters.splice(LONGEST_NAME / 2..letters.len() - LONGEST_NAME / 2, " ... ".chars());
    }
    String::from_iter(letters)
}

fn tables(node: &Value) -> Vec<String> {
    let below = node["Plans"].as_array().into_iter().flatten().flat_map(tables);
    below.chain(node["Relation Name"].as_str().map(str::to_owned)).collect()
}

fn draw(node: &Value, depth: usize, lines: &mut Vec<String>) {
    lines.push("  ".repeat(depth) + &label(node).replace(char::is_control, " "));
    node["Plans"].as_array().into_iter().flatten().for_each(|child| draw(child, depth + 1, lines));
}

/// In the words of EXPLAIN's text format. Aliases are left out, since releases number them differently.
fn label(node: &Value) -> String {
    let text = |key: &str| node[key].as_str().unwrap_or_default();
    let kind = match (text("Node Type"), text("Strategy"), text("Join Type")) {
        ("ModifyTable", ..) => text("Operation").to_owned(),
        ("Aggregate", "Sorted", _) => "GroupAggregate".to_owned(),
        ("Aggregate", "Mixed", _) => "MixedAggregate".to_owned(),
        (kind, "Hashed", _) => format!("Hash{kind}"),
        (kind, _, "" | "Inner") => kind.to_owned(),
        (kind, _, join) => format!("{} {join} Join", kind.trim_end_matches(" Join")),
    };
    let mut words = Vec::new();
    words.extend(["InitPlan", "SubPlan"].into_iter().find(|&is| is == text("Parent Relationship")));
    words.extend((node["Parallel Aware"] == true).then_some("Parallel"));
    words.extend(Some(text("Partial Mode")).filter(|mode| !["", "Simple"].contains(mode)));
    words.push(&kind);
    words.extend((text("Scan Direction") == "Backward").then_some("Backward"));
    for (word, key) in [("using", "Index Name"), ("on", "Relation Name"), ("on", "Function Name")] {
        words.extend(node[key].as_str().into_iter().flat_map(|name| [word, name]));
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_has_no_constants_and_keeps_its_end() {
        let name = super::name("SELECT a1 FROM t\n WHERE id IN (-7, 1.5e-3, $1, 'it''s')");
        assert_eq!(name, "SELECT a1 FROM t WHERE id IN (?, ?, ?, ?)");
        let long = super::name(&format!("SELECT {} WHERE last", "é, ".repeat(200)));
        assert!(long.chars().count() < 210 && long.ends_with("WHERE last"));
    }

    #[test]
    fn a_plan_is_a_tree_without_values() {
        let json = r#"[{"Plan": {"Node Type": "Aggregate", "Strategy": "Hashed", "Plans": [
            {"Node Type": "Hash Join", "Join Type": "Left", "Plans": [
                {"Node Type": "Seq Scan", "Parallel Aware": true, "Relation Name": "a\nb", "Filter": "(x = 'secret')"},
                {"Node Type": "Hash", "Plans": [{"Node Type": "Index Scan", "Index Name": "i", "Relation Name": "c"}]}
            ]}]}, "JIT": {}}]"#;
        let plan = super::Plan::explained(json).unwrap();
        let expected = "HashAggregate\n  Hash Left Join\n    Parallel Seq Scan on a b\n    Hash\n      Index Scan using i on c\nJIT";
        assert_eq!((plan.shape.as_str(), plan.tables.len()), (expected, 2));
        assert!(super::Plan::explained("[]").is_none());
    }
}
