//! The tables of an experiment's report.

use benchprobe_model::experiment::{Cell, Family, Schedule, Unit, Variant};
use benchprobe_model::judged::{Comparison, Judged, Totals};
use benchprobe_model::verdict::Verdict;
use itertools::Itertools;

use crate::numbers::{bytes, change, count, microseconds, milliseconds, number, percent, whole};
use crate::table::{COLUMNS, Entry, Room, Row, Table, width};
use crate::titles::Titles;

/// With more variants, the intervals are left to the JSON report and the view `comparisons`.
const MOST_WITH_INTERVALS: usize = 4;

pub fn all(judged: &Judged, titles: &Titles, room: Room) -> Vec<Table> {
    let by_variant =
        Vec::from_iter(judged.comparisons.chunk_by(|a, b| a.variant.name == b.variant.name));
    let others = judged.others().count();
    let mut tables = match others {
        0 => vec![as_clients_saw_it(judged, titles), inside_the_server(judged, titles)],
        1 => Vec::new(),
        _ => relative(judged, &by_variant, titles, room),
    };
    for comparisons in by_variant.iter().filter(|_| others <= MOST_WITH_INTERVALS) {
        let title = (others > 1)
            .then(|| format!("{} vs {}", comparisons[0].variant.name, judged.baseline.name));
        tables.push(against_baseline(judged, comparisons, titles, room).titled(title));
    }
    tables.extend(capacity(judged, titles, room));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn clients(cell: &Cell) -> Option<String> {
    cell.axes.clients.map(|clients| clients.to_string())
}

fn against_baseline(
    judged: &Judged,
    comparisons: &[Comparison],
    titles: &Titles,
    room: Room,
) -> Table {
    let sides = [judged.baseline, comparisons[0].variant];
    let fits = room == Room::Wide || sides.iter().all(|side| width(&side.name) <= 5);
    let [base, other] = if fits { sides.map(|side| side.name.as_str()) } else { ["base", "new"] };
    let interval = format!("change [{} CI]", percent(judged.experiment.confidence));
    let mut header = [
        "workload",
        "clients",
        &format!("{base} tps"),
        &format!("{other} tps"),
        &interval,
        "verdict",
    ]
    .map(String::from)
    .to_vec();
    header.extend((room == Room::Wide).then(|| "latency".into()));
    let row = |c: &Comparison| {
        let totals = sides.map(|side| judged.totals_of(c.cell, side));
        let [before, after] = totals.map(|totals| totals?.tps.map(number));
        let (label, word) = (titles.label(c.cell), c.verdict.to_string());
        let word = if c.verdict.is_change() { word.to_uppercase() } else { word };
        // A long label gets a line of its own, to keep the table narrow.
        let is_apart = room == Room::Narrow && width(&label) > 14;
        let (above, label) = if is_apart { (Some(label), String::new()) } else { (None, label) };
        let mut row = Row {
            above,
            ..[Some(label), clients(c.cell), before, after, c.estimate.map(change)].into()
        };
        row.entries.push(Entry { text: word, verdict: Some(c.verdict) });
        match room {
            Room::Narrow => row.below = latency(c, totals),
            Room::Wide => row.entries.push(latency(c, totals).into()),
        }
        row
    };
    Table::new(&header, &"lrrrlll"[..header.len()], comparisons.iter().map(row))
}

fn latency(c: &Comparison, totals: [Option<&Totals>; 2]) -> Option<String> {
    let both =
        |figure: fn(&Totals) -> Option<f64>| Some([figure(totals[0]?)?, figure(totals[1]?)?]);
    let shown =
        |values: Option<[f64; 2]>, show: fn(f64) -> String| Some(values?.map(show).join(" to "));
    let is_sliced = c.cell.schedule == Some(Schedule::Sliced);
    let left_out =
        totals.iter().flatten().filter_map(|totals| totals.latency_left_out).reduce(f64::max);
    let is_long = is_sliced && left_out > Some(0.25);

    let (what, figures) = if c.cell.axes.rate.is_some() {
        ("judged on mean", shown(both(|t| t.latency_ms), number))
    } else if is_long {
        (
            "mean",
            shown(both(|t| Some(1e6 * f64::from(t.cell.axes.clients?) / t.tps?)), microseconds),
        )
    } else if let Some(medians) = shown(both(|t| t.p50_ms), number) {
        ("p50", Some(medians))
    } else {
        ("mean", shown(both(|t| t.latency_ms), milliseconds))
    };
    let tail = if is_long {
        c.estimate.map(|_| "too long for percentiles in slices".into())
    } else {
        let unseen = if is_sliced {
            left_out.map(|share| format!(" ({:.1}% unseen)", 100.0 * share))
        } else {
            Some(String::new())
        };
        shown(both(|t| t.p99_ms), number)
            .zip(unseen)
            .map(|(figures, unseen)| format!("p99 {figures} ms{unseen}"))
    };
    let errors =
        both(|t| t.errors).map(|[before, after]| count((before + after) as usize, "error"));
    let parts = [figures.map(|figures| format!("{what} {figures}")), tail, errors];
    Some(parts.into_iter().flatten().join(", ")).filter(|line| !line.is_empty())
}

/// A row for each variant and a column for each cell, in as many tables as fit the width.
fn relative(
    judged: &Judged,
    by_variant: &[&[Comparison]],
    titles: &Titles,
    room: Room,
) -> Vec<Table> {
    let Some(first) = by_variant.first() else { return Vec::new() };
    let heads = Vec::from_iter(first.iter().map(|comparison| titles.title(comparison.cell)));
    let left = COLUMNS
        .saturating_sub(judged.others().map(|variant| width(&variant.name)).fold(7, usize::max));
    let fits = room == Room::Wide
        || heads.iter().map(|head| width(head).max(8) + 2).sum::<usize>() <= left;
    let at_once = match room {
        Room::Wide => 12,
        Room::Narrow if fits => heads.len(),
        Room::Narrow => (left / 9).max(1),
    };
    let entry = |c: &Comparison| {
        let sign = match c.verdict {
            Verdict::Slower => Some('S'),
            Verdict::Faster => Some('F'),
            Verdict::Equivalent => Some('='),
            Verdict::Inconclusive => Some('?'),
            Verdict::NotTested => None,
        };
        let text = sign
            .zip(c.estimate)
            .map(|(sign, estimate)| format!("{}% {sign}", number(100.0 * estimate.ratio)));
        Entry { text: text.unwrap_or("-  ".into()), verdict: Some(c.verdict) }
    };
    let table = |start: usize| {
        let part = start..heads.len().min(start + at_once);
        let head = |n: usize| if fits { heads[n].clone() } else { format!("({})", n + 1) };
        let header = Vec::from_iter(["variant".into()].into_iter().chain(part.clone().map(head)));
        let rows = by_variant.iter().map(|all| {
            let mut row = Row::from([Some(all[0].variant.name.clone())]);
            row.entries.extend(all[part.clone()].iter().map(entry));
            row
        });
        let title = format!(
            "Relative to {}; 100% is no cost. S slower, F faster, = equivalent, ? inconclusive, - not tested",
            judged.baseline.name
        );
        let legend =
            (!fits).then(|| part.clone().map(|n| format!("{} {}", head(n), heads[n])).join(", "));
        let table = Table::new(&header, &format!("l{}", "r".repeat(part.len())), rows);
        Table { legend, ..table }.titled((start == 0).then_some(title))
    };
    (0..heads.len()).step_by(at_once).map(table).collect()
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
        Table { legend, ..table }.titled(titles.title(cell))
    };
    e.cells
        .iter()
        .filter(|cell| is_wanted && cell.family != Some(Family::Tpch))
        .map(table)
        .collect()
}
