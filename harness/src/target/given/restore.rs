//! Sends a dump's statements to a throwaway cluster. psql is not used, since it could only stop at
//! every error or at none, would follow a `\connect` to another host, and prints the row that failed.

use std::collections::HashSet;

use anyhow::Result;

use super::locale::Locale;
use super::notes::Notes;
use super::refusal::{self, Missing};
use super::stream::{Bar, Sql};
use super::{databases, neighbours, older, settings, stream};
use crate::pg::connection::loading::{Answer, Refusal};
use crate::pg::connection::{Connection, Endpoint, identifier};
use crate::plan::layout::{DATABASE, Layout};
use crate::spec::given::{Form, Given};
use crate::spec::statements::Statement;
use crate::sys::error::refuse;

const VERBS: &str = "alter|analyze|begin|call|cluster|comment|commit|copy|create|delete|do|drop|end|grant|insert|lock|refresh|reset|revoke|security|select|set|start|truncate|update|vacuum|with";
const IDLE_COMMANDS: [&str; 6] = ["restrict", "unrestrict", "encoding", "set", "echo", "timing"];
const COLLATIONS: &str = "Collations that are not to be had here sort as C does: {}. Install their locales, and run \"benchprobe clean\".";
/// It is only there to run jobs.
const SCHEDULER: &str = "pg_cron";

struct Restore<'a> {
    layout: &'a Layout<'a>,
    given: &'a Given,
    server: &'a Endpoint,
    notes: &'a mut Notes,
    /// The original's name, once it is known.
    name: Option<String>,
    /// The database that the dump's statements are now for.
    current: Option<String>,
    locale: Locale,
    /// The settings that came before there was a database to send them to.
    early: Vec<Statement>,
    /// Those of roles and of the database, which must not act on the loading.
    late: Vec<Vec<u8>>,
    owners: HashSet<Vec<u8>>,
    has_scheduler: bool,
}

/// Makes the scripts' database on `server`, and fills it.
pub fn load(layout: &Layout, given: &Given, server: &Endpoint, notes: &mut Notes) -> Result<()> {
    let title = |deed| format!("{}: {deed} the dump", layout.variant.spec.name);
    let mut name = None;
    if given.form == Form::ClusterScript {
        let found = stream::read(given, layout.peers, title("searching"), databases::of_dump)?;
        name = Some(databases::choose(&found, given.database.as_deref())?);
    }
    let mut restore = Restore {
        layout,
        given,
        server,
        notes,
        name,
        current: None,
        locale: Locale::default(),
        early: Vec::new(),
        late: Vec::new(),
        owners: HashSet::new(),
        has_scheduler: false,
    };
    stream::read(given, layout.peers, title("loading"), |sql, bar| restore.all(sql, bar))
}

impl Restore<'_> {
    fn all(&mut self, sql: &mut Sql, bar: &mut Bar) -> Result<()> {
        let mut opened = None;
        while let Some(statement) = sql.next()? {
            bar.show()?;
            if !self.is_sent(&statement)? {
                statement.has_rows().then(|| sql.rows(|_| bar.show())).transpose()?;
            } else if opened.is_none() && statement.starts("set|select") {
                self.early.push(statement);
            } else {
                let connection = match &opened {
                    Some(connection) => connection,
                    None => opened.insert(self.open(sql, bar)?),
                };
                self.send(connection, &statement, sql, bar)?;
            }
        }
        let Some(connection) = opened else {
            refuse!("it defines nothing; dump the database that has your tables");
        };
        if connection.is_in_transaction() {
            refuse!("it ends inside a transaction, so its work is rolled back; end it with COMMIT");
        }
        // A value that this release refuses is no loss of data, but it is worth a note.
        for setting in std::mem::take(&mut self.late) {
            if let Answer::Refused(_) = self.attempt(&connection, &setting)? {
                let statement = Statement::of(setting);
                let name = statement.find("set").map(|at| statement.value(at + 1));
                self.notes.list(settings::LEFT_OUT, name);
            }
        }
        Ok(())
    }

    fn is_ours(&self, database: &str) -> bool {
        self.given.form != Form::ClusterScript || self.name.as_deref() == Some(database)
    }

    fn place(&self, statement: &Statement) -> String {
        match self.given.form {
            Form::Archive => String::new(),
            _ => format!(" at line {}", statement.line),
        }
    }

    /// Takes note of what is about the original's cluster rather than its database.
    fn is_sent(&mut self, statement: &Statement) -> Result<bool> {
        let is = |words| statement.starts(words);
        let is_inside = self.is_ours(self.current.as_deref().unwrap_or_default());
        let is_about_role =
            is("create|alter|drop role|user|group") && !statement.has_at(2, "mapping");
        if let Some(database) = databases::connected_to(statement) {
            let first = self.name.get_or_insert(database.clone());
            if *first != database && self.given.form != Form::ClusterScript {
                refuse!("it has the databases {first} and {database}; dump one, or use pg_dumpall");
            }
            self.current = Some(database);
        } else if let Some((command, _)) = statement.command() {
            if !IDLE_COMMANDS.contains(&command.as_str()) {
                refuse!(
                    "it has one of psql's commands{}, which pg_dump does not write; put that in a file for --setup",
                    self.place(statement)
                );
            }
        } else if !is(VERBS) {
            refuse!("it has no SQL statement{}; make a dump with pg_dump", self.place(statement));
        } else if is("create database") {
            if self.is_ours(&statement.value(2)) {
                self.locale.read(statement);
            }
        } else if is("alter database") {
            if statement.has_at(3, "set") && self.is_ours(&statement.value(2)) {
                self.late.push(
                    [b"ALTER DATABASE ", DATABASE.as_bytes(), b" ", statement.rest(3)].concat(),
                );
            }
        } else if is_about_role {
            if statement.has_at(3, "set") {
                self.late.push(statement.text.clone());
            } else if statement.has_at(3, "in database") && self.is_ours(&statement.value(5)) {
                let place = format!(" IN DATABASE {DATABASE} ");
                let role = statement.token(2);
                self.late
                    .push([b"ALTER ROLE ", role, place.as_bytes(), statement.rest(6)].concat());
            }
        } else if !is_inside || is("drop database") || is("alter system") {
        } else if is("create|alter|drop subscription") {
            let name = is("create").then(|| statement.value(2));
            self.notes.list(neighbours::SUBSCRIPTIONS, name);
        } else if is("create|alter|drop tablespace") {
        } else if is("set default_tablespace") {
            let name = Some(statement.value(3)).filter(|name| !name.is_empty());
            self.notes.list(neighbours::TABLESPACES, name);
        } else if is("create extension") && statement.find(SCHEDULER).is_some() {
            self.has_scheduler = true;
            self.notes.say(neighbours::JOBS);
        } else if is("set client_encoding") {
            self.locale.suppose(statement.value(3));
            return Ok(true);
        } else {
            // ANALYZE will take new statistics, and older releases lack the functions for them.
            let imports = "select * from pg_catalog . pg_restore_relation_stats|pg_restore_attribute_stats|pg_restore_extended_stats";
            return Ok(!is(imports) && !is("set|reset session authorization"));
        }
        Ok(false)
    }

    fn open(&mut self, sql: &mut Sql, bar: &mut Bar) -> Result<Connection> {
        self.locale.create_database(&self.server.connect()?, self.layout.variant, self.notes)?;
        let connection = self.server.with("dbname", DATABASE).connect()?;
        for statement in std::mem::take(&mut self.early) {
            self.send(&connection, &statement, sql, bar)?;
        }
        Ok(connection)
    }

    fn send(
        &mut self,
        to: &Connection,
        statement: &Statement,
        sql: &mut Sql,
        bar: &mut Bar,
    ) -> Result<()> {
        let is = |words| statement.starts(words);
        let last = statement.len().saturating_sub(1);
        // The original's owner may have been one, and refreshes a materialized view with its own rights.
        if is("alter")
            && statement.has_at(last.saturating_sub(2), "owner to")
            && self.owners.insert(statement.token(last).to_vec())
        {
            self.attempt(to, &[b"ALTER ROLE ", statement.token(last), b" SUPERUSER"].concat())?;
        }
        let mut answer = match () {
            // So that a variant's own default holds.
            () if is("set default_table_access_method = heap") => {
                to.run_bytes(b"RESET default_table_access_method")?
            }
            () if is("begin|start|commit|end|insert|select|copy") => {
                to.run_bytes(&statement.text)?
            }
            () => self.attempt(to, &statement.text)?,
        };
        if let Answer::WantsRows = answer {
            sql.rows(|rows| to.send_rows(rows).and_then(|()| bar.show()))?;
            answer = to.end_rows()?;
        } else if statement.has_rows() {
            sql.rows(|_| bar.show())?;
        }
        match answer {
            Answer::Refused(refusal) if !self.gets_past(to, statement, &refusal)? => {
                let build = self.layout.variant.installation();
                let version = build.map_or("", |build| &build.version);
                Err(refusal::error(statement, &refusal, &self.place(statement), version))
            }
            _ => Ok(()),
        }
    }

    /// Runs a statement, with stand-ins for the roles and the system's collations that it names. If it
    /// fails, a transaction that the dump has begun goes on.
    fn attempt(&mut self, connection: &Connection, text: &[u8]) -> Result<Answer> {
        let guarded = |text: &[u8]| {
            if !connection.is_in_transaction() {
                return connection.run_bytes(text);
            }
            connection.execute("SAVEPOINT attempt")?;
            let answer = connection.run_bytes(text)?;
            if let Answer::Refused(_) = answer {
                connection.execute("ROLLBACK TO attempt")?;
            }
            connection.execute("RELEASE attempt").map(|()| answer)
        };
        loop {
            let answer = guarded(text)?;
            let Answer::Refused(refusal) = &answer else { return Ok(answer) };
            let stand_in = match refusal::missing(refusal) {
                Some(Missing::Role(name)) => format!("CREATE ROLE {}", identifier(&name)),
                Some(Missing::Collation(name)) => {
                    let create =
                        format!("CREATE COLLATION pg_catalog.{} FROM \"C\"", identifier(&name));
                    self.notes.list(COLLATIONS, [name]);
                    create
                }
                None => return Ok(answer),
            };
            if let Answer::Refused(_) = guarded(stand_in.as_bytes())? {
                return Ok(answer);
            }
        }
    }

    /// Whether the loading may go on, because nothing was lost, it was mended, or a note tells of it.
    fn gets_past(
        &mut self,
        to: &Connection,
        statement: &Statement,
        refusal: &Refusal,
    ) -> Result<bool> {
        let is = |words| statement.starts(words);
        let of_scheduler = self.has_scheduler && refusal::is_undefined(refusal) && {
            statement.find("cron .").is_some()
                || is("select pg_catalog . setval") && statement.value(5).starts_with("cron.")
        };
        if refusal::is_harmless(statement, refusal) || of_scheduler {
            Ok(true)
        } else if let Some(option) = refusal::unknown_option(statement, refusal) {
            self.notes.list(
                "Options of columns that a release does not know are left out: {}.",
                [option],
            );
            Ok(true)
        } else if is("refresh materialized view") && refusal::is_sealed_off(refusal) {
            let sentence = "Materialized views that read from other servers are empty: {}.";
            self.notes
                .list(sentence, [String::from_utf8_lossy(statement.rest(3)).replace(';', "")]);
            Ok(true)
        } else if is("create collation") && statement.find("deterministic = false").is_none() {
            let end = statement.find("(").unwrap_or(statement.len());
            let name = Vec::from_iter((2..end).map(|at| statement.token(at))).concat();
            self.notes.list(COLLATIONS, [String::from_utf8_lossy(&name).into_owned()]);
            let create = [b"CREATE COLLATION ", &name[..], b" FROM pg_catalog.\"C\""].concat();
            Ok(matches!(self.attempt(to, &create)?, Answer::Done))
        } else if let Some(parts) = older::not_nulls_apart(statement) {
            for part in parts {
                if let Answer::Refused(_) = self.attempt(to, &part)? {
                    return Ok(false);
                }
            }
            Ok(true)
        } else if is("create|alter|refresh") && refusal::is_undefined(refusal) {
            // pg_dump empties the search path, on which the body of a function may rely.
            let path = to.column("SHOW search_path", &[])?.concat();
            to.execute("SET search_path = public")?;
            let answer = self.attempt(to, &statement.text)?;
            to.column("SELECT pg_catalog.set_config('search_path', $1, false)", &[Some(&path)])?;
            Ok(matches!(answer, Answer::Done))
        } else {
            Ok(false)
        }
    }
}
