//! The verdict on each variant against the baseline, cell by cell.

use benchprobe_model::experiment::{Cell, Experiment, Measure, Unit, Variant};
use benchprobe_model::judged::{Comparison, Difference, Estimate, Reason};
use benchprobe_model::verdict::Verdict;
use benchprobe_stats::clearing::Clearing;
use benchprobe_stats::verdict::{self as stats, Judgement};

use crate::boots;
use crate::figures::Figures;
use crate::method::{Method, Rules};
use crate::obstacles::Pair;
use crate::samples::{Samples, Side, paired};

/// What the figures of one comparison say, before anything else is considered.
struct Evidence {
    judgement: Judgement,
    clearing: Clearing,
    verdict: Verdict,
    samples: usize,
    round_seconds: Option<f64>,
    cpu_speed: Option<f64>,
}

fn weigh(rules: Rules, unit: Unit, base: &Side, other: &Side) -> Option<Evidence> {
    let (judgement, clearing, samples, round_seconds, cpu_speed) = if unit == Unit::Round {
        let rounds = paired(base, other);
        let speed = Vec::from_iter(rounds.clone().map(|(_, b, v)| v.speed - b.speed));
        let cpu = Vec::from_iter(
            rounds.clone().filter_map(|(_, b, v)| Some(v.cpu_speed? - b.cpu_speed?)),
        );
        let seconds = rounds.filter_map(|(_, _, v)| v.round_seconds).average();
        (
            rules.paired(&speed, &cpu)?,
            rules.clear_paired(&speed),
            speed.len(),
            seconds,
            cpu.into_iter().average(),
        )
    } else {
        let speed = [base, other].map(|side| Vec::from_iter(side.values().map(|s| s.speed)));
        let cpu =
            [base, other].map(|side| Vec::from_iter(side.values().filter_map(|s| s.cpu_speed)));
        let judgement = rules.unpaired([&speed[0], &speed[1]], [&cpu[0], &cpu[1]])?;
        let [before, after] = cpu.map(|side| side.into_iter().average());
        (
            judgement,
            rules.clear_unpaired([&speed[0], &speed[1]]),
            base.len().min(other.len()),
            None,
            after.zip(before).map(|(a, b)| a - b),
        )
    };
    let verdict = match judgement.verdict {
        stats::Verdict::Slower => Verdict::Slower,
        stats::Verdict::Faster => Verdict::Faster,
        stats::Verdict::Equivalent => Verdict::Equivalent,
        stats::Verdict::Inconclusive => Verdict::Inconclusive,
    };
    Some(Evidence { judgement, clearing, verdict, samples, round_seconds, cpu_speed })
}

/// An interval of more than a millionfold says nothing.
pub fn estimate(judgement: &Judgement) -> Estimate {
    let (mean, half_width) = (judgement.mean, judgement.half_width.filter(|&h| h < 1e6_f64.ln()));
    Estimate { ratio: mean.exp(), bounds: half_width.map(|h| ((mean - h).exp(), (mean + h).exp())) }
}

pub fn all<'e>(
    e: &'e Experiment,
    method: Method,
    base: &'e Variant,
    samples: &Samples<'e>,
    differences: &[Difference],
    may_cancel: &dyn Fn(),
) -> Vec<Comparison<'e>> {
    let rules = method.rules(e);
    let others = || e.variants.iter().filter(|variant| variant.name != base.name);
    let is_control = |variant: &Variant| variant.is_control && base.name == e.variants[0].name;
    let weigh = |cell, other| {
        let rules = if is_control(other) { rules.for_control(e) } else { rules };
        weigh(rules, e.unit, samples.side(cell, base), samples.side(cell, other))
    };
    // How far the baseline was proven to differ from itself in each cell.
    let drift = |cell| {
        let controls =
            others().filter(|v| is_control(v)).filter_map(|control| weigh(cell, control));
        let changes = controls
            .filter(|evidence| evidence.verdict.is_change())
            .map(|evidence| evidence.judgement);
        changes.filter_map(|j| Some(j.mean.abs() + j.half_width?)).most()
    };
    let cells = Vec::from_iter(e.cells_of(Measure::Throughput).map(|cell| (cell, drift(cell))));

    let mut comparisons = Vec::new();
    for other in others() {
        may_cancel();
        let (pair, is_control) = (Pair::new(e, base, other, differences), is_control(other));
        for &(cell, drift) in &cells {
            let evidence = weigh(cell, other);
            let evidence = evidence.as_ref();
            let (verdict, reason) = decide(e, &pair, cell, evidence, drift.filter(|_| !is_control));
            let seconds_needed =
                evidence.filter(|_| verdict != Verdict::NotTested).and_then(|ev| {
                    Some((ev.judgement.rounds_needed? as f64 * ev.round_seconds?).ceil())
                });
            let tested = evidence.filter(|_| verdict != Verdict::NotTested);
            let clearing =
                tested.filter(|_| reason.is_none() || reason == Some(Reason::CpuDisagrees));
            let clearing =
                clearing.filter(|ev| may_clear(e, &pair, cell, ev)).map(|ev| ev.clearing);
            let cleared = matches!(verdict, Verdict::Equivalent | Verdict::Faster)
                || clearing.is_some_and(|clearing| clearing.is_cleared);
            let [rounds_to_clear, rounds_to_decide] = match tested {
                _ if e.unit != Unit::Round => [None; 2],
                None => {
                    rules.least_rounds().map(|n| (reason == Some(Reason::NoRound)).then_some(n))
                }
                Some(ev) => [
                    if cleared {
                        Some(ev.samples as u64)
                    } else {
                        clearing.and_then(|c| c.rounds_needed)
                    },
                    match ev.samples {
                        n if verdict != Verdict::Inconclusive => Some(n as u64),
                        1 => Some(rules.least_rounds()[1]),
                        _ => ev.judgement.rounds_needed,
                    },
                ],
            }
            .map(|rounds| rounds.map(|n| n as usize));
            comparisons.push(Comparison {
                cell,
                variant: other,
                is_control,
                estimate: evidence.map(|ev| estimate(&ev.judgement)),
                verdict,
                reason,
                cleared,
                at_worst: tested.and_then(at_worst),
                rounds_to_clear,
                rounds_to_decide,
                settled: evidence.is_some_and(|ev| ev.judgement.settled),
                rounds: evidence.map_or(0, |ev| ev.samples),
                seconds_needed,
                cpu_ratio: evidence.and_then(|ev| Some((-ev.cpu_speed?).exp())),
                cpu_disagrees: evidence.is_some_and(|ev| ev.judgement.witness_disagrees),
            });
        }
    }
    comparisons
}

/// What would withhold `equivalent` from level figures withholds `cleared` too.
fn may_clear(e: &Experiment, pair: &Pair, cell: &Cell, evidence: &Evidence) -> bool {
    !evidence.judgement.witness_says_slower
        && boots::wanted(e).is_none_or(|wanted| evidence.samples >= wanted)
        && pair.failure(cell).is_none()
        && pair.blind_spot(cell).is_none()
}

fn at_worst(Evidence { judgement, clearing, verdict, .. }: &Evidence) -> Option<f64> {
    // The first method's interval for unpaired runs can be the narrower one.
    let passed =
        judgement.half_width.filter(|_| matches!(verdict, Verdict::Equivalent | Verdict::Faster));
    let bounds = [clearing.at_worst, passed.map(|h| judgement.mean - h)];
    bounds.into_iter().flatten().most().map(f64::exp)
}

fn decide<'e>(
    e: &Experiment,
    pair: &Pair<'e>,
    cell: &'e Cell,
    evidence: Option<&Evidence>,
    drift: Option<f64>,
) -> (Verdict, Option<Reason<'e>>) {
    use Verdict::*;
    let by_figures = evidence.map(|evidence| evidence.verdict);
    // An imported run that failed keeps its variant from passing, but hides no slowdown.
    let overlooks_failure =
        e.unit == Unit::Run && matches!(by_figures, Some(Slower | Inconclusive));
    let untested = (pair.failure(cell).filter(|_| !overlooks_failure))
        .or_else(|| pair.obstacle(cell))
        .or_else(|| (by_figures == Some(Equivalent)).then(|| pair.blind_spot(cell)).flatten());
    let Some(Evidence { judgement, verdict, samples, .. }) =
        evidence.filter(|_| untested.is_none())
    else {
        let skipped = cell.skipped.as_deref().map(|why| Reason::CellSkipped { why });
        let empty = if e.unit == Unit::Round { Reason::NoRound } else { Reason::NoRunOnOneSide };
        return (NotTested, untested.or(skipped).or(Some(empty)));
    };
    // If the baseline differs from itself, only a change that is clearly larger still stands.
    let at_least = judgement.mean.abs() - judgement.half_width.unwrap_or(f64::INFINITY);
    if drift.is_some_and(|drift| at_least <= drift) {
        return (Inconclusive, Some(Reason::ControlDiffers));
    }
    // The interval for boots does not allow for stopping before the planned number.
    let lacks_boots = boots::wanted(e).filter(|wanted| samples < wanted);
    let reason = if judgement.witness_disagrees && *verdict == Inconclusive {
        Some(Reason::CpuDisagrees)
    } else if e.unit != Unit::Round && *samples == 1 {
        Some(Reason::OneSample)
    } else {
        lacks_boots.map(|wanted| Reason::TooFewBoots { wanted })
    };
    (if lacks_boots.is_some() { Inconclusive } else { *verdict }, reason)
}
