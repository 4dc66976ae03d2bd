//! The logarithms that verdicts rest on: one for each round, layout, boot or imported run.

use std::collections::{BTreeMap, HashMap};

use benchprobe_model::experiment::{Cell, CellId, Earlier, Experiment, Variant};
use benchprobe_model::run::measured;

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
    /// More than one in a boot, or in a layout that has come round again.
    pub runs: usize,
}

/// One variant's samples in one cell.
pub type Side<'e> = BTreeMap<Occasion<'e>, Sample>;

pub struct Samples<'e>(BTreeMap<(CellId, &'e str), Side<'e>>);

/// At a fixed rate every variant has the same tps, and the faster one answers sooner.
fn speed(cell: &Cell, tps: Option<f64>, latency_ms: Option<f64>) -> Option<f64> {
    let pace = if cell.axes.rate.is_some() { 1.0 / latency_ms? } else { tps? };
    Some(pace.ln()).filter(|speed| speed.is_finite())
}

fn by_number(cells: &[Cell]) -> HashMap<CellId, &Cell> {
    cells.iter().map(|cell| (cell.cell, cell)).collect()
}

impl<'e> Samples<'e> {
    pub fn of_earlier(earlier: &'e Earlier) -> Self {
        let (cells, mut sides) = (by_number(&earlier.cells), BTreeMap::<_, Side>::new());
        for run in &earlier.runs {
            if let Some(speed) =
                cells.get(&run.cell).and_then(|cell| speed(cell, run.tps, run.latency_ms))
            {
                let sample = Sample { speed, cpu_speed: None, round_seconds: None, runs: 1 };
                sides
                    .entry((run.cell, run.variant.as_str()))
                    .or_default()
                    .insert(Occasion::Round(run.round), sample);
            }
        }
        Self(sides)
    }

    pub fn of(e: &'e Experiment) -> Self {
        let cells = by_number(&e.cells);
        let boots: HashMap<_, _> = e.visits.iter().map(|v| (v.visit, v.boot.as_str())).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for run in
            e.runs.chunk_by(|a, b| (a.cell, &a.variant) == (b.cell, &b.variant)).flat_map(measured)
        {
            let Some(speed) =
                cells.get(&run.cell).and_then(|cell| speed(cell, run.tps, run.latency_ms))
            else {
                continue;
            };
            let boot = run.visit.and_then(|visit| boots.get(&visit));
            let occasion =
                boot.map_or(Occasion::Round(e.draw_of(run.round)), |boot| Occasion::Boot(boot));
            groups
                .entry(((run.cell, run.variant.as_str()), occasion))
                .or_default()
                .push((run, speed));
        }
        let mut sides = BTreeMap::<_, Side>::new();
        for ((side, occasion), runs) in groups {
            let whole = runs.iter().filter(|(run, _)| !run.is_cut_short());
            let cpu = whole.filter_map(|(run, _)| run.server_cpu_us).filter(|&us| us > 0.0);
            let sample = Sample {
                speed: runs.iter().map(|(_, speed)| speed).sum::<f64>() / runs.len() as f64,
                cpu_speed: cpu.map(|us| -us.ln()).average(),
                round_seconds: runs.iter().filter_map(|(run, _)| run.round_seconds).average(),
                runs: runs.len(),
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
