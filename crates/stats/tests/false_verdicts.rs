//! Seeded simulations of whole experiments: 12 cells, each judged after every round and stopped at
//! its first verdict. An experiment is wrong if any cell is. `--nocapture` prints the rates.

use benchprobe_stats::verdict::{Rule, Verdict};
use fastrand::Rng;

const CELLS: usize = 12;
const EXPERIMENTS: u32 = 1000;
const RULE: Rule = Rule { alpha: 0.05 / CELLS as f64, margin: 0.02 };

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Mean 0 and sd 1, with a long tail on the slow side.
fn exponential(rng: &mut Rng) -> f64 {
    1.0 + (1.0 - rng.f64()).ln()
}

/// Either variant may be the one that a stall hits.
fn stalls(rng: &mut Rng) -> f64 {
    (exponential(rng) - exponential(rng)) / 2f64.sqrt()
}

fn share_wrong(
    name: &str,
    truth: f64,
    sd: f64,
    noise: fn(&mut Rng) -> f64,
    wrong: &[Verdict],
) -> f64 {
    let mut rng = Rng::with_seed(7);
    let mut cell = || {
        let mut rounds = Vec::new();
        (0..40).find_map(|_| {
            rounds.push(truth + sd * noise(&mut rng));
            RULE.judge(&rounds, &[]).filter(|j| j.settled).map(|j| j.verdict)
        })
    };
    let failures = (0..EXPERIMENTS)
        .filter(|_| (0..CELLS).any(|_| cell().is_some_and(|verdict| wrong.contains(&verdict))));
    let share = failures.count() as f64 / f64::from(EXPERIMENTS);
    println!("{name}, truth {truth}, sd {sd}: {:.1}% of experiments have {wrong:?}", share * 100.0);
    share
}

const CHANGE: &[Verdict] = &[Verdict::Slower, Verdict::Faster];

#[test]
fn no_change_with_normal_noise() {
    for sd in [0.015, 0.16] {
        assert!(share_wrong("normal", 0.0, sd, normal, CHANGE) < 0.05);
    }
}

#[test]
fn no_change_with_skewed_runs() {
    for sd in [0.015, 0.16] {
        assert!(share_wrong("both variants skewed", 0.0, sd, stalls, CHANGE) < 0.05);
    }
}

#[test]
fn no_change_when_only_one_variant_is_skewed() {
    assert!(share_wrong("one variant skewed", 0.0, 0.015, exponential, CHANGE) < 0.05);
}

#[test]
fn no_change_with_a_fixed_offset() {
    assert!(share_wrong("offset", 0.005, 0.015, normal, CHANGE) < 0.05);
    assert!(share_wrong("offset and skew", 0.005, 0.015, stalls, CHANGE) < 0.05);
}

#[test]
fn a_slowdown_just_past_the_margin_is_not_called_equivalent() {
    let wrong = [Verdict::Equivalent, Verdict::Faster];
    assert!(share_wrong("slowdown", -0.021, 0.015, normal, &wrong) < 0.05);
}

#[test]
fn a_clear_slowdown_is_found() {
    assert_eq!(share_wrong("power", -0.05, 0.015, normal, &[Verdict::Slower]), 1.0);
}
