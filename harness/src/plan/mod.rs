//! An experiment with everything read, checked and filled in.

pub mod build;
pub mod capacity;
pub mod cell;
pub mod given;
pub mod guard;
pub mod layout;
mod metrics;
mod programs;
pub mod sameness;
pub mod setup;
pub mod sharing;
pub mod stored;
pub mod trial;
pub mod variant;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use benchprobe_capture::Capture;
use benchprobe_model::defaults;
use benchprobe_model::experiment::Measure;
use benchprobe_model::verdict::Until;
use benchprobe_stats::sequence::MIN_ROUNDS;

use crate::pg::installation::Installation;
use crate::spec::file::Experiment;
use crate::spec::workload::Workload;
use capacity::Capacity;
use cell::Cell;
use variant::Variant;

const LONE_VARIANT_ROUNDS: u32 = 3;

pub struct Plan {
    /// Written out again, this is an experiment file that gives the same plan.
    pub experiment: Experiment,
    /// The experiment's, and then the control if there is one.
    pub variants: Vec<Variant>,
    pub workloads: Vec<Rc<Workload>>,
    pub cells: Vec<Cell>,
    pub tools: Tools,
    /// On servers that the harness does not own. Only a flag can give this, never a file.
    pub allow_writes: bool,
    /// Whether each variant is measured alone, in boots of its own.
    pub is_apart: bool,
    pub capacity: Capacity,
}

/// What makes the load, and where.
pub struct Tools {
    /// The one binary that drives every variant.
    pub pgbench: PathBuf,
    /// Other machines that run pgbench in this one's place.
    pub hosts: Vec<String>,
    pub launcher: Vec<String>,
    pub hosts_pgbench: Option<String>,
}

impl Plan {
    /// For each variant.
    pub fn boots(&self) -> u32 {
        self.experiment.boots.unwrap_or(defaults::BOOTS)
    }

    pub fn installations(&self) -> impl Iterator<Item = &Installation> {
        self.variants.iter().filter_map(Variant::installation)
    }

    /// Its one workload, if that is a log.
    pub fn replay(&self) -> Option<&Capture> {
        self.workloads.first()?.replay()
    }

    pub fn has_remote(&self) -> bool {
        self.installations().count() < self.variants.len()
    }

    pub fn cells_of(&self, measure: Measure) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.workload.measure() == measure)
    }

    /// How long a transaction in flight may take to end.
    pub fn patience(&self) -> Duration {
        let timeouts = self.workloads.iter().flat_map(|workload| workload.timeout);
        timeouts.fold(self.experiment.budget.0.max(Duration::from_secs(60)), Duration::max)
    }

    /// How long a look at one variant that is not timed may wait for its statements.
    pub fn untimed_wait(&self) -> Duration {
        (self.experiment.budget.0 / 20).max(Duration::from_secs(1))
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

    /// The rounds after which a cell can be expected to have an answer, if the machine is quiet.
    pub fn rounds_to_plan_for(&self) -> u32 {
        match self.experiment.until {
            Until::Cleared => MIN_ROUNDS as u32 + 1,
            Until::Decided => self.least_rounds().max(MIN_ROUNDS as u32 + 1),
        }
    }

    /// The fewest rounds that can decide a cell.
    pub fn least_rounds(&self) -> u32 {
        let cells = self.cells_of(Measure::Throughput).count();
        let comparisons = (cells * (self.variants.len() - 1) * (1 + self.metrics().len())).max(1);
        let alpha = (1.0 - self.experiment.confidence.share()) / comparisons as f64;
        benchprobe_stats::sequence::least_rounds(alpha) as u32
    }
}
