//! What a LOG message or its DETAIL says.

use super::words;
use crate::Protocol;

#[derive(Debug, PartialEq)]
pub enum Message<'a> {
    /// With a duration it has ended, and without one it has begun.
    Execution {
        sql: &'a str,
        protocol: Protocol,
        ms: Option<f64>,
    },
    /// Parsing or binding, for the execution that follows.
    Preparation(f64),
    /// More rows of an earlier execution.
    Fetch {
        sql: &'a str,
        ms: Option<f64>,
    },
    /// The end of what was logged when it began.
    Duration(f64),
    Connected {
        user: &'a str,
        database: &'a str,
    },
    Disconnected,
    Other,
}

pub fn parse(text: &str) -> Message<'_> {
    let text = without_sqlstate(text);
    let (ms, text) = duration(text).map_or((None, text), |(ms, rest)| (Some(ms), rest));
    if let Some(sql) = after(words::STATEMENT, text).and_then(after_colon) {
        return Message::Execution { sql, protocol: Protocol::Simple, ms };
    }
    if let Some((_, sql)) = after(words::FETCH, text).and_then(named) {
        return Message::Fetch { sql, ms };
    }
    if let Some((name, sql)) = after(words::EXECUTE, text).and_then(named) {
        let is_unnamed = name.starts_with("<unnamed>");
        let protocol = if is_unnamed { Protocol::Extended } else { Protocol::Prepared };
        return Message::Execution { sql, protocol, ms };
    }
    match ms {
        Some(ms) if text.trim().is_empty() => Message::Duration(ms),
        Some(_) if text.starts_with("plan:") || text.starts_with("fastpath") => Message::Other,
        Some(ms) => Message::Preparation(ms),
        None if after(words::DISCONNECTED, text).and_then(after_colon).is_some() => {
            Message::Disconnected
        }
        None => connected(text).unwrap_or(Message::Other),
    }
}

/// `log_error_verbosity = verbose` puts one first.
fn without_sqlstate(text: &str) -> &str {
    text.strip_prefix("00000: ").unwrap_or(text)
}

#[inline(always)]
fn after<'a>(words: &[&str], text: &'a str) -> Option<&'a str> {
    let first = text.as_bytes().first();
    let mut likely = words.iter().filter(|word| word.as_bytes().first() == first);
    likely.find_map(|word| text.strip_prefix(word).filter(|rest| rest.starts_with([' ', ':'])))
}

fn after_colon(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(' ').strip_prefix(':')?;
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}

fn duration(text: &str) -> Option<(f64, &str)> {
    let rest = after(words::DURATION, text)?.trim_start_matches([' ', ':']);
    let (number, rest) = rest.split_at(rest.bytes().position(|byte| byte == b' ')?);
    let ms = number.parse().ok().filter(|ms| (0.0..1e12).contains(ms))?;
    let after_unit = rest[1..].trim_start_matches(|c| c != ' ');
    Some((ms, after_unit.trim_start_matches(' ')))
}

/// Splits ` NAME: SQL`. A name may hold a colon.
fn named(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(' ')?;
    let bytes = text.as_bytes();
    let colon = memchr::memchr_iter(b':', bytes)
        .find(|at| bytes.get(at + 1).is_none_or(u8::is_ascii_whitespace))?;
    Some((&text[..colon], after_colon(&text[colon..])?))
}

fn connected(text: &str) -> Option<Message<'_>> {
    let (_, rest) = after(words::CONNECTED, text)?.split_once('=')?;
    let (user, rest) = words::DATABASE.iter().find_map(|word| rest.split_once(word))?;
    let ends = [" application_name=", " SSL ", " GSS "].iter().filter_map(|next| rest.find(next));
    let database = &rest[..ends.min().unwrap_or(rest.len())];
    Some(Message::Connected { user: user.trim(), database: database.trim() })
}

pub enum Detail<'a> {
    /// From `$1 = ` on.
    Parameters(&'a str),
    /// The text that prepared what an SQL EXECUTE runs.
    Prepared(&'a str),
}

/// An execution has only these two kinds of DETAIL, so their first word, in whatever language, is not needed.
pub fn detail(text: &str) -> Option<Detail<'_>> {
    let rest = after_colon(&text[text.find(':')?..])?;
    Some(if rest.starts_with("$1 = ") { Detail::Parameters(rest) } else { Detail::Prepared(rest) })
}

/// Gives each value of a list of parameters, with its quotes still doubled. False if the list is damaged.
pub fn values<'a>(list: &'a str, mut take: impl FnMut(Option<&'a str>)) -> bool {
    let mut rest = list.trim_end();
    while !rest.is_empty() {
        let number = rest.strip_prefix(", ").unwrap_or(rest).strip_prefix('$');
        let sign = number.map(|text| text.trim_start_matches(|c: char| c.is_ascii_digit()));
        let Some(value) = sign.and_then(|text| text.strip_prefix(" = ")) else { return false };
        if let Some(next) = value.strip_prefix("NULL") {
            take(None);
            rest = next;
            continue;
        }
        let Some(value) = value.strip_prefix('\'') else { return false };
        let mut end = 0;
        loop {
            let Some(quote) = memchr::memchr(b'\'', &value.as_bytes()[end..]) else { return false };
            end += quote;
            if !value[end + 1..].starts_with('\'') {
                break;
            }
            end += 2;
        }
        take(Some(&value[..end]));
        rest = &value[end + 1..];
    }
    true
}
