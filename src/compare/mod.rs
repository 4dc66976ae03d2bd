//! Compares two statements, or one under two values of a setting, inside the calling backend.
// pgrx reads a function's columns from its signature, so those types cannot be given names.
#![allow(clippy::type_complexity, clippy::too_many_arguments)]

use std::time::{Duration, Instant};

use benchprobe_judge::{Method, estimate};
use benchprobe_model::defaults;
use benchprobe_stats::verdict::{Judgement, Verdict};
use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use pgrx::prelude::*;

use crate::error::{raise, required};
use side::{Setting, Side};

mod clock;
mod digest;
mod rows;
mod side;
mod statement;
mod turns;

const MOST_SECONDS: f64 = 3600.0;

struct Options {
    margin: f64,
    confidence: f64,
    budget: Duration,
}

fn between(value: f64, name: &str, (above, below): (f64, f64), hint: &str) -> f64 {
    if !(above < value && value < below) {
        raise(ERRCODE_INVALID_PARAMETER_VALUE, format!("{name} is out of range: {value}"), hint);
    }
    value
}

impl Options {
    fn new(margin: Option<f64>, confidence: Option<f64>, budget: Option<Interval>) -> Self {
        let of_budget = "Give a time up to '1 hour', such as '30 s'.";
        let seconds = required(budget, "budget", of_budget).as_micros() as f64 / 1e6;
        let (margin, confidence) =
            (margin.unwrap_or(defaults::MARGIN), confidence.unwrap_or(defaults::CONFIDENCE));
        Self {
            margin: between(margin, "margin", (0.0, 1.0), "Give a share, such as 0.05 for 5%."),
            confidence: between(
                confidence,
                "confidence",
                (0.5_f64.next_down(), 1.0),
                "Give a share from 0.5 to under 1, such as 0.99 for 99%.",
            ),
            budget: Duration::from_secs_f64(between(
                seconds,
                "budget",
                (0.0, MOST_SECONDS.next_up()),
                of_budget,
            )),
        }
    }
}

type Figure = Option<f64>;
type Row = (String, f64, Figure, Figure, bool, String, f64, f64, i64, Figure, Option<String>);

fn compare(sides: [Side; 2], Options { margin, confidence, budget }: Options) -> Row {
    let (start, rules) = (Instant::now(), Method::rules_for_one(margin, confidence));
    let (rows, rounds) = side::with_one_snapshot(|| {
        let rows = rows::check(&sides, start + budget / 4);
        // Where the rows differ, no precision would change the verdict.
        let is_enough = |j: Judgement| j.settled || (rows.differ() && j.half_width.is_some());
        let is_settled = |speed: &[f64]| rules.paired(speed, &[]).is_some_and(is_enough);
        let rounds = turns::take(|side| sides[side].time(), is_settled, start + budget);
        (rows, rounds)
    });
    let judgement = rules.paired(&rounds.speed, &[]).expect("a round's times are above zero");
    let estimate = estimate(&judgement);
    let (low, high) = estimate.bounds.unzip();
    let differs = rows.differ();
    let is_cleared = matches!(judgement.verdict, Verdict::Equivalent | Verdict::Faster)
        || rules.clear_paired(&rounds.speed).is_cleared;
    let round_seconds = start.elapsed().as_secs_f64() / rounds.speed.len() as f64;
    let [a_ms, b_ms] = rounds.totals.map(|total| total.as_secs_f64() * 1e3 / rounds.pairs as f64);
    (
        if differs { rows.name() } else { judgement.verdict.name() }.into(),
        estimate.ratio,
        low,
        high,
        is_cleared && !differs,
        rows.name().into(),
        a_ms,
        b_ms,
        rounds.speed.len() as i64,
        judgement
            .rounds_needed
            .filter(|_| !differs)
            .map(|rounds| (rounds as f64 * round_seconds).ceil()),
        rows.reason(),
    )
}

const GIVE_SQL: &str = "Give the SQL to time, such as 'SELECT 1'.";

/// Text is taken as bytes, because the server's encoding need not be UTF-8. These are C functions
/// and not wrappers in SQL, whose own search_path would apply to the statements.
#[pg_extern(sql = "
    CREATE FUNCTION compare_statements(a text, b text, margin float8 DEFAULT NULL, confidence float8 DEFAULT NULL,
                                       budget interval DEFAULT '30 s', allow_writes boolean DEFAULT false)
    RETURNS TABLE (verdict text, ratio float8, low float8, high float8, cleared boolean, result text,
                   a_ms float8, b_ms float8, rounds bigint, seconds_needed float8, reason text)
    ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', '@FUNCTION_NAME@';")]
fn compare_statements(
    a: Option<&[u8]>,
    b: Option<&[u8]>,
    margin: Option<f64>,
    confidence: Option<f64>,
    budget: Option<Interval>,
    allow_writes: Option<bool>,
) -> TableIterator<
    'static,
    (
        name!(verdict, String),
        name!(ratio, f64),
        name!(low, Option<f64>),
        name!(high, Option<f64>),
        name!(cleared, bool),
        name!(result, String),
        name!(a_ms, f64),
        name!(b_ms, f64),
        name!(rounds, i64),
        name!(seconds_needed, Option<f64>),
        name!(reason, Option<String>),
    ),
> {
    let may_write = allow_writes == Some(true);
    let side = |sql, name| Side::new(required(sql, name, GIVE_SQL), None, may_write);
    let options = Options::new(margin, confidence, budget);
    TableIterator::once(compare([side(a, "a"), side(b, "b")], options))
}

#[pg_extern(sql = "
    CREATE FUNCTION compare_settings(sql text, name text, a text, b text, margin float8 DEFAULT NULL,
                                     confidence float8 DEFAULT NULL, budget interval DEFAULT '30 s',
                                     allow_writes boolean DEFAULT false)
    RETURNS TABLE (verdict text, ratio float8, low float8, high float8, cleared boolean, result text,
                   a_ms float8, b_ms float8, rounds bigint, seconds_needed float8, reason text)
    ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', '@FUNCTION_NAME@';")]
fn compare_settings(
    sql: Option<&[u8]>,
    name: Option<&[u8]>,
    a: Option<&[u8]>,
    b: Option<&[u8]>,
    margin: Option<f64>,
    confidence: Option<f64>,
    budget: Option<Interval>,
    allow_writes: Option<bool>,
) -> TableIterator<
    'static,
    (
        name!(verdict, String),
        name!(ratio, f64),
        name!(low, Option<f64>),
        name!(high, Option<f64>),
        name!(cleared, bool),
        name!(result, String),
        name!(a_ms, f64),
        name!(b_ms, f64),
        name!(rounds, i64),
        name!(seconds_needed, Option<f64>),
        name!(reason, Option<String>),
    ),
> {
    let sql = required(sql, "the statement", GIVE_SQL);
    let name = required(name, "the setting's name", "Give a setting, such as 'work_mem'.");
    let side = |value, which| {
        let value = required(value, which, "Give a value of the setting, such as '64MB'.");
        Side::new(sql, Some(Setting::new(name, value)), allow_writes == Some(true))
    };
    let options = Options::new(margin, confidence, budget);
    TableIterator::once(compare([side(a, "a"), side(b, "b")], options))
}
