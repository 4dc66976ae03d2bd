//! Logs in, captures out. `samples/shop.*` is one run of psycopg 3 on PostgreSQL 15, in three forms.

mod files;
mod forms;
mod random;
mod secrets;
mod sessions;
mod statements;

use benchprobe_capture::{Capture, Options, Reading, Reason, read_bytes};

const STDERR: &str = include_str!("../samples/shop.log");
const CSV: &str = include_str!("../samples/shop.csv");
const JSON: &str = include_str!("../samples/shop.json");

/// Every entry must be accounted for, whatever the log is.
fn assert_adds_up(capture: &Capture) {
    let kept: u64 = capture.statements.iter().map(|statement| statement.executions).sum();
    assert_eq!(kept + capture.counts.left_out.values().sum::<u64>(), capture.counts.executions);
}

fn reading(log: impl AsRef<[u8]>, options: &Options) -> Reading {
    let reading = read_bytes(log.as_ref(), options).unwrap();
    assert_adds_up(&reading.capture);
    reading
}

fn capture(log: impl AsRef<[u8]>) -> Capture {
    reading(log, &Options::default()).capture
}

/// A log with the default prefix, of pids and what follows the prefix.
fn log(entries: &[(u32, &str)]) -> String {
    let line = |(pid, text): &(u32, &str)| {
        format!("2025-03-01 10:00:00.000 UTC [{pid}] {}\n", text.replace('\n', "\n\t"))
    };
    entries.iter().map(line).collect()
}

/// A log of what one session sent.
fn sent<S: AsRef<str>>(statements: impl IntoIterator<Item = S>) -> String {
    let entry = |sql: S| log(&[(70, &format!("LOG:  statement: {}", sql.as_ref()))]);
    statements.into_iter().map(entry).collect()
}

/// Each unit on a line, with its values. They are sorted, since sessions end in any order.
fn units(capture: &Capture) -> Vec<String> {
    let mut units = Vec::from_iter(capture.units.iter().map(|unit| {
        let executions = unit.executions.iter().map(|e| match &e.parameters[..] {
            [] => e.sql.clone(),
            values => format!("{} {values:?}", e.sql),
        });
        Vec::from_iter(executions).join(" | ")
    }));
    units.sort();
    units
}

fn texts(capture: &Capture) -> Vec<&str> {
    capture.statements.iter().map(|statement| statement.text.as_str()).collect()
}

fn left_out(capture: &Capture) -> Vec<(Reason, u64)> {
    capture.counts.left_out.clone().into_iter().collect()
}
