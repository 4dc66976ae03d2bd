//! An experiment's JSON Lines file, which is the record; a store only holds a copy.
//!
//! A line is written whole and synced, so a kill or a full disk can tear only the last.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::error::{bad_input, refuse};
use crate::{progress, secret};

const FORMAT: u32 = 1;
const LINE_LIMIT: u64 = 64 << 20;

pub struct Journal {
    pub id: String,
    pub path: PathBuf,
    file: File,
    records: u64,
}

/// Users' text as part of a file's name.
pub fn slug(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    name.trim_start_matches(['.', '-']).chars().map(safe).take(60).collect()
}

impl Journal {
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let stamp = now.replace(['-', ':', 'Z'], "").replace('T', "-");
        let id = format!("{stamp}-{:08x}", fastrand::u32(..));
        let path = folder.join(format!("{}.{id}.jsonl", slug(name)));
        let file = File::options().append(true).create_new(true).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { id, path, file, records: 0 })
    }

    /// Writes a record, which is an object, and returns its line.
    pub fn append(&mut self, kind: &str, mut record: Value) -> Result<String> {
        // A command is redacted word by word before it is quoted; doing it again would eat quotes.
        let fields = record.as_object_mut().into_iter().flatten();
        fields
            .filter(|(key, _)| *key != "command")
            .for_each(|(_, value)| secret::redact_json(value));
        let header =
            json!({"format": FORMAT, "experiment": self.id, "seq": self.records + 1, "kind": kind});
        for (key, value) in header.as_object().into_iter().flatten() {
            record[key] = value.clone();
        }
        let line = record.to_string() + "\n";
        let length = self.file.metadata()?.len();
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        if written.is_err() {
            // A later record must not follow half of this one.
            _ = self.file.set_len(length);
        }
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.records += 1;
        Ok(line)
    }
}

/// Gives each record's text to `take`, and returns the experiment's id. A torn last line is left out.
pub fn read(path: &Path, mut take: impl FnMut(&str) -> Result<()>) -> Result<String> {
    #[derive(serde::Deserialize)]
    struct Header {
        experiment: String,
    }

    let name = path.display();
    let file = File::open(path).map_err(|error| bad_input!("cannot read {name}: {error}"))?;
    let mut reader =
        BufReader::new(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file));
    let (mut id, mut bytes) = (None, Vec::new());
    for number in 1.. {
        bytes.clear();
        match reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(length) if length as u64 == LINE_LIMIT => {
                refuse!("{name}, line {number}: over the limit of 64 MB")
            }
            Ok(_) => {}
            Err(error) => refuse!("cannot read {name}: {error}"),
        }
        let line = String::from_utf8_lossy(bytes.trim_ascii());
        match serde_json::from_str::<Header>(&line) {
            Ok(header) if *id.get_or_insert(header.experiment.clone()) == header.experiment => {
                take(&line)?
            }
            Ok(_) => refuse!(
                "{name}, line {number}: a second experiment; keep each in a file of its own"
            ),
            Err(_) if line.is_empty() => {}
            Err(_) if id.is_some() && reader.fill_buf()?.trim_ascii().is_empty() => {
                progress::warn(format_args!(
                    "note: the last line of {name} is incomplete, and was left out"
                ));
            }
            Err(_) => refuse!(
                "{name}, line {number}: not a record of an experiment; restore the file, or move it away"
            ),
        }
    }
    id.ok_or_else(|| bad_input!("{name} is empty; remove it"))
}
