//! The 22 queries derived from TPC-H: tpchgen's templates, with the values of its answers.

use anyhow::Result;
use regex_lite::{Captures, Regex};

use crate::sys::error::refuse;

pub const QUERIES: u32 = 22;
const FACTORS: std::ops::RangeInclusive<f64> = 0.01..=10_000.0;

/// Each query's parameters, split by `|`, and its row limit.
const VALUES: [(&str, Option<u32>); QUERIES as usize] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|FRACTION", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

/// Refuses a scale factor whose tables cannot be loaded.
pub fn check_factor(factor: f64) -> Result<()> {
    if !FACTORS.contains(&factor) {
        refuse!("the scale_factor must be from 0.01 to 10000");
    } else if repeats_a_supplier(factor) {
        let mut larger =
            ((factor * 1e3) as u32 + 1..).map(|thousandths| f64::from(thousandths) / 1e3);
        let next = larger.find(|&factor| !repeats_a_supplier(factor)).expect("large factors work");
        refuse!(
            "at the scale factor {factor}, TPC-H's formula gives a part the same supplier twice; use {next}"
        );
    }
    Ok(())
}

/// A part's four suppliers are a stride apart, which grows with the part's number and may wrap around.
fn repeats_a_supplier(factor: f64) -> bool {
    let (suppliers, parts) = ((1e4 * factor) as u64, (2e5 * factor) as u64);
    let mut strides = (0..=(parts - 1) / suppliers).map(|lap| suppliers / 4 + lap);
    strides.any(|stride| (1..4).any(|steps| (steps * stride).is_multiple_of(suppliers)))
}

/// One statement without its semicolon. `number` is from 1 to [`QUERIES`].
pub fn query(number: u32, factor: f64) -> String {
    let pattern = |text| Regex::new(text).expect("the pattern is valid");
    let (values, limit) = VALUES[number as usize - 1];
    let values = values.replace("FRACTION", &format!("{:.12}", 0.0001 / factor));
    let values: Vec<_> = values.split('|').collect();
    let template = tpchgen::q_and_a::queries::query(number as i32).expect("there are 22");
    // Query 15 makes a view, which a read-only connection cannot.
    let view = pattern(r"(?s)create view (\S+ \(.*?\)) as(.*?);(.*?);.*");
    let text =
        view.replace(template, "with $1 as ($2)$3").replace(":s", "").replace("day (3)", "day");
    let text = pattern(r":(\d+)").replace_all(&text, |found: &Captures| {
        values[found[1].parse::<usize>().expect("digits") - 1]
    });
    let limit = limit.map_or(String::new(), |rows| format!("\nlimit {rows}"));
    text.trim().trim_end_matches(';').to_owned() + &limit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_is_one_statement_with_no_blank_left() {
        for number in 1..=QUERIES {
            let text = query(number, 0.1);
            assert!(!text.contains([':', ';']) && !text.contains("view"), "{text}");
        }
        assert!(query(11, 0.1).contains("* 0.001000"));
    }

    #[test]
    fn exactly_the_factors_that_repeat_a_key_are_refused() {
        let supplier = tpchgen::generators::PartSuppGeneratorIterator::select_part_supplier;
        let mut rng = fastrand::Rng::with_seed(5);
        let steps = (100..300).map(|n| f64::from(n) / 1e4);
        for factor in steps.chain((0..200).map(|_| 0.01 + rng.f64() * 0.03)) {
            let repeats = (1..=(2e5 * factor) as i64).any(|part| {
                let four = [0, 1, 2, 3].map(|n| supplier(part, n, factor));
                (1..4).any(|n| four[..n].contains(&four[n]))
            });
            assert_eq!(check_factor(factor).is_err(), repeats, "{factor}");
        }
        assert!(check_factor(0.012).unwrap_err().to_string().ends_with("use 0.013"));
        assert!(check_factor(f64::NAN).is_err() && check_factor(10_000.0).is_ok());
    }

    #[test]
    #[ignore = "needs scale factor 1 on the server that PGHOST names; see make bench ARGS=tpch_answers"]
    fn the_answers_are_tpchgens() {
        let connection =
            crate::pg::connection::Endpoint::parse("postgres").unwrap().connect().unwrap();
        connection.execute("RESET search_path").unwrap();
        // The answers are rounded to two places, and that of 17 was computed with less precision.
        let agree = |(found, expected): (&str, &str)| match (
            found.trim().parse::<f64>(),
            expected.trim().parse::<f64>(),
        ) {
            (Ok(found), Ok(expected)) => {
                (found - expected).abs() <= 0.0051f64.max(expected.abs() * 1e-7)
            }
            _ => found.trim() == expected.trim(),
        };
        let mut rows = 0;
        for number in 1..=QUERIES {
            let line = "SELECT string_agg(value, '|' ORDER BY ordinality) FROM json_each_text(to_json(a)) WITH ORDINALITY";
            let found = connection
                .column(&format!("SELECT ({line}) FROM ({}) a", query(number, 1.0)), &[])
                .unwrap();
            let answer = tpchgen::q_and_a::answers_sf1::answer(number as i32).unwrap();
            let expected: Vec<_> =
                answer.lines().filter(|line| !line.trim().is_empty()).skip(1).collect();
            assert_eq!(found.len(), expected.len(), "rows of query {number}");
            for (found, expected) in found.iter().zip(expected) {
                let mut pairs = found.split('|').zip(expected.split('|'));
                // tpchgen's answer has only the first digits of the keys of 11.
                if number == 11 {
                    assert!(
                        pairs.next().is_some_and(|(key, digits)| key.starts_with(digits.trim()))
                    );
                }
                assert!(pairs.all(agree), "query {number}:\n{found}\n{expected}");
            }
            rows += found.len();
        }
        println!("all {QUERIES} answers agree, {rows} rows");
    }
}
