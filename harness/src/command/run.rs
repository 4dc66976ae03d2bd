//! `benchprobe run`.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;

use super::report;
use crate::cli::{self, Format};
use crate::error::Exit;
use crate::experiment::flags;
use crate::experiment::plan::Plan;
use crate::progress::{self, roughly};
use crate::run::keepsake::Keepsake;
use crate::run::method::Method;
use crate::store::Store;
use crate::store::home::Home;
use crate::{run, secret};

pub fn execute(flags: &cli::Run) -> Result<Exit> {
    let plan = Plan::new(flags::experiment(flags)?)?;
    if flags.dry_run {
        return super::print(&preview(&plan)?).map(|()| Exit::Done);
    }
    let keepsake = flags.out.as_deref().map(Keepsake::create).transpose()?;
    let (store, id) = measure(&plan, flags.output.store.as_deref(), keepsake.as_ref())?;
    let exit = report::show(&store, &id, None, &flags.output)?;
    if let Some(keepsake) = keepsake {
        for (name, format) in
            [("txt", Format::Text), ("md", Format::Markdown), ("json", Format::Json)]
        {
            keepsake
                .write(&format!("report.{name}"), &report::render(&store, &id, None, format)?)?;
        }
    }
    Ok(exit)
}

/// Runs a plan, and returns the store that holds it with the experiment's id.
pub fn measure(
    plan: &Plan,
    store: Option<&str>,
    keepsake: Option<&Keepsake>,
) -> Result<(Store, String)> {
    let home = Home::open()?;
    progress::say(preview(plan)?.trim_end());
    let installations: Vec<_> =
        plan.variants.iter().map(|variant| variant.installation.clone()).collect();
    let mut store = Store::open(&home, store, &installations)?;
    let journal = run::execute(plan, &home, &store, &command_line(), keepsake)?;
    store.holds(&journal.path, &journal.id);
    progress::say(format_args!("Saved as {}", journal.path.display()));
    if let Some(keepsake) = keepsake {
        keepsake.copy(&journal.path, "experiment.jsonl")?;
    }
    Ok((store, journal.id))
}

/// This command as it could be typed again, without passwords and without `--out`, whose folder is
/// no longer new.
fn command_line() -> String {
    let mut words = vec!["benchprobe".to_owned()];
    let mut arguments =
        std::env::args_os().skip(1).map(|word| secret::redact(&word.to_string_lossy()));
    while let Some(word) = arguments.next() {
        let plain = !word.is_empty()
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "%+,-./:=@_".contains(c));
        match word.as_str() {
            "--out" => drop(arguments.next()),
            _ if word.starts_with("--out=") => {}
            _ if plain => words.push(word),
            _ => words.push(shlex::try_quote(&word).unwrap_or_default().into_owned()),
        }
    }
    words.join(" ")
}

/// The variants, the cells and the least time.
fn preview(plan: &Plan) -> Result<String> {
    let names: Vec<_> = plan.variants.iter().map(|variant| variant.spec.name.as_str()).collect();
    let mut text = format!("{}: {}\n", plan.experiment.name, names.join(" vs "));
    for cells in plan.cells.chunk_by(|a, b| {
        (a.workload_index, a.protocol, a.scale) == (b.workload_index, b.protocol, b.scale)
    }) {
        let mut clients: Vec<_> = cells.iter().map(|cell| cell.clients.to_string()).collect();
        clients.dedup();
        let scale = cells[0].scale.map_or(String::new(), |scale| format!(", scale {scale}"));
        writeln!(
            text,
            "  {} ({}{scale}): clients {}",
            cells[0].workload,
            cells[0].protocol,
            clients.join(", ")
        )?;
    }
    let needed = if plan.compares() { plan.least_rounds() } else { u32::MAX };
    let rounds = plan.round_limit().map_or(needed, |limit| limit.min(needed));
    let one_each =
        plan.cells.iter().map(|cell| Method::planned(plan, cell).round_time(names.len()));
    let (least, budget) = (one_each.sum::<Duration>() * rounds, plan.experiment.budget.0);
    let cells =
        if plan.cells.len() == 1 { "1 cell".into() } else { format!("{} cells", plan.cells.len()) };
    writeln!(
        text,
        "{cells}; {rounds} rounds each take {}; the budget is {}.",
        roughly(least),
        roughly(budget)
    )?;
    if plan.compares() && (least > budget || rounds < needed) {
        writeln!(
            text,
            "A verdict needs {needed} rounds or more, so expect \"inconclusive\". Raise --budget or --rounds."
        )?;
    }
    Ok(text)
}
