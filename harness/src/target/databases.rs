//! Where setup files have put their tables. Scripts run in one database, and see no other.

use anyhow::Result;

use crate::pg::connection::Endpoint;
use crate::plan::layout::DATABASE;
use crate::sys::error::refuse;

const OTHERS: &str = "SELECT datname FROM pg_database
    WHERE datallowconn AND datconnlimit <> -2 AND datname <> current_database() ORDER BY 1";
const TABLES: &str = "SELECT count(*) FROM pg_class WHERE oid >= 16384";
const OBJECTS: &str = "SELECT (SELECT count(*) FROM pg_class) + (SELECT count(*) FROM pg_proc)";

pub struct Databases {
    /// Relations and functions in that of the scripts.
    objects: u64,
    /// The others that have tables.
    others: Vec<String>,
}

impl Databases {
    pub fn read(endpoint: &Endpoint) -> Result<Self> {
        let connection = endpoint.connect()?;
        let mut others = connection.column(OTHERS, &[])?;
        others.retain(|name| {
            let tables = endpoint.with("dbname", name).connect().and_then(|c| c.value(TABLES, &[]));
            tables.is_ok_and(|tables: u64| tables > 0)
        });
        Ok(Self { objects: connection.value(OBJECTS, &[])?, others })
    }

    /// Refuses set-up that has made tables only where no script can see them.
    pub fn check_since(&self, before: &Self) -> Result<()> {
        match self.others.iter().find(|name| !before.others.contains(name)) {
            Some(name) if self.objects == before.objects => refuse!("{}", advice(name)),
            _ => Ok(()),
        }
    }

    /// What may explain a run that fails.
    pub fn hint(&self) -> Option<String> {
        self.others.first().map(|name| advice(name))
    }
}

fn advice(other: &str) -> String {
    format!(
        "a setup file made tables in the database {other}, but scripts run in the database {DATABASE}, where it began; remove its CREATE DATABASE and \\c lines"
    )
}
