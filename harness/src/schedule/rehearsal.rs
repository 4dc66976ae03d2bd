//! A few transactions of a script, untimed, on a connection of the harness's own, so that it sees
//! their rows and can ask for their plans.
//!
//! Nothing that they write is committed. Each therefore meets the same data, on every variant and
//! however often it is run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::conditions::Conditions;
use crate::load::pgbench::ScriptFile;
use crate::load::relay::{Relay, Reply};
use crate::pg::connection::Connection;
use crate::plan::variant::Variant;
use crate::spec::tokens::{self, Token};
use crate::target::access::Access;

/// The first word of a statement that is added to a script, to learn what it drew, and is never sent.
const REPORT: &str = "benchprobe_drew";
const SEPARATOR: &str = " benchprobe_and ";
/// pgbench allows a statement 255.
const MOST_DRAWS: usize = 200;

/// The last value of each variable that a transaction took from chance or from a program.
pub type Draws = BTreeMap<String, String>;

/// One of the script's statements, but for those that begin and end transactions.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sql: &'a str,
    pub values: &'a [Option<&'a str>],
    pub tokens: &'a [Token],
    pub deadline: Instant,
    /// An earlier COMMIT was left out, so an error may be the rehearsal's own doing.
    pub follows_commit: bool,
}

pub struct Rehearsal {
    connection: Connection,
    is_direct: bool,
    relay: Relay,
    drawn: Vec<String>,
    deadline: Instant,
    /// Whether it has taken a transaction id.
    pub wrote: bool,
}

fn commands(script: &str) -> Vec<(String, String)> {
    let tokens = tokens::of(script);
    tokens
        .iter()
        .filter_map(Token::command)
        .map(|(name, rest)| (name.to_lowercase(), rest.into()))
        .collect()
}

/// Whether what the script does may depend on the rows that it gets.
pub fn reads_results(script: &str) -> bool {
    commands(script).iter().any(|(name, _)| ["\\gset", "\\aset"].contains(&name.as_str()))
}

/// Whether one transaction may send other values than the next.
pub fn draws(script: &str) -> bool {
    commands(script).iter().any(|(name, rest)| is_draw(name, rest))
}

fn is_draw(name: &str, rest: &str) -> bool {
    name == "\\setshell" || rest.to_lowercase().contains("random")
}

fn drawn_variables(script: &str) -> Vec<String> {
    let draws = commands(script)
        .into_iter()
        .filter(|(name, rest)| name.starts_with("\\set") && is_draw(name, rest));
    draws
        .filter_map(|(_, rest)| Some(rest.split_whitespace().next()?.to_owned()))
        .take(MOST_DRAWS)
        .collect()
}

impl Rehearsal {
    /// All of its transactions together may take `limit`.
    pub fn begin(
        conditions: Conditions,
        (variant, access): (&Variant, &Access),
        script: &ScriptFile,
        (transactions, limit): (u32, Duration),
    ) -> Result<Self> {
        let drawn = drawn_variables(&script.text);
        let report = String::from_iter(drawn.iter().map(|name| format!("{SEPARATOR}:{name}")));
        // A meta-command ends an open statement.
        let text = format!("{}\n\\set benchprobe 0\n{REPORT}{report};\n", script.text);
        let request = conditions.request(variant, access, &access.endpoint);
        let relay = Relay::start(request, ScriptFile { text, ..script.clone() }, transactions)?;
        let connection = access.endpoint.connect()?;
        let is_direct = connection.is_direct()?;
        Ok(Self {
            connection,
            is_direct,
            relay,
            drawn,
            deadline: Instant::now() + limit,
            wrote: false,
        })
    }

    pub fn version(&self) -> i32 {
        self.connection.version()
    }

    /// Has `run` deal with each statement of the next transaction, if there is one. After an error the
    /// rehearsal is over, and the end of its connection rolls back.
    pub fn next(
        &mut self,
        mut run: impl FnMut(&Connection, Statement) -> Result<Reply>,
    ) -> Result<Option<Draws>> {
        let Self { connection, deadline, .. } = self;
        // This gives the script its search_path back too. A pooler's sessions are not ours to reset.
        if self.is_direct {
            connection.execute("DISCARD ALL")?;
        }
        let (mut draws, mut follows_commit) = (None, false);
        let is_served = self.relay.serve(*deadline, &mut |command, values| {
            if let Some(report) = command.trim().trim_end_matches(';').strip_prefix(REPORT) {
                let spelt = Vec::from_iter(report.split(SEPARATOR).skip(1).map(Some));
                let values = if values.is_empty() { &spelt[..] } else { values };
                // pgbench leaves a variable that was never set as it stands.
                let pairs = self.drawn.iter().zip(values).filter_map(|(name, value)| {
                    Some((name.clone(), value.filter(|value| !value.starts_with(':'))?.to_owned()))
                });
                draws = Some(pairs.collect());
                return Ok(vec![Reply::default()]);
            }
            let mut replies = Vec::new();
            for tokens in tokens::of(command).split(|token| token.is(&[";"])) {
                let Some((verb, last)) = tokens.first().zip(tokens.last()) else { continue };
                let sql = &command[verb.span.start..last.span.end];
                let has = |word| tokens.iter().take(3).any(|token| token.is(&[word]));
                ensure!(
                    !(verb.is(&["prepare"]) && has("transaction")),
                    "it prepares a transaction"
                );
                let mut reply = Reply::default();
                if verb.is(&["begin", "start", "commit", "end"]) {
                    follows_commit |= has_written(connection)?;
                    if !follows_commit && connection.is_in_transaction() {
                        connection.execute("COMMIT")?;
                    }
                    if !follows_commit && verb.is(&["begin", "start"]) {
                        connection.stream(sql, &[], *deadline, |_| {})?;
                    }
                } else if verb.is(&["rollback", "abort"]) && !has("to") {
                    ensure!(!follows_commit, "it would roll back more than the script does");
                    self.wrote |= has_written(connection)?;
                    connection.execute("ROLLBACK")?;
                } else {
                    if !connection.is_in_transaction() {
                        connection.execute("BEGIN")?;
                    }
                    let deadline = *deadline;
                    reply = run(
                        connection,
                        Statement { sql, values, tokens, deadline, follows_commit },
                    )?;
                }
                replies.push(reply);
            }
            Ok(replies)
        });
        self.wrote |= is_served.is_err() || has_written(connection)?;
        if is_served? {
            connection.execute("ROLLBACK")?;
            ensure!(draws.is_some(), "pgbench gave the transaction up");
        }
        Ok(draws)
    }
}

fn has_written(connection: &Connection) -> Result<bool> {
    let sql = "SELECT pg_catalog.txid_current_if_assigned()";
    Ok(connection.is_in_transaction() && connection.value::<Option<i64>>(sql, &[])?.is_some())
}

impl Statement<'_> {
    /// Runs it, or `sql` in its place. `take` gets a result for each row, and then one without rows.
    pub fn run(
        &self,
        connection: &Connection,
        sql: &str,
        mut take: impl FnMut(&libpq::PQResult, &[String]),
    ) -> Result<Reply> {
        let mut reply = Reply::default();
        connection.stream(sql, self.values, self.deadline, |result| {
            let columns = 0..result.nfields();
            if reply.names.is_none() && result.status() != libpq::Status::CommandOk {
                let name = |at| result.field_name(at).ok().flatten().unwrap_or_default();
                reply.names = Some(columns.clone().map(name).collect());
            }
            if result.ntuples() > 0 {
                reply.rows.truncate(1);
                reply
                    .rows
                    .push(columns.map(|at| result.value(0, at).map(<[u8]>::to_vec)).collect());
            }
            take(result, reply.names.as_deref().unwrap_or_default());
        })?;
        Ok(reply)
    }

    /// Whether it only reads, as far as its text shows.
    pub fn is_query(&self) -> bool {
        let writes = |token: &Token| token.is(&["insert", "update", "delete", "merge", "into"]);
        self.tokens[0].is(&["select", "with", "values", "table", "("])
            && !self.tokens.iter().any(writes)
    }
}
