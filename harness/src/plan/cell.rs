//! The cells that the workloads' axes make.

use std::rc::Rc;

use anyhow::Result;
use benchprobe_model::experiment::{CellId, Family};
use benchprobe_model::record::{CellEntry, CellLoad};

use super::capacity::Capacity;
use super::variant::Variant;
use crate::spec::dataset::Dataset;
use crate::spec::keywords::{Fit, Protocol};
use crate::spec::units::{Count, Scale};
use crate::spec::workload::{JIT_SETTINGS, Kind, Workload};
use crate::spec::{checks, file};
use crate::sys::error::refuse;

const MAX_CELLS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Cell {
    pub number: CellId,
    pub workload: Rc<Workload>,
    pub clients: u32,
    pub threads: u32,
    pub protocol: Protocol,
    pub scale: Option<u32>,
    /// What the scale was worked out from.
    pub size: Option<Fit>,
    pub rate: Option<u32>,
    /// Why it is out of reach.
    pub skipped: Option<String>,
    pub dataset: Option<Dataset>,
    /// The extension's JIT probe would undo a variant's JIT settings, and compare like with like.
    pub overrides_jit_probe: bool,
}

impl Cell {
    pub fn title(&self) -> String {
        let size = self.size.map_or(String::new(), |size| format!(" {size}"));
        format!("{}{size}/{}", self.workload.name, self.clients)
    }

    /// As its experiment's first record declares it.
    pub fn entry(&self) -> CellEntry {
        let load = CellLoad {
            clients: self.clients,
            threads: self.threads,
            protocol: self.protocol.to_string(),
            scale: self.scale,
            size: self.size.map(|size| size.to_string()),
            rate: self.rate,
            family: match self.workload.kind {
                Kind::Pgbench { .. } => None,
                Kind::Tpch { .. } => Some(Family::Tpch),
                Kind::Sysbench { .. } => Some(Family::Sysbench),
                Kind::Replay(_) => Some(Family::Replay),
            },
            skipped: self.skipped.clone(),
        };
        let (workload, measure) = (self.workload.name.clone(), self.workload.measure());
        CellEntry { cell: self.number, workload, measure, load: Some(load) }
    }
}

pub fn most_clients(cells: &[Cell]) -> u32 {
    cells.iter().map(|cell| cell.clients).max().unwrap_or(1)
}

/// The cells of each workload, which has its axes in `keys`.
pub fn all(
    keys: &[file::Workload],
    workloads: &[Rc<Workload>],
    variants: &[Variant],
    capacity: &Capacity,
) -> Result<Vec<Cell>> {
    if workloads.is_empty() {
        refuse!("there is nothing to run; add a [[workload]] to the file, or give --script");
    }
    let sets_jit = variants
        .iter()
        .any(|variant| JIT_SETTINGS.iter().any(|(name, _)| variant.settings.contains_key(*name)));
    let all = keys
        .iter()
        .zip(workloads)
        .flat_map(|(keys, workload)| combinations(keys, workload, capacity, sets_jit));
    let (mut cells, mut identities) = (Vec::<Cell>::new(), Vec::new());
    for (seen, cell) in all.enumerate() {
        let identity = (cell.entry(), cell.dataset);
        match identities.iter().position(|known| *known == identity) {
            _ if seen == MAX_CELLS => {
                refuse!("there are more than {MAX_CELLS} cells; shorten the lists")
            }
            // "1x" and 2 are the same on two cores.
            Some(twin) if Rc::ptr_eq(&cells[twin].workload, &cell.workload) => {}
            Some(_) => refuse!(
                "two workloads are named \"{}\"; give each its own name",
                cell.workload.name
            ),
            None => {
                identities.push(identity);
                cells.push(Cell { number: identities.len() as CellId, ..cell });
            }
        }
    }
    workloads.iter().try_for_each(|w| checks::names("workload", [w.name.as_str()].into_iter()))?;
    Ok(cells)
}

/// Every combination of the axes, unnumbered.
fn combinations(
    keys: &file::Workload,
    workload: &Rc<Workload>,
    capacity: &Capacity,
    sets_jit: bool,
) -> impl Iterator<Item = Cell> {
    let count = move |count: Count, clients: u32| match count {
        Count::Exactly(count) => count,
        Count::PerCore(factor) => (factor * capacity.cores).min(Count::LIMIT),
        Count::Clients => clients,
    };
    let outer = keys.scale.each().flat_map(|s| keys.protocol.each().map(move |p| (s, p)));
    let inner = || keys.clients.each().flat_map(|c| keys.threads.each().map(move |t| (c, t)));
    let all = outer.flat_map(move |outer| inner().map(move |inner| (outer, inner)));
    let all = all.flat_map(|axes| keys.rate.each().map(move |rate| (axes, rate)));
    let is_sysbench = workload.is_sysbench();
    all.map(move |(((scale, protocol), (clients, threads)), rate)| {
        let clients = clients.map_or(1, |&clients| count(clients, 1));
        let threads = threads.map_or(capacity.threads, |&threads| count(threads, clients));
        let (size, scale) = match scale {
            None => (None, None),
            Some(&Scale::Exactly(scale)) => (None, Some(Ok(scale))),
            Some(&Scale::Fitting(fit)) => (Some(fit), Some(capacity.scale(fit))),
        };
        let (scale, skipped) =
            scale.transpose().map_or_else(|why| (None, Some(why)), |scale| (scale, None));
        Cell {
            number: 0,

            workload: workload.clone(),
            clients,
            threads: if is_sysbench { clients } else { threads.min(clients) },
            protocol: protocol.copied().unwrap_or(if is_sysbench {
                Protocol::Prepared
            } else {
                Protocol::Simple
            }),
            scale,
            size,
            rate: rate.copied(),

            skipped,
            dataset: workload.dataset(scale),
            overrides_jit_probe: sets_jit && workload.probes_jit(),
        }
    })
}
