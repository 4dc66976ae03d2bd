//! jsonlog, and the JSON in which CloudNativePG, Cloud SQL, CloudWatch, Azure and Docker wrap a log.

use std::io::{self, BufRead};

use serde::Deserialize;
use serde_json::Value;

use super::lines::decode;
use super::stderr::Stderr;
use super::{Flaws, Loss, Origin, Sink, emit, session, words};
use crate::limits::{ENTRY_BYTES, RECORD_BYTES, WAITING_BYTES};

/// So many objects show whether the newest comes first.
const ORDER_OBJECTS: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    #[serde(alias = "properties")]
    record: Option<Box<Object>>,
    #[serde(alias = "log_time", alias = "time")]
    timestamp: Value,
    #[serde(alias = "user_name")]
    user: Option<String>,
    #[serde(alias = "database_name")]
    dbname: Option<String>,
    application_name: Option<String>,
    session_id: Option<String>,
    #[serde(alias = "process_id", alias = "processId")]
    pid: Value,
    #[serde(alias = "errorLevel")]
    error_severity: Option<String>,
    #[serde(alias = "textPayload", alias = "log", alias = "MESSAGE", alias = "@message")]
    message: Option<String>,
    detail: Option<String>,
    #[serde(alias = "query")]
    statement: Option<String>,
    #[serde(skip)]
    loss: Loss,
}

impl Object {
    fn parse(bytes: &[u8], loss: Loss, flaws: &mut Flaws) -> Option<Self> {
        let mut text = decode(bytes, &mut flaws.has_invalid_utf8);
        if loss != Loss::None {
            // It most likely ends within its message, whose start still says whether it is an execution.
            text = format!("{}\"}}", text.trim_end_matches('\\')).into();
        }
        let mut object: Self = serde_json::from_str(&text).ok()?;
        if let Some(inner) = object.record.take() {
            object = *inner;
        }
        object.message.is_some().then_some(Self { loss, ..object })
    }

    fn is_later_than(&self, other: &Self) -> bool {
        match (&self.timestamp, &other.timestamp) {
            (Value::String(own), Value::String(other)) => own > other,
            (own, other) => {
                own.as_f64().zip(other.as_f64()).is_some_and(|(own, other)| own > other)
            }
        }
    }

    fn give(&self, text: &mut Stderr, sink: &mut dyn Sink) {
        let [user, database, application, id, severity, message, detail, statement] = [
            &self.user,
            &self.dbname,
            &self.application_name,
            &self.session_id,
            &self.error_severity,
            &self.message,
            &self.detail,
            &self.statement,
        ]
        .map(|field| field.as_deref().unwrap_or(""));
        let session = match &self.pid {
            _ if !id.is_empty() => session(id),
            Value::String(pid) => session(pid),
            pid => pid.as_u64().unwrap_or(0),
        };
        // Azure gives the severity, and yet leaves the prefix in the message.
        let has_prefix = || {
            message.starts_with(|c: char| c.is_ascii_digit()) && words::find_tag(message).is_some()
        };
        if severity.is_empty() || (id.is_empty() && has_prefix()) {
            message.lines().for_each(|line| text.line(line, self.loss, session, sink));
        } else {
            let origin = Origin { session, user, database, application };
            emit(sink, origin, [severity, message, detail, statement], self.loss);
        }
    }
}

pub fn is_json(head: &str) -> bool {
    let opens = |text: &str| {
        let inside = text.trim_start().trim_start_matches('[').trim_start().strip_prefix('{');
        inside.is_some_and(|rest| rest.trim_start().starts_with('"'))
    };
    let is_entry = |line: &str| line.starts_with("{\"") && line.contains("\"error_severity\"");
    opens(head) || head.lines().take(200).any(is_entry)
}

/// Cuts objects out of a stream, whether they stand a line each, in an array, or indented.
#[derive(Default)]
struct Cutter {
    object: Vec<u8>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    last: u8,
}

impl Cutter {
    fn feed(&mut self, chunk: &[u8], take: &mut impl FnMut(&[u8], Loss)) {
        let (mut start, mut at) = (0, 0);
        while at < chunk.len() {
            if self.in_string && !self.is_escaped {
                let plain = chunk[at..].iter().position(|b| matches!(b, b'"' | b'\\' | b'\n'));
                let Some(plain) = plain else { break };
                at += plain;
            }
            let byte = chunk[at];
            let was_escaped = std::mem::take(&mut self.is_escaped);
            let is_broken = match byte {
                b'\n' => self.in_string,
                b'{' => self.depth > 0 && self.last == b'\n',
                _ => false,
            };
            if is_broken {
                self.keep(&chunk[start..at]);
                self.end(Loss::Cut, take);
            }
            match byte {
                _ if was_escaped => {}
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string && self.depth > 0,
                b'{' => {
                    start = if self.depth == 0 { at } else { start };
                    self.depth += 1;
                }
                b'}' if self.depth == 1 => {
                    self.keep(&chunk[start..=at]);
                    self.end(Loss::None, take);
                }
                b'}' => self.depth = self.depth.saturating_sub(1),
                b'[' if self.depth == 1 => {
                    self.keep(&chunk[start..at]);
                    start = at;
                    let key = self.object.trim_ascii_end().strip_suffix(b":").unwrap_or(b"");
                    let lists: [&[u8]; 3] = [b"\"events\"", b"\"records\"", b"\"entries\""];
                    if lists.iter().any(|list| key.trim_ascii_end().ends_with(list)) {
                        *self = Self::default();
                    }
                }
                _ => {}
            }
            self.last = byte;
            at += 1;
        }
        if self.depth > 0 {
            self.keep(&chunk[start..]);
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.object.extend(&bytes[..bytes.len().min(RECORD_BYTES - self.object.len())]);
    }

    fn end(&mut self, loss: Loss, take: &mut impl FnMut(&[u8], Loss)) {
        if self.object.len() == RECORD_BYTES {
            take(&self.object[..ENTRY_BYTES], Loss::TooLarge);
        } else {
            take(&self.object, loss);
        }
        self.object.clear();
        (self.depth, self.in_string) = (0, false);
    }
}

/// Puts the oldest first. An export that has the newest first is turned round in parts.
#[derive(Default)]
struct Order {
    waiting: Vec<Object>,
    bytes: usize,
    is_reversed: Option<bool>,
}

impl Order {
    fn release(&mut self, is_last: bool, text: &mut Stderr, sink: &mut dyn Sink) {
        let is_due = is_last || self.bytes > WAITING_BYTES;
        if self.is_reversed.is_none() && (is_due || self.waiting.len() >= ORDER_OBJECTS) {
            let pairs = || self.waiting.windows(2);
            let falls = pairs().filter(|pair| pair[0].is_later_than(&pair[1])).count();
            let rises = pairs().filter(|pair| pair[1].is_later_than(&pair[0])).count();
            self.is_reversed = Some(falls > 2 * rises);
        }
        match self.is_reversed {
            Some(false) => self.waiting.drain(..).for_each(|object| object.give(text, sink)),
            Some(true) if is_due => {
                self.waiting.drain(..).rev().for_each(|object| object.give(text, sink));
                text.finish(sink);
                sink.gap();
            }
            _ => return,
        }
        self.bytes = 0;
    }
}

pub fn read(
    input: &mut dyn BufRead,
    text: &mut Stderr,
    sink: &mut dyn Sink,
    flaws: &mut Flaws,
) -> io::Result<()> {
    let (mut cutter, mut order) = (Cutter::default(), Order::default());
    let mut take = |bytes: &[u8], loss| {
        if let Some(object) = Object::parse(bytes, loss, flaws) {
            order.waiting.push(object);
            order.bytes += bytes.len() + size_of::<Object>();
            order.release(false, text, sink);
        }
    };
    let result = loop {
        match input.fill_buf() {
            Ok(chunk) if !chunk.is_empty() => {
                cutter.feed(chunk, &mut take);
                let length = chunk.len();
                input.consume(length);
            }
            ended => break ended.map(drop),
        }
    };
    cutter.end(Loss::Cut, &mut take);
    order.release(true, text, sink);
    result
}
