//! Experiments with a known truth. Every figure is the logarithm of a speed.

use benchprobe_judge::Method;
use benchprobe_model::experiment::{Axes, Cell, Experiment, Status, Unit, Variant};
use benchprobe_model::judged::Judged;
use benchprobe_model::run::StoredRun;
use serde_json::json;

pub const METHODS: [Method; 2] = [Method::First, Method::Second];

pub struct Noise(fastrand::Rng);

impl Noise {
    pub fn seeded(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Exponential, so its mean and its standard deviation are 1.
    pub fn stall(&mut self) -> f64 {
        -(1.0 - self.0.f64()).ln()
    }

    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.0.f64()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.0.f64()).cos()
    }

    pub fn draw(&mut self, n: usize, mean: f64, sd: f64) -> Vec<f64> {
        (0..n).map(|_| mean + sd * self.normal()).collect()
    }
}

/// What each method makes of the same `trials` draws.
pub fn simulate<T>(trials: usize, mut trial: impl FnMut(Method, &mut Noise) -> T) -> [Vec<T>; 2] {
    METHODS.map(|method| {
        let mut seeds = fastrand::Rng::with_seed(5);
        (0..trials).map(|_| trial(method, &mut Noise::seeded(seeds.u64(..)))).collect()
    })
}

pub fn percent<T>(trials: &[T], holds: impl Fn(&T) -> bool) -> f64 {
    100.0 * trials.iter().filter(|trial| holds(trial)).count() as f64 / trials.len() as f64
}

/// Prints in what percentage of trials each method says yes, and returns the second's.
pub fn rate(name: &str, trials: usize, trial: impl FnMut(Method, &mut Noise) -> bool) -> f64 {
    let [first, second] = simulate(trials, trial).map(|all| percent(&all, |&yes| yes));
    println!("{name}: {first:.1}% by method 1, {second:.1}% by method 2");
    second
}

#[track_caller]
pub fn is_seldom(name: &str, trials: usize, is_wrong: impl FnMut(Method, &mut Noise) -> bool) {
    assert!(rate(&format!("wrong, {name}"), trials, is_wrong) <= 5.0, "{name}");
}

pub fn variants(names: &[impl ToString]) -> Vec<Variant> {
    let variant = |(position, name)| Variant { name, position, ..Variant::default() };
    (1..).zip(names.iter().map(ToString::to_string)).map(variant).collect()
}

/// Names that are no series.
pub fn letters(count: usize) -> Vec<char> {
    ('a'..).take(count).collect()
}

pub fn cells(count: usize) -> Vec<Cell> {
    let axes = |cell| Axes { workload: format!("w{cell}"), ..Axes::default() };
    (1..=count as i32).map(|cell| Cell { cell, axes: axes(cell), ..Cell::default() }).collect()
}

/// `speeds` gives the samples of the variant in a place, once for each cell.
pub fn runs(
    cells: &[Cell],
    variants: &[Variant],
    mut speeds: impl FnMut(usize) -> Vec<f64>,
) -> Vec<StoredRun> {
    let mut runs = Vec::new();
    for (cell, (place, variant)) in itertools::iproduct!(cells, variants.iter().enumerate()) {
        runs.extend((1..).zip(speeds(place)).map(|(round, speed)| StoredRun {
            cell: cell.cell,
            round,
            variant: variant.name.clone(),
            tps: Some(1000.0 * speed.exp()),
            ..StoredRun::default()
        }));
    }
    runs
}

/// With the default margin and confidence.
pub fn experiment(
    unit: Unit,
    names: &[impl ToString],
    cell_count: usize,
    speeds: impl FnMut(usize) -> Vec<f64>,
) -> Experiment {
    let mut e: Experiment = serde_json::from_value(json!({
        "id": "e", "name": "e", "started_at": "", "started_utc": "",
        "status": Status::Done, "outcome": Status::Done,
        "margin": 0.02, "confidence": 0.95, "method": 2, "unit": unit, "plan": {},
        "variants": [], "cells": [], "visits": [], "answers": [], "notices": [], "soaks": [],
        "histograms": [], "probes": [], "explanations": [], "statements": [], "plan_shapes": [],
        "history": [], "work": [],
    }))
    .unwrap();
    (e.variants, e.cells) = (variants(names), cells(cell_count));
    e.set_runs(runs(&e.cells, &e.variants, speeds));
    e
}

/// Two variants that have not run yet.
pub fn planned(unit: Unit, cells: usize) -> Experiment {
    experiment(unit, &letters(2), cells, |_| Vec::new())
}

pub fn judge(e: &Experiment, method: Method) -> Judged<'_> {
    benchprobe_judge::judge(e, method, &e.variants[0], &|| ())
}
