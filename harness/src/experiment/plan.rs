//! An experiment with everything read, checked and filled in.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use super::file::{Experiment, Measure, Variant, Workload};
use super::workload::Cell;
use crate::error::refuse;
use crate::process::placement;
use crate::server::cluster;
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
}

#[derive(Clone)]
pub struct Planned {
    pub spec: Variant,
    pub installation: Installation,
    /// The experiment's and its own, with names in lower case.
    pub settings: IndexMap<String, String>,
    pub is_control: bool,
}

impl Plan {
    pub fn new(mut experiment: Experiment) -> Result<Self> {
        check_method(&experiment)?;
        experiment.sources().try_for_each(|source| source.load())?;
        experiment.workloads.iter_mut().try_for_each(Workload::resolve)?;
        experiment.seed.get_or_insert_with(|| fastrand::u32(..));
        let cells = cells(&experiment)?;

        let installations = experiment.variants.iter_mut().map(|variant| {
            let installation = Installation::find(variant.pg.as_deref())?;
            variant.pg = Some(installation.bindir.clone());
            Ok(installation)
        });
        let installations = installations.collect::<Result<Vec<_>>>()?;
        name_variants(&mut experiment.variants, &installations)?;
        let mut variants = Vec::new();
        for (spec, installation) in experiment.variants.iter().zip(installations) {
            let settings = settings(&experiment, spec)?;
            variants.push(Planned {
                spec: spec.clone(),
                installation,
                settings,
                is_control: false,
            });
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
        Ok(Self { experiment, variants, cells, pgbench })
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
        let cells = self.cells.iter().filter(|cell| cell.measure == Measure::Throughput).count();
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
    }
    Ok(())
}

fn cells(experiment: &Experiment) -> Result<Vec<Cell>> {
    let workloads = &experiment.workloads;
    if workloads.is_empty() {
        refuse!("there is nothing to run; add a [[workload]] to the file, or give --script");
    }
    let cores = placement::cores().len() as u32;
    let compares = experiment.variants.len() > 1 || experiment.control;
    let threads =
        experiment.cores.unwrap_or(if compares { placement::working_cores() } else { cores });
    let mut cells: Vec<Cell> = Vec::new();
    let all = workloads.iter().enumerate().flat_map(|(index, w)| w.cells(index, cores, threads));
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
fn name_variants(variants: &mut [Variant], installations: &[Installation]) -> Result<()> {
    check_names(
        "variant",
        variants
            .iter()
            .filter(|v| !v.name.is_empty() && v.tags.is_empty())
            .map(|v| v.name.as_str()),
    )?;
    let one_build = installations.iter().all(|other| other.bindir == installations[0].bindir);
    let mut taken: Vec<String> = Vec::new();
    for (variant, installation) in variants.iter_mut().zip(installations) {
        let mut words = std::mem::take(&mut variant.tags);
        if !variant.name.is_empty() {
            words.insert(0, variant.name.clone());
        } else if words.is_empty() || !one_build {
            words.insert(0, installation.version.clone());
        }
        let name = words.join(" ");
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
        let mut scripts =
            experiment.workloads.iter().filter_map(|workload| workload.script.as_ref());
        if !scripts.any(|script| script.text.contains(&format!(":{name}"))) {
            refuse!("no script uses the variable :{name}; check its spelling");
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
    let mut installations: Vec<_> = variants.iter().map(|variant| &variant.installation).collect();
    installations.sort_by_key(|installation| std::cmp::Reverse(installation.major));
    let found = match &experiment.pgbench {
        Some(path) => which::which(path).ok(),
        None => {
            let bundled = installations.iter().map(|installation| installation.program("pgbench"));
            bundled.chain(["pgbench".into()]).find_map(|path| which::which(path).ok())
        }
    };
    match found {
        Some(path) => Ok(std::path::absolute(path)?),
        None => refuse!("pgbench was not found; install it, or name it with the key pgbench"),
    }
}
