//! Where the linker puts the code can change a build's speed, whatever its source says.

use std::collections::BTreeMap;

use benchprobe_model::experiment::{Experiment, Variant};
use benchprobe_model::judged::Comparison;
use benchprobe_model::verdict::Verdict;
use benchprobe_model::warning::Doubt;

use crate::figures::Figures;

/// Two link orders of one source have been seen to differ by this factor.
const LARGEST_EFFECT: f64 = 1.05;
/// The only program that is linked in several orders.
const SERVER: &str = "postgres";

/// From a figure for each round, one for each layout.
pub fn samples(e: &Experiment, rounds: impl Iterator<Item = (i32, f64)>) -> Vec<f64> {
    let mut draws = BTreeMap::<_, Vec<_>>::new();
    rounds.for_each(|(round, figure)| draws.entry(e.draw_of(round)).or_default().push(figure));
    draws.into_values().filter_map(|figures| figures.into_iter().average()).collect()
}

/// Whether the two ran other builds of some program, each in a single layout.
fn has_single_builds(e: &Experiment, both: [&Variant; 2]) -> bool {
    let [Some(ours), Some(theirs)] = both.map(|v| v.environment.get("programs")?.as_object())
    else {
        return false;
    };
    let mut single = ours.iter().filter(|(name, _)| *name != SERVER || e.layouts().is_none());
    single.any(|(name, digest)| theirs.get(name).is_some_and(|other| other != digest))
}

pub fn doubt(e: &Experiment, base: &Variant, c: &Comparison) -> Option<Doubt> {
    let (low, high) = c.estimate?.bounds?;
    let may_be_small = low < LARGEST_EFFECT && high > 1.0 / LARGEST_EFFECT;
    let has_had_all = e.layouts().is_some_and(|layouts| c.rounds >= 2 * layouts as usize);
    if c.verdict.is_change() && may_be_small && has_single_builds(e, [base, c.variant]) {
        Some(Doubt::MayBeLayout)
    } else {
        (c.verdict == Verdict::Inconclusive && !c.cleared && has_had_all)
            .then_some(Doubt::FewLayouts)
    }
}
