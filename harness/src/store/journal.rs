//! An experiment's JSON Lines file, which is the record; a store only holds a copy.
//!
//! A line is written whole and synced, so a kill or a full disk can tear only the last.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use benchprobe_model::FORMAT;
use benchprobe_model::experiment::Unit;
use benchprobe_model::record::Record;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::sys::error::{bad_input, refuse};
use crate::sys::process::janitor;
use crate::sys::{interrupt, progress, secret, text};

/// What its copy in an `--out` folder is called.
pub const COPY_NAME: &str = "experiment.jsonl";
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

pub fn file_name(name: &str, id: &str) -> String {
    format!("{}.{}.jsonl", slug(name), slug(id))
}

impl Journal {
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let stamp = now.replace(['-', ':', 'Z'], "").replace('T', "-");
        let id = format!("{stamp}-{:08x}", fastrand::u32(..));
        let path = folder.join(file_name(name, &id));
        let file = File::options().append(true).create_new(true).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        _ = file.try_lock();
        Ok(Self { id, path, file, records: 0 })
    }

    /// Opens it to add records, unless another harness is doing so. A torn last line goes.
    pub fn reopen(path: &Path) -> Result<Self> {
        let name = path.display();
        let file = File::options().read(true).append(true).open(path);
        let mut file = file.map_err(|error| bad_input!("cannot write {name}: {error}"))?;
        // A harness that was just killed takes a moment to go.
        let is_free =
            || Ok((!matches!(file.try_lock(), Err(TryLockError::WouldBlock))).then_some(()));
        if interrupt::poll(Duration::from_secs(5), is_free)?.is_none() {
            refuse!("another benchprobe is still at work on {name}; wait for it to end");
        }
        // Its stop command would end the machine that the next start command brings up.
        if janitor::has_errand(&file) {
            progress::say("waiting for the stop command of the benchprobe that was killed");
            interrupt::poll(Duration::MAX, || Ok((!janitor::has_errand(&file)).then_some(())))?;
        }
        let mut records = 0;
        let id = read(path, |line| {
            records =
                serde_json::from_str::<Value>(line)?["seq"].as_u64().unwrap_or(0).max(records);
            Ok(())
        })?;
        let (mut whole, mut offset, mut is_open) = (0, 0, false);
        let (mut reader, mut line) = (BufReader::new(&file), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 {
            offset += line.len() as u64;
            let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&line);
            if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
                (whole, is_open) = (offset, !line.ends_with(b"\n"));
            }
            line.clear();
        }
        if whole == 0 {
            refuse!("{name} is not UTF-8, so nothing can be added to it; save it as UTF-8");
        }
        file.set_len(whole)?;
        file.write_all(if is_open { b"\n" } else { b"" })?;
        Ok(Self { id, path: path.to_owned(), file, records })
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    /// Writes a record, and returns its line.
    pub fn append(&mut self, record: &Record) -> Result<String> {
        let mut record = serde_json::to_value(record)?;
        // A command is redacted word by word before it is quoted; doing it again would eat quotes.
        let fields = record.as_object_mut().into_iter().flatten();
        fields
            .filter(|(key, _)| *key != "command")
            .for_each(|(_, value)| secret::redact_json(value));
        record["format"] = FORMAT.into();
        record["experiment"] = self.id.as_str().into();
        record["seq"] = (self.records + 1).into();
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

/// An experiment's first record.
#[derive(Deserialize)]
pub struct Header {
    pub experiment: String,
    pub name: String,
    started_at: String,
    #[serde(default)]
    pub unit: Option<Unit>,
    /// It was begun with `--only`.
    #[serde(default)]
    pub by_hand: bool,
    #[serde(default)]
    pub plan: Value,
}

impl Header {
    pub fn is_apart(&self) -> bool {
        self.unit == Some(Unit::Boot)
    }
}

fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let file =
        File::open(path).map_err(|error| bad_input!("cannot read {}: {error}", path.display()))?;
    Ok(BufReader::new(text::decoded(file)))
}

pub fn header(path: &Path) -> Result<Header> {
    let first =
        serde_json::Deserializer::from_reader(open(path)?.take(LINE_LIMIT)).into_iter().next();
    first
        .and_then(Result::ok)
        .ok_or_else(|| bad_input!("{} is not an experiment's file", path.display()))
}

/// The experiments in a folder, oldest first.
pub fn all(folder: &Path) -> Result<Vec<(PathBuf, Header)>> {
    let paths = std::fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let mut found: Vec<_> =
        paths.filter_map(|path| header(&path).ok().map(|header| (path, header))).collect();
    found.sort_by(|a, b| a.1.started_at.cmp(&b.1.started_at));
    Ok(found)
}

/// Whether its last record says that it has finished.
pub fn is_done(path: &Path) -> bool {
    let lines = open(path).into_iter().flat_map(|reader| reader.lines().map_while(Result::ok));
    let last = lines
        .filter(|line| !line.trim().is_empty())
        .last()
        .and_then(|line| serde_json::from_str::<Value>(&line).ok());
    last.is_some_and(|record| record["kind"] == "status" && record["status"] == "done")
}

/// Gives each record's text to `take`, and returns the experiment's id. A torn last line is left out.
pub fn read(path: &Path, mut take: impl FnMut(&str) -> Result<()>) -> Result<String> {
    #[derive(Deserialize)]
    struct Line {
        experiment: String,
    }

    let name = path.display();
    let mut reader = open(path)?;
    let (mut id, mut buffer) = (None, String::new());
    for number in 1.. {
        buffer.clear();
        let mut limited = reader.by_ref().take(LINE_LIMIT);
        match limited.read_line(&mut buffer) {
            _ if limited.limit() == 0 => refuse!("{name}, line {number}: over the limit of 64 MB"),
            Ok(0) => break,
            Ok(_) => {}
            Err(error) => refuse!("cannot read {name}: {error}"),
        }
        let line = buffer.trim_ascii();
        match serde_json::from_str::<Line>(line) {
            Ok(header) if *id.get_or_insert(header.experiment.clone()) == header.experiment => {
                take(line)?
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
