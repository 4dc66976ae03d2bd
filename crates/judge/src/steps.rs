//! Where a series of variants, or of experiments of one name, moved and stayed moved.

use benchprobe_formats::version;
use benchprobe_model::experiment::{Axes, Cell, Earlier, Experiment, Measure, Unit, Variant};
use benchprobe_model::judged::{LEAST_HISTORY, Series, Step};
use benchprobe_stats::steps::{self, Point};

use crate::figures::Figures;
use crate::method::{Method, shared_among};
use crate::samples::{Samples, paired};

/// The search is quadratic.
const MOST_POINTS: usize = 2000;
const LEAST_POINTS: usize = 3;
/// One more point can move a step by so many places.
const SAME_PLACE: usize = 2;

/// Each member of a series, with its samples.
type Line<'e> = Vec<(&'e str, Vec<f64>)>;

/// Also gives the length of the shortest history that ends with this experiment.
pub fn find<'e>(
    e: &'e Experiment,
    method: Method,
    samples: &Samples<'e>,
    may_cancel: &dyn Fn(),
) -> (Vec<Step<'e>>, usize) {
    let cells = Vec::from_iter(e.cells_of(Measure::Throughput));
    let members = Vec::from_iter(e.real_variants());
    let names = Vec::from_iter(members.iter().map(|variant| &variant.name));
    let order = version::series(&names).filter(|order| order.len() >= LEAST_POINTS);
    let nights = e.history.iter().filter(|earlier| has_same_shape(earlier, e));
    let nights = Vec::from_iter(nights.map(|x| (x, Samples::of_earlier(x))));
    let has_history = nights.len() >= LEAST_POINTS;

    // Among several variants, the baseline's history is its ratio to itself, which has no step.
    let histories = if has_history { members.len().saturating_sub(1).max(1) } else { 0 };
    let lines = match method {
        Method::First => 1,
        Method::Second => histories + usize::from(order.is_some()),
    };
    let rule = shared_among(e, cells.len() * lines);
    let are_imported_nights = e.unit == Unit::Run && are_occasions(&names);
    let mut found = Vec::new();
    let mut search = |cell, series, mut line: Line<'e>| {
        may_cancel();
        line.retain(|(_, samples)| !samples.is_empty());
        let points =
            Vec::from_iter(line.iter().take(MOST_POINTS).map(|(_, samples)| Point::of(samples)));
        let is_over_time = series != Series::Variants || are_imported_nights;
        let find = match method {
            Method::Second if is_over_time => steps::find_over_time,
            Method::First | Method::Second => steps::find,
        };
        let all = find(&points, rule.alpha, rule.margin);
        let is_current =
            series != Series::Variants && line.last().is_some_and(|last| last.0 == e.id);
        let has_grown = is_current && !all.is_empty() && points.len() >= LEAST_HISTORY;
        let known = has_grown.then(|| match &points[..points.len() - 1] {
            earlier if earlier.len() < LEAST_HISTORY => Vec::new(),
            earlier => find(earlier, rule.alpha, rule.margin),
        });
        // Each step that was known accounts for one.
        let old = known.iter().flatten().filter_map(|old| {
            let alike =
                all.iter().filter(|step| step.change * old.change > 0.0).map(|step| step.at);
            alike
                .min_by_key(|at| at.abs_diff(old.at))
                .filter(|at| at.abs_diff(old.at) <= SAME_PLACE)
        });
        let old = Vec::from_iter(old);
        for step in all {
            let (before, after) = (line[step.at - 1].0, line[step.at].0);
            let is_new = known.is_some() && !old.contains(&step.at);
            found.push(Step { cell, series, before, after, ratio: step.change.exp(), is_new });
        }
        if is_current { line.len() } else { 0 }
    };

    if let Some(order) = order {
        let ordered = Vec::from_iter(order.into_iter().map(|place| members[place]));
        cells.iter().for_each(|cell| {
            search(cell, Series::Variants, of_variants(e, samples, cell, &ordered));
        });
    }

    let mut by_name = members.clone();
    by_name.sort_by_key(|variant| &variant.name);
    let mut lengths = Vec::new();
    for (cell, member) in itertools::iproduct!(&cells, by_name).filter(|_| has_history) {
        let line = nights
            .iter()
            .map(|(x, samples)| (x.id.as_str(), of_night(x, samples, cell, member, &members)));
        let length = search(cell, Series::History { variant: &member.name }, line.collect());
        lengths.extend(cell.skipped.is_none().then_some(length));
    }
    (found, lengths.into_iter().min().unwrap_or(nights.len().clamp(1, LEAST_POINTS)))
}

/// Whether the names are dates or serial numbers, which say when a variant was measured, and not
/// releases, which say what it is.
fn are_occasions(names: &[&String]) -> bool {
    let numbers = Vec::from_iter(names.iter().map(|name| {
        Vec::from_iter(name.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty()))
    }));
    let is_date = |parts: &Vec<&str>| {
        parts.iter().any(|part| part.len() >= 4 && ["19", "20"].contains(&&part[..2]))
            || (parts.len() >= 3 && parts.iter().all(|part| part.len() == 2))
    };
    let is_major_release = |parts: &Vec<&str>| matches!(parts[0].parse(), Ok(9..=30 | 80..=96));
    numbers.iter().all(is_date)
        || (numbers.iter().all(|parts| parts.len() == 1) && !numbers.iter().all(is_major_release))
}

fn of_variants<'e>(
    e: &Experiment,
    samples: &Samples<'e>,
    cell: &Cell,
    ordered: &[&'e Variant],
) -> Line<'e> {
    let sides = Vec::from_iter(ordered.iter().map(|variant| samples.side(cell, variant)));
    // What the variants of a round share is the machine's drift.
    let drift = |round| match e.unit {
        Unit::Round => {
            sides.iter().filter_map(|side| Some(side.get(round)?.speed)).average().unwrap_or(0.0)
        }
        Unit::Boot | Unit::Run => 0.0,
    };
    let speeds =
        sides.iter().map(|side| side.iter().map(|(round, s)| s.speed - drift(round)).collect());
    ordered.iter().map(|variant| variant.name.as_str()).zip(speeds).collect()
}

fn has_same_shape(earlier: &Earlier, e: &Experiment) -> bool {
    let count = earlier.variants.iter().filter(|variant| !variant.is_control).count();
    let baseline = |variants: &[Variant]| variants.first().map(|variant| variant.name.clone());
    count == e.real_variants().count()
        && (count == 1 || baseline(&earlier.variants) == baseline(&e.variants))
}

/// A member's samples in an earlier experiment. With several variants, each counts against the baseline.
fn of_night<'e>(
    x: &'e Earlier,
    samples: &Samples<'e>,
    now: &Cell,
    member: &Variant,
    members: &[&Variant],
) -> Vec<f64> {
    // By name; or by place, if the variant there has only been renamed.
    let is_renamed =
        |v: &&Variant| v.position == member.position && members.iter().all(|m| m.name != v.name);
    let named = x.variants.iter().find(|variant| variant.name == member.name);
    let Some(variant) = named.or_else(|| x.variants.iter().find(is_renamed)) else {
        return Vec::new();
    };
    let kind = |cell: &Cell| (cell.family, cell.schedule, Axes { size: None, ..cell.axes.clone() });
    let mut speeds = Vec::new();
    for cell in x
        .cells
        .iter()
        .filter(|cell| cell.axes.workload == now.axes.workload && kind(cell) == kind(now))
    {
        let side = samples.side(cell, variant);
        if members.len() == 1 {
            speeds.extend(side.values().map(|sample| sample.speed));
        } else {
            speeds.extend(
                paired(samples.side(cell, &x.variants[0]), side).map(|(_, b, v)| v.speed - b.speed),
            );
        }
    }
    speeds
}
