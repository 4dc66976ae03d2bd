//! Seeded workloads, written as a server writes them, and seeded damage.

use benchprobe_capture::{Options, read_bytes};
use fastrand::Rng;
use serde_json::json;

use crate::{CSV, JSON, STDERR, assert_adds_up, capture, reading, units};

#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "%m [%p] ", "%m [%p] %q%u@%d ", "%t:%r:%u@%d:[%p]:", "%t-%c-", "%m|%u|%d|%c|", "%p ",
    "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h ", "%n %l %p %x ", "<%m %v %e %p %h> ",
    "%t [%l] pid=%p ",
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "'", "\"", "\\", "\n", "\t", "\r", " ", ",", "ü", "NULL", ", $2 = ", "{", "}", ";", "a",
    "\n2025-03-01 10:00:00.000 UTC [1] LOG:  statement: SELECT 1",
];

struct Entry {
    pid: u32,
    line: usize,
    message: String,
    detail: String,
}

/// The entries of four sessions, mixed, and the units that they should give.
fn workload(random: &mut Rng) -> (Vec<Entry>, Vec<String>) {
    let (mut expected, mut sessions) = (Vec::new(), Vec::new());
    for pid in [4100, 4127, 4128, 31337] {
        let mut entries = Vec::new();
        for _ in 0..3 {
            let values = [(); 3].map(|()| {
                let pieces = (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]);
                Some(String::from_iter(pieces)).filter(|_| random.u8(..5) > 0)
            });
            let logged = values.iter().zip(1..).map(|(value, number)| match value {
                Some(value) => format!("${number} = '{}'", value.replace('\'', "''")),
                None => format!("${number} = NULL"),
            });
            let sql = "UPDATE t\n\tSET a = $1, \"b\" = $2 WHERE c = $3";
            let detail = format!("parameters: {}", Vec::from_iter(logged).join(", "));
            let (update, unit) =
                ((format!("execute S_1: {sql}"), detail), format!("{sql} {values:?}"));
            let bare = |sql: &str| (format!("statement: {sql}"), String::new());
            if random.bool() {
                entries.extend([bare("BEGIN"), update, bare("COMMIT")]);
                expected.push(format!("BEGIN | {unit} | COMMIT"));
            } else {
                entries.push(update);
                expected.push(unit);
            }
        }
        let entry = move |((message, detail), line)| Entry { pid, line, message, detail };
        sessions.push(entries.into_iter().zip(1..).map(entry));
    }
    let mut mixed = Vec::new();
    while !sessions.is_empty() {
        let at = random.usize(..sessions.len());
        match sessions[at].next() {
            Some(entry) => mixed.push(entry),
            None => drop(sessions.remove(at)),
        }
    }
    expected.sort();
    (mixed, expected)
}

fn stderr(entry: &Entry, prefix: &str) -> String {
    let Entry { pid, line, message, detail } = entry;
    let fixed = [
        ("%m", "2025-03-01 10:00:00.123 +03"),
        ("%t", "2025-03-01 10:00:00 UTC"),
        ("%n", "1740823200.123"),
        ("%r", "192.0.2.7(50432)"),
        ("%h", "192.0.2.7"),
        ("%u", "app"),
        ("%d", "shop"),
        ("%a", "[unknown]"),
        ("%v", "3/17"),
        ("%e", "00000"),
        ("%x", "0"),
        ("%q", ""),
        ("%p", &pid.to_string()),
        ("%c", &format!("67c2daa0.{pid:x}")),
    ];
    let prefix = fixed.iter().fold(prefix.to_owned(), |text, (from, to)| text.replace(from, to));
    let records = [("LOG", message, 2 * line - 1), ("DETAIL", detail, 2 * line)];
    let records = records.into_iter().filter(|record| !record.1.is_empty());
    String::from_iter(records.map(|(tag, text, line)| {
        let prefix = prefix.replace("%l", &line.to_string());
        format!("{prefix}{tag}:  {}\n", text.replace('\n', "\n\t"))
    }))
}

fn syslog(entry: &Entry) -> String {
    let (text, Entry { pid, line, .. }) = (stderr(entry, "%u@%d "), entry);
    String::from_iter(text.split_terminator('\n').zip(1..).map(|(text, piece)| {
        let text = text.replace('\t', "#011").replace('\r', "#015");
        format!("Mar  1 10:00:00 db postgres[{pid}]: [{line}-{piece}] {text}\n")
    }))
}

fn csv(Entry { pid, line, message, detail }: &Entry) -> String {
    let [message, detail] = [message, detail].map(|text| text.replace('"', "\"\""));
    format!(
        "2025-03-01 10:00:00.123 UTC,\"app\",\"shop\",{pid},\"[local]\",67c2daa0.{pid:x},{line},\"idle\",\
         2025-03-01 10:00:00 UTC,3/17,0,LOG,00000,\"{message}\",\"{detail}\",,,,,,,,\"\"\n"
    )
}

fn jsonlog(Entry { pid, message, detail, .. }: &Entry) -> String {
    json!({"pid": pid, "error_severity": "LOG", "message": message, "detail": detail}).to_string()
        + "\n"
}

#[test]
fn any_workload_comes_back_from_any_form_and_prefix() {
    for seed in 0..20 {
        let (entries, expected) = workload(&mut Rng::with_seed(seed));
        for form in [syslog, csv, jsonlog] {
            let text = String::from_iter(entries.iter().map(form));
            assert_eq!(units(&capture(&text)), expected, "seed {seed}:\n{text}");
        }
        for &prefix in PREFIXES {
            let text = String::from_iter(entries.iter().map(|entry| stderr(entry, prefix)));
            for log_prefix in [None, Some(prefix.into())] {
                let found = reading(&text, &Options { log_prefix, database: None }).capture;
                assert_eq!(units(&found), expected, "seed {seed}, {prefix}:\n{text}");
            }
        }
    }
}

#[test]
fn a_log_that_is_cut_or_lacks_lines_still_adds_up_and_shows_no_value() {
    let (mut random, mut readable) = (Rng::with_seed(1), 0);
    for form in [STDERR, CSV, JSON].repeat(200) {
        let lines = form.split_inclusive('\n').filter(|_| random.u8(..10) > 0);
        let text = String::from_iter(lines).into_bytes();
        let (start, end) =
            (random.usize(..text.len() / 2), random.usize(text.len() / 2..text.len()));
        let shown = match read_bytes(&text[start..end], &Options::default()) {
            Ok(reading) => {
                assert_adds_up(&reading.capture);
                readable += 1;
                format!("{reading:?}")
            }
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains("MARKED") && !shown.contains("hunter2"), "{shown}");
    }
    assert!(readable > 500);
}
