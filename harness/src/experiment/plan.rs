//! An experiment with everything read, checked and filled in.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;

use super::file::{Experiment, Measure, Variant, Workload};
use super::units::{Scale, Size};
use super::workload::{Cell, JIT_SETTINGS};
use crate::dataset::fit::Memories;
use crate::error::refuse;
use crate::load::sysbench;
use crate::process::cgroup::MemoryLimit;
use crate::process::placement;
use crate::server::cluster;
use crate::server::connection::Endpoint;
use crate::server::installation::Installation;

pub const MAX_VARIANTS: usize = 32;
const MAX_CELLS: usize = 1000;
const MAX_NAME_CHARS: usize = 200;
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
    /// The experiment's, if it can be had for every variant.
    pub memory_limit: Option<Size>,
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
    pub fn new(mut experiment: Experiment, allow_writes: bool) -> Result<Self> {
        check_method(&experiment)?;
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
        let memory_limit =
            experiment.memory_limit.filter(|_| are_all_owned && MemoryLimit::is_available());
        let mut variants = Vec::new();
        for (spec, site) in experiment.variants.iter().zip(sites) {
            let mut settings = settings(&experiment, spec)?;
            if let Some(limit) = memory_limit {
                settings
                    .entry("shared_buffers".into())
                    .or_insert(format!("{}kB", limit.0 / 4 / 1024));
            }
            variants.push(Planned { spec: spec.clone(), site, settings, is_control: false });
        }
        if experiment.control {
            let spec = Variant { name: CONTROL.into(), ..variants[0].spec.clone() };
            variants.push(Planned { spec, is_control: true, ..variants[0].clone() });
        }
        check_names("variant", variants.iter().map(|variant| variant.spec.name.as_str()))?;
        check_names("experiment", [experiment.name.as_str()].into_iter())?;
        check_variables(&experiment)?;

        let pgbench = pgbench(&experiment, &variants)?;
        experiment.pgbench = Some(pgbench.clone());
        if experiment.workloads.iter().any(|workload| workload.sysbench.is_some()) {
            sysbench::program()?;
        }
        let mut plan =
            Self { experiment, variants, cells: Vec::new(), pgbench, allow_writes, memory_limit };
        plan.check_remote()?;
        plan.cells = cells(&plan)?;
        Ok(plan)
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

    pub fn round_limit(&self) -> Option<u32> {
        self.experiment.rounds.or((!self.compares()).then_some(LONE_VARIANT_ROUNDS))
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

fn check_method(experiment: &Experiment) -> Result<()> {
    let cores = placement::cores().len();
    if experiment.budget.0.is_zero() || experiment.rounds == Some(0) {
        refuse!("the budget and the rounds must be above zero");
    } else if experiment.confidence.0 < 50.0 {
        refuse!("the confidence is {}; give 50% or more, such as 95%", experiment.confidence);
    } else if !(5..=1000).contains(&experiment.slice.0.as_millis()) {
        refuse!("the slice is {}; give 5ms to 1s", experiment.slice);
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

fn cells(plan: &Plan) -> Result<Vec<Cell>> {
    let experiment = &plan.experiment;
    let workloads = &experiment.workloads;
    if workloads.is_empty() {
        refuse!("there is nothing to run; add a [[workload]] to the file, or give --script");
    }
    let cores = placement::cores().len() as u32;
    let compares = experiment.variants.len() > 1 || experiment.control;
    let threads =
        experiment.cores.unwrap_or(if compares { placement::working_cores() } else { cores });
    let mut cells: Vec<Cell> = Vec::new();
    let (mut scales, mut memories) = (IndexMap::new(), None);
    for scale in workloads.iter().flat_map(|workload| &workload.scale.0) {
        if let &Scale::Fitting(fit) = scale {
            let known = memories
                .take()
                .map_or_else(|| Memories::of(experiment, &plan.variants, plan.memory_limit), Ok)?;
            scales.insert(fit as usize, memories.insert(known).scale(fit)?);
        }
    }
    let scale_of = |fit| scales[&(fit as usize)].clone();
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
    workloads.iter().try_for_each(|w| check_names("workload", [w.name.as_str()].into_iter()))?;
    Ok(cells)
}

/// A variant without a name is called after its version, or after what the flags changed.
fn name_variants(variants: &mut [Variant], sites: &[Site]) -> Result<()> {
    check_names(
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
        let name = crate::secret::redact(&words.join(" "));
        let twins = taken.iter().filter(|other| **other == name).count();
        variant.name = if twins == 0 { name.clone() } else { format!("{name}#{}", twins + 1) };
        taken.push(name);
    }
    Ok(())
}

fn check_names<'a>(kind: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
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

fn is_word(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn check_variables(experiment: &Experiment) -> Result<()> {
    let of_workloads = experiment.workloads.iter().flat_map(|w| &w.variables.0);
    for (name, value) in experiment.variants.iter().flat_map(|v| &v.variables.0).chain(of_workloads)
    {
        if !is_word(name) || value.is_empty() {
            refuse!("variable \"{name}\" needs a name of letters, digits and _, and a value");
        }
        // Else a misspelt name would compare two equal things, and call them equivalent.
        if !experiment.workloads.iter().any(|workload| workload.reads_variable(name)) {
            refuse!(
                "no script uses the variable :{name}, or it is \\set before it is used; check its spelling"
            );
        }
    }
    Ok(())
}

fn settings(experiment: &Experiment, variant: &Variant) -> Result<IndexMap<String, String>> {
    let mut settings = IndexMap::new();
    for (name, value) in experiment.settings.0.iter().chain(&variant.settings.0) {
        let name = name.to_lowercase();
        if !name.split('.').all(is_word) {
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
