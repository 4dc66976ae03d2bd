//! csvlog. It is read by lines, so that a file that starts in mid-record, or has a damaged one, loses only that.

use std::borrow::Cow;
use std::io::{self, BufRead};

use super::lines::Lines;
use super::prefix::session_id_length;
use super::{Loss, Origin, Sink, emit, session, words};
use crate::limits::RECORD_BYTES;

const USER: usize = 1;
const DATABASE: usize = 2;
const SESSION: usize = 5;
const SEVERITY: usize = 11;
const MESSAGE: usize = 13;
const DETAIL: usize = 14;
const QUERY: usize = 19;
const APPLICATION: usize = 22;

/// With their quotes. Those that the record lacks are empty.
fn fields(record: &str, separator: u8) -> [&str; APPLICATION + 1] {
    let (mut fields, bytes, mut start) = ([""; APPLICATION + 1], record.as_bytes(), 0);
    for field in &mut fields {
        let mut end = start;
        while bytes.get(end) == Some(&b'"') {
            end = memchr::memchr(b'"', &bytes[end + 1..]).map_or(bytes.len(), |at| end + at + 2);
        }
        end += bytes[end..].iter().take_while(|&&byte| byte != separator).count();
        *field = &record[start..end];
        start = bytes.len().min(end + 1);
    }
    fields
}

fn unquoted(field: &str) -> Cow<'_, str> {
    let Some(inside) = field.strip_prefix('"') else { return field.into() };
    let inside = inside.strip_suffix('"').unwrap_or(inside);
    if inside.contains('"') { inside.replace("\"\"", "\"").into() } else { inside.into() }
}

fn is_record(fields: &[&str]) -> bool {
    session_id_length(unquoted(fields[SESSION]).as_bytes()).is_some()
        && words::tag(&unquoted(fields[SEVERITY])).is_some()
}

/// A record that is quoted within another's field has its own quotes doubled.
fn starts_record(line: &str, separator: u8) -> bool {
    line.trim_start_matches('"').starts_with(|c: char| c.is_ascii_digit()) && {
        let fields = fields(line, separator);
        is_record(&fields) && !fields[MESSAGE].starts_with("\"\"")
    }
}

/// If the line starts a record. Spreadsheets save with other separators than the server's comma.
pub fn separator(line: &str) -> Option<u8> {
    b",;\t".iter().copied().find(|&separator| starts_record(line, separator))
}

fn give(record: &str, separator: u8, loss: Loss, sink: &mut dyn Sink) {
    let fields = fields(record, separator);
    if is_record(&fields) {
        let [user, database, id, application, severity, message, detail, query] =
            [USER, DATABASE, SESSION, APPLICATION, SEVERITY, MESSAGE, DETAIL, QUERY]
                .map(|column| unquoted(fields[column]));
        let origin = Origin {
            session: session(&id),
            user: &user,
            database: &database,
            application: &application,
        };
        emit(sink, origin, [&severity, &message, &detail, &query], loss);
    }
}

pub fn read(
    lines: &mut Lines,
    input: &mut dyn BufRead,
    separator: u8,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    // A record whose last field so far has no closing quote.
    let (mut open, mut lost) = (String::new(), Loss::None);
    let result = lines.each(input, |line, loss| {
        let is_odd = memchr::memchr_iter(b'"', line.as_bytes()).count() % 2 == 1;
        if !open.is_empty() && starts_record(line, separator) {
            give(&open, separator, if lost == Loss::None { Loss::Cut } else { lost }, sink);
            open.clear();
        }
        if open.is_empty() {
            if !is_odd {
                give(line, separator, loss, sink);
            } else if starts_record(line, separator) {
                open.push_str(line);
                lost = loss;
            }
            return;
        }
        if open.len() + line.len() > RECORD_BYTES {
            lost = Loss::TooLarge;
        } else if lost == Loss::None {
            open.push('\n');
            open.push_str(line);
        }
        if is_odd {
            give(&open, separator, lost, sink);
            open.clear();
        }
    });
    give(&open, separator, if lost == Loss::None { Loss::Cut } else { lost }, sink);
    result
}
