//! Bisections of made-up series, whose steps are judged by the real rules.

use benchprobe_judge::Method;
use benchprobe_judge::bisection::search;
use benchprobe_model::bisection::{Candidate, Located, Purpose, Series, Step, StepFigures, Wish};
use benchprobe_model::verdict::Verdict;

use crate::made_up::{Noise, percent};

/// Rounds in the whole budget.
const BUDGET: f64 = 600.0;

/// A speed that is NaN does not build.
fn take(wish: &Wish, speeds: &[f64], sd: f64, noise: &mut Noise) -> Step {
    let (question, rules) = (wish.question, Method::rules_for_one(wish.margin, wish.confidence));
    let mut step = Step {
        question,
        verdict: Verdict::NotTested,
        figures: StepFigures::default(),
        allowed_seconds: wish.share * BUDGET,
        seconds: 0.0,
        detail: None,
        warnings: Vec::new(),
        profiles: None,
    };
    let (change, mut rounds) = (speeds[question.after] - speeds[question.before], Vec::new());
    for _ in 0..wish.most_rounds.unwrap_or(step.allowed_seconds as u32) {
        rounds.push(change + sd * noise.normal());
        let Some(judgement) = rules.paired(&rounds, &[]) else { break };
        step.verdict = judgement.verdict.name().parse().unwrap();
        (step.figures.ratio, step.seconds) = (Some(judgement.mean.exp()), rounds.len() as f64);
        if judgement.settled {
            break;
        }
    }
    step
}

fn bisect(speeds: &[f64], sd: f64, seed: u64) -> Vec<(Located, usize, usize)> {
    let candidates =
        speeds.iter().map(|_| Candidate { name: String::new(), subject: None }).collect();
    let series = Series { candidates, is_history: false, is_about_leaks: false };
    let (mut steps, mut noise, mut errors) = (Vec::new(), Noise::seeded(seed), 0.0);
    loop {
        let state = search(series.clone(), &steps, 0.02, 0.95);
        let Some(wish) =
            state.course.wishes.iter().copied().find(|w| w.share * BUDGET > w.allowed_seconds)
        else {
            assert!(errors < 0.05);
            return state
                .changes
                .iter()
                .map(|(how, s)| (*how, s.question.before, s.question.after))
                .collect();
        };
        if wish.question.purpose != Purpose::Narrow && wish.allowed_seconds == 0.0 {
            errors += 1.0 - wish.confidence;
        }
        steps.push(take(&wish, speeds, sd, &mut noise));
    }
}

/// 32 candidates, with these changes from each place on.
fn series(changes: &[(usize, f64)], broken: &[usize]) -> Vec<f64> {
    let speed =
        |place| changes.iter().filter(|change| change.0 <= place).map(|change| change.1).sum();
    (0..32).map(|place| if broken.contains(&place) { f64::NAN } else { speed(place) }).collect()
}

#[test]
fn each_shape_of_series_gets_its_answer() {
    use Located::*;
    let gradual = Vec::from_iter((1..32).map(|place| (place, -0.004)));
    for (changes, broken, expected) in [
        (&[][..], &[][..], &[(None, 0, 31)][..]),
        (&[(1, -0.1)], &[], &[(Found, 0, 1)]),
        (&[(31, 0.1)], &[15, 16], &[(Found, 30, 31)]),
        (&[(9, -0.1)], &[8, 9], &[(Range, 7, 10)]),
        (
            &[(5, -0.05), (20, -0.5), (21, 0.1)],
            &[],
            &[(Found, 4, 5), (Found, 19, 20), (Found, 20, 21)],
        ),
        (&[(5, -0.1), (11, 0.1)], &[], &[(Found, 4, 5), (Found, 10, 11)]),
    ] {
        assert_eq!(bisect(&series(changes, broken), 0.001, 1), expected, "{changes:?}");
    }
    let spread = bisect(&series(&gradual, &[]), 0.001, 1);
    assert!(!spread.is_empty() && spread.iter().all(|change| change.0 == Range), "{spread:?}");
}

#[test]
fn noise_seldom_names_the_wrong_commit() {
    for sd in [0.015, 0.04] {
        let trials = Vec::from_iter((0..300).map(|seed| {
            let guilty = 1 + seed % 31;
            let broken = [1 + (guilty + 1 + seed / 31) % 30];
            let broken = broken.into_iter().filter(|&place| place != guilty && place + 1 != guilty);
            (guilty, bisect(&series(&[(guilty, -0.05)], &Vec::from_iter(broken)), sd, seed as u64))
        }));
        let right =
            percent(&trials, |(guilty, all)| all.contains(&(Located::Found, guilty - 1, *guilty)));
        let wrong = percent(&trials, |(guilty, all)| {
            all.iter().any(|c| c.0 == Located::Found && c.2 != *guilty)
        });
        println!("bisection, 5% among rounds of sd {sd}: {right:.1}% right, {wrong:.1}% wrong");
        assert!(right >= 90.0 && wrong <= 1.0);
    }
}
