//! The logarithms that verdicts rest on: one for each round, boot or imported run.

use std::collections::{BTreeMap, HashMap};

use benchprobe_model::experiment::{Cell, CellId, Experiment, Variant, Visit};
use benchprobe_model::run::StoredRun;

use crate::figures::Figures;

/// Runs that share this are one sample.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Occasion<'e> {
    Round(i32),
    Boot(&'e str),
}

pub struct Sample {
    pub speed: f64,
    /// Transactions for the server's CPU time.
    pub cpu_speed: Option<f64>,
    pub round_seconds: Option<f64>,
}

/// One variant's samples in one cell.
pub type Side<'e> = BTreeMap<Occasion<'e>, Sample>;

pub struct Samples<'e>(BTreeMap<(CellId, &'e str), Side<'e>>);

/// At a fixed rate every variant has the same tps, and the faster one answers sooner.
pub fn pace(cell: &Cell, run: &StoredRun) -> Option<f64> {
    let pace = if cell.axes.rate.is_some() { 1.0 / run.latency_ms? } else { run.tps? };
    (run.is_ok() && pace > 0.0 && pace.is_finite()).then_some(pace)
}

impl<'e> Samples<'e> {
    pub fn of(e: &'e Experiment) -> Self {
        Self::from_runs(&e.cells, &e.runs, &e.visits)
    }

    pub fn from_runs(cells: &[Cell], runs: &'e [StoredRun], visits: &'e [Visit]) -> Self {
        let cells: HashMap<_, _> = cells.iter().map(|cell| (cell.cell, cell)).collect();
        let boots: HashMap<_, _> = visits.iter().map(|v| (v.visit, v.boot.as_str())).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for run in runs {
            let Some(pace) = cells.get(&run.cell).and_then(|cell| pace(cell, run)) else {
                continue;
            };
            let boot = run.visit.and_then(|visit| boots.get(&visit));
            let occasion = boot.map_or(Occasion::Round(run.round), |boot| Occasion::Boot(boot));
            groups
                .entry(((run.cell, run.variant.as_str()), occasion))
                .or_default()
                .push((run, pace));
        }
        let mut sides = BTreeMap::<_, Side>::new();
        for ((side, occasion), runs) in groups {
            let cpu = runs.iter().filter_map(|(run, _)| run.server_cpu_us).filter(|&us| us > 0.0);
            let sample = Sample {
                speed: runs.iter().map(|(_, pace)| pace.ln()).sum::<f64>() / runs.len() as f64,
                cpu_speed: cpu.map(|us| -us.ln()).average(),
                round_seconds: runs.iter().filter_map(|(run, _)| run.round_seconds).average(),
            };
            sides.entry(side).or_default().insert(occasion, sample);
        }
        Self(sides)
    }

    pub fn side(&self, cell: &Cell, variant: &'e Variant) -> &Side<'e> {
        static NONE: Side = Side::new();
        self.0.get(&(cell.cell, variant.name.as_str())).unwrap_or(&NONE)
    }
}

/// The samples that were taken together: the occasion, the baseline's, and the variant's.
pub fn paired<'s, 'e>(
    base: &'s Side<'e>,
    other: &'s Side<'e>,
) -> impl Iterator<Item = (Occasion<'e>, &'s Sample, &'s Sample)> + Clone {
    other.iter().filter_map(|(&occasion, sample)| Some((occasion, base.get(&occasion)?, sample)))
}
