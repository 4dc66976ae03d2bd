//! Whether two answers to one execution differ, or only may.
//!
//! SQL leaves much to the plan: the order of rows that tie, and so which of them a LIMIT keeps. An
//! answer is said to differ only if it does so again and again, with all ties broken.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use benchprobe_capture::Kind;
use benchprobe_model::replay::Unchecked;
use libpq::{Oid, PQResult};
use regex_lite::Regex;

use super::plans::Explained;
use crate::instrument::rows::{Likeness, Order, Rows};
use crate::load::replay::client::Answer;
use crate::load::replay::crowd::Crowd;
use crate::load::replay::script::{Step, Unit};
use crate::spec::chance::Chance;
use crate::spec::tokens;

/// json, xml, xid, the geometric types, and arrays of the first two.
const UNSORTABLE: [Oid; 12] = [114, 142, 28, 600, 601, 602, 603, 604, 628, 718, 199, 143];
/// name, text, char and varchar.
const COLLATED: [Oid; 4] = [19, 25, 1042, 1043];
/// A difference is tried this many times, or twice if that takes longer than `TRYING`.
const TRIES: u32 = 10;
const TRYING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Same,
    Differs,
    Unchecked(Unchecked),
}

pub fn digest(answer: &Answer, salt: u64, order: Order) -> Rows {
    let mut rows = Rows::new(salt, order);
    answer.results.iter().for_each(|result| rows.add_result(result));
    answer.copied.iter().for_each(|line| rows.add([(0, Some(&line[..]))]));
    if answer.results.is_empty() && answer.copied.is_empty() {
        rows.add([(0, Some(answer.rows.to_string().as_bytes()))]);
    }
    rows
}

fn likeness([a, b]: [&Answer; 2], order: Order) -> Likeness {
    let [a, b] = [a, b].map(|answer| digest(answer, 0, order.clone()));
    a.compare(&b)
}

pub fn order_of(step: &Step) -> Order {
    if step.statement.traits.ordered { Order::Heeded } else { Order::Ignored }
}

/// What its text rules out from the start.
pub fn foregone(step: &Step) -> Option<Unchecked> {
    let traits = step.statement.traits;
    let volatile = (traits.volatile || traits.catalog).then_some(Unchecked::Volatile);
    volatile.or(traits.arbitrary_rows.then_some(Unchecked::Unordered))
}

pub fn are_same(step: &Step, answers: [&Answer; 2]) -> bool {
    likeness(answers, order_of(step)) == Likeness::Same
}

/// The names of the functions that a plan calls.
pub fn calls(plan: &str) -> impl Iterator<Item = &str> {
    let heads = plan.split_inclusive('(').filter_map(|part| part.strip_suffix('('));
    let names =
        heads.filter_map(|head| head.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    names.filter(|name| !name.is_empty())
}

/// Whether a plan uses what a view or a default may hide from the statement's text.
fn is_volatile(plan: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let words = "CURRENT_(DATE|TIME|USER|CATALOG)|SESSION_USER|LOCALTIME|Sample Scan";
        Regex::new(&format!(r#"{words}|"Relation Name": "\w+",\s*"Schema": "pg_catalog""#))
            .expect("the pattern is valid")
    });
    // In quotes, an aggregate is not taken for one that lacks an ORDER BY.
    SIGNS.is_match(plan) || calls(plan).any(|name| Chance::of(&format!("\"{name}\"()")).varies)
}

/// Whether rows that tie can change more than their own order. `is_ordered` is whether a LIMIT at
/// the top has a total order to go by.
fn heeds_order(step: &Step, plan: &str, is_ordered: bool) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let calls = r"row_number|ntile|lag|lead|\w+_value|(string|array|jsonb?|jsonb?_object)_agg|xmlagg|json_(array|object)agg";
        Regex::new(&format!(r"(?i)\b({calls})\(|\barray ?\( ?(select|subplan|initplan)|\brows (between|unbounded|current|\S+ preceding)|distinct on"))
            .expect("the pattern is valid")
    });
    let node = r#""Node Type": ""#;
    let is_limited = plan.split_once(node).is_some_and(|(_, top)| top.starts_with("Limit"));
    let limits = plan.matches(&format!("{node}Limit")).count();
    limits > usize::from(is_limited && is_ordered)
        || SIGNS.is_match(plan)
        || SIGNS.is_match(&step.statement.text)
}

/// The query with every column added to its outermost ORDER BY. Texts come last, so that another
/// collation decides as little as can be that the query itself leaves open.
fn with_ties_broken(sql: &str, types: &[Oid]) -> Option<String> {
    let (mut depth, mut end, mut is_within) = (0, None, false);
    for token in tokens::of(sql) {
        depth += i32::from(token.is(&["("])) - i32::from(token.is(&[")"]));
        if depth == 0 && token.is(&["order"]) {
            is_within = true;
        } else if depth == 0 && token.is(&["limit", "offset", "fetch", "for", ";"]) {
            is_within = false;
        }
        end = is_within.then_some(token.span.end).or(end);
    }
    let mut columns = Vec::from_iter((1..).zip(types).filter(|(_, oid)| !UNSORTABLE.contains(oid)));
    columns.sort_by_key(|(_, oid)| COLLATED.contains(oid));
    let more = String::from_iter(columns.iter().map(|(place, _)| format!(", {place}")));
    let (head, tail) = sql.split_at(end?);
    Some(format!("{head}{more} {tail}"))
}

/// Two answers that are not the same at first sight.
pub struct Mismatch<'a> {
    pub unit: &'a Unit<'a>,
    pub at: usize,
    pub answers: [&'a Answer; 2],
    pub plans: [Option<&'a Explained>; 2],
    /// The two servers sort and hash alike, given one plan.
    pub work_alike: bool,
    /// That of the views and functions which it names.
    pub hidden: Chance,
}

impl Mismatch<'_> {
    pub fn examine(&self, crowds: [&mut Crowd; 2]) -> Result<Outcome> {
        use Unchecked::*;
        let step = &self.unit.steps[self.at];
        let (is_ordered, as_sets) =
            (step.statement.traits.ordered, likeness(self.answers, Order::Ignored));
        let plans = || self.plans.iter().flatten();
        let is_one_way = self.work_alike
            && self.plans[0].map(|p| &p.plan.shape) == self.plans[1].map(|p| &p.plan.shape)
            && !plans().any(|plan| plan.is_parallel());
        let texts = plans().map(|plan| &*plan.json);
        // Such a column breaks no tie.
        let is_loose = self.types().iter().any(|oid| UNSORTABLE.contains(oid));
        let is_total = is_ordered && !is_loose;
        let is_up_to_plan = (is_ordered && is_loose && as_sets == Likeness::Same)
            || texts.chain([""]).any(|plan| heeds_order(step, plan, is_total || plan.is_empty()));
        let has_same_count = self.answers[0].rows == self.answers[1].rows;
        // A default that takes an id changes what comes back, but not how many rows are written.
        if plans().any(|plan| is_volatile(&plan.json)) {
            return Ok(Outcome::Unchecked(Volatile));
        } else if as_sets == Likeness::Unclear || step.kind() == Kind::Cursor {
            return Ok(Outcome::Unchecked(Unordered));
        } else if self.hidden.varies || Chance::of(&step.sql).varies {
            return Ok(Outcome::Unchecked(Volatile));
        }
        let outcome = match step.kind() {
            Kind::Read if !step.statement.traits.several => self.again(crowds, as_sets)?,
            _ if is_ordered && has_same_count => Outcome::Unchecked(Unordered),
            _ => Outcome::Differs,
        };
        // The plans within a function are not seen.
        let is_excused = outcome == Outcome::Differs
            && ((is_up_to_plan && !is_one_way) || self.hidden != Chance::NONE);
        Ok(if is_excused { Outcome::Unchecked(Unordered) } else { outcome })
    }

    fn types(&self) -> Vec<Oid> {
        let of = |result: &PQResult| {
            Vec::from_iter((0..result.nfields()).map(|at| result.field_type(at)))
        };
        self.answers[0].results.last().map_or(Vec::new(), of)
    }

    fn again(&self, [base, other]: [&mut Crowd; 2], as_sets: Likeness) -> Result<Outcome> {
        let step = &self.unit.steps[self.at];
        let is_ordered = step.statement.traits.ordered;
        let sql = match is_ordered {
            true => with_ties_broken(&step.sql, &self.types()).filter(|_| !self.types().is_empty()),
            false => Some(step.sql.to_string()),
        };
        let Some(sql) = sql else { return Ok(Outcome::Unchecked(Unchecked::Unordered)) };
        let probe = self.unit.with_only(self.at, [step.reworded(sql)]);
        let (mut first, mut spent) = (None::<[Answer; 2]>, Duration::ZERO);
        for tried in 1..=TRIES {
            let (Ok(a), Ok(b)) = (base.ask(&probe)?, other.ask(&probe)?) else {
                // A function that writes cannot be tried again, and the baseline has answered alike twice.
                let is_plain = self.unit.writes && !is_ordered;
                return Ok(if is_plain {
                    Outcome::Differs
                } else {
                    Outcome::Unchecked(Unchecked::Unordered)
                });
            };
            spent += a.time + b.time;
            let is_steady =
                |[x, y]: &[Answer; 2]| are_same(step, [x, &a]) && are_same(step, [y, &b]);
            // Sums that are all but equal may sort either way.
            let is_rounded = || {
                let [a, b] = [&a, &b].map(|answer| digest(answer, 0, Order::Ignored));
                a.compare(&b) != Likeness::Differs && a.to_string() != b.to_string()
            };
            match are_same(step, [&a, &b]) {
                _ if !first.as_ref().is_none_or(is_steady) => {
                    return Ok(Outcome::Unchecked(Unchecked::Varies));
                }
                true if is_ordered && as_sets == Likeness::Same => return Ok(Outcome::Same),
                true if is_ordered => return Ok(Outcome::Unchecked(Unchecked::Unordered)),
                true => return Ok(Outcome::Unchecked(Unchecked::Varies)),
                false if is_rounded() => return Ok(Outcome::Unchecked(Unchecked::Unordered)),
                false if tried >= 2 && spent > TRYING => break,
                false => first = Some([a, b]),
            }
        }
        Ok(Outcome::Differs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_are_broken_in_the_outermost_order_alone() {
        let broken = |sql| with_ties_broken(sql, &[25, 114, 23]);
        for (sql, expected) in [
            ("SELECT * FROM t ORDER BY a DESC -- x", "SELECT * FROM t ORDER BY a DESC, 3, 1  -- x"),
            (
                "SELECT * FROM t ORDER BY f(a) LIMIT $1;",
                "SELECT * FROM t ORDER BY f(a), 3, 1  LIMIT $1;",
            ),
            (
                "SELECT (SELECT 1 ORDER BY 1 LIMIT 1), 'limit' ORDER BY \"for\" FOR UPDATE",
                "SELECT (SELECT 1 ORDER BY 1 LIMIT 1), 'limit' ORDER BY \"for\", 3, 1  FOR UPDATE",
            ),
        ] {
            assert_eq!(broken(sql).unwrap(), expected);
        }
        assert_eq!(broken("SELECT rank() OVER (ORDER BY a) FROM t"), None);
    }

    #[test]
    fn a_plan_shows_the_clock_that_a_view_hides() {
        for plan in ["(at > now())", "CURRENT_DATE", "nextval('s')", "clock_timestamp()"] {
            assert!(is_volatile(plan), "{plan}");
        }
        assert!(!is_volatile("to_timestamp(x), t.known(1), version, string_agg(a, b)"));
        assert!(!is_volatile(r#""Function Name": "unnest", "Schema": "pg_catalog""#));
        assert!(is_volatile(r#""Relation Name": "pg_class", "Schema": "pg_catalog""#));
    }
}
