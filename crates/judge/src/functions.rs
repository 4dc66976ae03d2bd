//! Ranks functions by the change in their own time for a transaction.

use std::collections::BTreeMap;

use benchprobe_model::bisection::{Bisection, Located};
use benchprobe_model::experiment::{Cell, Experiment, Variant};
use benchprobe_model::profile::{FunctionChange, Profile, Profiled};
use benchprobe_stats::sequence::Moments;

/// A function with less of the time on both sides has too few samples for an interval.
const LEAST_SHARE: f64 = 0.002;

pub fn all<'e>(
    e: &'e Experiment,
    base: &'e Variant,
    bisection: Option<&Bisection<'e>>,
) -> Vec<Profiled<'e>> {
    let of = |cell: &Cell, variant: &Variant| {
        let mut all = e.profiles.iter();
        Some(&all.find(|p| p.cell == cell.cell && p.variant == variant.name)?.profile)
    };
    let others = || e.real_variants().filter(|variant| variant.name != base.name);
    let of_cells = e.cells.iter().flat_map(|cell| {
        others().filter_map(move |other| {
            Some((Some(cell), [&*base.name, &other.name], [of(cell, base)?, of(cell, other)?]))
        })
    });
    let changes = bisection.iter().flat_map(|bisection| &bisection.changes);
    let of_changes = changes.filter(|change| change.0 != Located::None).filter_map(|(_, step)| {
        let name = |place: usize| e.plan["bisect"]["candidates"][place]["name"].as_str();
        let names = [name(step.question.before)?, name(step.question.after)?];
        Some((None, names, step.profiles.as_ref()?.each_ref()))
    });
    let profiled = of_cells.chain(of_changes).map(|(cell, names, profiles)| {
        let (rounds, functions) = rank(profiles, 1.0 - e.confidence);
        Profiled { cell, names, profiles, rounds, functions }
    });
    profiled.collect()
}

/// The number of rounds was fixed beforehand, so each gets a t interval, with its share of `alpha`.
fn rank(profiles: [&Profile; 2], alpha: f64) -> (usize, Vec<FunctionChange<'_>>) {
    let mut times = BTreeMap::<&str, [&[f64]; 2]>::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        profile.functions.iter().for_each(|(name, own)| times.entry(name).or_default()[side] = own);
    }
    let rounds = times.values().flatten().map(|own| own.len()).max().unwrap_or(0);
    let sum = |own: &[f64]| own.iter().sum::<f64>();
    let totals = [0, 1].map(|side| times.values().map(|both| sum(both[side])).sum::<f64>());
    times.retain(|_, both| (0..2).any(|side| sum(both[side]) > LEAST_SHARE * totals[side]));
    let mut functions = Vec::from_iter(times.iter().filter_map(|(&function, [before, after])| {
        let at = |own: &[f64], round: usize| own.get(round).copied().unwrap_or(0.0);
        let change =
            Moments::of(&Vec::from_iter((0..rounds).map(|r| at(after, r) - at(before, r))))?;
        let half_width = change.t_half_width(alpha / times.len() as f64);
        Some(FunctionChange {
            function,
            baseline_us: sum(before) / rounds as f64,
            change_us: change.mean,
            bounds: half_width.map(|h| (change.mean - h, change.mean + h)),
        })
    }));
    functions.sort_by(|a, b| b.change_us.abs().total_cmp(&a.change_us.abs()));
    (rounds, functions)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A hundred functions that take 1 us, give or take a tenth.
    fn profile(rng: &mut fastrand::Rng) -> Profile {
        let mut time = |_| 0.7 + (0..6).map(|_| 0.1 * rng.f64()).sum::<f64>();
        let functions = (0..100).map(|n| (format!("f{n}"), (0..10).map(&mut time).collect()));
        Profile { functions: functions.collect(), frames: Vec::new() }
    }

    #[test]
    fn a_new_function_comes_first_and_the_others_are_seldom_blamed() {
        let (mut rng, mut blamed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200 {
            let (before, mut after) = (profile(&mut rng), profile(&mut rng));
            after
                .functions
                .extend([("new", 3.0), ("rare", 0.01)].map(|(f, us)| (f.into(), vec![us; 10])));
            let (rounds, ranked) = rank([&before, &after], 0.05);
            let first = &ranked[0];
            assert_eq!((rounds, ranked.len()), (10, 101));
            assert_eq!((first.function, first.change_us, first.is_proven()), ("new", 3.0, true));
            blamed += usize::from(ranked[1..].iter().any(FunctionChange::is_proven));
        }
        assert!(blamed <= 16, "{blamed} of 200");
    }
}
