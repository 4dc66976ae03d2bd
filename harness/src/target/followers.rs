//! What reacts to new tables on someone else's server.

use anyhow::Result;
use benchprobe_model::notice::{Notice, NoticeCode};
use serde::Deserialize;

use crate::pg::connection::Connection;
use crate::sys::error::refuse;

#[derive(Deserialize)]
pub struct Followers {
    publications: Vec<String>,
    /// Event triggers.
    triggers: Vec<String>,
    /// Logical replication slots that need no publication.
    slots: Vec<String>,
}

impl Followers {
    pub fn of(connection: &Connection, schema: &str) -> Result<Self> {
        connection.value(include_str!("../../sql/followers.sql"), &[Some(schema)])
    }

    /// A subscriber stops for good at the first row of a table that it lacks.
    pub fn check(&self) -> Result<()> {
        if let Some(name) = self.publications.first() {
            refuse!(
                "the publication {name} would take in benchprobe's tables, and that stops replication to its subscribers; use another database, or a script that needs no tables loaded"
            );
        }
        Ok(())
    }

    /// Only trying shows whether an event trigger publishes each new table. The trial is rolled back.
    pub fn try_a_table(connection: &Connection, schema: &str) -> Result<()> {
        if Self::of(connection, schema)?.triggers.is_empty() {
            return Ok(());
        }
        let trial = format!("BEGIN; CREATE TABLE {schema}.trial (id integer PRIMARY KEY)");
        let found = connection.execute(&trial).and_then(|()| Self::of(connection, schema));
        connection.execute("ROLLBACK")?;
        found?.check()
    }

    /// Of those that may be harmless.
    pub fn notice(&self, server: &str) -> Option<Notice> {
        let triggers = self.triggers.iter().map(|name| format!("the event trigger {name}"));
        let slots = self.slots.iter().map(|name| format!("the replication slot {name}"));
        let all = Vec::from_iter(triggers.chain(slots)).join(", ");
        let message = format!(
            "On {server}, benchprobe's tables are seen by {all}. If that passes them on to another system, use another database."
        );
        (!all.is_empty()).then(|| Notice::new(NoticeCode::OtherActivity, message))
    }
}
