//! The tables that compare cells. Where there are many, findings come first and the rest is folded.

use benchprobe_model::experiment::Schedule;
use benchprobe_model::judged::{Comparison, Judged, Totals};
use benchprobe_model::run::StoredRun;
use itertools::Itertools;

use crate::kind::{self, Kind};
use crate::numbers::{count, microseconds, milliseconds, number, percent, ratio};
use crate::table::{COLUMNS, Entry, Room, Row, Table, width};
use crate::titles::Titles;

/// Up to this many comparisons each get their latencies too.
const FEW: usize = 4;
/// The variants of a single cell are a series, which is read in its own order.
const MOST_IN_SERIES: usize = 12;
/// With more variants, the list of every cell has a column for each cell and no intervals.
const MOST_WITH_INTERVALS: usize = 4;
/// Fewer paused transactions than this share do not move a p99 much.
const FEW_PAUSED: f64 = 0.005;

/// Whether a report has too many comparisons to give each at its top.
pub fn is_folded(judged: &Judged) -> bool {
    let is_series = judged.comparisons.iter().map(|c| c.cell.cell).all_equal();
    judged.experiment.replay.is_some()
        || judged.counted().count() > if is_series { MOST_IN_SERIES } else { FEW }
}

pub fn interval_heading(judged: &Judged) -> String {
    format!("change [{} CI]", percent(judged.experiment.confidence))
}

#[derive(Clone, Copy)]
struct Layout<'j, 'e> {
    judged: &'j Judged<'e>,
    titles: &'j Titles,
    room: Room,
    has_variants: bool,
    has_cells: bool,
    has_tps: bool,
    has_latency: bool,
}

impl<'j, 'e> Layout<'j, 'e> {
    fn new(judged: &'j Judged<'e>, titles: &'j Titles, room: Room, of: &[&Comparison]) -> Self {
        let has_variants = judged.counted().chain(of.iter().copied()).map(|c| &c.variant.name);
        let has_variants = has_variants.unique().count() > 1;
        let is_series = has_variants && judged.comparisons.iter().map(|c| c.cell.cell).all_equal();
        let (has_tps, has_latency) = (true, true);
        Self { judged, titles, room, has_variants, has_cells: !is_series, has_tps, has_latency }
    }

    /// Each column's heading and side.
    fn columns(&self) -> Vec<(String, char)> {
        let other = self.judged.counted().next().map_or("", |c| &c.variant.name);
        let sides = [&self.judged.baseline.name, other];
        let fits = self.room == Room::Wide || sides.iter().all(|side| width(side) <= 5);
        let [base, other] = if fits && !self.has_variants { sides } else { ["base", "new"] };
        let columns = [
            (self.has_variants, "variant".into(), 'l'),
            (self.has_cells, "workload".into(), 'l'),
            (self.has_cells, "clients".into(), 'r'),
            (self.has_tps, format!("{base} tps"), 'r'),
            (self.has_tps, format!("{other} tps"), 'r'),
            (true, interval_heading(self.judged), 'l'),
            (true, "verdict".into(), 'l'),
            (self.has_latency && self.room == Room::Wide, "latency".into(), 'l'),
        ];
        columns.into_iter().filter(|column| column.0).map(|(_, name, side)| (name, side)).collect()
    }

    fn row(&self, c: &Comparison) -> Row {
        let totals = [self.judged.baseline, c.variant].map(|v| self.judged.totals_of(c.cell, v));
        let tps = |totals: Option<&Totals>| {
            let runs = self.judged.experiment.runs_of(c.cell.cell, &totals?.variant.name);
            let bound = if runs.iter().any(StoredRun::is_cut_short) { "<" } else { "" };
            Some(format!("{bound}{}", number(totals?.tps?)))
        };
        let texts = [
            (self.has_variants, Some(c.variant.name.clone())),
            (self.has_cells, Some(self.titles.label(c.cell))),
            (self.has_cells, c.cell.axes.clients.map(|clients| clients.to_string())),
            (self.has_tps, tps(totals[0])),
            (self.has_tps, tps(totals[1])),
            (true, kind::figures(c)),
        ];
        let entries = texts.into_iter().filter(|text| text.0).map(|text| Entry::from(text.1));
        let mut row =
            Row { entries: entries.chain([kind::verdict(c)]).collect(), ..Row::default() };
        match (self.has_latency, self.room) {
            (true, Room::Narrow) => row.below.extend(latency(c, totals)),
            (true, Room::Wide) => row.entries.push(latency(c, totals).into()),
            (false, _) => {}
        }
        row
    }

    /// One row for several that are alike. It needs a layout without latencies.
    fn fold(&self, kind: Kind, all: &[&Comparison], is_alone: bool) -> Row {
        let name = format!("{} {}", all.len(), if is_alone { "cells" } else { "more" });
        let gaps = std::iter::repeat_n(String::new(), self.columns().len() - 3);
        let figures = kind::together(self.judged, all).unwrap_or_default();
        let entries = [name].into_iter().chain(gaps).chain([figures]).map(|t| Entry::from(Some(t)));
        Row { entries: entries.chain([kind.entry()]).collect(), ..Row::default() }
    }

    fn table(&self, rows: impl Fn(&Self) -> Vec<Row>) -> Table {
        let (header, align): (Vec<_>, String) = self.columns().into_iter().unzip();
        let only_cell = self.judged.comparisons.first().filter(|_| !self.has_cells);
        let title = only_cell.map(|c| {
            format!("{} against {}", self.titles.title(c.cell), self.judged.baseline.name)
        });
        Table::new(&header, &align, rows(self)).titled(title)
    }

    /// The first that fits: as it is, with the names above their rows, and either without the tps.
    fn fitted(&self, rows: impl Fn(&Self) -> Vec<Row>) -> Table {
        let names = usize::from(self.has_variants) + usize::from(self.has_cells);
        let make = |(has_tps, lifted)| Self { has_tps, ..*self }.table(&rows).lifting(lifted);
        let ways = match self.has_latency {
            true => [(true, 0), (true, names), (false, 0)],
            false => [(self.has_tps, 0), (false, 0), (false, 0)],
        };
        let fits = |table: &Table| self.room == Room::Wide || table.width() <= COLUMNS;
        ways.into_iter().map(make).find(fits).unwrap_or_else(|| make((false, names)))
    }
}

/// What stands at the top of a report.
pub fn summary(judged: &Judged, titles: &Titles, room: Room) -> Table {
    if !is_folded(judged) {
        let all = Vec::from_iter(&judged.comparisons);
        let has_latency = room == Room::Wide || judged.counted().count() <= FEW;
        let layout = Layout { has_latency, ..Layout::new(judged, titles, room, &all) };
        return layout.fitted(|layout| all.iter().map(|c| layout.row(c)).collect());
    }
    let groups = kind::grouped(judged);
    let mut left: usize = if room == Room::Wide { 30 } else { 8 };
    let parted = Vec::from_iter(groups.iter().map(|(kind, all)| {
        let most = match kind {
            Kind::Slower | Kind::Fails | Kind::Differs => left.max(1),
            Kind::Faster => left.min(4),
            Kind::Undecided => left.min(3),
            Kind::NotTested | Kind::Cleared => 0,
        };
        // A line for one more might as well show it.
        let shown = if all.len() <= most + 1 { all.len() } else { most };
        left = left.saturating_sub(shown);
        (*kind, all.split_at(shown))
    }));
    let is_alone = parted.iter().all(|(_, (shown, _))| shown.is_empty());
    let layout = Layout::new(judged, titles, room, &[]);
    let table = Layout { has_latency: false, has_tps: !is_alone, ..layout }.fitted(|layout| {
        Vec::from_iter(parted.iter().flat_map(|&(kind, (shown, rest))| {
            let fold = (!rest.is_empty()).then(|| layout.fold(kind, rest, is_alone));
            shown.iter().map(|c| layout.row(c)).chain(fold)
        }))
    });
    let hides = room == Room::Narrow && parted.iter().any(|(_, (_, rest))| !rest.is_empty());
    let hint = "The report lists every cell with --format markdown or html.";
    Table { legend: hides.then(|| hint.into()), ..table }
}

/// For a wide report whose summary is folded.
pub fn every_cell(judged: &Judged, titles: &Titles) -> Vec<Table> {
    let all = Vec::from_iter(&judged.comparisons);
    if judged.others().count() <= MOST_WITH_INTERVALS {
        let layout = Layout::new(judged, titles, Room::Wide, &all);
        let table = layout.table(|layout| all.iter().map(|c| layout.row(c)).collect());
        return vec![table.titled("Every cell".to_owned())];
    }
    const AT_ONCE: usize = 8;
    let by_variant = Vec::from_iter(all.chunk_by(|a, b| a.variant.name == b.variant.name));
    let entry = |c: &&Comparison| {
        let is_timed = !matches!(Kind::of(c), Kind::NotTested | Kind::Fails | Kind::Differs);
        let (verdict, estimate) = (kind::verdict(c), c.estimate.filter(|_| is_timed));
        let text = match estimate.map(|estimate| ratio(estimate.ratio)) {
            Some(_) if c.verdict.is_change() => kind::size(c),
            Some(ratio) => format!("{ratio}, {}", verdict.text),
            None => verdict.text,
        };
        Entry { text, ..verdict }
    };
    let table = |(part, cells): (usize, &[&Comparison])| {
        let heads = cells.iter().map(|c| titles.title(c.cell));
        let header = Vec::from_iter(["variant".into()].into_iter().chain(heads));
        let rows = by_variant.iter().map(|own| {
            let mut row = Row::from([Some(own[0].variant.name.clone())]);
            row.entries.extend(own.iter().skip(part * AT_ONCE).take(AT_ONCE).map(entry));
            row
        });
        let title = (part == 0).then(|| format!("Every cell, against {}", judged.baseline.name));
        Table::new(&header, &format!("l{}", "r".repeat(cells.len())), rows).titled(title)
    };
    by_variant[0].chunks(AT_ONCE).enumerate().map(table).collect()
}

fn latency(c: &Comparison, totals: [Option<&Totals>; 2]) -> Option<String> {
    if c.cut_short.is_some() {
        return Some("transactions were cancelled for taking too long".into());
    }
    let both =
        |figure: fn(&Totals) -> Option<f64>| Some([figure(totals[0]?)?, figure(totals[1]?)?]);
    let in_ms =
        |what: &str, figure| Some(format!("{what} {} ms", both(figure)?.map(number).join(" to ")));
    let paused = totals.iter().flatten().filter_map(|totals| totals.latency_left_out);
    let paused = paused.reduce(f64::max).filter(|_| c.cell.schedule == Some(Schedule::Sliced));
    let is_long = paused > Some(0.25);

    let mean = |times: [String; 2]| format!("mean latency {}", times.join(" to "));
    let usual = if c.cell.axes.rate.is_some() {
        in_ms("judged on mean latency", |t| t.latency_ms)
    } else if is_long {
        both(|t| Some(1e6 * f64::from(t.cell.axes.clients?) / t.tps?))
            .map(|us| mean(us.map(microseconds)))
    } else {
        in_ms("median latency", |t| t.p50_ms)
            .or_else(|| both(|t| t.latency_ms).map(|ms| mean(ms.map(milliseconds))))
    };
    let tail = in_ms("p99", |t| t.p99_ms).filter(|_| !is_long).map(|tail| match paused {
        Some(share @ FEW_PAUSED..) => {
            format!(
                "{tail}, without the {:.1}% of transactions that outlasted a turn",
                100.0 * share
            )
        }
        _ => tail,
    });
    let errors = both(|t| t.errors).map(|[before, after]| (before + after) as usize);
    let parts = [usual, tail, errors.filter(|&errors| errors > 0).map(|n| count(n, "error"))];
    Some(parts.into_iter().flatten().join(", ")).filter(|line| !line.is_empty())
}
