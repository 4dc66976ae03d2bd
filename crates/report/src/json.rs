//! The report for programs. Its lists are the rows of the views too. `docs/formats.md` has the
//! fields; add to them, and never take one away.

use std::collections::{BTreeMap, HashMap};

use benchprobe_model::FORMAT;
use benchprobe_model::experiment::{Axes, Cell, CellId, Experiment};
use benchprobe_model::judged::{Estimate, Judged, Reason, Series};
use benchprobe_model::leak::Leak;
use benchprobe_model::run::StoredRun;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::table::Room;
use crate::titles::Titles;
use crate::{bisection, headline, leak_words, metrics, words};

benchprobe_model::words! {
    /// The lists of the report, but for `runs`.
    List {
        Variants, Cells, Results, Probes, Comparisons, StatementComparisons, WholeMix, GeometricMeans,
        Leaks, Causes, PlanChanges, Statements, Differences, Steps, Warnings, Observations, MetricComparisons,
        Functions, Bisections, BisectionSteps,
    }
}

pub fn report(judged: &Judged) -> String {
    #[derive(Serialize)]
    struct Report<'e> {
        #[serde(flatten)]
        head: Value,
        #[serde(flatten)]
        lists: BTreeMap<List, Vec<Value>>,
        runs: Vec<Run<'e>>,
    }

    let e = judged.experiment;
    let head = json!({
        "format": FORMAT, "experiment": e.name, "id": e.id, "started_at": e.started_at, "status": e.outcome,
        "message": e.message, "margin": e.margin, "confidence": e.confidence, "command": e.command, "unit": e.unit,
        "headline": headline::of(judged).to_string(), "findings": judged.findings,
        "scope": judged.scope, "not_looked_for": judged.not_looked_for,
        "next_variant": judged.next_boot.map(|next| &next.variant.name),
        "until": e.until(), "budget_needed": judged.outlook.as_ref().map(|outlook| outlook.seconds.ceil()),
        "replay": e.replay.as_ref().map(|replay| {
            json!({"executions": replay.executions, "replayed": replay.replayed(), "left_out": replay.left_out})
        }),
    });
    text(&Report {
        head,
        lists: List::ALL.iter().map(|&list| (list, rows(judged, list))).collect(),
        runs: runs(e),
    })
}

/// JSON in which a whole number has no fraction, so that SQL can read it as an integer.
pub fn text(value: &impl Serialize) -> String {
    struct Plain;
    impl serde_json::ser::Formatter for Plain {
        fn write_f64<W: ?Sized + std::io::Write>(
            &mut self,
            to: &mut W,
            value: f64,
        ) -> std::io::Result<()> {
            write!(to, "{value}")
        }
    }

    let mut bytes = Vec::new();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, Plain))
        .expect("its keys are text");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}

/// The fields of several objects in one.
pub(crate) fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let fields =
        |object| if let Value::Object(fields) = object { fields } else { Default::default() };
    Value::Object(objects.into_iter().flat_map(fields).collect())
}

fn place(cell: &Cell) -> Value {
    joined([json!({"cell": cell.cell}), json!(cell.axes)])
}

/// Leaks and causes have no size and no rate.
fn short_place(cell: &Cell) -> Value {
    let Axes { workload, clients, threads, protocol, scale, .. } = &cell.axes;
    json!({"cell": cell.cell, "workload": workload, "clients": clients, "threads": threads, "protocol": protocol, "scale": scale})
}

fn interval(estimate: Option<Estimate>) -> Value {
    let (low, high) = estimate.and_then(|estimate| estimate.bounds).unzip();
    let [low, high] = [low, high].map(|end| end.filter(|end| end.is_normal()));
    json!({"ratio": estimate.map(|estimate| estimate.ratio), "low": low, "high": high})
}

pub(crate) fn leak(leak: &Leak) -> Value {
    json!({
        "verdict": leak.verdict, "reason": leak.reason.as_ref().map(leak_words::leak_reason),
        "bytes_per_iteration": leak.growth.filter(|_| !leak.by_clock).map(|growth| growth.rate),
        "low": leak.growth.map(|growth| growth.low), "high": leak.growth.map(|growth| growth.high),
        "iterations": leak.iterations, "bytes_per_second": leak.bytes_per_second, "seconds": leak.seconds,
        "ended_by": leak.ended_by, "place": leak.place.as_ref().map(leak_words::leak_place),
        "comes_back": leak.comes_back, "change": leak.change,
        "outside": leak.place.as_ref().map(|place| place.outside),
        "library": leak.stack.map(|stack| &stack.library), "stack": leak.stack.map(|stack| &stack.functions),
    })
}

pub fn rows(judged: &Judged, list: List) -> Vec<Value> {
    let (e, baseline) = (judged.experiment, &judged.baseline.name);
    let cells: HashMap<_, _> = e.cells.iter().map(|cell| (cell.cell, cell)).collect();
    let positions = positions(e);
    match list {
        List::Variants => Vec::from_iter(e.variants.iter().map(|v| {
            json!({"name": v.name, "is_control": v.is_control, "environment": v.environment, "cost_per_hour": v.cost_per_hour})
        })),
        List::Cells => e.cells.iter().map(|cell| json!(cell)).collect(),
        List::Results => Vec::from_iter(judged.all_totals().into_iter().map(|totals| {
            joined([place(totals.cell), json!({"variant": totals.variant.name}), json!(totals)])
        })),
        List::Probes => (e.probes.iter().sorted_by_key(|p| (p.cell, positions.get(&*p.variant))))
            .filter_map(|result| Some(joined([place(cells.get(&result.cell)?), json!(result)])))
            .collect(),
        List::Comparisons => Vec::from_iter(judged.comparisons.iter().map(|c| {
            joined([place(c.cell), interval(c.estimate), json!({
                "baseline": baseline, "variant": c.variant.name, "is_control": c.is_control, "verdict": c.verdict,
                "reason": words::reason(judged, c), "settled": c.settled, "schedule": c.cell.schedule, "rounds": c.rounds,
                "seconds_needed": c.seconds_needed, "cpu_ratio": c.cpu_ratio, "cpu_disagrees": c.cpu_disagrees,
                "cleared": c.cleared, "at_worst": c.at_worst, "result": c.result,
            })])
        })),
        List::StatementComparisons => Vec::from_iter(judged.replayed.iter().flat_map(|r| r.statements.iter().zip(1..)).map(|(s, rank)| {
            let c = &judged.comparisons[s.comparison];
            let error = match &c.reason {
                Some(Reason::StatementFails { variant, sqlstate, message }) if *variant == c.variant.name => Some(format!("{message} ({sqlstate})")),
                _ => None,
            };
            joined([interval(c.estimate), json!({
                "cell": c.cell.cell, "baseline": baseline, "variant": c.variant.name, "rank": rank, "statement": c.cell.axes.workload,
                "executions": s.statement.executions, "share": s.share, "time_lost": s.time_lost, "verdict": c.verdict,
                "cleared": c.cleared, "at_worst": c.at_worst, "plan_changed": s.plan_changed, "result": c.result,
                "unchecked": s.statement.unchecked, "error": error, "reason": words::reason(judged, c), "rounds": c.rounds,
            })])
        })),
        List::MetricComparisons => Vec::from_iter(judged.comparisons.iter().flat_map(|c| c.metrics.iter().map(move |m| {
            let [before, after] = [0, 1].map(|side| m.values.map(|values| values[side]));
            joined([place(c.cell), interval(m.estimate), json!({
                "baseline": baseline, "variant": c.variant.name, "is_control": c.is_control, "metric": m.metric,
                "baseline_value": before, "value": after, "verdict": m.verdict, "cleared": m.cleared,
                "reason": metrics::reason(judged, (c, m)), "rounds": m.rounds,
            })])
        }))),
        List::WholeMix => Vec::from_iter(judged.replayed.iter().map(|r| {
            let counts = json!({"baseline": baseline, "variant": r.variant.name, "statements": r.in_mix, "left_out": r.statements.len() - r.in_mix});
            joined([counts, interval(r.whole_mix)])
        })),
        List::GeometricMeans => Vec::from_iter(judged.means.iter().map(|mean| {
            let counts = json!({"baseline": baseline, "variant": mean.variant.name, "queries": mean.queries, "left_out": mean.left_out});
            joined([counts, interval(mean.estimate)])
        })),
        List::Leaks => Vec::from_iter(judged.soaks.iter().map(|soak| {
            joined([short_place(soak.cell), json!({"variant": soak.variant.name}), leak(&soak.leak)])
        })),
        List::Causes => Vec::from_iter(judged.explained.iter().flat_map(|x| {
            x.parts.iter().zip(1..).map(move |(part, rank)| joined([short_place(x.cell), json!({
                "baseline": baseline, "variant": x.variant.name, "rank": rank, "cause": words::cause(part),
                "change_us": part.change_us, "share": part.share, "detail": words::cause_detail(part),
            })]))
        })),
        List::PlanChanges => Vec::from_iter(judged.plan_changes.iter().map(|p| {
            joined([json!(p.cell.axes), json!({"variant": p.variant.name, "statement": p.statement, "before": p.before, "after": p.after})])
        })),
        List::Statements => (e.statements.iter().sorted_by_key(|s| (s.cell, positions.get(&*s.variant), &s.statement)))
            .filter_map(|statement| Some(joined([place(cells.get(&statement.cell)?), json!(statement)])))
            .collect(),
        List::Differences => Vec::from_iter(judged.differences.iter().map(|difference| {
            let values = BTreeMap::from_iter(difference.values.iter().map(|(variant, value)| (&variant.name, value)));
            json!({"name": difference.name, "known": values.values().all(|value| value.is_some()), "values": values})
        })),
        List::Steps => Vec::from_iter(judged.steps.iter().map(|step| {
            let series = match step.series {
                Series::Variants => json!({"series": "variants", "variant": null}),
                Series::History { variant } => json!({"series": "history", "variant": variant}),
            };
            joined([place(step.cell), series, json!({"before": step.before, "after": step.after, "ratio": step.ratio, "is_new": step.is_new})])
        })),
        List::Observations => Vec::from_iter(judged.observations.iter().map(|seen| {
            let [before, after] = seen.values;
            joined([place(seen.cell), json!({"variant": seen.variant.name, "measure": seen.measure, "baseline_value": before, "value": after})])
        })),
        List::Functions => Vec::from_iter(judged.profiled.iter().flat_map(|p| {
            p.functions.iter().zip(1..).map(move |(f, rank)| joined([p.cell.map(place).unwrap_or_default(), json!({
                "baseline": p.names[0], "variant": p.names[1], "rank": rank, "function": f.function, "baseline_us": f.baseline_us,
                "change_us": f.change_us, "low": f.bounds.map(|ends| ends.0), "high": f.bounds.map(|ends| ends.1),
            })]))
        })),
        List::Bisections => judged.bisection.iter().flat_map(bisection::change_rows).collect(),
        List::BisectionSteps => judged.bisection.iter().flat_map(bisection::step_rows).collect(),
        List::Warnings => {
            let titles = Titles::of(e);
            let own = judged.warnings.iter().map(|w| json!({"code": w.code(), "message": words::warning(w, &titles, Room::Wide)}));
            let of_steps = judged.bisection.iter().flat_map(bisection::warnings);
            own.chain(of_steps.map(|(code, message)| json!({"code": code, "message": message}))).collect()
        }
    }
}

fn positions(e: &Experiment) -> HashMap<&str, i32> {
    e.variants.iter().map(|variant| (variant.name.as_str(), variant.position)).collect()
}

/// There can be very many, so these are not made into values first.
#[derive(Serialize)]
struct Run<'e> {
    #[serde(flatten)]
    axes: &'e Axes,
    #[serde(flatten)]
    run: &'e StoredRun,
    all_transactions: Option<u64>,
    boot: Option<&'e str>,
}

fn runs(e: &Experiment) -> Vec<Run<'_>> {
    let axes: HashMap<CellId, _> = e.cells.iter().map(|cell| (cell.cell, &cell.axes)).collect();
    let boots: HashMap<_, _> =
        e.visits.iter().map(|visit| (Some(visit.visit), visit.boot.as_str())).collect();
    let positions = positions(e);
    let runs = e
        .runs
        .iter()
        .sorted_by_cached_key(|run| (run.cell, run.round, positions.get(&*run.variant)));
    Vec::from_iter(runs.filter_map(|run| {
        let (all_transactions, boot) =
            (run.metrics.all_transactions, boots.get(&run.visit).copied());
        Some(Run { axes: axes.get(&run.cell)?, run, all_transactions, boot })
    }))
}
