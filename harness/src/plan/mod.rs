//! An experiment with everything read, checked and filled in.

pub mod fit;
mod guard;
pub mod layout;
pub mod stored;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::load::sysbench;
use crate::pg::cluster;
use crate::pg::connection::Endpoint;
use crate::pg::installation::Installation;
use crate::spec::checks;
use crate::spec::file::{Experiment, Fit, Measure, Variant, Workload};
use crate::spec::units::{Scale, Size};
use crate::spec::workload::{Cell, JIT_SETTINGS};
use crate::sys::error::refuse;
use crate::sys::process::cgroup::MemoryLimit;
use crate::sys::process::placement;
use fit::Memories;

const MAX_CELLS: usize = 1000;
const DEFAULT_BOOTS: u32 = 3;
const LONE_VARIANT_ROUNDS: u32 = 3;
const CONTROL: &str = "control";

pub struct Plan {
    /// Written out again, this is an experiment file that gives the same plan.
    pub experiment: Experiment,
    /// The experiment's, and then the control if there is one.
    pub variants: Vec<Planned>,
    pub cells: Vec<Cell>,
    /// The one binary that drives every variant.
    pub pgbench: PathBuf,
    /// On servers that the harness does not own. Only a flag can give this, never a file.
    pub allow_writes: bool,
    /// Whether each variant is measured alone, in boots of its own.
    pub is_apart: bool,
    pub bearings: Bearings,
}

/// What a plan took from the machine. An experiment keeps these when it is continued, although
/// another boot may have other cores or memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bearings {
    cores: u32,
    threads: u32,
    /// For "buffers", "ram" and "disk": the scale, or why there is none.
    scales: IndexMap<String, Result<u32, String>>,
    /// The experiment's, if it can be had for every variant.
    pub memory_limit: Option<Size>,
}

/// What the command adds to an experiment.
#[derive(Default)]
pub struct Terms {
    pub allow_writes: bool,
    pub is_apart: bool,
    pub bearings: Option<Bearings>,
}

/// Where a variant runs.
#[derive(Clone)]
pub enum Site {
    /// A throwaway cluster of this build.
    Build(Installation),
    Remote(Endpoint),
}

#[derive(Clone)]
pub struct Planned {
    pub spec: Variant,
    pub site: Site,
    /// The experiment's and its own, with names in lower case.
    pub settings: IndexMap<String, String>,
    pub is_control: bool,
}

impl Planned {
    pub fn installation(&self) -> Option<&Installation> {
        match &self.site {
            Site::Build(installation) => Some(installation),
            Site::Remote(_) => None,
        }
    }

    /// A setting that is a size; a bare number counts in `unit`.
    pub fn bytes_of(&self, setting: &str, unit: u64) -> Option<u64> {
        let size = self.settings.get(setting)?;
        size.parse::<u64>()
            .map(|units| units.saturating_mul(unit))
            .or(size.parse().map(|size: Size| size.0))
            .ok()
    }

    /// What a workload's connections need, as `name=value`. The variant's own settings stand.
    pub fn session_settings(&self, workload: &Workload, with_extension: bool) -> Vec<String> {
        let needed = JIT_SETTINGS.iter().filter(|_| workload.probes_jit() && !with_extension);
        let free = needed.filter(|(name, _)| !self.settings.contains_key(*name));
        free.map(|(name, value)| format!("{name}={value}")).collect()
    }
}

impl Site {
    fn of(variant: &mut Variant) -> Result<Self> {
        match &variant.dsn {
            Some(_) if variant.pg.is_some() || !variant.initdb.is_empty() => {
                refuse!("variant \"{}\" has dsn, so it cannot have pg or initdb", variant.name)
            }
            Some(dsn) => Endpoint::parse(dsn).map(Self::Remote),
            None if variant.memory.is_some() => {
                refuse!(
                    "variant \"{}\": memory describes a running server; for a throwaway cluster, use memory_limit",
                    variant.name
                )
            }
            None => {
                let installation = Installation::find(variant.pg.as_deref())?;
                variant.pg = Some(installation.bindir.clone());
                Ok(Self::Build(installation))
            }
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Build(installation) => installation.version.clone(),
            Self::Remote(endpoint) => endpoint.label(),
        }
    }
}

impl Plan {
    pub fn new(mut experiment: Experiment, terms: Terms) -> Result<Self> {
        let is_apart = terms.is_apart || has_commands(&experiment);
        checks::method(&experiment)?;
        experiment.sources().try_for_each(|source| source.load())?;
        experiment.workloads = std::mem::take(&mut experiment.workloads)
            .into_iter()
            .flat_map(Workload::split)
            .collect();
        experiment.workloads.iter_mut().try_for_each(Workload::resolve)?;
        experiment.seed.get_or_insert_with(|| fastrand::u32(..));

        let sites = experiment.variants.iter_mut().map(Site::of).collect::<Result<Vec<_>>>()?;
        name_variants(&mut experiment.variants, &sites)?;
        let are_all_owned = sites.iter().all(|site| matches!(site, Site::Build(_)));
        let memory_limit = match &terms.bearings {
            Some(earlier) => earlier.memory_limit,
            None => {
                experiment.memory_limit.filter(|_| are_all_owned && MemoryLimit::is_available())
            }
        };
        let mut variants = Vec::new();
        for (spec, site) in experiment.variants.iter().zip(sites) {
            let mut settings = settings(&experiment, spec)?;
            if let Some(limit) = memory_limit {
                settings
                    .entry("shared_buffers".into())
                    .or_insert(format!("{}kB", limit.0 / 4 / 1024));
            }
            let variant = Planned { spec: spec.clone(), site, settings, is_control: false };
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
            let spec = Variant { name: CONTROL.into(), ..variants[0].spec.clone() };
            variants.push(Planned { spec, is_control: true, ..variants[0].clone() });
        }
        checks::names("variant", variants.iter().map(|variant| variant.spec.name.as_str()))?;
        checks::names("experiment", [experiment.name.as_str()].into_iter())?;
        checks::variables(&experiment)?;
        checks::machines(&experiment, is_apart)?;

        let pgbench = pgbench(&experiment, &variants)?;
        experiment.pgbench = Some(pgbench.clone());
        if experiment.workloads.iter().any(|workload| workload.sysbench.is_some()) {
            sysbench::program()?;
        }
        let (cells, allow_writes, bearings) = (Vec::new(), terms.allow_writes, Bearings::default());
        let mut plan =
            Self { experiment, variants, cells, pgbench, allow_writes, is_apart, bearings };
        plan.check_remote()?;
        plan.bearings = terms.bearings.map_or_else(|| Bearings::take(&plan, memory_limit), Ok)?;
        plan.cells = self::cells(&plan)?;
        Ok(plan)
    }

    pub fn has_commands(&self) -> bool {
        has_commands(&self.experiment)
    }

    /// For each variant.
    pub fn boots(&self) -> u32 {
        self.experiment.boots.unwrap_or(DEFAULT_BOOTS)
    }

    pub fn installations(&self) -> impl Iterator<Item = &Installation> {
        self.variants.iter().filter_map(Planned::installation)
    }

    pub fn has_remote(&self) -> bool {
        self.installations().count() < self.variants.len()
    }

    pub fn cells_of(&self, measure: Measure) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.measure == measure)
    }

    pub fn calls_extension(&self) -> bool {
        self.experiment.workloads.iter().any(Workload::calls_extension)
    }

    pub fn probes_jit(&self) -> bool {
        self.experiment.workloads.iter().any(Workload::probes_jit)
    }

    /// The extension's JIT probe would undo a variant's JIT settings, and compare like with like.
    pub fn overrides_jit_probe(&self, workload: &Workload) -> bool {
        let sets = |variant: &Planned| {
            JIT_SETTINGS.iter().any(|(name, _)| variant.settings.contains_key(*name))
        };
        workload.probes_jit() && self.variants.iter().any(sets)
    }

    pub fn gathers_causes(&self, variant: &Planned) -> bool {
        variant.spec.causes.unwrap_or(self.experiment.causes)
    }

    /// How long a transaction in flight may take to end.
    pub fn patience(&self) -> Duration {
        let timeouts = self.experiment.workloads.iter().flat_map(|workload| workload.timeout);
        timeouts
            .map(|timeout| timeout.0)
            .fold(self.experiment.budget.0.max(Duration::from_secs(60)), Duration::max)
    }

    pub fn workload(&self, cell: &Cell) -> &Workload {
        &self.experiment.workloads[cell.workload_index]
    }

    pub fn compares(&self) -> bool {
        self.variants.len() > 1
    }

    /// Whether a round has a run of each of several variants.
    pub fn pairs(&self) -> bool {
        self.compares() && !self.is_apart
    }

    pub fn round_limit(&self) -> Option<u32> {
        self.experiment.rounds.or((!self.pairs()).then_some(LONE_VARIANT_ROUNDS))
    }

    /// The fewest rounds that can decide a cell.
    pub fn least_rounds(&self) -> u32 {
        let cells = self.cells_of(Measure::Throughput).count();
        let comparisons = (cells * (self.variants.len() - 1)).max(1);
        let alpha = (1.0 - self.experiment.confidence.share()) / comparisons as f64;
        benchprobe_stats::sequence::least_rounds(alpha) as u32
    }

    pub fn most_clients(&self) -> u32 {
        self.cells.iter().map(|cell| cell.clients).max().unwrap_or(1)
    }
}

fn has_commands(experiment: &Experiment) -> bool {
    experiment.variants.iter().any(|variant| variant.start.is_some() || variant.stop.is_some())
}

impl Bearings {
    fn take(plan: &Plan, memory_limit: Option<Size>) -> Result<Self> {
        let experiment = &plan.experiment;
        let (mut scales, mut memories) = (IndexMap::new(), None);
        for scale in experiment.workloads.iter().flat_map(|workload| &workload.scale.0) {
            if let &Scale::Fitting(fit) = scale {
                let known = memories
                    .take()
                    .map_or_else(|| Memories::of(experiment, &plan.variants, memory_limit), Ok)?;
                scales.insert(fit.to_string(), memories.insert(known).scale(fit)?);
            }
        }
        let cores = placement::cores().len() as u32;
        let threads = experiment.cores.unwrap_or(if plan.pairs() {
            placement::working_cores()
        } else {
            cores
        });
        Ok(Self { cores, threads, scales, memory_limit })
    }
}

fn cells(plan: &Plan) -> Result<Vec<Cell>> {
    let experiment = &plan.experiment;
    let workloads = &experiment.workloads;
    if workloads.is_empty() {
        refuse!("there is nothing to run; add a [[workload]] to the file, or give --script");
    }
    let Bearings { cores, threads, ref scales, .. } = plan.bearings;
    let scale_of = |fit: Fit| {
        scales.get(&fit.to_string()).cloned().unwrap_or(Err("it was not planned".into()))
    };
    let mut cells: Vec<Cell> = Vec::new();
    let all = workloads
        .iter()
        .enumerate()
        .flat_map(|(index, w)| w.cells(index, cores, threads, &scale_of));
    for (seen, cell) in all.enumerate() {
        let alike = |c: &&Cell| {
            Cell { number: 0, workload_index: cell.workload_index, ..(*c).clone() } == cell
        };
        match cells.iter().find(alike) {
            _ if seen == MAX_CELLS => {
                refuse!("there are more than {MAX_CELLS} cells; shorten the lists")
            }
            // "1x" and 2 are the same on two cores.
            Some(twin) if twin.workload_index == cell.workload_index => {}
            Some(_) => {
                refuse!("two workloads are named \"{}\"; give each its own name", cell.workload)
            }
            None => cells.push(Cell { number: cells.len() + 1, ..cell }),
        }
    }
    workloads.iter().try_for_each(|w| checks::names("workload", [w.name.as_str()].into_iter()))?;
    Ok(cells)
}

/// A variant without a name is called after its version, or after what the flags changed.
fn name_variants(variants: &mut [Variant], sites: &[Site]) -> Result<()> {
    checks::names(
        "variant",
        variants
            .iter()
            .filter(|v| !v.name.is_empty() && v.tags.is_empty() && !v.needs_server_in_name)
            .map(|v| v.name.as_str()),
    )?;
    let one_server =
        variants.iter().all(|other| (&other.pg, &other.dsn) == (&variants[0].pg, &variants[0].dsn));
    let mut taken: Vec<String> = Vec::new();
    for (variant, site) in variants.iter_mut().zip(sites) {
        let mut words = std::mem::take(&mut variant.tags);
        let unnamed = variant.name.is_empty();
        if !unnamed {
            words.insert(0, variant.name.clone());
        }
        if words.is_empty() || (!one_server && (unnamed || variant.needs_server_in_name)) {
            words.insert(0, site.label());
        }
        let name = crate::sys::secret::redact(&words.join(" "));
        let twins = taken.iter().filter(|other| **other == name).count();
        variant.name = if twins == 0 { name.clone() } else { format!("{name}#{}", twins + 1) };
        taken.push(name);
    }
    Ok(())
}

fn settings(experiment: &Experiment, variant: &Variant) -> Result<IndexMap<String, String>> {
    let mut settings = IndexMap::new();
    for (name, value) in experiment.settings.0.iter().chain(&variant.settings.0) {
        let name = name.to_lowercase();
        if !name.split('.').all(checks::is_word) {
            refuse!("\"{name}\" is not the name of a setting; check its spelling");
        } else if cluster::RESERVED_SETTINGS.contains(&name.as_str()) {
            refuse!("{name} cannot be set: it keeps the throwaway cluster private; remove it");
        }
        settings.insert(name, value.clone());
    }
    Ok(settings)
}

/// The newest, which can talk to all the others.
fn pgbench(experiment: &Experiment, variants: &[Planned]) -> Result<PathBuf> {
    let mut installations: Vec<_> =
        variants.iter().filter_map(Planned::installation).cloned().collect();
    installations.sort_by_key(|build| {
        std::cmp::Reverse((build.major, build.version.len(), build.version.clone()))
    });
    let found = match &experiment.pgbench {
        Some(path) => which::which(path).ok(),
        None => {
            let bundled = installations
                .into_iter()
                .chain(Installation::all())
                .map(|build| build.program("pgbench"));
            bundled.chain(["pgbench".into()]).find_map(|path| which::which(path).ok())
        }
    };
    match found {
        Some(path) => Ok(std::path::absolute(path)?),
        None => refuse!("pgbench was not found; install it, or name it with the key pgbench"),
    }
}
