//! Records imported runs and soaks, each once.

use std::collections::HashSet;

use anyhow::Result;
use benchprobe_model::defaults;
use benchprobe_model::experiment::Unit;
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::{Design, Record};

use super::found::Found;
use super::options::Options;
use super::stored::Stored;
use crate::spec::units::Percent;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Header, Journal};
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::{progress, secret};

/// Runs in one record.
const BATCH: usize = 2000;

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
        latest.map(|(path, _)| Stored::read(&path).map(|known| (path, known))).transpose()?;
    let keys = batch
        .runs
        .iter()
        .map(|run| &run.import_key)
        .chain(batch.soaks.iter().map(|soak| &soak.import_key));
    let keys: HashSet<_> = keys.map(|key| secret::redact(key)).collect();
    earlier = earlier.filter(|(_, known)| {
        let is_same = known.keys == keys && !batch.runs.iter().any(|run| known.misread(run));
        flags.name.is_some()
            || is_same
                && batch.soaks.iter().all(|soak| known.agrees_on(soak))
                && flags.margin.or(flags.confidence).is_none()
    });

    let mut recorder = match earlier {
        Some(_) if flags.margin.or(flags.confidence).is_some() => refuse!(
            "\"{name}\" keeps the margin and confidence that it began with; leave those flags out, or give another --name"
        ),
        Some((_, known)) if warmups.iter().any(|key| known.keys.contains(&secret::redact(key))) => {
            refuse!(
                "\"{name}\" has those warm-up runs already, and keeps them; give another --name"
            )
        }
        Some((path, known)) => {
            let is_by_heading = flags.variant.is_none() && flags.layout.is_none();
            if let Some(run) = batch.runs.iter().find(|run| is_by_heading && known.mislabelled(run))
            {
                refuse!(
                    "\"{name}\" has the run at {} already, under the labels that an earlier benchprobe gave it; give another --name",
                    run.source
                );
            }
            if batch.runs.iter().any(|run| known.misread(run)) {
                progress::warn(format_args!(
                    "\"{name}\" keeps some of these runs as an earlier benchprobe read them; to have them read anew, give another --name"
                ));
            }
            batch.runs.retain(|run| !known.has(run));
            batch.soaks.retain(|soak| !known.keys.contains(&secret::redact(&soak.import_key)));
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
