//! Adds up a round's executions. One counts only if it worked, and did alike, on every variant:
//! a failure is quick, and must not pass for speed.

use std::time::Duration;

use benchprobe_capture::Kind;

use crate::load::replay::crowd::{Mishap, Played};
use crate::load::replay::refusal::Refusal;
use crate::load::replay::script::Unit;

#[derive(Clone, Default)]
struct Sum {
    executions: u64,
    /// How many of the log's executions they stand for.
    weight: f64,
    /// For each variant, in seconds, with each multiplied by its weight.
    times: Vec<f64>,
}

/// One statement's part in a round.
#[derive(Clone, Default)]
pub struct Entry {
    /// How often its sample is timed; 0 if it only runs for the sake of others.
    pub laps: u32,
    /// For each variant, the time that it may still take. `None` where it fails.
    pub left: Vec<Option<Duration>>,
    /// The most for one execution.
    timeout: Duration,
    /// Of the first lap, and of the later ones.
    sums: [Sum; 2],
    is_cut_short: Vec<bool>,
    /// For each variant, whether it has followed a write that only others made.
    is_spared: Vec<bool>,
    /// It failed or found nothing to do when it was played again, so only its first lap counts.
    pub is_spent: bool,
    /// For each variant, an error in the first lap that the baseline did not have.
    pub refusals: Vec<Option<Refusal>>,
}

/// One variant's executions of a statement.
pub struct Total {
    pub executions: u64,
    pub time: Duration,
    /// Some were cancelled or never sent, so the time is only the least that they would take.
    pub is_cut_short: bool,
}

impl Entry {
    pub fn new(laps: u32, left: Vec<Option<Duration>>, timeout: Duration) -> Self {
        let sum = Sum { executions: 0, weight: 0.0, times: vec![0.0; left.len()] };
        let (is_cut_short, refusals) = (vec![false; left.len()], vec![None; left.len()]);
        Self {
            laps,
            left,
            timeout,
            sums: [sum.clone(), sum],
            is_spared: is_cut_short.clone(),
            is_cut_short,
            is_spent: false,
            refusals,
        }
    }

    pub fn allowance(&self, variant: usize) -> Option<Duration> {
        self.left[variant]
            .filter(|_| !self.is_cut_short[variant])
            .map(|left| left.min(self.timeout))
    }

    pub fn total(&self, variant: usize) -> Option<Total> {
        let sums = &self.sums[..if self.is_spent { 1 } else { 2 }];
        let (executions, is_cut_short) =
            (sums.iter().map(|sum| sum.executions).sum(), self.is_cut_short[variant]);
        let weight = sums.iter().map(|sum| sum.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let time = |variant: usize| {
            let mean = sums.iter().map(|sum| sum.times[variant]).sum::<f64>() / weight;
            Duration::from_secs_f64(mean * executions as f64)
        };
        // A bound that is near the baseline's time says nothing.
        let is_telling = !self.is_cut_short[0] && (!is_cut_short || time(variant) > 2 * time(0));
        let counts = self.left[variant].is_some()
            && !self.is_spared[variant]
            && is_telling
            && !time(variant).is_zero();
        counts.then(|| Total { executions, time: time(variant), is_cut_short })
    }
}

pub struct Ledger {
    /// By a statement's place in the capture.
    pub entries: Vec<Entry>,
    pub units: u64,
    /// For each variant, the units that ended in a deadlock or a serialization failure.
    pub conflicts: Vec<u64>,
}

impl Ledger {
    /// Takes what each variant made of a unit in a lap, which is counted from 0, and how many of the
    /// log's units this one stands for.
    pub fn add(&mut self, unit: &Unit, lap: u32, weight: f64, played: &[&Played]) {
        let refusals = Vec::from_iter(played.iter().map(|played| match &played.mishap {
            Some((at, Mishap::Refused(refusal))) => Some((*at, refusal)),
            _ => None,
        }));
        let mut has_conflict = false;
        for (count, refusal) in self.conflicts.iter_mut().zip(&refusals) {
            let is_conflict = refusal.is_some_and(|(_, refusal)| refusal.is_conflict());
            (*count, has_conflict) = (*count + u64::from(is_conflict), has_conflict || is_conflict);
        }
        self.units += 1;
        // What follows a write that a variant has skipped has less to do there.
        let mut has_skipped = vec![false; played.len()];
        for (at, step) in unit.steps.iter().enumerate() {
            let entry = &mut self.entries[step.number];
            let base = played[0].answers[at].as_ref();
            let had_rows =
                if lap == 0 { base.is_some_and(|base| base.rows > 0) } else { step.had_rows };
            let (mut times, mut counts) = (Vec::with_capacity(played.len()), base.is_some());
            counts &= played.len() == 1 || has_skipped[1..].contains(&false);
            for (variant, played) in played.iter().enumerate() {
                let time = match (&played.answers[at], &played.mishap) {
                    (Some(answer), _) => {
                        counts &= step.kind() != Kind::Write || (answer.rows > 0) == had_rows;
                        answer.time
                    }
                    (_, Some((place, Mishap::Overdue(time)))) if *place == at => {
                        entry.is_cut_short[variant] = true;
                        *time
                    }
                    _ => {
                        counts &= entry.allowance(variant).is_none();
                        Duration::ZERO
                    }
                };
                times.push(time);
                entry.left[variant] = entry.left[variant].map(|left| left.saturating_sub(time));
                let own = refusals[variant]
                    .filter(|(place, _)| *place == at && lap == 0 && base.is_some());
                own.into_iter()
                    .for_each(|(_, refusal)| entry.refusals[variant] = Some((**refusal).clone()));
            }
            for (variant, has_skipped) in has_skipped.iter_mut().enumerate() {
                entry.is_spared[variant] |= *has_skipped && counts;
                *has_skipped |=
                    base.is_some() && played[variant].answers[at].is_none() && unit.writes_by(step);
            }
            if lap < entry.laps && counts {
                let sum = &mut entry.sums[usize::from(lap > 0)];
                (sum.executions, sum.weight) = (sum.executions + 1, sum.weight + weight);
                sum.times
                    .iter_mut()
                    .zip(times)
                    .for_each(|(sum, time)| *sum += weight * time.as_secs_f64());
            } else if (1..entry.laps).contains(&lap) && !has_conflict {
                entry.is_spent = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use benchprobe_capture::Statement;

    use super::*;
    use crate::load::replay::client::Answer;
    use crate::load::replay::script::Step;

    const MS: Duration = Duration::from_millis(1);

    fn done(ms: u32, rows: u64) -> Played {
        let answer = Answer { time: ms * MS, rows, ..Answer::default() };
        Played { answers: vec![Some(answer)], mishap: None }
    }

    fn not_done(mishap: Option<Mishap>) -> Played {
        Played { answers: vec![None], mishap: mishap.map(|mishap| (0, mishap)) }
    }

    fn refused(sqlstate: &str) -> Played {
        not_done(Some(Mishap::Refused(
            Refusal { sqlstate: sqlstate.into(), ..Refusal::default() }.into(),
        )))
    }

    /// The executions, the milliseconds and whether it was cut short, for both variants of one write.
    fn totals(turns: &[(u32, Played, Played)]) -> [Option<(u64, u128, bool)>; 2] {
        let statement = Statement { kind: Kind::Write, ..Statement::default() };
        let unit =
            Unit::of(Step { statement: &statement, had_rows: true, ..Step::plain(String::new()) });
        let entries = vec![Entry::new(3, vec![Some(100 * MS); 2], 100 * MS)];
        let mut ledger = Ledger { entries, units: 0, conflicts: vec![0; 2] };
        turns.iter().for_each(|(lap, base, other)| ledger.add(&unit, *lap, 1.0, &[base, other]));
        [0, 1].map(|v| {
            ledger.entries[0].total(v).map(|t| (t.executions, t.time.as_millis(), t.is_cut_short))
        })
    }

    #[test]
    fn a_failure_or_a_write_that_finds_nothing_counts_for_neither() {
        let turns = [
            (0, done(5, 1), done(6, 1)),
            (0, done(5, 1), refused("23505")),
            (0, done(5, 1), done(1, 0)),
        ];
        assert_eq!(totals(&turns), [Some((1, 5, false)), Some((1, 6, false))]);
    }

    #[test]
    fn later_laps_count_only_if_all_of_them_worked_but_for_deadlocks() {
        let with =
            |last| totals(&[(0, done(5, 1), done(5, 1)), (1, done(5, 1), done(5, 1)), last])[0];
        assert_eq!(with((2, done(1, 0), done(1, 0))), Some((1, 5, false)));
        assert_eq!(with((2, refused("40P01"), done(5, 1))), Some((2, 10, false)));
    }

    #[test]
    fn an_execution_weighs_as_much_as_it_stands_for() {
        let unit = Unit::of(Step::plain(String::new()));
        let entries = vec![Entry::new(1, vec![Some(100 * MS)], 100 * MS)];
        let mut ledger = Ledger { entries, units: 0, conflicts: vec![0] };
        ledger.add(&unit, 0, 9.0, &[&done(1, 1)]);
        ledger.add(&unit, 0, 1.0, &[&done(11, 1)]);
        assert_eq!(ledger.entries[0].total(0).unwrap().time, 2 * 2 * MS);
    }

    #[test]
    fn what_follows_a_skipped_write_does_not_count_for_that_variant() {
        let statement = Statement { kind: Kind::Write, ..Statement::default() };
        let mut unit = Unit::of(Step { statement: &statement, ..Step::plain(String::new()) });
        unit.steps.push(Step { number: 1, ..Step::plain(String::new()) });
        let then = |mut first: Played| {
            first.answers.extend(done(5, 1).answers);
            first
        };
        let (whole, skipping) = (then(done(5, 1)), then(not_done(None)));
        for (played, expected) in [
            (&[&whole, &skipping][..], &[false, false][..]),
            (&[&whole, &skipping, &whole], &[true, false, true]),
        ] {
            let mut entries = vec![Entry::new(1, vec![Some(100 * MS); played.len()], 100 * MS); 2];
            entries[0].left[1] = None;
            let mut ledger = Ledger { entries, units: 0, conflicts: vec![0; played.len()] };
            ledger.add(&unit, 0, 1.0, played);
            let counted = (0..played.len()).map(|v| ledger.entries[1].total(v).is_some());
            assert_eq!(Vec::from_iter(counted), expected);
        }
    }

    #[test]
    fn what_was_cut_short_is_a_bound_for_the_whole_sample() {
        let cut = |base| {
            let overdue = not_done(Some(Mishap::Overdue(100 * MS)));
            totals(&[(0, done(1, 1), overdue), (0, done(base, 1), not_done(None))])
        };
        assert_eq!(cut(9), [Some((2, 10, false)), Some((2, 100, true))]);
        assert_eq!(cut(90)[1], None);
    }
}
