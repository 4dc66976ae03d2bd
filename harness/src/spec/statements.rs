//! Splits a dump, or other SQL, into statements as psql would, a line at a time, and in any server encoding.

use std::io::BufRead;
use std::ops::Range;

use anyhow::Result;

use crate::sys::error::refuse;

const CHUNK_BYTES: usize = 1 << 16;

#[derive(Clone, Default)]
pub struct Statement {
    pub text: Vec<u8>,
    /// Where it begins.
    pub line: u64,
    /// Words, quoted names, strings and signs; none for one of psql's commands.
    tokens: Vec<Range<usize>>,
}

impl Statement {
    /// The first of a text.
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Script::new(text.as_ref()).next().ok().flatten().unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// As it is written.
    pub fn token(&self, at: usize) -> &[u8] {
        self.tokens.get(at).map_or(&[], |token| &self.text[token.clone()])
    }

    /// The text from a token on.
    pub fn rest(&self, at: usize) -> &[u8] {
        self.tokens.get(at).map_or(&[], |token| &self.text[token.start..])
    }

    /// Whether these keywords stand from `at` on. Spaces part them, and `|` parts choices.
    pub fn has_at(&self, at: usize, words: &str) -> bool {
        words.split(' ').zip(at..).all(|(choices, at)| {
            choices.split('|').any(|word| self.token(at).eq_ignore_ascii_case(word.as_bytes()))
        })
    }

    pub fn starts(&self, words: &str) -> bool {
        self.has_at(0, words)
    }

    pub fn find(&self, words: &str) -> Option<usize> {
        (0..self.len()).find(|&at| self.has_at(at, words))
    }

    /// A name or a string, as the server reads it.
    pub fn value(&self, at: usize) -> String {
        let token = String::from_utf8_lossy(self.token(at));
        let inside = |quote: &str| {
            let inside = token.strip_prefix(quote)?.strip_suffix(quote)?;
            Some(inside.replace(&quote.repeat(2), quote))
        };
        inside("\"").or_else(|| inside("'")).unwrap_or_else(|| token.to_ascii_lowercase())
    }

    /// The name and the argument of one of psql's commands.
    pub fn command(&self) -> Option<(String, String)> {
        let text = String::from_utf8_lossy(self.text.strip_prefix(b"\\")?);
        let (name, argument) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        Some((name.to_owned(), argument.trim().to_owned()))
    }

    pub fn has_rows(&self) -> bool {
        self.starts("copy") && self.find("from stdin").is_some()
    }
}

/// What a line has left open.
enum Open {
    Quote { quote: u8, has_escapes: bool },
    Dollars(Vec<u8>),
    Comment(u32),
}

pub struct Script<R> {
    reader: R,
    line: Vec<u8>,
    /// How much of the line is taken.
    at: usize,
    pub line_number: u64,
    has_standard_strings: bool,
    /// How many of pg_dump's opening comments still lack their closing one.
    unfinished: i32,
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

impl<R: BufRead> Script<R> {
    pub fn new(reader: R) -> Self {
        let line = Vec::new();
        Self { reader, line, at: 0, line_number: 0, has_standard_strings: true, unfinished: 0 }
    }

    fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.at = 0;
        self.line_number += 1;
        Ok(self.reader.read_until(b'\n', &mut self.line)? > 0)
    }

    fn cut_short<T>(&self) -> Result<T> {
        refuse!("it is cut short at line {}; make the dump again", self.line_number - 1)
    }

    /// Gives `take` the rows that follow a COPY, many at a time.
    pub fn rows(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut chunk = Vec::new();
        loop {
            let start = chunk.len();
            self.line_number += 1;
            if self.reader.read_until(b'\n', &mut chunk)? == 0 {
                return self.cut_short();
            } else if let b"\\.\n" | b"\\.\r\n" | b"\\." = &chunk[start..] {
                return take(&chunk[..start]);
            } else if chunk.len() >= CHUNK_BYTES {
                take(&chunk)?;
                chunk.clear();
            }
        }
    }

    pub fn next(&mut self) -> Result<Option<Statement>> {
        let (mut statement, mut open) = (Statement::default(), None);
        let (mut brackets, mut blocks) = (0u32, 0u32);
        loop {
            if self.at == self.line.len() && !self.read_line()? {
                let is_whole = self.unfinished <= 0 && open.is_none() && brackets + blocks == 0;
                let last = Some(statement).filter(|last| last.len() > 0);
                return if is_whole { Ok(last) } else { self.cut_short() };
            }
            let (start, is_new) = (self.at, open.is_none());
            let first = self.line[start];
            if is_new && first == b'\\' {
                self.at = self.line.len();
                let text = self.line[start..].to_vec();
                return Ok(Some(Statement { text, line: self.line_number, tokens: Vec::new() }));
            }
            let was_comment = matches!(open, Some(Open::Comment(_)));
            let is_token = match open.take() {
                Some(inside) => {
                    open = self.go_on(inside);
                    !was_comment
                }
                None => self.begin(&mut open),
            };
            if !is_token && statement.tokens.is_empty() {
                continue;
            }
            let from = statement.text.len();
            statement.text.extend(&self.line[start..self.at]);
            let end = statement.text.len();
            match statement.tokens.last_mut() {
                _ if !is_token => continue,
                Some(last) if !is_new => last.end = end,
                _ if first == b';' && brackets + blocks == 0 => match statement.len() {
                    0 => statement.text.clear(),
                    _ => break,
                },
                Some(_) => statement.tokens.push(from..end),
                None => {
                    statement.line = self.line_number;
                    statement.tokens.push(from..end);
                }
            }
            let last = statement.len().saturating_sub(1);
            match first {
                _ if !is_new => {}
                b'(' => brackets += 1,
                b')' => brackets = brackets.saturating_sub(1),
                _ if brackets > 0 => {}
                // After AS or a dot, these words are names.
                _ if last == 0 || statement.has_at(last - 1, "as|.") => {}
                _ if blocks > 0 && statement.has_at(last, "case") => blocks += 1,
                _ if blocks > 0 && statement.has_at(last, "end") => blocks -= 1,
                _ => blocks += u32::from(statement.has_at(last - 1, "begin atomic")),
            }
        }
        if statement.starts("set standard_conforming_strings") {
            self.has_standard_strings = statement.value(3) != "off";
        }
        Ok(Some(statement))
    }

    /// Takes a token, or the start of one, or else a blank or a comment.
    fn begin(&mut self, open: &mut Option<Open>) -> bool {
        let rest = &self.line[self.at..];
        let run = |from: usize, holds: fn(u8) -> bool| {
            from + rest[from..].iter().take_while(|&&byte| holds(byte)).count()
        };
        let mut opens = |what, length| {
            *open = Some(what);
            length
        };
        let is_comment = rest.starts_with(b"--") || rest.starts_with(b"/*");
        let length = match rest {
            [b'-', b'-', ..] => {
                match rest.trim_ascii().strip_prefix(b"-- PostgreSQL database ") {
                    Some(b"dump" | b"cluster dump") => self.unfinished += 1,
                    Some(b"dump complete" | b"cluster dump complete") => self.unfinished -= 1,
                    _ => {}
                }
                rest.len()
            }
            [b'/', b'*', ..] => opens(Open::Comment(1), 2),
            [b'e' | b'E', b'\'', ..] => opens(Open::Quote { quote: b'\'', has_escapes: true }, 2),
            [quote @ (b'\'' | b'"'), ..] => {
                let has_escapes = *quote == b'\'' && !self.has_standard_strings;
                opens(Open::Quote { quote: *quote, has_escapes }, 1)
            }
            [b'$', next, ..] if !next.is_ascii_digit() => match run(1, is_in_word) {
                end if rest.get(end) == Some(&b'$') => {
                    opens(Open::Dollars(rest[..=end].to_vec()), end + 1)
                }
                _ => 1,
            },
            [first, ..] if is_in_word(*first) => run(1, |byte| is_in_word(byte) || byte == b'$'),
            _ => 1,
        };
        self.at += length;
        !is_comment && !rest[0].is_ascii_whitespace()
    }

    /// Takes the line up to where this closes, and says what is still open.
    fn go_on(&mut self, mut open: Open) -> Option<Open> {
        while self.at < self.line.len() {
            let rest = &self.line[self.at..];
            let (length, closes) = match (&mut open, rest) {
                (Open::Quote { has_escapes: true, .. }, [b'\\', _, ..]) => (2, false),
                (Open::Quote { quote, .. }, [a, b, ..]) if a == quote && b == quote => (2, false),
                (Open::Quote { quote, .. }, [a, ..]) => (1, a == quote),
                (Open::Dollars(tag), _) if rest.starts_with(tag) => (tag.len(), true),
                (Open::Comment(depth), [b'/', b'*', ..]) => {
                    *depth += 1;
                    (2, false)
                }
                (Open::Comment(depth), [b'*', b'/', ..]) => {
                    *depth -= 1;
                    (2, *depth == 0)
                }
                _ => (1, false),
            };
            self.at += length;
            if closes {
                return None;
            }
        }
        Some(open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each statement, and after a COPY its rows.
    fn split(text: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (mut script, mut all) = (Script::new(text), Vec::new());
        while let Some(mut statement) = script.next()? {
            if statement.has_rows() {
                script.rows(|rows| {
                    statement.text.extend(rows);
                    Ok(())
                })?;
            }
            all.push(statement.text);
        }
        Ok(all)
    }

    #[test]
    fn statements_come_out_as_they_went_in_whatever_stands_between() {
        let statements: [&[u8]; 10] = [
            b"SELECT 'a;''\n\\connect x\n', \"b;\"\"\";",
            b"SELECT E'\\';', '\\', e'\\\\';",
            b"CREATE FUNCTION f() AS $_$ $$; \n-- '\n $_$;",
            b"SELECT a$b$, $1 /* ; /* ' */ ; */ -- ;\n;",
            b"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);",
            b"CREATE FUNCTION begin() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END AS end; END;",
            b"BEGIN;",
            b"INSERT INTO t VALUES ('\xe9;');",
            b"\\restrict abc\n",
            b"COPY t (a) FROM stdin;\n';\n\\\\.\n-- x\n\\.\n",
        ];
        let between = ["", "\n", " ; ", "\r\n-- it's;\n", "/* ;\n' */"];
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let (mut text, mut expected) = (Vec::new(), Vec::new());
            for statement in (0..5).map(|_| statements[rng.usize(..10)]).collect::<Vec<_>>() {
                text.extend([between[rng.usize(..5)].as_bytes(), statement].concat());
                expected.push(match statement.starts_with(b"COPY") {
                    true => b"COPY t (a) FROM stdin;';\n\\\\.\n-- x\n".to_vec(),
                    false => statement.to_vec(),
                });
            }
            assert_eq!(split(&text).unwrap(), expected, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn a_dump_that_is_cut_anywhere_is_refused() {
        let head = "-- PostgreSQL database dump\n";
        let text = format!(
            "{head}SET standard_conforming_strings = off;\nSELECT '\\'';\nCOPY t FROM stdin;\n1\n\\.\n-- PostgreSQL database dump complete"
        );
        assert_eq!(split(text.as_bytes()).unwrap().len(), 3);
        assert!((head.len()..text.len()).all(|end| split(&text.as_bytes()[..end]).is_err()));
    }

    #[test]
    fn any_bytes_can_be_split() {
        let (signs, mut rng) = (b"'\"$e\\;()-/*\n a\xff", fastrand::Rng::with_seed(5));
        for _ in 0..20_000 {
            let text = Vec::from_iter((0..12).map(|_| signs[rng.usize(..signs.len())]));
            assert!(split(&text).map_or(0, |all| all.concat().len()) <= text.len());
        }
    }
}
