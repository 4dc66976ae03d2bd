//! Flags beat the file.

use std::str::FromStr;

use anyhow::Result;

use super::args::Run;
use crate::spec::checks::MAX_VARIANTS;
use crate::spec::file::{Experiment, Measure, Variant, Workload};
use crate::spec::source::Source;
use crate::spec::suite;
use crate::spec::units::{Assignments, Axis, Count};
use crate::spec::workload::Script;
use crate::sys::error::refuse;
use crate::sys::secret;

/// `NAME=A,B`. Double quotes keep a comma inside a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    name: String,
    values: Vec<String>,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("write it as NAME=VALUE or NAME=A,B")?;
        let mut quoted = false;
        let values = list.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        let values = values.map(|value| value.trim().trim_matches('"').to_owned()).collect();
        if quoted {
            return Err("a double quote is not closed".into());
        }
        Ok(Self { name: name.trim().to_owned(), values })
    }
}

/// The experiment that these flags ask for.
pub fn experiment(flags: &Run) -> Result<Experiment> {
    let mut experiment = match (&flags.experiment, &flags.script) {
        (None, Some(script)) => {
            Experiment { name: Source::at(script).stem(), ..Default::default() }
        }
        (name, _) => suite::load(name.as_deref().unwrap_or("probes"), flags.full)?,
    };
    experiment.name = flags.name.clone().unwrap_or(experiment.name);
    experiment.budget = flags.budget.unwrap_or(experiment.budget);
    experiment.margin = flags.margin.unwrap_or(experiment.margin);
    experiment.confidence = flags.confidence.unwrap_or(experiment.confidence);
    experiment.cores = flags.cores.or(experiment.cores);
    experiment.schedule = flags.schedule.unwrap_or(experiment.schedule);
    experiment.rounds = flags.rounds.or(experiment.rounds);
    experiment.control |= flags.control;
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
            || !flags.rate.is_empty()
            || flags.clients.iter().any(|&clients| clients != Count::Exactly(1)))
    {
        refuse!(
            "a soak is one client at full speed, so --clients, --rate and --duration do not apply; --iterations and --budget set its length"
        );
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
    if let Some(path) = &flags.script {
        // The script is measured in each way that the file measures anything.
        let mut models = std::mem::take(workloads);
        models.extend(models.is_empty().then(Workload::default));
        for model in models {
            if workloads.iter().all(|workload| workload.measure != model.measure) {
                let (name, script) = (String::new(), Some(Source::at(path)));
                let iterations = model.iterations.filter(|_| model.script.is_some());
                workloads.push(Workload {
                    name,
                    script,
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
        if !flags.protocol.is_empty() {
            workload.protocol = Axis(flags.protocol.clone());
        }
        let may_read_pgbench_tables =
            workload.script.is_some() || matches!(workload.script(false), Script::Named(_));
        if !flags.scale.is_empty() && may_read_pgbench_tables {
            workload.scale = Axis(flags.scale.clone());
        }
        if !workload.tpch.is_empty() {
            workload.scale_factor = flags.scale_factor.or(workload.scale_factor);
        }
        if workload.measure == Measure::Leak {
            workload.iterations = flags.iterations.or(workload.iterations);
            workload.memory_cap = flags.memory_cap.or(workload.memory_cap);
            continue;
        }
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

fn apply_to_variants(flags: &Run, variants: &mut Vec<Variant>) -> Result<()> {
    variants.extend(variants.is_empty().then(Variant::default));
    let builds = flags.pg.iter().map(|pg| (Some(pg.clone()), None));
    let servers = builds.chain(flags.dsn.iter().map(|dsn| (None, Some(dsn.clone()))));
    let mut placed: Vec<_> = servers.enumerate().collect();
    placed.sort_by_key(|&(index, _)| flags.server_places.get(index));
    let servers: Vec<_> = placed.into_iter().map(|(_, server)| server).collect();
    let on = |model: &Variant, (pg, dsn): &(Option<_>, Option<_>)| Variant {
        pg: pg.clone(),
        dsn: dsn.clone(),
        ..model.clone()
    };
    let names_servers =
        variants.len() > 1 && variants.iter().any(|v| v.pg.is_some() || v.dsn.is_some());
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
    sweep(variants, &flags.set, |variant| &mut variant.settings)?;
    sweep(variants, &flags.define, |variant| &mut variant.variables)
}

/// Multiplies the variants by each sweep's values.
fn sweep(
    variants: &mut Vec<Variant>,
    sweeps: &[Sweep],
    place: fn(&mut Variant) -> &mut Assignments,
) -> Result<()> {
    for (position, Sweep { name, values }) in sweeps.iter().enumerate() {
        if sweeps[..position].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(name)) {
            refuse!("{name} is given twice; to compare values, write {name}=A,B");
        }
        let mut held = variants.iter_mut().map(|variant| {
            place(variant)
                .0
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|pair| pair.1.clone())
        });
        let first = held.next();
        if held.any(|value| Some(value) != first) {
            refuse!(
                "the file's variants differ in {name}, and the flag would undo that; change it in the file"
            );
        }
        if variants.len() * values.len() > MAX_VARIANTS {
            refuse!("these flags make more than {MAX_VARIANTS} variants; give fewer values");
        }
        let pairs =
            variants.iter().flat_map(|model| values.iter().map(move |value| (model, value)));
        *variants = pairs
            .map(|(model, value)| {
                let mut variant = model.clone();
                place(&mut variant).0.insert(name.clone(), value.clone());
                variant
                    .tags
                    .extend((values.len() > 1).then(|| secret::redact(&format!("{name}={value}"))));
                variant
            })
            .collect();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_a_comma_in_a_value() {
        let sweep: Sweep = r#"search_path="a,b", c,"#.parse().unwrap();
        assert_eq!(sweep.values, ["a,b", "c", ""]);
        assert!("a=\"b".parse::<Sweep>().is_err());
        assert!("work_mem".parse::<Sweep>().is_err());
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
