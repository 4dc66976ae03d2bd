//! `benchprobe import`.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use super::{args, report, run};
use crate::import::{self, Haul};
use crate::spec::checks;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::{self, Header, Journal};
use crate::store::recorder::Recorder;
use crate::sys::error::{Exit, bad_input, refuse};
use crate::sys::{progress, secret};

/// Runs in one record.
const BATCH: usize = 2000;
const SKIPS_SHOWN: usize = 20;

pub fn execute(flags: &args::Import) -> Result<Exit> {
    let name = flags.name.clone().unwrap_or_else(|| import::stem(&flags.paths[0]));
    checks::names("experiment", [name.as_str()].into_iter())?;
    if flags.variant.is_some()
        && flags.layout.iter().chain(&flags.heading).any(|pattern| pattern.has("variant"))
    {
        refuse!("--variant and a pattern with {{variant}} both name the variant; keep one");
    }
    let mut haul = import::gather(flags)?;
    let has_output = !haul.variants.is_empty();
    if flags.dry_run {
        super::print(&preview(&haul, flags.output.format)?)?;
    } else {
        let (shown, skipped) = (haul.skipped.iter().take(SKIPS_SHOWN), haul.skipped.len());
        shown.for_each(|(path, why)| {
            progress::warn(format_args!("skipped {}: {why}", path.display()))
        });
        if skipped > SKIPS_SHOWN {
            progress::warn(format_args!(
                "and {} more were skipped; --dry-run lists them all",
                skipped - SKIPS_SHOWN
            ));
        }
    }
    if !has_output && haul.journals.is_empty() && haul.has_misfits {
        refuse!(
            "no file with output matches --layout, which is set against paths below the folder; correct it"
        );
    } else if !has_output && haul.journals.is_empty() {
        refuse!(
            "there is nothing to import; give the output of pgbench, sysbench or pidstat -r, or an experiment's .jsonl file"
        );
    } else if flags.dry_run {
        return Ok(Exit::Done);
    }

    let home = Home::open()?;
    let mut store = Store::open(&home, flags.output.store.as_deref(), &[])?;
    let mut last = None;
    for (copy, origin) in &haul.journals {
        last = Some(adopt(&home, &mut store, copy, origin)?);
    }
    if has_output {
        last = Some(add(&home, &mut store, &name, &mut haul, flags)?);
    }
    report::show(&store, &last.unwrap_or_default(), flags.baseline.as_deref(), &flags.output)
}

/// Puts a copy of an experiment's file in the home, unless that has it already.
fn adopt(home: &Home, store: &mut Store, copy: &NamedTempFile, origin: &Path) -> Result<String> {
    let renamed = |error: anyhow::Error| {
        bad_input!(
            "{}",
            format!("{error:#}")
                .replace(&copy.path().display().to_string(), &origin.display().to_string())
        )
    };
    let mut whole = NamedTempFile::new_in(home.experiments())?;
    let mut records = 0;
    journal::read(copy.path(), |line| {
        records += 1;
        Ok(std::io::Write::write_all(&mut whole, format!("{line}\n").as_bytes())?)
    })
    .map_err(renamed)?;
    let header = journal::header(copy.path()).map_err(renamed)?;
    let known = journal::all(&home.experiments())?
        .into_iter()
        .find(|(_, other)| other.experiment == header.experiment);
    if let Some((path, _)) = &known
        && !agree(path, whole.path())?
    {
        refuse!(
            "{} and {} are one experiment that went on in two ways; import the copy with another BENCHPROBE_HOME",
            origin.display(),
            path.display()
        );
    }
    let id = store.ingest_file(copy.path()).map_err(renamed)?;
    let path = match known {
        Some((path, _)) if Journal::reopen(&path)?.records() >= records => return Ok(id),
        Some((path, _)) => path,
        None => home.experiments().join(journal::file_name(&header.name, &id)),
    };
    fs::set_permissions(whole.path(), std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    whole.as_file().sync_all()?;
    whole.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    store.holds(&path, &id);
    Ok(id)
}

/// Whether one experiment file is the other, or its beginning.
fn agree(one: &Path, other: &Path) -> Result<bool> {
    let digests = |path| {
        let mut all = Vec::new();
        journal::read(path, |line| {
            let mut hasher = DefaultHasher::new();
            let mut record: Map<String, Value> = serde_json::from_str(line)?;
            // It is for the store to refuse a newer format.
            record.remove("format");
            record.hash(&mut hasher);
            all.push(hasher.finish());
            Ok(())
        })?;
        anyhow::Ok(all)
    };
    Ok(digests(one)?.into_iter().zip(digests(other)?).all(|(a, b)| a == b))
}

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
fn add(
    home: &Home,
    store: &mut Store,
    name: &str,
    haul: &mut Haul,
    flags: &args::Import,
) -> Result<String> {
    let Haul { batch, variants, skipped, warmups, .. } = haul;
    let is_import = |header: &Header| header.unit.as_deref() == Some("run");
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
            let (margin, confidence) = (
                flags.margin.map_or(0.02, |m| m.share()),
                flags.confidence.map_or(0.95, |c| c.share()),
            );
            Recorder::begin(
                home,
                store,
                name,
                &run::command_line(),
                json!({"margin": margin, "confidence": confidence, "unit": "run"}),
            )?
        }
    };
    let added = batch.runs.len() + batch.soaks.len();
    for runs in batch.runs.chunks(BATCH) {
        recorder.add("import", json!({"variants": variants, "runs": runs}))?;
    }
    for soaks in batch.soaks.chunks(BATCH / 20) {
        recorder.add("import", json!({"variants": variants, "soaks": soaks}))?;
    }
    if added > 0 {
        batch.notes.iter().try_for_each(|note| recorder.warn(note.code, note.message.clone()))?;
        if let Some((path, why)) = skipped.first() {
            let others = if skipped.len() > 1 {
                format!(" So were {} more.", skipped.len() - 1)
            } else {
                String::new()
            };
            recorder
                .warn("skipped_files", format!("{} was skipped: {why}.{others}", path.display()))?;
        }
    }
    if !journal::is_done(&recorder.journal.path) {
        recorder.add("status", json!({"status": "done"}))?;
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

/// What would be read as what.
fn preview(haul: &Haul, format: args::Format) -> Result<String> {
    let Haul { batch, journals, skipped, .. } = haul;
    if format == args::Format::Json {
        let skipped: Vec<_> = skipped
            .iter()
            .map(|(path, why)| json!({"path": path.display().to_string(), "reason": why}))
            .collect();
        let experiments: Vec<_> =
            journals.iter().map(|(_, origin)| origin.display().to_string()).collect();
        let all = json!({"variants": haul.variants, "runs": batch.runs, "soaks": batch.soaks, "experiments": experiments, "skipped": skipped, "warnings": batch.notes});
        return Ok(secret::redact(&serde_json::to_string_pretty(&all)?));
    }
    let mut text = String::new();
    for run in &batch.runs {
        let cell = &run.cell;
        let axes = [("scale", cell.scale), ("clients", cell.clients), ("threads", cell.threads)];
        let axes: String = axes
            .iter()
            .filter_map(|(name, value)| Some(format!(", {name} {}", (*value)?)))
            .collect();
        let pace = if cell.is_paced { ", at a fixed rate" } else { "" };
        let tps = run.tps.map_or("no tps".into(), |tps| format!("{tps} tps"));
        let failure = run.message.as_ref().map_or(String::new(), |why| format!("; FAILED: {why}"));
        writeln!(
            text,
            "{}: variant {}, {}{axes}{pace}: {tps}{failure}",
            run.source, run.variant, cell.workload
        )?;
    }
    for soak in &batch.soaks {
        let [first, last] = [soak.private_bytes.first(), soak.private_bytes.last()]
            .map(|bytes| bytes.map_or(0.0, |bytes| bytes / 1024.0));
        writeln!(
            text,
            "{}: variant {}, {}: {} samples of RSS, {first:.0} to {last:.0} kB",
            soak.source, soak.variant, soak.workload, soak.rows
        )?;
    }
    journals.iter().try_for_each(|(_, origin)| {
        writeln!(text, "{}: an experiment's own file", origin.display())
    })?;
    skipped
        .iter()
        .try_for_each(|(path, why)| writeln!(text, "{}: skipped: {why}", path.display()))?;
    batch.notes.iter().try_for_each(|note| writeln!(text, "Warning: {}", note.message))?;
    writeln!(
        text,
        "{} and {}, of these variants: {}",
        progress::count(batch.runs.len(), "run"),
        progress::count(batch.soaks.len(), "soak"),
        haul.variants.join(", ")
    )?;
    Ok(progress::printable(text))
}
