//! Refusals that need only the experiment's own text.

use std::rc::Rc;

use anyhow::Result;

use super::file::Experiment;
use super::keywords::Schedule;
use super::reach::Reach;
use super::workload::{Length, Workload};
use crate::sys::error::refuse;
use crate::sys::process::placement;

pub const MAX_VARIANTS: usize = 32;
const MAX_NAME_CHARS: usize = 200;
const MAX_BOOTS: u32 = 100;
const MAX_LOAD_HOSTS: usize = 64;

pub fn method(experiment: &Experiment) -> Result<()> {
    let cores = placement::cores().len();
    if experiment.budget.0.is_zero() || experiment.rounds == Some(0) {
        refuse!("the budget and the rounds must be above zero");
    } else if experiment.confidence.0 < 50.0 {
        refuse!("the confidence is {}; give 50% or more, such as 95%", experiment.confidence);
    } else if let Some(slice) = experiment.slice.filter(|s| !(1..=1000).contains(&s.0.as_millis()))
    {
        refuse!("the slice is {slice}; give 1ms to 1s");
    } else if experiment.cores.is_some_and(|wanted| !(1..=cores).contains(&(wanted as usize))) {
        refuse!("cores must be from 1 to {cores} on this machine");
    } else if experiment.variants.len() > MAX_VARIANTS {
        refuse!("there are more than {MAX_VARIANTS} variants; split the experiment");
    } else if experiment.memory_limit.is_some_and(|limit| limit.0 < 128 << 20) {
        refuse!("memory_limit is under what a server needs; give 128MB or more");
    } else if experiment
        .variants
        .iter()
        .flat_map(|v| v.cost_per_hour)
        .any(|cost| !(1e-9..1e9).contains(&cost))
    {
        refuse!("cost_per_hour must be a number above zero");
    }
    Ok(())
}

pub fn names<'a>(kind: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = Vec::new();
    for name in names {
        if name.trim().is_empty()
            || name.chars().count() > MAX_NAME_CHARS
            || name.contains(char::is_control)
        {
            refuse!("the {kind}'s name must be one line of 1 to {MAX_NAME_CHARS} characters");
        } else if seen.contains(&name) {
            refuse!("two {kind}s are named \"{name}\"; give each its own name");
        }
        seen.push(name);
    }
    Ok(())
}

pub fn is_word(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

pub fn variables(
    experiment: &Experiment,
    workloads: &[Rc<Workload>],
    setups: &[&Reach],
) -> Result<()> {
    let of_workloads = workloads.iter().flat_map(|w| &w.variables.0);
    for (name, value) in experiment.variants.iter().flat_map(|v| &v.variables.0).chain(of_workloads)
    {
        if !is_word(name) || value.is_empty() {
            refuse!("variable \"{name}\" needs a name of letters, digits and _, and a value");
        }
        // Else a misspelt name would compare two equal things, and call them equivalent.
        if !workloads.iter().any(|workload| workload.reads_variable(name))
            && !setups.iter().any(|setup| setup.reads_variable(name))
        {
            refuse!(
                "no script uses the variable :{name}, nor does a setup file, or it is \\set before it is used; check its spelling"
            );
        }
    }
    Ok(())
}

/// The keys that reach beyond a server: to its machine, or to others.
pub fn machines(experiment: &Experiment, workloads: &[Rc<Workload>], is_apart: bool) -> Result<()> {
    for variant in &experiment.variants {
        let name = &variant.name;
        let is_wrapped = !variant.env.is_empty()
            || !variant.wrapper.is_empty()
            || !variant.mitigations.is_empty();
        if is_wrapped && variant.dsn.is_some() {
            refuse!(
                "variant \"{name}\": env, wrapper and mitigations are for a server that benchprobe starts; use pg in place of dsn"
            );
        } else if let Some(program) =
            variant.wrapper.0.first().filter(|program| which::which(program).is_err())
        {
            refuse!(
                "variant \"{name}\": the wrapper {program} was not found, or is not executable"
            );
        } else if let Some(key) = variant.env.0.keys().find(|key| !is_word(key)) {
            refuse!("variant \"{name}\": \"{key}\" is not the name of an environment variable");
        } else if variant.expect.0.values().any(|wanted| wanted.is_empty()) {
            refuse!("variant \"{name}\": an empty text in expect would match anything; give one");
        } else if !experiment.load_hosts.is_empty() && variant.dsn.is_none() {
            refuse!(
                "load_hosts cannot reach a throwaway cluster, which has only a socket; give variant \"{name}\" a dsn"
            );
        }
    }
    let hosts = &experiment.load_hosts;
    let is_unfit =
        |w: &&Rc<Workload>| w.is_sysbench() || matches!(w.length(), Length::Transactions(_));
    if experiment.boots.is_some_and(|boots| !(1..=MAX_BOOTS).contains(&boots)) {
        refuse!("boots must be from 1 to {MAX_BOOTS}");
    } else if experiment.boots.is_some() && !is_apart {
        refuse!("boots needs variants with start commands, or --only");
    } else if is_apart && experiment.schedule == Schedule::Sliced {
        refuse!("variants in separate boots cannot be sliced; remove the schedule");
    } else if hosts.len() > 1
        && workloads.iter().any(|workload| workload.reads_variable("client_id"))
    {
        refuse!(
            "each load host numbers its clients from 0, so clients would share a :client_id; use one host, or pg_backend_pid()"
        );
    } else if experiment.xid_share.0 > 50.0 {
        refuse!("xid_share may be 50% at most");
    } else if hosts.len() > MAX_LOAD_HOSTS {
        refuse!("there are more than {MAX_LOAD_HOSTS} load hosts; name fewer");
    } else if let Some(host) =
        hosts.iter().find(|host| host.trim().is_empty() || host.starts_with('-'))
    {
        refuse!("\"{host}\" is not the name of a load host; options go in the key launcher");
    } else if hosts.is_empty()
        && (!experiment.launcher.is_empty() || experiment.load_pgbench.is_some())
    {
        refuse!("launcher and load_pgbench need load_hosts; name at least one");
    } else if let Some(workload) = workloads.iter().find(is_unfit).filter(|_| !hosts.is_empty()) {
        refuse!(
            "workload \"{}\": load hosts run pgbench for a duration; remove sysbench or iterations",
            workload.name
        );
    }
    Ok(())
}
