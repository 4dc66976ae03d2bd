//! Syslog, the journal and Heroku: stderr's lines in envelopes, with the pieces of different
//! processes' entries mixed.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use super::lines::Lines;
use super::stderr::Stderr;
use super::{Loss, Sink, session, starts_like, words};
use crate::limits::{RECORD_BYTES, SESSIONS, WAITING_BYTES};

/// The server splits a line so that no piece is longer than 900 bytes.
const SPLIT_BYTES: usize = 890;

pub struct Piece<'a> {
    pid: &'a str,
    /// Its place in its entry, from 1.
    number: Option<u32>,
    pub text: &'a str,
}

/// Takes a line out of its envelope.
pub fn open(line: &str) -> Option<Piece<'_>> {
    let bytes = line.as_bytes();
    let is_dated = starts_like(bytes, b"9999-99-99T")
        || [b" 99 99:", b"  9 99:"]
            .iter()
            .any(|day| starts_like(bytes.get(3..).unwrap_or(b""), *day));
    let start = line.get(..10).filter(|_| !is_dated);
    let priority = start.and_then(|start| Some(start.find('<')?..start.find('>')?));
    let (sender, rest) = match priority {
        Some(priority) if line[priority.end..].starts_with(">1 ") => {
            let mut fields = line[priority.end..].splitn(7, ' ');
            let (sender, rest) = (fields.nth(4)?, fields.nth(1)?);
            (sender, rest.strip_prefix("- ").unwrap_or(rest))
        }
        _ if is_dated || priority.is_some() => {
            let (envelope, rest) = line.split_once(']')?;
            let (program, sender) = envelope.rsplit_once('[')?;
            program.bytes().last().filter(u8::is_ascii_alphanumeric)?;
            let rest = rest.strip_prefix(':').unwrap_or(rest);
            (sender, rest.strip_prefix(' ').unwrap_or(rest))
        }
        _ => return None,
    };
    let pid = sender.rsplit('.').next().filter(|pid| pid.parse::<u32>().is_ok())?;
    // Heroku names the database by a colour.
    let is_colour = |word: &str| word.starts_with(|c: char| c.is_ascii_uppercase());
    let rest = bracketed(rest).filter(|found| is_colour(found.0)).map_or(rest, |found| found.1);
    let numbered = bracketed(rest)
        .and_then(|(mark, text)| Some((mark.split_once('-')?.1.parse().ok()?, text)));
    Some(Piece { pid, number: numbered.map(|n| n.0), text: numbered.map_or(rest, |n| n.1) })
}

fn bracketed(text: &str) -> Option<(&str, &str)> {
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((inside, rest.strip_prefix(' ').unwrap_or(rest)))
}

/// The pieces of a process's latest entry, as stderr would have had them.
#[derive(Default)]
struct Joined {
    text: String,
    pieces: u32,
    last_length: usize,
    loss: Loss,
}

impl Joined {
    fn add(&mut self, text: &str, number: Option<u32>, has_tag: bool) {
        self.pieces += 1;
        if number.is_some_and(|number| number != self.pieces) {
            self.loss = Loss::Cut;
        }
        if self.text.len() + text.len() > RECORD_BYTES {
            self.loss = Loss::TooLarge;
            return;
        }
        if self.pieces > 1 && (has_tag || text.starts_with('\t')) {
            self.text.push('\n');
        } else if self.pieces > 1 && self.last_length + text.len() < SPLIT_BYTES {
            self.text.push_str("\n\t");
        }
        self.text.push_str(text);
        self.last_length = text.len();
    }

    fn flush(&mut self, sender: u64, text: &mut Stderr, sink: &mut dyn Sink) {
        for line in self.text.split_terminator('\n') {
            text.line(line, self.loss, sender, sink);
        }
        self.text.clear();
        self.text.shrink_to(512);
        (self.pieces, self.loss) = (0, Loss::None);
    }
}

pub fn read(
    lines: &mut Lines,
    input: &mut dyn BufRead,
    text: &mut Stderr,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let (mut waiting, mut bytes) = (BTreeMap::<u64, Joined>::new(), 0);
    let mut latest = 0;
    let result = lines.each(input, |line, loss| {
        let piece = open(line);
        if piece.is_none() && !line.starts_with([' ', '\t']) {
            return;
        }
        // The journal indents the further lines of a message, and gives them no envelope.
        latest = piece.as_ref().map_or(latest, |piece| session(piece.pid));
        let (number, raw) = piece.map_or((None, line), |piece| (piece.number, piece.text));
        let unescaped = (memchr::memchr(b'#', raw.as_bytes()).is_some())
            .then(|| raw.replace("#011", "\t").replace("#012", "\n").replace("#015", "\r"));
        let raw = unescaped.as_deref().unwrap_or(raw);
        let has_tag = number == Some(1)
            || (!raw.starts_with('\t')
                && words::find_tag(raw).is_some_and(|t| t.2.starts_with("  ")));
        let joined = waiting.entry(latest).or_default();
        bytes -= joined.text.len();
        if number.map_or(has_tag, |number| number == 1) {
            joined.flush(latest, text, sink);
        }
        if joined.pieces > 0 || has_tag {
            joined.add(raw, number, has_tag);
        }
        if loss != Loss::None {
            joined.loss = loss;
        }
        bytes += joined.text.len();
        if bytes > WAITING_BYTES || waiting.len() > SESSIONS {
            let current = waiting.remove_entry(&latest);
            waiting.iter_mut().for_each(|(sender, joined)| joined.flush(*sender, text, sink));
            waiting = current.into_iter().collect();
            bytes = waiting.values().map(|joined| joined.text.len()).sum();
        }
    });
    waiting.iter_mut().for_each(|(sender, joined)| joined.flush(*sender, text, sink));
    result
}
