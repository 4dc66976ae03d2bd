//! Cells that stop as soon as they are cleared or decided, as with `--until cleared`.

use benchprobe_judge::Method;
use benchprobe_model::experiment::{Experiment, Unit};
use benchprobe_stats::mix::{self, Part};
use benchprobe_stats::verdict::Verdict::*;

use crate::made_up::*;

const MOST_ROUNDS: usize = 200;

/// Whether the cell ends cleared, and after how many rounds. It is looked at after every round,
/// which is as often as any schedule can look.
fn end(method: Method, e: &Experiment, rounds: &[f64]) -> (bool, usize) {
    let rules = method.rules(e);
    let look = |n| {
        let judgement = rules.paired(&rounds[..n], &[])?;
        let is_cleared = rules.clear_paired(&rounds[..n]).is_cleared
            || matches!(judgement.verdict, Equivalent | Faster);
        (is_cleared || judgement.settled).then_some((is_cleared, n))
    };
    (1..=rounds.len()).find_map(look).unwrap_or((false, rounds.len()))
}

/// The percentage of trials in which it is cleared, and their median rounds.
fn cleared(name: &str, change: f64, draw: impl Fn(&mut Noise) -> f64) -> (f64, usize) {
    let (e, mut noise) = (planned(Unit::Round, 16), Noise::seeded(14));
    let mut ends = Vec::from_iter((0..1000).map(|_| {
        let rounds = Vec::from_iter((0..MOST_ROUNDS).map(|_| change.ln_1p() + draw(&mut noise)));
        end(Method::Second, &e, &rounds)
    }));
    ends.sort_by_key(|end| end.1);
    let (share, rounds) = (percent(&ends, |end| end.0), ends[ends.len() / 2].1);
    println!("change {change}, {name}: {share:.1}% cleared, median rounds {rounds}");
    (share, rounds)
}

#[test]
fn a_cell_just_beyond_the_margin_is_seldom_cleared() {
    for sd in [0.005, 0.015, 0.05] {
        assert!(cleared(&format!("sd {sd}"), -0.02, |noise| sd * noise.normal()).0 < 5.0, "{sd}");
    }
    let stalls = |noise: &mut Noise| 0.015 * (noise.stall() - noise.stall()) / 2f64.sqrt();
    assert!(cleared("stalls on both sides", -0.02, stalls).0 < 5.0);
}

/// Rounds that happen to have no stall look both fast and steady.
#[test]
fn stalls_of_the_variant_alone_hide_only_a_slowdown_near_the_margin() {
    let stalls = |noise: &mut Noise| 0.015 * (1.0 - noise.stall());
    for (change, most) in [(-0.02, 15.0), (-0.025, 5.0), (-0.03, 1.0)] {
        assert!(cleared("stalls on the variant", change, stalls).0 < most, "{change}");
    }
}

#[test]
fn a_level_cell_is_cleared_soon() {
    for (change, most) in [(0.0, 9), (0.01, 6)] {
        let (share, rounds) = cleared("sd 0.015", change, |noise| 0.015 * noise.normal());
        assert!(share == 100.0 && rounds <= most, "{change}");
    }
}

#[test]
fn a_huge_change_is_decided_as_soon_as_there_is_an_interval() {
    for (cells, fewest) in [(1, 4), (16, 5)] {
        let (e, mut noise) = (planned(Unit::Round, cells), Noise::seeded(14));
        for _ in 0..200 {
            let rounds = noise.draw(10, -24f64.ln(), 0.1);
            assert_eq!(end(Method::Second, &e, &rounds), (false, fewest));
        }
    }
}

/// A statement stops when its figures look good, and that tilts each of their means the same way.
#[test]
fn statements_that_stop_when_cleared_do_not_tilt_the_whole_mix() {
    for (statements, sd) in [(30, 0.015), (100, 0.03)] {
        let (e, mut noise) = (planned(Unit::Round, statements), Noise::seeded(15));
        let trials = Vec::from_iter((0..100).map(|_| {
            let parts = Vec::from_iter((0..statements).map(|_| {
                let rounds = noise.draw(30, 0.0, sd);
                let (_, n) = end(Method::Second, &e, &rounds);
                Part { time: 1.0, rounds: (1..).zip(rounds).take(n).collect() }
            }));
            mix::change(&parts, 0.05).unwrap()
        }));
        let wrong = percent(&trials, |(mean, h)| h.is_some_and(|h| mean.abs() > h));
        println!("whole mix of {statements}, sd {sd}: {wrong:.1}% wrong");
        assert!(wrong <= 5.0, "{statements}, {sd}");
    }
}
