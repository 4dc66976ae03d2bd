//! One round: every variant plays the same units, in turns.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use benchprobe_capture::{Kind, Protocol};
use benchprobe_model::run::Metrics;

use super::account::shortened;
use super::ledger::Ledger;
use super::plans::{self, GENERIC_FROM};
use super::stage::Side;
use crate::instrument::counters::Counters;
use crate::load::replay::crowd::{Ending, Mishap, Played, Turn};
use crate::load::replay::script::{Script, Step, Unit, Writes};
use crate::pg::failure::{Failure, Fault};
use crate::sys::process::family::Family;

/// A statement is warmed up for at most this long on each connection, in seconds,
const WARMING: f64 = 0.01;
/// or this long until it is prepared for good. A unit that takes longer gains nothing from it.
const LONG_WARMING: f64 = 0.1;
/// A turn of many clients has so many units for each, since they idle as it ends.
const UNITS_A_CLIENT: usize = 16;
/// Gives the statements that put the sequences back where they are now.
const SEQUENCES: &str = include_str!("../../../sql/sequences.sql");
/// Its commit flushes the WAL of the warm-up, which the first timed one would have to.
const AFTER_WARMING: &str =
    "DISCARD SEQUENCES; SELECT pg_logical_emit_message(true, 'benchprobe', '')";

/// Orders in which each variant is first equally often, with a count for each kind of turn.
pub struct Orders {
    rng: fastrand::Rng,
    variants: usize,
    known: HashMap<Option<usize>, (usize, Vec<usize>)>,
}

impl Orders {
    pub fn new(rng: fastrand::Rng, variants: usize) -> Self {
        Self { rng, variants, known: HashMap::new() }
    }

    pub fn next(&mut self, kind: Option<usize>) -> &[usize] {
        let (count, order) =
            self.known.entry(kind).or_insert_with(|| (0, (0..self.variants).collect()));
        match *count % self.variants {
            0 => self.rng.shuffle(order),
            _ => order.rotate_left(1),
        }
        *count += 1;
        order
    }
}

pub struct Round<'a, 'c> {
    pub script: &'a Script<'c>,
    pub sides: &'a mut [Side],
    pub ledger: Ledger,
    pub orders: &'a mut Orders,
    /// In seconds, on all variants together. Each unit that is timed corrects its own.
    pub unit_times: &'a mut [f64],
    pub clients: usize,
    /// If there is one, a server is frozen while it rests, and a turn lasts about this long.
    pub slice: Option<Duration>,
    /// No further lap begins after the first, and the round is given up at the second.
    pub ends: [Instant; 2],
}

/// What was seen of each server while the round was timed.
pub struct Seen {
    pub metrics: Vec<Metrics>,
    /// The most by which a server's background work differed from the baseline's, in seconds.
    pub background: f64,
    pub timed: Duration,
}

impl Round<'_, '_> {
    /// `None` if the time ran out before the first lap had ended.
    pub fn play(&mut self) -> Result<Option<Seen>> {
        let script = self.script;
        let laps =
            |unit: &Unit| unit.steps.iter().map(|s| self.ledger.entries[s.number].laps).max();
        // What one unit writes, a later one may read.
        let is_needed = |unit: &Unit| unit.writes && script.rules.writes == Writes::Committed;
        let units = script.units.iter().enumerate();
        let mut units = Vec::from_iter(
            units.filter_map(|(at, unit)| Some((at, laps(unit)?.max(is_needed(unit).into())))),
        );
        units.retain(|&(_, laps)| laps > 0);
        self.warm_up(&units)?;

        let counters = |sides: &[Side]| {
            let read =
                sides.iter().filter(|_| script.writes()).map(|side| Counters::read(&side.admin));
            read.collect::<Result<Vec<_>>>()
        };
        let background =
            |sides: &[Side]| Vec::from_iter(sides.iter().map(Side::background_seconds));
        let (counted, worked) = (counters(self.sides)?, background(self.sides));
        let start = Instant::now();
        if !self.time(units)? {
            return Ok(None);
        }
        let timed = start.elapsed();
        let rises =
            Vec::from_iter(background(self.sides).iter().zip(worked).map(|(now, then)| now - then));
        let mut metrics = vec![Metrics::default(); self.sides.len()];
        for ((metrics, now), then) in metrics.iter_mut().zip(counters(self.sides)?).zip(counted) {
            let rise = now.since(&then);
            metrics.wrote_rows = Some(true);
            metrics.checkpoints = Some(rise.checkpoints());
            metrics.autovacuums = Some(rise.sum(&["tables.autovacuums"]));
        }
        let background = rises.iter().map(|rise| (rise - rises[0]).abs()).fold(0.0, f64::max);
        Ok(Some(Seen { metrics, background, timed }))
    }

    /// A new connection has to read the catalogs, and prepared statements to find their plans. Writes
    /// are rolled back, and the sequences too.
    fn warm_up(&mut self, units: &[(usize, u32)]) -> Result<()> {
        let (script, clients) = (self.script, self.clients as f64);
        let (mut warming, mut spent, mut counts) = (Vec::new(), HashMap::new(), HashMap::new());
        for pass in 0..GENERIC_FROM * self.clients {
            for &(at, _) in units {
                let (unit, time) =
                    (&script.units[at], self.unit_times[at] / self.sides.len() as f64);
                // The key under which it is counted, how often it should run, and for how long at most.
                let need = |step: &Step| match step.protocol {
                    Protocol::Prepared => ((step.number, step.form), GENERIC_FROM, LONG_WARMING),
                    _ => ((step.number, 0), 2, LONG_WARMING),
                };
                let is_cold = |step: &Step| {
                    let (key, times, most) = need(step);
                    let spent = spent.get(&step.number).copied().unwrap_or(0.0) / clients;
                    let is_new = counts.get(&key).copied().unwrap_or(0) < times * self.clients;
                    self.ledger.entries[step.number].laps > 0
                        && ((pass == 0 && spent + time < WARMING)
                            || (is_new && spent + time < most))
                };
                if unit.steps.iter().any(is_cold) {
                    warming.push(unit);
                    for step in &unit.steps {
                        *spent.entry(step.number).or_default() += time;
                        *counts.entry(need(step).0).or_default() += 1;
                    }
                }
            }
        }
        // Those that are too slow to be run so often.
        let mut unripe = BTreeMap::<usize, Vec<_>>::new();
        for unit in units.iter().map(|&(at, _)| &script.units[at]) {
            for (at, step) in unit.steps.iter().enumerate() {
                let count = counts.get(&(step.number, step.form)).copied().unwrap_or(0);
                if step.protocol == Protocol::Prepared
                    && !step.values.is_empty()
                    && matches!(step.kind(), Kind::Read | Kind::Write)
                    && step.statement.executions >= GENERIC_FROM as u64
                    && self.ledger.entries[step.number].laps > 0
                    && count < GENERIC_FROM * self.clients
                {
                    unripe.entry(step.form).or_default().push((unit, at));
                }
            }
        }
        let ripening = Vec::from_iter(unripe.values().map(|first| plans::ripening(first)));
        let commits =
            script.rules.writes == Writes::Committed && warming.iter().any(|unit| unit.writes);
        let limit = Duration::from_secs_f64(10.0 * LONG_WARMING);
        for variant in self.orders.next(Some(usize::MAX)).to_vec() {
            let Side { admin, crowd, .. } = &mut self.sides[variant];
            let finding =
                if commits { admin.column(SEQUENCES, &[])?.concat() } else { String::new() };
            let putting_back = admin.batch(&finding)?.join(";");
            let allowance =
                |step: &Step| self.ledger.entries[step.number].allowance(variant).map(|_| limit);
            let turn = Turn { ending: Ending::Rehearsed, keeps_rows: false, allowance: &allowance };
            let played = crowd.play(&warming, turn)?;
            check_connection(variant, &warming, &played)?;
            for unit in &ripening {
                let turn = Turn { ending: Ending::ReadOnly, allowance: &|_| Some(limit), ..turn };
                let each = vec![unit; self.clients];
                check_connection(variant, &each, &crowd.play(&each, turn)?)?;
            }
            if commits {
                admin.execute(&putting_back)?;
                let unit = Unit::of(Step::plain(AFTER_WARMING.into()));
                let turn =
                    Turn { ending: Ending::AsLogged, allowance: &|_| Some(10 * limit), ..turn };
                crowd.play(&vec![&unit; self.clients], turn)?;
            }
        }
        Ok(())
    }

    /// Plays each unit as many laps as it has, and says whether the first lap was finished.
    fn time(&mut self, mut units: Vec<(usize, u32)>) -> Result<bool> {
        let freeze = |side: &Side| Some(Family::default().freeze(&[side.postmaster?]).0);
        let is_sliced = self.slice.is_some();
        let mut frozen =
            Vec::from_iter(self.sides.iter().map(|side| is_sliced.then(|| freeze(side))));
        let slice = self.slice.unwrap_or_default().as_secs_f64() * self.sides.len() as f64;
        let least = if self.clients > 1 { UNITS_A_CLIENT * self.clients } else { 1 };
        // What clients do to each other depends on the mix, so after the first lap it is the log's.
        let weights = units.iter().map(|&(at, _)| self.script.units[at].weight);
        let heaviest = Some(weights.fold(0.0, f64::max)).filter(|_| self.clients > 1);
        let (mut lap, mut next, mut turn) = (0, 0, Vec::new());
        loop {
            let mut time = 0.0;
            turn.clear();
            while turn.len() < least || time < slice {
                if next >= units.len() {
                    (lap, next) = (lap + 1, 0);
                    let is_late = Instant::now() > self.ends[0];
                    let is_wanted = |step: &Step| {
                        let entry = &self.ledger.entries[step.number];
                        lap < entry.laps && !entry.is_spent
                    };
                    units.retain(|&(at, _)| {
                        !is_late && self.script.units[at].steps.iter().any(is_wanted)
                    });
                }
                let Some(&(at, _)) = units.get(next) else { break };
                next += 1;
                if heaviest.is_none_or(|most| is_due(at, lap, self.script.units[at].weight / most))
                {
                    turn.push((at, lap));
                    time += self.unit_times[at];
                }
            }
            if turn.is_empty() || Instant::now() > self.ends[1] {
                return Ok(turn.first().is_none_or(|&(_, lap)| lap > 0));
            }
            let playing = Vec::from_iter(turn.iter().map(|&(at, _)| &self.script.units[at]));
            let first =
                playing[0].steps.iter().find(|step| step.is_timed()).map(|step| step.number);
            let kind = first.filter(|_| playing.len() == 1).or(Some(usize::MAX - 1));
            let mut played = Vec::from_iter(self.sides.iter().map(|_| Vec::new()));
            let mut wall = Duration::ZERO;
            for &variant in self.orders.next(kind) {
                let allowance = |step: &Step| self.ledger.entries[step.number].allowance(variant);
                let turn =
                    Turn { ending: Ending::AsLogged, keeps_rows: false, allowance: &allowance };
                let (side, start) = (&mut self.sides[variant], Instant::now());
                frozen[variant] = None;
                played[variant] = side.crowd.play(&playing, turn)?;
                frozen[variant] = is_sliced.then(|| freeze(side));
                wall += start.elapsed();
                check_connection(variant, &playing, &played[variant])?;
            }
            // The turn's wall time is shared out by the time that each unit was waited for.
            let waited = |place: usize| {
                played.iter().map(|all| all[place].time().as_secs_f64() + 1e-9).sum::<f64>()
            };
            let scale = wall.as_secs_f64() / (0..turn.len()).map(waited).sum::<f64>();
            for (place, &(at, lap)) in turn.iter().enumerate() {
                self.ledger.add(
                    playing[place],
                    lap,
                    heaviest.filter(|_| lap > 0).unwrap_or(playing[place].weight),
                    &Vec::from_iter(played.iter().map(|all| &all[place])),
                );
                let weight = 1.0 / f64::from(lap + 1);
                self.unit_times[at] += weight * (scale * waited(place) - self.unit_times[at]);
            }
        }
    }
}

/// Whether a unit is played in this lap: in the first, and in a `share` of the others, which are not
/// the same for all units.
fn is_due(unit: usize, lap: u32, share: f64) -> bool {
    let plays = |laps: u32| (f64::from(laps) * share + (unit % 64) as f64 * 37.0 / 64.0).floor();
    lap == 0 || plays(lap) > plays(lap - 1)
}

/// Which variant has lost its connection.
#[derive(Debug)]
pub struct LostOn(pub usize);

impl std::fmt::Display for LostOn {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the connection was lost")
    }
}

fn check_connection(variant: usize, units: &[&Unit], played: &[Played]) -> Result<()> {
    for (unit, played) in units.iter().zip(played) {
        if let Some((at, Mishap::Lost)) = played.mishap {
            let during =
                format!("it was running \"{}\"", shortened(&unit.steps[at].statement.text));
            return Err(anyhow!(Failure::new(Fault::Lost, during)).context(LostOn(variant)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_unit_is_played_in_its_share_of_the_laps() {
        for unit in 0..100 {
            let laps = |share| (0..=80).filter(|&lap| is_due(unit, lap, share)).count();
            assert_eq!([laps(1.0), laps(0.125)], [81, 11]);
        }
    }

    #[test]
    fn each_variant_takes_each_place_equally_often_in_each_kind_of_turn() {
        let mut orders = Orders::new(fastrand::Rng::with_seed(1), 3);
        let mut places = [[[0; 3]; 3]; 2];
        for turn in 0..60 {
            let order = orders.next(Some(turn % 2));
            order
                .iter()
                .enumerate()
                .for_each(|(place, &variant)| places[turn % 2][variant][place] += 1);
        }
        assert_eq!(places, [[[10; 3]; 3]; 2]);
    }
}
