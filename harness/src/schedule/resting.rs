//! Short turns beside a running server, where only the clients rest: which way suits a cell, and
//! whether its rounds bear that out. `docs/method.md` gives the reasons for each rule.

use std::collections::HashMap;
use std::time::Duration;

use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Resting;
use benchprobe_stats::sequence::Moments;

use super::outcome::Run;
use crate::instrument::measured::Measured;
use crate::load::gate;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::target::room;

pub const WRITES: &str = "a running server goes on with writes while it rests";
pub const LOCKS: &str = "a resting client would keep its advisory locks";

/// About one transaction of each client is misjudged in a turn, so a turn holds this many.
const TRANSACTIONS_A_TURN: u32 = 20;
/// Beyond this, whole runs do as well.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// The gate takes some microseconds for each transaction, which count at more than this rate.
const MOST_GATED_TPS: f64 = 5000.0;
/// Each has a thread, which is looked at as every turn ends.
const MOST_GATED_CLIENTS: u32 = 64;
/// The share of the clients' time that may be in doubt.
const MOST_DOUBT: f64 = 1.0 / 3.0;
/// The chance of withholding a verdict for a doubt that is only noise.
const ALPHA: f64 = 0.05;

/// Whether the workload writes. Without leave to, the ids and the WAL are someone else's.
fn writes(plan: &Plan, run: &Measured) -> bool {
    let transactions = run.figures.metrics.all_transactions.unwrap_or_default() as f64;
    // Autovacuum takes a few ids.
    plan.allow_writes
        && run.xids > 3.0
        && (run.xids > transactions / 100.0 || run.wal_bytes > 100.0)
}

/// The latency up to which transactions take three quarters of the time. It sees rare slow ones,
/// which the mean does not.
fn long_latency(micros: &[u64], counts: &[u64]) -> Duration {
    let times = || micros.iter().zip(counts).map(|(&us, &count)| (us, us * count));
    let mut left = times().map(|(_, time)| time).sum::<u64>() / 4 * 3;
    let reached = times().find(|&(_, time)| {
        left = left.saturating_sub(time);
        left == 0
    });
    Duration::from_micros(reached.map_or(0, |(us, _)| us))
}

/// How the clients rest and how long a turn is at least, or else why they do whole runs.
pub fn choose(
    plan: &Plan,
    cell: &Cell,
    pilots: &[&Measured],
) -> Result<(Resting, Duration), &'static str> {
    let any = |test: &dyn Fn(&Measured) -> bool| pilots.iter().any(|pilot| test(pilot));
    let latency = |pilot: &&Measured| {
        let long = long_latency(&pilot.figures.bucket_us, &pilot.figures.bucket_count);
        pilot.typical.max(long / 2)
    };
    let latency = pilots.iter().map(latency).max().unwrap_or_default();
    // A client that does not read a large result keeps its statement from ending.
    let can_pause = cell.workload.has_only_lone_statements()
        && !any(&|pilot| pilot.wait_share("Client:ClientWrite") > 0.0);
    let can_gate = cell.clients <= MOST_GATED_CLIENTS && gate::is_available();
    let is_quick = !any(&|pilot| pilot.figures.tps < MOST_GATED_TPS);
    let resting =
        if can_pause && (is_quick || !can_gate) { Resting::Paused } else { Resting::Gated };
    // A lone client waits for no other at the gate.
    let is_exact = resting == Resting::Gated && cell.clients == 1;
    let turn = if is_exact { latency } else { latency * TRANSACTIONS_A_TURN };
    if any(&|pilot| writes(plan, pilot)) {
        Err(WRITES)
    } else if any(&|pilot| pilot.others.has_strays) {
        Err("the server would go on working while its clients rest")
    } else if any(&|pilot| pilot.others.keeps_locks) {
        Err(LOCKS)
    } else if resting == Resting::Gated && !can_gate {
        Err("these clients cannot be held between transactions")
    } else if turn > LONGEST_TURN {
        Err("transactions are too long for short turns")
    } else if !room::is_enough_for_all(plan, cell.clients) {
        Err("there are too few connections for all variants at once")
    } else {
        Ok((resting, turn))
    }
}

/// What the rounds have shown of one variant, with an entry for each.
#[derive(Default)]
struct Shown {
    /// The share of its clients' time that turns may have misjudged,
    doubt: Vec<f64>,
    /// and how far that was above the baseline's.
    excess: Vec<f64>,
    /// The logarithm of its throughput over the baseline's.
    change: Vec<f64>,
}

impl Shown {
    /// Whether turns could have made, or hidden, a good part of the change.
    fn is_bent(&self, margin: f64) -> bool {
        let at_least = |values: &[f64]| {
            let moments = Moments::of(values)?;
            Some(moments.mean.abs() - moments.half_width(ALPHA)?)
        };
        let change = Moments::of(&self.change).map_or(0.0, |moments| moments.mean.abs());
        at_least(&self.doubt) > Some(MOST_DOUBT)
            || at_least(&self.excess) > Some(f64::max(margin / 2.0, change / 4.0))
    }
}

/// Looks in a cell's rounds for what its pilot has missed.
#[derive(Default)]
pub struct Watch {
    rounds: u32,
    /// Those in which a server may have worked while it rested.
    restless: u32,
    variants: HashMap<String, Shown>,
    withheld: Vec<String>,
}

impl Watch {
    /// The notices that withhold a verdict, each only once.
    pub fn after(&mut self, plan: &Plan, cell: &Cell, runs: &[Run]) -> Vec<Notice> {
        let baseline = &plan.variants[0].spec.name;
        let runs = Vec::from_iter(runs.iter().filter_map(|r| Some((&r.variant, r.measured()?))));
        let Some(&(_, base)) = runs.iter().find(|run| run.0 == baseline) else { return Vec::new() };
        let is_restless =
            |run: &Measured| writes(plan, run) || run.others.has_strays || run.others.keeps_locks;
        self.rounds += 1;
        self.restless += u32::from(runs.iter().any(|run| is_restless(run.1)));
        let mut found = Vec::new();
        if self.restless >= 2 && 2 * self.restless >= self.rounds {
            found.push((
                baseline,
                "a server had work or locks while its clients were paused".to_owned(),
            ));
        }
        // What outlasts its turn goes on through the turns of all the others.
        let others = runs.len() as f64 - 1.0;
        for (name, run) in runs {
            let shown = self.variants.entry(name.clone()).or_default();
            shown.doubt.push(run.doubt);
            shown.excess.push((run.doubt - base.doubt) * others);
            shown.change.push((run.figures.tps / base.figures.tps).ln());
            if shown.is_bent(plan.experiment.margin.share()) {
                found.push((name, format!("slow transactions outlasted the turns of {name}")));
            }
        }
        let mut notices = Vec::new();
        for (name, what) in found {
            if !self.withheld.contains(name) {
                self.withheld.push(name.clone());
                let message = format!(
                    "In {}, {what}, which short turns misjudge. Start a new run with --schedule blocks.",
                    cell.title()
                );
                notices.push(
                    Notice::new(NoticeCode::RestingWork, message).about(Some(cell.number), name),
                );
            }
        }
        notices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_slow_transactions_set_the_length_of_a_turn_once_they_take_much_of_the_time() {
        let latency = |slow| long_latency(&[100, 50_000], &[10_000, slow]).as_micros();
        assert_eq!([0, 2, 10].map(latency), [100, 100, 50_000]);
        assert_eq!(long_latency(&[], &[]), Duration::ZERO);
    }

    #[test]
    fn a_verdict_is_withheld_for_a_doubt_that_matters_and_seldom_for_noise() {
        let mut rng = fastrand::Rng::with_seed(14);
        let mut withheld = |base: f64, excess: f64, change: f64| {
            let mut is_withheld = || {
                let mut shown = Shown::default();
                (0..40).any(|_| {
                    let excess = excess + (rng.f64() - rng.f64()) / 25.0;
                    shown.doubt.push(base + excess);
                    shown.excess.push(excess);
                    shown.change.push(change);
                    shown.is_bent(0.02)
                })
            };
            (0..200).filter(|_| is_withheld()).count()
        };
        assert!(withheld(0.05, 0.0, 0.0) <= 4);
        assert!(withheld(0.05, 0.05, -0.7) <= 4);
        assert_eq!(withheld(0.05, 0.04, -0.02), 200);
        assert_eq!(withheld(0.6, 0.0, 0.0), 200);
    }
}
