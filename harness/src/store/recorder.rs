//! Writes what an experiment gathers: first to its file, then to the store.

use std::time::SystemTime;

use anyhow::{Context, Result};
use benchprobe_model::METHOD;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::{Design, Record};

use super::Store;
use super::home::Home;
use super::journal::Journal;
use crate::sys::error::refuse;

pub struct Recorder<'a> {
    pub journal: Journal,
    pub store: &'a Store,
}

impl<'a> Recorder<'a> {
    pub fn begin(
        home: &Home,
        store: &'a Store,
        name: &str,
        command: &str,
        design: Design,
    ) -> Result<Self> {
        let mut recorder = Self { journal: Journal::create(&home.experiments(), name)?, store };
        let started_at = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        recorder.add(Record::Experiment { name, started_at, method: METHOD, command, design })?;
        Ok(recorder)
    }

    /// Goes on with an experiment.
    pub fn reopen(journal: Journal, store: &'a Store) -> Result<Self> {
        store.ingest_file(&journal.path)?;

        // The store would take the next records for ones that it has.
        if store.records(&journal.id)? > journal.records() {
            refuse!(
                "the store has more of this experiment than {}, so someone else added to it; give another --name",
                journal.path.display()
            );
        }
        Ok(Self { journal, store })
    }

    pub fn id(&self) -> &str {
        &self.journal.id
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        let line = self.journal.append(&record)?;
        let kept =
            || format!("the store failed; what was measured is in {}", self.journal.path.display());
        self.store.ingest(&line).with_context(kept)
    }

    pub fn add_all<'r>(&mut self, records: impl IntoIterator<Item = Record<'r>>) -> Result<()> {
        records.into_iter().try_for_each(|record| self.add(record))
    }

    pub fn warn(&mut self, code: NoticeCode, message: impl Into<String>) -> Result<()> {
        self.add(Record::Warning(Notice::new(code, message)))
    }
}
