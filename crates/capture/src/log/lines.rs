//! Bytes as lines of bounded length.

use std::borrow::Cow;
use std::io::{self, BufRead};

use super::Loss;
use crate::limits::RECORD_BYTES;

pub struct Lines {
    end: u8,
    /// Only then is a CR part of a line's end; otherwise it may be part of a value.
    is_crlf: bool,
    pub has_invalid_utf8: bool,
}

impl Lines {
    pub fn new(head: &[u8]) -> Self {
        let feeds = memchr::memchr_iter(b'\n', head).count();
        let pairs = memchr::memmem::find_iter(head, b"\r\n").count();
        // Where lines end in a lone CR, values may still have line feeds.
        let first = memchr::memchr2(b'\r', b'\n', head).map(|at| &head[at..]);
        let is_cr = first.is_some_and(|rest| rest[0] == b'\r' && !rest.starts_with(b"\r\n"))
            && memchr::memchr_iter(b'\r', head).count() > 2 * feeds;
        let end = if is_cr { b'\r' } else { b'\n' };
        Self { end, is_crlf: pairs > 0 && pairs * 20 >= feeds * 19, has_invalid_utf8: false }
    }

    pub fn each(
        &mut self,
        input: &mut dyn BufRead,
        mut take: impl FnMut(&str, Loss),
    ) -> io::Result<()> {
        let mut partial = Vec::new();
        let keep = |partial: &mut Vec<u8>, mut bytes: &[u8]| {
            // Rotation by copying and truncating leaves zeros where the old entries were.
            while let (true, [0, rest @ ..]) = (partial.is_empty(), bytes) {
                bytes = rest;
            }
            partial.extend(&bytes[..bytes.len().min(RECORD_BYTES - partial.len())]);
        };
        loop {
            let chunk = match input.fill_buf() {
                Ok(chunk) if !chunk.is_empty() => chunk,
                ended => {
                    if !partial.is_empty() {
                        let loss = if ended.is_ok() { Loss::None } else { Loss::Cut };
                        self.give(&partial, loss, &mut take);
                    }
                    return ended.map(drop);
                }
            };
            let mut start = 0;
            for end in memchr::memchr_iter(self.end, chunk) {
                if start > 0 {
                    self.give(&chunk[start..end], Loss::None, &mut take);
                } else {
                    keep(&mut partial, &chunk[..end]);
                    self.give(&partial, Loss::None, &mut take);
                    partial.clear();
                }
                start = end + 1;
            }
            keep(&mut partial, &chunk[start..]);
            let length = chunk.len();
            input.consume(length);
        }
    }

    fn give(&mut self, line: &[u8], loss: Loss, take: &mut impl FnMut(&str, Loss)) {
        let loss = if line.len() >= RECORD_BYTES { Loss::TooLarge } else { loss };
        let line = line.strip_suffix(b"\r").filter(|_| self.is_crlf).unwrap_or(line);
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        take(&decode(line, &mut self.has_invalid_utf8), loss);
    }
}

/// Each database logs in its own encoding, which the log does not name. Latin-1 is the commonest
/// after UTF-8, and keeps different values different.
pub fn decode<'a>(bytes: &'a [u8], is_invalid: &mut bool) -> Cow<'a, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        *is_invalid = true;
        let chunks = bytes.utf8_chunks();
        chunks
            .flat_map(|c| c.valid().chars().chain(c.invalid().iter().map(|&b| b.into())))
            .collect()
    })
}
