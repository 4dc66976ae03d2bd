//! The plan that an execution gets, and whether two differ only by ANALYZE's sample.

use std::time::Instant;

use anyhow::Result;
use benchprobe_capture::{Kind, Protocol};

use super::stage::Side;
use crate::instrument::shapes::Plan;
use crate::instrument::statistics::Statistics;
use crate::load::replay::client::prepared_name;
use crate::load::replay::crowd::Crowd;
use crate::load::replay::room::Room;
use crate::load::replay::script::{Step, Unit};
use crate::pg::connection::literal;

const EXPLAIN: &str = "EXPLAIN (VERBOSE, FORMAT JSON)";
/// A prepared statement may change to its generic plan at this execution.
pub const GENERIC_FROM: usize = 6;
const MOST_SAMPLES: u32 = 60;

pub struct Explained {
    pub plan: Plan,
    /// It holds values.
    pub json: String,
}

impl Explained {
    pub fn is_parallel(&self) -> bool {
        self.plan.shape.contains("Gather")
    }
}

/// Plans the prepared statement of this name for the values of `step`.
fn planning<'c>(name: &str, step: &Step) -> Step<'c> {
    let values = step.texts().map(|value| value.map_or("NULL".into(), literal));
    Step::plain(format!("{EXPLAIN} EXECUTE {name} ({})", Vec::from_iter(values).join(", ")))
}

/// Takes a connection's prepared statement as far as the server's choice of a generic plan, without
/// running it. `executions` are its first few, which the server goes by.
pub fn ripening<'c>(executions: &[(&Unit<'c>, usize)]) -> Unit<'c> {
    let (unit, at) = executions[0];
    let idle = Step { is_idle: true, room: Room::default(), ..unit.steps[at].clone() };
    let name = prepared_name(idle.form);
    let plans = executions.iter().cycle().map(|&(unit, at)| planning(&name, &unit.steps[at]));
    unit.with_only(at, [idle].into_iter().chain(plans.take(GENERIC_FROM)))
}

/// The steps that ask for the plan of `step`, the last of which gets it.
fn asking<'c>(step: &Step<'c>) -> Vec<Step<'c>> {
    if step.protocol != Protocol::Prepared || step.values.is_empty() {
        return vec![step.reworded(format!("{EXPLAIN} {}", step.sql))];
    }
    let name = format!("benchprobe_plan_{}", fastrand::u64(..));
    let types = (0..step.values.len()).map(|at| {
        let known = step.types.get(at).and_then(|&oid| libpq::Type::try_from(oid).ok());
        known.map_or("unknown", |known| known.name)
    });
    let (types, execute) = (Vec::from_iter(types).join(", "), planning(&name, step));
    let mut steps = vec![Step::plain(format!("PREPARE {name} ({types}) AS {}", step.sql))];
    steps.extend(vec![execute; GENERIC_FROM]);
    steps
}

/// It runs nothing. `None` for what has no plan.
pub fn explain(crowd: &mut Crowd, unit: &Unit, at: usize) -> Result<Option<Explained>> {
    let step = &unit.steps[at];
    if !matches!(step.kind(), Kind::Read | Kind::Write) || step.statement.traits.several {
        return Ok(None);
    }
    let answer = crowd.ask(&unit.with_only(at, asking(step)))?.ok();
    Ok(answer.and_then(|answer| {
        let json = String::from_utf8_lossy(answer.results.first()?.value(0, 0)?).into_owned();
        Some(Explained { plan: Plan::explained(&json)?, json })
    }))
}

/// An execution, and a plan that it did not get.
pub struct Wish<'a> {
    pub unit: &'a Unit<'a>,
    pub at: usize,
    pub plan: &'a Plan,
}

/// For each wish, whether some new sample grants it before `end`. It spoils the statistics.
pub fn resample(side: &mut Side, wishes: &[Wish], end: Instant) -> Result<Vec<bool>> {
    let tables = Vec::from_iter(wishes.iter().flat_map(|wish| &wish.plan.tables));
    let (mut granted, mut last) =
        (vec![false; wishes.len()], Statistics::read(&side.admin, &tables)?);
    for _ in 0..MOST_SAMPLES {
        let left = end.saturating_duration_since(Instant::now()).as_millis();
        side.admin.execute(&format!("SET statement_timeout = {}", left + 1))?;
        let is_drawn = !last.is_empty() && last.sample_again(&side.admin).is_ok();
        // The timeout may strike this too.
        let is_reset = side.admin.execute("SET statement_timeout = 0").is_ok();
        if !is_drawn || !is_reset {
            break;
        }
        for (wish, granted) in wishes.iter().zip(&mut granted).filter(|(_, granted)| !**granted) {
            let now = explain(&mut side.crowd, wish.unit, wish.at)?;
            *granted = now.is_some_and(|now| now.plan.shape == wish.plan.shape);
        }
        // ANALYZE reads all of a small table, and so always finds the same.
        let now = Statistics::read(&side.admin, &tables)?;
        if now == last || !granted.contains(&false) {
            break;
        }
        last = now;
    }
    Ok(granted)
}
