//! The store: a database with the extension, which judges what the harness gathered.

pub mod home;
pub mod journal;
pub mod private;
pub mod recorder;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::pg::connection::{Connection, Endpoint, ServerError};
use crate::pg::installation::Installation;
use crate::sys::error::{BadInput, bad_input};
use crate::sys::{interrupt, progress};
use home::Home;
use private::Private;

/// Lines go to the server in batches of about this size.
const BATCH_BYTES: usize = 4 << 20;

pub struct Store {
    connection: Connection,
    private: Option<Private>,
}

/// What the server refuses as bad data or an unknown name is the user's to mend.
fn blame_input(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<ServerError>() {
        Some(e)
            if ["22", "23", "0A", "42704"].iter().any(|class| e.sqlstate.starts_with(class)) =>
        {
            bad_input!("{e}")
        }
        Some(e) if e.sqlstate == "25006" => {
            bad_input!("{e}; a standby can only give reports, so name the primary in --store")
        }
        Some(e) if e.sqlstate == "42501" => {
            bad_input!("{e}; the store's role needs the grants in docs/sql.md")
        }
        _ => error,
    }
}

impl Store {
    /// The shared store that `conninfo` names, or else the private one, which may run on one of `also`.
    pub fn open(home: &Home, conninfo: Option<&str>, also: &[Installation]) -> Result<Self> {
        let Some(conninfo) = conninfo else {
            let installation = private::host(also)?;
            let (private, connection) =
                Private::open(home, &installation).context("cannot open the private store")?;
            return Ok(Self { connection, private: Some(private) });
        };
        let connection =
            Endpoint::parse(conninfo)?.connect().context("cannot connect to the store")?;
        if connection
            .column("SELECT 1 FROM pg_extension WHERE extname = 'benchprobe'", &[])?
            .is_empty()
        {
            return Err(bad_input!(
                "the store lacks the extension; run CREATE EXTENSION benchprobe in it"
            ));
        }
        Ok(Self { connection, private: None })
    }

    pub fn lines(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<String>> {
        self.connection.column(sql, parameters).map_err(blame_input)
    }

    pub fn value<T: DeserializeOwned>(&self, sql: &str, parameters: &[Option<&str>]) -> Result<T> {
        self.connection.value(sql, parameters).map_err(blame_input)
    }

    /// Stores a record, or an array of them.
    pub fn ingest(&self, json: &str) -> Result<()> {
        self.lines("SELECT benchprobe.ingest($1::jsonb)", &[Some(json)]).map(drop)
    }

    /// Stores a whole experiment file or none of it, and returns its id.
    pub fn ingest_file(&self, path: &Path) -> Result<String> {
        self.connection.execute("BEGIN")?;
        let mut batch = Vec::new();
        let flush = |batch: &mut Vec<String>| {
            let records = format!("[{}]", std::mem::take(batch).join(","));
            self.ingest(&records).with_context(|| path.display().to_string())
        };
        let mut bytes = 0;
        let id = journal::read(path, |line| {
            batch.push(line.to_owned());
            bytes += line.len();
            if bytes >= BATCH_BYTES {
                bytes = 0;
                flush(&mut batch)?;
            }
            Ok(())
        });
        let id = id.and_then(|id| flush(&mut batch).map(|()| id));
        self.connection.execute(if id.is_ok() { "COMMIT" } else { "ROLLBACK" })?;
        id
    }

    /// Makes the private store hold what the home's files hold. A shared store is left as it is.
    pub fn synchronise(&mut self, home: &Home) -> Result<()> {
        let Some(private) = &mut self.private else { return Ok(()) };
        let mut cached = std::mem::take(&mut private.manifest.files);
        let stale = cached.iter().filter(|(path, (stamp, _))| private::stamp(path) != *stamp);
        let stale: Vec<_> = stale.map(|(_, (_, id))| id.clone()).collect();
        cached.retain(|_, (_, id)| !stale.contains(id));
        let ids = serde_json::to_string(&cached.values().map(|(_, id)| id).collect::<Vec<_>>())?;
        let prune = "SELECT benchprobe.drop_experiment(id) FROM benchprobe.experiment WHERE NOT $1::jsonb ? id";
        self.lines(prune, &[Some(&ids)])?;

        let mut paths: Vec<PathBuf> =
            fs::read_dir(home.experiments())?.flatten().map(|e| e.path()).collect();
        paths.retain(|path| {
            path.extension().is_some_and(|e| e == "jsonl") && !cached.contains_key(path)
        });
        for path in &paths {
            interrupt::check()?;
            let stamp = private::stamp(path);
            match self.ingest_file(path) {
                Ok(id) => drop(cached.insert(path.clone(), (stamp, id))),
                Err(error) if error.is::<BadInput>() => {
                    progress::warn(format_args!("skipped: {error:#}"))
                }
                Err(error) => return Err(error),
            }
        }
        if !paths.is_empty() {
            self.analyse()?;
        }
        self.private.iter_mut().for_each(|private| private.manifest.files.append(&mut cached));
        Ok(())
    }

    /// Gives the private store the companion extension, if it can have it. Else the page says why not.
    pub fn add_charts(&self) {
        if self.private.is_some() {
            _ = self.connection.execute("CREATE EXTENSION IF NOT EXISTS benchprobe_plot CASCADE");
        }
    }

    /// The private store has no autovacuum to do this after many new rows.
    pub fn analyse(&self) -> Result<()> {
        let sql = "VACUUM (ANALYZE) benchprobe.experiment, benchprobe.variant, benchprobe.cell, benchprobe.run";
        self.private.as_ref().map_or(Ok(()), |_| self.connection.execute(sql))
    }

    /// Notes that the store has every line of a file.
    pub fn holds(&mut self, path: &Path, id: &str) {
        if let Some(private) = &mut self.private {
            private.manifest.files.insert(path.to_owned(), (private::stamp(path), id.to_owned()));
        }
    }
}
