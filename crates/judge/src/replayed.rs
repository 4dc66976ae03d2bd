//! Weighs a replay's statements by the time that the log spends in each.

use std::collections::HashMap;

use benchprobe_model::experiment::CellId;
use benchprobe_model::judged::{Comparison, CutShort, Judged};
use benchprobe_model::replay::ReplayedStatement;
use benchprobe_model::replayed::{Replayed, StatementComparison};
use benchprobe_model::verdict::Verdict;
use benchprobe_stats::mix::{self, Part};

use crate::compare::bounded;
use crate::figures::{Figures, ratio};
use crate::method::shared_among;
use crate::samples::{Occasion, Samples, paired};

pub fn all<'e>(judged: &Judged<'e>, samples: &Samples<'e>) -> Vec<Replayed<'e>> {
    let (e, base) = (judged.experiment, judged.baseline);
    let Some(replay) = &e.replay else { return Vec::new() };
    let time = |statement: &ReplayedStatement| {
        let runs = e.good_runs(statement.cell, &base.name);
        let seconds = runs.clone().filter_map(|run| run.seconds).total();
        let each = ratio(seconds, runs.filter_map(|run| run.transactions).total());
        statement.executions as f64 * each.unwrap_or(statement.first_ms / 1e3)
    };
    let times: HashMap<CellId, _> =
        replay.statements.iter().map(|s| (s.cell, (s, time(s)))).collect();
    let total = replay.statements.iter().map(|s| times[&s.cell].1).total();
    let plans: HashMap<_, _> =
        e.plan_shapes.iter().map(|plan| ((plan.cell, &plan.variant), &plan.shape)).collect();

    let weigh = |(comparison, c): (usize, &Comparison)| {
        let &(statement, time) = times.get(&c.cell.cell)?;
        let share = ratio(Some(time), total).unwrap_or(0.0);
        let estimate = c.estimate.filter(|_| c.verdict != Verdict::NotTested);
        let [before, after] = [base, c.variant].map(|v| plans.get(&(c.cell.cell, &v.name)));
        Some(StatementComparison {
            comparison,
            statement,
            share,
            time_lost: estimate.map_or(0.0, |estimate| share * (1.0 / estimate.ratio - 1.0)),
            plan_changed: before.zip(after).map(|(before, after)| before != after),
        })
    };
    let of = |s: &StatementComparison| &judged.comparisons[s.comparison];
    let part = |s: &StatementComparison| {
        let c = of(s);
        let rounds = paired(samples.side(c.cell, base), samples.side(c.cell, c.variant));
        let rounds = rounds.filter_map(|(occasion, before, after)| match occasion {
            Occasion::Round(number) => Some((number, after.speed - before.speed)),
            Occasion::Boot(_) => None,
        });
        Part { time: s.share, rounds: rounds.collect() }
    };
    let alpha = shared_among(e, judged.others().count()).alpha;
    Vec::from_iter(judged.others().map(|variant| {
        let own =
            judged.comparisons.iter().enumerate().filter(|c| c.1.variant.name == variant.name);
        let mut statements = Vec::from_iter(own.filter_map(weigh));
        statements.sort_by(|a, b| {
            let is_slower = |s| of(s).verdict == Verdict::Slower;
            is_slower(b).cmp(&is_slower(a)).then(b.time_lost.total_cmp(&a.time_lost))
        });
        let tested = statements.iter().filter(|s| of(s).verdict != Verdict::NotTested);
        let cut_short = tested.clone().filter_map(|s| of(s).cut_short).reduce(CutShort::and);
        let parts = Vec::from_iter(tested.map(part));
        let whole_mix = mix::change(&parts, alpha).map(|change| bounded(change, cut_short));
        Replayed { variant, statements, whole_mix, in_mix: parts.len() }
    }))
}
