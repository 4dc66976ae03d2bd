//! Cuts a script into tokens: SQL as the server's lexer does, and meta-commands as psql and pgbench do.

use std::ops::Range;

use squawk_lexer::{LiteralKind, TokenKind, tokenize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A keyword or a name, in lower case.
    Word,
    /// A name that was in double quotes.
    Quoted,
    /// A string's value.
    Text,
    /// A number or a sign. `\;` is one.
    Sign,
    /// A meta-command, with its backslash and its arguments.
    Meta,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub text: String,
    pub span: Range<usize>,
}

impl Token {
    /// Whether it is one of these keywords or signs.
    pub fn is(&self, words: &[&str]) -> bool {
        matches!(self.kind, Kind::Word | Kind::Sign) && words.contains(&self.text.as_str())
    }

    /// A meta-command's name, with the backslash, and its arguments.
    pub fn command(&self) -> Option<(&str, &str)> {
        let parts = self.text.split_once(char::is_whitespace).unwrap_or((&self.text, ""));
        (self.kind == Kind::Meta).then_some(parts)
    }
}

/// Without comments, and without the rows that follow `COPY FROM stdin`.
pub fn of(script: &str) -> Vec<Token> {
    let (mut tokens, mut at, mut statement) = (Vec::<Token>::new(), 0, 0);
    let mut follows_escapes = false;
    while let Some(lexed) = tokenize(&script[at..]).next() {
        let (start, rest) = (at, &script[at..]);
        // A string that goes on in the next line keeps the escapes of its first part.
        let again = (follows_escapes && rest.starts_with('\'')).then(|| format!("E{rest}"));
        let lexed = again.as_deref().and_then(|text| tokenize(text).next()).unwrap_or(lexed);
        let raw = &again.as_deref().unwrap_or(rest)[..lexed.len as usize];
        at += raw.len() - usize::from(again.is_some());
        let (kind, text) = match lexed.kind {
            TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment { .. } => {
                continue;
            }
            TokenKind::Ident => (Kind::Word, raw.to_ascii_lowercase()),
            TokenKind::QuotedIdent { .. } => (Kind::Quoted, unquoted(raw, '"')),
            TokenKind::Literal { kind: LiteralKind::DollarQuotedString { .. } } => {
                let (tag, body) = raw.split_at(raw[1..].find('$').map_or(0, |at| at + 2));
                (Kind::Text, body.strip_suffix(tag).unwrap_or(body).into())
            }
            TokenKind::Literal { .. } if raw.contains('\'') => (Kind::Text, unquoted(raw, '\'')),
            _ if ["\\;", "\\:", "::"].iter().any(|sign| rest.starts_with(sign)) => {
                at = start + 2;
                (Kind::Sign, rest[..2].into())
            }
            _ if rest.starts_with("\\\\") => {
                at = start + 2;
                continue;
            }
            _ if raw == "\\" => {
                at = start + meta_length(rest);
                (Kind::Meta, script[start..at].replace("\\\n", " "))
            }
            _ => (Kind::Sign, raw.into()),
        };
        follows_escapes = kind == Kind::Text && raw.starts_with(['E', 'e']);
        let mut token = Token { kind, text, span: start..at };
        if kind == Kind::Meta || token.is(&[";"]) {
            let has_rows = match token.command() {
                Some(("\\copy", words)) => reads_stdin(&of(&words.replace('\\', " "))),
                Some(_) => false,
                None => tokens[statement..]
                    .first()
                    .is_some_and(|first| first.is(&["copy"]) && reads_stdin(&tokens[statement..])),
            };
            if has_rows {
                at += script[at..].find("\n\\.").map_or(script.len() - at, |end| end + 3);
                token.span.end = if kind == Kind::Meta { at } else { token.span.end };
            }
            statement = tokens.len() + 1;
        }
        match tokens.last_mut() {
            Some(last) if (last.kind, kind) == (Kind::Text, Kind::Text) => {
                last.text += &token.text;
                last.span.end = at;
            }
            _ => tokens.push(token),
        }
    }
    tokens
}

fn reads_stdin(tokens: &[Token]) -> bool {
    tokens.windows(2).any(|pair| pair[0].is(&["from"]) && pair[1].is(&["stdin"]))
}

/// A meta-command ends with its line, which pgbench lets a backslash prolong. In psql most also end
/// at the next backslash outside quotes.
fn meta_length(text: &str) -> usize {
    let takes_line = ["\\!", "\\copy", "\\shell", "\\setshell"].iter().any(|n| text.starts_with(n));
    let (mut quote, mut chars) = (None, text.char_indices().skip(1).peekable());
    while let Some((at, c)) = chars.next() {
        match c {
            '\n' => return at,
            '\\' if quote.is_some() || chars.peek().is_some_and(|next| next.1 == '\n') => {
                chars.next();
            }
            '\\' if !takes_line => return at,
            '\'' | '"' | '`' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    text.len()
}

/// The value of a string or a quoted name, with any prefix.
fn unquoted(raw: &str, quote: char) -> String {
    let (prefix, rest) = raw.split_once(quote).unwrap_or(("", raw));
    let (is_c, is_unicode) = (prefix.eq_ignore_ascii_case("e"), prefix.ends_with('&'));
    let mut chars = rest.strip_suffix(quote).unwrap_or(rest).chars().peekable();
    let mut value = String::new();
    while let Some(c) = chars.next() {
        if c != '\\' || !(is_c || is_unicode) {
            chars.next_if(|&next| c == quote && next == quote);
            value.push(c);
            continue;
        }
        let mark = chars.next_if(|&mark| if is_c { "xuU".contains(mark) } else { mark == '+' });
        let (radix, most) = match mark {
            Some('x') => (16, 2),
            Some('+') => (16, 6),
            Some('U') => (16, 8),
            None if is_c => (8, 3),
            _ => (16, 4),
        };
        let digits: String =
            (0..most).map_while(|_| chars.next_if(|c| c.is_digit(radix))).collect();
        value.extend(match u32::from_str_radix(&digits, radix) {
            Ok(code) => char::from_u32(code),
            Err(_) => mark.or_else(|| chars.next()).map(|c| match c {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'f' => '\x0c',
                other => other,
            }),
        });
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: [&str; 24] = [
        "'",
        "\"",
        "$",
        "$$",
        "$a$",
        "\\",
        "--",
        "/*",
        "*/",
        "\n",
        ";",
        " ",
        "E",
        "U&",
        "é",
        "0",
        "x",
        "\\.",
        "\\copy ",
        "copy ",
        "from stdin",
        ":",
        "\u{feff}",
        "do ",
    ];

    fn noise(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..12)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
    }

    #[test]
    fn any_text_comes_out_of_any_quotes_as_it_went_in() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text = noise(&mut random);
            let coded =
                |each: fn(u32) -> String| String::from_iter(text.chars().map(|c| each(c as u32)));
            for literal in [
                format!("'{}'", text.replace('\'', "''")),
                format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
                format!("e'{}'", coded(|code| format!("\\u{code:04x}"))),
                format!("U&'{}'", coded(|code| format!("\\{code:04x}"))),
                format!("$tag${text}$tag$"),
                format!("\"{}\"", text.replace('"', "\"\"")),
            ] {
                let found = of(&format!("SELECT /* /* ' */ $$ */ {literal}; -- '\nEND"));
                let found: Vec<_> = found.iter().map(|token| &token.text).collect();
                assert_eq!(found, ["select", &text, ";", "end"], "{literal}");
            }
        }
    }

    #[test]
    fn damaged_text_still_gives_tokens_in_order() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let text = noise(&mut random);
            let tokens = of(&text);
            assert!(tokens.iter().all(|token| text.get(token.span.clone()).is_some()), "{text}");
            assert!(tokens.is_sorted_by(|a, b| a.span.end <= b.span.start), "{text}");
        }
    }
}
