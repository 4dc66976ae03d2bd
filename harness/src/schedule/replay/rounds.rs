//! Spends the budget on rounds of the statements that are still open.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::Result;
use benchprobe_model::experiment::CellId;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;
use benchprobe_model::replay::{StatementError, StatementRun};
use benchprobe_model::run::Metrics;
use benchprobe_stats::sequence::{MIN_ROUNDS, least_rounds};

use super::check::{Checked, HOPELESS};
use super::found::Found;
use super::ledger::{Entry, Ledger};
use super::round::{LostOn, Orders, Round, Seen};
use super::shares::{self, Claim};
use super::stage::Stage;
use crate::load::replay::script::Script;
use crate::schedule::board;
use crate::spec::keywords::Schedule;
use crate::store::recorder::Recorder;
use crate::sys::process::placement;
use crate::sys::progress;

/// Much of a round's noise comes with its new processes, so many short rounds decide sooner than a
/// few long ones. One is timed for this long, in seconds,
const LEAST_TIME: f64 = 0.3;
/// or for this many times what it takes besides,
const TIME_FOR_OVERHEAD: f64 = 2.0;
/// or for this long for each statement and variant.
const TIME_FOR_STATEMENT: f64 = 0.01;
/// From this round on they grow longer, which keeps their number within bounds.
const GROWING_FROM: f64 = 30.0;
/// However little of the budget is left, the first round may take this long.
const LEAST_FIRST: Duration = Duration::from_secs(10);
const MOST_LAPS: u32 = 20_000;
/// A stall of the machine must not cut a statement short.
const LEAST_SLACK: Duration = Duration::from_millis(250);
/// After so many rounds in a row, what went wrong is no accident.
const STRIKES: u32 = 3;
const SLICE: Duration = Duration::from_millis(10);
/// Background work that differs by less than this many seconds is noise.
const LEAST_BACKGROUND: f64 = 0.005;

/// A statement that is a cell.
struct Timed<'a> {
    number: usize,
    cell: CellId,
    found: &'a Found,
    units: Vec<usize>,
    /// The time that the log would spend in it on the slowest variant, in seconds.
    weight: f64,
    most_laps: u32,
    /// For each variant, the rounds in a row in which it has failed; at `STRIKES` it is out.
    strikes: Vec<u32>,
    /// The rounds in a row in which none of its executions counted.
    barren: u32,
    is_open: bool,
}

pub struct Rounds<'a, 'c, 's, 'plan> {
    stage: &'a mut Stage<'s, 'plan>,
    script: &'a Script<'c>,
    statements: Vec<Timed<'a>>,
    unit_times: Vec<f64>,
    orders: Orders,
    /// The number of the last.
    number: u32,
    /// What the last took besides its laps, in seconds.
    overhead: f64,
    is_sliced: bool,
    /// Over all rounds: the units, and those of each variant that ended in a conflict.
    units: u64,
    conflicts: Vec<u64>,
}

impl<'a, 'c, 's, 'plan> Rounds<'a, 'c, 's, 'plan> {
    /// `last` is the number of the last round so far.
    pub fn new(
        stage: &'a mut Stage<'s, 'plan>,
        script: &'a Script<'c>,
        checked: &'a Checked,
        cells: &BTreeMap<usize, CellId>,
        last: u32,
    ) -> Self {
        let mut units = BTreeMap::<usize, Vec<usize>>::new();
        for (at, unit) in script.units.iter().enumerate() {
            for step in unit.steps.iter().filter(|step| step.is_timed()) {
                let list = units.entry(step.number).or_default();
                list.extend((list.last() != Some(&at)).then_some(at));
            }
        }
        let statements = cells.iter().filter_map(|(&number, &cell)| {
            let found = checked.found.get(&number)?;
            let slowest = found.showings.iter().map(|showing| showing.time).max()?;
            let each = slowest.as_secs_f64() / found.sampled.max(1) as f64;
            let strikes =
                found.showings.iter().map(|s| if s.error.is_some() { STRIKES } else { 0 });
            Some(Timed {
                number,
                cell,
                found,
                units: units.remove(&number)?,
                weight: each * script.capture.statements[number].executions as f64,
                most_laps: MOST_LAPS,
                strikes: strikes.collect(),
                barren: 0,
                is_open: true,
            })
        });
        let experiment = &stage.plan.experiment;
        // Going on must not repeat the turns of the rounds so far.
        let seed = u64::from(experiment.seed.unwrap_or_default()) + (u64::from(last) << 32);
        let mut rounds = Self {
            script,
            statements: statements.collect(),
            unit_times: checked.unit_times.iter().map(Duration::as_secs_f64).collect(),
            orders: Orders::new(fastrand::Rng::with_seed(seed), stage.variants()),
            number: last,
            overhead: 0.1,
            is_sliced: experiment.schedule == Schedule::Sliced && !stage.rules.is_borrowed,
            units: 0,
            conflicts: vec![0; stage.variants()],
            stage,
        };
        rounds.expect_cuts();
        rounds
    }

    /// What a variant may take for a statement in a round, beyond the hopeless.
    fn slack(&self) -> Duration {
        let is_hopeless = |timed: &&Timed| {
            let showings = &timed.found.showings;
            let most = HOPELESS * showings[0].time + LEAST_SLACK / 5;
            timed.is_open && showings.iter().any(|showing| showing.time > most)
        };
        let hopeless = self.statements.iter().filter(is_hopeless).count().max(1) as u32;
        (self.stage.plan.experiment.budget.0 / 30 / hopeless).max(LEAST_SLACK)
    }

    /// A round waits less than the first pass did, so the worst statements need not seem too slow for it.
    fn expect_cuts(&mut self) {
        let slack = self.slack();
        for Timed { found, units, .. } in &self.statements {
            let most = HOPELESS * found.showings[0].time + slack;
            let cut: Duration = found.showings.iter().map(|s| s.time.saturating_sub(most)).sum();
            let whole: f64 = units.iter().map(|&unit| self.unit_times[unit]).sum();
            let kept = (1.0 - cut.as_secs_f64() / whole).max(0.0);
            units.iter().for_each(|&unit| self.unit_times[unit] *= kept);
        }
    }

    pub fn run(mut self, recorder: &mut Recorder, end: Instant) -> Result<()> {
        let plan = self.stage.plan;
        let (mut losses, mut noted) = (0, HashSet::new());
        while plan.round_limit().is_none_or(|limit| self.number < limit) {
            let start = Instant::now();
            let rows = self.close_settled(recorder)?;
            let Some((laps, cost)) = self.allot(end) else { break };
            let open = self.statements.iter().filter(|timed| timed.is_open).count();
            progress::status_with(
                format_args!(
                    "at most {} left; {} of {} statements done; round {}",
                    progress::roughly(end.saturating_duration_since(start)),
                    self.statements.len() - open,
                    self.statements.len(),
                    self.number + 1
                ),
                &rows,
            );
            match self.play(&laps, cost, end) {
                Ok(None) => break,
                Ok(Some((ledger, seen))) => {
                    losses = 0;
                    if self.is_fair(&seen) {
                        self.record(recorder, &ledger, &seen, start)?;
                    }
                    self.overhead = start.elapsed().saturating_sub(seen.timed).as_secs_f64();
                }
                // On someone else's server that need not be the variant's doing.
                Err(error) => match error.downcast_ref::<LostOn>() {
                    Some(_) if self.stage.rules.is_borrowed && losses + 1 < STRIKES => losses += 1,
                    Some(&LostOn(variant)) => {
                        return Err(error.context(self.stage.name(variant).to_owned()));
                    }
                    None => return Err(error),
                },
            }
            let notices = self.stage.take_notices().into_iter().filter(|n| noted.insert(n.clone()));
            recorder.add_all(notices.map(Record::Warning))?;
        }
        recorder.add_all(self.conflicts_notice().map(Record::Warning))
    }

    /// Returns the rows of progress for the others.
    fn close_settled(&mut self, recorder: &Recorder) -> Result<Vec<(Style, String)>> {
        let mut rows = Vec::new();
        if u64::from(self.number) >= MIN_ROUNDS && self.stage.plan.pairs() {
            let names =
                Vec::from_iter((0..self.stage.variants()).map(|variant| self.stage.name(variant)));
            let standings = recorder.store.standings(recorder.id())?;
            let open =
                standings.iter().filter(|standing| !standing.settled && !standing.results_differ);
            let open = HashMap::<_, _>::from_iter(open.map(|s| ((s.cell, s.variant.as_str()), s)));
            for timed in &mut self.statements {
                let playing =
                    names.iter().zip(&timed.strikes).filter(|(_, strikes)| **strikes < STRIKES);
                let own =
                    Vec::from_iter(playing.filter_map(|(name, _)| open.get(&(timed.cell, *name))));
                timed.is_open = !own.is_empty();
                let text = &self.script.capture.statements[timed.number].text;
                rows.extend(own.iter().map(|standing| board::row(self.stage.plan, text, standing)));
            }
        }
        self.statements.iter_mut().for_each(|timed| timed.is_open &= timed.barren < STRIKES);
        Ok(rows)
    }

    /// Each statement's laps in the next round, and what they should take; `None` if there is to be none.
    fn allot(&self, end: Instant) -> Option<(Vec<u32>, f64)> {
        let (plan, variants) = (self.stage.plan, self.stage.variants());
        let open = self.statements.iter().filter(|timed| timed.is_open).count();
        let left = end.saturating_duration_since(Instant::now()).as_secs_f64();
        let tests = (self.statements.len() * (variants - 1)).max(1);
        let least = least_rounds((1.0 - plan.experiment.confidence.share()) / tests as f64) as u32;
        let to_come = (least + 4).saturating_sub(self.number).max(1);
        let most = left / f64::from(to_come) - self.overhead;
        let most = if left > self.overhead + LEAST_TIME || self.number == 0 {
            most.max(LEAST_TIME)
        } else {
            most
        };
        let wanted =
            (TIME_FOR_STATEMENT * (open * variants) as f64).max(TIME_FOR_OVERHEAD * self.overhead);
        let wanted =
            wanted.min(plan.experiment.budget.0.as_secs_f64() / GROWING_FROM).max(LEAST_TIME);
        let wanted = wanted * (f64::from(self.number) / GROWING_FROM).max(1.0);
        let claim = |timed: &Timed| Claim {
            weight: timed.weight,
            units: timed.units.clone(),
            most_laps: timed.most_laps,
        };
        let (laps, cost) = if self.stage.cell.clients > 1 {
            // What clients do to each other depends on the whole mix, so that is kept.
            let units = Vec::from_iter(0..self.unit_times.len());
            let whole = [Claim { weight: 1.0, units, most_laps: MOST_LAPS }];
            let laps = shares::laps(&whole, &self.unit_times, wanted, most);
            let each = self.statements.iter().map(|timed| laps[0].min(timed.most_laps));
            (each.collect(), shares::cost(&whole, &laps, &self.unit_times))
        } else {
            let claims =
                Vec::from_iter(self.statements.iter().filter(|timed| timed.is_open).map(claim));
            let laps = shares::laps(&claims, &self.unit_times, wanted, most);
            let (cost, mut laps) =
                (shares::cost(&claims, &laps, &self.unit_times), laps.into_iter());
            let each =
                self.statements.iter().map(|timed| if timed.is_open { laps.next() } else { None });
            (each.map(Option::unwrap_or_default).collect(), cost)
        };
        // However small the budget, something is measured.
        (open > 0 && (self.number == 0 || cost + self.overhead <= left)).then_some((laps, cost))
    }

    fn ledger(&self, laps: &[u32], cost: f64) -> Ledger {
        let (slack, variants) = (self.slack(), self.stage.variants());
        let unlimited = Some(Duration::from_secs(86_400));
        let mut entries = vec![
            Entry::new(0, vec![unlimited; variants], self.stage.timeout);
            self.script.capture.statements.len()
        ];
        for (timed, &laps) in self.statements.iter().zip(laps) {
            // More laps are given only to what is known to be quick enough.
            let planned = if laps > 1 { Duration::from_secs_f64(cost) } else { Duration::ZERO };
            let usual = (HOPELESS * laps.max(1) * timed.found.showings[0].time + planned + slack)
                * self.stage.cell.clients;
            let left = timed.strikes.iter().enumerate().map(|(variant, &strikes)| match variant {
                0 => unlimited,
                _ => (strikes < STRIKES).then_some(usual),
            });
            entries[timed.number] = Entry::new(laps, left.collect(), self.stage.timeout.max(usual));
        }
        Ledger { entries, units: 0, conflicts: vec![0; variants] }
    }

    /// As for sliced runs: a core for each client, unless a plan has workers.
    fn cores(&self, laps: &[u32]) -> Option<u32> {
        let playing = self.statements.iter().zip(laps).filter(|(_, laps)| **laps > 0);
        let mut plans = playing
            .flat_map(|(timed, _)| &timed.found.planned)
            .flat_map(|p| p.plans.iter().flatten());
        let is_free = self.stage.rules.is_borrowed || plans.any(|plan| plan.is_parallel());
        let own = (!is_free).then(|| self.stage.cell.clients.min(placement::working_cores()));
        self.stage.plan.experiment.cores.or(own)
    }

    fn play(&mut self, laps: &[u32], cost: f64, end: Instant) -> Result<Option<(Ledger, Seen)>> {
        let (experiment, clients) = (&self.stage.plan.experiment, self.stage.cell.clients);
        let (cores, ledger) = (self.cores(laps), self.ledger(laps, cost));
        let mut sides = self.stage.open(self.orders.next(None), cores, clients)?;
        let (now, grace) = (Instant::now(), experiment.budget.0 / 20);
        let last = if self.number == 0 { end.max(now + LEAST_FIRST.max(2 * grace)) } else { end };
        let mut round = Round {
            script: self.script,
            sides: &mut sides,
            ledger,
            orders: &mut self.orders,
            unit_times: &mut self.unit_times,
            clients: clients as usize,
            slice: self.is_sliced.then_some(experiment.slice.map_or(SLICE, |slice| slice.0)),
            ends: [end.min(now + Duration::from_secs_f64(2.0 * cost + 1.0)), last + grace],
        };
        let this = [std::process::id() as i32];
        placement::repin(&this, cores)?;
        let seen = round.play();
        placement::repin(&this, None)?;
        let ledger = round.ledger;
        let closed = self.stage.close(sides, self.script.writes());
        let seen = seen?;
        closed?;
        Ok(seen.map(|seen| (ledger, seen)))
    }

    /// A server that works while it rests slows the others as much as itself, which would hide that
    /// cost. From such a round on, servers are frozen while they rest.
    fn is_fair(&mut self, seen: &Seen) -> bool {
        let each = seen.timed.as_secs_f64() / self.stage.variants() as f64;
        let tolerated =
            (self.stage.plan.experiment.margin.share() / 2.0 * each).max(LEAST_BACKGROUND);
        let is_fair =
            self.is_sliced || self.stage.rules.is_borrowed || seen.background <= tolerated;
        self.is_sliced |= !is_fair;
        is_fair
    }

    fn record(
        &mut self,
        recorder: &mut Recorder,
        ledger: &Ledger,
        seen: &Seen,
        start: Instant,
    ) -> Result<()> {
        let (mut runs, mut errors) = (Vec::new(), Vec::new());
        for timed in &mut self.statements {
            let (entry, cell) = (&ledger.entries[timed.number], timed.cell);
            if entry.is_spent {
                timed.most_laps = 1;
            }
            if !timed.is_open || entry.laps == 0 {
                continue;
            }
            timed.barren = if entry.total(0).is_some() { 0 } else { timed.barren + 1 };
            for (index, strikes) in timed.strikes.iter_mut().enumerate().filter(|s| *s.1 < STRIKES)
            {
                let variant = self.stage.name(index);
                runs.extend(entry.total(index).map(|total| StatementRun {
                    cell,
                    variant,
                    transactions: total.executions,
                    seconds: total.time.as_secs_f64(),
                    metrics: Metrics {
                        is_cut_short: total.is_cut_short.then_some(true),
                        ..seen.metrics[index].clone()
                    },
                }));
                // Another order of the clients, or what another statement has done, may be to blame for these.
                let refusal = entry.refusals[index].as_ref().filter(|refusal| {
                    self.stage.cell.clients == 1 && !refusal.is_conflict() && !refusal.is(&["23"])
                });
                *strikes = refusal.map_or(0, |_| *strikes + 1);
                errors.extend(refusal.filter(|_| *strikes == STRIKES).map(|refusal| {
                    StatementError {
                        cell,
                        variant: variant.into(),
                        sqlstate: refusal.sqlstate.clone(),
                        message: refusal
                            .in_safe_words(&self.script.capture.statements[timed.number].text),
                    }
                }));
            }
        }
        self.units += ledger.units;
        self.conflicts.iter_mut().zip(&ledger.conflicts).for_each(|(all, more)| *all += more);
        self.number += 1;
        recorder.add(Record::ReplayRound {
            round: self.number,
            seconds: start.elapsed().as_secs_f64(),
            runs,
            errors,
        })
    }

    fn conflicts_notice(&self) -> Option<Notice> {
        let each = self
            .conflicts
            .iter()
            .enumerate()
            .map(|(at, count)| format!("{count} on {}", self.stage.name(at)));
        let message = format!(
            "Of {} transactions, some ended in a deadlock, a serialization failure or a lock that was not free: {}. What they had not done by then counts for no variant.",
            self.units,
            Vec::from_iter(each).join(", ")
        );
        self.conflicts
            .iter()
            .any(|&count| count > 0)
            .then(|| Notice::new(NoticeCode::Conflicts, message))
    }
}
