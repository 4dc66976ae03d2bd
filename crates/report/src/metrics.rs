//! The verdicts on tail latency and peak memory: their table, and their part of the headline.

use benchprobe_model::judged::{Comparison, Estimate, Judged};
use benchprobe_model::metric::{
    LEAST_BYTES, LEAST_TRANSACTIONS, Metric, MetricComparison, MetricReason, MetricVerdict,
};
use benchprobe_model::verdict::Verdict;
use itertools::Itertools;

use crate::changes::interval_heading;
use crate::numbers::{Ways, amount_of, bytes, change_of, count, milliseconds, percent};
use crate::table::{COLUMNS, Entry, Room, Row, Table};
use crate::titles::Titles;
use crate::words;

/// In a narrow report.
const MOST_ROWS: usize = 8;

const WAYS: Ways = ["lower", "higher"];

type Line<'j, 'e> = (&'j Comparison<'e>, &'j MetricComparison);

pub fn name(metric: Metric) -> &'static str {
    match metric {
        Metric::P99 => "p99",
        Metric::PeakMemory => "peak memory",
    }
}

pub fn reason(judged: &Judged, (c, m): Line) -> Option<String> {
    Some(match m.reason? {
        MetricReason::NotComparable => {
            words::reason(judged, c).unwrap_or_else(|| "the results differ".into())
        }
        MetricReason::CutShort => {
            "transactions were cancelled for taking too long; raise --budget or --duration".into()
        }
        MetricReason::NotMeasured => "no run has this figure".into(),
        MetricReason::TooFewTransactions(timed) => format!(
            "a run timed {}, and a p99 needs {LEAST_TRANSACTIONS}; raise --budget, --duration or --iterations",
            count(timed as usize, "transaction")
        ),
        MetricReason::BlindSpot => "what the variants differ in never came into play".into(),
        MetricReason::ControlDiffers => "the baseline differs from itself".into(),
    })
}

/// The most urgent first.
fn lines<'j, 'e>(judged: &'j Judged<'e>) -> Vec<Line<'j, 'e>> {
    let all = judged.counted().flat_map(|c| c.metrics.iter().map(move |m| (c, m)));
    let ratio = |m: &MetricComparison| m.estimate.map_or(1.0, |estimate| estimate.ratio);
    let kind = |m: &MetricComparison| (m.cleared, m.verdict);
    Vec::from_iter(
        all.sorted_by(|(_, a), (_, b)| kind(a).cmp(&kind(b)).then(ratio(a).total_cmp(&ratio(b)))),
    )
}

/// How the figure itself moved, as in "+12% [+9,+15]" and "4.0x higher [3.5,4.6]".
pub fn movement(Estimate { ratio, bounds }: Estimate) -> String {
    let bounds = bounds.map(|(low, high)| (1.0 / high, 1.0 / low));
    change_of(Estimate { ratio: 1.0 / ratio, bounds }, WAYS)
}

fn verdict(m: &MetricComparison) -> Entry {
    let (text, colour) = match m.verdict {
        MetricVerdict::Worse => ("WORSE", Verdict::Slower),
        MetricVerdict::Better => ("BETTER", Verdict::Faster),
        MetricVerdict::Equivalent => ("equivalent", Verdict::Equivalent),
        MetricVerdict::Inconclusive if m.cleared => ("cleared", Verdict::Equivalent),
        MetricVerdict::Inconclusive => ("inconclusive", Verdict::Inconclusive),
        MetricVerdict::NotTested => ("not_tested", Verdict::NotTested),
    };
    Entry { text: text.into(), verdict: Some(colour) }
}

pub fn table(judged: &Judged, titles: &Titles, room: Room) -> Table {
    let mut all = lines(judged);
    let has_variants = !all.iter().map(|line| &line.0.variant.name).all_equal();
    let has_cells = !all.iter().map(|line| line.0.cell.cell).all_equal();
    let has_memory = all.iter().any(|line| line.1.metric == Metric::PeakMemory);
    let hidden =
        all.split_off(if room == Room::Wide { all.len() } else { all.len().min(MOST_ROWS) });
    let has_reasons = room == Room::Wide && all.iter().any(|line| line.1.reason.is_some());

    let row = |&(c, m): &Line| {
        let place =
            [has_variants.then(|| c.variant.name.clone()), has_cells.then(|| titles.title(c.cell))];
        let label = place.into_iter().flatten().chain([name(m.metric).into()]).join(", ");
        let show = if m.metric == Metric::P99 { milliseconds } else { bytes };
        let [before, after] = [0, 1].map(|side| m.values.map(|values| show(values[side])));
        let mut row = Row::from([Some(label), before, after, m.estimate.map(movement)]);
        row.entries.push(verdict(m));
        match room {
            Room::Narrow => row.below.extend(reason(judged, (c, m))),
            Room::Wide => row.entries.extend(has_reasons.then(|| reason(judged, (c, m)).into())),
        }
        row
    };
    let header = ["metric", "base", "new", &interval_heading(judged), "verdict", "reason"];
    let columns = 5 + usize::from(has_reasons);
    let floor = format!("; a change in memory under {} counts as none", bytes(LEAST_BYTES));
    let mut table = Table::new(&header[..columns], &"lrrlll"[..columns], all.iter().map(row))
        .titled(format!("In a typical run{}", if has_memory { &floor } else { "" }));
    table.legend = (!hidden.is_empty())
        .then(|| format!("To see {} more: benchprobe report --format markdown", hidden.len()));
    if room == Room::Narrow && table.width() > COLUMNS { table.lifting(1) } else { table }
}

/// For the headline: what is worse, which goes first, and the rest.
pub fn phrases(judged: &Judged) -> [Vec<String>; 2] {
    let (all, mut worse, mut rest) = (lines(judged), Vec::new(), Vec::new());
    for &metric in Metric::ALL {
        let own = Vec::from_iter(all.iter().map(|line| line.1).filter(|m| m.metric == metric));
        let Some(first) = own.first() else { continue };
        let alike = own.iter().filter(|m| (m.cleared, m.verdict) == (first.cleared, first.verdict));
        let extent = match own.len() {
            1 => String::new(),
            total => format!(" in {} of {}", alike.count(), count(total, "comparison")),
        };
        let (name, most) = (name(metric), if own.len() > 1 { "up to " } else { "" });
        let size = first.estimate.map(|estimate| amount_of(1.0 / estimate.ratio, WAYS));
        match (first.verdict, size) {
            (MetricVerdict::Worse, Some(size)) => {
                worse.push(format!("{name} is {most}{size}{extent}"));
            }
            (MetricVerdict::Better, Some(size)) if own.len() == 1 => {
                rest.push(format!("{name} is {size}"));
            }
            _ if first.cleared => {
                let floor = (metric == Metric::PeakMemory).then(|| bytes(LEAST_BYTES));
                let limits = [percent(judged.experiment.margin)].into_iter().chain(floor);
                rest.push(format!("no rise beyond {} in {name}", limits.format(" and ")));
            }
            (MetricVerdict::NotTested, _) => rest.push(format!("{name} not tested{extent}")),
            _ => rest.push(format!("{name} inconclusive{extent}")),
        }
    }
    [worse, rest]
}
