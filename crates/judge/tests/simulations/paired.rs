//! Rounds, judged after each one and stopped at the first verdict.

use benchprobe_judge::Method;
use benchprobe_model::experiment::Unit;
use benchprobe_model::judged::Reason;
use benchprobe_model::verdict;
use benchprobe_stats::verdict::Verdict::{self, *};

use crate::made_up::*;

const MOST_ROUNDS: usize = 200;

struct Outcome {
    /// Percentages of the trials.
    changed: f64,
    open: f64,
    /// The median, and what nine trials in ten stay within.
    rounds: [usize; 2],
}

/// Prints how a cell ends by each method, and returns the second's.
fn outcome(change: f64, sd: f64, cells: usize) -> Outcome {
    let e = planned(Unit::Round, cells);
    let ends = simulate(1000, |method, noise| {
        let (rules, rounds) = (method.rules(&e), noise.draw(MOST_ROUNDS, change.ln_1p(), sd));
        let end = |n| rules.paired(&rounds[..n], &[]).filter(|j| j.settled).map(|j| (j.verdict, n));
        (1..=MOST_ROUNDS).find_map(end).unwrap_or((Inconclusive, MOST_ROUNDS))
    });
    let [first, second] = ends.map(|mut ends: Vec<(Verdict, usize)>| {
        ends.sort_by_key(|end| end.1);
        Outcome {
            changed: percent(&ends, |end| matches!(end.0, Slower | Faster)),
            open: percent(&ends, |end| end.0 == Inconclusive),
            rounds: [5, 9].map(|tenths| ends[ends.len() * tenths / 10].1),
        }
    });
    let [a, b] = [&first, &second]
        .map(|o| format!("{:.1}% changed, {:.1}% open, rounds {:?}", o.changed, o.open, o.rounds));
    println!("change {change}, sd {sd}, {cells} cells: {a} by method 1; {b} by method 2");
    second
}

#[test]
fn a_change_of_up_to_half_the_margin_is_seldom_called_one() {
    for (change, sd) in itertools::iproduct!([0.0, -0.005, -0.01, 0.01], [0.015, 0.03]) {
        assert!(outcome(change, sd, 1).changed <= 5.0, "{change}, {sd}");
    }
    assert!(12.0 * outcome(-0.01, 0.03, 12).changed <= 5.0);
}

#[test]
fn a_change_nearer_to_the_margin_ends_either_way() {
    for sd in [0.015, 0.03] {
        assert!(outcome(-0.015, sd, 1).changed < 20.0, "{sd}");
    }
    assert!((50.0..90.0).contains(&outcome(-0.019, 0.015, 1).changed));
}

#[test]
fn a_change_just_beyond_the_margin_is_found() {
    for (change, sd, least) in [(-0.021, 0.015, 90.0), (-0.025, 0.015, 99.0), (-0.025, 0.03, 95.0)]
    {
        assert!(outcome(change, sd, 1).changed >= least, "{change}, {sd}");
    }
}

#[test]
fn a_clear_change_is_found_soon() {
    for (sd, rounds) in [(0.015, 8), (0.03, 20)] {
        let clear = outcome(-0.048, sd, 1);
        assert!(clear.changed == 100.0 && clear.rounds[1] <= rounds, "{sd}");
    }
}

/// -2.1% [-4.1, -0.0] for each variant in `changed`.
fn barely(place: usize, changed: usize, spread: f64) -> Vec<f64> {
    let speeds = [-0.021 + spread, -0.021 - spread].repeat(5);
    if place == changed { speeds } else { vec![0.0; speeds.len()] }
}

#[test]
fn a_stored_experiment_keeps_a_verdict_for_which_a_new_one_goes_on() {
    let e = experiment(Unit::Round, &letters(2), 1, |place| barely(place, 1, 0.0155));
    let ends = METHODS
        .map(|method| judge(&e, method).comparisons.remove(0))
        .map(|c| (c.verdict, c.settled));
    assert_eq!(ends, [(verdict::Verdict::Slower, true), (verdict::Verdict::Inconclusive, false)]);
}

#[test]
fn a_control_that_barely_differs_still_takes_verdicts_away() {
    let mut e = experiment(Unit::Round, &letters(3), 1, |place| barely(place, 2, 0.012));
    e.variants[2].is_control = true;
    assert_eq!(judge(&e, Method::Second).comparisons[0].reason, Some(Reason::ControlDiffers));
}

#[test]
fn one_run_that_met_autovacuum_is_not_taken_for_a_workload_that_writes() {
    let is_warned_of = |writing_rounds| {
        let mut e = experiment(Unit::Round, &["a", "b"], 1, |_| vec![0.0; 4]);
        for run in &mut e.runs {
            run.metrics.wrote_rows = Some(run.round <= writing_rounds);
            run.metrics.checkpoints = Some(0);
        }
        judge(&e, Method::Second).warnings.iter().any(|warning| warning.code() == "no_checkpoint")
    };
    assert_eq!([0, 1, 2, 4].map(is_warned_of), [false, false, true, true]);
}

#[test]
fn long_transactions_that_outlast_the_turns_of_one_variant_withhold_what_they_could_explain() {
    let judged = |change: f64, overruns: [f64; 2]| {
        let mut e = experiment(Unit::Round, &["a", "b"], 1, |at| vec![change * at as f64; 6]);
        for run in &mut e.runs {
            run.metrics.overrun = Some(overruns[usize::from(run.variant == "b")]);
        }
        let c = &judge(&e, Method::Second).comparisons[0];
        (c.verdict, c.cleared)
    };
    assert_eq!(judged(0.0, [0.01, 0.08]), (verdict::Verdict::NotTested, false));
    assert_eq!(judged(0.0, [0.08, 0.01]), (verdict::Verdict::NotTested, false));
    assert_eq!(judged(0.0, [0.03, 0.035]), (verdict::Verdict::Equivalent, true));
    assert_eq!(judged(-0.03, [0.01, 0.08]), (verdict::Verdict::Slower, false));
    assert_eq!(judged(0.03, [0.01, 0.08]), (verdict::Verdict::NotTested, false));
    assert_eq!(judged(-0.03, [0.08, 0.01]), (verdict::Verdict::NotTested, false));
    assert_eq!(judged(0.2, [0.01, 0.08]), (verdict::Verdict::Faster, true));
}

#[test]
fn a_variant_whose_cost_may_be_hidden_has_no_worst_case_and_no_time_in_which_to_look_level() {
    let has = |excess: f64, change: f64, rounds: usize| {
        let speeds = |at| {
            [0.05, -0.05].repeat(rounds / 2).iter().map(|x| (change + x) * at as f64).collect()
        };
        let mut e = experiment(Unit::Round, &["a", "b"], 1, speeds);
        for run in &mut e.runs {
            run.metrics.overrun = Some(0.1 + if run.variant == "b" { excess } else { 0.0 });
        }
        let judged = judge(&e, Method::Second);
        [judged.comparisons[0].at_worst.is_some(), judged.outlook.is_some()]
    };
    assert_eq!([has(0.0, 0.0, 6), has(0.07, 0.0, 6)], [[true; 2], [false; 2]]);
    assert_eq!([has(0.07, 0.04, 6), has(-0.07, -0.04, 6)], [[false; 2], [true, false]]);
    // More rounds can prove a slowdown, and can dilute a stall.
    assert_eq!([has(0.07, -0.04, 6), has(0.07, 0.0, 2)], [[false, true]; 2]);
    assert_eq!([has(0.0, -0.5, 6), has(0.07, -0.5, 6)], [[true, false], [false; 2]]);
}

#[test]
fn no_time_is_promised_before_any_noise_is_known() {
    let may_need_more = |rounds: usize| {
        let speeds = |at| (0..rounds).map(|n| 0.01 * (at * (n % 2)) as f64).collect();
        let e = experiment(Unit::Round, &["a", "b"], 1, speeds);
        judge(&e, Method::Second).outlook.unwrap().may_need_more
    };
    assert_eq!([1, 3].map(may_need_more), [true, false]);
}
