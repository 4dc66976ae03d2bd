//! A variant's setup files, each with the variables that it is given.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use indexmap::IndexMap;

use crate::spec::dataset::Dataset;
use crate::spec::file;
use crate::spec::reach::Reach;
use crate::spec::source::Source;
use crate::spec::workload::Workload;
use crate::sys::error::refuse;

const SCALE: &str = "scale";

/// How far a cluster has been loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Dataset,
    /// The workloads' setup files.
    Common,
    /// The variant's setup file.
    Own,
}

/// A copy of a cluster that a variant is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inheritance {
    /// The position of the variant that loads it.
    pub from: usize,
    pub stage: Stage,
}

#[derive(Clone)]
pub struct Setup {
    pub source: Source,
    pub stage: Stage,
    pub reach: Rc<Reach>,
    /// Only those that it reads.
    pub variables: BTreeMap<String, String>,
}

impl Setup {
    /// Its variables with `:scale`, as psql's options. Without pgbench's tables that is 1, as it is
    /// in a script.
    pub fn options(&self, dataset: Option<Dataset>) -> Vec<String> {
        let scale = if let Some(Dataset::Pgbench { scale, .. }) = dataset { scale } else { 1 };
        let scale = self.reach.reads_variable(SCALE).then(|| format!("--set={SCALE}={scale}"));
        let given = self.variables.iter().map(|(name, value)| format!("--set={name}={value}"));
        scale.into_iter().chain(given).collect()
    }

    /// Whether it asks if a variable has a value, and is given one.
    pub fn tests_a_given_variable(&self) -> bool {
        self.reach.tested.iter().any(|name| name == SCALE || self.variables.contains_key(name))
    }

    /// All that decides what it is asked to load.
    pub fn input(&self) -> (&std::path::Path, &BTreeMap<String, String>) {
        (&self.source.path, &self.variables)
    }
}

/// The files that set a variant up, in order, each once. `known` has those of earlier variants,
/// which need not be read again.
pub fn all(
    workloads: &[Rc<Workload>],
    variant: &file::Variant,
    known: &[&Setup],
) -> Result<Vec<Setup>> {
    let common = workloads.iter().flat_map(|w| &w.setup).map(|source| (source, Stage::Common));
    let mut setups = Vec::<Setup>::new();
    // A throwaway cluster is the variant's alone, so what it applies there can stay.
    let own = variant.setup.iter().chain(variant.apply.iter().filter(|_| variant.dsn.is_none()));
    for (source, stage) in common.chain(own.map(|source| (source, Stage::Own))) {
        if setups.iter().all(|setup| setup.source != *source) {
            let earlier = known.iter().find(|setup| setup.source == *source);
            let reach = earlier.map_or_else(|| Reach::of(source).into(), |s| s.reach.clone());
            let variables = variables(source, &reach, workloads, variant)?;
            setups.push(Setup { source: source.clone(), stage, reach, variables });
        }
    }
    Ok(setups)
}

/// The variant's value comes first, then that of the file's own workloads, and then any other's.
fn variables(
    source: &Source,
    reach: &Reach,
    workloads: &[Rc<Workload>],
    variant: &file::Variant,
) -> Result<BTreeMap<String, String>> {
    let (own, others): (Vec<_>, Vec<_>) =
        workloads.iter().partition(|workload| workload.setup.as_ref() == Some(source));
    let mut found = BTreeMap::from_iter(variant.variables.0.clone());
    for group in [own, others] {
        let mut offered = IndexMap::new();
        for (name, value) in group.iter().flat_map(|workload| &workload.variables.0) {
            let first = offered.entry(name.clone()).or_insert(value.clone());
            if first != value && !found.contains_key(name) && reach.names_variable(name) {
                refuse!(
                    "{} runs once for all workloads, but they give its :{name} two values; give each workload a setup file and tables of its own, or make the values variants",
                    source.path.display()
                );
            }
        }
        for (name, value) in offered {
            found.entry(name).or_insert(value);
        }
    }
    found.retain(|name, _| reach.reads_variable(name));
    Ok(found)
}
