//! Gets targets ready to be measured, and records what they are.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::Stage;
use crate::plan::{Plan, Planned, layout};
use crate::spec::file::Measure;
use crate::spec::reading;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::process::{placement, scratch};
use crate::sys::progress;
use crate::target::{Instruments, Target};

/// Refuses what this machine has no room for.
pub fn check_room(stage: Stage) -> Result<()> {
    let plan = stage.plan;
    // pgbench has a socket for each client and a log for each thread; the harness reads those logs.
    let threads = plan.cells.iter().map(|cell| cell.threads).max().unwrap_or(1);
    if plan.experiment.load_hosts.is_empty() {
        placement::allow_open_files(
            u64::from(plan.most_clients() + threads * plan.variants.len() as u32) + 256,
        )?;
    }
    let owned = plan.variants.iter().filter(|variant| variant.installation().is_some());
    let each = owned.map(|variant| layout::disk_bytes(plan, variant));
    let needed = if plan.is_apart { each.max().unwrap_or(0) } else { each.sum() };
    let free = scratch::free_bytes(stage.scratch)?;
    if needed > free {
        refuse!(
            "the clusters need about {} of disk, and {} has {} free; use a smaller scale, run \"benchprobe clean\", or set BENCHPROBE_HOME",
            progress::bytes(needed),
            stage.scratch.parent().unwrap_or(stage.scratch).display(),
            progress::bytes(free)
        );
    }
    Ok(())
}

/// Refuses what cannot work on these variants' servers. It records nothing.
pub fn create<'plan>(
    stage: Stage<'plan, '_>,
    variants: impl IntoIterator<Item = &'plan Planned>,
) -> Result<Vec<Target<'plan>>> {
    let create = |(index, variant): (usize, &'plan Planned)| {
        progress::status(format_args!("{}: getting ready", variant.spec.name));
        let folder = stage.scratch.join(index.to_string());
        Target::create(stage.plan, variant, &folder, &stage.home.account)
            .with_context(|| variant.spec.name.clone())
    };
    variants.into_iter().enumerate().map(create).collect()
}

/// Instruments and loads the targets alike, and returns their environments.
pub fn load(stage: Stage, targets: &mut [Target], recorder: &mut Recorder) -> Result<Vec<Value>> {
    let plan = stage.plan;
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
            .load(shared, stage.home, stage.scratch)
            .with_context(|| format!("setting up {name} failed"))?;
        check_expectations(variant, &environment)?;
        if !plan.is_apart {
            check_unchanged(name, &environment, recorder)?;
        }
        // A server takes any name with a dot for a module's setting, so a misspelt one does nothing.
        for setting in variant.settings.keys().filter(|setting| setting.contains('.')) {
            if environment["settings"].get(setting).is_none() {
                recorder.warn(
                    "unknown_setting",
                    format!(
                        "No module that {name} loads at start knows {setting}. Check its spelling."
                    ),
                )?;
            }
        }
        target.unfit = variant.spec.mitigations.unmet(&environment);
        recorder.add(
            "variant",
            json!({"name": name, "environment": environment, "skipped": target.unfit}),
        )?;
        environments.push(environment);
    }
    for (code, message) in doubts(plan, shared, is_again) {
        recorder.warn(code, message.into())?;
    }
    Ok(environments)
}

fn doubts(
    plan: &Plan,
    shared: Instruments,
    is_again: bool,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let workloads = || plan.experiment.workloads.iter();
    let is_aging = |cell| {
        let workload = plan.workload(cell);
        workload.may_write_rows()
            && workload.writes().is_some()
            && (plan.has_remote() || !layout::is_restored(plan, layout::slot_of(plan, cell)))
    };
    let cells = || plan.cells_of(Measure::Throughput).filter(|cell| cell.skipped.is_none());
    [
        (
            !shared.extension && workloads().any(|workload| workload.probe.is_some()),
            "plain_probes",
            "The probes ran as plain SQL, because not every variant was known to load the extension.",
        ),
        (
            !shared.statements && plan.pairs() && plan.experiment.causes && cells().next().is_some(),
            "no_statements",
            "Causes are without pg_stat_statements, which not every variant has.",
        ),
        (
            plan.compares() && cells().any(is_aging),
            "not_restored",
            "Written data was not restored between rounds, because it is large or on a running server. Tables age as the experiment goes on.",
        ),
        (
            plan.experiment.memory_limit.is_some() && plan.bearings.memory_limit.is_none(),
            "no_memory_limit",
            "memory_limit was not applied: it needs throwaway clusters, and root or a delegated cgroup.",
        ),
        (
            is_again && plan.variants.iter().flat_map(|variant| layout::setups(plan, variant)).any(|setup| reading::reads_files(&setup.text)),
            "setup_repeated",
            "A setup file that reads other files was run again. If those have changed, the runs were of different data; begin again.",
        ),
    ]
    .into_iter()
    .filter_map(|(holds, code, message)| holds.then_some((code, message)))
}

/// Whether `wanted` stands in `text` as whole words, so that 6.1 is in 6.1.0 and not in 6.12.
fn mentions(text: &str, wanted: &str) -> bool {
    text.match_indices(wanted).any(|(at, _)| {
        !text[..at].ends_with(|c: char| c.is_alphanumeric() || "._".contains(c))
            && !text[at + wanted.len()..].starts_with(char::is_alphanumeric)
    })
}

fn check_expectations(variant: &Planned, environment: &Value) -> Result<()> {
    let name = &variant.spec.name;
    for (key, wanted) in &variant.spec.expect.0 {
        let found = environment.get(key).or(environment["settings"].get(key));
        match found.map(Value::as_str) {
            Some(Some(text)) if mentions(text, wanted) => {}
            Some(Some(text)) => bail!(
                "{name} expects {key} to have \"{wanted}\", but it is \"{text}\"; is the right one booted?"
            ),
            Some(None) => bail!(
                "{name} expects {key}, which cannot be seen; connect as a superuser, or install the extension there"
            ),
            None => {
                let keys =
                    environment.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
                let near = crate::sys::error::nearest(key, keys).unwrap_or_default();
                bail!(
                    "{name} expects {key}, which is neither a fact nor a setting that is set; did you mean \"{near}\"?"
                )
            }
        }
    }
    Ok(())
}

/// Rounds from before and after a change must not be taken for one experiment.
fn check_unchanged(name: &str, environment: &Value, recorder: &Recorder) -> Result<()> {
    let sql = "SELECT environment FROM benchprobe.variant WHERE (experiment_id, name) = ($1, $2)";
    let before: Value = recorder.store.value(sql, &[Some(&recorder.journal.id), Some(name)])?;
    let mut now = environment.clone();
    crate::sys::secret::redact_json(&mut now);
    match before.as_object().into_iter().flatten().find(|(key, value)| now[key] != **value) {
        Some((key, value)) => refuse!(
            "{key} of {name} was {value} and is now {}; put that back, or run a new experiment",
            now[key]
        ),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn an_expectation_matches_whole_words_only() {
        for (text, wanted) in
            [("6.1.0-59-cloud", "6.1"), ("ro pti=on quiet", "pti=on"), ("Mitigation: PTI", "PTI")]
        {
            assert!(mentions(text, wanted), "{wanted}");
        }
        for (text, wanted) in [("6.12.3", "6.1"), ("5.6.1", "6.1"), ("nopti", "pti")] {
            assert!(!mentions(text, wanted), "{wanted}");
        }
    }
}
