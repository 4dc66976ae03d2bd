//! A digest of a result's rows, in constant space, to tell whether two variants gave the same answer.
//!
//! Rounding floats would still part two sums that lie on either side of a rounding step. So each
//! column of numbers is also added up, with weights drawn from the rest of the row, and two such
//! totals are compared within a tolerance.

use std::fmt;

use benchprobe_model::digest;

const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const NUMERIC: u32 = 1700;
/// A fraction with this many digits came from a float or a division, whatever its type is now.
const FLOAT_DIGITS: usize = 13;
/// Relative differences of a value: up to the first is noise, and beyond the second is not.
const DOUBLE_NOISE: [f64; 2] = [1e-11, 1e-7];
const SINGLE_NOISE: [f64; 2] = [1e-5, 1e-2];
/// Totals are whole numbers of this unit, so that their own order of summing does not matter.
const UNIT: f64 = 1e-15;

/// Which order of rows is part of the answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Ignored,
    Heeded,
    /// Only that of these keys, counted from 0, so that rows which tie may change places. Noise may
    /// part floats that tie, so the keys count only up to the first of those.
    By(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Same,
    /// Floats differ by more than usual noise, but by no more than a long sum could.
    Unclear,
    Differs,
}

#[derive(Clone, Copy, Debug, Default)]
struct Column {
    /// The type, if it is one with fractions.
    number: Option<u32>,
    /// With weights from the rest of each row: without its numbers, and without only its floats.
    totals: [i128; 2],
    /// A sum of the hashes of its numbers, each mixed with the first of those weights.
    exact: u64,
    has_floats: bool,
    /// A chain of the hashes of its values.
    sequence: u64,
}

/// What it displays may be stored: without the salt, no guess at a value can be tried against it.
#[derive(Clone)]
pub struct Rows {
    salt: u64,
    order: Order,
    count: u64,
    /// Sums of the rows' hashes: with all values, without the numbers, and without only the floats.
    whole: u64,
    without_numbers: u64,
    without_floats: u64,
    /// Chains of the first two hashes, where all the order counts.
    sequence: u64,
    sequence_without_numbers: u64,
    columns: Vec<Column>,
    /// Floats in an array, a JSON value or a text, where they are not added up.
    has_floats_in_text: bool,
}

fn mix(a: u64, b: u64) -> u64 {
    digest::of_encoded(&(u128::from(a) << 64 | u128::from(b)).to_le_bytes())
}

fn has_long_fraction(text: &[u8]) -> bool {
    let mut runs = text.split(|byte| !byte.is_ascii_digit() && *byte != b'.');
    runs.any(|run| run.len() > FLOAT_DIGITS && run.iter().filter(|&&b| b == b'.').count() == 1)
}

/// So that 1.50 is 1.5, and -0 is 0.
fn plain_number(text: &str) -> &str {
    let has_fraction = text.contains('.') && !text.contains('e');
    let text = if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    if text == "-0" { "0" } else { text }
}

impl Rows {
    /// Only digests with one salt can be compared, and [`Order::Heeded`] only with itself.
    /// Draw the salt at random, and do not store it.
    pub fn new(salt: u64, order: Order) -> Self {
        Self {
            salt,
            order,
            count: 0,
            whole: 0,
            without_numbers: 0,
            without_floats: 0,
            sequence: 0,
            sequence_without_numbers: 0,
            columns: Vec::new(),
            has_floats_in_text: false,
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Adds a row: for each column its type's oid, and its text unless it is NULL.
    pub fn add<'v>(&mut self, row: impl IntoIterator<Item = (u32, Option<&'v [u8]>)>) {
        // Each is with all values, without the numbers, and without only the floats.
        let (mut all, mut numbers) = ([self.salt; 3], Vec::new());
        for (at, (oid, value)) in row.into_iter().enumerate() {
            if at == self.columns.len() {
                let number = [FLOAT4, FLOAT8, NUMERIC].contains(&oid).then_some(oid);
                self.columns.push(Column { number, sequence: self.salt, ..Column::default() });
            }
            let text = value.filter(|_| self.columns[at].number.is_some());
            let text = text.and_then(|text| str::from_utf8(text).ok()).map(plain_number);
            let number = text.and_then(|text| text.parse::<f64>().ok()).filter(|n| n.is_finite());
            let value = text.map(str::as_bytes).or(value);
            let (hash, is_long) =
                value.map_or((0, false), |v| (digest::of_bytes(v), has_long_fraction(v)));
            let is_float = number.is_some() && (oid != NUMERIC || is_long);
            self.columns[at].has_floats |= is_float;
            self.has_floats_in_text |= number.is_none() && is_long;
            numbers.extend(number.map(|number| (at, number, hash)));
            for (all, is_left_out) in all.iter_mut().zip([false, number.is_some(), is_float]) {
                *all = mix(*all, if is_left_out { 1 } else { hash });
            }
            self.columns[at].sequence = mix(self.columns[at].sequence, hash);
        }
        self.count += 1;
        self.whole = self.whole.wrapping_add(all[0]);
        self.without_numbers = self.without_numbers.wrapping_add(all[1]);
        if self.order == Order::Heeded {
            self.sequence = mix(self.sequence, all[0]);
            self.sequence_without_numbers = mix(self.sequence_without_numbers, all[1]);
        }
        let place = if self.order == Order::Heeded { self.count } else { 0 };
        let rests = [all[1], all[2]].map(|rest| mix(rest, place));
        self.without_floats = self.without_floats.wrapping_add(rests[1]);
        for (at, number, hash) in numbers {
            let column = &mut self.columns[at];
            column.exact = column.exact.wrapping_add(mix(rests[0], hash));
            for (total, rest) in column.totals.iter_mut().zip(rests) {
                let weight = 1.0 + rest as f64 / u64::MAX as f64;
                // A difference of asinh is relative, but absolute near zero, where sums cancel.
                *total += (weight * number.asinh() / UNIT) as i128;
            }
        }
    }

    /// Whether the columns whose order counts had the same values, in the same order. If they had,
    /// a LIMIT may have chosen other rows among those that tie.
    pub fn has_same_keys(&self, other: &Self) -> bool {
        (self.count, self.sequence) == (other.count, other.sequence) && self.is_in_order_of(other)
    }

    fn keys(&self) -> &[usize] {
        if let Order::By(keys) = &self.order { keys } else { &[] }
    }

    fn is_in_order_of(&self, other: &Self) -> bool {
        let pairs =
            self.keys().iter().map_while(|&at| self.columns.get(at).zip(other.columns.get(at)));
        pairs
            .take_while(|(a, b)| !a.has_floats && !b.has_floats)
            .all(|(a, b)| a.sequence == b.sequence)
    }

    /// By the keys of `self`.
    pub fn compare(&self, other: &Self) -> Likeness {
        let pairs = || self.columns.iter().zip(&other.columns);
        let exact = |rows: &Self| (rows.without_numbers, rows.sequence_without_numbers);
        let has_floats = pairs().any(|(a, b)| a.has_floats || b.has_floats);
        if (self.count, self.columns.len()) != (other.count, other.columns.len())
            || !self.is_in_order_of(other)
        {
            Likeness::Differs
        } else if (self.whole, self.sequence) == (other.whole, other.sequence) {
            Likeness::Same
        } else if has_floats && exact(self) == exact(other) {
            // Noise can also turn a short fraction into a long one.
            let is_aligned = self.without_floats == other.without_floats;
            let best = if is_aligned { Likeness::Same } else { Likeness::Unclear };
            pairs().map(|(a, b)| self.compare_columns(a, b, is_aligned)).fold(best, Likeness::max)
        } else if self.has_floats_in_text
            || other.has_floats_in_text
            || has_floats && pairs().any(|(a, b)| a.number.is_some() != b.number.is_some())
        {
            Likeness::Unclear
        } else {
            Likeness::Differs
        }
    }

    /// `is_aligned` says that the rows are the same but for their floats.
    fn compare_columns(&self, a: &Column, b: &Column, is_aligned: bool) -> Likeness {
        if !a.has_floats && !b.has_floats {
            return if a.exact == b.exact { Likeness::Same } else { Likeness::Differs };
        }
        let is_single = [a, b].iter().any(|column| column.number == Some(FLOAT4));
        let [usual, most] = if is_single { SINGLE_NOISE } else { DOUBLE_NOISE };
        let [a, b] = [a, b].map(|column| column.totals[usize::from(is_aligned)]);
        // The whole gap may come from one row, or a little of it from each.
        match a.abs_diff(b) as f64 * UNIT / 2.0 {
            gap if gap <= usual => Likeness::Same,
            gap if gap <= most * self.count as f64 => Likeness::Unclear,
            _ => Likeness::Differs,
        }
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys = self.keys().iter().filter_map(|&at| Some(self.columns.get(at)?.sequence));
        write!(
            f,
            "{} rows, {:08x}",
            self.count,
            keys.fold(mix(self.whole, self.sequence), mix) >> 32
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Likeness::{Differs, Same, Unclear};
    use super::*;

    const TEXT: u32 = 25;

    /// Rows are parted by `;` and values by `,`. `~` is NULL.
    fn rows(order: Order, types: &[u32], text: &str) -> Rows {
        let mut rows = Rows::new(7, order);
        for row in text.split(';') {
            let values = row.split(',').map(|value| (value != "~").then_some(value.as_bytes()));
            rows.add(types.iter().copied().zip(values));
        }
        rows
    }

    fn compare(order: Order, types: &[u32], a: &str, b: &str) -> Likeness {
        rows(order.clone(), types, a).compare(&rows(order, types, b))
    }

    #[test]
    fn every_value_counts_in_its_own_row_and_column() {
        for (a, b) in [
            ("a,~", "a,"),
            ("ab,c", "a,bc"),
            ("a,b", "b,a"),
            ("a,1;b,2", "a,2;b,1"),
            ("a,1;a,1;b,2", "a,1;b,2;b,2"),
            ("a,1", "a,1;a,1"),
        ] {
            for second in [TEXT, NUMERIC, FLOAT8] {
                assert_eq!(compare(Order::Ignored, &[TEXT, second], a, b), Differs, "{a} {b}");
            }
        }
        assert_eq!(compare(Order::Ignored, &[NUMERIC], "1.50;100;-0.0", "0;1.5;100.00"), Same);
        assert_eq!(compare(Order::Ignored, &[NUMERIC], "9999999999.01", "9999999999.02"), Differs);
        assert_eq!(compare(Order::Ignored, &[FLOAT8], "NaN", "Infinity"), Differs);
    }

    #[test]
    fn order_counts_only_as_far_as_it_is_asked_for() {
        let (first, tied, other) = ("a,1;a,2;b,3", "a,2;a,1;b,3", "b,3;a,1;a,2");
        for second in [TEXT, FLOAT8] {
            let found = [Order::Ignored, Order::By(vec![0]), Order::Heeded].map(|order| {
                [tied, other].map(|rows| compare(order.clone(), &[TEXT, second], first, rows))
            });
            assert_eq!(found, [[Same, Same], [Same, Differs], [Differs, Differs]]);
        }
        let by_first = |text| rows(Order::By(vec![0]), &[TEXT, TEXT], text);
        assert!(by_first(first).has_same_keys(&by_first("a,7;a,8;b,9")));
        assert!(!by_first(first).has_same_keys(&by_first(other)));
    }

    #[test]
    fn another_order_of_summing_is_no_difference_but_a_missing_term_is() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let mut terms = Vec::from_iter((0..2000).map(|_| (random.f64() + 0.1) * 1e3));
            let sum = |terms: &[f64]| terms.iter().sum::<f64>().to_string();
            let single = |terms: &[f64]| terms.iter().map(|&t| t as f32).sum::<f32>().to_string();
            let before = [sum(&terms), single(&terms)];
            random.shuffle(&mut terms);
            assert_eq!(compare(Order::Ignored, &[FLOAT8], &before[0], &sum(&terms)), Same);
            assert_eq!(compare(Order::Ignored, &[FLOAT4], &before[1], &single(&terms)), Same);
            assert_eq!(compare(Order::Ignored, &[FLOAT8], &before[0], &sum(&terms[1..])), Differs);
        }
        assert_eq!(compare(Order::Ignored, &[FLOAT8], "1.1e-13", "-4e-14"), Same);
        assert_eq!(compare(Order::Ignored, &[TEXT], "{0.3}", "{0.30000000000000004}"), Unclear);
    }

    #[test]
    fn a_float_excuses_neither_exact_numbers_nor_one_wrong_row_among_many() {
        let mixed = |a, b| compare(Order::Ignored, &[NUMERIC, FLOAT8], a, b);
        assert_eq!(mixed("9999999999.01,0.3", "9999999999.02,0.3"), Differs);
        assert_eq!(mixed("1,0.3;2,0.7", "1,0.7;2,0.3"), Differs);
        assert_eq!(mixed("1,0.3;2,0.7", "2,0.7;1.0,0.30000000000000004"), Same);
        let [a, b] = ["5", "5.05"].map(|last| "1;".repeat(10_000) + last);
        assert_eq!(compare(Order::Ignored, &[FLOAT4], &a, &b), Unclear);
    }

    #[test]
    fn what_is_shown_depends_on_the_salt() {
        let shown = [1, 2].map(|salt| {
            let mut rows = Rows::new(salt, Order::Ignored);
            rows.add([(TEXT, Some(&b"secret"[..]))]);
            rows.to_string()
        });
        assert!(shown[0].starts_with("1 rows, ") && shown[0] != shown[1]);
    }
}
