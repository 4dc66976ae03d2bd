//! Tries the log on the baseline: mends what can be mended, leaves out what fails, and thins the
//! sample until rounds of it fit the budget.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_capture::Kind;

use super::answers::digest;
use super::hidden::{self, Hidden};
use super::ration::Ration;
use super::stage::Stage;
use crate::instrument::rows::{Order, Rows};
use crate::load::replay::crowd::{Crowd, Ending, Mishap, Played, Turn};
use crate::load::replay::omission::Omission;
use crate::load::replay::refusal::{READ_ONLY, Refusal, UNIQUE_VIOLATION};
use crate::load::replay::script::{Script, Step, Unit, Writes};
use crate::load::replay::types;
use crate::sys::progress;

/// For one unit. Each row that collides takes one.
const MOST_TRIES: u32 = 500;
/// The sample should let this many rounds fit the budget.
const ROUNDS: u32 = 16;

pub struct Trial {
    pub salt: u64,
    /// What each step of each unit returned.
    pub seen: Vec<Vec<Option<Rows>>>,
    /// Why a statement failed, in safe words.
    pub failures: BTreeMap<usize, String>,
    /// How often a unit that writes was given up halfway, which may have used up numbers of a sequence.
    pub false_starts: u32,
    /// For each statement that was tried.
    pub hidden: HashMap<usize, Hidden>,
    too_slow: HashSet<usize>,
    /// Those forms for which types were looked for.
    typed: HashSet<usize>,
    timeout: Duration,
}

impl Trial {
    pub fn run(
        stage: &mut Stage,
        script: &mut Script,
        earlier: Option<&HashMap<usize, u64>>,
    ) -> Result<Self> {
        let (budget, variants) = (stage.plan.experiment.budget.0, stage.variants() as u32);
        let second = Duration::from_secs(1);
        let whole = (budget / (ROUNDS * variants)).max(second.min(budget / 8));
        let mut ration = Ration::new(whole, &script.units, earlier);
        let mut trial = Self {
            salt: fastrand::u64(..),
            seen: vec![Vec::new(); script.units.len()],
            failures: BTreeMap::new(),
            false_starts: 0,
            hidden: HashMap::new(),
            too_slow: HashSet::new(),
            typed: HashSet::new(),
            timeout: stage.timeout,
        };
        let mut sides = stage.open(&[0], None, 1)?;
        let is_borrowed = script.rules.is_borrowed;
        let foreign =
            if is_borrowed { hidden::foreign_tables(&sides[0].admin)? } else { Vec::new() };
        let (start, most) = (Instant::now(), (budget / (2 * variants + 2)).max(2 * second));
        for at in 0..script.units.len() {
            progress::status(format_args!("trying the log on {}", stage.name(0)));
            let unit = &mut script.units[at];
            unit.omit_where(|s| trial.too_slow.contains(&s.number).then_some(Omission::TooSlow));
            if start.elapsed() > most || !ration.admits(unit) {
                unit.omit_all(Omission::NoTime);
            }
            for step in &unit.steps {
                if let Entry::Vacant(entry) = trial.hidden.entry(step.number) {
                    entry.insert(Hidden::of(&sides[0].admin, &step.sql, &foreign)?);
                }
            }
            unit.omit_where(|step| {
                trial.hidden[&step.number].harm.filter(|_| is_borrowed && step.is_timed())
            });
            let (began, tried) =
                (Instant::now(), Vec::from_iter(unit.steps.iter().map(|s| s.number)));
            let played = trial.see(script, at, &mut sides[0].crowd)?;
            let mut rest = began.elapsed();
            for (step, answer) in script.units[at].steps.iter().zip(&played.answers) {
                let time = answer.as_ref().map_or(Duration::ZERO, |answer| answer.time);
                ration.charge(step.number, 1, time);
                rest = rest.saturating_sub(time);
            }
            let is_late = tried.iter().any(|number| trial.too_slow.contains(number));
            let rest = if is_late { Duration::ZERO } else { rest };
            tried.iter().for_each(|&number| ration.charge(number, 0, rest / tried.len() as u32));
        }
        let was_quick = start.elapsed() < 2 * whole;
        stage.close(sides, script.writes())?;
        // Otherwise the rows that it has seen have other ids than they will get from now on.
        if trial.false_starts > 0 && script.rules.writes == Writes::Committed && was_quick {
            let mut sides = stage.open(&[0], None, 1)?;
            for at in 0..script.units.len() {
                trial.see(script, at, &mut sides[0].crowd)?;
            }
            stage.close(sides, true)?;
        }
        Ok(trial)
    }

    fn see(&mut self, script: &mut Script, at: usize, crowd: &mut Crowd) -> Result<Played> {
        let played = self.settle(script, at, crowd, true)?;
        let rows = |answer| digest(answer, self.salt, Order::Ignored);
        self.seen[at] = played.answers.iter().map(|answer| answer.as_ref().map(rows)).collect();
        Ok(played)
    }

    /// Plays a unit on the baseline until what is left of it works. If `is_wary`, it must prove that
    /// it writes before it may.
    pub fn settle(
        &mut self,
        script: &mut Script,
        at: usize,
        crowd: &mut Crowd,
        is_wary: bool,
    ) -> Result<Played> {
        let end = Instant::now() + 2 * self.timeout;
        for _ in 0..MOST_TRIES {
            if Instant::now() > end {
                script.units[at].omit_all(Omission::NoTime);
            }
            let (unit, timeout) = (&script.units[at], self.timeout);
            if unit.steps.is_empty() {
                break;
            }
            let ending = if is_wary && !unit.writes { Ending::ReadOnly } else { Ending::AsLogged };
            let turn = Turn { ending, keeps_rows: true, allowance: &|_| Some(timeout) };
            let mut played = crowd.play_one(unit, turn)?;
            let Some((step, mishap)) = played.mishap.take() else { return Ok(played) };
            self.false_starts += u32::from(unit.writes);
            crowd.reconnect()?;
            if let Some((why, refusal)) = self.mend(script, (at, step), mishap, crowd)? {
                let Step { number, statement, .. } = script.units[at].steps[step];
                let words = refusal.map(|refusal| refusal.in_safe_words(&statement.text));
                words
                    .into_iter()
                    .for_each(|words| _ = self.failures.entry(number).or_insert(words));
                script.units[at].omit(step, why);
            } else if script.units[at].steps.get(step).is_some_and(|step| step.room.is_needed()) {
                self.make_room(&mut script.units[at], step, crowd, end)?;
            }
        }
        script.units[at].omit_all(Omission::FailsOnBaseline);
        Ok(Played::default())
    }

    /// Finds the rows that are in the way of a run of INSERTs, each by itself. Otherwise the whole
    /// transaction would be played again for each row.
    fn make_room(
        &self,
        unit: &mut Unit,
        from: usize,
        crowd: &mut Crowd,
        end: Instant,
    ) -> Result<()> {
        let allowance = |_: &Step| Some(self.timeout);
        let turn = Turn { ending: Ending::RolledBack, keeps_rows: false, allowance: &allowance };
        // An earlier write of another kind may have taken the row away.
        let inserts = |step: &Step| step.statement.text.to_lowercase().starts_with("insert");
        let count = unit
            .steps
            .iter()
            .take_while(|s| inserts(s) || !unit.writes_by(s) || s.kind() == Kind::Begin)
            .count();
        for at in from..count {
            while inserts(&unit.steps[at]) && Instant::now() < end {
                let mishap =
                    crowd.play_one(&unit.with_only(at, [unit.steps[at].clone()]), turn)?.mishap;
                crowd.reconnect()?;
                let room = &mut unit.steps[at].room;
                let helps = match mishap {
                    Some((_, Mishap::Refused(why))) => {
                        why.is(&[UNIQUE_VIOLATION]) && room.widen(&why)
                    }
                    Some((_, Mishap::Unready(why))) => room.overlook_references(&why),
                    _ => false,
                };
                if !helps {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Why the step must go, unless it is worth another try.
    fn mend(
        &mut self,
        script: &mut Script,
        (at, step): (usize, usize),
        mishap: Mishap,
        crowd: &mut Crowd,
    ) -> Result<Option<(Omission, Option<Refusal>)>> {
        let (rules, unit) = (script.rules, &mut script.units[at]);
        let Step { number, statement, room, values, .. } = &mut unit.steps[step];
        let has_values = !values.is_empty();
        let refusal = match mishap {
            Mishap::Lost => Refusal::lost(),
            Mishap::Overdue(_) => {
                self.too_slow.insert(*number);
                let words = format!("it takes over {:.1} s", self.timeout.as_secs_f64());
                self.failures.insert(*number, words);
                return Ok(Some((Omission::TooSlow, None)));
            }
            Mishap::Unready(refusal) if room.is_needed() => {
                let helps = room.overlook_references(&refusal);
                return Ok((!helps).then_some((Omission::DataDiffers, Some(*refusal))));
            }
            Mishap::Refused(refusal) | Mishap::Unready(refusal) => *refusal,
        };
        let may_make_room = statement.kind == Kind::Write && !rules.is_borrowed;
        if refusal.is(&[UNIQUE_VIOLATION]) && may_make_room && room.widen(&refusal) {
            return Ok(None);
        } else if refusal.is(&[READ_ONLY]) && rules.writes == Writes::LeftOut {
            return Ok(Some((Omission::Writes, None)));
        } else if refusal.is(&[READ_ONLY]) && !unit.writes {
            unit.set_writing(rules);
            return Ok(None);
        } else if has_values && self.find_types(script, (at, step), &refusal, crowd)? {
            return Ok(None);
        }
        let why = match refusal.is(&["23"]) {
            true => Omission::DataDiffers,
            false if has_values && refusal.is(&["42P18", "42P08", "42725"]) => Omission::TypesLost,
            false => Omission::FailsOnBaseline,
        };
        Ok(Some((why, Some(refusal))))
    }

    /// Whether a step that was refused has got other types, with which it can be planned.
    pub fn find_types(
        &mut self,
        script: &mut Script,
        (at, step): (usize, usize),
        refusal: &Refusal,
        crowd: &mut Crowd,
    ) -> Result<bool> {
        const EXPLAIN: &str = "EXPLAIN ";
        let unit = &script.units[at];
        let failed = &unit.steps[step];
        if failed.values.is_empty()
            || !types::may_be_cause(refusal)
            || !self.typed.insert(failed.form)
        {
            return Ok(false);
        }
        let mut values = vec![Vec::new(); failed.values.len()];
        for other in script.steps().filter(|other| other.form == failed.form) {
            values.iter_mut().zip(other.texts()).for_each(|(all, value)| all.extend(value));
        }
        let found = types::recover(&failed.sql, &values, |types| {
            let probe =
                Step { types: types.into(), ..failed.reworded(format!("{EXPLAIN}{}", failed.sql)) };
            Ok(crowd.ask(&unit.with_only(step, [probe]))?.err().map(|refusal| Refusal {
                position: refusal.position.map(|at| at.saturating_sub(EXPLAIN.len())),
                ..refusal
            }))
        })?;
        let found =
            found.filter(|types| *types != failed.types && types.iter().any(|&oid| oid != 0));
        let form = failed.form;
        Ok(found.map(|types| script.retype(form, &types)).is_some())
    }
}
