//! Gets targets ready to be measured, and records what they are.

use anyhow::{Context, Result};
use benchprobe_model::experiment::{Environment, Measure};
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::Record;

use super::context::RunContext;
use super::expectations;
use crate::instrument::Instruments;
use crate::plan::Plan;
use crate::plan::cell::{Cell, most_clients};
use crate::plan::layout::Layout;
use crate::plan::variant::Variant;
use crate::spec::reading;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::process::{placement, scratch};
use crate::sys::{progress, secret};
use crate::target::Target;

/// Refuses what this machine has no room for.
pub fn check_room(context: RunContext) -> Result<()> {
    let plan = context.plan;
    // pgbench has a socket for each client and a log for each thread; the harness reads those logs.
    let threads = plan.cells.iter().map(|cell| cell.threads).max().unwrap_or(1);
    if plan.experiment.load_hosts.is_empty() {
        placement::allow_open_files(
            u64::from(most_clients(&plan.cells) + threads * plan.variants.len() as u32) + 256,
        )?;
    }
    let owned = plan.variants.iter().filter(|variant| variant.installation().is_some());
    let each = owned.map(|variant| Layout::of(plan, variant).disk_bytes(variant));
    let needed = if plan.is_apart { each.max().unwrap_or(0) } else { each.sum() };
    let free = scratch::free_bytes(context.scratch)?;
    if needed > free {
        refuse!(
            "the clusters need about {} of disk, and {} has {} free; use a smaller scale, run \"benchprobe clean\", or set BENCHPROBE_HOME",
            progress::bytes(needed),
            context.scratch.parent().unwrap_or(context.scratch).display(),
            progress::bytes(free)
        );
    }
    Ok(())
}

/// Refuses what cannot work on these variants' servers. It records nothing.
pub fn create<'plan>(
    context: RunContext<'plan>,
    variants: impl IntoIterator<Item = &'plan Variant>,
) -> Result<Vec<Target<'plan>>> {
    let create = |(index, variant): (usize, &'plan Variant)| {
        progress::status(format_args!("{}: getting ready", variant.spec.name));
        let folder = context.scratch.join(index.to_string());
        Target::create(
            Layout::of(context.plan, variant),
            context.plan.guards(),
            &folder,
            &context.home.account,
        )
        .with_context(|| variant.spec.name.clone())
    };
    variants.into_iter().enumerate().map(create).collect()
}

/// Instruments and loads the targets alike, and returns their environments.
pub fn load(
    context: RunContext,
    targets: &mut [Target],
    recorder: &mut Recorder,
) -> Result<Vec<Environment>> {
    let plan = context.plan;
    // What a variant that is not up could load is unknown.
    let mut shared =
        Instruments { extension: !plan.is_apart, prewarm: true, statements: !plan.is_apart };
    for target in targets.iter_mut() {
        shared = shared.and(target.offer().with_context(|| target.variant.spec.name.clone())?);
    }
    let is_again = recorder.journal.records() > 1;
    let mut environments = Vec::new();
    for target in targets {
        let variant = target.variant;
        let name = &variant.spec.name;
        let environment = target
            .load(shared, context.home, context.scratch)
            .with_context(|| format!("setting up {name} failed"))?;
        expectations::check(variant, &environment)?;
        if !plan.is_apart {
            check_unchanged(name, &environment, recorder)?;
        }
        // A server takes any name with a dot for a module's setting, so a misspelt one does nothing.
        for setting in variant.settings.keys().filter(|setting| setting.contains('.')) {
            if environment["settings"].get(setting).is_none() {
                recorder.warn(
                    NoticeCode::UnknownSetting,
                    format!(
                        "No module that {name} loads at start knows {setting}. Check its spelling."
                    ),
                )?;
            }
        }
        target.unfit = variant.spec.mitigations.unmet(&environment);
        recorder.add(Record::Variant {
            name,
            environment: &environment,
            skipped: target.unfit.as_deref(),
        })?;
        environments.push(environment);
    }
    for (code, message) in doubts(plan, shared, is_again) {
        recorder.warn(code, message)?;
    }
    Ok(environments)
}

fn doubts(
    plan: &Plan,
    shared: Instruments,
    is_again: bool,
) -> impl Iterator<Item = (NoticeCode, &'static str)> {
    let workloads = || plan.workloads.iter();
    let layout = Layout::of(plan, &plan.variants[0]);
    let is_aging = |cell: &Cell| {
        let workload = &cell.workload;
        workload.may_write_rows()
            && workload.writes().is_some()
            && (plan.has_remote() || !layout.slots[layout.slot_of(cell)].is_restored())
    };
    let cells = || plan.cells_of(Measure::Throughput).filter(|cell| cell.skipped.is_none());
    [
        (
            !shared.extension && workloads().any(|workload| workload.is_probe()),
            NoticeCode::PlainProbes,
            "The probes ran as plain SQL, because not every variant was known to load the extension.",
        ),
        (
            !shared.statements && plan.pairs() && plan.experiment.causes && cells().next().is_some(),
            NoticeCode::NoStatements,
            "Causes are without pg_stat_statements, which not every variant has.",
        ),
        (
            plan.compares() && cells().any(is_aging),
            NoticeCode::NotRestored,
            "Written data was not restored between rounds, because it is large or on a running server. Tables age as the experiment goes on.",
        ),
        (
            plan.experiment.memory_limit.is_some() && plan.capacity.memory_limit.is_none(),
            NoticeCode::NoMemoryLimit,
            "memory_limit was not applied: it needs throwaway clusters, and root or a delegated cgroup.",
        ),
        (
            is_again && plan.variants.iter().flat_map(|variant| Layout::of(plan, variant).setups).any(|setup| reading::reads_files(&setup.text)),
            NoticeCode::SetupRepeated,
            "A setup file that reads other files was run again. If those have changed, the runs were of different data; begin again.",
        ),
    ]
    .into_iter()
    .filter_map(|(holds, code, message)| holds.then_some((code, message)))
}

/// Rounds from before and after a change must not be taken for one experiment.
fn check_unchanged(name: &str, environment: &Environment, recorder: &Recorder) -> Result<()> {
    let before = recorder.store.environment(recorder.id(), name)?;
    let mut now = serde_json::to_value(environment)?;
    secret::redact_json(&mut now);
    match before.iter().find(|(key, value)| now[key] != **value) {
        Some((key, value)) => refuse!(
            "{key} of {name} was {value} and is now {}; put that back, or run a new experiment",
            now[key]
        ),
        None => Ok(()),
    }
}
