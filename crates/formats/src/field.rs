//! Numbers as they stand in a line of output, in any locale.

/// The number that `text` starts with, after blanks. Its decimal sign may be a comma; a unit or a
/// remark may follow. `None` also for NaN and infinity.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim_start();
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (whole, rest) = text.split_at(digits(text));
    let fraction = rest.strip_prefix(['.', ',']).map_or("", |rest| &rest[..digits(rest)]);
    let value: f64 = format!("{whole}.{fraction}0").parse().ok()?;
    (!whole.is_empty() && value.is_finite()).then_some(value)
}

/// The whole number that `text` starts with.
pub fn count(text: &str) -> Option<u32> {
    number(text).filter(|n| n.fract() == 0.0 && *n <= f64::from(i32::MAX)).map(|n| n as u32)
}

/// The number that follows the first `label` in a line.
pub fn after(line: &str, label: &str) -> Option<f64> {
    number(line.split_once(label)?.1.trim_start_matches([' ', ':', '=']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_ends_at_its_unit_and_may_have_a_decimal_comma() {
        for (text, value) in [(" 27.26ms", 27.26), ("0,5 s", 0.5), ("16, tps", 16.0), ("7/10", 7.0)]
        {
            assert_eq!(number(text), Some(value), "{text}");
        }
        for text in ["", "NaN", "-nan", "inf", ".5", "-1", &"9".repeat(400)] {
            assert_eq!(number(text), None, "{text}");
        }
    }
}
