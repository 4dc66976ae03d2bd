//! How long a cell's runs are. `docs/method.md` gives the reasons for each rule.

use std::time::Duration;

use benchprobe_model::experiment::Measure;
use benchprobe_model::metric::{LEAST_TRANSACTIONS, Metric};

use super::images::Images;
use crate::instrument::measured::Measured;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::workload::{Kind, Workload};

/// An interval narrows faster with many short rounds than with a few long ones.
const SLICED_DURATION: Duration = Duration::from_millis(300);
const BLOCK_DURATION: Duration = Duration::from_secs(1);
/// Writes have costs that come later: pruning, WAL flushes, checkpoints.
const WRITE_DURATION: Duration = Duration::from_secs(2);
const SHORTEST_DURATION: Duration = Duration::from_millis(100);
const WARMUP: Duration = Duration::from_millis(25);
const PILOT_DURATION: Duration = Duration::from_millis(150);
/// A run holds this many transactions of each client, and at a low fixed rate this many in all.
const TRANSACTIONS: u32 = 5;
const PACED_TRANSACTIONS: u32 = 50;
/// Among more clients than this, the harness itself can hardly get a core. And each does so few
/// transactions in a run that its first ones, which fill caches and try plans, would weigh on the result.
pub const CROWD: u32 = 64;
/// So each does this many beforehand, where the variants cannot warm up together.
const CROWD_WARMUP: u32 = 100;
/// Where they can, it does this many. A prepared statement gets its lasting plan at its sixth
/// execution, which a client then has even for one that it sends in only one transaction of twenty.
pub const TOGETHER_WARMUP: u32 = 250;
/// A run is measured for this many times as long as all else about it takes.
const MEASURED_TO_REST: f64 = 4.4;
/// A variant that is this many times as fast or as slow needs no precision.
const HUGE: f64 = 3.0;
/// The pilot was misleading if a round shows less than this change, or so many have not decided it.
const STILL_HUGE: f64 = 1.5;
const HUGE_ROUNDS: u32 = 8;
/// How long hopelessly slow transactions are waited for.
const CUT: Duration = Duration::from_secs(2);

/// Guesses for the time before any has been measured: a run's clients, each of those, a server's
/// start and stop, and what writes add to that.
const CLIENTS_TIME: Duration = Duration::from_millis(60);
const CONNECTION_TIME: Duration = Duration::from_millis(4);
const START_TIME: Duration = Duration::from_millis(60);
const RESTORE_TIME: Duration = Duration::from_millis(250);
/// For a crowd's throughput.
const CROWD_TPS: f64 = 12_000.0;
/// For a TPC-H-derived query at scale factor 1.
const QUERY_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Lengths {
    pub warmup: Duration,
    pub duration: Duration,
    /// Transactions that are in flight for so long after the measured time are cancelled.
    pub cut_after: Option<Duration>,
    /// The least and the most that [`Self::fit`] may make the duration.
    range: (Duration, Duration),
    is_huge: bool,
    /// What a run takes beyond its duration: the last few, oldest first.
    overheads: Vec<Duration>,
}

/// Where the variants differ in their checkpoints: the WAL that two take in the most eager one.
fn wal_between_checkpoints(plan: &Plan) -> Option<f64> {
    let of_checkpoints = |variant: &Variant| {
        let mut settings: Vec<_> = variant.settings.clone().into_iter().collect();
        settings.retain(|(name, _)| name.starts_with("checkpoint_") || name.ends_with("_wal_size"));
        settings.sort();
        settings
    };
    let first = of_checkpoints(&plan.variants[0]);
    let differ = plan.variants.iter().any(|variant| of_checkpoints(variant) != first);
    plan.variants.iter().map(Variant::max_wal_bytes).min().filter(|_| differ).map(|b| b as f64)
}

/// The warm-up after which full-page images no longer favour a variant, unless the longest that is
/// `affordable` would not do, or a checkpoint would bring them back first.
fn settling(plan: &Plan, pilots: &[&Measured], affordable: Duration) -> Option<Duration> {
    let is_fresh = !plan.has_remote() && wal_between_checkpoints(plan).is_none();
    let wal = plan.variants.iter().map(Variant::max_wal_bytes).min()? as f64;
    let images = Images::unlike(pilots).filter(|images| is_fresh && images.bytes < wal / 2.0)?;
    (!images.outlast(affordable)).then(|| images.settling().min(affordable))
}

/// The longest run with which every cell can have the rounds that a verdict needs.
fn affordable(plan: &Plan) -> Duration {
    let shares = (plan.cells_of(Measure::Throughput).count() + 1) * plan.variants.len();
    plan.experiment.budget.0 / (plan.least_rounds() * shares as u32)
}

/// Where a crowd could warm up with all its variants at once: for how long at most.
pub fn crowd_warmup(plan: &Plan, cell: &Cell) -> Option<Duration> {
    let limit = affordable(plan) * plan.variants.len() as u32 / 2;
    let is_wanted = cell.workload.warmup.is_none() && !cell.workload.reconnects;
    let limit = if is_wanted { limit } else { Duration::ZERO };
    (cell.clients > CROWD && !plan.has_remote()).then_some(limit)
}

/// The same, if it does: only a sliced round has all its variants up at once.
fn warmup_together(plan: &Plan, cell: &Cell, sliced: bool) -> Option<Duration> {
    crowd_warmup(plan, cell).filter(|_| sliced)
}

/// One variant's share of the time for which a crowd with this throughput warms up together.
fn warming(plan: &Plan, cell: &Cell, sliced: bool, tps: f64) -> Duration {
    let limit = warmup_together(plan, cell, sliced).unwrap_or_default();
    let needed = Duration::try_from_secs_f64(f64::from(TOGETHER_WARMUP * cell.clients) / tps);
    needed.unwrap_or(limit).min(limit) / plan.variants.len() as u32
}

/// A crowd may take longer to start than any run that is affordable, and then more rounds are worth
/// more than the share that is measured.
fn longest(plan: &Plan, cell: &Cell, sliced: bool) -> Duration {
    affordable(plan) / if warmup_together(plan, cell, sliced).is_some() { 4 } else { 1 }
}

/// The least factor by which the other throughputs differ from the first.
fn least_change(tps: &[f64]) -> f64 {
    let change = |other: &f64| (other / tps[0]).ln().abs();
    tps.iter().skip(1).map(change).reduce(f64::min).unwrap_or_default().exp()
}

/// Where p99 is judged: a run at this rate with transactions to spare for it, or the longest that is
/// affordable. None if even that would have too few.
fn for_tail(plan: &Plan, tps: f64) -> Duration {
    let needed = Duration::try_from_secs_f64(f64::from(LEAST_TRANSACTIONS) / tps).ok();
    let needed = needed.filter(|&needed| plan.judges(Metric::P99) && needed <= affordable(plan));
    needed.map_or(Duration::ZERO, |needed| (2 * needed).min(affordable(plan)))
}

/// Whether a cell's text says that it writes rows.
pub fn seems_to_write(cell: &Cell) -> bool {
    let workload = &cell.workload;
    workload.may_write_rows() && (workload.source().is_none() || workload.says_that_it_writes())
}

impl Lengths {
    /// Before anything is known of the workload's behaviour.
    pub fn planned(plan: &Plan, cell: &Cell, sliced: bool) -> Self {
        let (workload, crowd) = (&cell.workload, Duration::from_millis(cell.clients.into()));
        let least = match cell.rate {
            Some(rate) => WRITE_DURATION
                .max(Duration::from_secs(1) * PACED_TRANSACTIONS / rate)
                .max(for_tail(plan, rate.into())),
            None if plan.is_apart || (plan.pairs() && seems_to_write(cell)) => {
                WRITE_DURATION.min(affordable(plan)).max(BLOCK_DURATION)
            }
            None if sliced => SLICED_DURATION,
            None => BLOCK_DURATION,
        };
        let transaction = match workload.kind {
            Kind::Tpch { factor, .. } => QUERY_TIME.mul_f64(factor),
            _ => Duration::ZERO,
        };
        let warmup = workload.warmup.unwrap_or((WARMUP + crowd).max(transaction));
        let start = match () {
            () if plan.has_remote() => Duration::ZERO,
            () if seems_to_write(cell) => START_TIME + RESTORE_TIME,
            () if sliced => START_TIME / plan.cells_of(Measure::Throughput).count().max(1) as u32,
            () => 2 * START_TIME,
        };
        let start = start + warming(plan, cell, sliced, CROWD_TPS);
        let overhead = start + CLIENTS_TIME + CONNECTION_TIME * cell.clients + transaction / 2;
        let duration = least.max(2 * crowd);
        let mut lengths = Self {
            warmup,
            duration,
            cut_after: None,
            range: (duration, if plan.pairs() { longest(plan, cell, sliced) } else { duration }),
            is_huge: false,
            overheads: vec![warmup + overhead],
        };
        workload.duration().into_iter().for_each(|given| lengths.range = (given, given));
        lengths.fit(0);
        lengths
    }

    pub fn fixed(self, warmup: Duration, duration: Duration, cut_after: Option<Duration>) -> Self {
        let overhead = self.overhead().saturating_sub(self.warmup) + warmup;
        let (range, overheads) = ((duration, duration), vec![overhead]);
        Self { warmup, duration, cut_after, range, is_huge: false, overheads }
    }

    /// For a run whose speed need not be precise.
    pub fn shortest(self) -> Self {
        Self { duration: self.range.0, ..self }
    }

    /// For a run that only shows how the workload behaves, and may take a part of the time `left`.
    pub fn pilot(&self, plan: &Plan, left: Duration) -> Self {
        // Long enough to see past the first full-page images, where the rate of WAL matters.
        let duration = wal_between_checkpoints(plan).map_or(PILOT_DURATION, |_| WRITE_DURATION);
        let cut_after = CUT.max(left / 5);
        self.clone().fixed(self.warmup.min(PILOT_DURATION / 3), duration, Some(cut_after))
    }

    /// A first transaction may be slow only for being the first. So before runs are cut short, a
    /// second pilot looks at what follows it.
    pub fn second_pilot(&self, pilots: &[&Measured]) -> Option<Self> {
        let is_first = |pilot: &&&Measured| !pilot.is_cut_short() && pilot.typical > 2 * CUT;
        let first = pilots.iter().filter(is_first).map(|pilot| pilot.typical).max()?;
        let warmup = first.mul_f64(1.25);
        has_hopeless(pilots, CUT).then(|| self.clone().fixed(warmup, PILOT_DURATION, Some(2 * CUT)))
    }

    /// Every run has new connections. So unless the `second` pilot was hopeless too, each has to wait
    /// for the slow first transaction as that did.
    pub fn heed(&mut self, second: &Self, workload: &Workload) {
        if self.cut_after.is_none() && workload.warmup.is_none() {
            self.warm_up_for(second.warmup);
        }
    }

    fn warm_up_for(&mut self, least: Duration) {
        let more = least.saturating_sub(self.warmup);
        self.warmup += more;
        self.overheads.iter_mut().for_each(|overhead| *overhead += more);
        // Runs in proportion to such a warm-up would take the whole budget.
        self.range.1 = self.range.0;
    }

    /// In the light of the pilots, of which the baseline's is the first.
    pub fn informed(
        self,
        (plan, cell): (&Plan, &Cell),
        sliced: bool,
        pilots: &[&Measured],
        left: Duration,
    ) -> Self {
        let (workload, affordable) = (&cell.workload, affordable(plan));
        let round = left.div_f64(f64::from(plan.least_rounds()) + 0.5);
        let cut = CUT.min(round.saturating_sub(CUT / 4)).max(CUT / 4);
        let cut_after = has_hopeless(pilots, cut).then_some(cut);
        let waited_for = pilots.iter().filter(|p| cut_after.is_none() || !is_hopeless(p, cut));
        let slowest = waited_for.map(|pilot| pilot.typical).max().unwrap_or_default();
        let is_huge = least_change(&Vec::from_iter(pilots.iter().map(|p| p.figures.tps))) > HUGE;

        let planned = Self::planned(plan, cell, sliced);
        let least = match pilots.iter().any(|p| p.figures.metrics.wrote_rows == Some(true)) {
            true if cut_after.is_none() => {
                let rate = pilots.iter().map(|p| p.wal_bytes * p.figures.tps).fold(1.0, f64::max);
                let spanning = wal_between_checkpoints(plan).map_or(0.0, |bytes| bytes / rate);
                WRITE_DURATION.max(Duration::from_secs_f64(spanning.min(affordable.as_secs_f64())))
            }
            _ if is_huge => SHORTEST_DURATION,
            _ if sliced => SLICED_DURATION,
            _ => BLOCK_DURATION,
        };
        let least = least.max(if is_huge { Duration::ZERO } else { TRANSACTIONS * slowest });
        let rate = pilots.iter().map(|pilot| pilot.figures.tps).fold(f64::INFINITY, f64::min);
        let least = least.max(for_tail(plan, rate));
        let floor = if sliced { SLICED_DURATION } else { BLOCK_DURATION };
        let least = least.min(affordable.max(floor)).max(Duration::from_millis(2) * cell.clients);
        let warmup = workload.warmup.unwrap_or_else(|| {
            let usual = WARMUP + Duration::from_millis(cell.clients.into());
            let settling = settling(plan, pilots, affordable).unwrap_or_default();
            let is_together = warmup_together(plan, cell, sliced).is_some();
            let first = match cell.clients > CROWD && !is_together {
                true => (CROWD_WARMUP * slowest).min(affordable / 3),
                false => Duration::ZERO,
            };
            usual.max(slowest.mul_f64(1.25).min(affordable)).max(settling).max(first)
        });
        let guessed = planned.warmup + warming(plan, cell, sliced, CROWD_TPS);
        let together = sliced && cut_after.is_none();
        let rest = planned.overhead().saturating_sub(guessed) + warming(plan, cell, together, rate);
        let mut lengths = Self {
            warmup,
            cut_after,
            range: workload.duration().map_or((least, longest(plan, cell, sliced)), |d| (d, d)),
            is_huge,
            overheads: vec![rest + warmup + slowest / 2 + cut_after.unwrap_or_default() / 2],
            ..self
        };
        lengths.fit(0);
        lengths
    }

    /// Ends the hurry of a huge change if the throughputs of a round, the baseline's first, show none.
    pub fn reconsider(&mut self, tps: &[f64]) {
        self.is_huge &= least_change(tps) > STILL_HUGE;
    }

    /// Takes note of a round, the cell's `number`th, in which a run took so long beyond its duration.
    pub fn learn(&mut self, number: u32, overhead: Duration) {
        if number == 1 || self.overheads.len() == 3 {
            self.overheads.remove(0);
        }
        self.overheads.push(overhead);
        self.fit(number);
    }

    /// One stall must not lengthen the rounds that follow it, so this is a median.
    fn overhead(&self) -> Duration {
        let mut sorted = self.overheads.clone();
        sorted.sort();
        sorted[(sorted.len() - 1) / 2]
    }

    fn fit(&mut self, rounds: u32) {
        let (least, most) = self.range;
        let is_hurried = (self.is_huge && rounds < HUGE_ROUNDS) || self.cut_after.is_some();
        let wanted = if is_hurried { least } else { self.overhead().mul_f64(MEASURED_TO_REST) };
        self.duration = wanted.min(most).max(least);
    }

    /// About how long a round takes.
    pub fn round_time(&self, variants: usize) -> Duration {
        (self.duration + self.overhead()) * variants as u32
    }
}

fn is_hopeless(pilot: &Measured, cut: Duration) -> bool {
    pilot.is_cut_short() || pilot.typical > 2 * cut
}

/// Whether runs that are cut short would show a huge change, and spoil no other comparison.
fn has_hopeless(pilots: &[&Measured], cut: Duration) -> bool {
    let (slow, quick): (Vec<&Measured>, Vec<_>) = pilots.iter().partition(|p| is_hopeless(p, cut));
    let are_alike = slow.len() > 1 && is_hopeless(pilots[0], cut);
    !slow.is_empty()
        && !quick.is_empty()
        && !are_alike
        && quick.iter().all(|pilot| pilot.typical < cut / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn lengths(is_huge: bool) -> Lengths {
        let (warmup, duration, range) = (ms(25), ms(300), (ms(300), ms(5000)));
        Lengths { warmup, duration, cut_after: None, range, is_huge, overheads: vec![ms(1)] }
    }

    #[test]
    fn four_fifths_of_a_round_are_measured_and_one_stall_changes_nothing() {
        let mut lengths = lengths(false);
        for (number, overhead) in (1..).zip([200, 200, 9000, 200, 200]) {
            lengths.learn(number, ms(overhead));
            let share = lengths.duration.div_duration_f64(lengths.round_time(1));
            assert!((0.8..0.85).contains(&share), "{share}");
        }
        (6..9).for_each(|number| lengths.learn(number, ms(9000)));
        assert_eq!(lengths.duration, ms(5000));
    }

    #[test]
    fn a_slow_first_transaction_lengthens_the_warm_up_and_not_the_run() {
        let mut lengths = lengths(false);
        lengths.warm_up_for(ms(6250));
        assert_eq!(lengths.round_time(2), 2 * ms(300 + 6226));
        lengths.learn(1, ms(6400));
        assert_eq!([lengths.warmup, lengths.duration], [ms(6250), ms(300)]);
    }

    #[test]
    fn one_round_without_the_pilots_huge_change_ends_the_hurry() {
        let after = |tps: &[f64]| {
            let mut lengths = lengths(true);
            lengths.reconsider(tps);
            lengths.learn(1, ms(1000));
            lengths.duration.as_millis()
        };
        assert_eq!([after(&[100.0, 30.0]), after(&[100.0, 250.0])], [300, 300]);
        assert_eq!([after(&[100.0, 95.0]), after(&[100.0, 30.0, 101.0])], [4400, 4400]);
    }

    #[test]
    fn a_huge_effect_gets_the_shortest_runs_until_it_proves_not_to_be_one() {
        let mut lengths = lengths(true);
        let after = |number| {
            lengths.learn(number, ms(1000));
            lengths.duration.as_millis()
        };
        assert_eq!([1, HUGE_ROUNDS - 1, HUGE_ROUNDS].map(after), [300, 300, 4400]);
    }
}
