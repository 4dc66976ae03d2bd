//! Whether two variants can have other rows only because they were asked to.

use super::Plan;
use super::cell::Cell;
use super::setup::Stage;
use super::variant::Variant;
use crate::spec::dataset::Dataset;

/// If not, other results are no fault of either's. One seed gives the same `random()` only within a
/// major release.
pub fn is_sure(plan: &Plan, cell: &Cell, [a, b]: [&Variant; 2], is_one_major: bool) -> bool {
    let is_one_server = a.spec.dsn.is_some() && a.spec.dsn == b.spec.dsn;
    let is_loaded_once = |stage| {
        a.is_given_the_same(b, stage) && is_one_server
            || loader(plan, a, stage) == loader(plan, b, stage)
    };
    let mut setups = a.setups.iter().chain(&b.setups);
    let is_by_chance = setups.any(|setup| {
        let is_repeated =
            is_one_major && a.is_given_the_same(b, setup.stage) && setup.reach.follows_seed();
        setup.reach.is_random() && !is_repeated && !is_loaded_once(setup.stage)
    });
    // A running server keeps what earlier experiments wrote, but for the tables of setup files.
    let is_written = matches!(cell.dataset, Some(Dataset::Pgbench { .. }))
        || plan.workloads.iter().any(|workload| workload.says_that_it_writes());
    let is_aged = is_written
        && !is_one_server
        && [a, b].iter().any(|v| v.spec.dsn.is_some() && v.setups.is_empty());
    !is_by_chance && !is_aged
}

/// The position of the variant whose cluster has this one's data of a stage first.
fn loader(plan: &Plan, variant: &Variant, stage: Stage) -> usize {
    match variant.inherits.filter(|_| variant.inherits_to(stage)) {
        Some(copy) => loader(plan, &plan.variants[copy.from - 1], stage),
        None => variant.position,
    }
}
