//! Replays a log: a trial on the baseline, a pass that compares results, and then timed rounds.
//! `docs/replay.md` gives the reasons for each rule.

mod account;
mod answers;
mod check;
mod found;
mod hidden;
mod ledger;
mod luck;
mod plans;
mod ration;
mod round;
mod rounds;
mod shares;
mod stage;
mod trial;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_capture::Capture;
use benchprobe_model::experiment::CellId;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;
use benchprobe_model::replay::LeftOut;

use crate::load::replay::script::{Rules, Script, Writes};
use crate::plan::Plan;
use crate::store::queries::ReplayPast;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::progress::{count, roughly};
use crate::sys::secret;
use crate::target::Target;
use rounds::Rounds;
use stage::Stage;
use trial::Trial;

/// However small the budget, results are compared for this long.
const LEAST_CHECK: Duration = Duration::from_secs(10);

pub fn run<'plan>(
    plan: &'plan Plan,
    capture: &Capture,
    targets: &mut [Target<'plan>],
    recorder: &mut Recorder,
) -> Result<()> {
    if targets[0].unfit.is_some() {
        return Ok(());
    }
    let (budget, past) = (plan.experiment.budget.0, recorder.store.replay_past(recorder.id())?);
    let seconds = past.as_ref().map_or(0.0, |past| past.seconds);
    let end = Instant::now() + budget.saturating_sub(Duration::try_from_secs_f64(seconds)?);
    let known = past.as_ref().map(|past| recognise(capture, past)).transpose()?;
    let sizes =
        known.as_ref().map(|known| HashMap::from_iter(known.iter().map(|(&n, k)| (n, k.1))));

    let mut stage = Stage::new(plan, targets.iter_mut().filter(|t| t.unfit.is_none()).collect())?;
    let mut script = Script::new(capture, stage.rules);
    let mut trial = Trial::run(&mut stage, &mut script, sizes.as_ref())?;
    // The first round may take as long as this pass.
    let half = end.saturating_duration_since(Instant::now()) / 2;
    let checked =
        check::run(&mut stage, &mut script, &mut trial, Instant::now() + half.max(LEAST_CHECK))?;
    let cells = match known {
        Some(known) => known.into_iter().map(|(number, (cell, _))| (number, cell)).collect(),
        None => {
            let (cells, omitted) = (account::cells(&script, &checked), account::omitted(&script));
            let failures = account::failures(capture, &omitted, &trial.failures);
            if cells.is_empty() {
                let why = counted(&account::left_out(capture, &omitted)).join("; ");
                let hint = failures.map_or(String::new(), |failures| {
                    format!(
                        ". {failures} Give the log's own database with --dump, --data or --setup"
                    )
                });
                refuse!("none of the log's executions can be replayed: {why}{hint}");
            }
            let failures = failures.map(|failures| {
                let message = format!(
                    "Some statements fail on {}, and are left out where they do. {failures}",
                    stage.name(0)
                );
                Notice::new(NoticeCode::FailsOnBaseline, message)
            });
            let notices = account::notices(&stage, &script, &cells)
                .into_iter()
                .chain(failures)
                .chain(account::few_values(&script, &cells))
                .chain(account::types_guessed(&stage, capture, &checked, &cells));
            let declaration = account::declaration(&stage, capture, (&checked, &omitted), &cells);
            recorder.add_all(
                [Record::Replay(declaration)].into_iter().chain(notices.map(Record::Warning)),
            )?;
            cells
        }
    };
    let kept = luck::time(&checked, budget);
    let last = past.map_or(0, |past| past.last_round);
    Rounds::new(&mut stage, &script, &checked, &cells, last).run(recorder, end - kept)?;
    match kept.is_zero() {
        true => Ok(()),
        false => {
            luck::look(&mut stage, (&script, &checked), &cells, recorder, Instant::now() + kept)
        }
    }
}

/// The cell of each statement of an experiment that goes on, and the size of its sample.
fn recognise(capture: &Capture, past: &ReplayPast) -> Result<BTreeMap<usize, (CellId, u64)>> {
    let texts = capture.statements.iter().map(|statement| secret::redact(&statement.text));
    let numbers = HashMap::<_, _>::from_iter(texts.zip(0..));
    let known = past
        .cells
        .iter()
        .map(|(cell, text, sampled)| Some((*numbers.get(text)?, (*cell, *sampled))));
    match known.collect() {
        Some(known) if past.executions == capture.counts.executions => Ok(known),
        _ => refuse!(
            "the log is not what it was when the experiment began; put it back, or begin again from a file made by \"benchprobe capture\""
        ),
    }
}

fn counted(left_out: &[LeftOut]) -> Vec<String> {
    left_out.iter().map(|left| format!("{} {}", left.executions, left.message)).collect()
}

/// For a dry run: the statements that would be sent, and what is known to be left out.
pub fn preview(plan: &Plan, capture: &Capture, allow_writes: bool) -> String {
    let writes = match plan.has_remote() {
        true if allow_writes => Writes::RolledBack,
        true => Writes::LeftOut,
        false => Writes::Committed,
    };
    let script =
        Script::new(capture, Rules { writes, is_borrowed: plan.has_remote(), is_pooled: false });
    let omitted = account::omitted(&script);
    let left_out = counted(&account::left_out(capture, &omitted))
        .into_iter()
        .map(|left| format!("Left out: {left}"));
    let rolled_back = (writes == Writes::RolledBack && script.writes())
        .then(|| "Writes are sent, and rolled back.".into());
    let sent = omitted.iter().filter_map(|(&number, left)| {
        let statement = &capture.statements[number];
        let count = statement.executions - left.values().sum::<u64>();
        (count > 0).then(|| format!("{count:>8}  {}", account::shortened(&statement.text)))
    });
    Vec::from_iter(left_out.chain(rolled_back).chain(sent)).join("\n")
}

/// What is said before it starts.
pub fn outline(plan: &Plan, capture: &Capture) -> String {
    format!(
        "  {} in {}, from {}\nIt ends when every statement has a verdict; the budget is {}.\n",
        count(capture.statements.len(), "statement"),
        count(capture.counts.executions, "execution"),
        count(plan.cells[0].clients, "client"),
        roughly(plan.experiment.budget.0)
    )
}
