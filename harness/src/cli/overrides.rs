//! Flags beat the file.

use anyhow::Result;
use benchprobe_model::experiment::Measure;
use benchprobe_model::verdict::Finding;

use super::args::Run;
use crate::spec::file::{Experiment, Variant, Workload};
use crate::spec::keywords::Builtin;
use crate::spec::mix;
use crate::spec::scripts::Scripts;
use crate::spec::source::Source;
use crate::spec::units::{Axis, Count};
use crate::spec::{suite, sweep};
use crate::sys::error::refuse;

/// The experiment that these flags ask for.
pub fn experiment(flags: &Run) -> Result<Experiment> {
    let mut experiment = match (&flags.experiment, flags.script.first()) {
        (None, Some(script)) => {
            Experiment { name: Source::at(mix::weighed(script).0).stem(), ..Default::default() }
        }
        (None, None) if flags.replay.is_some() => {
            let name = flags.replay.iter().map(|log| Source::at(log).stem()).collect();
            Experiment { name, ..Default::default() }
        }
        (name, _) => suite::load(name.as_deref().unwrap_or("probes"), flags.full)?,
    };
    experiment.name = flags.name.clone().unwrap_or(experiment.name);
    experiment.budget = flags.budget.unwrap_or(experiment.budget);
    experiment.margin = flags.margin.unwrap_or(experiment.margin);
    experiment.confidence = flags.confidence.unwrap_or(experiment.confidence);
    experiment.until = flags.until.unwrap_or(experiment.until);
    if !flags.judge.is_empty() {
        experiment.judge = flags.judge.clone();
    }
    experiment.cores = flags.cores.or(experiment.cores);
    experiment.schedule = flags.schedule.unwrap_or(experiment.schedule);
    experiment.rounds = flags.rounds.or(experiment.rounds);
    experiment.control |= flags.control;
    experiment.profile |= flags.profile;
    experiment.layouts = flags.layouts.or(experiment.layouts);
    experiment.configure.extend(flags.configure.iter().cloned());
    experiment.allow_other_results |= flags.allow_other_results;
    apply_to_workloads(flags, &mut experiment.workloads);
    let workloads = || experiment.workloads.iter();
    if !flags.scale.is_empty() && workloads().all(|workload| workload.scale.is_empty()) {
        refuse!(
            "--scale sizes pgbench's tables, which no workload here uses; olap takes --scale-factor"
        );
    } else if flags.scale_factor.is_some() && workloads().all(|workload| workload.tpch.is_empty()) {
        refuse!(
            "--scale-factor sizes the tables of olap, which no workload here uses; pgbench's take --scale"
        );
    } else if workloads().all(|workload| workload.measure == Measure::Leak)
        && (flags.duration.is_some()
            || flags.connect
            || !flags.rate.is_empty()
            || flags.clients.iter().any(|&clients| clients != Count::Exactly(1)))
    {
        refuse!(
            "a soak is one client at full speed, so --clients, --connect, --rate and --duration do not apply; --iterations and --budget set its length"
        );
    }
    if flags.output.fail_on.contains(&Finding::Leak) {
        add_soaks(flags, &mut experiment.workloads);
    }
    apply_to_variants(flags, &mut experiment.variants)?;
    let (costs, variants) = (&flags.cost_per_hour, &mut experiment.variants);
    if !costs.is_empty() && costs.len() != variants.len() {
        refuse!(
            "--cost-per-hour needs one cost for each variant, in order; there are {}",
            variants.len()
        );
    }
    variants.iter_mut().zip(costs).for_each(|(variant, &cost)| variant.cost_per_hour = Some(cost));
    Ok(experiment)
}

fn apply_to_workloads(flags: &Run, workloads: &mut Vec<Workload>) {
    if flags.replay.is_some() {
        // It keeps the data that the file gives.
        let Workload { setup, dump, data, database, timeout, .. } =
            workloads.first().cloned().unwrap_or_default();
        let replay = flags.replay.clone();
        *workloads =
            vec![Workload { replay, setup, dump, data, database, timeout, ..Workload::default() }];
    }
    if !flags.script.is_empty() {
        // The script is measured in each way that the file measures anything.
        let mut models = std::mem::take(workloads);
        models.extend(models.is_empty().then(Workload::default));
        for model in models {
            if workloads.iter().all(|workload| workload.measure != model.measure) {
                let (name, script) = (String::new(), Some(Scripts::at(&flags.script)));
                let iterations = model.iterations.filter(|_| model.script.is_some());
                workloads.push(Workload {
                    name,
                    script,
                    weights: Vec::new(),
                    probe: None,
                    builtin: None,
                    sysbench: None,
                    tables: None,
                    tpch: Axis::default(),
                    scale_factor: None,
                    rows: None,
                    iterations,
                    ..model
                });
            }
        }
    }
    for workload in workloads {
        if let Some(path) = &flags.setup {
            workload.setup = Some(Source::at(path));
        }
        if flags.dump.is_some() || flags.data.is_some() {
            (workload.dump, workload.data) = (flags.dump.clone(), flags.data.clone());
        }
        workload.database = flags.database.clone().or(workload.database.take());
        if !flags.protocol.is_empty() {
            workload.protocol = Axis(flags.protocol.clone());
        }
        let may_read_pgbench_tables =
            workload.script.is_some() || workload.builtin.is_some_and(Builtin::is_pgbenchs);
        if !flags.scale.is_empty() && may_read_pgbench_tables {
            workload.scale = Axis(flags.scale.clone());
        }
        if !workload.tpch.is_empty() {
            workload.scale_factor = flags.scale_factor.or(workload.scale_factor);
        }
        workload.max_tries = flags.max_tries.or(workload.max_tries);
        if workload.measure == Measure::Leak {
            workload.iterations = flags.iterations.or(workload.iterations);
            workload.memory_cap = flags.memory_cap.or(workload.memory_cap);
            continue;
        }
        workload.connect |= flags.connect;
        if !flags.clients.is_empty() {
            workload.clients = Axis(flags.clients.clone());
        }
        if !flags.rate.is_empty() {
            workload.rate = Axis(flags.rate.clone());
        }
        if flags.duration.is_some() || flags.iterations.is_some() {
            (workload.duration, workload.iterations) = (flags.duration, flags.iterations);
        }
    }
}

/// A gate on leaks needs soaks. An experiment that has none gets one for each workload that pgbench sends.
fn add_soaks(flags: &Run, workloads: &mut Vec<Workload>) {
    let soak = |model: &Workload| Workload {
        measure: Measure::Leak,
        clients: Axis::default(),
        threads: Axis::default(),
        rate: Axis::default(),
        scale: Axis(model.scale.0.iter().take(1).copied().collect()),
        duration: None,
        warmup: None,
        connect: false,
        iterations: None,
        memory_cap: flags.memory_cap,
        ..model.clone()
    };
    if workloads.iter().all(|workload| workload.measure != Measure::Leak) {
        let soaks = Vec::from_iter(
            workloads.iter().filter(|workload| workload.sysbench.is_none()).map(soak),
        );
        workloads.extend(soaks);
    }
}

/// The servers that the flags name, in order, each as a variant with nothing else.
fn servers(flags: &Run) -> Vec<Variant> {
    if flags.git.is_some() {
        let at = |rev: Option<&String>| Variant {
            git: flags.git.clone(),
            rev: rev.cloned(),
            ..Variant::default()
        };
        let mut all = Vec::from_iter(
            flags.rev.iter().map(Some).chain(flags.rev.is_empty().then_some(None)).map(at),
        );
        let patches = Vec::from_iter(flags.patch.iter().map(|path| Source::at(path)));
        all.extend((!patches.is_empty()).then(|| Variant { patches, ..at(flags.rev.last()) }));
        return all;
    }
    let builds = flags.pg.iter().map(|pg| Variant { pg: Some(pg.clone()), ..Variant::default() });
    let running =
        flags.dsn.iter().map(|dsn| Variant { dsn: Some(dsn.clone()), ..Variant::default() });
    let mut placed = Vec::from_iter(builds.chain(running).enumerate());
    placed.sort_by_key(|&(index, _)| flags.server_places.get(index));
    placed.into_iter().map(|(_, server)| server).collect()
}

fn apply_to_variants(flags: &Run, variants: &mut Vec<Variant>) -> Result<()> {
    variants.extend(variants.is_empty().then(Variant::default));
    let servers = servers(flags);
    let on = |model: &Variant, server: &Variant| {
        let Variant { pg, dsn, git, rev, patches, .. } = server.clone();
        Variant { pg, dsn, git, rev, patches, ..model.clone() }
    };
    let has_server = |v: &Variant| v.pg.is_some() || v.dsn.is_some() || v.git.is_some();
    let names_servers = variants.len() > 1 && variants.iter().any(has_server);
    if names_servers && servers.len() == variants.len() {
        *variants =
            variants.iter().zip(&servers).map(|(model, server)| on(model, server)).collect();
    } else if names_servers && !servers.is_empty() {
        refuse!(
            "the file's {0} variants name their servers; give {0} in the same order, or none",
            variants.len()
        );
    } else if !servers.is_empty() {
        let pairs =
            servers.iter().flat_map(|server| variants.iter().map(move |model| (model, server)));
        *variants = pairs
            .map(|(model, server)| Variant {
                needs_server_in_name: servers.len() > 1,
                ..on(model, server)
            })
            .collect();
    }
    mix::add_rewrites(variants, &flags.rewrite);
    if let Some(apply) = flags.apply.as_deref().map(Source::at) {
        let undo = flags.undo.as_deref().map(Source::at);
        let pair = |model: Variant| {
            let tagged = |word| Variant {
                tags: [&model.tags[..], &[format!("{word} {}", apply.stem())]].concat(),
                ..model.clone()
            };
            [
                tagged("without"),
                Variant { apply: Some(apply.clone()), undo: undo.clone(), ..tagged("with") },
            ]
        };
        *variants = std::mem::take(variants).into_iter().flat_map(pair).collect();
    }
    sweep::apply(variants, &flags.set, |variant| &mut variant.settings)?;
    sweep::apply(variants, &flags.define, |variant| &mut variant.variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_keeps_the_name_of_a_rewrite() {
        let (script, rewrite) = (vec!["old.sql".into()], vec!["new.sql".into()]);
        let flags = Run { script, rewrite, apply: Some("add.sql".into()), ..Default::default() };
        assert_eq!(experiment(&flags).unwrap().variants[3].tags, ["new", "with add"]);
    }

    #[test]
    fn sweeps_multiply_and_a_single_value_applies_to_all() {
        let set =
            ["jit=on,off", "fsync=off", "work_mem=1MB,2MB"].map(|s| s.parse().unwrap()).to_vec();
        let variants = experiment(&Run { set, ..Default::default() }).unwrap().variants;
        assert_eq!(variants.len(), 4);
        assert_eq!(variants[1].tags, ["jit=on", "work_mem=2MB"]);
        assert!(variants.iter().all(|variant| variant.settings.0["fsync"] == "off"));
    }
}
