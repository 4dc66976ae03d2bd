//! Series of nights and of releases.

use benchprobe_judge::Method;
use benchprobe_model::experiment::{Earlier, EarlierRun, Experiment, Unit};
use benchprobe_model::run::StoredRun;
use itertools::iproduct;

use crate::made_up::*;

/// How a machine's state moves: each night keeps `rho` of the last one's offset.
#[derive(Clone, Copy, Debug)]
struct Machine {
    rho: f64,
    offset_sd: f64,
    run_sd: f64,
}

const fn machine(rho: f64, offset_sd: f64, run_sd: f64) -> Machine {
    Machine { rho, offset_sd, run_sd }
}

/// Three runs for each level.
fn nights(noise: &mut Noise, levels: &[f64], m: Machine) -> Vec<Vec<f64>> {
    let mut offset = noise.normal();
    let night = |level: &f64| {
        offset = m.rho * offset + (1.0 - m.rho * m.rho).sqrt() * noise.normal();
        noise.draw(3, level + m.offset_sd * offset, m.run_sd)
    };
    levels.iter().map(night).collect()
}

/// Nightly experiments of one cell, with a series for each variant.
fn history(series: &[Vec<Vec<f64>>]) -> Experiment {
    let names = letters(series.len());
    let night = |night: usize| {
        let (cells, variants) = (cells(1), variants(&names));
        let runs = runs(&cells, &variants, |place| series[place][night].clone());
        let runs = Vec::from_iter(runs.into_iter().map(
            |StoredRun { cell, variant, round, tps, latency_ms, .. }| EarlierRun {
                cell,
                variant,
                round,
                tps,
                latency_ms,
            },
        ));
        Earlier { id: night.to_string(), variants, cells, runs }
    };
    let mut e = experiment(Unit::Round, &names, 1, |_| Vec::new());
    e.history = (0..series[0].len()).map(night).collect();
    e
}

fn steps(e: &Experiment, method: Method) -> Vec<String> {
    judge(e, method).steps.iter().map(|step| step.after.to_owned()).collect()
}

fn nights_seldom_show_a_step(lengths: &[usize], machines: &[Machine], trials: usize) {
    for (&length, &m) in iproduct!(lengths, machines) {
        is_seldom(&format!("{length} nights, {m:?}"), trials, |method, noise| {
            !steps(&history(&[nights(noise, &vec![0.0; length], m)]), method).is_empty()
        });
    }
}

/// The usual one, one for which the margin is no help, and one whose runs hide how it wanders.
const WANDERING: [Machine; 3] =
    [machine(0.8, 0.03, 0.01), machine(0.8, 0.1, 0.01), machine(0.8, 0.05, 0.08)];

#[test]
fn sixty_nights_seldom_show_a_step() {
    nights_seldom_show_a_step(&[60], &[0.0, 0.3, 0.5].map(|rho| machine(rho, 0.03, 0.01)), 300);
    nights_seldom_show_a_step(&[60], &WANDERING, 300);
}

#[test]
fn shorter_and_longer_histories_seldom_show_a_step() {
    nights_seldom_show_a_step(&[3, 10, 20], &WANDERING, 600);
    nights_seldom_show_a_step(&[200], &WANDERING[1..], 100);
}

#[test]
fn a_history_of_many_variants_seldom_shows_a_step() {
    is_seldom("20 nights of 10 variants", 300, |method, noise| {
        let series = Vec::from_iter((0..11).map(|_| nights(noise, &[0.0; 20], WANDERING[0])));
        !steps(&history(&series), method).is_empty()
    });
}

#[test]
fn imports_named_by_date_or_number_are_nights() {
    let namings: [fn(usize) -> String; 4] = [
        |n| format!("2026-01-{n:02}"),
        |n| format!("{n:02}.01.26"),
        |n| format!("nightly-202601{n:02}"),
        |n| format!("build-{n}"),
    ];
    for name in namings {
        let names = Vec::from_iter((1..=25).map(name));
        is_seldom(&format!("imports such as {}", names[0]), 200, |method, noise| {
            let series = nights(noise, &[0.0; 25], WANDERING[0]);
            !steps(&experiment(Unit::Run, &names, 1, |place| series[place].clone()), method)
                .is_empty()
        });
    }
}

#[test]
fn three_releases_can_show_a_step() {
    for names in [["3.7.10", "3.8.13", "3.9.11"], ["pg15", "pg16", "pg17"], ["9.6", "10", "master"]]
    {
        let speeds =
            |place: usize| [-0.01, 0.0, 0.01].map(|x| x + [0.0, 0.002, -0.1][place]).into();
        assert_eq!(steps(&experiment(Unit::Run, &names, 1, speeds), Method::Second), [names[2]]);
    }
}

#[test]
fn real_steps_in_a_history_are_found_in_their_places() {
    let quiet = machine(0.0, 0.0, 0.01);
    for (parts, m, least) in [
        (&[(4, 0.0), (4, -0.1)][..], quiet, 90.0),
        (&[(9, 0.0), (20, -0.05)], quiet, 90.0),
        (&[(9, 0.0), (4, -0.12), (16, 0.0)], quiet, 90.0),
        (&[(4, 0.0), (4, 0.1), (4, 0.2), (4, 0.3)], quiet, 90.0),
        (&[(5, 0.0), (5, 0.1), (5, 0.0), (5, 0.1), (5, 0.2), (5, 0.1), (5, 0.0)], quiet, 90.0),
        (&[(10, 0.0), (10, -0.05)], machine(0.0, 0.01, 0.01), 65.0),
        (&[(58, 0.0), (2, -0.1)], machine(0.5, 0.01, 0.01), 90.0),
        (&[(30, 0.0), (30, -0.1)], machine(0.0, 0.03, 0.01), 70.0),
        (&[(30, 0.0), (30, -0.1)], WANDERING[0], 70.0),
    ] {
        let levels = Vec::from_iter(parts.iter().flat_map(|&(n, level)| vec![level; n]));
        let places = (1..levels.len()).filter(|&at| levels[at] != levels[at - 1]);
        let places = Vec::from_iter(places.map(|at| at.to_string()));
        let found = rate(&format!("found, {parts:?}, {m:?}"), 200, |method, noise| {
            steps(&history(&[nights(noise, &levels, m)]), method) == places
        });
        assert!(found >= least, "{parts:?}");
    }
}
