//! `benchprobe capture`: says what a server log holds, and saves it for replay. It prints no value.

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use benchprobe_capture::{Capture, Error, Options, Statement};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::stdout;
use crate::sys::error::{Exit, bad_input, refuse};
use crate::sys::interrupt;
use crate::sys::progress::{self, count};

const LISTED: usize = 20;
const WIDTH: usize = 72;

#[derive(Args)]
pub struct Flags {
    /// Server logs (stderr, csvlog, jsonlog or syslog; also .gz), folders of them, or - for standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The server's log_line_prefix [default: worked out from the log]
    #[arg(long, value_name = "PREFIX", allow_hyphen_values = true)]
    log_prefix: Option<String>,
    /// The database whose statements to take [default: the busiest]
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Save the capture for `run --replay`. It holds real values, so only you can read it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The form of the summary
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn execute(flags: &Flags) -> Result<Exit> {
    if let Some(out) = &flags.out {
        if out == "-" {
            refuse!("a capture holds the log's values, so it is never printed; give --out a file");
        }
        Capture::check_place(out).map_err(|error| bad_input!("{error}"))?;
    }
    let options =
        Options { log_prefix: flags.log_prefix.clone(), database: flags.database.clone() };
    let capture = read(&flags.logs, options)?;
    let saved = flags.out.as_deref().filter(|_| !capture.units.is_empty());
    saved.map(|out| capture.save(out)).transpose()?;
    if capture.units.is_empty() {
        progress::warn(
            "warning: every execution was left out, so there is nothing to save or replay",
        );
    }
    stdout::print(&match flags.format {
        Format::Text => progress::printable(text(&capture, saved)),
        Format::Json => serde_json::to_string_pretty(&summary(&capture))?,
    })?;
    Ok(Exit::Done)
}

/// Shows progress and the notes on the logs. A thread reads, so that Ctrl-C works even on a silent pipe.
pub fn read(logs: &[PathBuf], options: Options) -> Result<Capture> {
    if logs.iter().any(|log| log == "-") && std::io::stdin().is_terminal() {
        refuse!("standard input is a terminal; pipe a log in, or name its file");
    }
    let (logs, bytes, start) = (logs.to_vec(), Arc::new(AtomicU64::new(0)), Instant::now());
    let told = bytes.clone();
    let reader = std::thread::spawn(move || {
        benchprobe_capture::read(&logs, &options, &|bytes| told.store(bytes, Relaxed))
    });
    interrupt::poll(Duration::MAX, || {
        if start.elapsed() > Duration::from_secs(1) {
            progress::status(format_args!(
                "reading the log: {}",
                progress::bytes(bytes.load(Relaxed))
            ));
        }
        Ok(reader.is_finished().then_some(()))
    })?;
    let outcome = reader.join().map_err(|_| anyhow!("reading the log failed"))?;
    let reading = outcome.map_err(|error: Error| bad_input!("{error}"))?;
    reading.notes.iter().for_each(|note| progress::warn(format_args!("warning: {note}")));
    Ok(reading.capture)
}

fn logged(capture: &Capture) -> impl Iterator<Item = (usize, &Statement)> {
    capture.statements.iter().enumerate().filter(|(_, statement)| statement.executions > 0)
}

fn summary(capture: &Capture) -> Value {
    let counts = &capture.counts;
    let mut sampled = vec![0; capture.statements.len()];
    capture.units.iter().flat_map(|unit| &unit.executions).for_each(|e| sampled[e.statement] += 1);
    let statements = logged(capture).map(|(at, statement)| {
        json!({
            "statement": statement.text,
            "executions": statement.executions,
            "logged_ms": statement.logged_ms,
            "kind": statement.kind,
            "sampled": sampled[at],
        })
    });
    let left_out =
        counts.left_out.iter().map(|(reason, n)| json!({"reason": reason, "executions": n}));
    let databases =
        counts.databases.iter().map(|(name, n)| json!({"database": name, "executions": n}));
    json!({
        "executions": counts.executions,
        "with_parameters": counts.with_parameters,
        "database": capture.database,
        "databases": Vec::from_iter(databases),
        "statements": Vec::from_iter(statements),
        "left_out": Vec::from_iter(left_out),
    })
}

fn text(capture: &Capture, saved: Option<&Path>) -> String {
    let counts = &capture.counts;
    let mut statements: Vec<_> = logged(capture).map(|(_, statement)| statement).collect();
    let kept: u64 = statements.iter().map(|statement| statement.executions).sum();
    let mut text = format!(
        "The log has {}, {} with parameters.\nKept: {} of {}",
        count(counts.executions, "execution"),
        counts.with_parameters,
        count(kept, "execution"),
        count(statements.len(), "statement"),
    );
    if let Some(name) = &capture.database {
        _ = write!(text, ", in the database {name}");
    }
    text += ".\n";
    let mut others =
        Vec::from_iter(counts.databases.iter().filter(|d| Some(d.0) != capture.database.as_ref()));
    others.sort_by_key(|database| std::cmp::Reverse(database.1));
    if capture.database.is_some() && !others.is_empty() {
        let names =
            others.iter().take(3).map(|(name, executions)| format!("{name} ({executions})"));
        let more = if others.len() > 3 { ", ..." } else { "" };
        _ = writeln!(text, "Other databases: {}{more}", Vec::from_iter(names).join(", "));
    }

    let ms = |statement: &Statement| statement.logged_ms.unwrap_or(0.0);
    let total: f64 = statements.iter().map(|statement| ms(statement)).sum();
    statements.sort_by(|a, b| ms(b).total_cmp(&ms(a)));
    let row = |executions: u64, ms: f64, what: &str| {
        let share =
            if total > 0.0 { format!("{:>5.1}%  ", 100.0 * ms / total) } else { String::new() };
        let line = format!("{executions:>10}  {share}{what}");
        if line.chars().count() > WIDTH {
            format!("{line:.0$}..\n", WIDTH - 2)
        } else {
            line + "\n"
        }
    };
    if !statements.is_empty() {
        _ = writeln!(text, "\nexecutions  {}statement", if total > 0.0 { "  time  " } else { "" });
    }
    let (listed, rest) = statements.split_at(statements.len().min(LISTED));
    text.extend(listed.iter().map(|s| row(s.executions, ms(s), &s.text)));
    if !rest.is_empty() {
        let more = format!("{} more, which --format json lists", rest.len());
        text +=
            &row(rest.iter().map(|s| s.executions).sum(), rest.iter().map(|s| ms(s)).sum(), &more);
    }
    if !counts.left_out.is_empty() {
        text += "\n  left out  why\n";
    }
    for (reason, executions) in &counts.left_out {
        let why = reason.to_string().replace("; ", ";\n            ");
        _ = writeln!(text, "{executions:>10}  {why}");
    }
    match saved {
        Some(path) => {
            _ = write!(
                text,
                "\nSaved in {0}, which holds real values. Next:\n  benchprobe run --replay {0} --dump DUMP --pg OLD --pg NEW",
                shlex::try_quote(&path.to_string_lossy()).unwrap_or_default()
            )
        }
        None if capture.units.is_empty() => {}
        None => text += "\nTo save it for `benchprobe run --replay`, give --out FILE.",
    }
    text
}
