//! The fixed rate that a run was given. Only sysbench prints it.

use benchprobe_model::import::{Pace, PaceKind};

use crate::summary::Summary;

/// How far, as a logarithm, a tps may be from its rate when the count of transactions is not known.
const UNCOUNTED: f64 = 0.075;
/// The rate of a run that fell behind is good only to this factor.
const ROUGHLY: f64 = 1.15;

/// Arrivals are random, so their count is good only to its square root.
fn noise(run: &Summary) -> f64 {
    run.transactions.filter(|&done| done > 0.0).map_or(UNCOUNTED, |done| 0.01 + 3.0 / done.sqrt())
}

/// Without a rate every client is always in a transaction, so this is their number.
pub(crate) fn busy_clients(run: &Summary) -> Option<f64> {
    Some(run.tps? * run.latency_ms? / 1e3)
}

/// Whether it did clearly less than its rate asked for.
pub(crate) fn is_missed(run: &Summary, pace: &Pace) -> bool {
    let least = pace.rate * (-noise(run)).exp().min(0.95);
    run.is_paced && run.tps.is_some_and(|tps| tps < least)
}

pub(crate) fn of(run: &Summary) -> Option<Pace> {
    if let Some(rate) = run.rate {
        return Some(Pace { kind: PaceKind::Stated, rate, low: rate, high: rate });
    }
    let load = || Some(busy_clients(run)? / f64::from(run.clients?));
    if !run.is_paced && load().is_none_or(|load| (0.7..1.5).contains(&load)) {
        return None;
    }
    let begun = run.transactions.filter(|&done| done > 0.0).map(|done| 1.0 + run.skipped / done);
    let tps = run.tps? * begun.unwrap_or(1.0);
    let share = |ms: Option<f64>| Some(ms? / 1e3 / run.seconds.filter(|&s| s > 0.0)?);
    let lag = share(run.lag_ms.or(run.latency_ms.filter(|_| !run.is_paced))).unwrap_or(0.0);
    let most_lag = share(run.most_lag_ms).unwrap_or(0.0);
    // A run that ends a share of its time behind has left that share of its transactions undone.
    // If it fell behind steadily, that is twice its mean lag.
    let rate_if = |behind: f64| tps / (1.0 - behind).clamp(0.01, 1.0);
    let (rate, most) = (rate_if(2.0 * lag), rate_if(most_lag.max(2.0 * lag)));
    let (low, high) = if lag > 0.02 {
        let [low, high] = [-0.05, 0.05].map(|doubt| rate_if(2.0 * lag + doubt));
        (tps.max(low.min(rate / ROUGHLY)), high.max(most).max(rate * ROUGHLY))
    } else {
        (tps, most)
    };
    let kind = match run.is_paced {
        false => PaceKind::Perhaps,
        true if lag > 0.02 || most_lag > 0.1 || run.failure.is_some() => PaceKind::Behind,
        true => PaceKind::Kept,
    };
    let factor = noise(run).min(1.0).exp();
    Some(Pace { kind, rate, low: low / factor, high: high * factor })
}
