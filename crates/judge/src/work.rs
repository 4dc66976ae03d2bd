//! Whether the variants did the same work in each transaction, and went on doing it while they were
//! timed. If not, their speeds are not comparable.

use benchprobe_model::experiment::{Cell, Experiment, Variant};
use benchprobe_model::judged::{Comparison, Reason};
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::run::Counts;
use benchprobe_model::verdict::Verdict;
use benchprobe_model::work::{StatementWork, Work};
use benchprobe_stats::sequence::Moments;
use itertools::Itertools;

use crate::conflicts;
use crate::figures::{Figures, ratio};

/// Rows differ if they do so by this factor, and in batch after batch, so that `random()` in a
/// statement would do it with no more than this chance.
const ROWS_APART: f64 = 1.05;
const ROWS_ALPHA: f64 = 0.002;
const LEAST_BATCHES: u64 = 4;
const XIDS: &[&str] = &["progress.xids"];
/// Sums of counters, each with the share of its first rate under which work has dried up. Before
/// PostgreSQL 15, a count of rows can lack a run's last half second. Inserts do not count alone,
/// since an upsert that turns to updating still works.
const WRITES: [(&[&str], f64); 4] = [
    (XIDS, 0.8),
    (&["database.tup_inserted", "database.tup_updated", "database.tup_deleted"], 0.5),
    (&["database.tup_updated"], 0.5),
    (&["database.tup_deleted"], 0.5),
];

fn work_of<'e>(e: &'e Experiment, cell: &Cell, variant: &Variant) -> Option<&'e Work> {
    e.work.iter().find(|work| work.cell == cell.cell && work.variant == variant.name)
}

/// Takes back the verdicts that rest on unequal work. A variant that returns other rows and is slower
/// too is still slower.
pub fn withhold<'e>(e: &'e Experiment, base: &'e Variant, comparisons: &mut [Comparison<'e>]) {
    for c in comparisons.iter_mut().filter(|c| c.verdict != Verdict::NotTested) {
        // A variant that had less to do, and was slower all the same, is slower.
        let own = lack_of_work(e, c.cell, c.variant).filter(|_| c.verdict != Verdict::Slower);
        let idle = own.or_else(|| lack_of_work(e, c.cell, base));
        // More rounds would only time more of nothing.
        c.settled |= idle.is_some();
        let has_other_rows = other_rows(e, c.cell, base, c.variant).is_some();
        let unequal = conflicts::fails_more(e, c.cell, base, c.variant)
            .then_some(Reason::MoreFailures)
            .or(has_other_rows.then_some(Reason::OtherRows));
        if let Some(reason) = idle.or(unequal.filter(|_| c.verdict != Verdict::Slower)) {
            c.withhold(reason);
        }
    }
}

/// The rows of one call, for the statement in which the two differ most.
pub fn other_rows(
    e: &Experiment,
    cell: &Cell,
    base: &Variant,
    other: &Variant,
) -> Option<[f64; 2]> {
    let (base, other) = (&work_of(e, cell, base)?.statements, &work_of(e, cell, other)?.statements);
    let shared = base.iter().filter_map(|(text, before)| Some([before, other.get(text)?]));
    // Releases normalise a text in different ways.
    let [only_base, only_other] = [(base, other), (other, base)].map(|(side, rest)| {
        side.iter()
            .filter(|(text, _)| !rest.contains_key(*text))
            .exactly_one()
            .ok()
            .map(|only| only.1)
    });
    let pairs = shared.chain(only_base.zip(only_other).map(<[_; 2]>::from));
    pairs.filter_map(rows_apart).max_by(|a, b| distance(a).total_cmp(&distance(b)))
}

fn distance([before, after]: &[f64; 2]) -> f64 {
    (before.max(*after) / before.min(*after)).abs()
}

fn each_call(statement: &StatementWork) -> impl Iterator<Item = Option<f64>> {
    statement
        .rows
        .iter()
        .zip(&statement.calls)
        .map(|(&rows, &calls)| ratio(Some(rows), Some(calls)))
}

fn rows_apart([before, after]: [&StatementWork; 2]) -> Option<[f64; 2]> {
    let batches =
        Vec::from_iter(each_call(before).zip(each_call(after)).filter_map(|(b, a)| b.zip(a)));
    // From -1 to 1, so that one batch with very many rows cannot hide the others.
    let gaps = Vec::from_iter(
        batches.iter().map(|&(b, a)| ratio(Some(a - b), Some(a + b)).unwrap_or(0.0)),
    );
    let gaps = Moments::of(&gaps).filter(|gaps| gaps.n >= LEAST_BATCHES)?;
    let means = [batches.iter().map(|b| b.0).average()?, batches.iter().map(|b| b.1).average()?];
    (gaps.mean.abs() > gaps.t_half_width(ROWS_ALPHA)? && distance(&means) > ROWS_APART)
        .then_some(means)
}

fn lack_of_work<'e>(e: &'e Experiment, cell: &Cell, variant: &'e Variant) -> Option<Reason<'e>> {
    let work = work_of(e, cell, variant)?;
    let runs = e
        .good_runs(cell.cell, &variant.name)
        .filter(|run| !run.is_cut_short())
        .map(|run| &run.metrics)
        .filter(|m| !m.counters.is_empty());
    let transactions =
        runs.clone().filter_map(|metrics| Some(metrics.all_transactions? as f64)).total()?;
    let connections = runs.clone().count() as f64 * f64::from(cell.axes.clients?);
    let timed =
        |names: &[&str]| runs.clone().map(|metrics| sum(&metrics.counters, names)).sum::<f64>();

    let has_dwindled = |&(names, left): &(&[&str], f64)| {
        // The largest batch is left out, since autovacuum or another session may have added to it.
        let batches = work.counters.iter().map(|batch| sum(batch, names));
        let first = batches.clone().sum::<f64>() - batches.most().unwrap_or(0.0);
        let (batches, later) = (work.counters.len() as f64 - 1.0, timed(names));
        // What a connection does once, such as making a temporary table, is not the script's work.
        let is_once_each = distance(&[first / batches, later / connections]) < 1.5;
        let tried = batches * work.transactions;
        let noise = if first <= tried { first * (1.0 - first / tried) } else { first }.sqrt();
        batches > 0.0
            && !is_once_each
            && later / transactions < left * (first - 3.0 * noise) / tried
    };
    // The counters then hold other people's work.
    let is_shared = e.notices.iter().any(|notice| notice.is(NoticeCode::OtherActivity));
    let mut writers = work.statements.values().filter(|statement| statement.writes).peekable();
    let wrote_nothing =
        writers.peek().is_some() && writers.all(|s| s.rows.iter().all(|&rows| rows == 0.0));
    if (!is_shared && WRITES.iter().any(has_dwindled)) || statement_dried_up(e, work) {
        Some(Reason::DriedUp { variant: &variant.name })
    } else {
        (wrote_nothing && timed(XIDS) <= connections)
            .then_some(Reason::NothingWritten { variant: &variant.name })
    }
}

fn sum(counts: &Counts, names: &[&str]) -> f64 {
    names.iter().filter_map(|&name| counts.get(name)).sum()
}

/// A statement that found rows at first, and hardly any in the explaining round. One batch of a query
/// may be large by chance, so it takes two.
fn statement_dried_up(e: &Experiment, work: &Work) -> bool {
    let first_rate = |s: &StatementWork| {
        let batches = if s.writes { 1 } else { 2 };
        let has_rows = s.rows.iter().take(batches).all(|&rows| rows >= 5.0);
        each_call(s).take(batches).flatten().least().filter(|_| has_rows)
    };
    let later = e.explanations.iter().filter(|x| x.cell == work.cell && x.variant == work.variant);
    later.flat_map(|x| &x.metrics.statements).any(|(text, counts)| {
        let first = work.statements.get(text).and_then(first_rate);
        let later = ratio(Some(sum(counts, &["rows"])), Some(sum(counts, &["calls"])));
        first.zip(later).is_some_and(|(first, later)| later < first / 4.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(rows: impl IntoIterator<Item = f64>) -> StatementWork {
        let rows = Vec::from_iter(rows);
        StatementWork { writes: false, calls: vec![10.0; rows.len()], rows }
    }

    #[test]
    fn rows_differ_only_if_they_do_in_batch_after_batch() {
        let apart =
            |before: [f64; 6], after: [f64; 6]| rows_apart([&statement(before), &statement(after)]);
        assert_eq!(apart([10.0; 6], [0.0; 6]), Some([1.0, 0.0]));
        assert_eq!(apart([100.0; 6], [90.0; 6]), Some([10.0, 9.0]));
        assert_eq!(apart([100.0; 6], [99.0; 6]), None);
        assert_eq!(apart([0.0; 6], [0.0; 6]), None);
        assert_eq!(apart([10.0; 6], [10.0, 10.0, 10.0, 10.0, 10.0, 9000.0]), None);
    }

    #[test]
    fn random_rows_seldom_differ() {
        let mut rng = fastrand::Rng::with_seed(27);
        let mut side = || statement((0..6).map(|_| f64::from(rng.u32(1..40)).powi(2)));
        let wrong = (0..10_000).filter(|_| rows_apart([&side(), &side()]).is_some()).count();
        assert!(wrong < 100, "{wrong} of 10,000");
    }
}
