//! Experiments whose variants need boots of their own.

use std::collections::{BTreeMap, HashSet};

use benchprobe_model::defaults;
use benchprobe_model::experiment::{Experiment, Unit, Variant, Visit};
use benchprobe_model::judged::Boots;
use itertools::Itertools;
use serde_json::Value;

/// A kernel and its mitigations.
pub(crate) type Kernel<'e> = BTreeMap<&'e str, &'e Value>;

pub(crate) fn is_about_kernel(fact: &str) -> bool {
    fact.starts_with("kernel") || fact.starts_with("vulnerability ")
}

fn kernel(visit: &Visit) -> Option<Kernel<'_>> {
    visit.environment.get("kernel").filter(|kernel| !kernel.is_null())?;
    let facts = visit.environment.iter().map(|(fact, value)| (fact.as_str(), value));
    let counts =
        |fact| is_about_kernel(fact) || ["store_bypass", "indirect_branch"].contains(&fact);
    Some(facts.filter(|&(fact, _)| counts(fact)).collect())
}

pub(crate) fn visits<'e>(
    e: &'e Experiment,
    variant: &'e Variant,
) -> impl Iterator<Item = &'e Visit> + Clone {
    e.visits.iter().filter(|visit| visit.variant == variant.name)
}

/// The states in which a variant was booted, where they could be seen.
pub(crate) fn kernels<'e>(e: &'e Experiment, variant: &'e Variant) -> Vec<Kernel<'e>> {
    visits(e, variant).filter_map(kernel).unique().collect()
}

/// Once it is kernels that are compared, a new server on an old boot is no new sample.
pub fn compares_kernels(e: &Experiment) -> bool {
    !e.visits.iter().filter_map(kernel).all_equal()
}

/// How many boots each variant should have, if the variants are booted at all.
pub(crate) fn wanted(e: &Experiment) -> Option<usize> {
    (e.unit == Unit::Boot)
        .then(|| e.plan["boots"].as_u64().unwrap_or(defaults::BOOTS.into()) as usize)
}

/// A boot that was interrupted before its first run does not count.
pub(crate) fn count(e: &Experiment) -> Vec<Boots<'_>> {
    let Some(wanted) = wanted(e) else { return Vec::new() };
    let measured: HashSet<_> = e.runs.iter().filter_map(|run| run.visit).collect();
    let boots = |variant| {
        let visits = visits(e, variant).filter(|v| v.is_whole || measured.contains(&v.visit));
        let last_visit = visits.clone().map(|visit| visit.visit).max();
        Boots { variant, boots: visits.unique_by(|visit| &visit.boot).count(), wanted, last_visit }
    };
    e.variants.iter().map(boots).collect()
}

/// The variant with the fewest boots, while any has fewer than the plan asks for.
pub(crate) fn next<'e>(all: &[Boots<'e>]) -> Option<Boots<'e>> {
    all.iter().filter(|b| b.boots < b.wanted).min_by_key(|b| (b.boots, b.last_visit)).copied()
}
