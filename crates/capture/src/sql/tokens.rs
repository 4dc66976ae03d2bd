//! SQL as tokens, without comments.

use squawk_lexer::{LiteralKind, TokenKind, tokenize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Word,
    /// A name in double quotes.
    Quoted,
    Number,
    Text,
    Parameter,
    /// One character of punctuation or of an operator.
    Sign(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub class: Class,
    pub start: u32,
    pub end: u32,
}

/// False if the text is cut or is no SQL. Its tokens might then be parts of a value.
pub fn cut(text: &str, tokens: &mut Vec<Token>) -> bool {
    tokens.clear();
    let (mut end, mut depth, mut is_sound) = (0, 0, memchr::memchr(0, text.as_bytes()).is_none());
    for token in tokenize(text) {
        let start = end;
        end += token.len;
        let (class, is_whole) = match token.kind {
            TokenKind::Whitespace | TokenKind::LineComment => continue,
            TokenKind::BlockComment { terminated } => {
                is_sound &= terminated;
                continue;
            }
            TokenKind::Ident => (Class::Word, true),
            // Escapes could hide a name from `danger`.
            TokenKind::QuotedIdent { terminated, uescape } => {
                (Class::Quoted, terminated && !uescape)
            }
            TokenKind::PositionalParam { .. } => (Class::Parameter, true),
            TokenKind::Literal { kind } => match kind {
                LiteralKind::Int { .. } | LiteralKind::Numeric { .. } => (Class::Number, true),
                LiteralKind::Str { terminated }
                | LiteralKind::NationalStr { terminated }
                | LiteralKind::ByteStr { terminated }
                | LiteralKind::BitStr { terminated }
                | LiteralKind::DollarQuotedString { terminated }
                | LiteralKind::UnicodeEscStr { terminated }
                | LiteralKind::EscStr { terminated } => (Class::Text, terminated),
            },
            kind => {
                let sign = text.as_bytes()[start as usize];
                depth += i32::from(sign == b'(') - i32::from(sign == b')');
                (Class::Sign(sign), !matches!(kind, TokenKind::Unknown) && depth >= 0)
            }
        };
        is_sound &= is_whole;
        match tokens.last_mut() {
            Some(last) if class == Class::Text && last.class == Class::Text => last.end = end,
            _ => tokens.push(Token { class, start, end }),
        }
    }
    is_sound && depth == 0
}

/// Tokens with their text. Beyond either end there is nothing, so that looking around needs no checks.
#[derive(Clone, Copy)]
pub struct Sql<'a> {
    pub source: &'a str,
    pub tokens: &'a [Token],
}

impl<'a> Sql<'a> {
    pub fn len(self) -> usize {
        self.tokens.len()
    }

    #[inline]
    pub fn class(self, at: usize) -> Option<Class> {
        self.tokens.get(at).map(|token| token.class)
    }

    #[inline]
    pub fn raw(self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |t| &self.source[t.start as usize..t.end as usize])
    }

    /// Whether it is one of these key words, which are given in lower case.
    /// Inlined, it mostly comes down to comparing a length with constants.
    #[inline(always)]
    pub fn is(self, at: usize, words: &[&str]) -> bool {
        let Some(&Token { class: Class::Word, start, end }) = self.tokens.get(at) else {
            return false;
        };
        let raw = &self.source.as_bytes()[start as usize..end as usize];
        words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(raw))
    }

    #[inline]
    pub fn is_sign(self, at: usize, sign: u8) -> bool {
        self.class(at) == Some(Class::Sign(sign))
    }

    /// A word in lower case, or what stands within quotes.
    pub fn name(self, at: usize) -> String {
        let raw = self.raw(at);
        match self.class(at) {
            Some(Class::Word) => raw.to_ascii_lowercase(),
            Some(Class::Quoted | Class::Text) => raw.trim_matches(['"', '\'']).into(),
            _ => String::new(),
        }
    }

    pub fn find(self, words: &[&str]) -> Option<usize> {
        (0..self.len()).find(|&at| self.is(at, words))
    }

    pub fn slice(self, from: usize, to: usize) -> Self {
        Self { tokens: self.tokens.get(from..to).unwrap_or(&[]), ..self }
    }

    /// From the first token to the last.
    pub fn text(self) -> &'a str {
        let ends = self.tokens.first().zip(self.tokens.last());
        ends.map_or("", |(first, last)| &self.source[first.start as usize..last.end as usize])
    }

    /// The place of the bracket that closes the one at `open`, or else the end.
    pub fn closing(self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |&at: &usize| {
            depth += self.nesting(at);
            depth <= 0
        };
        (open..self.len()).find(closes).unwrap_or(self.len())
    }

    #[inline]
    pub fn nesting(self, at: usize) -> i32 {
        match self.class(at) {
            Some(Class::Sign(b'(' | b'[')) => 1,
            Some(Class::Sign(b')' | b']')) => -1,
            _ => 0,
        }
    }

    /// The parts between the signs that stand outside brackets. None is empty.
    pub fn split(self, sign: u8) -> impl Iterator<Item = Self> {
        let (mut start, mut depth, mut is_body) = (0, 0, false);
        let ends = move |&at: &usize| {
            match self.class(at) {
                None => return true,
                Some(Class::Sign(own)) if own == sign => return depth == 0 && !is_body,
                // A function's body between BEGIN ATOMIC and END has semicolons of its own.
                Some(Class::Word) if is_body => {
                    is_body = !(self.is_sign(at - 1, b';') && self.is(at, &["end"]));
                }
                Some(Class::Word) => {
                    is_body = self.is(at, &["atomic"]) && self.is(at.wrapping_sub(1), &["begin"]);
                }
                _ => depth += self.nesting(at),
            }
            false
        };
        let parts = (0..=self.len()).filter(ends);
        let parts = parts.map(move |at| self.slice(std::mem::replace(&mut start, at + 1), at));
        parts.filter(|part| part.len() > 0)
    }

    /// The number of the parameter at that place.
    #[inline]
    pub fn parameter(self, at: usize) -> Option<usize> {
        (self.class(at) == Some(Class::Parameter)).then(|| self.raw(at)[1..].parse().ok())?
    }
}
