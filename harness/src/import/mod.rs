//! Reads saved output, and labels it.

pub mod add;
pub mod adopt;
mod files;
pub mod found;
mod naming;
pub mod options;
mod pattern;
mod stored;

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use benchprobe_formats::log_run::LogRun;
use benchprobe_formats::reader::{MOST_RUNS, Reader, Reading};
use benchprobe_formats::record::Labels;
use regex_lite::Regex;
use tempfile::NamedTempFile;

use crate::sys::error::{bad_input, refuse};
use crate::sys::{interrupt, progress};
use files::Input;
use found::{Found, Source};
use options::Options;

pub use naming::stem;

const CHUNK: u64 = 1 << 18;

enum Contents {
    Output(Box<Reading>),
    Journal(NamedTempFile),
}

fn read(input: &Input) -> io::Result<Contents> {
    static JOURNAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)^\s*\{.*"experiment"\s*:\s*"\d{8}-"#).expect("it is valid")
    });
    let (mut source, mut chunk) = (input.open()?, Vec::new());
    let mut next = |chunk: &mut Vec<u8>| {
        interrupt::check().map_err(io::Error::other)?;
        chunk.clear();
        source.by_ref().take(CHUNK).read_to_end(chunk).map(|length| length > 0)
    };
    let mut has_more = next(&mut chunk)?;
    if chunk.trim_ascii_start().starts_with(b"{")
        && JOURNAL.is_match(&String::from_utf8_lossy(&chunk))
    {
        let mut copy = NamedTempFile::new()?;
        while has_more {
            copy.write_all(&chunk)?;
            has_more = next(&mut chunk)?;
        }
        return Ok(Contents::Journal(copy));
    }
    let refused =
        |refusal: benchprobe_formats::reader::Refusal| io::Error::other(refusal.to_string());
    let mut reader = Reader::default();
    while has_more {
        reader.push(&chunk).map_err(refused)?;
        has_more = next(&mut chunk)?;
    }
    Ok(Contents::Output(Box::new(reader.finish().map_err(refused)?)))
}

fn unpacked(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|e| e == "gz") { path.with_extension("") } else { path.into() }
}

/// The name that the logs of one pgbench share: `PREFIX.PID`, to which further threads add `.N`.
/// A prefix may have dots and digits too, so the first thread's file must be among `paths`.
fn first_log(path: &Path, paths: &HashSet<PathBuf>) -> PathBuf {
    static THREAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\.\d+\.\d+$").expect("it is valid"));
    let path = unpacked(path);
    let first = path.with_extension("");
    if THREAD.is_match(&path.to_string_lossy()) && paths.contains(&first) { first } else { path }
}

/// The labels that the layout takes from a path; `None` if it does not match. A file that was named
/// itself may have any folders before.
fn labels_of(input: &Input, flags: &Options) -> Result<Option<Labels>> {
    let mut labels = Labels {
        variant: flags.variant.clone(),
        workload: flags.workload.clone(),
        ..Labels::default()
    };
    let Some(layout) = &flags.layout else { return Ok(Some(labels)) };
    let path = input.relative();
    let starts = [0]
        .into_iter()
        .chain(path.match_indices('/').map(|(at, _)| at + 1).filter(|_| input.is_named()));
    for start in starts {
        if layout.read(&path[start..], &mut labels).map_err(|why| bad_input!("--layout: {why}"))? {
            return Ok(Some(labels));
        }
    }
    Ok(None)
}

pub fn gather(flags: &Options) -> Result<Found> {
    let mut found = Found::default();
    let inputs =
        files::find(&flags.paths, &mut |path, why| found.skipped.push((path.to_owned(), why)))?;
    let (mut sources, mut logs, mut runs) = (Vec::<Source>::new(), HashMap::new(), 0);
    let total = inputs.len();
    let paths = inputs.iter().map(|input| unpacked(&input.path)).collect();
    for (done, input) in inputs.into_iter().enumerate() {
        progress::status(format_args!("reading file {} of {total}", done + 1));
        let Some(labels) = labels_of(&input, flags)? else {
            let why = format!("its path, {}, does not match the layout", input.relative());
            found.skipped.push((input.path, why));
            found.has_misfits = true;
            continue;
        };
        let contents = read(&input);
        interrupt::check()?;
        let mut reading = match contents {
            Ok(Contents::Output(reading)) => *reading,
            Ok(Contents::Journal(copy)) => {
                found.journals.push((copy, input.path));
                continue;
            }
            Err(error)
                if input.is_named() && error.kind() == io::ErrorKind::Other && total == 1 =>
            {
                refuse!("{}: {error}", input.path.display())
            }
            Err(error) => {
                found.skipped.push((input.path, error.to_string()));
                continue;
            }
        };
        if let Some(lack) = reading.lack() {
            found.skipped.push((input.path, lack.into()));
            continue;
        }
        runs += reading.runs.len();
        if runs > MOST_RUNS {
            refuse!("there are more than {MOST_RUNS} runs; import them in parts, with --name");
        }
        if reading.log.is_some() {
            let place = *logs.entry(first_log(&input.path, &paths)).or_insert(sources.len());
            if let Some(first) =
                sources.get_mut(place).and_then(|source| source.reading.log.as_mut())
            {
                reading.log.take().into_iter().for_each(|log| first.merge(log));
                continue;
            }
        }
        sources.push(Source { input, labels, reading });
    }
    for reading in sources.iter_mut().map(|source| &mut source.reading) {
        reading.runs.extend(reading.log.take().as_ref().map(LogRun::summary));
    }
    naming::label(sources, flags, &mut found)?;
    Ok(found)
}
