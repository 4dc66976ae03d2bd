//! Takes back the verdicts of statements whose plans differ only by ANALYZE's sample.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::experiment::CellId;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;

use super::account::shortened;
use super::check::Checked;
use super::found::Planned;
use super::plans::{self, Wish};
use super::stage::Stage;
use crate::load::replay::script::Script;
use crate::store::recorder::Recorder;
use crate::sys::progress;

const MOST_TIME: Duration = Duration::from_secs(30);

/// How much of the budget to keep for it.
pub fn time(checked: &Checked, budget: Duration) -> Duration {
    let mut plans = checked.found.values().flat_map(|found| &found.planned);
    let is_needed = plans.any(|planned| planned.may_be_luck.contains(&true));
    if is_needed { MOST_TIME.min(budget / 8) } else { Duration::ZERO }
}

/// Two plans differ by luck if each of the two variants takes the other's with some sample. This comes
/// last, since it leaves other statistics behind.
pub fn look(
    stage: &mut Stage,
    (script, checked): (&Script, &Checked),
    cells: &BTreeMap<usize, CellId>,
    recorder: &mut Recorder,
    end: Instant,
) -> Result<()> {
    let mut suspects = Vec::<(usize, CellId, &Planned)>::new();
    for standing in
        recorder.store.standings(recorder.id())?.iter().filter(|s| s.verdict.is_change())
    {
        let variant =
            (0..stage.variants()).find(|&variant| stage.name(variant) == standing.variant);
        let number =
            cells.iter().find(|(_, cell)| **cell == standing.cell).map(|(number, _)| number);
        let planned = number.and_then(|number| checked.found.get(number)?.planned.as_ref());
        let suspect =
            variant.zip(planned).filter(|(v, planned)| planned.may_be_luck.get(*v) == Some(&true));
        suspects.extend(suspect.map(|(variant, planned)| (variant, standing.cell, planned)));
    }
    if suspects.is_empty() {
        return Ok(());
    }
    progress::status("trying other samples of ANALYZE's");
    let mut sides = stage.open(&Vec::from_iter(0..stage.variants()), None, 1)?;
    let variants = sides.len();
    for (index, side) in sides.iter_mut().enumerate() {
        let is_concerned = |variant: usize| index == 0 || index == variant;
        let wishes =
            suspects.iter().filter(|s| is_concerned(s.0)).filter_map(|&(variant, _, planned)| {
                let rival = planned.plans[if index == 0 { variant } else { 0 }].as_ref()?;
                Some(Wish { unit: &script.units[planned.unit], at: planned.at, plan: &rival.plan })
            });
        let (wishes, now) = (Vec::from_iter(wishes), Instant::now());
        let share = end.saturating_duration_since(now) / (variants - index) as u32;
        let mut granted = plans::resample(side, &wishes, now + share)?.into_iter();
        suspects.retain(|suspect| !is_concerned(suspect.0) || granted.next() == Some(true));
    }
    stage.close(sides, true)?;
    recorder.add_all(suspects.into_iter().map(|(variant, cell, planned)| {
        let (base, name) = (stage.name(0), stage.name(variant));
        let statement = shortened(&script.units[planned.unit].steps[planned.at].statement.text);
        let message = format!(
            "The plans of {base} and {name} for \"{statement}\" differ only by ANALYZE's random sample: with new samples, each took the other's. Raise the statistics target of its columns."
        );
        Record::Warning(Notice::new(NoticeCode::PlanByChance, message).about(Some(cell), name))
    }))
}
