//! What the first pass found, as it is recorded.

use std::collections::{BTreeMap, HashMap, HashSet};

use benchprobe_capture::Capture;
use benchprobe_model::experiment::CellId;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::replay::{
    Declaration, LeftOut, Replay, ReplayCell, ReplayedStatement, Said, StatementError,
};

use super::check::Checked;
use super::stage::Stage;
use crate::load::replay::omission::Omission;
use crate::load::replay::script::{Script, Writes};

/// So many statements are named in one warning.
const NAMED: usize = 3;
/// With fewer sets of values, the one in twenty that gets a bad plan is likely to be missed.
const FEW: usize = 20;

/// For each statement, how many of the log's executions are left out, and why.
pub type Omitted = BTreeMap<usize, BTreeMap<Omission, u64>>;

pub fn omitted(script: &Script) -> Omitted {
    let mut weights = BTreeMap::<usize, BTreeMap<Option<Omission>, f64>>::new();
    for unit in &script.units {
        let kept = unit.steps.iter().map(|step| (step.number, None));
        for (number, fate) in kept.chain(unit.omitted.iter().map(|&(n, why)| (n, Some(why)))) {
            *weights.entry(number).or_default().entry(fate).or_default() += unit.weight;
        }
    }
    let each = weights.into_iter().map(|(number, mut fates)| {
        // Those that were tried stand for the rest.
        if fates.len() > 1 {
            fates.remove(&Some(Omission::NoTime));
        }
        let each =
            script.capture.statements[number].executions as f64 / fates.values().sum::<f64>();
        // Rounding the running sum keeps the total.
        let (mut sum, mut counted) = (0.0, 0);
        let counts = fates.into_iter().filter_map(|(fate, weight)| {
            sum += weight * each;
            let count = sum.round() as u64 - std::mem::replace(&mut counted, sum.round() as u64);
            Some((fate?, count)).filter(|_| count > 0)
        });
        (number, counts.collect())
    });
    each.collect()
}

pub fn left_out(capture: &Capture, omitted: &Omitted) -> Vec<LeftOut> {
    let mut totals = BTreeMap::<Omission, u64>::new();
    omitted.values().flatten().for_each(|(&why, count)| *totals.entry(why).or_default() += count);
    let word = |reason: serde_json::Value| reason.as_str().unwrap_or_default().to_owned();
    let at_capture = capture
        .counts
        .left_out
        .iter()
        .map(|(why, &n)| (word(serde_json::json!(why)), why.to_string(), n));
    let at_replay = totals
        .into_iter()
        .map(|(why, n)| (word(serde_json::json!(why)), why.message().to_owned(), n));
    let all = at_capture.chain(at_replay).filter(|left| left.2 > 0);
    let mut all = Vec::from_iter(all.map(|(reason, message, executions)| LeftOut {
        reason,
        message,
        executions,
    }));
    all.sort_by_key(|left| std::cmp::Reverse(left.executions));
    all
}

pub fn shortened(statement: &str) -> String {
    match statement.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &statement[..end]),
        None => statement.into(),
    }
}

/// The statements that fail most often on the baseline, with why, as sentences.
pub fn failures(
    capture: &Capture,
    omitted: &Omitted,
    why: &BTreeMap<usize, String>,
) -> Option<String> {
    let mut failures = Vec::from_iter(why);
    let count = |number| omitted.get(number).map_or(0, |counts| counts.values().sum::<u64>());
    failures.sort_by_key(|(number, _)| std::cmp::Reverse(count(number)));
    let named = failures.iter().take(NAMED).map(|&(&number, why)| {
        format!("\"{}\": {why}.", shortened(&capture.statements[number].text))
    });
    let more = (failures.len() > NAMED).then(|| format!("So do {} more.", failures.len() - NAMED));
    (!failures.is_empty()).then(|| Vec::from_iter(named.chain(more)).join(" "))
}

/// The statements that become cells, each with its number.
pub fn cells(script: &Script, checked: &Checked) -> BTreeMap<usize, CellId> {
    let timed = HashSet::<_>::from_iter(script.steps().filter(|s| s.is_timed()).map(|s| s.number));
    let cells = checked.found.iter().filter(|(number, found)| {
        let has_failed = found.showings.iter().any(|showing| showing.error.is_some());
        found.sampled > 0 && (has_failed || timed.contains(*number))
    });
    cells.map(|(&number, _)| number).zip(1..).collect()
}

pub fn declaration<'a>(
    stage: &Stage<'_, 'a>,
    capture: &Capture,
    (checked, omitted): (&Checked, &Omitted),
    cells: &BTreeMap<usize, CellId>,
) -> Declaration<'a> {
    let (executions, left_out) = (capture.counts.executions, left_out(capture, omitted));
    let mut all = Declaration {
        replay: Replay { executions, left_out, ..Replay::default() },
        clients: stage.cell.clients,
        cells: Vec::new(),
        answers: Vec::new(),
        plans: Vec::new(),
    };
    for (&number, &cell) in cells {
        let (statement, found) = (&capture.statements[number], &checked.found[&number]);
        all.cells.push(ReplayCell { cell, statement: statement.text.clone() });
        let same = found.showings.iter().filter(|showing| showing.digest.is_none());
        all.replay.statements.push(ReplayedStatement {
            cell,
            executions: statement.executions - omitted[&number].values().sum::<u64>(),
            sampled: found.sampled,
            first_ms: found.showings[0].time.as_secs_f64() * 1e3 / found.sampled as f64,
            unchecked: found.unchecked.or(same.filter_map(|showing| showing.unchecked).min()),
        });
        for (index, showing) in found.showings.iter().enumerate() {
            let variant = stage.name(index);
            let said = |text: &String| Said { cell, variant, text: text.clone() };
            let as_baseline =
                found.showings[0].digest.as_ref().filter(|_| showing.unchecked.is_none());
            let digest = showing.digest.as_ref().or(as_baseline);
            all.answers.extend(
                digest.filter(|_| found.unchecked.is_none() && showing.error.is_none()).map(said),
            );
            let explained =
                found.planned.as_ref().and_then(|planned| planned.plans[index].as_ref());
            all.plans.extend(explained.map(|explained| said(&explained.plan.shape)));
            all.replay.errors.extend(showing.error.clone().map(|(sqlstate, message)| {
                StatementError { cell, variant: variant.into(), sqlstate, message }
            }));
        }
    }
    all
}

/// Names the statements that had time for only a few of the values in the capture.
pub fn few_values(script: &Script, cells: &BTreeMap<usize, CellId>) -> Option<Notice> {
    let (mut captured, mut kept) =
        (HashMap::<_, HashSet<_>>::new(), HashMap::<_, HashSet<_>>::new());
    for execution in script.capture.units.iter().flat_map(|unit| &unit.executions) {
        captured
            .entry(execution.statement)
            .or_default()
            .insert((&execution.sql, &execution.parameters));
    }
    for step in script.steps() {
        kept.entry(step.number).or_default().insert((&step.sql, &step.values));
    }
    let omitted = script.units.iter().flat_map(|unit| &unit.omitted);
    let thinned = HashSet::<_>::from_iter(omitted.filter(|o| o.1 == Omission::NoTime).map(|o| o.0));
    let counts = cells
        .keys()
        .filter(|number| thinned.contains(*number))
        .filter_map(|number| Some((kept.get(number)?.len(), captured.get(number)?.len(), *number)));
    let mut few = Vec::from_iter(counts.filter(|&(kept, captured, _)| kept < FEW.min(captured)));
    few.sort();
    let named = few.iter().take(NAMED).map(|&(kept, captured, number)| {
        format!(
            "{kept} of {captured} for \"{}\"",
            shortened(&script.capture.statements[number].text)
        )
    });
    let more = (few.len() > NAMED).then(|| format!("under {FEW} for {} more", few.len() - NAMED));
    let message = format!(
        "There was time for only a few of some statements' values, and their verdicts hold for those alone: {}. Raise --budget.",
        Vec::from_iter(named.chain(more)).join("; ")
    );
    (!few.is_empty()).then(|| Notice::new(NoticeCode::FewValues, message))
}

/// The statements that work on a variant only with types that the baseline did not need.
pub fn types_guessed(
    stage: &Stage,
    capture: &Capture,
    checked: &Checked,
    cells: &BTreeMap<usize, CellId>,
) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (&number, &cell) in cells {
        for (variant, showing) in checked.found[&number].showings.iter().enumerate() {
            let Some(why) = &showing.mended else { continue };
            let (name, text) = (stage.name(variant), shortened(&capture.statements[number].text));
            let message = format!(
                "\"{text}\" failed on {name} ({why}) until benchprobe guessed the types of its parameters. It will fail there unless your driver declares them; add casts."
            );
            notices.push(Notice::new(NoticeCode::TypesGuessed, message).about(Some(cell), name));
        }
    }
    notices
}

/// The ways in which what is timed is not what the log did.
pub fn notices(stage: &Stage, script: &Script, cells: &BTreeMap<usize, CellId>) -> Vec<Notice> {
    let mut notices = Vec::new();
    if script.rules.writes == Writes::RolledBack && script.writes() {
        let message = "Writes were rolled back, so that every variant had the same data. What a commit costs, and the server's later work on the rows, was not measured.";
        notices.push(Notice::new(NoticeCode::RolledBack, message));
    }
    if script.steps().any(|step| step.room.is_needed()) {
        let message = "The data already has rows that the log inserts. Each was set aside while its INSERT was timed, and a DELETE may have found nothing. Take the dump before the log.";
        notices.push(Notice::new(NoticeCode::DumpAfterLog, message));
    }
    for variant in 1..stage.variants() {
        let differing = Vec::from_iter(stage.differing_settings(variant));
        let mut overridden = BTreeMap::new();
        for unit in &script.units {
            let name = differing.iter().find(|name| unit.sets_itself(name));
            let cells = unit.steps.iter().filter_map(|step| cells.get(&step.number));
            overridden.extend(cells.filter_map(|&cell| Some((cell, name?))));
        }
        notices.extend(overridden.into_iter().map(|(cell, name)| {
            let message =
                format!("The log sets {name} itself, which overrides the variants' own values.");
            Notice::new(NoticeCode::ScriptOverrides, message).about(Some(cell), stage.name(variant))
        }));
    }
    notices
}
