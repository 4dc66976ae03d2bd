//! Verdicts on tail latency and peak memory: from one figure a run, by the rules for throughput.

use benchprobe_model::experiment::{Cell, Experiment, Variant};
use benchprobe_model::judged::{Comparison, Difference, Reason};
use benchprobe_model::metric::{
    LEAST_BYTES, LEAST_TRANSACTIONS, Metric, MetricComparison, MetricReason, MetricVerdict,
};
use benchprobe_model::run::StoredRun;
use benchprobe_model::verdict::{Answers, Verdict};
use benchprobe_stats::coarse::{self, Weighed};
use benchprobe_stats::sequence::Moments;
use benchprobe_stats::verdict as stats;

use crate::compare::estimate;
use crate::figures::Figures;
use crate::layouts;
use crate::method::{Method, Rules};
use crate::obstacles::Pair;

/// The steps in which the command counts latencies, as shares: its own, and those of a histogram
/// that came from sysbench or a load host. None is under a microsecond.
const FINE: f64 = 1.0 / 1024.0;
const COARSE: f64 = 1.0 / 32.0;

#[derive(Clone, Copy)]
struct Figure {
    value: f64,
    /// The share by which it may be off.
    step: f64,
    transactions: f64,
}

fn figure(metric: Metric, run: &StoredRun) -> Option<Figure> {
    let (value, step) = match (metric, run.metrics.awake_p99_ms) {
        (Metric::PeakMemory, _) => (run.metrics.backend_peak_bytes?, 0.0),
        (Metric::P99, Some(ms)) => (ms, FINE.max(0.001 / ms)),
        (Metric::P99, None) => {
            let ms = run.p99_ms.filter(|_| run.latency_left_out <= Some(0.0))?;
            (ms, COARSE.max(0.001 / ms))
        }
    };
    (value > 0.0).then_some(Figure { value, step, transactions: run.transactions.unwrap_or(0.0) })
}

struct Evidence {
    values: [f64; 2],
    rounds: usize,
    transactions: f64,
    weighed: Weighed,
}

fn weigh(
    e: &Experiment,
    rules: Rules,
    metric: Metric,
    cell: &Cell,
    [base, other]: [&Variant; 2],
) -> Option<Evidence> {
    let before = e.runs_of(cell.cell, &base.name);
    let pair = |run: &StoredRun| {
        let partner = &before[before.binary_search_by_key(&run.round, |run| run.round).ok()?];
        Some((
            run.round,
            [figure(metric, partner).filter(|_| partner.is_ok())?, figure(metric, run)?],
        ))
    };
    let (rounds, pairs): (Vec<_>, Vec<_>) =
        e.good_runs(cell.cell, &other.name).filter_map(pair).unzip();
    let side = |at: usize| pairs.iter().map(move |pair| pair[at]);
    let value = |at| side(at).map(|figure| figure.value).geometric_mean();
    // To leave out single runs with few transactions would be to leave out the stalls.
    let transactions = |at| side(at).map(|figure| figure.transactions).median();
    let values = [value(0)?, value(1)?];
    let logs = pairs.iter().map(|[b, v]| (b.value / v.value).ln());
    let logs = layouts::samples(e, rounds.into_iter().zip(logs));
    let step = pairs.iter().map(|[b, v]| b.step.max(v.step)).average()?;
    let margin = match metric {
        Metric::P99 => e.margin,
        Metric::PeakMemory => e.margin.max(LEAST_BYTES / values[0].min(values[1])),
    };
    Some(Evidence {
        values,
        rounds: pairs.len(),
        transactions: transactions(0)?.min(transactions(1)?),
        weighed: coarse::weigh(rules.for_metric(margin), Moments::of(&logs)?, step),
    })
}

/// Gives each comparison the metrics that the experiment judges.
pub fn add<'e>(
    e: &'e Experiment,
    method: Method,
    base: &'e Variant,
    differences: &[Difference],
    comparisons: &mut [Comparison<'e>],
) {
    let rules = method.rules(e);
    let controls = Vec::from_iter(comparisons.iter().filter(|c| c.is_control).map(|c| c.variant));
    for metric in Metric::judged_in(e) {
        for c in comparisons.iter_mut() {
            let cell = c.cell;
            let of_control = |other| weigh(e, rules.for_control(e), metric, cell, [base, other]);
            let (evidence, drift) = match c.is_control {
                true => (of_control(c.variant), None),
                false => (
                    weigh(e, rules, metric, cell, [base, c.variant]),
                    controls.iter().filter_map(|control| drift(of_control(control)?)).most(),
                ),
            };
            let is_blind = Pair::new(e, base, c.variant, differences).blind_spot(cell).is_some();
            c.metrics.push(one(c, metric, evidence, drift, is_blind));
        }
    }
}

/// How far the baseline was proven to differ from itself.
fn drift(control: Evidence) -> Option<f64> {
    let judgement = control.weighed.judgement;
    let is_change = matches!(judgement.verdict, stats::Verdict::Slower | stats::Verdict::Faster);
    is_change.then_some(judgement.mean.abs() + judgement.half_width?)
}

fn obstacle(c: &Comparison, metric: Metric, evidence: Option<&Evidence>) -> Option<MetricReason> {
    if c.verdict == Verdict::NotTested || c.result == Answers::Differs {
        return Some(MetricReason::NotComparable);
    } else if c.cut_short.is_some() {
        return Some(MetricReason::CutShort);
    }
    let Some(evidence) = evidence else { return Some(MetricReason::NotMeasured) };
    let transactions = evidence.transactions as u32;
    (metric == Metric::P99 && transactions < LEAST_TRANSACTIONS)
        .then_some(MetricReason::TooFewTransactions(transactions))
}

fn one(
    c: &Comparison,
    metric: Metric,
    evidence: Option<Evidence>,
    drift: Option<f64>,
    is_blind: bool,
) -> MetricComparison {
    use MetricVerdict::*;
    let reason = obstacle(c, metric, evidence.as_ref());
    let untested = MetricComparison {
        metric,
        values: None,
        estimate: None,
        verdict: NotTested,
        reason,
        cleared: false,
        rounds: evidence.as_ref().map_or(0, |evidence| evidence.rounds),
        rounds_to_clear: None,
        rounds_to_decide: None,
        settled: c.reason != Some(Reason::NoRound),
    };
    let Some(Evidence { values, rounds, weighed, .. }) = evidence.filter(|_| reason.is_none())
    else {
        return untested;
    };
    let Weighed { judgement, clearing } = weighed;
    let by_figures = match judgement.verdict {
        stats::Verdict::Slower => Worse,
        stats::Verdict::Faster => Better,
        stats::Verdict::Equivalent => Equivalent,
        stats::Verdict::Inconclusive => Inconclusive,
    };
    let at_least = judgement.mean.abs() - judgement.half_width.unwrap_or(f64::INFINITY);
    let (verdict, reason) = if is_blind && by_figures == Equivalent {
        (NotTested, Some(MetricReason::BlindSpot))
    } else if drift.is_some_and(|drift| at_least <= drift) {
        (Inconclusive, Some(MetricReason::ControlDiffers))
    } else {
        (by_figures, None)
    };
    let may_clear = reason.is_none() && !is_blind;
    let needed = |all: Option<u64>| all.map(|all| all as usize);
    MetricComparison {
        values: Some(values),
        estimate: Some(estimate(&judgement)),
        verdict,
        reason,
        cleared: matches!(verdict, Equivalent | Better) || (may_clear && clearing.is_cleared),
        rounds_to_clear: needed(clearing.rounds_needed).filter(|_| may_clear),
        rounds_to_decide: needed(judgement.rounds_needed).or(judgement.settled.then_some(rounds)),
        settled: judgement.settled,
        ..untested
    }
}
