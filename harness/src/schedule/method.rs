//! How a cell is run: sliced or in blocks, on how many cores, and for how long.
//! `docs/method.md` gives the reasons for each rule.

use std::time::Duration;

use benchprobe_host::topology;
use benchprobe_model::experiment::Measure;
use benchprobe_model::record::{CellMethod, Resting};

use super::images::Images;
use super::resting;
use super::turns::{self, obstacle};
use crate::instrument::measured::Measured;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::keywords::Schedule;
use crate::sys::process::placement;

/// Most of a sliced round's noise comes with its new processes and does not average out within it,
/// so many short rounds decide sooner than a few long ones.
const SLICED_DURATION: Duration = Duration::from_millis(400);
const BLOCK_DURATION: Duration = Duration::from_secs(1);
/// Writes have costs that come later: pruning, WAL flushes, checkpoints.
const WRITE_DURATION: Duration = Duration::from_secs(2);
const DEFAULT_WARMUP: Duration = Duration::from_millis(100);
const PILOT_DURATION: Duration = Duration::from_millis(200);
/// At a low fixed rate, a run lasts for this many.
const PACED_TRANSACTIONS: u32 = 50;
/// How much more often wait events are sampled in a run that is not measured.
const DENSER: u32 = 25;
/// Starting a server and its clients, and stopping them.
const RESTART: Duration = Duration::from_millis(200);
const CONNECTION: Duration = Duration::from_millis(5);
/// The share of the pinned cores from which a server's helpers need cores of their own. With
/// asynchronous commits the WAL writer alone takes nearly a tenth, and free cores cost precision.
const BUSY_HELPERS: f64 = 0.03;
const BUSY_HELPERS_OF_WRITES: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To choose the method. Its figures are discarded.
    Pilot,
    /// To count towards a verdict, so it is watched only lightly.
    Measure,
    /// To see where the time goes, with instruments that cost a few percent.
    Explain,
}

#[derive(Clone, Debug)]
pub struct Method {
    pub sliced: bool,
    pub slice: Duration,
    pub resting: Resting,
    /// What its transactions need, where only the clients rest.
    least_turn: Duration,
    /// How many times longer a timer must be, since it runs on while its variant is frozen.
    stretch: u32,
    pub purpose: Purpose,
    /// Why, where the harness chose.
    pub reason: Option<&'static str>,
    /// `None` leaves the processes free to use every core.
    pub cores: Option<u32>,
    /// The tightest CPU quota that is known, in cores.
    quota: Option<f64>,
    pub warmup: Duration,
    pub duration: Duration,
    /// The mean time between samples of wait events.
    pub sampling: Duration,
    /// What a run takes beyond its warm-up and duration.
    overhead: Duration,
}

/// Where the variants differ in their checkpoints: the WAL that two take in the most eager one.
fn wal_between_checkpoints(plan: &Plan) -> Option<f64> {
    let of_checkpoints = |variant: &Variant| {
        let mut settings: Vec<_> = variant.settings.clone().into_iter().collect();
        settings.retain(|(name, _)| name.starts_with("checkpoint_") || name.ends_with("_wal_size"));
        settings.sort();
        settings
    };

    let differ = plan
        .variants
        .iter()
        .any(|variant| of_checkpoints(variant) != of_checkpoints(&plan.variants[0]));
    plan.variants
        .iter()
        .map(Variant::max_wal_bytes)
        .min()
        .filter(|_| differ)
        .map(|bytes| bytes as f64)
}

/// The warm-up after which full-page images no longer favour a variant, unless the longest that is
/// `affordable` would not do, or a checkpoint would bring them back first.
fn settling(plan: &Plan, pilots: &[&Measured], affordable: Duration) -> Option<Duration> {
    let is_fresh = !plan.has_remote() && wal_between_checkpoints(plan).is_none();
    let wal = plan.variants.iter().map(Variant::max_wal_bytes).min()? as f64;
    let images = Images::unlike(pilots).filter(|images| is_fresh && images.bytes < wal / 2.0)?;
    (!images.outlast(affordable)).then(|| images.settling().min(affordable))
}

impl Method {
    /// The method before anything is known of the workload's behaviour.
    pub fn planned(plan: &Plan, cell: &Cell) -> Self {
        let workload = &cell.workload;
        let may_slice = plan.pairs() && plan.experiment.schedule != Schedule::Blocks;
        let reason = obstacle(plan, cell).filter(|_| may_slice);
        let sliced = may_slice && reason.is_none();
        let crowd = Duration::from_millis(cell.clients.into());
        let usual = match cell.rate {
            Some(rate) => WRITE_DURATION.max(Duration::from_secs(1) * PACED_TRANSACTIONS / rate),
            None if sliced => SLICED_DURATION,
            None if plan.is_apart => WRITE_DURATION,
            None => BLOCK_DURATION,
        };
        Self {
            sliced,
            slice: plan.experiment.slice.0,
            resting: if sliced && plan.has_remote() { Resting::Paused } else { Resting::Frozen },
            least_turn: Duration::ZERO,
            stretch: 2 * plan.variants.len() as u32,
            purpose: Purpose::Measure,
            reason,
            cores: plan.experiment.cores.or((sliced && !plan.has_remote())
                .then(|| cell.clients.min(placement::working_cores()))),
            quota: placement::quota(),
            warmup: workload.warmup.unwrap_or(DEFAULT_WARMUP + crowd),
            duration: workload.duration().unwrap_or(usual.max(2 * crowd)),
            sampling: Duration::from_millis(250) + 5 * crowd,
            overhead: RESTART + CONNECTION * cell.clients,
        }
    }

    /// The discarded warm-up that shows how the workload behaves, where that matters.
    pub fn pilot(&self, plan: &Plan, cell: &Cell) -> Option<Self> {
        let workload = &cell.workload;
        let is_fixed = workload.iterations().is_some()
            || cell.rate.is_some()
            || (!self.sliced && workload.duration().is_some() && workload.warmup.is_some());
        (plan.pairs() && !is_fixed).then(|| Self {
            sliced: false,
            purpose: Purpose::Pilot,
            warmup: self.warmup.min(PILOT_DURATION / 4),
            // Long enough to see past the first full-page images, where the rate of WAL matters.
            duration: if wal_between_checkpoints(plan).is_some() {
                WRITE_DURATION
            } else {
                PILOT_DURATION
            },
            sampling: self.sampling / DENSER,
            ..self.clone()
        })
    }

    pub fn explaining(&self) -> Self {
        Self {
            purpose: Purpose::Explain,
            // Variants on one server would count each other's work.
            sliced: self.sliced && !self.rests_clients(),
            resting: Resting::Frozen,
            duration: self.duration.max(BLOCK_DURATION),
            sampling: self.sampling / DENSER,
            ..self.clone()
        }
    }

    /// The method in the light of each variant's pilot.
    pub fn informed(mut self, plan: &Plan, cell: &Cell, pilots: &[&Measured]) -> Self {
        let workload = &cell.workload;
        let any = |test: &dyn Fn(&Measured) -> bool| pilots.iter().any(|pilot| test(pilot));
        let cores = f64::from(self.cores_used().min(cell.clients));
        if any(&|pilot| pilot.wait_share("Worker") > 0.0 || self.has_busy_helpers(pilot)) {
            self.cores = plan.experiment.cores;
        }
        // A variant's wrapper may put its server under a quota of its own.
        let quotas = pilots.iter().filter_map(|pilot| pilot.shared.quota).chain(self.quota);
        self.quota = quotas.reduce(f64::min).filter(|&q| q < placement::cores().len() as f64);
        if self.rests_clients() {
            let chosen = resting::choose(plan, cell, pilots);
            (self.sliced, self.reason) = (chosen.is_ok(), chosen.err());
            (self.resting, self.least_turn) = chosen.unwrap_or_default();
            self.slice = self.slice.max(self.least_turn);
        } else if self.sliced && plan.experiment.schedule == Schedule::Auto {
            self.reason = match self.quota.is_some_and(|quota| self.exceeds(quota)) {
                true => Some(turns::QUOTA_REASON),
                false => turns::obstacle_in(pilots, cores),
            };
            self.sliced = self.reason.is_none();
        }
        if !self.sliced {
            self.cores = plan.experiment.cores;
        } else if self.cores.is_none() {
            // Slices were asked for, and are fair only on cores that the quota pays for.
            self.cores = self.quota.map(|quota| (quota as u32).max(1));
        }
        // A run holds some transactions of each client, as far as the budget allows.
        let slowest = pilots.iter().map(|pilot| pilot.typical).max().unwrap_or_default();
        let shares = (plan.cells_of(Measure::Throughput).count() + 1) * plan.variants.len();
        let affordable = plan.experiment.budget.0 / (plan.least_rounds() * shares as u32);
        if workload.duration().is_none() {
            let least = match any(&|pilot| pilot.figures.metrics.wrote_rows == Some(true)) {
                true => {
                    let wal_rate = |p: &&Measured| p.wal_bytes * p.figures.tps;
                    let rate = pilots.iter().map(wal_rate).fold(1.0, f64::max);
                    let spanning = wal_between_checkpoints(plan).map_or(0.0, |bytes| bytes / rate);
                    WRITE_DURATION
                        .max(Duration::from_secs_f64(spanning.min(affordable.as_secs_f64())))
                }
                false if self.sliced => SLICED_DURATION,
                false => BLOCK_DURATION,
            };
            self.duration = self.duration.max(least.max(10 * slowest).min(affordable));
        }
        if workload.warmup.is_none() {
            let settling = settling(plan, pilots, affordable).unwrap_or_default();
            self.warmup = self.warmup.max((2 * slowest).min(affordable)).max(settling);
        }
        self
    }

    /// Whether a run kept the server's helpers so busy that sharing the pinned cores matters.
    pub fn has_busy_helpers(&self, run: &Measured) -> bool {
        let writes = run.figures.metrics.wrote_rows == Some(true);
        let share = if writes { BUSY_HELPERS_OF_WRITES } else { BUSY_HELPERS };
        self.cores.is_some_and(|cores| run.shared.helper_cores > share * f64::from(cores))
    }

    /// Whether a variant could take more CPU time than a quota of so many cores gives.
    pub fn exceeds(&self, quota: f64) -> bool {
        placement::cpus(self.cores).len() as f64 > quota
    }

    pub fn chosen(&self) -> CellMethod {
        let (warmup_seconds, seconds) = (self.warmup.as_secs_f64(), self.duration.as_secs_f64());
        let Self { sliced, cores, quota, resting, .. } = *self;
        let least_turn_seconds = self.least_turn.as_secs_f64();
        let cpus = Some(topology::list(placement::cpus(cores)));
        CellMethod {
            sliced,
            cores,
            cpus,
            quota,
            warmup_seconds,
            seconds,
            resting,
            least_turn_seconds,
        }
    }

    pub fn resumed(self, chosen: &CellMethod) -> Self {
        let [warmup, duration, least_turn] =
            [chosen.warmup_seconds, chosen.seconds, chosen.least_turn_seconds]
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default());
        let (slice, resting) = (self.slice.max(least_turn), chosen.resting);
        Self {
            sliced: chosen.sliced,
            cores: chosen.cores,
            warmup,
            duration,
            slice,
            resting,
            least_turn,
            ..self
        }
    }

    /// Whether it takes turns beside a server that cannot be frozen.
    pub fn rests_clients(&self) -> bool {
        self.sliced && self.resting != Resting::Frozen
    }

    /// The server's timeout that gives a statement so much time awake.
    pub fn timeout(&self, awake: Duration) -> Duration {
        if self.sliced && !self.rests_clients() { awake * self.stretch } else { awake }
    }

    pub fn cores_used(&self) -> u32 {
        self.cores.unwrap_or_else(placement::usable_cores)
    }

    /// About how long a round takes.
    pub fn round_time(&self, variants: usize) -> Duration {
        (self.warmup + self.duration + self.overhead) * variants as u32
    }
}
