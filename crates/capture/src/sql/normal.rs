//! A statement without its values: what executions are grouped by, and all of them that is ever shown.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};

use super::tokens::{Class, Sql};
use crate::limits::SHOWN_BYTES;

/// After these, a plus or minus is a number's own sign.
#[rustfmt::skip]
const BEFORE_VALUE: &[&str] = &[
    "select", "where", "and", "or", "not", "when", "then", "else", "case", "between", "limit",
    "offset", "by", "having", "on", "to", "from", "return", "returning", "default", "distinct",
];
#[rustfmt::skip]
const AFTER_BY_LIST: &[&str] =
    &["limit", "offset", "having", "select", "fetch", "for", "window", "returning"];
/// What may follow the first word of a type.
const OF_TYPE: &[&str] = &["with", "without", "time", "zone", "precision", "varying"];

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    /// The token itself.
    Same,
    Value,
    /// Any number of values.
    List,
}

/// Gives each piece with the place of its first token.
fn pieces(sql: Sql, mut take: impl FnMut(Piece, usize)) {
    let (private, mut at, mut depth) = (private_part(sql), 0, 0);
    // The depth of the ORDER BY or GROUP BY list that we are in.
    let mut by_depth = None;
    // No list that starts before this is constant. Without it, nested lists take quadratic time.
    let mut mixed_until = 0;
    // The first row of a VALUES list.
    let mut row = None;
    while let Some(class) = sql.class(at) {
        let before = at.wrapping_sub(1);
        let (piece, next) = match class {
            _ if private.contains(&at) => (Piece::Value, private.end),
            Class::Number if is_column_number(sql, at, by_depth == Some(depth)) => {
                (Piece::Same, at + 1)
            }
            Class::Number | Class::Text | Class::Parameter => (Piece::Value, at + 1),
            Class::Sign(b'-' | b'+') if is_signed_number(sql, at) => (Piece::Value, at + 2),
            Class::Sign(b'(' | b'[') if at >= mixed_until && sql.is(before, &["in", "array"]) => {
                match constant_list(sql, at) {
                    Ok(close) => {
                        take(Piece::Same, at);
                        take(Piece::List, at + 1);
                        at = close;
                    }
                    Err(mixed) => (mixed_until, depth) = (mixed, depth + 1),
                }
                (Piece::Same, at + 1)
            }
            Class::Sign(b'(' | b'[') => {
                if row.is_none() && sql.is(before, &["values"]) {
                    row = Some(at..sql.closing(at) + 1);
                }
                depth += 1;
                (Piece::Same, at + 1)
            }
            Class::Sign(b')' | b']') => {
                depth -= 1;
                by_depth = by_depth.filter(|&own| own <= depth);
                let first = row.take_if(|row| row.end == at + 1);
                (Piece::Same, first.map_or(at + 1, |first| after_rows(sql, first)))
            }
            Class::Word if is_constant_word(sql, at) => (Piece::Value, at + 1),
            Class::Word | Class::Quoted if is_current_of(sql, at) => (Piece::Value, at + 1),
            Class::Word => {
                if sql.is(at, &["by"]) {
                    by_depth = Some(depth);
                } else if by_depth == Some(depth) && sql.is(at, AFTER_BY_LIST) {
                    by_depth = None;
                }
                (Piece::Same, at + 1)
            }
            _ => (Piece::Same, at + 1),
        };
        take(piece, at);
        at = next;
    }
}

/// The tokens that are a value although they look like names: a setting's value, and the name of a
/// savepoint, a cursor or a channel, which drivers make up.
fn private_part(sql: Sql) -> std::ops::Range<usize> {
    let end = sql.len();
    if sql.is(0, &["savepoint", "release", "fetch", "move", "close"])
        || (sql.is(0, &["rollback"]) && sql.find(&["to"]).is_some())
    {
        end.max(2) - 1..end
    } else if sql.is(0, &["declare", "notify"]) {
        1..2
    } else if sql.is(0, &["set"]) {
        let is_last_word = |at| {
            sql.is_sign(at, b'=') || sql.is(at, &["to", "zone", "authorization", "schema", "role"])
        };
        let last = (1..end).find(|&at| is_last_word(at));
        last.map_or(end, |at| at + 1 + usize::from(is_last_word(at + 1)))..end
    } else {
        end..end
    }
}

#[inline]
fn is_current_of(sql: Sql, at: usize) -> bool {
    at + 1 == sql.len()
        && sql.is(at.wrapping_sub(1), &["of"])
        && sql.is(at.wrapping_sub(2), &["current"])
}

#[inline]
fn is_constant_word(sql: Sql, at: usize) -> bool {
    sql.is(at, &["null", "true", "false"]) && !sql.is(at.wrapping_sub(1), &["is", "not"])
}

/// As in `ORDER BY 2`, which is another statement than `ORDER BY 1`.
fn is_column_number(sql: Sql, at: usize, is_in_by_list: bool) -> bool {
    is_in_by_list
        && (sql.is(at - 1, &["by"]) || sql.is_sign(at - 1, b','))
        && sql.raw(at).len() <= 2
        && matches!(sql.class(at + 1), None | Some(Class::Word | Class::Sign(b',' | b')' | b';')))
}

fn is_signed_number(sql: Sql, at: usize) -> bool {
    let before = at.wrapping_sub(1);
    sql.class(at + 1) == Some(Class::Number)
        && match sql.class(before) {
            Some(Class::Sign(sign)) => !matches!(sign, b')' | b']'),
            _ => sql.is(before, BEFORE_VALUE),
        }
}

/// The place of the closing bracket, or else of the first token that is no value, cast or comma.
fn constant_list(sql: Sql, open: usize) -> Result<usize, usize> {
    let mut depth = 0;
    for at in open..sql.len() {
        depth += sql.nesting(at);
        let is_constant = match sql.tokens[at].class {
            _ if depth == 0 => return Ok(at),
            Class::Word | Class::Quoted => {
                sql.is(at, &["null", "true", "false", "default", "array", "cast", "as"])
                    || sql.is_sign(at - 1, b':')
                    || sql.is(at - 1, &["as"])
                    || sql.is(at, OF_TYPE)
                    || (sql.class(at + 1) == Some(Class::Text) && !sql.is(at, &["select"]))
            }
            Class::Sign(sign) => b"()[],:-+".contains(&sign),
            _ => true,
        };
        if !is_constant {
            return Err(at);
        }
    }
    Err(sql.len())
}

/// The place after the rows that follow `first` and add nothing to it but values.
fn after_rows(sql: Sql, first: std::ops::Range<usize>) -> usize {
    let names = |row: std::ops::Range<usize>| {
        let is_name = move |&at: &usize| {
            matches!(sql.class(at), Some(Class::Word | Class::Quoted)) && !is_constant_word(sql, at)
        };
        row.filter(is_name).map(move |at| sql.raw(at))
    };
    let mut at = first.end;
    while sql.is_sign(at, b',') && sql.is_sign(at + 1, b'(') {
        let close = sql.closing(at + 1);
        if constant_list(sql, at + 1).is_err() && !names(first.clone()).eq(names(at + 1..close)) {
            break;
        }
        at = close + 1;
    }
    at
}

/// The same for statements that differ only in values, spacing, comments and the case of words.
pub fn key(sql: Sql, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    pieces(sql, |piece, at| {
        let start = scratch.len();
        scratch.extend_from_slice(match piece {
            Piece::Same => sql.raw(at).as_bytes(),
            Piece::Value => b"\x01",
            Piece::List => b"\x02",
        });
        if sql.class(at) == Some(Class::Word) && piece == Piece::Same {
            scratch[start..].make_ascii_lowercase();
            scratch.push(b' ');
        }
    });
    // The words of a DO block tell it from other blocks, although they are never shown.
    if sql.is(0, &["do"]) {
        for body in (1..sql.len()).filter(|&at| sql.class(at) == Some(Class::Text)) {
            let mut tokens = Vec::new();
            let source = sql.raw(body).split_once(char::is_whitespace).map_or("", |parts| parts.1);
            super::tokens::cut(source, &mut tokens);
            let body = Sql { source, tokens: &tokens };
            let words = (0..body.len()).filter(|&at| body.class(at) == Some(Class::Word));
            scratch.extend(words.flat_map(|at| body.raw(at).bytes()));
        }
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(scratch);
    hasher.finish()
}

/// On one line, with `$1`, `$2` and so on for the values.
pub fn text(parts: &[Sql]) -> String {
    let (mut text, mut values) = (String::new(), 0);
    for (index, &sql) in parts.iter().enumerate() {
        text += if index > 0 { "; " } else { "" };
        let mut last = Piece::Same;
        pieces(sql, |piece, at| {
            if text.len() > SHOWN_BYTES {
                return;
            }
            let is_spaced = at > 0 && sql.tokens[at - 1].end < sql.tokens[at].start;
            if is_spaced && piece != Piece::List && last != Piece::List {
                text.push(' ');
            }
            last = piece;
            match piece {
                Piece::Same => {
                    text.extend(sql.raw(at).chars().map(|c| if c.is_control() { ' ' } else { c }))
                }
                Piece::List => text += "...",
                Piece::Value => {
                    values += 1;
                    _ = write!(text, "${values}");
                }
            }
        });
        if text.len() > SHOWN_BYTES {
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
            text += " ...";
            break;
        }
    }
    text.shrink_to_fit();
    text
}
