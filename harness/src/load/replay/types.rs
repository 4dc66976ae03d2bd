//! The types of parameters, which a driver may have declared but no log records.
//!
//! The server works most of them out. Where it cannot, the parameter that its error points to gets
//! a type from the look of its values, and so on until the statement can be planned.

use std::sync::LazyLock;

use anyhow::Result;
use libpq::Oid;
use libpq::types::{BOOL, BYTEA, DATE, INT4, INT4_ARRAY, INT8, INT8_ARRAY, INTERVAL, JSONB};
use libpq::types::{NUMERIC, TEXT, TEXT_ARRAY, TIMESTAMP, TIMESTAMPTZ, UUID};
use regex_lite::Regex;

use super::refusal::Refusal;
use crate::spec::tokens;

const MOST_TRIES: u32 = 100;
/// An operator has two sides.
const SUSPECTS: usize = 2;

/// How the server prints each type, the likelier first.
static LOOKS: LazyLock<Vec<(Regex, Oid)>> = LazyLock::new(|| {
    let time = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?";
    let looks = [
        (r"-?1?\d{1,9}", INT4),
        (r"-?\d{1,18}", INT8),
        (r"-?\d+(\.\d+)?([eE][-+]?\d+)?", NUMERIC),
        ("(?i)t|f|true|false", BOOL),
        (&format!(r"{time}(Z|[-+][\d:]+)"), TIMESTAMPTZ),
        (time, TIMESTAMP),
        (r"\d{4}-\d\d-\d\d( [-+][\d:]+)?", DATE),
        (r"(-?[\d.]+ (year|mon|week|day|hour|min|sec)[a-z]* ?)*([-+]?\d+:\d\d:[\d.]+)?", INTERVAL),
        (r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", UUID),
        (r"\\x[\da-f]*", BYTEA),
        (r#"\{[-\d,"]*\}"#, INT4_ARRAY),
        (r#"\{[-\d,"]*\}"#, INT8_ARRAY),
        (r"(?s).*", TEXT),
        (r"(?s)\{.*\}", TEXT_ARRAY),
        (r"(?s)[\[{].*", JSONB),
    ];
    let whole = |look: &str| Regex::new(&format!("^(?:{look})$")).expect("the pattern is valid");
    looks.into_iter().map(|(look, kind)| (whole(look), kind.oid)).collect()
});

/// Whether other types could mend it.
pub fn may_be_cause(refusal: &Refusal) -> bool {
    refusal.is(&["42P18", "42P08", "42725", "42883", "42804", "42846", "22P02", "22003", "22007"])
}

/// `values` are those of one parameter that are not NULL.
fn guesses(values: &[&str]) -> Vec<Oid> {
    if values.iter().all(|value| value.is_empty()) {
        return [TEXT, INT8, TIMESTAMPTZ, BOOL, UUID].map(|kind| kind.oid).into();
    }
    let fitting = LOOKS.iter().filter(|(look, _)| values.iter().all(|value| look.is_match(value)));
    fitting.map(|&(_, oid)| oid).collect()
}

/// The parameters without a type that a refusal names, or else those nearest to where it points.
fn suspects(sql: &str, types: &[Oid], refusal: &Refusal) -> Vec<usize> {
    let open = |name: &str| {
        let digits = name.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<usize>().ok()?.checked_sub(1).filter(|&at| types.get(at) == Some(&0))
    };
    let mut said = refusal.context.split('$').skip(1).chain(refusal.message.split('$').skip(1));
    if let Some(named) = said.find_map(open) {
        return vec![named];
    }
    let place = refusal.position.and_then(|at| sql.char_indices().nth(at.saturating_sub(1)));
    let distance = |start: usize| start.abs_diff(place.map_or(0, |(byte, _)| byte));
    let uses = tokens::of(sql).into_iter().filter(|token| token.kind == tokens::Kind::Sign);
    let uses =
        uses.filter_map(|t| Some((distance(t.span.start), open(t.text.strip_prefix('$')?)?)));
    let mut uses = Vec::from_iter(uses);
    uses.sort();
    uses.into_iter().map(|(_, at)| at).take(SUSPECTS).collect()
}

/// Types with which `plan` is content, where 0 leaves one to the server. `values` has those of each
/// parameter over all executions of `sql`.
pub fn recover(
    sql: &str,
    values: &[Vec<&str>],
    mut plan: impl FnMut(&[Oid]) -> Result<Option<Refusal>>,
) -> Result<Option<Vec<Oid>>> {
    let mut untried = vec![vec![0; values.len()]];
    for _ in 0..MOST_TRIES {
        let Some(types) = untried.pop() else { break };
        let Some(refusal) = plan(&types)? else { return Ok(Some(types)) };
        let suspects = may_be_cause(&refusal).then(|| suspects(sql, &types, &refusal));
        for at in suspects.into_iter().flatten().rev() {
            untried.extend(guesses(&values[at]).into_iter().rev().map(|oid| {
                let mut more = types.clone();
                more[at] = oid;
                more
            }));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_guess_fits_every_value() {
        for (values, kind) in [
            (&["1", "-20"][..], INT4),
            (&["1", "3000000000"], INT8),
            (&["1", "1.5"], NUMERIC),
            (&["t", "f"], BOOL),
            (&["2024-01-01 10:00:00.5+02"], TIMESTAMPTZ),
            (&["2024-01-01"], DATE),
            (&["3 days 04:00:00"], INTERVAL),
            (&["{1,2}"], INT4_ARRAY),
            (&["1", "one\ntwo"], TEXT),
            (&[], TEXT),
        ] {
            assert_eq!(guesses(values)[0], kind.oid, "{values:?}");
        }
    }

    #[test]
    fn only_the_parameters_that_the_server_points_to_get_a_type() {
        let sql = "SELECT $1 + $2 FROM t WHERE $3 IS NULL OR a = $4";
        let values = [vec!["1"], vec!["2.5"], vec![], vec!["7"]];
        let refusal = |sqlstate: &str, message: &str, position| {
            let (sqlstate, message) = (sqlstate.into(), message.into());
            Some(Refusal { sqlstate, message, position, ..Refusal::default() })
        };
        let found = recover(sql, &values, |types| {
            Ok(match types {
                [0, 0, ..] => refusal("42725", "operator is not unique", Some(11)),
                [_, 0, ..] => refusal("22P02", "invalid input", Some(13)),
                [_, _, 0, _] => refusal("42P18", "could not determine the type of $3", None),
                _ => None,
            })
        });
        assert_eq!(found.unwrap().unwrap()[1..], [NUMERIC.oid, TEXT.oid, 0]);
        let hopeless = recover(sql, &values, |_| Ok(refusal("42883", "no such function", None)));
        assert_eq!(hopeless.unwrap(), None);
    }
}
