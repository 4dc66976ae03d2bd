//! Labels and numbers as they stand in a line of output, in any locale.

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The groups of digits that `text` starts with, and the marks between them.
fn groups(text: &str) -> (Vec<&str>, Vec<char>) {
    let (mut rest, mut groups, mut marks) = (text.trim_start(), Vec::new(), Vec::new());
    while digits(rest) > 0 && groups.len() < 8 {
        let (group, after) = rest.split_at(digits(rest));
        groups.push(group);
        let Some(next) = after.strip_prefix(['.', ',', '\'']).filter(|next| digits(next) > 0)
        else {
            break;
        };
        marks.extend(after.chars().next());
        rest = next;
    }
    (groups, marks)
}

/// The number that `text` starts with, after blanks. Its decimal sign may be a comma, and someone
/// may have grouped its thousands; a unit or a remark may follow. `None` also for NaN and infinity.
pub fn number(text: &str) -> Option<f64> {
    let (groups, marks) = groups(text);
    let has_fraction =
        marks.last().is_some_and(|&last| last != '\'' && (marks.len() == 1 || last != marks[0]));
    let (whole, fraction) = groups.split_at(groups.len().checked_sub(usize::from(has_fraction))?);
    let is_grouped = whole.get(1..)?.iter().all(|group| group.len() == 3);
    let value: f64 = format!("{}.{}0", whole.concat(), fraction.concat()).parse().ok()?;
    (is_grouped && value < 1e18).then_some(value)
}

/// The whole number that `text` starts with, in which any mark groups thousands.
pub fn whole(text: &str) -> Option<f64> {
    let (groups, _) = groups(text);
    groups.get(1..)?.iter().all(|group| group.len() == 3).then(|| number(&groups.concat()))?
}

pub fn count(text: &str) -> Option<u32> {
    whole(text).filter(|n| (1.0..=f64::from(i32::MAX)).contains(n)).map(|n| n as u32)
}

/// What follows `label` and its colon or equals sign, wherever in the line the label starts a word.
pub fn value<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    line.match_indices(label).find_map(|(at, _)| {
        let rest =
            line[at + label.len()..].trim_start_matches([' ', '*']).strip_prefix([':', '='])?;
        (!line[..at].ends_with(char::is_alphanumeric)).then(|| rest.trim_matches([' ', '*', '`']))
    })
}

/// A line without colours and with single plain blanks.
pub fn tidy(line: &str) -> String {
    let mut pieces = line.split("\x1b[");
    let first = pieces.next();
    let plain: String = first
        .into_iter()
        .chain(pieces.map(|piece| {
            piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest)
        }))
        .collect();
    let words = plain.split(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_ends_at_its_unit_and_may_have_any_marks() {
        for (text, value) in [
            (" 27.26ms", 27.26),
            ("0,5 s", 0.5),
            ("16, tps", 16.0),
            ("7/10", 7.0),
            ("3,520.25", 3520.25),
            ("3.520,25", 3520.25),
            ("1,055,871", 1_055_871.0),
            ("1'055", 1055.0),
        ] {
            assert_eq!(number(text), Some(value), "{text}");
        }
        for text in ["", "NaN", "-nan", "inf", ".5", "-1", "1.2.3", &"9".repeat(400)] {
            assert_eq!(number(text), None, "{text}");
        }
        assert_eq!([count("1,000"), count("1.5"), count("0")], [Some(1000), None, None]);
    }

    #[test]
    fn a_label_is_found_behind_a_prefix_and_inside_markup() {
        let line = tidy("\u{feff}db_1 |\t\x1b[1m**tps**\u{a0}=  12.5\x1b[0m\r");
        assert_eq!((value(&line, "tps"), value("https://x", "tps")), (Some("12.5"), None));
    }
}
