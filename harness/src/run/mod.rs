//! Running a plan.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::error::{self, refuse};
use crate::experiment::file::Measure;
use crate::experiment::plan::Plan;
use crate::process::{placement, scratch};
use crate::store::Store;
use crate::store::home::Home;
use crate::store::journal::Journal;
use crate::{interrupt, progress};

mod answers;
mod counters;
mod driver;
mod environment;
pub mod keepsake;
pub mod method;
mod monitor;
mod outcome;
mod plans;
pub mod recorder;
mod repeat;
mod round;
mod session;
pub mod soak;
mod statements;
pub mod target;

use keepsake::Keepsake;
use recorder::Recorder;
use target::{Instruments, Target, layout};

/// Runs the plan and records it. Once there is a record, a failure is part of it and no error.
pub fn execute(
    plan: &Plan,
    home: &Home,
    store: &Store,
    command: &str,
    keepsake: Option<&Keepsake>,
) -> Result<Journal> {
    // pgbench has a socket for each client and a log for each thread; the harness reads those logs.
    let threads = plan.cells.iter().map(|cell| cell.threads).max().unwrap_or(1);
    placement::allow_open_files(
        u64::from(plan.most_clients() + threads * plan.variants.len() as u32) + 256,
    )?;
    let scratch = home.scratch()?;
    check_room(plan, scratch.path())?;
    let mut targets = Vec::new();
    for (index, variant) in plan.variants.iter().enumerate() {
        progress::status(format_args!("{}: getting ready", variant.spec.name));
        let target =
            Target::create(plan, variant, &scratch.path().join(index.to_string()), &home.account);
        targets.push(target.with_context(|| variant.spec.name.clone())?);
    }

    let mut recorder =
        Recorder::begin(home, store, &plan.experiment.name, command, recorder::header(plan))?;
    let outcome = measure(plan, &mut targets, &mut recorder, home, scratch.path(), keepsake);
    let status = match &outcome {
        Ok(()) => json!({"status": "done"}),
        Err(_) if interrupt::happened() => json!({"status": "interrupted"}),
        Err(error) => json!({"status": "failed", "message": error::describe(error)}),
    };
    let recorded = recorder.add("status", status);
    if let Some(keepsake) = keepsake {
        keepsake.copy(&recorder.journal.path, "experiment.jsonl")?;
    }
    if interrupt::happened() {
        let id = &recorder.journal.id;
        progress::warn(format_args!(
            "interrupted; the finished rounds are kept: benchprobe report {id}"
        ));
        interrupt::check()?;
    }
    if recorded.is_err() {
        outcome?;
    }
    recorded.map(|()| recorder.journal)
}

fn check_room(plan: &Plan, scratch: &Path) -> Result<()> {
    let owned = plan.variants.iter().filter(|variant| variant.installation().is_some());
    let needed: u64 = owned.map(|variant| layout::disk_bytes(plan, variant)).sum();
    let free = scratch::free_bytes(scratch)?;
    if needed > free {
        refuse!(
            "the clusters need about {} of disk, and {} has {} free; use a smaller scale, run \"benchprobe clean\", or set BENCHPROBE_HOME",
            progress::bytes(needed),
            scratch.parent().unwrap_or(scratch).display(),
            progress::bytes(free)
        );
    }
    Ok(())
}

fn measure<'plan>(
    plan: &'plan Plan,
    targets: &mut [Target<'plan>],
    recorder: &mut Recorder<'plan>,
    home: &Home,
    scratch: &Path,
    keepsake: Option<&Keepsake>,
) -> Result<()> {
    let mut shared = Instruments { extension: true, prewarm: true, statements: true };
    for target in targets.iter_mut() {
        let offered = target.offer().with_context(|| target.variant.spec.name.clone())?;
        shared = shared.and(offered);
    }
    if !shared.extension
        && plan.experiment.workloads.iter().any(|workload| workload.probe.is_some())
    {
        let message =
            "The probes ran as plain SQL, because not every variant can load the extension.";
        recorder.warn("plain_probes", message.into())?;
    }
    for target in targets.iter_mut() {
        let variant = target.variant;
        let name = &variant.spec.name;
        let environment = target
            .load(shared, home, scratch)
            .with_context(|| format!("setting up {name} failed"))?;
        // A server takes any name with a dot for a module's setting, so a misspelt one does nothing.
        for setting in target.variant.settings.keys().filter(|setting| setting.contains('.')) {
            if environment["settings"].get(setting).is_none() {
                let message = format!(
                    "No module that {name} loads at start knows {setting}. Check its spelling."
                );
                recorder.warn("unknown_setting", message)?;
            }
        }
        recorder.add("variant", json!({"name": name, "environment": environment}))?;
    }
    if !shared.statements
        && plan.compares()
        && plan.experiment.causes
        && plan.cells_of(Measure::Throughput).next().is_some()
    {
        let message = "Causes are without pg_stat_statements, which not every variant has.";
        recorder.warn("no_statements", message.into())?;
    }
    let slots = 0..layout::datasets(plan).len();
    if slots.into_iter().any(|slot| {
        layout::is_written(plan, slot) && (plan.has_remote() || !layout::is_restored(plan, slot))
    }) && plan.compares()
        && plan
            .experiment
            .workloads
            .iter()
            .any(|workload| workload.may_write_rows() && workload.writes().is_some())
    {
        let message = "Written data was not restored between rounds, because it is large or on a running server. Tables age as the experiment goes on.";
        recorder.warn("not_restored", message.into())?;
    }
    if plan.experiment.memory_limit.is_some() && plan.memory_limit.is_none() {
        let message = "memory_limit was not applied: it needs throwaway clusters, and root or a delegated cgroup.";
        recorder.warn("no_memory_limit", message.into())?;
    }
    if let Some(keepsake) = keepsake {
        keepsake.keep_plan(plan)?;
    }
    driver::Driver { plan, targets, recorder, scratch, keepsake }.run()
}
