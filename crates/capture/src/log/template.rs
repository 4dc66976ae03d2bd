//! A `log_line_prefix` that the user gave.

use super::prefix::{session_id_length, time_length};
use super::{Origin, session};

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Escape(char),
}

#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

impl Template {
    /// It may stand in the quotes of postgresql.conf.
    pub fn new(prefix: &str) -> Self {
        let prefix = prefix.strip_prefix('\'').and_then(|p| p.strip_suffix('\'')).unwrap_or(prefix);
        let (mut pieces, mut chars) = (Vec::new(), prefix.trim_end().chars());
        while let Some(c) = chars.next() {
            let escape = (c == '%').then(|| chars.find(|c| !c.is_ascii_digit() && *c != '-'));
            match (escape.flatten().filter(|&c| c != '%'), pieces.last_mut()) {
                (Some(letter), _) => pieces.push(Piece::Escape(letter)),
                (None, Some(Piece::Text(text))) => text.push(c),
                (None, _) => pieces.push(Piece::Text(c.into())),
            }
        }
        Self(pieces)
    }

    pub fn origin<'a>(&self, prefix: &'a str) -> Option<Origin<'a>> {
        let mut origin = Origin::default();
        // Free text can end in many places, so a line that does not fit could take very long.
        let mut tries = 2000;
        fit(&self.0, prefix.trim_end(), &mut origin, &mut tries).then_some(origin)
    }
}

fn fit<'a>(pieces: &[Piece], text: &'a str, origin: &mut Origin<'a>, tries: &mut u32) -> bool {
    let Some((piece, later)) = pieces.split_first() else { return text.is_empty() };
    let Some(left) = tries.checked_sub(1) else { return false };
    *tries = left;
    let letter = match piece {
        Piece::Text(own) => {
            let rest = text.strip_prefix(own).or((text == own.trim_end()).then_some(""));
            return rest.is_some_and(|rest| fit(later, rest, origin, tries));
        }
        Piece::Escape('q') => return text.is_empty() || fit(later, text, origin, tries),
        Piece::Escape(letter) => *letter,
    };
    let padding = text.len() - text.trim_start_matches(' ').len();
    let bytes = &text.as_bytes()[padding..];
    let least = match letter {
        't' | 'm' | 's' => time_length(bytes),
        'c' => session_id_length(bytes),
        'p' | 'l' => Some(bytes.iter().take_while(|b| b.is_ascii_digit()).count()),
        _ => None,
    };
    let (least, most) = match least {
        Some(0) => return false,
        Some(length) => {
            let rest = &text[padding + length..];
            (padding + length, text.len() - rest.trim_start_matches(' ').len())
        }
        None if "tmsc".contains(letter) => return false,
        None => (0, text.len()),
    };
    let is_name = matches!(letter, 'u' | 'd');
    let ends = (least..=most).filter(|&end| text.is_char_boundary(end));
    let mut ends = ends.filter(|&end| match later.first() {
        Some(Piece::Text(next)) => end == text.len() || text[end..].starts_with(next),
        _ => true,
    });
    // An address has colons, which a name that follows it must not take.
    let Some(end) = ends.find(|&end| {
        !(is_name && text[..end].contains(':')) && fit(later, &text[end..], origin, tries)
    }) else {
        return false;
    };
    let value = text[..end].trim();
    match letter {
        'u' => origin.user = value,
        'd' => origin.database = value,
        'a' => origin.application = value,
        'c' => origin.session = session(value),
        'p' if origin.session == 0 => origin.session = session(value),
        _ => {}
    }
    true
}
