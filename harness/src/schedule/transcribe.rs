//! Rehearses a script on one variant, and takes down what it returns.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_answers::hidden;

use super::conditions::Conditions;
use super::rehearsal::{self, Rehearsal, Statement};
use crate::instrument::rows::{Order, Rows};
use crate::instrument::shapes;
use crate::instrument::transcript::{Ending, Execution, Outcome, Transaction, Transcript};
use crate::load::pgbench::ScriptFile;
use crate::load::relay::Reply;
use crate::pg::connection::Connection;
use crate::pg::failure::{Failure, Fault};
use crate::plan::variant::Variant;
use crate::spec::chance::{self, Chance};
use crate::target::access::Access;

const VOID: u32 = 2278;
/// Errors that come from a statement or its data, and not from the server's state.
const OWN_ERRORS: [&str; 5] = ["21", "22", "23", "42", "P0"];

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// The baseline's first, which also finds what is left to chance.
    First,
    Plain,
    /// With each ordered LIMIT made to keep ties.
    WithTies,
}

#[derive(Clone, Copy)]
pub struct Transcriber<'a> {
    pub conditions: Conditions<'a>,
    pub salt: u64,
    pub pass: Pass,
    pub transactions: u32,
    /// No transaction begins after this time,
    pub enough: Duration,
    /// and a statement is cancelled at this one.
    pub limit: Duration,
}

impl Transcriber<'_> {
    /// Also says whether it may have written.
    pub fn take(self, side: (&Variant, &Access), script: &ScriptFile) -> (Transcript, bool) {
        let mut transcript = Transcript::default();
        let Ok(mut rehearsal) =
            Rehearsal::begin(self.conditions, side, script, (self.transactions, self.limit))
        else {
            return (Transcript { ending: Some(Ending::Failed), ..transcript }, false);
        };
        transcript.major = rehearsal.version() / 10000;
        let (start, reads_results) = (Instant::now(), rehearsal::reads_results(&script.text));
        let (mut hidden, mut rows) = (HashMap::new(), 0);
        while transcript.transactions.is_empty() || start.elapsed() < self.enough {
            let (mut executions, mut inherited, mut refusal) = (Vec::new(), Chance::NONE, None);
            let draws = rehearsal.next(|connection, statement| {
                let name = shapes::name(statement.sql);
                let (reply, outcome) =
                    self.execute(connection, statement, &mut rows).inspect_err(|error| {
                        refusal = refusal_of(error, &name).filter(|_| !statement.follows_commit)
                    })?;
                let mut chance = inherited;
                if self.pass == Pass::First {
                    if !hidden.contains_key(&name) {
                        hidden.insert(
                            name.clone(),
                            hidden::chance(&definitions(connection, statement.sql)?),
                        );
                    }
                    chance.add(Chance::of(statement.sql));
                    chance.add_hidden(hidden[&name]);
                    // What it wrote, or gave to a variable, may reach any later statement.
                    if !statement.is_query() || reads_results {
                        inherited.add_hidden(chance);
                    }
                }
                executions.extend(outcome.map(|outcome| Execution {
                    statement: name,
                    outcome,
                    chance,
                }));
                Ok(reply)
            });
            match draws {
                Ok(Some(draws)) => transcript.transactions.push(Transaction { executions, draws }),
                Ok(None) => break,
                Err(error) => {
                    let is_slow = Fault::of(&error) == Fault::Timeout;
                    transcript.ending = refusal.or(Some(if is_slow {
                        Ending::TooSlow { rows }
                    } else {
                        Ending::Failed
                    }));
                    break;
                }
            }
        }
        (transcript, rehearsal.wrote)
    }

    /// A statement that neither returns nor changes rows has no outcome.
    fn execute(
        &self,
        connection: &Connection,
        statement: Statement,
        rows_read: &mut u64,
    ) -> Result<(Reply, Option<Outcome>)> {
        let (mut rows, mut changed, mut is_void) = (None, None, false);
        let sql = if self.pass == Pass::WithTies {
            &chance::with_ties(statement.sql)
        } else {
            statement.sql
        };
        let reply = statement.run(connection, sql, |result, names| {
            if result.status() == libpq::Status::CommandOk {
                let counts =
                    statement.tokens[0].is(&["insert", "update", "delete", "merge", "with"]);
                changed = result.cmd_tuples().ok().filter(|_| counts);
                return;
            }
            *rows_read += 1;
            let order = || Order::By(chance::sort_columns(statement.sql, names));
            rows.get_or_insert_with(|| Rows::new(self.salt, order())).add_result(result);
            is_void =
                names.len() == 1 && (result.field_type(0) == VOID || names[0] == "set_config");
        })?;
        let rows = rows.filter(|_| !is_void).zip(reply.names.clone());
        let outcome = rows.map(|(rows, names)| Outcome::Rows(rows, names));
        Ok((reply, outcome.or(changed.map(|rows| Outcome::Changed(rows as u64)))))
    }
}

fn refusal_of(error: &anyhow::Error, statement: &str) -> Option<Ending> {
    let sqlstate = error.downcast_ref::<Failure>()?.sqlstate.clone()?;
    let is_own = OWN_ERRORS.iter().any(|class| sqlstate.starts_with(class));
    is_own.then(|| Ending::Refused { statement: statement.into(), sqlstate })
}

/// The texts of the views and functions which a statement may use, going by their names.
pub fn definitions(connection: &Connection, sql: &str) -> Result<Vec<String>> {
    hidden::definitions(sql, |names| connection.column(hidden::DEFINITIONS, &[Some(names)]))
}
