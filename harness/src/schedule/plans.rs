//! The plans of the variants in a cell that has changed, and whether they differ only by luck.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::{Record, Shape};

use super::conditions::Conditions;
use super::{explain, untimed};
use crate::instrument::shapes::{Plan, Plans};
use crate::instrument::statistics::Statistics;
use crate::pg::connection::Connection;
use crate::store::recorder::Recorder;
use crate::sys::{interrupt, progress};
use crate::target::Target;
use crate::target::access::Access;
use crate::target::fill::SETUP_SETTINGS;

const MOST_PLANS: usize = 500;
/// New samples are drawn for one variant until there are this many,
const MOST_SAMPLES: u32 = 60;
/// or until this time has passed and there are the fewest.
const SAMPLING_TIME: Duration = Duration::from_secs(15);
const FEWEST_SAMPLES: u32 = 5;

/// `taking_part` has the places of the targets that are still in the cell. Their servers may be up,
/// and are stopped.
pub fn record(
    targets: &mut [Target],
    taking_part: &[usize],
    conditions: Conditions,
    recorder: &mut Recorder,
) -> Result<()> {
    let (cell, mut seen) = (conditions.cell.number, BTreeMap::new());
    // The baseline comes first, since it names the statements.
    for &index in BTreeSet::from_iter(taking_part) {
        let target = &mut targets[index];
        let captured = capture(target, conditions);
        target.abandon();
        interrupt::check()?;
        let names =
            captured.as_ref().map(|own| names(&own.plans, seen.get(&0))).unwrap_or_default();
        let plans = names.into_iter().zip(captured.iter().flat_map(|seen| seen.plans.values()));
        let plans = plans
            .map(|(statement, plan)| Shape { statement, shape: plan.shape.clone() })
            .take(MOST_PLANS);
        let variant = &target.variant.spec.name;
        recorder.add(Record::Plans { cell, variant, plans: plans.collect() })?;
        seen.extend(captured.ok().map(|captured| (index, captured)));
    }
    let Some(base) = seen.remove(&0) else { return Ok(()) };
    let changed = recorder.store.variants_where(recorder.id(), cell, |s| s.verdict.is_change())?;
    for (index, other) in seen {
        let are_own = [0, index].iter().all(|&at| targets[at].cluster().is_some());
        if are_own && changed.contains(&targets[index].variant.spec.name) {
            let notice = luck(targets, [(0, &base), (index, &other)], conditions)?;
            notice.into_iter().try_for_each(|notice| recorder.add(Record::Warning(notice)))?;
        }
    }
    Ok(())
}

/// A rewritten statement takes the name of the baseline's that it stands for, so that their plans are
/// shown side by side. That is known where both have equally many that the other lacks.
fn names(own: &Plans, base: Option<&Seen>) -> Vec<String> {
    let base = base.map_or(own, |base| &base.plans);
    let missing = Vec::from_iter(base.keys().filter(|name| !own.contains_key(*name)));
    let are_paired = own.len() == base.len();
    let mut missing = missing.into_iter().filter(|_| are_paired);
    let name = |name| if base.contains_key(name) { name } else { missing.next().unwrap_or(name) };
    own.keys().map(name).cloned().collect()
}

/// What one variant's statements were planned with, and how.
struct Seen {
    plans: Plans,
    /// Of each table in those plans.
    statistics: BTreeMap<String, Statistics>,
}

/// Two plans differ by luck if each of the two variants takes the other's plan with some sample.
/// An index, a setting or a better statistics target keeps at least one of them from that.
fn luck(
    targets: &mut [Target],
    sides: [(usize, &Seen); 2],
    conditions: Conditions,
) -> Result<Option<Notice>> {
    let [(_, base), (index, other)] = sides;
    let differs = |statement: &&String| {
        other.plans.get(*statement).is_some_and(|plan| plan.shape != base.plans[*statement].shape)
    };
    let differing = Vec::from_iter(base.plans.keys().filter(differs));
    let mut lucky = differing.clone();
    lucky.retain(|&statement| {
        let mut tables = base.plans[statement].tables.iter();
        tables.any(|table| base.statistics.get(table) != other.statistics.get(table))
    });
    for ((at, _), rival) in sides.into_iter().zip([other, base]) {
        if !lucky.is_empty() {
            let wanted = lucky.iter().map(|&statement| (statement, &rival.plans[statement]));
            let found = resample(&mut targets[at], conditions, wanted.collect());
            targets[at].abandon();
            interrupt::check()?;
            lucky = found.unwrap_or_default();
        }
    }
    let Some(statement) = lucky.first() else { return Ok(None) };
    let (base, name) = (&targets[0].variant.spec.name, &targets[index].variant.spec.name);
    let (code, effect) = match lucky.len() == differing.len() {
        true => (NoticeCode::PlanByChance, ""),
        false => (NoticeCode::OwnStatistics, " That may be part of the change."),
    };
    let message = format!(
        "The plans of {base} and {name} for \"{statement}\" differ only by ANALYZE's random sample: with new samples, each took the other's.{effect} Raise the statistics target of its columns."
    );
    Ok(Some(Notice::new(code, message).about(Some(conditions.cell.number), name)))
}

fn admin(access: &Access) -> Result<Connection> {
    access.watcher.with_settings(&SETUP_SETTINGS).connect()
}

fn capture(target: &mut Target, conditions: Conditions) -> Result<Seen> {
    let access = untimed::wake_one(target, conditions.cell)?;
    let (plans, mut statistics) =
        (explain::plans(target.variant, &access, conditions)?, BTreeMap::new());
    // Statistics can be read and drawn again only by a superuser, and on a server of our own.
    if target.cluster().is_some() {
        let connection = admin(&access)?;
        for table in BTreeSet::from_iter(plans.values().flat_map(|plan| &plan.tables)) {
            statistics.insert(table.clone(), Statistics::read(&connection, &[table])?);
        }
    }
    target.rest(true)?;
    Ok(Seen { plans, statistics })
}

/// The statements that get the wanted plan with some new sample. The old one is back afterwards.
fn resample<'a>(
    target: &mut Target,
    conditions: Conditions,
    wanted: Vec<(&'a String, &Plan)>,
) -> Result<Vec<&'a String>> {
    progress::status(format_args!(
        "{}: trying other samples of ANALYZE's",
        target.variant.spec.name
    ));
    let tables = Vec::from_iter(wanted.iter().flat_map(|(_, plan)| &plan.tables));
    let access = untimed::wake_one(target, conditions.cell)?;
    let (connection, start) = (admin(&access)?, Instant::now());
    let first = Statistics::read(&connection, &tables)?;
    let (mut missing, mut last) = (wanted.clone(), None);
    first.put_aside(&connection)?;
    let mut sample = || {
        for drawn in 1..=MOST_SAMPLES {
            first.sample_again(&connection)?;
            let plans = explain::plans(target.variant, &access, conditions)?;
            missing.retain(|(statement, plan)| {
                plans.get(*statement).is_none_or(|now| now.shape != plan.shape)
            });
            // ANALYZE reads all of a small table, and so always finds the same.
            let now = Some(Statistics::read(&connection, &tables)?);
            let is_late = drawn >= FEWEST_SAMPLES && start.elapsed() > SAMPLING_TIME;
            if missing.is_empty() || is_late || now == last {
                break;
            }
            last = now;
        }
        anyhow::Ok(())
    };
    // What was seen before a run failed still counts.
    _ = (!first.is_empty()).then(&mut sample);
    first.put_back(&connection)?;
    target.rest(true)?;
    let statements = wanted.into_iter().map(|(statement, _)| statement);
    Ok(statements.filter(|statement| missing.iter().all(|(other, _)| other != statement)).collect())
}
