//! The wording of a verdict on memory.

use benchprobe_model::leak::{ComesBack, Leak, LeakChange, LeakPlace, LeakReason};
use benchprobe_model::soak::{EndedBy, LeakStack};
use benchprobe_model::verdict::LeakVerdict;
use itertools::Itertools;

use crate::numbers::{bytes, count, seconds, whole};

pub fn leak_reason(reason: &LeakReason) -> String {
    match *reason {
        LeakReason::NotRun => "no soak was run".into(),
        LeakReason::TooShort => "the soak was too short".into(),
        LeakReason::OverCap => "it was level, and then passed the cap".into(),
        LeakReason::Steps { count: steps, bytes: size } => {
            format!("it grew by {} in {}", bytes(size), count(steps, "step"))
        }
        LeakReason::Stopped(message) | LeakReason::Unproven(message) => message.into(),
    }
}

pub fn leak_place(place: &LeakPlace) -> String {
    let inside = place.inside.as_ref().map(|names| match names[..] {
        [] => "in memory contexts".into(),
        _ => format!("in {}", names.join(", ")),
    });
    inside.into_iter().chain(place.outside.then(|| "outside memory contexts".into())).join(" and ")
}

pub fn stack(LeakStack { library, share, .. }: &LeakStack) -> String {
    format!(
        "{library} allocated {:.0}% of what was lost there. Its largest stack, from the innermost call:",
        100.0 * share
    )
}

pub fn leak(leak: &Leak) -> String {
    let is_capped = leak.ended_by == Some(EndedBy::MemoryCap);
    with_advice(leak, if is_capped { "raise --memory-cap" } else { "soak for longer" })
}

/// For a probe that was called in SQL.
pub fn probe_leak(leak: &Leak) -> String {
    with_advice(leak, "give it more iterations")
}

/// `advice` is what to do about an inconclusive one.
fn with_advice(leak: &Leak, advice: &str) -> String {
    let (per, extent) = match leak.by_clock {
        true => ("s", leak.seconds.map(seconds)),
        false => ("iteration", leak.iterations.map(|iterations| whole(iterations as f64))),
    };
    let extent = extent.map_or(String::new(), |extent| format!(" over {extent}"));
    let rate = |size| format!("{}/{per}{extent}", bytes(size));
    let reason =
        leak.reason.as_ref().map_or(String::new(), |reason| format!(": {}", leak_reason(reason)));
    let verdict = match (leak.verdict, leak.growth) {
        (LeakVerdict::Leak, Some(growth)) => {
            let comes_back = leak.comes_back.map(|when| match when {
                ComesBack::Statement => "given back when the statement ends".into(),
                ComesBack::Transaction => "given back when the transaction ends".into(),
                ComesBack::Since => "since given back".into(),
                ComesBack::No => "kept after the transaction ends".into(),
            });
            let parts = [
                Some(format!("LEAK +{}", rate(growth.rate))),
                leak.reason.as_ref().map(leak_reason),
                leak.place.as_ref().map(leak_place),
                comes_back,
            ];
            parts.into_iter().flatten().join(", ")
        }
        (LeakVerdict::Stable, Some(growth)) => {
            format!("stable, under {}", rate(growth.high.ceil().max(1.0)))
        }
        (LeakVerdict::NotTested, _) => format!("not_tested{reason}"),
        _ if matches!(leak.reason, Some(LeakReason::Unproven(_))) => {
            format!("inconclusive{reason}")
        }
        (_, Some(_)) if leak.reason.is_some() => format!("inconclusive{reason}{extent}; {advice}"),
        (_, Some(growth)) => {
            format!("inconclusive, up to {}; {advice}", rate(growth.high.ceil().max(1.0)))
        }
        (_, None) => format!("inconclusive{reason}; {advice}"),
    };
    let ending = match leak.ended_by {
        Some(EndedBy::MemoryCap) => " (stopped at the memory cap)",
        Some(EndedBy::Budget) => " (stopped by the budget)",
        Some(EndedBy::Completion) | None => "",
    };
    let change = match leak.change {
        Some(news @ (LeakChange::New | LeakChange::Worse | LeakChange::Fixed)) => {
            format!("; {news}").to_uppercase()
        }
        Some(change) if leak.verdict == LeakVerdict::Leak => format!("; {change}"),
        _ => String::new(),
    };
    verdict + ending + &change
}
