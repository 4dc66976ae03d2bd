//! The verdict on each variant against the baseline, cell by cell.

use benchprobe_model::experiment::{Cell, Experiment, Measure, Unit, Variant};
use benchprobe_model::judged::{Comparison, CutShort, Difference, Estimate, Reason};
use benchprobe_model::verdict::{Answers, Verdict};
use benchprobe_stats::clearing::Clearing;
use benchprobe_stats::sequence::MIN_ROUNDS;
use benchprobe_stats::unpaired;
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
    /// More than the samples, once the layouts have come round again.
    rounds: usize,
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
    let rounds = match unit {
        Unit::Round => paired(base, other).map(|(_, b, v)| b.runs.min(v.runs)).sum(),
        Unit::Boot | Unit::Run => samples,
    };
    Some(Evidence { judgement, clearing, verdict, samples, rounds, round_seconds, cpu_speed })
}

pub fn estimate(judgement: &Judgement) -> Estimate {
    bounded((judgement.mean, judgement.half_width), None)
}

/// An interval of more than a millionfold says nothing.
pub fn bounded((mean, half_width): unpaired::Difference, cut_short: Option<CutShort>) -> Estimate {
    let bounds = half_width.filter(|&h| h < 1e6_f64.ln()).and_then(|h| {
        let (low, high) = ((mean - h).exp(), (mean + h).exp());
        match cut_short {
            None => Some((low, high)),
            Some(CutShort::Variant) => Some((0.0, high)),
            Some(CutShort::Baseline) => Some((low, f64::INFINITY)),
            Some(CutShort::Both) => None,
        }
    });
    Estimate { ratio: mean.exp(), bounds }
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
            let (evidence, drift) = (weigh(cell, other), drift.filter(|_| !is_control));
            let mut comparison = one(e, &pair, cell, evidence.as_ref(), drift);
            comparison.is_control = is_control;
            if needs_whole_runs(e, &comparison) {
                comparison.seconds_needed = None;
            }
            if e.unit == Unit::Round && comparison.rounds < 2 {
                assume_fewest_rounds(&mut comparison, rules);
            }
            comparisons.push(comparison);
        }
    }
    comparisons
}

fn one<'e>(
    e: &Experiment,
    pair: &Pair<'e>,
    cell: &'e Cell,
    evidence: Option<&Evidence>,
    drift: Option<f64>,
) -> Comparison<'e> {
    let (verdict, reason) = decide(e, pair, cell, evidence, drift);
    let (cut_short, rounds) = (pair.cut_short(cell), evidence.map_or(0, |ev| ev.rounds));
    let in_rounds =
        |samples: u64| samples * rounds as u64 / evidence.map_or(1, |ev| ev.samples as u64);
    let (result, _) = pair.results.in_cell(cell);
    let tested = evidence.filter(|_| verdict != Verdict::NotTested);
    let clearing = tested
        .filter(|_| matches!(reason, None | Some(Reason::CpuDisagrees)))
        .filter(|ev| may_clear(e, pair, cell, ev))
        .map(|ev| ev.clearing);
    let cleared = matches!(verdict, Verdict::Equivalent | Verdict::Faster)
        || clearing.is_some_and(|clearing| clearing.is_cleared);
    let rounds_for = |is_reached: bool, needed: Option<u64>| {
        let all = if is_reached { Some(rounds) } else { needed.map(|n| n as usize) };
        all.filter(|_| e.unit == Unit::Round)
    };
    let to_decide = tested.and_then(|ev| ev.judgement.rounds_needed).map(in_rounds);
    let may_be_worse = cut_short == Some(CutShort::Variant)
        || pair.overruns(cell).is_some_and(|(_, excess)| excess > 0.0);
    Comparison {
        cell,
        variant: pair.other,
        is_control: false,
        estimate: evidence
            .map(|ev| bounded((ev.judgement.mean, ev.judgement.half_width), cut_short)),
        verdict,
        result,
        has_other_answer: result == Answers::Differs,
        cut_short,
        cleared,
        at_worst: tested.filter(|_| !may_be_worse).and_then(at_worst),
        rounds_to_clear: rounds_for(cleared, clearing.and_then(|c| c.rounds_needed).map(in_rounds)),
        rounds_to_decide: rounds_for(
            verdict.is_change() || verdict == Verdict::Equivalent,
            to_decide,
        ),
        settled: evidence.is_some_and(|ev| ev.judgement.settled)
            || cut_short == Some(CutShort::Both)
            || matches!(reason, Some(Reason::StatementFails { .. })),
        reason,
        rounds,
        seconds_needed: tested.and_then(|ev| Some((to_decide? as f64 * ev.round_seconds?).ceil())),
        cpu_ratio: evidence.and_then(|ev| Some((-ev.cpu_speed?).exp())),
        metrics: Vec::new(),
        cpu_disagrees: evidence.is_some_and(|ev| ev.judgement.witness_disagrees),
    }
}

/// Whether more short turns are unlikely to help: they can prove the side with the long transactions
/// slower, and little else. In the first rounds, one stall of the machine can pass for those.
pub fn needs_whole_runs(e: &Experiment, c: &Comparison) -> bool {
    let (Some(Reason::Overruns { variant }), Some(estimate)) = (&c.reason, c.estimate) else {
        return false;
    };
    let its_speed = estimate.ratio.ln() * if *variant == c.variant.name { 1.0 } else { -1.0 };
    c.rounds >= MIN_ROUNDS as usize && its_speed >= -e.margin
}

/// Under two rounds there is no noise to go by.
fn assume_fewest_rounds(c: &mut Comparison, rules: Rules) {
    let [to_clear, to_decide] = rules.least_rounds().map(|n| Some(n as usize));
    if c.reason == Some(Reason::NoRound) {
        (c.rounds_to_clear, c.rounds_to_decide) = (to_clear, to_decide);
    } else if c.verdict == Verdict::Inconclusive {
        c.rounds_to_decide = to_decide;
    }
}

/// What would withhold `equivalent` from level figures withholds `cleared` too.
fn may_clear(e: &Experiment, pair: &Pair, cell: &Cell, evidence: &Evidence) -> bool {
    !evidence.judgement.witness_says_slower
        && boots::wanted(e).is_none_or(|wanted| evidence.samples >= wanted)
        && pair.cut_short(cell).is_none()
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
    // Slowness that is only the baseline's bound proves nothing, so it excuses no other result.
    let is_slower = by_figures == Some(Slower) && pair.cut_short(cell) != Some(CutShort::Baseline);
    let untested = (pair.failure(cell).filter(|_| !overlooks_failure))
        .or_else(|| pair.obstacle(cell, is_slower))
        .or_else(|| (by_figures == Some(Equivalent)).then(|| pair.blind_spot(cell)).flatten());
    let Some(Evidence { judgement, verdict, samples, .. }) =
        evidence.filter(|_| untested.is_none())
    else {
        let skipped = cell.skipped.as_deref().map(|why| Reason::CellSkipped { why });
        let empty = if e.unit == Unit::Round { Reason::NoRound } else { Reason::NoRunOnOneSide };
        return (NotTested, untested.or(skipped).or(Some(empty)));
    };
    // A speed that is known only from above can prove its own side slower, and nothing else.
    match (pair.cut_short(cell), verdict) {
        (Some(CutShort::Variant), Faster | Equivalent) => {
            return (Inconclusive, Some(Reason::CutShort { variant: &pair.other.name }));
        }
        (Some(CutShort::Baseline), Slower | Equivalent) => {
            return (Inconclusive, Some(Reason::CutShort { variant: &pair.base.name }));
        }
        _ => {}
    }
    // A change in favour of the side whose cost was hidden must be more than that cost.
    let overruns = pair.overruns(cell);
    if let Some((reason, excess)) = &overruns
        && verdict.is_change()
        && excess * judgement.mean > 0.0
        && judgement.mean.abs() - excess.abs() <= e.margin
    {
        return (NotTested, Some(reason.clone()));
    }
    // If the baseline differs from itself, only a change that is clearly larger still stands.
    let at_least = judgement.mean.abs() - judgement.half_width.unwrap_or(f64::INFINITY);
    if drift.is_some_and(|drift| at_least <= drift) {
        return (Inconclusive, Some(Reason::ControlDiffers));
    }
    // The interval for boots does not allow for stopping before the planned number.
    let lacks_boots = boots::wanted(e).filter(|wanted| samples < wanted);
    let reason = if judgement.witness_disagrees && *verdict == Inconclusive {
        Some(Reason::CpuDisagrees)
    } else if let (Inconclusive, Some((reason, _))) = (verdict, overruns) {
        Some(reason)
    } else if e.unit != Unit::Round && *samples == 1 {
        Some(Reason::OneSample)
    } else {
        lacks_boots.map(|wanted| Reason::TooFewBoots { wanted })
    };
    (if lacks_boots.is_some() { Inconclusive } else { *verdict }, reason)
}
