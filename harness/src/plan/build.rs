//! Makes a plan: reads, checks and fills in an experiment.

use std::rc::Rc;

use anyhow::Result;

use super::capacity::Capacity;
use super::variant::{self, Site, Variant};
use super::{Plan, Tools, cell, given, setup, sharing};
use crate::pg::programs;
use crate::spec::checks;
use crate::spec::file::{self, Experiment};
use crate::sys::error::refuse;
use crate::sys::process::cgroup::MemoryLimit;

const CONTROL: &str = "control";

/// What the command adds to an experiment.
#[derive(Default)]
pub struct Options {
    pub allow_writes: bool,
    pub is_apart: bool,
    pub capacity: Option<Capacity>,
}

impl Plan {
    pub fn new(mut experiment: Experiment, options: Options) -> Result<Self> {
        let is_apart = options.is_apart || experiment.has_commands();
        checks::method(&experiment)?;
        crate::spec::replay::check(&experiment, is_apart)?;
        given::prepare(&mut experiment)?;
        experiment.load_sources()?;
        experiment.workloads = std::mem::take(&mut experiment.workloads)
            .into_iter()
            .flat_map(file::Workload::split)
            .collect();
        let workloads = experiment.workloads.iter_mut().map(|keys| keys.resolve().map(Rc::new));
        let workloads = workloads.collect::<Result<Vec<_>>>()?;
        experiment.seed.get_or_insert_with(|| fastrand::u32(..));

        let sites = experiment.variants.iter_mut().map(Site::of).collect::<Result<Vec<_>>>()?;
        variant::name_all(&mut experiment.variants, &sites)?;
        let are_all_owned = sites.iter().all(|site| matches!(site, Site::Build(_)));
        let memory_limit = match &options.capacity {
            Some(earlier) => earlier.memory_limit,
            None => {
                experiment.memory_limit.filter(|_| are_all_owned && MemoryLimit::is_available())
            }
        };
        let mut variants = Vec::<Variant>::new();
        for (spec, site) in experiment.variants.iter().zip(sites) {
            let mut settings = variant::settings(&experiment, spec)?;
            if let Some(limit) = memory_limit {
                settings
                    .entry("shared_buffers".into())
                    .or_insert(format!("{}kB", limit.0 / 4 / 1024));
            }
            let known = Vec::from_iter(variants.iter().flat_map(|variant| &variant.setups));
            let variant = Variant {
                spec: spec.clone(),
                position: variants.len() + 1,
                site,
                settings,
                is_control: false,
                gathers_causes: spec.causes.unwrap_or(experiment.causes),
                setups: setup::all(&workloads, spec, &known)?,
                inherits: None,
            };
            if memory_limit
                .zip(variant.bytes_of("shared_buffers", 8192))
                .is_some_and(|(limit, buffers)| buffers > limit.0 / 2)
            {
                refuse!(
                    "shared_buffers of {} is over half of memory_limit, and would starve its server; raise memory_limit (\"benchprobe init\" writes a suite to edit)",
                    spec.name
                );
            }
            variants.push(variant);
        }
        if experiment.control {
            let spec = file::Variant { name: CONTROL.into(), ..variants[0].spec.clone() };
            variants.push(Variant {
                spec,
                position: variants.len() + 1,
                is_control: true,
                ..variants[0].clone()
            });
        }
        checks::names("variant", variants.iter().map(|variant| variant.spec.name.as_str()))?;
        checks::names("experiment", [experiment.name.as_str()].into_iter())?;
        let setups = variants.iter().flat_map(|variant| &variant.setups);
        checks::variables(&experiment, &workloads, &Vec::from_iter(setups.map(|s| &*s.reach)))?;
        workloads.iter().flat_map(|w| w.given).try_for_each(|it| given::check(it, &variants))?;
        if !is_apart {
            sharing::assign(&mut variants, workloads.iter().all(|w| w.given.is_some()));
        }
        checks::machines(&experiment, &workloads, is_apart)?;

        let installations = variants.iter().filter_map(Variant::installation).cloned().collect();
        let pgbench = programs::pgbench(experiment.pgbench.as_deref(), installations)?;
        experiment.pgbench = Some(pgbench.clone());
        if workloads.iter().any(|workload| workload.max_tries.is_some()) {
            programs::check_retries(&pgbench)?;
        }
        if workloads.iter().any(|workload| workload.is_sysbench()) {
            programs::sysbench()?;
        }
        let tools = Tools {
            pgbench,
            hosts: experiment.load_hosts.clone(),
            launcher: experiment.launcher.0.clone(),
            hosts_pgbench: experiment.load_pgbench.clone(),
        };
        let (cells, allow_writes, capacity) =
            (Vec::new(), options.allow_writes, Capacity::default());
        let mut plan = Self {
            experiment,
            variants,
            workloads,
            cells,
            tools,
            allow_writes,
            is_apart,
            capacity,
        };
        plan.check_metrics()?;
        // Before anything connects to someone else's server.
        plan.check_remote()?;
        let take = || Capacity::take(&plan.experiment, &plan.variants, plan.pairs(), memory_limit);
        plan.capacity = options.capacity.map_or_else(take, Ok)?;
        plan.cells =
            cell::all(&plan.experiment.workloads, &plan.workloads, &plan.variants, &plan.capacity)?;
        plan.check_programs()?;
        Ok(plan)
    }
}
