//! Finds the session, the user and the database in a prefix whose `log_line_prefix` is not known.
//!
//! A session id, `db=shop` and `user@shop` show what they are. Which number is the pid, and which
//! bare words are names, is learnt from the first entries.

use std::cmp::Reverse;

use super::message::{self, Detail, Message};
use super::{Origin, session, starts_like};

const MOST: usize = 8;

#[derive(Default)]
struct Few<'a> {
    items: [&'a str; MOST],
    count: usize,
}

impl<'a> Few<'a> {
    fn push(&mut self, item: &'a str) {
        if self.count < MOST {
            self.items[self.count] = item;
            self.count += 1;
        }
    }

    fn all(&self) -> &[&'a str] {
        &self.items[..self.count]
    }
}

#[derive(Default)]
struct Parts<'a> {
    origin: Origin<'a>,
    bracketed: Few<'a>,
    numbers: Few<'a>,
    words: Few<'a>,
}

/// Where a number stands among those of its kind.
#[derive(Clone, Copy, Debug)]
enum Place {
    Bracketed(usize),
    Bare(usize),
    BareFromEnd(usize),
}

impl Place {
    fn of<'a>(self, parts: &Parts<'a>) -> Option<&'a str> {
        match self {
            Self::Bracketed(at) => parts.bracketed.all().get(at),
            Self::Bare(at) => parts.numbers.all().get(at),
            Self::BareFromEnd(at) => parts.numbers.all().iter().nth_back(at),
        }
        .copied()
    }
}

#[derive(Default)]
pub struct Layout {
    pid: Option<Place>,
    /// A word's index, which holds only in a prefix with so many words.
    user: Option<(usize, usize)>,
    database: Option<(usize, usize)>,
}

impl Layout {
    /// From prefixes with their messages. `database` is a name that the user expects.
    pub fn learn(entries: &[(&str, &str)], database: Option<&str>) -> Self {
        let mut all: Vec<_> = entries.iter().map(|e| (split(e.0), message::parse(e.1))).collect();
        let place = |parts: &Parts, name: &str| {
            let mut found = (0..parts.words.count).filter(|&at| parts.words.items[at] == name);
            found.next().filter(|_| found.next().is_none()).map(|at| (at, parts.words.count))
        };
        let mut layout = Self::default();
        for (parts, message) in &all {
            if let Message::Connected { user, database } = message {
                layout.user = layout.user.or(place(parts, user));
                layout.database = layout.database.or(place(parts, database));
            }
        }
        let expected = || all.iter().find_map(|(parts, _)| place(parts, database?));
        layout.database = layout.database.or_else(expected);

        // An execution's values come from its own process, on the next line.
        let is_values = |text| matches!(message::detail(text), Some(Detail::Parameters(_)));
        let pairs = entries.windows(2).filter(|pair| is_values(pair[1].1));
        let pairs = Vec::from_iter(pairs.map(|pair| (split(pair[0].0), split(pair[1].0))));
        let stays = |place: Place| {
            let same = pairs.iter().filter(|pair| place.of(&pair.0) == place.of(&pair.1));
            same.count() * 2 >= pairs.len()
        };

        // After `%q`, only sessions have the whole prefix.
        if all.iter().any(|entry| entry.1 != Message::Other) {
            all.retain(|entry| entry.1 != Message::Other);
        }
        let places = [Place::Bracketed, Place::Bare, Place::BareFromEnd];
        let places = places.into_iter().flat_map(|place| (0..MOST).map(place));
        let rated = places.filter_map(|place| {
            let values: Vec<_> = all.iter().filter_map(|entry| place.of(&entry.0)).collect();
            // A transaction id, a query id and an SQLSTATE are 0 at times.
            let are_pids = values.iter().all(|value| !value.starts_with('0') && value.len() <= 7);
            (are_pids && values.len() * 10 > all.len() * 9)
                .then(|| (place, (stays(place), likeness(place, &values))))
        });
        layout.pid = rated.min_by_key(|rated| Reverse(rated.1)).map(|rated| rated.0);
        layout
    }

    pub fn origin<'a>(&self, prefix: &'a str) -> Origin<'a> {
        let parts = split(prefix);
        let mut origin = parts.origin;
        if origin.session == 0 {
            origin.session = self.pid.and_then(|place| place.of(&parts)).map_or(0, session);
        }
        for (name, place) in [(&mut origin.user, self.user), (&mut origin.database, self.database)]
        {
            if let Some((at, _)) = place.filter(|p| name.is_empty() && p.1 == parts.words.count) {
                *name = parts.words.items[at];
            }
        }
        origin
    }
}

/// How much numbers look like pids. Line numbers start at 1 and seldom repeat, and a port in the
/// prefix's text never changes.
fn likeness(place: Place, values: &[&str]) -> (bool, bool, bool) {
    let numbers: Vec<u32> = values.iter().filter_map(|value| value.parse().ok()).collect();
    let distinct = std::collections::BTreeSet::from_iter(&numbers).len();
    let repeats = numbers.windows(2).filter(|pair| pair[0] == pair[1]).count();
    let is_small = numbers.iter().any(|&number| number < 5);
    let counts_up = is_small || (repeats * 20 < numbers.len() && distinct * 2 > numbers.len());
    (!counts_up, matches!(place, Place::Bracketed(_)), distinct > 1)
}

fn span(bytes: &[u8], fits: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|&byte| !fits(byte)).unwrap_or(bytes.len())
}

fn digits(bytes: &[u8]) -> usize {
    span(bytes, |byte| byte.is_ascii_digit())
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'$' | 0x80..)
}

/// The length of a date and time at the start, with its zone.
#[inline]
pub fn time_length(bytes: &[u8]) -> Option<usize> {
    if !(starts_like(bytes, b"9999-99-99") && starts_like(bytes.get(11..)?, b"99:99:99")) {
        return None;
    }
    let mut at = 19;
    if starts_like(&bytes[at..], b".9") {
        at += 1 + digits(&bytes[at + 1..]);
    }
    Some(match &bytes[at..] {
        [b'Z', ..] => at + 1,
        [b'+' | b'-', zone @ ..] if starts_like(zone, b"99:99") => at + 6,
        [b' ', b'+' | b'-', zone @ ..] if digits(zone) >= 2 => at + 2 + digits(zone),
        [b' ', zone @ ..] => match span(zone, |byte| byte.is_ascii_uppercase()) {
            0 => at,
            length => at + 1 + length,
        },
        _ => at,
    })
}

/// The length of a `%c` at the start: the session's start and its pid, in hexadecimal.
pub fn session_id_length(bytes: &[u8]) -> Option<usize> {
    let hex = |bytes| span(bytes, |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let pid = bytes.get(8..)?.strip_prefix(b".").map(hex).filter(|&length| length > 0)?;
    (hex(bytes) == 8).then_some(9 + pid)
}

fn split(prefix: &str) -> Parts<'_> {
    let (bytes, mut parts, mut at) = (prefix.as_bytes(), Parts::default(), 0);
    while let Some(&byte) = bytes.get(at) {
        let (start, rest) = (at, &bytes[at..]);
        if byte == b'[' && rest.starts_with(b"[local]") {
            at += 7;
        } else if !is_name(byte) || matches!(byte, b'-' | b'.') {
            at += 1;
        } else if let Some(length) = time_length(rest) {
            at += length;
        } else if let Some(length) = session_id_length(rest) {
            at += length;
            parts.origin.session = session(&prefix[start..at]);
        } else if let (length @ 1.., next) = (digits(rest), rest.get(digits(rest)))
            && !next.is_some_and(|&next| next.is_ascii_alphabetic() || b"_@".contains(&next))
        {
            at += length;
            if starts_like(&bytes[at..], b".9") || starts_like(&bytes[at..], b"/9") {
                // An address with its port, `%n` or `%v`.
                at += span(&bytes[at..], |byte| matches!(byte, b'0'..=b'9' | b'.' | b'/' | b'('));
            } else if bytes[..start].trim_ascii_end().ends_with(b"[") {
                parts.bracketed.push(&prefix[start..at]);
            } else {
                parts.numbers.push(&prefix[start..at]);
            }
        } else {
            at += span(rest, is_name);
            at += word(&prefix[start..at], &prefix[at..], &mut parts);
        }
    }
    parts
}

/// Takes a word, and returns how much of what follows belongs to it.
fn word<'a>(word: &'a str, rest: &'a str, parts: &mut Parts<'a>) -> usize {
    let origin = &mut parts.origin;
    let Some(sign @ (b'=' | b':' | b'@')) = rest.bytes().next() else {
        parts.words.push(word);
        return 0;
    };
    let skipped = 1 + usize::from(rest[1..].starts_with(['"', '\'']));
    let rest = &rest[skipped..];
    let value = &rest[..span(rest.as_bytes(), |byte| is_name(byte) || byte == b'@')];
    let is = |labels: &[&str]| labels.iter().any(|label| label.eq_ignore_ascii_case(word));
    if sign == b'@' {
        // A user's name may be a mail address.
        let name = value.rsplit('@').next().unwrap_or(value);
        origin.user = word;
        let after = &rest[value.len()..];
        if let Some(path) = after.strip_prefix("[local]").unwrap_or(after).strip_prefix('/') {
            origin.database = &path[..span(path.as_bytes(), is_name)];
        } else if name.parse::<std::net::Ipv4Addr>().is_err() && origin.database.is_empty() {
            origin.database = name;
        }
    } else if is(&["db", "database", "dbname", "datname"]) || (sign == b'=' && word == "d") {
        origin.database = value;
    } else if is(&["user", "usr", "username", "usename"]) || (sign == b'=' && word == "u") {
        origin.user = value;
    } else if sign == b':' {
        parts.words.push(word);
        return 0;
    } else if is(&["app", "appli", "application", "application_name"]) {
        origin.application = value;
    } else if is(&["pid", "proc", "process"]) && origin.session == 0 {
        origin.session = session(&value[..digits(value.as_bytes())]);
    } else {
        return 0;
    }
    skipped + value.len()
}
