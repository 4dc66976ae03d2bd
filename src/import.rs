//! `crates/formats`, for `import()` and for the order of a series.

use benchprobe_formats::log_run::LogRun;
use benchprobe_formats::record::{Batch, Labels};
use benchprobe_formats::{reader, version};
use pgrx::PgSqlErrorCode::*;
use pgrx::prelude::*;

use crate::error::raise;

/// A failed allocation would restart the server.
const MOST_BYTES: usize = 64 << 20;
const MOST_RUNS: usize = 10_000;
const CHUNK: usize = 1 << 16;

/// The runs, soaks and notes in output, as JSON. Text passes as bytes of UTF-8, since pgrx would take
/// any database's encoding for that.
#[pg_extern(immutable, parallel_safe)]
fn _parse_output(
    output: &[u8],
    variant: Option<&[u8]>,
    workload: Option<&[u8]>,
    drop_warmup: bool,
) -> Vec<u8> {
    const BY_COMMAND: &str = "Use the command \"benchprobe import\", or split the output.";
    if output.len() > MOST_BYTES {
        raise(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the output is over the limit of 64 MB", BY_COMMAND);
    }
    let mut reader = reader::Reader::default();
    let pushed = output.chunks(CHUNK).try_for_each(|chunk| {
        check_for_interrupts!();
        reader.push(chunk)
    });
    let reading = pushed.and_then(|()| reader.finish());
    let reading = reading.unwrap_or_else(|why| {
        raise(ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("cannot read the output: {why}"), BY_COMMAND)
    });
    if reading.runs.len() > MOST_RUNS {
        raise(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the output has over 10,000 runs", BY_COMMAND);
    }
    if let Some(lack) = reading.lack() {
        raise(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format!("there is nothing to import: {lack}"),
            "Give the text itself, and not the name of its file.",
        );
    }

    let [variant, workload] =
        [variant, workload].map(|text| text.map(|text| String::from_utf8_lossy(text).into_owned()));
    let (labels, mut batch) = (Labels { variant, workload, ..Labels::default() }, Batch::default());
    let named = |version: Option<&String>| {
        labels.variant.as_ref().or(version).map_or("imported".into(), String::clone)
    };
    let mut runs = reading.runs.into_iter().chain(reading.log.as_ref().map(LogRun::summary));
    let added = runs.try_for_each(|run| {
        let variant = named(run.server_version.as_ref());
        batch.add_run(run, &labels, &variant, "line")
    });
    if !reading.processes.is_empty() {
        batch.add_soaks(reading.processes, &labels, &named(None), "the output");
    }
    if let Err(why) = added.and_then(|()| batch.complete(drop_warmup)) {
        raise(
            ERRCODE_INVALID_PARAMETER_VALUE,
            why,
            "Give the variant and workload that the output is of.",
        );
    }
    serde_json::json!(batch).to_string().into_bytes()
}

fn from_utf8_json(names: &[u8]) -> Option<Vec<String>> {
    serde_json::from_slice(names).ok()
}

/// For a JSON array of names, each one's place in version or date order, from 1; null if they are no series.
#[pg_extern(immutable, parallel_safe)]
fn _series_places(names: &[u8]) -> Option<Vec<i32>> {
    let names = from_utf8_json(names)?;
    let mut places = vec![0; names.len()];
    (1..).zip(version::series(&names)?).for_each(|(place, index)| places[index] = place);
    Some(places)
}

/// In a JSON array of names, the place from 1 of the one that says that it is from before a change.
#[pg_extern(immutable, parallel_safe)]
fn _earliest_name(names: &[u8]) -> Option<i32> {
    let names = from_utf8_json(names)?;
    i32::try_from(version::earliest(&names)? + 1).ok()
}
