//! Everything that goes to stderr: lines that rewrite themselves on a terminal, few lines in a log.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use terminal_size::terminal_size_of;

use super::secret;

const LOG_INTERVAL: Duration = Duration::from_secs(15);
const MOST_ROWS: usize = 12;

thread_local! {
    static QUIET: Cell<bool> = const { Cell::new(false) };
    static LINES_OPEN: Cell<usize> = const { Cell::new(0) };
    static LOGGED: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn set_quiet(quiet: bool) {
    QUIET.set(quiet);
}

/// Users' text must not steer the terminal.
pub fn printable(text: impl Display) -> String {
    secret::redact(&text.to_string()).replace(|c: char| c.is_control() && c != '\n', " ")
}

// A closed stderr is no reason to abandon an experiment, so write errors are ignored.
pub fn clear() {
    if let open @ 1.. = LINES_OPEN.replace(0) {
        _ = write!(stderr(), "\r{}\x1b[J", "\x1b[A".repeat(open - 1));
    }
}

/// Something the user must see, also with `--quiet`.
pub fn warn(text: impl Display) {
    clear();
    _ = writeln!(stderr(), "{}", printable(text));
}

pub fn say(text: impl Display) {
    if !QUIET.get() {
        warn(text);
    }
}

/// What is happening now.
pub fn status(text: impl Display) {
    status_with(text, &[]);
}

/// The same, and on a terminal as many rows under it as fit.
pub fn status_with(text: impl Display, rows: &[(Style, String)]) {
    if QUIET.get() {
        return;
    }
    if stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
        let height = terminal_size_of(stderr()).map_or(24, |(_, height)| usize::from(height.0));
        let shown = rows.len().min(MOST_ROWS).min(height.saturating_sub(3));
        let has_colour = AutoStream::choice(&stderr()) != ColorChoice::Never;
        let flat = |text: &dyn Display| printable(text).replace('\n', " ");
        let mut lines = vec![flat(&text)];
        lines.extend(rows[..shown].iter().map(|(style, row)| match has_colour {
            true => format!("{style}{}{style:#}", flat(row)),
            false => flat(row),
        }));
        lines.extend((shown < rows.len()).then(|| format!("and {} more", rows.len() - shown)));
        clear();
        // Wrapping is off meanwhile, so that each line takes one row of any terminal.
        _ = stderr().write_all(format!("\x1b[?7l{}\x1b[?7h", lines.join("\n")).as_bytes());
        LINES_OPEN.set(lines.len());
    } else if LOGGED.get().is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
        LOGGED.set(Some(Instant::now()));
        say(text);
    }
}

/// How much of something is done.
pub fn bar(done: u64, total: u64) -> String {
    let share = (done as f64 / total.max(1) as f64).min(1.0);
    let filled = "#".repeat((share * 20.0) as usize);
    format!("[{filled:<20}] {:.0}% of {}", (share * 100.0).floor(), bytes(total))
}

/// A time as people say it.
pub fn roughly(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 120.0 => format!("{seconds:.0} s"),
        seconds if seconds < 7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A size as people say it, in PostgreSQL's units.
pub fn bytes(bytes: u64) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        mb if mb < 1024.0 => format!("{:.0} MB", mb.ceil()),
        mb => format!("{:.1} GB", mb / 1024.0),
    }
}
