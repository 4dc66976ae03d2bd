//! `benchprobe run`.

use anyhow::Result;

use super::{preview, report};
use crate::cli::{self, Format};
use crate::error::Exit;
use crate::experiment::flags;
use crate::experiment::plan::Plan;
use crate::progress;
use crate::run::keepsake::Keepsake;
use crate::store::Store;
use crate::store::home::Home;
use crate::{run, secret};

pub fn execute(flags: &cli::Run) -> Result<Exit> {
    // A dry run writes nothing, and is how one learns what writing would mean.
    let plan = Plan::new(flags::experiment(flags)?, flags.allow_writes || flags.dry_run)?;
    if flags.dry_run {
        return super::print(&preview::in_full(&plan, flags.allow_writes)?).map(|()| Exit::Done);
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
    progress::say(preview::outline(plan)?.trim_end());
    let installations: Vec<_> = plan.installations().cloned().collect();
    let mut store = Store::open(&home, store, &installations)?;
    let journal = run::execute(plan, &home, &store, &command_line(), keepsake)?;
    store.holds(&journal.path, &journal.id);
    progress::say(format_args!("Saved as {}", journal.path.display()));
    Ok((store, journal.id))
}

/// This command as it could be typed again, without passwords and without `--out`, whose folder is
/// no longer new.
pub fn command_line() -> String {
    let mut words = vec!["benchprobe".to_owned()];
    let mut arguments =
        std::env::args_os().skip(1).map(|word| secret::redact_argument(&word.to_string_lossy()));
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
