//! The forms of a server log. Each becomes the same stream of records.

mod csv;
mod json;
mod lines;
pub mod message;
mod prefix;
mod stderr;
mod syslog;
mod template;
mod words;

use std::io::{self, BufRead};

use lines::Lines;
use stderr::Stderr;
pub use template::Template;

use crate::Options;

/// What stands before a message, such as `LOG:`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tag {
    Log,
    Error,
    Fatal,
    Detail,
    /// The SQL that the message before it is about.
    Statement,
    #[default]
    Other,
}

/// Who wrote a record. What the log does not say is empty, or 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin<'a> {
    pub session: u64,
    pub user: &'a str,
    pub database: &'a str,
    pub application: &'a str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    #[default]
    None,
    /// The rest is beyond our limit.
    TooLarge,
    /// The rest is not in the log.
    Cut,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub origin: Origin<'a>,
    pub tag: Tag,
    pub text: &'a str,
    pub loss: Loss,
}

pub trait Sink {
    fn record(&mut self, record: Record);
    /// What follows does not continue what came before.
    fn gap(&mut self);
}

/// What was wrong with a file that could still be read.
#[derive(Default)]
pub struct Flaws {
    pub has_invalid_utf8: bool,
    /// No line's prefix fits `Options::log_prefix`.
    pub misfits_prefix: bool,
}

/// `head` is a copy of the start of `input`. After an error, what was read has still reached `sink`.
pub fn read(
    head: &[u8],
    input: &mut dyn BufRead,
    options: &Options,
    sink: &mut dyn Sink,
    flaws: &mut Flaws,
) -> io::Result<()> {
    let mut text = Stderr::new(options);
    let mut lines = Lines::new(head);
    let head = String::from_utf8_lossy(head);
    let sample = || head.split(['\n', '\r']).take(2000);
    let result = if json::is_json(&head) {
        json::read(input, &mut text, sink, flaws)
    } else if let Some(separator) = sample().find_map(csv::separator) {
        csv::read(&mut lines, input, separator, sink)
    } else if sample().filter_map(syslog::open).any(|piece| words::find_tag(piece.text).is_some()) {
        syslog::read(&mut lines, input, &mut text, sink)
    } else {
        lines.each(input, |line, loss| text.line(line, loss, 0, sink))
    };
    text.finish(sink);
    flaws.has_invalid_utf8 |= lines.has_invalid_utf8;
    flaws.misfits_prefix |= text.misfits_prefix();
    result
}

/// A number for a session's id or pid.
fn session(id: &str) -> u64 {
    id.bytes().fold(0, |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Whether the text starts with `pattern`, in which `9` stands for any digit.
#[inline]
pub fn starts_like(text: &[u8], pattern: &[u8]) -> bool {
    let fits = |(&want, &byte): (&u8, &u8)| match want {
        b'9' => byte.is_ascii_digit(),
        _ => byte == want,
    };
    text.len() >= pattern.len() && pattern.iter().zip(text).all(fits)
}

/// The records of an entry that came in fields, as those of csvlog and jsonlog do.
fn emit(sink: &mut dyn Sink, origin: Origin, fields: [&str; 4], loss: Loss) {
    let [severity, message, detail, statement] = fields;
    let tag = words::tag(severity).unwrap_or_default();
    for (tag, text) in [(tag, message), (Tag::Detail, detail), (Tag::Statement, statement)] {
        if !text.is_empty() {
            sink.record(Record { origin, tag, text, loss });
        }
    }
}
