//! Transactions, errors, settings and databases.

use benchprobe_capture::{Error, Options, Protocol, Reason, read_bytes};

use crate::{capture, left_out, log, reading, sent, units};

#[test]
fn a_transaction_that_writes_is_left_out_if_its_end_is_not_logged() {
    let found = capture(sent(["COMMIT", "SELECT 1", "BEGIN", "DELETE FROM t"]));
    assert_eq!(units(&found), ["SELECT 1"]);
    assert_eq!(left_out(&found), [(Reason::Unfinished, 3)]);
    assert_eq!(units(&capture(sent(["BEGIN", "SELECT 1"]))), ["BEGIN | SELECT 1 | ROLLBACK"]);
}

#[test]
fn only_the_execution_that_failed_is_left_out() {
    let found = capture(log(&[
        (70, "LOG:  statement: SELECT 1"),
        (70, "ERROR:  syntax error at or near \"SELEC\""),
        (70, "STATEMENT:  SELEC 2"),
        (70, "LOG:  statement: BEGIN"),
        (70, "LOG:  statement: DELETE FROM t"),
        (70, "LOG:  statement: SELECT 1/0"),
        (70, "ERROR:  division by zero"),
        (70, "STATEMENT:  SELECT 1/0"),
        (70, "LOG:  statement: COMMIT"),
    ]));
    assert_eq!(units(&found), ["BEGIN | DELETE FROM t | ROLLBACK", "SELECT 1"]);
    assert_eq!(left_out(&found), [(Reason::Failed, 2)]);
}

#[test]
fn parsing_binding_and_fetching_add_time_but_no_execution() {
    let found = capture(log(&[
        (70, "LOG:  duration: 1.000 ms  parse S_1: SELECT $1"),
        (70, "LOG:  duration: 2.000 ms  bind S_1/C_1: SELECT $1"),
        (70, "DETAIL:  parameters: $1 = '1'"),
        (70, "LOG:  duration: 4.000 ms  execute S_1/C_1: SELECT $1"),
        (70, "DETAIL:  parameters: $1 = '1'"),
        (70, "LOG:  duration: 8.000 ms  execute fetch from S_1/C_1: SELECT $1"),
        (70, "DETAIL:  parameters: $1 = '1'"),
        (70, "LOG:  duration: 12.000 ms  plan:\nQuery Text: SELECT $1"),
    ]));
    assert_eq!((found.counts.executions, found.counts.with_parameters), (1, 1));
    assert_eq!(found.statements[0].logged_ms, Some(15.0));
    assert_eq!(found.units[0].executions[0].protocol, Protocol::Prepared);
}

#[test]
fn values_that_were_cut_or_not_logged_are_never_replayed() {
    let with = |details: &[&str]| {
        let entries = details.iter().map(|value| {
            let detail = format!("DETAIL:  parameters: $1 = '{value}'");
            log(&[(70, "LOG:  execute <unnamed>: SELECT $1"), (70, &detail)])
        });
        left_out(&capture(String::from_iter(entries)))
    };
    assert_eq!(with(&["ab", "abcd..."]), [(Reason::ValuesCut, 1)]);
    assert_eq!(with(&["wait...", "a longer value"]), []);
    let bare = capture(log(&[(70, "LOG:  execute <unnamed>: SELECT $1")]));
    assert_eq!(left_out(&bare), [(Reason::ValuesMissing, 1)]);
}

#[test]
fn a_unit_knows_the_settings_that_it_began_with() {
    let found = capture(sent([
        "SET TIME ZONE 'Asia/Tokyo'",
        "BEGIN",
        "SET search_path = undone",
        "ROLLBACK",
        "BEGIN; SET LOCAL work_mem = '1GB'; COMMIT",
        "SELECT 1",
        "DISCARD ALL",
        "SELECT 2",
    ]));
    let settings = |sql: &str| {
        let unit = found.units.iter().find(|unit| unit.executions[0].sql == sql).unwrap();
        Vec::from_iter(found.sessions[unit.session].settings.iter().map(|own| own.name.as_str()))
    };
    assert_eq!(settings("SELECT 1"), ["timezone"]);
    assert!(settings("SELECT 2").is_empty());
}

#[test]
fn what_cannot_run_on_its_own_is_rewritten_or_left_out() {
    let found = capture(sent([
        "PREPARE p (int) AS SELECT $1 + 1",
        "EXECUTE p(4)",
        "EXECUTE unknown(4)",
        "FETCH 10 FROM elsewhere",
        "COPY t FROM STDIN",
        ";",
        "BEGIN; DELETE FROM t; COMMIT",
        "SELECT 1; COMMIT; SELECT 2",
    ]));
    assert_eq!(units(&found), ["BEGIN | DELETE FROM t | COMMIT", "SELECT CAST(4 AS int) + 1"]);
    use Reason::*;
    assert_eq!(
        left_out(&found),
        [(Empty, 1), (CopyData, 1), (Housekeeping, 1), (Undefined, 2), (SeveralTransactions, 1)]
    );
}

#[test]
fn the_busiest_database_is_taken_unless_another_is_named() {
    let text = log(&[
        (70, "app@shop LOG:  statement: SELECT 1"),
        (70, "app@shop LOG:  statement: SELECT 2"),
        (71, "app@blog LOG:  statement: SELECT 3"),
        (72, "rdsadmin@rdsadmin LOG:  statement: SELECT 4"),
    ]);
    let named = |name: &str| Options { database: Some(name.into()), log_prefix: None };
    assert_eq!(units(&capture(&text)), ["SELECT 1", "SELECT 2"]);
    assert_eq!(left_out(&capture(&text)), [(Reason::OtherDatabase, 1), (Reason::Provider, 1)]);
    assert_eq!(units(&reading(&text, &named("blog")).capture), ["SELECT 3"]);
    assert!(matches!(read_bytes(text.as_bytes(), &named("x")), Err(Error::NoSuchDatabase(..))));
}

#[test]
fn the_sample_is_bounded_keeps_rare_statements_and_its_weights_give_the_totals() {
    let many = (0..20_000).map(|n| format!("SELECT {n}"));
    let found = capture(sent(many.chain(["TABLE rare".into()])));
    assert!((2000..=2001).contains(&found.units.len()));
    assert!(units(&found).contains(&"TABLE rare".into()));
    let total: f64 = found.units.iter().map(|unit| unit.weight).sum();
    assert!((total / 20_001.0 - 1.0).abs() < 0.1, "{total}");
    let late = units(&found).iter().filter(|sql| sql.len() == "SELECT 10000".len()).count();
    assert!((900..1100).contains(&late), "{late}");
}

#[test]
fn what_is_beyond_the_limits_is_counted() {
    let long = format!("SELECT '{}'", "x".repeat(1 << 20));
    let many = ["BEGIN"].into_iter().chain(["TABLE t"; 10_000]).chain(["COMMIT", &long, "TABLE u"]);
    let found = capture(sent(many));
    assert_eq!(units(&found), ["TABLE u"]);
    assert_eq!(left_out(&found), [(Reason::TooLarge, 10_003)]);
}

#[test]
fn a_held_cursor_is_followed_until_the_session_does_something_else() {
    let declare = |name| format!("DECLARE {name} CURSOR WITH HOLD FOR SELECT 1");
    let [a, b, c] = ["a", "b", "c"].map(declare);
    let found =
        capture(sent([&a, "FETCH 9 FROM a", "CLOSE a", &b, "SELECT 2", "FETCH 9 FROM b", &c]));
    assert_eq!(units(&found), [&format!("{a} | FETCH 9 FROM a | CLOSE a"), &b, &c, "SELECT 2"]);
    assert_eq!(left_out(&found), [(Reason::Undefined, 1)]);
}
