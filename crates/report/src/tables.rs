//! The tables of an experiment's report.

use benchprobe_model::experiment::{Cell, Family, Unit, Variant};
use benchprobe_model::judged::{Judged, Totals};
use itertools::Itertools;

use crate::numbers::{bytes, microseconds, milliseconds, number, whole};
use crate::table::{Room, Table, width};
use crate::titles::Titles;
use crate::{bisection, changes, metrics, replay};

/// Those at the top of a report.
pub fn all(judged: &Judged, titles: &Titles, room: Room) -> Vec<Table> {
    if let Some(all) = &judged.bisection {
        let [changes, steps] = bisection::tables(all, room);
        return changes.into_iter().chain(steps.filter(|_| room == Room::Narrow)).collect();
    }
    let e = judged.experiment;
    let mut tables = match judged.others().count() {
        0 => vec![as_clients_saw_it(judged, titles), inside_the_server(judged, titles)],
        _ if e.replay.is_some() => replay::summary(judged, room),
        _ => vec![changes::summary(judged, titles, room)],
    };
    tables.push(metrics::table(judged, titles, room));
    let has_costs = e.variants.iter().any(|variant| variant.cost_per_hour.is_some());
    if !changes::is_folded(judged) || (room == Room::Narrow && has_costs) {
        tables.extend(capacity(judged, titles, room));
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// What those fold away, for a wide report.
pub fn unfolded(judged: &Judged, titles: &Titles) -> Vec<Table> {
    let mut tables = match judged.experiment.replay {
        Some(_) => replay::every_statement(judged),
        None if !changes::is_folded(judged) => Vec::new(),
        None => changes::every_cell(judged, titles),
    };
    if changes::is_folded(judged) {
        tables.extend(capacity(judged, titles, Room::Wide));
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// Those of a bisection, which a wide report folds away.
pub fn steps(judged: &Judged) -> Option<Table> {
    let [_, steps] = bisection::tables(judged.bisection.as_ref()?, Room::Wide);
    steps
}

fn clients(cell: &Cell) -> Option<String> {
    cell.axes.clients.map(|clients| clients.to_string())
}

fn as_clients_saw_it(judged: &Judged, titles: &Titles) -> Table {
    let is_imported = judged.experiment.unit == Unit::Run;
    let header = [
        "workload",
        "clients",
        "runs",
        "tps",
        "spread",
        if is_imported { "mean" } else { "p50" },
        "p99",
        "errors",
    ];
    let spread = |t: &Totals| {
        Some(whole(100.0 * (t.tps_max? - t.tps_min?) / t.tps?) + "%").filter(|_| t.runs > 1)
    };
    let rows = judged.totals.values().map(|t| {
        [
            Some(titles.label(t.cell)),
            clients(t.cell),
            Some(t.runs.to_string()),
            t.tps.map(number),
            spread(t),
            if is_imported { t.latency_ms } else { t.p50_ms }.map(milliseconds),
            t.p99_ms.map(milliseconds),
            t.errors.map(|errors| errors.to_string()),
        ]
    });
    Table::new(&header, "lrrrrrrr", rows).titled("As the clients saw it".to_owned())
}

fn inside_the_server(judged: &Judged, titles: &Titles) -> Table {
    let e = judged.experiment;
    let rows = e
        .cells
        .iter()
        .cartesian_product(&e.probes)
        .filter(|(cell, result)| cell.cell == result.cell);
    let rows = rows.map(|(cell, result)| {
        let s = &result.summary;
        let probe =
            if s.probe == cell.axes.workload { String::new() } else { format!(" {}", s.probe) };
        let [backends, calls] = [s.backends, s.iterations].map(|count| Some(whole(count as f64)));
        let [mean, p50, p99] = [s.mean_us, s.p50_us, s.p99_us].map(|us| us.map(microseconds));
        [
            Some(titles.title(cell) + &probe),
            backends,
            calls,
            mean,
            p50,
            p99,
            s.private_bytes.map(bytes),
        ]
    });
    Table::new(&["probe", "backends", "calls", "mean", "p50", "p99", "memory"], "lrrrrrr", rows)
        .titled("Inside the server (memory is the largest backend's private memory)".to_owned())
}

/// What sizing a server takes. It is printed if there is a running server, a cost, or sysbench.
fn capacity(judged: &Judged, titles: &Titles, room: Room) -> Vec<Table> {
    let e = judged.experiment;
    let signs = [("variant", "dsn"), ("variant", "cost_per_hour"), ("workload", "sysbench")];
    let is_wanted = signs.iter().any(|(list, key)| e.planned(list, key).next().is_some());
    // Long names are numbered, to keep the table narrow.
    let fits = room == Room::Wide || e.variants.iter().all(|variant| width(&variant.name) <= 10);
    let short = |variant: &Variant| {
        if fits { variant.name.clone() } else { format!("({})", variant.position) }
    };
    let table = |cell: &Cell| {
        let totals = e
            .variants
            .iter()
            .filter_map(|variant| judged.totals_of(cell, variant))
            .filter(|t| t.runs > 0);
        let rows = totals.clone().map(|t| {
            let range = t
                .progress_min
                .zip(t.progress_max)
                // One reading is no range.
                .filter(|(least, most)| least < most)
                .map(|(least, most)| [least, most].map(number).join("-"));
            let [p95, p99, trip] =
                [t.p95_ms, t.p99_ms, t.round_trip_ms].map(|ms| ms.map(milliseconds));
            [
                Some(short(t.variant)),
                range,
                p95,
                p99,
                t.database_bytes.map(bytes),
                trip,
                t.tps_per_dollar.map(number),
            ]
        });
        let legend = (!fits)
            .then(|| totals.map(|t| format!("{} {}", short(t.variant), t.variant.name)).join(", "));
        let table = Table::new(
            &["variant", "tps range", "p95", "p99", "size", "rtt", "tps/$"],
            "lrrrrrr",
            rows,
        );
        let has_cost = e.variants.iter().any(|variant| variant.cost_per_hour.is_some());
        let table = if has_cost { table } else { table.without_last_column() };
        Table { legend, ..table }.titled(titles.title(cell))
    };
    e.cells
        .iter()
        .filter(|cell| is_wanted && !matches!(cell.family, Some(Family::Tpch | Family::Replay)))
        .map(table)
        .collect()
}
