//! `benchprobe import`.

use std::fmt::Write;

use anyhow::Result;
use serde_json::json;

use super::stdout::print;
use super::{args, report, run};
use crate::import;
use crate::import::add::add;
use crate::import::adopt::adopt;
use crate::import::found::Found;
use crate::spec::checks;
use crate::store::Store;
use crate::store::home::Home;
use crate::store::queries::Format;
use crate::sys::error::{Exit, refuse};
use crate::sys::{progress, secret};

const SKIPS_SHOWN: usize = 20;

pub fn execute(flags: &args::Import) -> Result<Exit> {
    let options = &flags.options;
    let name = options.name.clone().unwrap_or_else(|| import::stem(&options.paths[0]));
    checks::names("experiment", [name.as_str()].into_iter())?;
    if options.variant.is_some()
        && options.layout.iter().chain(&options.heading).any(|pattern| pattern.has("variant"))
    {
        refuse!("--variant and a pattern with {{variant}} both name the variant; keep one");
    }
    let mut found = import::gather(options)?;
    let has_output = !found.variants.is_empty();
    if flags.dry_run {
        print(&preview(&found, flags.output.format)?)?;
    } else {
        let (shown, skipped) = (found.skipped.iter().take(SKIPS_SHOWN), found.skipped.len());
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
    if !has_output && found.journals.is_empty() && found.has_misfits {
        refuse!(
            "no file with output matches --layout, which is set against paths below the folder; correct it"
        );
    } else if !has_output && found.journals.is_empty() {
        refuse!(
            "there is nothing to import; give the output of pgbench, sysbench or pidstat -r, or an experiment's .jsonl file"
        );
    } else if flags.dry_run {
        return Ok(Exit::Done);
    }

    let home = Home::open()?;
    let mut store = Store::open(&home, flags.output.store.as_deref(), &[])?;
    let mut last = None;
    for (copy, origin) in &found.journals {
        last = Some(adopt(&home, &mut store, copy, origin)?);
    }
    if has_output {
        last = Some(add(&home, &mut store, &name, &run::command_line(), &mut found, options)?);
    }
    report::show(&store, &last.unwrap_or_default(), options.baseline.as_deref(), &flags.output)
}

/// What would be read as what.
fn preview(found: &Found, format: Format) -> Result<String> {
    let Found { batch, journals, skipped, .. } = found;
    if format == Format::Json {
        let skipped: Vec<_> = skipped
            .iter()
            .map(|(path, why)| json!({"path": path.display().to_string(), "reason": why}))
            .collect();
        let experiments: Vec<_> =
            journals.iter().map(|(_, origin)| origin.display().to_string()).collect();
        let all = json!({"variants": found.variants, "runs": batch.runs, "soaks": batch.soaks, "experiments": experiments, "skipped": skipped, "warnings": batch.notes});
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
        found.variants.join(", ")
    )?;
    Ok(progress::printable(text))
}
