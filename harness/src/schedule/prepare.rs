//! Gets targets ready to be measured, and records what they are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use benchprobe_model::experiment::{Environment, Measure};
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::Record;
use serde::Deserialize;
use serde_json::json;

use super::context::RunContext;
use super::{continuity, expectations, fairness};
use crate::instrument::environment::{DEFAULTS, LOADED, SETUP_FILES};
use crate::instrument::{Instruments, programs};
use crate::plan::Plan;
use crate::plan::cell::{Cell, most_clients};
use crate::plan::layout::Layout;
use crate::plan::setup::Setup;
use crate::plan::variant::Variant;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::process::{placement, scratch};
use crate::sys::progress;
use crate::target::Target;
use crate::target::census::Census;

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
    let mut targets = variants.into_iter().enumerate().map(create).collect::<Result<Vec<_>>>()?;
    for target in &mut targets {
        target.await_creation().with_context(|| target.variant.spec.name.clone())?;
    }
    Ok(targets)
}

/// Instruments and loads the targets alike, and returns their environments.
pub fn load(
    context: RunContext,
    targets: &mut [Target],
    recorder: &mut Recorder,
) -> Result<Vec<Environment>> {
    let (plan, began) = (context.plan, SystemTime::now());
    // What a variant that is not up could load is unknown.
    let mut shared =
        Instruments { extension: !plan.is_apart, prewarm: true, statements: !plan.is_apart };
    for target in targets.iter_mut() {
        shared = shared.and(target.offer().with_context(|| target.variant.spec.name.clone())?);
    }
    let stored = |variant: &Variant| recorder.store.environment(recorder.id(), &variant.spec.name);
    let earlier = plan.variants.iter().map(stored).collect::<Result<Vec<_>>>()?;
    let is_old = earlier.iter().any(continuity::is_of_first_release);
    let (mut environments, mut censuses) = (Vec::new(), Vec::new());
    for target in targets.iter_mut() {
        let variant = target.variant;
        let name = &variant.spec.name;
        if is_old {
            continuity::check_variables(variant)?;
            target.set_up_as_first_release();
        }
        let mut environment = target
            .load(shared, context.home, context.scratch)
            .with_context(|| format!("setting up {name} failed"))?;
        environment.insert(SETUP_FILES.into(), json!(setup_files(variant, began)));
        expectations::check(variant, &environment)?;
        let before = &earlier[variant.position - 1];
        earlier.iter().try_for_each(|any| continuity::check_setup_files(any, &environment))?;
        if !plan.is_apart {
            continuity::check_facts(name, variant.installation().is_none(), before, &environment)?;
        }
        continuity::check_build(name, before, &environment)?;
        let mut taken = target.censuses(&Layout::of(plan, variant))?;
        if let Some(copy) = variant.inherits {
            let (_, theirs): &(_, Vec<Census>) = &censuses[copy.from - 1];
            taken.extend(theirs.iter().cloned());
        }
        censuses.push((variant, taken));
        environments.push(environment);
    }
    if plan.is_apart {
        censuses = with_other_boots(plan, &earlier, censuses.remove(0), &mut environments[0]);
    }
    complete_defaults(plan, &mut environments);
    for (target, environment) in targets.iter_mut().zip(&mut environments) {
        if is_old && plan.is_apart {
            continuity::put_as_first_release(environment, target.variant, &plan.variants, &earlier);
        }
        record(target, environment, recorder)?;
    }
    for notice in fairness::of_data(plan, &censuses) {
        recorder.add(Record::Warning(notice))?;
    }
    let is_again = earlier.iter().any(|environment| !environment.is_empty());
    let is_unchecked = |setup: &Setup| {
        let reach = &setup.reach;
        reach.has_unseen_input || (is_old && !reach.files.is_empty())
    };
    let mut setups = plan.variants.iter().flat_map(|variant| &variant.setups);
    for (code, message) in doubts(plan, shared, is_again && setups.any(is_unchecked)) {
        recorder.warn(code, message)?;
    }
    Ok(environments)
}

fn record(target: &mut Target, environment: &Environment, recorder: &mut Recorder) -> Result<()> {
    let variant = target.variant;
    let name = &variant.spec.name;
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
    for notice in fairness::of_setups(variant).into_iter().chain(target.take_notices()) {
        recorder.add(Record::Warning(notice))?;
    }
    target.unfit = variant.spec.mitigations.unmet(environment);
    recorder.add(Record::Variant { name, environment, skipped: target.unfit.as_deref() })
}

/// A digest of each file that its setup files read, but for those that they have just written.
fn setup_files(variant: &Variant, began: SystemTime) -> BTreeMap<String, String> {
    let files = variant.setups.iter().flat_map(|setup| &setup.reach.files);
    let digest = |file: &PathBuf| {
        let changed = file.metadata().and_then(|file| file.modified()).ok()?;
        let is_input = !(began..SystemTime::now()).contains(&changed);
        Some((file.display().to_string(), programs::digest_of(file).ok().filter(|_| is_input)?))
    };
    files.filter_map(digest).collect()
}

/// Keeps a boot's counts in its environment, and returns them with those of the other variants.
/// Counts that come of chance would make each boot look like another machine.
fn with_other_boots<'plan>(
    plan: &'plan Plan,
    earlier: &[Environment],
    (variant, mut taken): (&Variant, Vec<Census>),
    environment: &mut Environment,
) -> Vec<(&'plan Variant, Vec<Census>)> {
    let steady = Vec::from_iter(taken.iter().filter(|census| !census.is_random));
    environment.insert(LOADED.into(), json!(steady));
    let each = plan.variants.iter().zip(earlier).map(|(other, stored)| {
        let stored = stored.get(LOADED).and_then(|kept| Vec::deserialize(kept).ok());
        let is_this = other.position == variant.position;
        (other, if is_this { std::mem::take(&mut taken) } else { stored.unwrap_or_default() })
    });
    each.collect()
}

/// A default matters only beside a variant that has a value of its own. What a later boot will set
/// is not known, so there all are kept.
fn complete_defaults(plan: &Plan, environments: &mut [Environment]) {
    let chosen = environments.iter().flat_map(|facts| facts["settings"].as_object()).flatten();
    let chosen = BTreeSet::from_iter(chosen.map(|(name, _)| name.clone()));
    let variables = || plan.workloads.iter().flat_map(|workload| &workload.variables.0);
    let agreed =
        variables().filter(|one| variables().all(|other| one.0 != other.0 || *one == other));
    let agreed = Vec::from_iter(agreed.map(|(name, value)| (format!(":{name}"), json!(value))));
    let all = environments.iter_mut().flat_map(|facts| facts.get_mut(DEFAULTS)?.as_object_mut());
    for defaults in all {
        defaults.retain(|name, _| plan.is_apart || chosen.contains(name));
        defaults.extend(agreed.clone());
    }
}

fn doubts(
    plan: &Plan,
    shared: Instruments,
    repeats_unchecked: bool,
) -> impl Iterator<Item = (NoticeCode, &'static str)> {
    let workloads = || plan.workloads.iter();
    let layout = Layout::of(plan, &plan.variants[0]);
    let is_aging = |cell: &Cell| {
        let workload = &cell.workload;
        workload.may_write_rows()
            && workload.writes().is_some()
            && (plan.has_remote() || !layout.slots[layout.slot_of(cell)].is_restored())
    };
    let is_timed = |cell: &&Cell| cell.skipped.is_none() && cell.workload.replay().is_none();
    let cells = || plan.cells_of(Measure::Throughput).filter(is_timed);
    [
        (
            !shared.extension && workloads().any(|workload| workload.is_probe()),
            NoticeCode::PlainProbes,
            "The probes ran as plain SQL, because not every variant was known to load the extension.",
        ),
        (
            !shared.statements
                && plan.pairs()
                && cells().any(|cell| plan.experiment.causes || cell.workload.source().is_some()),
            NoticeCode::NoStatements,
            "Not every variant has pg_stat_statements, so the rows of their statements were not counted, and causes are less detailed.",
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
            repeats_unchecked,
            NoticeCode::SetupRepeated,
            "A setup file was run again, and reads programs or files that could not be checked. If those have changed, the runs were of different data; begin again.",
        ),
        (
            fairness::has_unchecked_samples(plan),
            NoticeCode::OwnStatistics,
            "Each variant has its own sample of ANALYZE's, which alone can change a plan. Other samples are tried only on throwaway clusters, with causes on.",
        ),
    ]
    .into_iter()
    .filter_map(|(holds, code, message)| holds.then_some((code, message)))
}
