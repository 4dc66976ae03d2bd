//! Which executions are one statement, and what kind it is.

use benchprobe_capture::{Kind, Statement};

use crate::{capture, sent, texts};

#[test]
fn executions_that_differ_only_in_values_are_one_statement() {
    for (one, other, text) in [
        (
            "SELECT a FROM t WHERE b = 1",
            "select a\nfrom T where b=-2.5 -- x",
            "SELECT a FROM t WHERE b = $1",
        ),
        ("SELECT a IN (1)", "SELECT a IN ('x'::date, NULL, -3)", "SELECT a IN (...)"),
        ("SELECT ARRAY[1]", "SELECT ARRAY[1, 2]", "SELECT ARRAY[...]"),
        (
            "INSERT INTO t VALUES (1, 'a')",
            "INSERT INTO t VALUES (2, NULL), (3, E'\\'')",
            "INSERT INTO t VALUES ($1, $2)",
        ),
        ("SET work_mem = '1MB'", "SET work_mem = 64", "SET work_mem = $1"),
    ] {
        assert_eq!(texts(&capture(sent([one, other]))), [text]);
    }
}

#[test]
fn statements_that_do_other_work_stay_apart() {
    for pair in [
        ["SELECT a, b FROM t ORDER BY 1", "SELECT a, b FROM t ORDER BY 2"],
        ["SELECT a IS NULL", "SELECT a IS TRUE"],
        ["TABLE t1", "TABLE t2"],
        ["TABLE a.t", "TABLE b.t"],
        ["TABLE \"T\"", "TABLE \"t\""],
        ["SELECT a IN (1, b)", "SELECT a IN (1, c)"],
        ["DO $$ BEGIN PERFORM a(); END $$", "DO $$ BEGIN PERFORM b(); END $$"],
    ] {
        let found = capture(sent(pair));
        assert!(matches!(texts(&found)[..], [one, other] if one != other), "{pair:?}");
    }
}

fn statement(sql: &str) -> Statement {
    capture(sent([sql])).statements.remove(0)
}

#[test]
fn a_write_is_found_within_a_query() {
    for (sql, kind) in [
        ("SELECT 'delete from t' FROM t FOR UPDATE", Kind::Read),
        ("WITH d AS (DELETE FROM t RETURNING a) SELECT a FROM d", Kind::Write),
        ("EXPLAIN ANALYZE UPDATE t SET a = 1", Kind::Write),
        ("SELECT nextval('s')", Kind::Write),
        ("SELECT 1; DELETE FROM t", Kind::Write),
        ("SELECT a INTO u FROM t", Kind::Schema),
        ("VACUUM t", Kind::Maintenance),
    ] {
        assert_eq!(statement(sql).kind, kind, "{sql}");
    }
}

#[test]
fn rows_that_may_rightly_differ_are_marked() {
    for (sql, ordered, arbitrary, volatile) in [
        ("SELECT a FROM t ORDER BY a LIMIT 1", true, false, false),
        ("SELECT a FROM (SELECT a FROM t LIMIT 1) s ORDER BY a", true, true, false),
        ("SELECT string_agg(a, ',') FROM t", false, true, false),
        ("SELECT string_agg(a, ',' ORDER BY a), now() FROM t", false, false, true),
    ] {
        let traits = statement(sql).traits;
        let found = (traits.ordered, traits.arbitrary_rows, traits.volatile);
        assert_eq!(found, (ordered, arbitrary, volatile), "{sql}");
    }
}
