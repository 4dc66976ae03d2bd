//! Leak verdicts, for soaks and for a database's own probes. `docs/leaks.md` explains them.

use std::collections::HashMap;

use benchprobe_model::defaults;
use benchprobe_model::experiment::{Experiment, Measure, Variant};
use benchprobe_model::leak::*;
use benchprobe_model::soak::{Census, Soak, SoakStatus};
use benchprobe_model::verdict::LeakVerdict;
use benchprobe_stats::leak::{self as stats, Axis};
use itertools::Itertools;

use crate::figures::{Figures, ratio};

pub(crate) fn of_soaks<'e>(e: &'e Experiment, base: &'e Variant) -> Vec<SoakVerdict<'e>> {
    let soaks: HashMap<_, _> =
        e.soaks.iter().map(|s| ((s.cell, s.variant.as_str()), &s.soak)).collect();
    let mut verdicts = Vec::new();
    for cell in e.cells_of(Measure::Leak).filter(|_| !base.is_control) {
        let judge =
            |variant: &Variant| of_soak(soaks.get(&(cell.cell, variant.name.as_str())).copied());
        let before = judge(base);
        let others = e.real_variants().filter(|variant| variant.name != base.name).map(|variant| {
            let leak = judge(variant);
            SoakVerdict { cell, variant, leak: Leak { change: change(&before, &leak), ..leak } }
        });
        let others = Vec::from_iter(others);
        verdicts.push(SoakVerdict { cell, variant: base, leak: before });
        verdicts.extend(others);
    }
    verdicts
}

pub fn of_probe(record: &ProbeMemory) -> Leak<'_> {
    let (soak, uses_jit) = (&record.soak, record.probe == "jit");
    let leak = measure(soak, Some(defaults::leak_margin(uses_jit)), uses_jit);
    let bytes = soak.private_bytes.iter().copied();
    let halfway = bytes.clone().least().zip(bytes.most()).map(|(least, most)| least.midpoint(most));
    let is_back = record.private_bytes_now.zip(halfway).is_some_and(|(now, halfway)| now < halfway);
    let comes_back = (leak.verdict == LeakVerdict::Leak && is_back).then_some(ComesBack::Since);
    Leak { iterations: Some(record.iterations), comes_back, ..leak }
}

fn of_soak(soak: Option<&Soak>) -> Leak<'_> {
    match soak {
        None => untested(&Soak::default(), Some(LeakReason::NotRun)),
        Some(soak) if soak.status != SoakStatus::Ok => {
            untested(soak, soak.message.as_deref().map(LeakReason::Stopped))
        }
        Some(soak) => {
            let leak = measure(soak, soak.margin_bytes, soak.used_jit);
            if let (LeakVerdict::Leak, Some(why)) = (leak.verdict, &soak.message) {
                let (verdict, reason) =
                    (LeakVerdict::Inconclusive, Some(LeakReason::Unproven(why)));
                return Leak { verdict, reason, ..leak };
            }
            Leak {
                comes_back: comes_back(soak).filter(|_| leak.verdict == LeakVerdict::Leak),
                ..leak
            }
        }
    }
}

fn untested<'e>(soak: &Soak, reason: Option<LeakReason<'e>>) -> Leak<'e> {
    Leak {
        verdict: LeakVerdict::NotTested,
        reason,
        by_clock: soak.margin_bytes.is_none(),
        growth: None,
        iterations: soak.iterations,
        seconds: soak.seconds,
        bytes_per_second: None,
        ended_by: soak.ended_by,
        place: None,
        comes_back: None,
        change: None,
    }
}

/// Without a margin, the positions are seconds.
fn measure(soak: &Soak, margin: Option<f64>, used_jit: bool) -> Leak<'_> {
    let samples =
        Vec::from_iter(soak.positions.iter().copied().zip(soak.private_bytes.iter().copied()));
    let axis = margin.map_or(Axis::Seconds, |margin| Axis::Iterations { margin });
    let blank = Leak { by_clock: margin.is_none(), ..untested(soak, None) };
    let Some(stats::Judgement { verdict, rate, low, high }) =
        stats::judge(&samples, axis, used_jit)
    else {
        return Leak {
            verdict: LeakVerdict::Inconclusive,
            reason: Some(LeakReason::TooShort),
            ..blank
        };
    };
    let in_all = soak.iterations.map(|iterations| rate * iterations as f64);
    Leak {
        verdict: match verdict {
            stats::Verdict::Leak => LeakVerdict::Leak,
            stats::Verdict::Stable => LeakVerdict::Stable,
            stats::Verdict::Inconclusive => LeakVerdict::Inconclusive,
        },
        growth: Some(Growth { rate, low, high }),
        bytes_per_second: if blank.by_clock { Some(rate) } else { ratio(in_all, soak.seconds) },
        place: place(&soak.censuses).filter(|_| verdict == stats::Verdict::Leak),
        ..blank
    }
}

/// Memory has come back if it is nearer to its level after the warm-up than to its last.
fn comes_back(soak: &Soak) -> Option<ComesBack> {
    let bytes = &soak.private_bytes;
    let warm = bytes[(bytes.len() / 4).saturating_sub(1)..].iter().copied().least()?;
    let halfway = warm.midpoint(*bytes.last()?);
    match (soak.after_statement, soak.after_transaction) {
        (Some(bytes), _) if bytes < halfway => Some(ComesBack::Statement),
        (_, Some(bytes)) if bytes < halfway => Some(ComesBack::Transaction),
        (_, after_transaction) => after_transaction.map(|_| ComesBack::No),
    }
}

/// Of the censuses after the warm-up, this compares an early one with a late one: in each half the
/// smallest, since a census may fall in the middle of a sort.
fn place(censuses: &[Census]) -> Option<LeakPlace<'_>> {
    let warm = censuses.last()?.at? / 4.0;
    let later = Vec::from_iter(censuses.iter().filter(|census| census.at >= Some(warm)));
    let (early, late) = later.split_at(later.len().div_ceil(2));
    let [first, last] = [early, late].map(|half| {
        half.iter()
            .filter_map(|&census| Some((census, census.total?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    });
    let ((first, before), (last, after)) = (first?, last?);
    let (grown, inside) = (last.private? - first.private?, after - before);
    let growing = (last.by_name.iter())
        .map(|(name, bytes)| (name.as_str(), bytes - first.by_name.get(name).unwrap_or(&0.0)))
        .filter(|&(_, growth)| growth >= inside / 5.0)
        .sorted_by(|a, b| b.1.total_cmp(&a.1));
    (grown > 0.0).then(|| LeakPlace {
        inside: (inside >= grown / 4.0).then(|| growing.take(3).map(|(name, _)| name).collect()),
        outside: inside < grown * 3.0 / 5.0,
    })
}

fn change(base: &Leak, other: &Leak) -> Option<LeakChange> {
    use LeakVerdict::*;
    let (b, v) = (base.growth?, other.growth?);
    let (above, below) = (v.low > b.high, v.high < b.low);
    let has_one_axis = base.by_clock == other.by_clock;
    // By the clock, a faster build leaks faster.
    let apart = if other.by_clock { 2.0 } else { 1.1 };
    match (base.verdict, other.verdict) {
        (Stable, Leak) if above || !has_one_axis => Some(LeakChange::New),
        (Leak, Stable) if below || !has_one_axis => Some(LeakChange::Fixed),
        (Stable, Stable | Leak) | (Leak, Stable) => Some(LeakChange::Same),
        (_, Leak) if has_one_axis && above && v.rate > apart * b.rate => Some(LeakChange::Worse),
        (Leak, Leak) if has_one_axis && below && apart * v.rate < b.rate => {
            Some(LeakChange::Smaller)
        }
        (Leak, Leak) if has_one_axis => Some(LeakChange::Same),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_is_where_it_grows() {
        let censuses = |inside: f64| {
            Vec::from_iter((1..=8).map(f64::from).map(|x| Census {
                at: Some(x),
                private: Some(100.0 * x),
                total: Some(9999.0 + inside * x),
                by_name: [("Big".into(), 9999.0), ("Growing".into(), inside * x)].into(),
            }))
        };
        for (inside, named, outside) in
            [(100.0, true, false), (0.0, false, true), (50.0, true, true)]
        {
            let expected = LeakPlace { inside: named.then(|| vec!["Growing"]), outside };
            assert_eq!(place(&censuses(inside)), Some(expected));
        }
    }
}
