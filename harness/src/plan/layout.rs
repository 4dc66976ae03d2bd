//! What a variant's server must hold, worked out from the plan alone.

use anyhow::Result;
use indexmap::IndexMap;

use super::{Plan, Planned};
use crate::spec::dataset::Dataset;
use crate::spec::source::Source;
use crate::spec::workload::Cell;
use crate::sys::error::refuse;

pub const DATABASE: &str = "bench";
/// For the monitor, and for backends that have not quite gone.
const SPARE_CONNECTIONS: u32 = 10;
/// More data than this takes longer to copy than a round takes to run.
const MOST_RESTORED_BYTES: u64 = 400 << 20;
const EMPTY_CLUSTER_BYTES: u64 = 64 << 20;

/// Each has a throwaway cluster, or a schema, of its own. Cells without one use the first.
pub fn datasets(plan: &Plan) -> Vec<Option<Dataset>> {
    let mut datasets = Vec::new();
    for dataset in plan.cells.iter().filter_map(|cell| cell.dataset) {
        if !datasets.contains(&Some(dataset)) {
            datasets.push(Some(dataset));
        }
    }
    datasets.extend(datasets.is_empty().then_some(None));
    datasets
}

/// A cell's place among the [`datasets`].
pub fn slot_of(plan: &Plan, cell: &Cell) -> usize {
    datasets(plan).iter().position(|&dataset| dataset == cell.dataset).unwrap_or(0)
}

pub fn is_written(plan: &Plan, slot: usize) -> bool {
    plan.cells
        .iter()
        .any(|cell| plan.workload(cell).may_write_rows() && slot_of(plan, cell) == slot)
}

/// Whether a throwaway cluster keeps a copy, to undo what a round has written.
pub fn is_restored(plan: &Plan, slot: usize) -> bool {
    is_written(plan, slot)
        && datasets(plan)[slot].is_none_or(|data| data.bytes() <= MOST_RESTORED_BYTES)
}

/// About how much disk one variant takes, without what its setup files and scripts add.
pub fn disk_bytes(plan: &Plan, variant: &Planned) -> u64 {
    let each = datasets(plan).into_iter().enumerate().map(|(slot, dataset)| {
        let data = dataset.map_or(0, Dataset::bytes);
        match variant.installation() {
            None => data,
            Some(_) if is_restored(plan, slot) => 2 * (data + EMPTY_CLUSTER_BYTES),
            // Nothing takes its WAL away.
            Some(_) if is_written(plan, slot) => {
                data + variant.bytes_of("max_wal_size", 1 << 20).unwrap_or(1 << 30)
            }
            Some(_) => data + EMPTY_CLUSTER_BYTES,
        }
    });
    each.sum()
}

/// The variant's settings that leave a trace in loaded tables, such as `default_statistics_target`.
pub fn shaping_settings(variant: &Planned) -> Vec<(String, String)> {
    let shapes =
        |name: &str| name.starts_with("default_") && !name.starts_with("default_transaction_");
    let libraries = |name: &str| {
        name.ends_with("_preload_libraries") && variant.settings.keys().any(|name| shapes(name))
    };
    variant
        .settings
        .clone()
        .into_iter()
        .filter(|(name, _)| shapes(name) || libraries(name))
        .collect()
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
