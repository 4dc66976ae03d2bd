//! Keeps a setup file from changing anything outside its schema on someone else's server.
//!
//! Its text cannot show what a function, a trigger or a built statement does. So each statement is
//! followed, in the same transaction, by an inspection that fails if it has reached outside. Undoing
//! afterwards could not bring rows back, and might undo other people's work.

use anyhow::{Context, Result};

use crate::pg::connection::Connection;
use crate::pg::failure::{Failure, Fault};
use crate::spec::source::Source;
use crate::spec::tokens::{self, Kind, Token};

const OPENERS: [&str; 2] = ["begin", "start"];
const CLOSERS: [&str; 4] = ["commit", "end", "rollback", "abort"];
/// Statements that change nothing, or only what they name, and that may have to stand alone.
const ALONE: [&str; 8] =
    ["set", "reset", "discard", "savepoint", "release", "vacuum", "reindex", "cluster"];
/// Meta-commands that send a statement.
const SENDERS: [&str; 5] = ["\\g", "\\gx", "\\gset", "\\gexec", "\\copy"];

/// Makes the inspection in the schema `own`.
pub fn build(connection: &Connection, own: &str, schema: &str) -> Result<()> {
    let sql = include_str!("../../sql/fence.sql").replace("@fence", own).replace("@schema", schema);
    connection.execute(&sql).context("cannot prepare to watch over the setup file")
}

/// The file with its inspections. Every statement stays on its line, for the sake of messages.
pub fn around(setup: &Source, own: &str) -> Source {
    let (text, inspect) = (&with_senders_joined(&setup.text), format!("SELECT {own}.inspect()"));
    let (mut fenced, mut copied, mut in_transaction) = (String::new(), 0, false);
    let mut insert = |at: usize, words: &str| {
        fenced.extend([&text[copied..at], words]);
        copied = at;
    };
    for statement in statements(tokens::of(text)) {
        let (first, last) = (&statement[0], &statement[statement.len() - 1]);
        let has = |word| statement.iter().any(|token| token.is(&[word]));
        if first.is(&OPENERS) || first.is(&CLOSERS) {
            in_transaction = first.is(&OPENERS) || has("to") || has("chain") && !has("no");
        } else if let Some(places) = places_in_block(&statement, text) {
            for (at, before, after) in places {
                insert(at, &format!("{before} PERFORM {own}.inspect(); {after} "));
            }
        } else if stands_alone(&statement) {
        } else if last.kind == Kind::Meta {
            let (before, after) = if in_transaction { ("", "") } else { ("BEGIN; ", " COMMIT;") };
            insert(first.span.start, before);
            let end = last.span.end;
            match text[end..].chars().next() {
                Some('\n') => insert(end + 1, &format!("{inspect};{after} ")),
                Some('\\') => insert(end, &format!("\\\\ {inspect};{after} \\echo -n ")),
                _ => insert(end, &format!("\n{inspect};{after}")),
            }
        } else {
            // psql sends both as one query, which is one transaction.
            let end = if last.is(&[";"]) { last.span.start } else { last.span.end };
            insert(end, &format!(" \\; {inspect}"));
        }
    }
    Source { text: fenced + &text[copied..], ..setup.clone() }
}

/// After `SELECT ...;`, a bare `\gexec` sends the last query again, which would be one of ours. Without
/// that semicolon it sends the right one.
fn with_senders_joined(text: &str) -> String {
    let mut joined = text.to_owned();
    for pair in statements(tokens::of(text)).windows(2) {
        if let ([.., end], [sender]) = (&pair[0][..], &pair[1][..])
            && end.is(&[";"])
            && sender.command().is_some_and(|(name, _)| name != "\\copy")
        {
            joined.replace_range(end.span.clone(), " ");
        }
    }
    joined
}

/// A `DO` block that commits must be sent alone, so its inspections go inside it: before each
/// `COMMIT`, and in a block around it. Each place comes with the words to put before and after.
fn places_in_block(
    statement: &[Token],
    text: &str,
) -> Option<Vec<(usize, &'static str, &'static str)>> {
    let is_alone = statement[0].is(&["do"]) && !statement.iter().any(|token| token.is(&["\\;"]));
    let body = statement.iter().find(|token| is_alone && token.kind == Kind::Text)?;
    let start = body.span.start + text[body.span.clone()].strip_prefix('$')?.find('$')? + 2;
    let inside = tokens::of(&body.text);
    let has = |words| inside.iter().any(|token| token.is(words));
    // A procedure could commit without an inspection.
    if !has(&["commit", "rollback"]) || has(&["call"]) || !text[start..].starts_with(&body.text) {
        return None;
    }
    let commits = inside.windows(3).filter(|around| {
        around[0].is(&[";", "begin", "then", "else", "loop"])
            && around[1].is(&["commit"])
            && around[2].is(&[";", "and"])
    });
    let last = inside.last()?;
    let mut places = vec![(start, "BEGIN", "")];
    places.extend(commits.map(|around| (start + around[1].span.start, "", "")));
    places.push((start + last.span.end, if last.is(&[";"]) { "" } else { ";" }, "END"));
    Some(places)
}

/// A setup file's error, with the remedy if the fence is its cause.
pub fn explain(error: anyhow::Error) -> anyhow::Error {
    match Failure::read(error.to_string()).fault {
        Fault::CommitInside => error.context(
            "on a running server a setup file cannot call a procedure that commits; move its COMMIT into a DO block or into the file",
        ),
        Fault::InsideTransaction => error.context(
            "on a running server, what \\gexec sends runs in a transaction; write a VACUUM or a CONCURRENTLY statement out, with its table's name",
        ),
        _ => error,
    }
}

fn stands_alone(statement: &[Token]) -> bool {
    let is_sent_with_others = statement.iter().any(|token| token.is(&["\\;"]));
    let is_concurrent = statement[0].is(&["create", "drop", "alter"])
        && statement.iter().any(|token| token.is(&["concurrently"]));
    !is_sent_with_others && (statement[0].is(&ALONE) || is_concurrent)
}

/// What psql sends as one query, each with the semicolon or the meta-command that sends it.
fn statements(tokens: Vec<Token>) -> Vec<Vec<Token>> {
    let (mut all, mut open) = (Vec::new(), Vec::<Token>::new());
    let (mut brackets, mut blocks) = (0u32, 0u32);
    for token in tokens {
        if token.command().is_some_and(|(name, _)| !SENDERS.contains(&name)) {
            continue;
        }
        let is_atomic = token.is(&["atomic"]) && open.last().is_some_and(|t| t.is(&["begin"]));
        brackets = (brackets + u32::from(token.is(&["("]))).saturating_sub(token.is(&[")"]).into());
        blocks += u32::from(is_atomic || blocks > 0 && token.is(&["case"]));
        blocks = blocks.saturating_sub(token.is(&["end"]).into());
        let is_last = token.kind == Kind::Meta || token.is(&[";"]) && brackets + blocks == 0;
        open.push(token);
        if is_last {
            all.push(std::mem::take(&mut open));
        }
    }
    all.extend((!open.is_empty()).then_some(open));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fenced(text: &str) -> String {
        let setup = Source { path: "s".into(), text: text.into(), is_loaded: true };
        around(&setup, "f").text.replace("SELECT f.inspect()", "?")
    }

    #[test]
    fn each_statement_is_inspected_before_it_commits() {
        for (given, expected) in [
            ("SELECT ';'; CALL p() -- x", "SELECT ';' \\; ?; CALL p() \\; ? -- x"),
            ("BEGIN; TABLE t; END; VACUUM t;", "BEGIN; TABLE t \\; ?; END; VACUUM t;"),
            ("COPY t FROM stdin;\n;\n\\.\n", "COPY t FROM stdin \\; ?;\n;\n\\.\n"),
            ("TABLE t \\gexec\n\\endif", "BEGIN; TABLE t \\gexec\n?; COMMIT; \\endif"),
            ("BEGIN;\n\\copy t from stdin\n1\n\\.", "BEGIN;\n\\copy t from stdin\n1\n\\.\n?;"),
            ("TABLE t; \\gexec\n", "BEGIN; TABLE t  \\gexec\n?; COMMIT; "),
            ("SELECT 'VACUUM t' \\gexec\n", "BEGIN; SELECT 'VACUUM t' \\gexec\n?; COMMIT; "),
            ("CREATE RULE r AS (a; b);", "CREATE RULE r AS (a; b) \\; ?;"),
            ("CREATE p BEGIN ATOMIC CASE END; END;", "CREATE p BEGIN ATOMIC CASE END; END \\; ?;"),
        ] {
            assert_eq!(fenced(given), expected);
        }
    }

    #[test]
    fn any_text_can_be_fenced() {
        let pieces = [
            ";", "\n", "\\gset", "\\g ", "\\\\", "(", "'", "a ", "BEGIN ", "\\copy ", "DO $$",
            "$$", "commit;", "\n'é'",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let text: String = (0..8).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(fenced(&text).len() >= text.len());
        }
    }
}
