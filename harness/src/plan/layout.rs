//! What a variant's server must hold, worked out from the plan alone.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use super::Plan;
use super::cell::{Cell, most_clients};
use super::sharing;
use super::variant::Variant;
use crate::spec::dataset::Dataset;
use crate::spec::source::Source;
use crate::spec::units::Size;
use crate::spec::workload::Workload;
use crate::sys::error::refuse;

pub const DATABASE: &str = "bench";
pub const MAX_CONNECTIONS: &str = "max_connections";
/// For the monitor, and for backends that have not quite gone.
const SPARE_CONNECTIONS: u32 = 10;
/// More data than this takes longer to copy than a round takes to run.
const MOST_RESTORED_BYTES: u64 = 400 << 20;
const EMPTY_CLUSTER_BYTES: u64 = 64 << 20;

/// All that a target is told about the plan.
#[derive(Clone)]
pub struct Layout<'plan> {
    pub variant: &'plan Variant,
    pub cells: &'plan [Cell],
    /// Never empty. Cells without a dataset use the first.
    pub slots: Vec<Slot>,
    /// The files that set it up, in order, each once.
    pub setups: Vec<&'plan Source>,
    pub initdb: Vec<String>,
    pub pgbench: &'plan Path,
    pub seed: Option<u32>,
    pub memory_limit: Option<Size>,
    /// Every variant, this one included.
    pub peers: &'plan [Variant],
    /// Whether what setup files load is counted. That reads the tables, so all variants do it or none.
    pub takes_census: bool,
}

/// A dataset, which has a throwaway cluster or a schema of its own.
#[derive(Clone, Copy)]
pub struct Slot {
    pub dataset: Option<Dataset>,
    /// Whether a cell may write to it.
    pub is_written: bool,
}

impl Slot {
    /// Whether a throwaway cluster keeps a copy, to undo what a round has written.
    pub fn is_restored(self) -> bool {
        // The user's own writes may work only once, as an INSERT with its key does.
        let is_worth_it =
            |data: Dataset| data.given().is_some() || data.bytes() <= MOST_RESTORED_BYTES;
        self.is_written && self.dataset.is_none_or(is_worth_it)
    }
}

impl<'plan> Layout<'plan> {
    pub fn of(plan: &'plan Plan, variant: &'plan Variant) -> Self {
        let mut datasets =
            distinct(plan.cells.iter().map(|cell| cell.dataset).filter(Option::is_some));
        datasets.extend(datasets.is_empty().then_some(None));
        let mut layout = Self {
            variant,
            cells: &plan.cells,
            slots: datasets
                .into_iter()
                .map(|dataset| Slot { dataset, is_written: false })
                .collect(),
            setups: variant.setups.iter().map(|setup| &setup.source).collect(),
            initdb: initdb_options(plan, variant),
            pgbench: &plan.tools.pgbench,
            seed: plan.experiment.seed,
            memory_limit: plan.capacity.memory_limit,
            peers: &plan.variants,
            takes_census: sharing::has_separate_loads(&plan.variants),
        };
        for cell in plan.cells.iter().filter(|cell| cell.workload.may_write_rows()) {
            let slot = layout.slot_of(cell);
            layout.slots[slot].is_written = true;
        }
        layout
    }

    pub fn slot_of(&self, cell: &Cell) -> usize {
        self.slots.iter().position(|slot| slot.dataset == cell.dataset).unwrap_or(0)
    }

    pub fn any_workload(&self, holds: impl Fn(&Workload) -> bool) -> bool {
        self.cells.iter().any(|cell| holds(&cell.workload))
    }

    /// About how much disk a variant takes for these slots, without what setup files and scripts add.
    pub fn disk_bytes(&self, variant: &Variant) -> u64 {
        let each = self.slots.iter().map(|slot| {
            let data = slot.dataset.map_or(0, Dataset::bytes);
            match variant.installation() {
                None => data,
                Some(_) if slot.is_restored() => 2 * (data + EMPTY_CLUSTER_BYTES),
                // Nothing takes its WAL away.
                Some(_) if slot.is_written => data + variant.max_wal_bytes(),
                Some(_) => data + EMPTY_CLUSTER_BYTES,
            }
        });
        each.sum()
    }

    /// A throwaway cluster's settings: the variant's, and those that the harness has to add.
    pub fn settings(&self) -> Result<IndexMap<String, String>> {
        let mut settings = self.variant.settings.clone();
        let enough = (most_clients(self.cells) + SPARE_CONNECTIONS).max(100).to_string();
        self.check_connections(settings.entry(MAX_CONNECTIONS.into()).or_insert(enough))?;
        Ok(settings)
    }

    /// The variant's settings under which a dataset is loaded. A dump's extensions may need their modules.
    pub fn loading_settings(&self, dataset: Dataset) -> Vec<(String, String)> {
        let mut settings = self.variant.shaping_settings();
        let modules = self.variant.settings.get_key_value("shared_preload_libraries");
        let modules = modules.filter(|_| dataset.given().is_some());
        settings.extend(modules.map(|(name, value)| (name.clone(), value.clone())));
        settings
    }

    pub fn check_connections(&self, connections: &str) -> Result<()> {
        let clients = most_clients(self.cells);
        if connections.parse::<u32>().is_ok_and(|connections| connections < clients + 2) {
            refuse!(
                "max_connections = {connections} is too few for {clients} clients; leave it out to have it sized"
            );
        }
        Ok(())
    }
}

fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in all {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn initdb_options(plan: &Plan, variant: &Variant) -> Vec<String> {
    let mut options = variant.spec.initdb.clone();
    // 18 turns checksums on, which would pass for a cost of the new version.
    let is_new = variant.installation().is_some_and(|build| build.major >= 18);
    let chosen = options.iter().any(|option| option == "-k" || option.ends_with("data-checksums"));
    if is_new && !chosen && plan.installations().any(|other| other.major < 18) {
        options.push("--no-data-checksums".into());
    }
    options
}
