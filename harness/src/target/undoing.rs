//! What is to be undone on someone else's server. It is recorded there, in the comment of an empty
//! schema, before anything is changed; so it outlasts the harness and its machine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::pg::connection::{Connection, Endpoint, identifier, literal};
use crate::pg::failure::Failure;
use crate::plan::trial::Steps;
use crate::spec::statements::Statement;
use crate::sys::error::refuse;
use crate::sys::interrupt;

const SCHEMA: &str = "benchprobe_undo";
const MARK: &str = "Made by benchprobe; \"benchprobe clean\" undoes this. ";
/// Everyone queues behind a statement that waits for a lock.
const LOCK_TIMEOUT: &str = "5s";
const LOCK_NOT_AVAILABLE: &str = "55P03";
const TRIES: u32 = 4;
/// How long the backend of a harness that was killed may take to end.
const DEPARTURE: Duration = Duration::from_secs(10);
/// The harness's queries must not find users' objects, and a definition's text follows these.
const OWN_SETTINGS: &str =
    "RESET ROLE; SET search_path = pg_catalog; SET jit = off; SET timezone = 'UTC'; SET datestyle = 'ISO';
    SET intervalstyle = 'postgres'; SET extra_float_digits = 1; SET quote_all_identifiers = off";

/// A digest of each object's definition, by its title.
pub type Catalog = BTreeMap<String, i64>;

pub fn catalog(connection: &Connection) -> Result<Catalog> {
    connection.execute(OWN_SETTINGS)?;
    connection.value(include_str!("../../sql/trial/catalog.sql"), &[])
}

/// The titles of the objects in which two differ.
pub fn changes(a: &Catalog, b: &Catalog) -> BTreeSet<String> {
    a.keys().chain(b.keys()).filter(|title| a.get(*title) != b.get(*title)).cloned().collect()
}

/// Whether files that have CONCURRENTLY can change the object.
pub fn is_open_to_concurrently(title: &str) -> bool {
    ["the index ", "the statistics ", "the constraint ", "the comment "]
        .iter()
        .any(|kind| title.starts_with(kind))
}

/// Runs users' statements.
pub fn send<'a>(
    connection: &Connection,
    steps: impl IntoIterator<Item = &'a Statement>,
) -> Result<()> {
    steps.into_iter().try_for_each(|step| {
        let sent = connection.execute(&String::from_utf8_lossy(&step.text));
        sent.with_context(|| format!("line {}", step.line))
    })
}

/// A connection that alone may apply or undo in its database. The lock ends with its backend, and so
/// only after any statement that a killed harness left running.
pub fn take_charge(endpoint: &Endpoint) -> Result<Connection> {
    let connection = endpoint.connect()?;
    if !connection.is_direct()? {
        refuse!("apply and undo need a session of their own; connect without the pooler");
    }
    let lock = format!("SELECT to_json(pg_try_advisory_lock(hashtext('{SCHEMA}')))");
    if interrupt::poll(DEPARTURE, || Ok(connection.value::<bool>(&lock, &[])?.then_some(())))?
        .is_none()
    {
        refuse!("another benchprobe is at work on a change to this database; wait for it to end");
    }
    connection.execute(
        "SELECT set_config(name, '0', false) FROM pg_settings
         WHERE name IN ('statement_timeout', 'idle_session_timeout', 'transaction_timeout')",
    )?;
    connection.execute(&format!("SET lock_timeout = '{LOCK_TIMEOUT}'"))?;
    Ok(connection)
}

/// Runs `work` in a transaction, which it ends either way.
pub fn atomically<T>(connection: &Connection, work: impl FnOnce() -> Result<T>) -> Result<T> {
    connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")?;
    let outcome = work();
    let ended = connection.execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" });
    outcome.and_then(|value| ended.map(|()| value))
}

#[derive(Serialize, Deserialize)]
pub struct Undoing {
    pub variant: String,
    pub sql: String,
    pub search_path: String,
    /// The objects that were changed. `None` until that is known, which can be seen only with CONCURRENTLY.
    pub changed: Option<BTreeSet<String>>,
    /// As those were before.
    pub before: Catalog,
}

/// One that is recorded.
#[derive(Deserialize)]
struct Found {
    owner: String,
    is_own: bool,
    comment: Option<String>,
}

fn found(connection: &Connection) -> Result<Option<Found>> {
    let sql = "SELECT json_build_object('owner', pg_get_userbyid(nspowner), 'comment', obj_description(oid, 'pg_namespace'),
        'is_own', pg_get_userbyid(nspowner) = current_user) FROM pg_namespace WHERE nspname = $1";
    connection.value(sql, &[Some(SCHEMA)])
}

/// Nothing may be measured while another variant's change is in place.
pub fn check_none(connection: &Connection) -> Result<()> {
    match found(connection)? {
        Some(Found { owner, .. }) => refuse!(
            "a change that benchprobe applied to this database is not undone yet; unless that run is still going, run \"benchprobe clean --dsn\" as {owner}"
        ),
        None => Ok(()),
    }
}

impl Undoing {
    /// Another role's is never run, since its SQL would get this one's rights.
    pub fn find(connection: &Connection) -> Result<Option<Self>> {
        let Some(Found { owner, is_own, comment }) = found(connection)? else { return Ok(None) };
        let record = comment.as_deref().and_then(|comment| comment.strip_prefix(MARK));
        match record.and_then(|record| serde_json::from_str(record).ok()) {
            None => refuse!(
                "the schema {SCHEMA} lacks benchprobe's comment; rename or drop it yourself"
            ),
            Some(_) if !is_own => {
                refuse!("{owner} has left a change to undo; connect as that role")
            }
            undoing => Ok(undoing),
        }
    }

    pub fn begin(&self, connection: &Connection) -> Result<()> {
        connection
            .execute(&format!("CREATE SCHEMA {SCHEMA}; {}", self.comment()?))
            .context("cannot record what is to be undone; the role needs the CREATE privilege on the database")
    }

    /// From now on, other people's changes to other objects do not matter.
    pub fn narrow(&mut self, connection: &Connection, changed: BTreeSet<String>) -> Result<()> {
        self.before.retain(|title, _| changed.contains(title));
        self.changed = Some(changed);
        connection.execute(&self.comment()?)
    }

    fn comment(&self) -> Result<String> {
        let text = format!("{MARK}{}", serde_json::to_string(self)?);
        Ok(format!("COMMENT ON SCHEMA {SCHEMA} IS {}", literal(&text)))
    }

    /// Lets users' statements run as in their own sessions.
    pub fn enter(&self, connection: &Connection) -> Result<()> {
        connection.execute("RESET timezone; RESET datestyle; RESET intervalstyle")?;
        connection.column(
            "SELECT pg_catalog.set_config('search_path', $1, false)",
            &[Some(&self.search_path)],
        )?;
        Ok(())
    }

    /// Runs the statements, and makes sure that they put back all that was changed and nothing else.
    pub fn run_and_check(&self, connection: &Connection) -> Result<()> {
        let (steps, now) = (Steps::of(&self.sql)?, catalog(connection)?);
        let is_ours = |title: &str| match &self.changed {
            Some(changed) => changed.contains(title),
            None => is_open_to_concurrently(title),
        };
        let (mut expected, mut failure) = (self.before.clone(), None);
        expected.retain(|title, _| is_ours(title));
        expected.extend(now.clone().into_iter().filter(|(title, _)| !is_ours(title)));
        if now == expected {
            return Ok(());
        }
        self.enter(connection)?;
        if connection.is_in_transaction() {
            send(connection, &steps.0)?;
        } else {
            // `apply` may have stopped halfway, so the catalog decides whether a failure matters.
            for step in &steps.0 {
                let path = connection
                    .column("SELECT pg_catalog.unnest(pg_catalog.current_schemas(true))", &[])?;
                if drops_only_new(step, &path, &now, &expected) {
                    failure = failure.or(send(connection, [step]).err());
                }
            }
        }
        let wrong = Vec::from_iter(changes(&catalog(connection)?, &expected));
        match failure {
            _ if wrong.is_empty() => Ok(()),
            Some(failure) => Err(failure),
            None => bail!("it does not leave {} as before", wrong[..wrong.len().min(5)].join(", ")),
        }
    }

    /// Undoes it and removes the record, on a connection that is in charge.
    pub fn finish(&self, connection: &Connection) -> Result<()> {
        let all = || {
            self.run_and_check(connection)?;
            connection.execute(&format!("DROP SCHEMA {SCHEMA}"))
        };
        let is_atomic = self.changed.is_some() && Steps::of(&self.sql)?.are_atomic();
        let once = || if is_atomic { atomically(connection, all) } else { all() };
        let mut outcome = once();
        // A check that was rolled back may have failed by what another session did at that moment.
        let may_pass =
            |error: &anyhow::Error| is_locked_out(error) || is_atomic && !error.is::<Failure>();
        for _ in 1..TRIES {
            if outcome.as_ref().is_err_and(may_pass) {
                // Those who queued behind it get their turn.
                interrupt::poll(Duration::from_secs(1), || Ok(None::<()>))?;
                outcome = once();
            }
        }
        outcome.with_context(|| {
            format!(
                "the change of \"{}\" is still there, and \"benchprobe clean --dsn\" finishes with it, also once you have undone it by hand. Its undo failed",
                self.variant
            )
        })
    }
}

fn is_locked_out(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<Failure>()
        .is_some_and(|it| it.sqlstate.as_deref() == Some(LOCK_NOT_AVAILABLE))
}

/// Outside a transaction nothing can be taken back, so a DROP must name only what is there `now` and
/// is not `expected` to stay. `path` has the schemas in which a bare name is looked for.
fn drops_only_new(step: &Statement, path: &[String], now: &Catalog, expected: &Catalog) -> bool {
    let is_name = |&at: &usize| {
        !step.has_at(at, "concurrently|if|exists|cascade|restrict|,|.") && !step.has_at(at + 1, ".")
    };
    let spellings = |name: &str| [name.to_owned(), identifier(name)];
    let is_new = |at: usize| {
        let given = [step.value(at - 2)];
        let schemas = if step.has_at(at - 1, ".") { &given[..] } else { path };
        let mut titles = schemas.iter().flat_map(|schema| spellings(schema)).flat_map(|schema| {
            spellings(&step.value(at)).map(|name| format!("the {} {schema}.{name}", step.value(1)))
        });
        titles
            .find(|title| now.contains_key(title))
            .is_some_and(|title| !expected.contains_key(&title))
    };
    !step.starts("drop") || (2..step.len()).filter(is_name).all(is_new)
}

/// Undoes what is recorded, if anything is.
pub fn finish_any(endpoint: &Endpoint) -> Result<()> {
    let connection = take_charge(endpoint)?;
    Undoing::find(&connection)?.map_or(Ok(()), |undoing| undoing.finish(&connection))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_that_cannot_be_rolled_back_spares_what_was_there_before() {
        let catalog = |names: &[&str]| {
            Catalog::from_iter(names.iter().map(|name| (format!("the index {name}"), 0)))
        };
        let before = catalog(&["public.old", "other.new", "public.twin"]);
        let mut now = catalog(&["public.new", "app.\"New\"", "app.twin"]);
        now.extend(before.clone());
        let path = ["public", "app"].map(String::from);
        for (sql, expected) in [
            ("DROP INDEX CONCURRENTLY IF EXISTS public.NEW", true),
            ("DROP INDEX \"New\", new CASCADE", true),
            ("ANALYZE t", true),
            ("DROP INDEX CONCURRENTLY ew", false),
            ("DROP INDEX new, old", false),
            ("DROP INDEX other.new", false),
            ("DROP INDEX twin", false),
            ("DROP INDEX app.twin", true),
            ("DROP STATISTICS new", false),
        ] {
            assert_eq!(
                drops_only_new(&Statement::of(sql), &path, &now, &before),
                expected,
                "{sql}"
            );
        }
    }
}
