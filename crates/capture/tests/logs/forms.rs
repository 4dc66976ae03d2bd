//! The forms of a log, its prefixes, and the ways in which it is saved.

use benchprobe_capture::{Error, Note, Options, Reason, read_bytes};
use serde_json::{Value, json};

use crate::{CSV, JSON, STDERR, capture, left_out, log, reading, sent, units};

#[test]
fn a_drivers_values_nulls_and_transactions_survive_in_each_form() {
    let insert = "INSERT INTO notes (id, body, data, tags) VALUES ($1, $2, $3, $4)";
    let rows = [
        [Some("1"), Some("it's MARKED, $2 = 'x'"), Some("\\x00ff"), Some("{1,2}")],
        [Some("2"), None, None, None],
        [Some("3"), Some("two\n\tlines \"ü\" \\"), Some("\\x"), Some("{}")],
    ];
    let inserts = rows.map(|row| format!("{insert} {row:?}")).join(" | ");
    for form in [STDERR, CSV, JSON] {
        let found = capture(form);
        assert_eq!(units(&found)[0], format!("BEGIN | {inserts} | COMMIT"));
        assert_eq!(
            units(&found)[1],
            r#"BEGIN | UPDATE notes SET body = $1 WHERE id = $2 [Some(""), Some("1")] | ROLLBACK"#
        );
        assert_eq!((found.counts.with_parameters, found.database.as_deref()), (7, Some("shop")));
        assert_eq!(found.statements, capture(STDERR).statements);
        assert_eq!(units(&found), units(&capture(STDERR)));
    }
}

#[test]
fn managed_services_wrap_the_same_log() {
    let starts = STDERR.split("\n20").enumerate();
    let entries = starts.map(|(at, text)| format!("{}{}", if at > 0 { "20" } else { "" }, text));
    let entries: Vec<_> = entries.enumerate().collect();
    let cloud_sql = entries.iter().rev().map(|(at, text)| {
        json!({"textPayload": text, "timestamp": format!("2025-03-01T10:00:00.{at:06}Z")})
    });
    let cloudwatch = entries.iter().map(|(at, text)| json!({"timestamp": at, "message": text}));
    let docker = STDERR.lines().map(|line| format!("{}\n", json!({"log": format!("{line}\n")})));
    let operator = JSON.lines().map(|line| {
        let own: Value = serde_json::from_str(line).unwrap();
        let record = json!({
            "user_name": own["user"], "database_name": own["dbname"], "detail": own["detail"],
            "session_id": own["session_id"], "error_severity": own["error_severity"],
            "message": own["message"], "query": own["statement"],
        });
        format!("{}\n", json!({"logger": "postgres", "msg": "record", "record": record}))
    });
    for wrapped in [
        format!("{:#}", Value::from_iter(cloud_sql)),
        format!("{:#}", json!({"events": Value::from_iter(cloudwatch)})),
        docker.collect(),
        operator.collect(),
        STDERR.lines().map(|line| format!("db-1  | {line}\n")).collect(),
    ] {
        assert_eq!(units(&capture(&wrapped)), units(&capture(STDERR)), "{wrapped}");
    }
}

#[test]
fn syslog_pieces_are_joined_by_process_and_an_entry_that_lost_one_is_left_out() {
    let found = capture(include_str!("../samples/syslog.log"));
    assert_eq!(units(&found), ["SELECT a\n  FROM t", "SELECT b\n  FROM u"]);
    assert_eq!(left_out(&found), [(Reason::Unreadable, 1)]);
}

#[test]
fn line_ends_and_other_programs_lines_change_nothing() {
    for form in [STDERR, CSV, JSON] {
        for saved in [
            form.replace('\n', "\r\n"),
            format!("\u{feff}{form}"),
            format!("$ cat postgresql.log\n\n{form}\n\n"),
            form.trim_end().into(),
        ] {
            assert_eq!(units(&capture(saved)), units(&capture(form)));
        }
    }
    let from_spreadsheet = CSV.replace("\n20", "\r20");
    assert_eq!(units(&capture(from_spreadsheet)), units(&capture(CSV)));
    let mixed = sent(["SELECT 1"]) + "cp: cannot stat 'x'\n\tat line 3\n" + &sent(["SELECT 2"]);
    assert_eq!(units(&capture(mixed)), ["SELECT 1", "SELECT 2"]);
}

#[test]
fn an_export_may_have_lost_its_tabs() {
    let export = sent(["SELECT a,\n  b\nFROM t", "SELECT 2"]).replace('\t', "");
    assert_eq!(units(&capture(export)), ["SELECT 2", "SELECT a,\n  b\nFROM t"]);
}

#[test]
fn translated_and_verbose_logs_are_read() {
    let found = capture(log(&[
        (70, "LOG:  Dauer: 0.100 ms  Ausführen <unnamed>: SELECT $1"),
        (70, "DETAIL:  Parameter: $1 = 'a'"),
        (71, "LOG:  00000: execute S_1/C_2: SELECT $1"),
        (71, "DETAIL:  Parameters: $1 = NULL"),
        (71, "LOCATION:  exec_execute_message, postgres.c:2200"),
    ]));
    assert_eq!(units(&found), ["SELECT $1 [None]", r#"SELECT $1 [Some("a")]"#]);
}

#[test]
fn a_given_prefix_names_bare_words_and_a_wrong_one_is_refused() {
    let text = "77 app shop LOG:  statement: SELECT 1\n";
    let options = |prefix: &str| Options { log_prefix: Some(prefix.into()), database: None };
    assert_eq!(reading(text, &options("%p %u %d ")).capture.database.unwrap(), "shop");
    assert!(matches!(read_bytes(text.as_bytes(), &options("%m [%p] ")), Err(Error::Prefix(_))));
}

#[test]
fn doubts_about_a_log_are_noted() {
    let notes = |text: &[u8]| reading(text, &Options::default()).notes;
    assert_eq!(notes(STDERR.as_bytes()), []);
    assert_eq!(notes(b"LOG:  statement: SELECT 1\n"), [Note::NoSessions]);
    assert_eq!(notes(b"[70] LOG:  statement: SELECT '\xe9'\n"), [Note::InvalidUtf8]);
    assert_eq!(notes(sent(["DELETE FROM t"]).as_bytes()), [Note::OnlyWrites]);
    let slow = b"[70] LOG:  duration: 250.5 ms  statement: SELECT 1\n";
    assert_eq!(notes(slow), [Note::OnlySlow(250.5)]);
}

#[test]
fn a_log_without_statements_gets_the_settings_to_turn_on() {
    let message =
        |text: &str| read_bytes(text.as_bytes(), &Options::default()).unwrap_err().to_string();
    let quiet = log(&[(70, "ERROR:  division by zero"), (70, "STATEMENT:  SELECT 1/0")]);
    for text in [&quiet, ""] {
        assert!(message(text).contains("log_min_duration_statement = 0"));
    }
    assert!(message("SELECT 1;\n").contains("no entry of a PostgreSQL server log"));
}
