//! How a cell is run: sliced or in blocks, and on how many cores.
//! `docs/method.md` gives the reasons for each rule.

use std::time::{Duration, Instant};

use benchprobe_host::topology;
use benchprobe_model::metric::Metric;
use benchprobe_model::record::{CellMethod, Resting};

use super::lengths::{self, Lengths};
use super::resting;
use super::slices::{self, Slices};
use super::turns::{self, obstacle};
use crate::instrument::measured::Measured;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::spec::keywords::Schedule;
use crate::sys::process::placement;

/// How much more often wait events are sampled in a run that is not measured.
const DENSER: u32 = 50;
/// A shorter run has too few samples of its stacks.
const LEAST_PROFILED: Duration = Duration::from_millis(700);
/// Past the end of the budget, transactions in flight still get this long.
const GRACE: Duration = Duration::from_secs(3);
/// The share of the pinned cores from which a server's helpers need cores of their own. With
/// asynchronous commits the WAL writer alone takes nearly a tenth, and free cores cost precision.
const BUSY_HELPERS: f64 = 0.03;
const BUSY_HELPERS_OF_WRITES: f64 = 0.15;
/// What idle helpers spend at each turn on being stopped and woken.
const SIGNALS_TIME: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To choose the method. Its figures are discarded.
    Pilot,
    /// To count towards a verdict, so it is watched only lightly.
    Measure,
    /// To see where the time goes, with instruments that cost a few percent.
    Explain,
    /// To see in which functions, with perf as the only instrument.
    Profile,
}

#[derive(Clone, Debug)]
pub struct Method {
    pub sliced: bool,
    /// The least, unless the experiment has fixed it.
    pub slice: Duration,
    is_slice_fixed: bool,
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
    /// A wrapper such as taskset has the last word on a server's cores.
    is_wrapped: bool,
    pub lengths: Lengths,
    /// Where it has a crowd on throwaway clusters: the longest that they warm up together.
    crowd_warmup: Option<Duration>,
    /// The mean time between samples of wait events.
    pub sampling: Duration,
    /// When the budget ends.
    deadline: Option<Instant>,
    /// Whether the servers go on to another cell.
    pub stays_up: bool,
    pub follows_peak: bool,
}

impl Method {
    /// The method before anything is known of the workload's behaviour.
    pub fn planned(plan: &Plan, cell: &Cell) -> Self {
        let may_slice = plan.pairs() && plan.experiment.schedule != Schedule::Blocks;
        let reason = obstacle(plan, cell).filter(|_| may_slice);
        let sliced = may_slice && reason.is_none();
        let crowd = Duration::from_millis(cell.clients.into());
        Self {
            sliced,
            slice: plan.experiment.slice.map_or(slices::SHORTEST, |slice| slice.0),
            is_slice_fixed: plan.experiment.slice.is_some(),
            resting: if sliced && plan.has_remote() { Resting::Paused } else { Resting::Frozen },
            least_turn: Duration::ZERO,
            stretch: 2 * plan.variants.len() as u32,
            purpose: Purpose::Measure,
            reason,
            cores: plan.experiment.cores.or((sliced && !plan.has_remote())
                .then(|| cell.clients.min(placement::working_cores()))),
            quota: placement::quota(),
            is_wrapped: plan.variants.iter().any(|variant| !variant.spec.wrapper.is_empty()),
            lengths: Lengths::planned(plan, cell, sliced),
            crowd_warmup: lengths::crowd_warmup(plan, cell),
            sampling: Duration::from_millis(250) + 5 * crowd,
            deadline: None,
            stays_up: false,
            follows_peak: plan.judges(Metric::PeakMemory),
        }
    }

    /// The discarded warm-up that shows how the workload behaves, where that matters.
    pub fn pilot(&self, plan: &Plan, cell: &Cell, left: Duration) -> Option<Self> {
        let workload = &cell.workload;
        let is_fixed = workload.iterations().is_some()
            || cell.rate.is_some()
            || (!self.sliced && workload.duration().is_some() && workload.warmup.is_some());
        (plan.pairs() && !is_fixed).then(|| Self {
            sliced: false,
            purpose: Purpose::Pilot,
            lengths: self.lengths.pilot(plan, left),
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
            lengths: self.lengths.clone().shortest(),
            sampling: self.sampling / DENSER,
            ..self.clone()
        }
    }

    pub fn profiling(&self) -> Self {
        let Lengths { warmup, duration, .. } = self.lengths;
        let lengths = self.lengths.clone().fixed(warmup, duration.max(LEAST_PROFILED), None);
        Self { purpose: Purpose::Profile, lengths, ..self.clone() }
    }

    /// The method in the light of each variant's pilot.
    pub fn informed(
        mut self,
        plan: &Plan,
        cell: &Cell,
        pilots: &[&Measured],
        left: Duration,
    ) -> Self {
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
        self.lengths = self.lengths.informed((plan, cell), self.sliced, pilots, left);
        self
    }

    /// For a round under a budget that ends then.
    pub fn until(self, end: Instant) -> Self {
        Self { deadline: Some(end), ..self }
    }

    /// Whether to cancel transactions that have been waited for `since` the measured time ended.
    pub fn gives_up(&self, since: Instant) -> bool {
        let is_late = self.deadline.is_some_and(|end| Instant::now() > end.max(since + GRACE));
        is_late || self.lengths.cut_after.is_some_and(|limit| since.elapsed() > limit)
    }

    pub fn slices(&self, clients: u32) -> Slices {
        match self.is_slice_fixed || self.resting == Resting::Gated {
            true => Slices::fixed(self.slice),
            false => Slices::growing(self.slice, clients),
        }
    }

    /// Whether a run kept the server's helpers so busy that sharing the pinned cores matters.
    pub fn has_busy_helpers(&self, run: &Measured) -> bool {
        let writes = run.figures.metrics.wrote_rows == Some(true);
        let share = if writes { BUSY_HELPERS_OF_WRITES } else { BUSY_HELPERS };
        let signals = SIGNALS_TIME.div_duration_f64(run.slice);
        let busy = run.shared.helper_cores - if run.slice.is_zero() { 0.0 } else { signals };
        self.cores.is_some_and(|cores| busy > share * f64::from(cores))
    }

    /// Whether a variant could take more CPU time than a quota of so many cores gives.
    pub fn exceeds(&self, quota: f64) -> bool {
        placement::cpus(self.cores).len() as f64 > quota
    }

    pub fn chosen(&self) -> CellMethod {
        let Lengths { warmup, duration, cut_after, .. } = self.lengths;
        let (warmup_seconds, seconds) = (warmup.as_secs_f64(), duration.as_secs_f64());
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
            cut_after_seconds: cut_after.map(|limit| limit.as_secs_f64()),
        }
    }

    pub fn resumed(self, chosen: &CellMethod) -> Self {
        let [warmup, duration, least_turn] =
            [chosen.warmup_seconds, chosen.seconds, chosen.least_turn_seconds]
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default());
        let cut_after = chosen.cut_after_seconds.and_then(|s| Duration::try_from_secs_f64(s).ok());
        let (slice, resting) = (self.slice.max(least_turn), chosen.resting);
        Self {
            sliced: chosen.sliced,
            cores: chosen.cores,
            lengths: self.lengths.clone().fixed(warmup, duration, cut_after),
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

    /// The limit of their warm-up, if the variants start together, as a sliced crowd's do.
    pub fn gathering(&self) -> Option<Duration> {
        let limit = self.crowd_warmup.filter(|_| self.sliced)?;
        let left = self.deadline.map_or(limit, |end| end.saturating_duration_since(Instant::now()));
        // Even a huge change gets it, since the pilot may have seen only the first transactions.
        Some(if self.lengths.cut_after.is_some() { Duration::ZERO } else { limit.min(left) })
    }

    /// The cores on which its clients connect.
    pub fn cores_at_first(&self) -> Option<u32> {
        self.cores.filter(|_| self.gathering().is_none() || self.is_wrapped)
    }

    pub fn cores_used(&self) -> u32 {
        self.cores.unwrap_or_else(placement::usable_cores)
    }
}
