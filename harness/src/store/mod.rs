//! The store: a database with the extension, which judges what the harness gathered.

pub mod home;
pub mod journal;
pub mod private;
pub mod queries;
pub mod recorder;
pub mod until;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use benchprobe_formats::version::natural;

use crate::pg::connection::{Connection, Endpoint};
use crate::pg::installation::Installation;
use crate::sys::error::{BadInput, refuse};
use crate::sys::{interrupt, progress};
use home::Home;
use private::Private;

/// Lines go to the server in batches of about this size.
const BATCH_BYTES: usize = 4 << 20;

pub struct Store {
    connection: Connection,
    private: Option<Private>,
}

impl Store {
    /// The shared store that `conninfo` names, or else the private one, which may run on one of `also`.
    pub fn open(home: &Home, conninfo: Option<&str>, also: &[Installation]) -> Result<Self> {
        let Some(conninfo) = conninfo else {
            let installation = private::host(also)?;
            let (private, connection) =
                Private::open(home, &installation).context("cannot open the private store")?;
            return Self { connection, private: Some(private) }.checked();
        };
        let connection =
            Endpoint::parse(conninfo)?.connect().context("cannot connect to the store")?;
        Self { connection, private: None }.checked()
    }

    fn checked(self) -> Result<Self> {
        const OURS: &str = env!("CARGO_PKG_VERSION");
        match self.extension_version()? {
            None => refuse!("the store lacks the extension; run CREATE EXTENSION benchprobe in it"),
            Some(version) if natural(&version) < natural(OURS) => refuse!(
                "the store has the extension in version {version}; install {OURS} on its server, and in a shared store run ALTER EXTENSION benchprobe UPDATE"
            ),
            Some(_) => Ok(self),
        }
    }

    /// Stores a whole experiment file or none of it, and returns its id.
    pub fn ingest_file(&self, path: &Path) -> Result<String> {
        let mut batch = Vec::new();
        let flush = |batch: &mut Vec<String>| {
            let records = format!("[{}]", std::mem::take(batch).join(","));
            self.ingest(&records).with_context(|| path.display().to_string())
        };
        let mut bytes = 0;
        self.in_transaction(|| {
            let id = journal::read(path, |line| {
                batch.push(line.to_owned());
                bytes += line.len();
                if bytes >= BATCH_BYTES {
                    bytes = 0;
                    flush(&mut batch)?;
                }
                Ok(())
            })?;
            flush(&mut batch).map(|()| id)
        })
    }

    /// Makes the private store hold what the home's files hold. A shared store is left as it is.
    pub fn synchronise(&mut self, home: &Home) -> Result<()> {
        let Some(private) = &mut self.private else { return Ok(()) };
        let mut cached = std::mem::take(&mut private.manifest.files);
        let stale = cached.iter().filter(|(path, (stamp, _))| private::stamp(path) != *stamp);
        let stale: Vec<_> = stale.map(|(_, (_, id))| id.clone()).collect();
        cached.retain(|_, (_, id)| !stale.contains(id));
        self.drop_all_but(&Vec::from_iter(cached.values().map(|(_, id)| id)))?;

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

    /// Notes that the store has every line of a file.
    pub fn holds(&mut self, path: &Path, id: &str) {
        if let Some(private) = &mut self.private {
            private.manifest.files.insert(path.to_owned(), (private::stamp(path), id.to_owned()));
        }
    }
}
