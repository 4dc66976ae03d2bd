//! A sentence for each workload that ran at several client counts.

use benchprobe_model::judged::{Comparison, Judged};
use itertools::Itertools;

use crate::kind::{self, Kind};
use crate::numbers::whole;
use crate::titles::Titles;

const LEAST_COUNTS: usize = 3;

pub fn sentences(judged: &Judged, titles: &Titles) -> Vec<String> {
    let swept = judged.counted().filter(|c| c.cell.axes.clients.is_some());
    let key = |c: &&Comparison| (c.variant.position, titles.label(c.cell));
    let sorted = Vec::from_iter(swept.sorted_by_cached_key(|c| (key(c), c.cell.axes.clients)));
    let sweeps = Vec::from_iter(sorted.chunk_by(|a, b| key(a) == key(b)));
    let has_variants = !sorted.iter().map(|c| &c.variant.name).all_equal();
    let has_workloads = !sorted.iter().map(|c| titles.label(c.cell)).all_equal();
    // The cut labels of a replay's statements can be alike.
    let is_sweep = |cells: &&[&Comparison]| {
        cells.len() >= LEAST_COUNTS && cells.iter().map(|c| c.cell.axes.clients).all_unique()
    };
    let long = sweeps.into_iter().filter(is_sweep);
    Vec::from_iter(long.map(|sweep| {
        let names = [
            has_variants.then(|| sweep[0].variant.name.clone()),
            has_workloads.then(|| titles.label(sweep[0].cell)),
        ];
        let whose = names.into_iter().flatten().join(" in ");
        let stretches = sweep.chunk_by(|a, b| Kind::of(a) == Kind::of(b));
        let phrases = stretches.enumerate().map(|(at, alike)| phrase(alike, at == 0)).join(", ");
        if whose.is_empty() { phrases } else { format!("{whose}: {phrases}") }
    }))
}

fn phrase(alike: &[&Comparison], is_first: bool) -> String {
    let largest = alike.iter().min_by(|a, b| kind::urgency(a).total_cmp(&kind::urgency(b)));
    let largest = largest.unwrap_or(&alike[0]);
    let what = match Kind::of(largest) {
        Kind::Slower | Kind::Faster if alike.len() > 1 && largest.cut_short.is_none() => {
            format!("as much as {}", kind::size(largest))
        }
        Kind::Slower | Kind::Faster => kind::size(largest),
        Kind::Fails | Kind::Differs => "other rows".into(),
        Kind::Undecided => "undecided".into(),
        Kind::NotTested => "not tested".into(),
        Kind::Cleared => "no slower".into(),
    };
    let [least, most] = [alike[0], alike[alike.len() - 1]]
        .map(|c| whole(c.cell.axes.clients.unwrap_or_default().into()));
    match (is_first, alike.len()) {
        (true, 1) if most == "1" => format!("{what} at 1 client"),
        (true, 1) => format!("{what} at {most} clients"),
        (true, _) => format!("{what} up to {most} clients"),
        (false, 1) => format!("{what} at {most}"),
        (false, _) => format!("{what} from {least} to {most}"),
    }
}
