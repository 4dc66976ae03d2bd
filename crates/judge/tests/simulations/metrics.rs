//! Tail latency and peak memory, beside a throughput that is level.

use benchprobe_judge::Method;
use benchprobe_model::experiment::{Experiment, Unit};
use benchprobe_model::metric::MetricReason;
use benchprobe_model::metric::MetricVerdict::{self, *};
use benchprobe_model::run::StoredRun;
use benchprobe_model::verdict::{Finding, Outcome};
use serde_json::json;

use crate::made_up::{Noise, experiment, judge, percent, simulate};

const MB: f64 = 1024.0 * 1024.0;

/// `figures` gives a run's p99 in milliseconds and its peak in megabytes. The margin is 10%.
fn with(
    names: &[&str],
    rounds: usize,
    mut figures: impl FnMut(&StoredRun) -> (f64, f64),
) -> Experiment {
    let mut e = experiment(Unit::Round, names, 1, |_| vec![0.0; rounds]);
    (e.margin, e.plan) = (0.1, json!({"judge": ["p99", "memory"]}));
    e.variants.iter_mut().for_each(|variant| variant.is_control = variant.name == "control");
    for run in &mut e.runs {
        let (ms, mb) = figures(run);
        run.transactions = Some(2000.0);
        (run.metrics.awake_p99_ms, run.metrics.backend_peak_bytes) = (Some(ms), Some(mb * MB));
    }
    e
}

fn steady(a: (f64, f64), b: (f64, f64)) -> Experiment {
    with(&["a", "b"], 8, |run| if run.variant == "a" { a } else { b })
}

fn verdicts(e: &Experiment) -> Vec<MetricVerdict> {
    judge(e, Method::Second).comparisons[0].metrics.iter().map(|m| m.verdict).collect()
}

#[test]
fn either_metric_can_fail_the_experiment() {
    for (b, expected, outcome) in [
        ((4.0, 50.0), [Worse, Equivalent], Outcome::Fail),
        ((0.5, 90.0), [Better, Worse], Outcome::Fail),
        ((1.02, 20.0), [Equivalent, Better], Outcome::Pass),
    ] {
        let e = steady((1.0, 50.0), b);
        let judged = judge(&e, Method::Second);
        assert_eq!((verdicts(&e), judged.outcome), (expected.into(), outcome));
        for finding in [Finding::Slower, Finding::NotCleared] {
            assert_eq!(judged.gate().findings.contains(&finding), outcome == Outcome::Fail);
        }
        assert!(judged.standings()[0].settled && judged.observations.is_empty());
        let ratio = judged.comparisons[0].metrics[0].estimate.unwrap().ratio;
        assert!((ratio * b.0 - 1.0).abs() < 1e-9);
    }
}

#[test]
fn neither_a_megabyte_nor_one_step_of_the_clock_is_a_change() {
    assert_eq!(verdicts(&steady((0.008, 2.0), (0.009, 2.9))), [Inconclusive, Equivalent]);
}

#[test]
fn a_cell_waits_for_an_open_metric() {
    let swing = |run: &StoredRun| if run.round % 2 == 0 { 0.8 } else { 1.25 };
    let e = with(&["a", "b"], 8, |run| (if run.variant == "a" { 1.0 } else { swing(run) }, 50.0));
    let judged = judge(&e, Method::Second);
    let standing = &judged.standings()[0];
    assert!(judged.comparisons[0].settled && !standing.settled && !standing.cleared);
    assert!(
        standing.rounds_to_decide > standing.rounds_to_clear && standing.rounds_to_clear > Some(8)
    );
    assert!(judged.outcome == Outcome::Unsure && judged.outlook.is_some());
}

#[test]
fn too_few_transactions_pass_no_gate_and_take_no_more_rounds() {
    let mut e = steady((1.0, 50.0), (1.0, 50.0));
    e.runs[0].transactions = Some(40.0);
    assert_eq!(verdicts(&e), [Equivalent, Equivalent], "one stall leaves no run out");
    e.runs[..8].iter_mut().for_each(|run| run.transactions = Some(40.0));
    let judged = judge(&e, Method::Second);
    let reason = judged.comparisons[0].metrics[0].reason;
    assert_eq!(reason, Some(MetricReason::TooFewTransactions(40)));
    assert!(judged.not_looked_for.contains(&Finding::Slower) && judged.standings()[0].settled);
    assert_eq!(judged.outcome, Outcome::Unsure);
}

#[test]
fn a_control_that_moves_as_much_takes_the_verdict_away() {
    let e = with(&["a", "b", "control"], 8, |run| match run.variant.as_str() {
        "a" => (1.0, 50.0),
        "b" => (1.5, 500.0),
        _ => (1.6, 80.0),
    });
    assert_eq!(verdicts(&e), [Inconclusive, Worse]);
}

/// Each run's p99 is that of 600 latencies with a long tail, on a machine whose speed drifts.
fn first_verdict(noise: &mut Noise, rise: f64) -> MetricVerdict {
    let mut p99 = || {
        let mut logs = noise.draw(600, 0.0, 0.5);
        (*logs.select_nth_unstable_by(593, f64::total_cmp).1 + 0.1 * noise.normal()).exp()
    };
    let rounds = Vec::from_iter((0..16).map(|_| [p99(), rise * p99()]));
    let after = |n| {
        let of = |run: &StoredRun| rounds[run.round as usize - 1][usize::from(run.variant == "b")];
        verdicts(&with(&["a", "b"], n, |run| (of(run), 50.0)))[0]
    };
    (4..=rounds.len()).map(after).find(|&verdict| verdict != Inconclusive).unwrap_or(Inconclusive)
}

#[test]
fn a_noisy_tail_is_seldom_misjudged_and_a_doubled_one_is_found() {
    let rate = |rise: f64, counted: &[MetricVerdict]| {
        let trial = |method, noise: &mut Noise| {
            method == Method::Second && counted.contains(&first_verdict(noise, rise))
        };
        percent(&simulate(100, trial)[1], |&yes| yes)
    };
    assert!(rate(1.0, &[Worse, Better]) <= 5.0);
    assert!(rate(2.0, &[Worse]) >= 95.0);
}
