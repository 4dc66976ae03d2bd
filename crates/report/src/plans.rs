//! Two plans as one indented tree, with the nodes that went marked `-` and those that came `+`.

use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};

use crate::table::one_line;

/// Comparing takes the square of this at worst, and nobody reads so far.
const MOST_NODES: usize = 2000;
/// Unchanged nodes on either side of a change.
const CONTEXT: usize = 3;

/// Each node with its indent. 0.1.0 stored one line, with a node's children in brackets.
fn nodes(shape: &str) -> Vec<String> {
    let is_one_line =
        !shape.contains('\n') && shape.matches('(').count() == shape.matches(')').count();
    if !is_one_line {
        return shape.lines().take(MOST_NODES).map(one_line).collect();
    }
    let (mut depth, mut nodes) = (0usize, Vec::new());
    for piece in shape.split_inclusive(['(', ')', ',']).take(MOST_NODES) {
        let label = piece.trim_matches(['(', ')', ',', ' ']);
        if !label.is_empty() {
            nodes.push("  ".repeat(depth) + &one_line(label));
        }
        depth = (depth + piece.matches('(').count()).saturating_sub(piece.matches(')').count());
    }
    nodes
}

/// At most `most` lines.
pub fn difference(before: &str, after: &str, most: usize) -> Vec<String> {
    let [before, after] = [before, after].map(nodes);
    // A node that has only moved deeper is the same node, unless nothing else has happened.
    let [old, new] = [&before, &after].map(|side| Vec::from_iter(side.iter().map(|n| n.trim())));
    let edits = match old == new {
        true => capture_diff_slices(Algorithm::Myers, &before, &after),
        false => capture_diff_slices(Algorithm::Myers, &old, &new),
    };
    let (mut lines, mut reached) = (Vec::new(), 0);
    for edit in group_diff_ops(edits, CONTEXT).into_iter().flatten() {
        if edit.new_range().start > reached {
            lines.push("  ...".into());
        }
        reached = reached.max(edit.new_range().end);
        lines.extend(edit.iter_changes(&before, &after).map(|change| match change.tag() {
            ChangeTag::Delete => format!("- {}", change.value()),
            ChangeTag::Insert => format!("+ {}", change.value()),
            ChangeTag::Equal => format!("  {}", after[change.new_index().unwrap_or_default()]),
        }));
    }
    lines.extend((reached < after.len()).then(|| "  ...".into()));
    if lines.len() > most {
        let left = lines.drain(most - 1..).count();
        lines.push(format!("  and {left} more lines"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_that_changed_are_marked() {
        let (before, after) = ("Limit\n  Index Scan on t", "Limit\n  Sort\n    Seq Scan on t");
        let expected = ["  Limit", "-   Index Scan on t", "+   Sort", "+     Seq Scan on t"];
        assert_eq!(difference(before, after, 9), expected);
        assert_eq!(difference("A\n  B", "C\n  A\n    B", 9), ["+ C", "    A", "      B"]);
        assert_eq!(difference("A\n  B\n  C", "A\n  B\n    C", 9)[2..], ["-   C", "+     C"]);
    }

    #[test]
    fn a_shape_on_one_line_is_a_tree_too() {
        let old = "Hash Join (Seq Scan on a, Hash (Seq Scan on b)), with JIT";
        let tree = ["Hash Join", "  Seq Scan on a", "  Hash", "    Seq Scan on b", "with JIT"];
        assert_eq!(nodes(old), tree);
    }

    #[test]
    fn a_long_plan_shows_what_is_near_its_change() {
        let plan = |odd: &str| {
            Vec::from_iter(
                (0..500).map(|n| format!("  {} p{n}", if n == 250 { odd } else { "Scan" })),
            )
        };
        let lines = difference(&plan("Old").join("\n"), &plan("New").join("\n"), 12);
        assert_eq!((lines.len(), &*lines[0], &*lines[4]), (10, "  ...", "-   Old p250"));
        assert_eq!(difference(&plan("Old").join("\n"), "Result", 5)[4], "  and 497 more lines");
    }
}
