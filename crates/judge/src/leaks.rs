//! Leak verdicts, for soaks and for a database's own probes. `docs/leaks.md` explains them.

use std::collections::HashMap;

use benchprobe_model::defaults;
use benchprobe_model::experiment::{Experiment, Measure, Variant};
use benchprobe_model::leak::*;
use benchprobe_model::soak::{Census, EndedBy, Soak, SoakStatus};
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
        stack: None,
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
    let Some(stats::Judgement { verdict, rate, low, high, steps }) =
        stats::judge(&samples, axis, used_jit)
    else {
        return Leak {
            verdict: LeakVerdict::Inconclusive,
            reason: Some(LeakReason::TooShort),
            ..blank
        };
    };
    if verdict == stats::Verdict::Stable && soak.ended_by == Some(EndedBy::MemoryCap) {
        let reason = Some(LeakReason::OverCap);
        return Leak { verdict: LeakVerdict::Inconclusive, reason, ..blank };
    }
    let in_all = soak.iterations.map(|iterations| rate * iterations as f64);
    Leak {
        verdict: match verdict {
            stats::Verdict::Leak => LeakVerdict::Leak,
            stats::Verdict::Stable => LeakVerdict::Stable,
            stats::Verdict::Inconclusive => LeakVerdict::Inconclusive,
        },
        reason: steps.map(|(count, bytes)| LeakReason::Steps { count, bytes }),
        growth: Some(Growth { rate, low, high }),
        bytes_per_second: if blank.by_clock { Some(rate) } else { ratio(in_all, soak.seconds) },
        stack: soak.stack.as_ref(),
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
///
/// A context takes blocks of doubling size, and fills each later. So its total can stand still while
/// it leaks, and can leap once while it hardly grows.
fn place(censuses: &[Census]) -> Option<LeakPlace<'_>> {
    let warm = censuses.last()?.at? / 4.0;
    let later = Vec::from_iter(censuses.iter().filter(|census| census.at >= Some(warm)));
    let size = |&index: &usize| later[index].used.or(later[index].total).unwrap_or(f64::MAX);
    let smaller = |a: &usize, b: &usize| size(a).total_cmp(&size(b));
    let half = later.len().div_ceil(2);
    let span = &later[(0..half).min_by(smaller)?..=(half..later.len()).rev().min_by(smaller)?];
    let (first, last) = (span.first()?, span.last()?);
    let (grown, taken) = (last.private? - first.private?, last.total? - first.total?);
    // Of all contexts, or of those of one name.
    let growth = |name: Option<&str>| {
        let sizes = Vec::from_iter(span.iter().map(|census| match (name, last.used) {
            (None, Some(_)) => census.used.unwrap_or(0.0),
            (None, None) => census.total.unwrap_or(0.0),
            (Some(name), Some(_)) => census.used_by_name.get(name).copied().unwrap_or(0.0),
            (Some(name), None) => census.by_name.get(name).copied().unwrap_or(0.0),
        }));
        let rises = sizes.windows(2).map(|pair| pair[1] - pair[0]);
        let leap = if last.used.is_some() { 0.0 } else { rises.fold(0.0, f64::max) };
        sizes[sizes.len() - 1] - sizes[0] - leap
    };
    let inside = growth(None);
    let growing = (last.by_name.keys().map(|name| (name.as_str(), growth(Some(name)))))
        .filter(|&(_, growth)| growth >= inside / 5.0)
        .sorted_by(|a, b| b.1.total_cmp(&a.1));
    // Up to half of what the contexts had was not yet touched.
    let most_inside = taken.max(inside) + first.total? / 2.0;
    let place = LeakPlace {
        inside: (inside >= grown / 4.0).then(|| growing.take(3).map(|(name, _)| name).collect()),
        outside: most_inside < grown * 3.0 / 5.0,
    };
    (grown > 0.0 && (place.inside.is_some() || place.outside)).then_some(place)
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

    const MB: f64 = 1048576.0;

    /// The process grows by `rate` at each census. `growing` gives a context's total and used bytes.
    fn censuses(rate: f64, growing: impl Fn(f64) -> (f64, Option<f64>)) -> Vec<Census> {
        let named = |bytes| [("Still".into(), MB), ("Growing".into(), bytes)].into();
        let census = |x: f64| {
            let (total, used) = growing(x);
            Census {
                at: Some(x),
                private: Some(rate * x),
                total: Some(MB + total),
                by_name: named(total),
                used: used.map(|used| MB + used),
                used_by_name: used.map(named).unwrap_or_default(),
            }
        };
        (1..=16).map(f64::from).map(census).collect()
    }

    #[test]
    fn the_place_is_where_it_grows() {
        for (share, named, outside) in [(1.0, true, false), (0.0, false, true), (0.35, true, true)]
        {
            for is_measured in [false, true] {
                let bytes = |x| share * 9.0 * MB * x;
                let censuses = censuses(9.0 * MB, |x| (bytes(x), is_measured.then(|| bytes(x))));
                let expected = LeakPlace { inside: named.then(|| vec!["Growing"]), outside };
                assert_eq!(place(&censuses), Some(expected), "{share}");
            }
        }
    }

    #[test]
    fn a_block_that_fills_is_placed_by_its_used_bytes_or_not_at_all() {
        let used = |x| 4.0 * MB + x * MB / 4.0;
        let expected = LeakPlace { inside: Some(vec!["Growing"]), outside: false };
        assert_eq!(place(&censuses(MB / 4.0, |x| (8.0 * MB, Some(used(x))))), Some(expected));
        assert_eq!(place(&censuses(MB / 4.0, |_| (8.0 * MB, None))), None);
    }

    #[test]
    fn one_new_block_does_not_take_the_blame_for_a_leak_outside() {
        let total = |x| if x < 8.0 { 4.0 * MB } else { 8.0 * MB };
        assert_eq!(place(&censuses(MB / 2.0, |x| (total(x), None))), None);
        assert_eq!(place(&censuses(MB / 2.0, |x| (total(x), Some(4.0 * MB)))), None);
    }

    #[test]
    fn a_soak_that_leapt_over_the_cap_is_not_stable() {
        let soak = Soak {
            ended_by: Some(EndedBy::MemoryCap),
            positions: (1..=100).map(|n| f64::from(n) * 1e3).collect(),
            private_bytes: vec![5e6; 100],
            ..Soak::default()
        };
        assert_eq!(measure(&soak, Some(16.0), false).verdict, LeakVerdict::Inconclusive);
    }
}
