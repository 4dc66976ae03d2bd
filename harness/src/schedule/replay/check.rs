//! The untimed pass in which every variant plays the log, and results and plans are compared.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_capture::Kind;
use benchprobe_model::replay::Unchecked;

use super::answers::{self, Mismatch, Outcome, digest};
use super::found::{Found, Parted, Planned, Showing};
use super::hidden::{Hidden, draws_lots};
use super::plans;
use super::stage::{Side, Stage};
use super::trial::Trial;
use crate::instrument::rows::{Likeness, Order};
use crate::instrument::statistics::Statistics;
use crate::load::replay::crowd::{Ending, Mishap, Played, Turn};
use crate::load::replay::omission::Omission;
use crate::load::replay::refusal::Refusal;
use crate::load::replay::script::{Script, Step, Unit};
use crate::sys::progress;

/// A variant that takes this many times the baseline's time, and its slack besides, is cut short.
pub const HOPELESS: u32 = 4;
const LEAST_SLACK: Duration = Duration::from_secs(1);
/// So many executions of each statement are explained, and after them only those that stand out.
const EXPLAINED: u64 = 3;

pub struct Checked {
    /// By a statement's place in the capture.
    pub found: BTreeMap<usize, Found>,
    /// How long each unit took, on all variants together.
    pub unit_times: Vec<Duration>,
}

struct Check<'a, 'c> {
    script: &'a mut Script<'c>,
    trial: &'a mut Trial,
    sides: Vec<Side>,
    work_alike: Vec<bool>,
    found: BTreeMap<usize, Found>,
    parted: Parted,
    /// What all variants together may still take beyond the hopeless.
    slack: Duration,
}

/// Units that have not begun by `end` are left out.
pub fn run(
    stage: &mut Stage,
    script: &mut Script,
    trial: &mut Trial,
    end: Instant,
) -> Result<Checked> {
    let sides = stage.open(&Vec::from_iter(0..stage.variants()), None, 1)?;
    let manner = |side: &Side| side.admin.version() / 10_000;
    let work_alike = sides.iter().enumerate().map(|(variant, side)| {
        let mut settings = stage.differing_settings(variant);
        manner(side) == manner(&sides[0])
            && stage.shares_layout(variant)
            && !settings.any(|name| name.contains("mem"))
    });
    let (work_alike, slack) = (work_alike.collect(), stage.plan.experiment.budget.0 / 10);
    let (units, found, parted) = (script.units.len(), BTreeMap::new(), Parted::default());
    let mut check = Check { script, trial, sides, work_alike, found, parted, slack };
    let mut unit_times = Vec::new();
    for at in 0..units {
        progress::status(format_args!("comparing results: {}%", 100 * at / units));
        if Instant::now() > end {
            check.script.units[at].omit_all(Omission::NoTime);
        }
        unit_times.push(check.unit(at)?);
    }
    let Check { sides, mut found, .. } = check;
    if !stage.rules.is_borrowed {
        for planned in
            found.values_mut().flat_map(|found| &mut found.planned).filter(|p| p.differs())
        {
            let tables = Vec::from_iter(planned.tables());
            let read = |side: &Side| Statistics::read(&side.admin, &tables).ok();
            let statistics = Vec::from_iter(sides.iter().map(read));
            let may_be_luck = |v| planned.differs_on(v) && statistics[v] != statistics[0];
            planned.may_be_luck = (0..sides.len()).map(may_be_luck).collect();
        }
    }
    stage.close(sides, script.writes())?;
    Ok(Checked { found, unit_times })
}

impl Check<'_, '_> {
    fn unit(&mut self, at: usize) -> Result<Duration> {
        let (start, false_starts) = (Instant::now(), self.trial.false_starts);
        let mut played =
            vec![self.trial.settle(self.script, at, &mut self.sides[0].crowd, false)?];
        let unit = &mut self.script.units[at];
        if unit.steps.is_empty() {
            return Ok(Duration::ZERO);
        }
        let seen = Some(&self.trial.seen[at]).filter(|seen| seen.len() == unit.steps.len());
        for (index, (step, answer)) in unit.steps.iter_mut().zip(&played[0].answers).enumerate() {
            let found = self.found.entry(step.number).or_insert_with(|| Found {
                showings: vec![Showing::default(); self.sides.len()],
                unchecked: answers::foregone(step),
                ..Found::default()
            });
            let Some(answer) = answer else { continue };
            step.had_rows = answer.rows > 0;
            found.sampled += 1;
            found.showings[0].time += answer.time;
            let rows = digest(answer, self.trial.salt, Order::Ignored);
            found.showings[0].digest.get_or_insert_with(|| rows.to_string());
            let before = seen.and_then(|seen| seen[index].as_ref());
            if before.is_some_and(|before| before.compare(&rows) != Likeness::Same) {
                found.unchecked.get_or_insert(Unchecked::Varies);
            }
        }
        let mut is_upset = self.trial.false_starts > false_starts;
        for variant in 1..self.sides.len() {
            played.push(self.play(at, variant, &mut is_upset)?);
        }
        let time = start.elapsed();
        let unit = &self.script.units[at];
        for (index, step) in unit.steps.iter().enumerate() {
            let is_answered =
                |played: &Played| played.answers.get(index).is_some_and(Option::is_some);
            let Some(found) = self.found.get_mut(&step.number) else { continue };
            for (showing, other) in found.showings.iter_mut().zip(&played) {
                if is_answered(&played[0]) && !is_answered(other) {
                    is_upset |= unit.writes_by(step);
                    // As when its BEGIN has failed.
                    if showing.error.is_none() {
                        showing.unchecked.get_or_insert(Unchecked::AfterDifference);
                    }
                }
            }
        }
        for step in 0..self.script.units[at].steps.len() {
            self.compare((at, step), &played, is_upset)?;
        }
        Ok(time)
    }

    /// Plays a unit on a variant, without the steps that fail there.
    fn play(&mut self, at: usize, variant: usize, is_upset: &mut bool) -> Result<Played> {
        let (mut skipped, mut doubted) = (HashSet::new(), HashSet::new());
        loop {
            let allowance = |step: &Step| {
                let showings = &self.found.get(&step.number)?.showings;
                let (base, own) = (&showings[0], &showings[variant]);
                let most = HOPELESS * base.time + (self.slack / 2).max(LEAST_SLACK);
                let is_out =
                    own.error.is_some() || own.is_cut_short || skipped.contains(&step.number);
                (!is_out).then(|| most.saturating_sub(own.time))
            };
            let turn = Turn { ending: Ending::AsLogged, keeps_rows: true, allowance: &allowance };
            let (unit, crowd) = (&self.script.units[at], &mut self.sides[variant].crowd);
            let mut played = crowd.play_one(unit, turn)?;
            crowd.reconnect()?;
            let Some((index, mishap)) = played.mishap.take() else {
                for (step, answer) in unit.steps.iter().zip(&played.answers) {
                    let time = answer.as_ref().map_or(Duration::ZERO, |answer| answer.time);
                    spend(&mut self.found, &mut self.slack, (step.number, variant), time);
                }
                return Ok(played);
            };
            *is_upset = true;
            let Step { number, statement, .. } = unit.steps[index];
            let refusal = match mishap {
                Mishap::Lost => Refusal::lost(),
                Mishap::Refused(refusal) | Mishap::Unready(refusal) => *refusal,
                Mishap::Overdue(time) => {
                    let showing = spend(&mut self.found, &mut self.slack, (number, variant), time);
                    (showing.is_cut_short, showing.unchecked) = (true, Some(Unchecked::TooSlow));
                    skipped.insert(number);
                    continue;
                }
            };
            // The application may have declared a type that this release cannot work out.
            if self.trial.find_types(self.script, (at, index), &refusal, crowd)? {
                spend(&mut self.found, &mut self.slack, (number, variant), Duration::ZERO).mended =
                    Some(refusal.in_safe_words(&statement.text));
                continue;
            } else if doubted.insert(number) {
                continue;
            } else if !skipped.insert(number) {
                // What fails is not the step, but what comes before the unit.
                return Ok(Played::default());
            }
            let has_parted = self.parted.are_unknown || !self.parted.tables.is_empty();
            let showing =
                spend(&mut self.found, &mut self.slack, (number, variant), Duration::ZERO);
            match refusal.is(&["23"]) && (has_parted || skipped.len() > 1) {
                true => showing.unchecked = Some(Unchecked::AfterDifference),
                // Others are at work there.
                false if self.script.rules.is_borrowed && refusal.is_conflict() => {
                    showing.unchecked = Some(Unchecked::Varies)
                }
                false => {
                    showing.error =
                        Some((refusal.sqlstate.clone(), refusal.in_safe_words(&statement.text)))
                }
            }
        }
    }

    fn compare(
        &mut self,
        (at, index): (usize, usize),
        played: &[Played],
        is_upset: bool,
    ) -> Result<()> {
        let unit: &Unit = &self.script.units[at];
        let step = &unit.steps[index];
        let all = Vec::from_iter(played.iter().map(|played| played.answers.get(index)?.as_ref()));
        let (Some(base), Some(found)) = (all[0], self.found.get_mut(&step.number)) else {
            return Ok(());
        };
        let hidden = &self.trial.hidden[&step.number];
        let mismatches = all.iter().enumerate().skip(1).filter_map(|(variant, &answer)| {
            let is_open = found.unchecked.is_none() && found.showings[variant].digest.is_none();
            Some((
                variant,
                answer.filter(|other| is_open && !answers::are_same(step, [base, other]))?,
            ))
        });
        let mismatches = Vec::from_iter(mismatches);
        let gaps = all.iter().zip(&found.showings).map(|(answer, showing)| match answer {
            Some(answer) => answer.time.abs_diff(base.time),
            None => showing.time,
        });
        let gap = gaps.max().unwrap_or_default();
        let stands_out = |best: &Planned| gap > 2 * best.gap && gap > base.time / 2;
        let is_wanted = found.sampled <= EXPLAINED || found.planned.as_ref().is_none_or(stands_out);
        let mut planned = None;
        if is_wanted || !mismatches.is_empty() {
            let plans =
                self.sides.iter_mut().map(|side| plans::explain(&mut side.crowd, unit, index));
            let plans = plans.collect::<Result<_>>()?;
            planned = Some(Planned { unit: at, at: index, plans, gap, may_be_luck: Vec::new() });
        }
        let mut has_parted =
            all.iter().any(|answer| answer.is_none_or(|other| other.rows != base.rows));
        for (variant, other) in mismatches {
            let plans = [0, variant].map(|v| planned.as_ref().and_then(|p| p.plans[v].as_ref()));
            let (answers, work_alike) = ([base, other], self.work_alike[variant]);
            let (first, rest) = self.sides.split_at_mut(variant);
            let outcome = match self.parted.may_reach(planned.as_ref()) {
                true => Outcome::Unchecked(Unchecked::AfterDifference),
                false => {
                    Mismatch { unit, at: index, answers, plans, work_alike, hidden: hidden.chance }
                        .examine([&mut first[0].crowd, &mut rest[0].crowd])?
                }
            };
            match outcome {
                Outcome::Same => {}
                Outcome::Unchecked(why @ (Unchecked::Varies | Unchecked::Volatile)) => {
                    found.unchecked = Some(why)
                }
                Outcome::Unchecked(why) => found.showings[variant].unchecked = Some(why),
                Outcome::Differs => {
                    has_parted = true;
                    for (variant, answer) in [(0, base), (variant, other)] {
                        let rows = digest(answer, self.trial.salt, answers::order_of(step));
                        found.showings[variant].digest = Some(rows.to_string());
                    }
                }
            }
        }
        let rank = |planned: &Planned| (planned.differs(), planned.gap);
        found.planned = found.planned.take().into_iter().chain(planned).max_by_key(rank);
        if unit.writes_by(step) && !step.kind().is_control() {
            let text = step.statement.text.to_lowercase();
            // Another plan gives the ids of a sequence to other rows.
            let is_reordered =
                text.starts_with("insert") && found.planned.as_ref().is_some_and(Planned::differs);
            if found.draws_lots.is_none() {
                // A plan shows the defaults of columns.
                let plan = found.planned.as_ref().and_then(|planned| planned.plans[0].as_ref());
                let plan = plan.map_or("", |plan| &plan.json);
                let calls = Vec::from_iter(answers::calls(plan)).join(" ");
                let within = Hidden::of(&self.sides[0].admin, &calls, &[])?.draws_lots;
                found.draws_lots =
                    Some(within || hidden.draws_lots || draws_lots(plan) || draws_lots(&step.sql));
            }
            let is_by_chance =
                step.statement.traits.arbitrary_rows || found.draws_lots == Some(true);
            if has_parted || is_upset || is_reordered || is_by_chance {
                let tables =
                    Vec::from_iter(found.planned.iter().flat_map(Planned::tables).cloned());
                self.parted.are_unknown |= tables.is_empty() && step.kind() == Kind::Write;
                self.parted.tables.extend(tables.into_iter().chain(hidden.names.iter().cloned()));
            }
        }
        Ok(())
    }
}

/// Adds to a variant's time for a statement, and takes from the slack what is beyond the hopeless.
fn spend<'f>(
    found: &'f mut BTreeMap<usize, Found>,
    slack: &mut Duration,
    (statement, variant): (usize, usize),
    time: Duration,
) -> &'f mut Showing {
    let showings = &mut found.entry(statement).or_default().showings;
    showings[variant].time += time;
    let excess = showings[variant].time.saturating_sub(HOPELESS * showings[0].time);
    *slack = slack.saturating_sub(excess.min(time));
    &mut showings[variant]
}
