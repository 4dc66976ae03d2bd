//! An experiment's figures in the Bencher Metric Format: measures, by benchmark. It has no place for
//! a verdict.

use std::collections::{BTreeMap, HashSet};

use benchprobe_model::experiment::{Cell, Variant};
use benchprobe_model::judged::{Comparison, CutShort, Judged, Totals};
use benchprobe_model::verdict::Verdict;
use serde::Serialize;

use crate::bisection;
use crate::table::one_line;
use crate::titles::{Titles, key_of};

#[derive(Serialize)]
pub struct Metric {
    value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    lower_value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upper_value: Option<f64>,
}

pub fn report(judged: &Judged) -> BTreeMap<String, BTreeMap<&'static str, Metric>> {
    let (titles, mut all) = (Titles::of(judged.experiment), BTreeMap::<_, BTreeMap<_, _>>::new());
    let mut add = |name: String, measure, value: Option<f64>, bounds: Option<(f64, f64)>| {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        let (low, high) = bounds.unzip();
        let [lower_value, upper_value] = [low, high].map(|end| end.filter(|end| end.is_finite()));
        all.entry(name).or_default().insert(measure, Metric { value, lower_value, upper_value });
    };
    // The brackets keep a name from ending in what Bencher takes for an order to ignore it.
    let name = |cell: &Cell, variant: &Variant| {
        format!("{} [{}]", titles.key(cell), key_of(&variant.name, &variant.name))
    };
    // Where a variant did other work, or was cut short, its speed is no measurement.
    let is_void = |c: &Comparison| c.verdict == Verdict::NotTested || c.cut_short.is_some();
    let void = judged.comparisons.iter().flat_map(|c| {
        let is_base_cut = matches!(c.cut_short, Some(CutShort::Baseline | CutShort::Both));
        let own = (is_void(c) && c.cut_short != Some(CutShort::Baseline)).then_some(c.variant);
        own.into_iter()
            .chain(is_base_cut.then_some(judged.baseline))
            .map(|v| (c.cell.cell, &v.name))
    });
    let void = HashSet::<_>::from_iter(void);
    let is_sound = |t: &&Totals| t.failed == 0 && !void.contains(&(t.cell.cell, &t.variant.name));
    for t in judged.all_totals().into_iter().filter(is_sound) {
        add(name(t.cell, t.variant), "throughput", t.tps, t.tps_min.zip(t.tps_max));
        add(name(t.cell, t.variant), "latency", t.latency_ms.map(|ms| ms * 1e6), None);
    }
    for c in judged.counted().filter(|c| !is_void(c)) {
        let (ratio, bounds) = (c.estimate.map(|e| e.ratio), c.estimate.and_then(|e| e.bounds));
        add(name(c.cell, c.variant), "relative-speed", ratio, bounds);
    }
    for soak in &judged.soaks {
        let measure = if soak.leak.by_clock { "bytes-per-second" } else { "bytes-per-iteration" };
        let (rate, bounds) = soak.leak.growth.map(|g| (g.rate, (g.low, g.high))).unzip();
        add(name(soak.cell, soak.variant), measure, rate, bounds);
    }
    for (b, (_, step)) in
        judged.bisection.iter().flat_map(|b| b.changes.iter().map(move |c| (b, c)))
    {
        let ([before, after], f) = (bisection::ends(b, step), step.figures);
        add(one_line(&format!("{before} [{after}]")), "relative-speed", f.ratio, f.low.zip(f.high));
    }
    all
}
