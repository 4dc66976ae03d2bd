//! The whole text and settings of the statements that this backend has timed, for `report()`.
//!
//! They stay in this backend's own memory, so no other session can see them, and they never hold a
//! string literal or a comment.

use std::cell::RefCell;
use std::collections::VecDeque;

use pgrx::pg_sys::{self, Oid};

use crate::record::label::{Label, printable};

const MOST_STATEMENTS: usize = 256;
const MOST_BYTES: usize = 1000;

thread_local! {
    static KNOWN: RefCell<VecDeque<(Oid, Label, String)>> = const { RefCell::new(VecDeque::new()) };
}

fn role() -> Oid {
    // SAFETY: it reads a variable.
    unsafe { pg_sys::GetUserId() }
}

pub fn remember(label: Label, sql: &[u8], settings: impl FnOnce() -> Vec<u8>) {
    let role = role();
    if KNOWN.with_borrow(|known| known.iter().any(|k| (k.0, k.1) == (role, label))) {
        return;
    }
    let text = [without_secrets(sql), settings()].concat();
    let text = String::from_iter(text.into_iter().map(|byte| char::from(printable(byte))));
    KNOWN.with_borrow_mut(|known| {
        known.truncate(MOST_STATEMENTS - 1);
        known.push_front((role, label, format!("{text} {}", label.hash())));
    });
}

/// What a record's `detail` stands for, if the current role timed it in this session.
pub fn of(detail: &str) -> Option<String> {
    let key = (role(), Label::new(detail.as_bytes()));
    KNOWN.with_borrow(|known| known.iter().find(|k| (k.0, k.1) == key).map(|k| k.2.clone()))
}

fn after<'a>(text: &'a [u8], end: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let at = text.windows(end.len()).position(|window| window == end)?;
    Some((&text[..at], &text[at + end.len()..]))
}

/// The next piece of `sql` as it may be shown, and the rest. `None` where it is not certain how far
/// a literal or a comment goes.
fn piece(sql: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_in_word =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte) || *byte > 127;
    Some(match sql {
        [b'\'', rest @ ..] => (b"'..'", after(rest, b"'").filter(|s| !s.0.contains(&b'\\'))?.1),
        [b'$', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit) => {
            let tag = &sql[..after(rest, b"$")?.0.len() + 2];
            (b"'..'", after(&sql[tag.len()..], tag)?.1)
        }
        [b'-', b'-', rest @ ..] => {
            (b" ", &rest[rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count()..])
        }
        [b'/', b'*', rest @ ..] => {
            let (comment, _) = after(rest, b"*/")?;
            let is_nested = after(&rest[..=comment.len()], b"/*").is_some();
            (!is_nested).then_some((&b" "[..], &rest[comment.len() + 2..]))?
        }
        [b'"', rest @ ..] => sql.split_at(after(rest, b"\"")?.0.len() + 2),
        [space, rest @ ..] if space.is_ascii_whitespace() => (b" ", rest),
        [first, ..] if is_in_word(first) && !first.is_ascii_digit() => {
            sql.split_at(sql.iter().take_while(|byte| is_in_word(byte)).count())
        }
        _ => sql.split_at(1),
    })
}

fn without_secrets(mut sql: &[u8]) -> Vec<u8> {
    let mut shown = Vec::new();
    while !sql.is_empty() {
        let Some((text, rest)) = piece(sql).filter(|p| shown.len() + p.0.len() <= MOST_BYTES)
        else {
            shown.extend(b"...");
            break;
        };
        if !(matches!(text, b" " | b"'..'") && shown.ends_with(text)) {
            shown.extend(text);
        }
        sql = rest;
    }
    shown.trim_ascii().to_vec()
}
