//! Records imported runs and soaks, each once.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use benchprobe_model::defaults;
use benchprobe_model::experiment::Unit;
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::{Design, Record};
use serde_json::Value;

use super::found::Found;
use super::options::Options;
use crate::spec::units::Percent;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Header, Journal};
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::{progress, secret};

/// Runs in one record.
const BATCH: usize = 2000;

fn keys_in(path: &Path) -> Result<HashSet<String>> {
    let mut keys = HashSet::new();
    journal::read(path, |line| {
        let record: Value = serde_json::from_str(line)?;
        let items =
            ["runs", "soaks"].into_iter().flat_map(|kind| record[kind].as_array()).flatten();
        keys.extend(items.filter_map(|item| item["import_key"].as_str().map(str::to_owned)));
        Ok(())
    })?;
    Ok(keys)
}

/// Adds what is new to the experiment that `--name` names. Without that flag it makes a new one,
/// unless the last import of its name has just these runs.
pub fn add(
    home: &Home,
    store: &mut Store,
    name: &str,
    command: &str,
    found: &mut Found,
    flags: &Options,
) -> Result<String> {
    let Found { batch, variants, skipped, warmups, .. } = found;
    let is_import = |header: &Header| header.unit == Some(Unit::Run);
    let latest =
        journal::all(&home.experiments())?.into_iter().rfind(|(_, header)| header.name == name);
    if flags.name.is_some() && latest.as_ref().is_some_and(|(_, header)| !is_import(header)) {
        refuse!(
            "\"{name}\" is an experiment that benchprobe ran, and imported runs cannot be mixed with its own; give another --name"
        );
    }
    let mut earlier =
        latest.map(|(path, _)| keys_in(&path).map(|keys| (path, keys))).transpose()?;
    let keys = batch
        .runs
        .iter()
        .map(|run| &run.import_key)
        .chain(batch.soaks.iter().map(|soak| &soak.import_key));
    let keys: HashSet<_> = keys.map(|key| secret::redact(key)).collect();
    earlier = earlier.filter(|(_, known)| {
        flags.name.is_some() || *known == keys && flags.margin.or(flags.confidence).is_none()
    });

    let mut recorder = match earlier {
        Some(_) if flags.margin.or(flags.confidence).is_some() => refuse!(
            "\"{name}\" keeps the margin and confidence that it began with; leave those flags out, or give another --name"
        ),
        Some((_, known)) if warmups.iter().any(|key| known.contains(&secret::redact(key))) => {
            refuse!(
                "\"{name}\" has those warm-up runs already, and keeps them; give another --name"
            )
        }
        Some((path, known)) => {
            batch.runs.retain(|run| !known.contains(&secret::redact(&run.import_key)));
            batch.soaks.retain(|soak| !known.contains(&secret::redact(&soak.import_key)));
            Recorder::reopen(Journal::reopen(&path)?, store)?
        }
        None => {
            if let Some(baseline) = &flags.baseline {
                let Some(place) = variants.iter().position(|variant| variant == baseline) else {
                    refuse!(
                        "there is no variant \"{baseline}\"; --baseline takes one of: {}",
                        variants.join(", ")
                    );
                };
                variants[..=place].rotate_right(1);
            }
            let design = Design {
                margin: flags.margin.map_or(defaults::MARGIN, Percent::share),
                confidence: flags.confidence.map_or(defaults::CONFIDENCE, Percent::share),
                unit: Some(Unit::Run),
                ..Design::default()
            };
            Recorder::begin(home, store, name, command, design)?
        }
    };
    let added = batch.runs.len() + batch.soaks.len();
    for runs in batch.runs.chunks(BATCH) {
        recorder.add(Record::ImportedRuns { variants, runs })?;
    }
    for soaks in batch.soaks.chunks(BATCH / 20) {
        recorder.add(Record::ImportedSoaks { variants, soaks })?;
    }
    if added > 0 {
        batch.notes.iter().try_for_each(|note| recorder.add(Record::Warning(note.clone())))?;
        if let Some((path, why)) = skipped.first() {
            let others = if skipped.len() > 1 {
                format!(" So were {} more.", skipped.len() - 1)
            } else {
                String::new()
            };
            recorder.warn(
                NoticeCode::SkippedFiles,
                format!("{} was skipped: {why}.{others}", path.display()),
            )?;
        }
    }
    if !journal::is_done(&recorder.journal.path) {
        recorder.add(Record::DONE)?;
    }
    let Journal { id, path, .. } = recorder.journal;
    progress::say(format_args!(
        "{added} new, and {} there already, in {}",
        keys.len() - added,
        path.display()
    ));
    store.holds(&path, &id);
    store.analyse()?;
    Ok(id)
}
