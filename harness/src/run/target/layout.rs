//! What a variant's server must hold, worked out from the plan alone.

use anyhow::Result;
use indexmap::IndexMap;

use crate::error::refuse;
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::source::Source;
use crate::experiment::workload::Cell;

/// For the monitor, and for backends that have not quite gone.
const SPARE_CONNECTIONS: u32 = 10;

/// pgbench's tables at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dataset {
    pub scale: u32,
    pub fillfactor: u32,
}

impl Dataset {
    pub fn of(plan: &Plan, cell: &Cell) -> Option<Self> {
        Some(Self { scale: cell.scale?, fillfactor: plan.workload(cell).fillfactor.unwrap_or(100) })
    }

    pub fn pgbench_options(self) -> [String; 4] {
        let Self { scale, fillfactor } = self;
        [
            "--initialize".into(),
            "--quiet".into(),
            format!("--scale={scale}"),
            format!("--fillfactor={fillfactor}"),
        ]
    }
}

/// The databases of a throwaway cluster, one for each dataset.
pub fn databases(plan: &Plan) -> IndexMap<Option<Dataset>, String> {
    let mut databases = IndexMap::new();
    for dataset in plan.cells.iter().filter_map(|cell| Dataset::of(plan, cell)) {
        let name = if databases.is_empty() {
            "bench".into()
        } else {
            format!("bench{}", databases.len() + 1)
        };
        databases.entry(Some(dataset)).or_insert(name);
    }
    if databases.is_empty() {
        databases.insert(None, "bench".into());
    }
    databases
}

pub fn database_of(plan: &Plan, cell: &Cell) -> String {
    let databases = databases(plan);
    databases.get(&Dataset::of(plan, cell)).unwrap_or(&databases[0]).clone()
}

/// The files that set a variant up, in order, each once.
pub fn setups<'a>(plan: &'a Plan, variant: &'a Planned) -> Vec<&'a Source> {
    let mut setups = Vec::new();
    for setup in
        plan.experiment.workloads.iter().map(|w| &w.setup).chain([&variant.spec.setup]).flatten()
    {
        if !setups.contains(&setup) {
            setups.push(setup);
        }
    }
    setups
}

pub fn initdb_options(plan: &Plan, variant: &Planned) -> Vec<String> {
    let mut options = variant.spec.initdb.clone();
    // 18 turns checksums on, which would pass for a cost of the new version.
    let is_new = variant.installation().is_some_and(|build| build.major >= 18);
    let chosen = options.iter().any(|option| option == "-k" || option.ends_with("data-checksums"));
    if is_new && !chosen && plan.installations().any(|other| other.major < 18) {
        options.push("--no-data-checksums".into());
    }
    options
}

/// A throwaway cluster's settings: the variant's, and those that the harness has to add.
pub fn settings(plan: &Plan, variant: &Planned) -> Result<IndexMap<String, String>> {
    let mut settings = variant.settings.clone();
    let clients = plan.most_clients();
    let enough = (clients + SPARE_CONNECTIONS).max(100).to_string();
    let connections = settings.entry("max_connections".into()).or_insert(enough);
    if connections.parse::<u32>().is_ok_and(|connections| connections < clients + 2) {
        refuse!(
            "max_connections = {connections} is too few for {clients} clients; leave it out to have it sized"
        );
    }
    Ok(settings)
}
