//! Keeps "we looked and found nothing" apart from "we did not look".

use benchprobe_model::experiment::{Family, Variant};
use benchprobe_model::judged::{Comparison, Judged};
use benchprobe_model::leak::{LeakReason, SoakVerdict};
use benchprobe_model::metric::{Metric, MetricComparison, MetricVerdict};
use benchprobe_model::run::StoredRun;
use benchprobe_model::scope::{Aspect, Observation, Observed, Scope};
use benchprobe_model::verdict::{Answers, Finding, LeakVerdict, Verdict};

use crate::figures::Figures;
use crate::work;

/// A rise by this factor is large.
const LARGE: f64 = 1.5;
/// Two runs in three must show this much of it, so that a few stalls are not enough.
const TYPICAL: f64 = 1.3;
const LARGE_BYTES: f64 = 8.0 * 1024.0 * 1024.0;

fn is_measured(soak: &SoakVerdict) -> bool {
    soak.leak.growth.is_some() && !matches!(soak.leak.reason, Some(LeakReason::Unproven(_)))
}

fn is_tested(m: &MetricComparison) -> bool {
    m.verdict != MetricVerdict::NotTested
}

fn has_tested(c: &Comparison, metric: Metric) -> bool {
    c.metrics.iter().any(|m| m.metric == metric && is_tested(m))
}

/// What a bisection has been able to look for.
fn bisected(judged: &Judged) -> Option<Finding> {
    let all = judged.bisection.as_ref()?;
    let ends = all.steps.first()?.verdict;
    // A leak that cannot be set against the first candidate's may or may not be new.
    let is_unplaced = all.series.is_about_leaks && ends == Verdict::Inconclusive;
    (ends != Verdict::NotTested && !is_unplaced).then(|| all.harm())
}

pub fn of(judged: &Judged) -> Scope {
    let tested = || judged.counted().filter(|c| c.verdict != Verdict::NotTested).map(|c| c.cell);
    let is_judged = |aspect: &Aspect| match aspect {
        Aspect::Throughput if bisected(judged) == Some(Finding::Slower) => true,
        Aspect::Leaks if bisected(judged) == Some(Finding::Leak) => true,
        Aspect::Throughput => tested().any(|cell| cell.axes.rate.is_none()),
        Aspect::MeanLatency => tested().any(|cell| cell.axes.rate.is_some()),
        Aspect::Leaks => judged.soaks.iter().any(is_measured),
        Aspect::Results => {
            let is_checked = |c: &Comparison| c.result != Answers::Unchecked;
            // A replay's report says how many of its statements were not checked.
            let is_excused = |c: &Comparison| {
                c.verdict == Verdict::NotTested || c.cell.family == Some(Family::Replay)
            };
            !judged.experiment.answers.is_empty()
                && judged.counted().any(is_checked)
                && judged.counted().all(|c| is_checked(c) || is_excused(c))
        }
        Aspect::TailLatency => judged.counted().any(|c| has_tested(c, Metric::P99)),
        Aspect::PeakMemory => judged.counted().any(|c| has_tested(c, Metric::PeakMemory)),
    };
    let (judged, mut not_judged): (Vec<_>, Vec<_>) =
        Aspect::ALL.iter().copied().partition(is_judged);
    // Without a fixed rate, it follows from the throughput.
    not_judged.retain(|&aspect| aspect != Aspect::MeanLatency);
    Scope { judged, not_judged }
}

/// The findings that could not have come up somewhere, whatever a variant did there. What was skipped,
/// such as the JIT probe on a build without JIT, was never going to be looked at.
pub fn not_looked_for(judged: &Judged) -> Vec<Finding> {
    let mut comparisons = judged.counted().filter(|c| c.cell.skipped.is_none()).peekable();
    let speed = comparisons.peek().is_some()
        && comparisons.all(|c| c.verdict != Verdict::NotTested && c.metrics.iter().all(is_tested));

    let is_skipped = |soak: &&SoakVerdict| matches!(soak.leak.reason, Some(LeakReason::Stopped(_)));
    // A leak that cannot be set against the baseline's may or may not be new.
    let is_unplaced = |soak: &SoakVerdict| {
        soak.leak.verdict == LeakVerdict::Leak
            && soak.leak.change.is_none()
            && soak.variant.name != judged.baseline.name
    };
    let is_soaked = |variant: &Variant| {
        let mut soaks = judged
            .soaks
            .iter()
            .filter(|soak| soak.variant.name == variant.name && !is_skipped(soak))
            .peekable();
        soaks.peek().is_some() && soaks.all(|soak| is_measured(soak) && !is_unplaced(soak))
    };
    let leaks = match judged.experiment.real_variants().count() {
        0 | 1 => is_soaked(judged.baseline),
        _ => judged.others().filter(|variant| !variant.is_control).all(is_soaked),
    };
    let speed = speed || bisected(judged) == Some(Finding::Slower);
    let leaks = leaks || bisected(judged) == Some(Finding::Leak);
    let looked =
        [(Finding::Inconclusive, speed || leaks), (Finding::Leak, leaks), (Finding::Slower, speed)];
    looked.into_iter().filter(|(_, looked)| !looked).map(|(finding, _)| finding).collect()
}

pub fn observations<'e>(judged: &Judged<'e>) -> Vec<Observation<'e>> {
    let of = |c: &Comparison<'e>| {
        let rows = work::other_rows(judged.experiment, c.cell, judged.baseline, c.variant);
        let tail = tail(judged, c, p99).map(|values| (Observed::P99Ms, values));
        let tail = tail.or_else(|| {
            Some((
                Observed::P95Ms,
                self::tail(judged, c, |run| run.p95_ms.filter(|_| run.p99_ms.is_none()))?,
            ))
        });
        let memory = peak_memory(judged, c).map(|values| (Observed::PeakMemoryBytes, values));
        let [tail, memory] = [(tail, Metric::P99), (memory, Metric::PeakMemory)]
            .map(|(seen, metric)| seen.filter(|_| c.cut_short.is_none() && !has_tested(c, metric)));
        let seen = [rows.map(|values| (Observed::Rows, values)), tail, memory];
        let (cell, variant) = (c.cell, c.variant);
        seen.into_iter().flatten().map(move |(measure, values)| Observation {
            cell,
            variant,
            measure,
            values,
        })
    };
    judged.comparisons.iter().filter(|c| !c.is_control).flat_map(of).collect()
}

/// Each side's figure in its typical run.
fn medians(
    judged: &Judged,
    c: &Comparison,
    figure: fn(&StoredRun) -> Option<f64>,
) -> Option<[f64; 2]> {
    let [before, after] = [judged.baseline, c.variant].map(|variant| {
        judged.experiment.good_runs(c.cell.cell, &variant.name).filter_map(figure).median()
    });
    Some([before?, after?])
}

fn p99(run: &StoredRun) -> Option<f64> {
    run.metrics.awake_p99_ms.or(run.p99_ms.filter(|_| run.latency_left_out <= Some(0.25)))
}

/// A percentile that rose by much more than the mean did.
fn tail(
    judged: &Judged,
    c: &Comparison,
    figure: fn(&StoredRun) -> Option<f64>,
) -> Option<[f64; 2]> {
    let [before, after] = medians(judged, c, figure)?;
    let slowdown = if c.verdict == Verdict::Slower { 1.0 / c.estimate?.ratio } else { 1.0 };
    let runs = judged.experiment.good_runs(c.cell.cell, &c.variant.name).filter_map(figure);
    let is_steady =
        runs.clone().filter(|&value| value > TYPICAL * before).count() * 3 >= runs.count() * 2;
    (before > 0.0 && after > LARGE * slowdown * before && is_steady).then_some([before, after])
}

/// Of the largest process, as the kernel or the probes saw it.
fn peak_memory(judged: &Judged, c: &Comparison) -> Option<[f64; 2]> {
    let [before, after] = [judged.baseline, c.variant].map(|variant| {
        let probes = judged
            .experiment
            .probes
            .iter()
            .filter(|p| p.cell == c.cell.cell && p.variant == variant.name);
        probes.filter_map(|probe| probe.summary.private_bytes).most()
    });
    let seen = [
        medians(judged, c, |run| run.metrics.peak_private_bytes),
        before.zip(after).map(<[_; 2]>::from),
    ];
    seen.into_iter()
        .flatten()
        .find(|&[before, after]| after > LARGE * before && after - before > LARGE_BYTES)
}
