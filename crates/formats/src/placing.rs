//! Says which imported runs share a cell.
//!
//! It is given all the runs of an experiment each time, and their order does not matter. So a run
//! that is unsure of its cell joins the others whenever they come.

use std::collections::{BTreeMap, BTreeSet};

use benchprobe_model::import::{Claim, ImportedCell, Pace, PaceKind};
use serde::{Deserialize, Serialize};

/// A run that lacks more of its axes than this says too little to be taken for one of the others.
const MOST_MISSING: usize = 2;
/// The store refuses more cells, and seeking among them would take long.
const MOST_CELLS: usize = 1000;

#[derive(Clone, Debug, Deserialize)]
pub struct Claimant {
    pub variant: String,
    pub claim: Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    #[serde(flatten)]
    pub cell: ImportedCell,
    pub rate: Option<f64>,
}

fn distance(a: f64, b: f64) -> f64 {
    (a / b).ln().abs()
}

/// A place for each claimant, in their order.
pub fn place(claimants: &[Claimant]) -> Vec<Place> {
    let cells = cells(claimants);
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    cells.iter().enumerate().for_each(|(n, cell)| alike.entry(cell).or_default().push(n));
    let mut rates = vec![None; claimants.len()];
    for members in alike.into_values() {
        let theirs = Vec::from_iter(members.iter().map(|&n| &claimants[n]));
        members.into_iter().zip(share_rates(&theirs)).for_each(|(n, rate)| rates[n] = rate);
    }
    let place = |(cell, rate): (_, Option<f64>)| Place {
        cell: ImportedCell { is_paced: rate.is_some(), ..cell },
        rate,
    };
    cells.into_iter().zip(rates).map(place).collect()
}

/// How many of the axes that its tool prints it lacks. A log prints none.
pub(crate) fn missing(claim: &Claim) -> usize {
    use benchprobe_model::experiment::Family::*;
    let c = &claim.cell;
    let (name, clients) = (claim.is_unnamed, c.clients.is_none());
    let lacks = match c.family {
        None => vec![name, clients, c.scale.is_none(), c.protocol.is_none(), c.threads.is_none()],
        Some(Sysbench) => vec![name, clients],
        Some(Log | Tpch | Replay) => vec![clients && claim.is_failed],
    };
    lacks.into_iter().filter(|&lacks| lacks).count()
}

pub(crate) fn may_join(claim: &Claim) -> bool {
    missing(claim) > 0 && (claim.is_failed || missing(claim) <= MOST_MISSING)
}

/// Whether the cell agrees with all that the run does say.
fn fits(claim: &Claim, own: &ImportedCell, cell: &ImportedCell) -> bool {
    fn agrees<T: PartialEq>(own: &Option<T>, other: &Option<T>) -> bool {
        own.is_none() || own == other
    }
    let clients = claim.busy_clients.zip(cell.clients);
    own.family == cell.family
        && (claim.is_unnamed || own.workload == cell.workload)
        && agrees(&own.scale, &cell.scale)
        && agrees(&own.protocol, &cell.protocol)
        && agrees(&own.clients, &cell.clients)
        && agrees(&own.threads, &cell.threads)
        && clients.is_none_or(|(busy, clients)| distance(busy, clients.into()) < 0.15)
}

/// Each one's cell, but for its rate.
fn cells(claimants: &[Claimant]) -> Vec<ImportedCell> {
    let claims = Vec::from_iter(claimants.iter().map(|claimant| &claimant.claim));
    let mut cells = Vec::from_iter(
        claims.iter().map(|claim| ImportedCell { is_paced: false, ..claim.cell.clone() }),
    );
    let sure = claims.iter().zip(&cells).filter(|(claim, _)| claim.or_workload.is_none());
    let sure = BTreeSet::from_iter(sure.map(|(_, cell)| cell.clone()));
    for (claim, cell) in claims.iter().zip(&mut cells) {
        let Some(workload) = claim.or_workload.clone() else { continue };
        let other = ImportedCell { workload, ..cell.clone() };
        if !sure.contains(cell) && sure.contains(&other) {
            *cell = other;
        }
    }

    let mut order = Vec::from_iter(0..claims.len());
    order.sort_by_key(|&n| {
        (
            missing(claims[n]),
            &cells[n],
            claims[n].is_failed,
            claims[n].busy_clients.map(f64::to_bits),
        )
    });
    let mut known = BTreeSet::new();
    for n in order {
        let (claim, own) = (claims[n], &mut cells[n]);
        if may_join(claim) && known.len() <= MOST_CELLS {
            let fitting = Vec::from_iter(known.iter().filter(|cell| fits(claim, own, cell)));
            if let [only] = fitting[..] {
                own.clone_from(only);
            } else if claim.is_failed && own.clients.is_none() {
                own.clients = claim.busy_clients.map(|busy| busy.round().clamp(1.0, 1e9) as u32);
            }
        }
        known.insert(own.clone());
    }
    cells
}

/// Runs that are taken to have had one rate.
struct Group {
    /// Of its surest run, with the bounds that its runs leave.
    pace: Pace,
    members: Vec<usize>,
}

fn nearest(groups: &[Group], rate: f64, may: impl Fn(&Group) -> bool) -> Option<usize> {
    let away = |n: &usize| distance(groups[*n].pace.rate, rate);
    (0..groups.len()).filter(|&n| may(&groups[n])).min_by(|a, b| away(a).total_cmp(&away(b)))
}

/// The rate of each of the runs that are otherwise alike.
fn share_rates(runs: &[&Claimant]) -> Vec<Option<f64>> {
    let mut paces = Vec::from_iter((0..runs.len()).filter_map(|n| Some((n, runs[n].claim.pace?))));
    paces.sort_by(|(_, a), (_, b)| {
        let width = |pace: &Pace| pace.high / pace.low;
        a.kind.cmp(&b.kind).then(width(a).total_cmp(&width(b))).then(a.rate.total_cmp(&b.rate))
    });
    let mut groups = Vec::<Group>::new();
    for (n, pace) in paces {
        let overlaps = |group: &Group| pace.low <= group.pace.high && group.pace.low <= pace.high;
        let seeks = pace.kind != PaceKind::Stored && groups.len() <= MOST_CELLS;
        match seeks.then(|| nearest(&groups, pace.rate, overlaps)).flatten() {
            Some(found) => {
                let group = &mut groups[found];
                group.members.push(n);
                if (pace.kind, group.pace.kind) == (PaceKind::Kept, PaceKind::Kept) {
                    group.pace.low = group.pace.low.max(pace.low);
                    group.pace.high = group.pace.high.min(pace.high);
                }
            }
            None if pace.kind == PaceKind::Perhaps => {}
            None => groups.push(Group { pace, members: vec![n] }),
        }
    }

    for group in groups.iter_mut().filter(|group| group.pace.kind == PaceKind::Kept) {
        let paces = group.members.iter().filter_map(|&n| runs[n].claim.pace);
        let kept = paces.filter(|pace| pace.kind == PaceKind::Kept).map(|pace| pace.rate);
        group.pace.rate = kept.clone().sum::<f64>() / kept.count() as f64;
    }

    // Lag tells a rate only roughly. A variant that fell behind alone is slower than any that kept
    // to a rate above its tps, whichever rate it was given.
    let (behind, mut groups): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| group.pace.kind == PaceKind::Behind);
    for Group { pace, members } in behind {
        let variant = &runs[members[0]].variant;
        let is_its = |n: &usize| runs[*n].variant == *variant;
        let may = |group: &Group| {
            group.pace.kind != PaceKind::Behind
                && members.iter().all(|&n| runs[n].claim.tps.is_none_or(|t| t < group.pace.high))
                && (pace.rate < 1.5 * group.pace.rate || !group.members.iter().any(is_its))
        };
        let seeks = members.iter().all(is_its) && groups.len() <= MOST_CELLS;
        match seeks.then(|| nearest(&groups, pace.rate, may)).flatten() {
            Some(found) => groups[found].members.extend(members),
            None => groups.push(Group { pace, members }),
        }
    }

    let (mut rates, mut taken) = (vec![None; runs.len()], BTreeSet::new());
    for Group { pace, members } in &groups {
        let is_free = |rate: &f64| !taken.contains(&rate.to_bits());
        let rate = roundings(pace).find(is_free).unwrap_or(pace.rate);
        taken.insert(rate.to_bits());
        members.iter().for_each(|&n| rates[n] = Some(rate));
    }
    // A run that broke off before it showed a rate had that of the others, if they all have one.
    let is_mute = |n: usize| runs[n].claim.is_failed && runs[n].claim.pace.is_none();
    if groups.len() == 1 && (0..runs.len()).all(|n| rates[n].is_some() || is_mute(n)) {
        let rate = rates[groups[0].members[0]];
        let unmeasured = (0..runs.len()).filter(|&n| runs[n].claim.tps.is_none());
        unmeasured.for_each(|n| rates[n] = rate);
    }
    rates
}

/// The rates that someone may have typed, the roundest first. One much above the tps would look missed.
fn roundings(pace: &Pace) -> impl Iterator<Item = f64> {
    let is_estimate = pace.kind > PaceKind::Stated;
    let rounded = (1..6).filter_map(|decimals| format!("{:.decimals$e}", pace.rate).parse().ok());
    rounded.filter(move |&rate| {
        let is_near =
            (pace.low..=pace.high).contains(&rate) && (0.95..1.025).contains(&(rate / pace.rate));
        is_estimate && (is_near || distance(rate, pace.rate) < 0.005)
    })
}
