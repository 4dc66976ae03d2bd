//! How large a budget would finish an experiment that is undecided.

use benchprobe_model::experiment::{Experiment, Family, Status, Unit};
use benchprobe_model::judged::{Comparison, Judged, Outlook, Reason};
use benchprobe_model::run::StoredRun;
use benchprobe_model::verdict::{Until, Verdict};
use itertools::Itertools;

use crate::compare::needs_whole_runs;
use crate::figures::Figures;

/// A mean that lies on the margin needs rounds without end, but it seldom stays there. So no
/// comparison is counted with more than this many times its rounds so far.
const MOST_GROWTH: usize = 10;
/// Half of all cells need more than their figures promise.
const SPARE: f64 = 1.25;
/// For want of any round to go by.
const ROUND_SECONDS: f64 = 2.0;

/// Whether more rounds could give it what was asked for.
fn is_open(e: &Experiment, c: &Comparison, until: Until) -> bool {
    let is_undecided = c.verdict == Verdict::Inconclusive && !c.settled && !needs_whole_runs(e, c);
    c.reason == Some(Reason::NoRound)
        || c.open_metrics(until).next().is_some()
        || is_undecided && !(c.cleared && until == Until::Cleared)
}

/// A round of a replay is one of all its statements.
fn seconds_of_rounds(e: &Experiment) -> Vec<f64> {
    let key = |run: &&StoredRun| (e.replay.is_none().then_some(run.cell), run.round);
    let timed = e.runs.iter().filter(|run| run.round_seconds.is_some());
    timed.unique_by(key).filter_map(|run| run.round_seconds).collect()
}

pub fn of(judged: &Judged) -> Option<Outlook> {
    let (e, until) = (judged.experiment, judged.experiment.until());
    let open = Vec::from_iter(judged.counted().filter(|c| is_open(e, c, until)));
    if open.is_empty() || e.unit != Unit::Round || e.outcome == Status::Failed {
        return None;
    }
    let needed = |c: &Comparison| {
        let c = c.standing(until);
        let to_clear = c.rounds_to_clear.filter(|_| until == Until::Cleared);
        to_clear.into_iter().chain(c.rounds_to_decide).min().unwrap_or(usize::MAX)
    };
    let most = |c: &Comparison| MOST_GROWTH * c.rounds.max(4);
    // A cell with no noise to go by is taken to be like the others.
    let known = judged.counted().filter(|c| c.rounds > 1 && c.verdict != Verdict::NotTested);
    let usual = known.map(|c| needed(c).min(most(c)) as f64).median().unwrap_or(10.0);
    let more_rounds = |c: &&Comparison| {
        let all = needed(c).min(most(c)) as f64;
        (if c.rounds < 2 { all.max(usual) } else { all } - c.rounds as f64).max(1.0)
    };

    let rounds = seconds_of_rounds(e);
    let any_round = rounds.iter().copied().average().unwrap_or(ROUND_SECONDS);
    let turn = |c: &&Comparison| (c.cell.family != Some(Family::Replay)).then_some(c.cell.cell);
    let turns = open.iter().copied().into_group_map_by(turn);
    let more = turns.iter().sorted_by_key(|turn| turn.0).filter_map(|(cell, together)| {
        let runs = cell.iter().flat_map(|&cell| e.runs_in(cell));
        let each = runs.filter_map(|run| run.round_seconds).average().unwrap_or(any_round);
        Some(each * together.iter().map(more_rounds).most()?)
    });
    let soaks = e.soaks.iter().filter_map(|stored| stored.soak.seconds);
    let spent: f64 = rounds.iter().copied().chain(soaks).sum();
    // A budget also pays for work between the rounds, so one that ran out was spent in full.
    let limit = e.plan["rounds"].as_u64().map(|limit| limit as usize);
    let round_limit = limit.filter(|&limit| open.iter().all(|c| c.rounds >= limit));
    let budget = e.plan["budget"].as_str().and_then(|text| humantime::parse_duration(text).ok());
    let budget = budget.filter(|_| e.status == Status::Done && round_limit.is_none());
    let spent = spent.max(budget.map_or(0.0, |budget| budget.as_secs_f64()));
    Some(Outlook {
        seconds: spent + SPARE * more.sum::<f64>(),
        may_need_more: open.iter().any(|c| needed(c) > most(c))
            || judged.counted().all(|c| c.rounds < 2),
        round_limit,
    })
}
