//! Imported runs and boots.

use benchprobe_judge::{Method, Rules};
use benchprobe_model::experiment::{Experiment, Family, Unit};
use benchprobe_model::verdict::Verdict;
use benchprobe_stats::verdict as stats;
use itertools::iproduct;

use crate::made_up::*;

fn differs(rules: Rules, base: &[f64], other: &[f64]) -> bool {
    let verdict = rules.unpaired([base, other], [&[], &[]]).unwrap().verdict;
    matches!(verdict, stats::Verdict::Slower | stats::Verdict::Faster)
}

/// Whether any cell of two equal variants differs at any of the `looks`, which are their counts.
fn is_ever_wrong(
    e: &Experiment,
    method: Method,
    noise: &mut Noise,
    sds: [f64; 2],
    looks: &[[usize; 2]],
) -> bool {
    e.cells.iter().any(|_| {
        let [base, other] =
            [0, 1].map(|side| noise.draw(looks[looks.len() - 1][side], 0.0, sds[side]));
        looks.iter().any(|&[a, b]| differs(method.rules(e), &base[..a], &other[..b]))
    })
}

#[test]
fn few_runs_against_many_seldom_differ() {
    let counts = [[3, 3], [2, 3], [3, 4], [2, 10], [2, 30], [3, 30], [5, 30]];
    for (counts, cells, sds) in iproduct!(counts, [1, 12], [[0.1, 0.1], [0.1, 0.3], [0.5, 0.05]]) {
        let e = planned(Unit::Run, cells);
        is_seldom(&format!("{counts:?} runs, sd {sds:?}, {cells} cells"), 1000, |method, noise| {
            is_ever_wrong(&e, method, noise, sds, &[counts])
        });
    }
}

#[test]
fn a_growing_import_seldom_differs_at_any_look() {
    let ways: [(_, Vec<_>); 5] = [
        ("pairs to 20", (2..=20).map(|n| [n, n]).collect()),
        ("pairs to 100", (2..=100).map(|n| [n, n]).collect()),
        ("single runs to 20", (4..=40).map(|n| [n / 2, n - n / 2]).collect()),
        ("one side to 30, against 3", (2..=30).map(|n| [3, n]).collect()),
        ("one side to 30, against 30", (2..=30).map(|n| [n, 30]).collect()),
    ];
    let e = planned(Unit::Run, 1);
    for ((way, looks), sds) in iproduct!(&ways, [[0.1, 0.1], [0.3, 0.1]]) {
        is_seldom(&format!("a look after {way}, sd {sds:?}"), 1000, |method, noise| {
            is_ever_wrong(&e, method, noise, sds, looks)
        });
    }
    let e = planned(Unit::Run, 12);
    is_seldom("a look after pairs to 20, 12 cells", 500, |method, noise| {
        is_ever_wrong(&e, method, noise, [0.1, 0.1], &ways[0].1)
    });
}

#[test]
fn a_growing_import_of_half_the_margin_is_seldom_a_change() {
    let e = planned(Unit::Run, 1);
    is_seldom("a look after pairs to 50, change -0.01", 1000, |method, noise| {
        let [base, other] = [0.0, -0.01].map(|mean| noise.draw(50, mean, 0.015));
        (2..=50).any(|n| differs(method.rules(&e), &base[..n], &other[..n]))
    });
}

#[test]
fn boots_seldom_differ_with_or_without_extra_ones() {
    for (most, cells, sds) in iproduct!([3, 20], [1, 12], [[0.1, 0.1], [0.2, 0.1]]) {
        let e = planned(Unit::Boot, cells);
        let looks = Vec::from_iter((3..=most).map(|n| [n, n]));
        is_seldom(
            &format!("boots from 3 to {most}, sd {sds:?}, {cells} cells"),
            4000 / cells.min(8),
            |method, noise| is_ever_wrong(&e, method, noise, sds, &looks),
        );
    }
}

#[test]
fn boots_pay_for_more_looks_only_beyond_their_plan() {
    let width = |unit, boots: usize, samples: usize| {
        let mut e = planned(unit, 1);
        e.plan["boots"] = boots.into();
        let side = &[0.0, 0.01, 0.03, 0.02, 0.04][..samples];
        Method::Second.rules(&e).unpaired([side, side], [&[], &[]]).unwrap().half_width.unwrap()
    };
    assert!(width(Unit::Boot, 5, 5) < 0.7 * width(Unit::Run, 5, 5));
    assert_eq!(width(Unit::Boot, 4, 5), width(Unit::Run, 4, 5));
}

#[test]
fn many_variants_seldom_have_one_that_differs() {
    for ((unit, samples), others) in iproduct!([(Unit::Run, 5), (Unit::Boot, 3)], [1, 5, 10]) {
        is_seldom(&format!("{others} variants, {samples} {unit}s"), 1000, |method, noise| {
            let e = experiment(unit, &letters(others + 1), 1, |_| noise.draw(samples, 0.0, 0.1));
            judge(&e, method).comparisons.iter().any(|c| c.verdict.is_change())
        });
    }
}

#[test]
fn an_import_that_gains_variants_seldom_differs_at_any_look() {
    let stages =
        Vec::from_iter((2..=11).map(|n| experiment(Unit::Run, &letters(n), 1, |_| Vec::new())));
    is_seldom("a look after each of 10 variants", 1000, |method, noise| {
        let sides = Vec::from_iter((0..11).map(|_| noise.draw(3, 0.0, 0.1)));
        stages.iter().any(|e| {
            sides[1..e.variants.len()]
                .iter()
                .any(|other| differs(method.rules(e), &sides[0], other))
        })
    });
}

#[test]
fn geometric_means_of_many_variants_seldom_leave_out_the_truth() {
    for (unit, cells) in [(Unit::Round, 3), (Unit::Run, 1)] {
        is_seldom(&format!("means of 10 variants, by {unit}s"), 500, |method, noise| {
            let mut e = experiment(unit, &letters(11), cells, |_| noise.draw(8, 0.0, 0.1));
            e.cells.iter_mut().for_each(|cell| cell.family = Some(Family::Tpch));
            let bounds =
                Vec::from_iter(judge(&e, method).means.iter().filter_map(|m| m.estimate?.bounds));
            assert_eq!(bounds.len(), 10);
            bounds.iter().any(|&(low, high)| low > 1.0 || high < 1.0)
        });
    }
}

#[test]
fn ordinary_imports_and_boots_are_decided() {
    use {Unit::*, Verdict::*};
    for (unit, samples, cells, change, sd, right, least) in [
        (Run, 2, 1, -0.3, 0.005, Slower, 80.0),
        (Run, 3, 1, -0.1, 0.01, Slower, 95.0),
        (Run, 3, 1, -0.05, 0.01, Slower, 65.0),
        (Run, 4, 1, -0.05, 0.01, Slower, 80.0),
        (Run, 5, 1, -0.05, 0.01, Slower, 88.0),
        (Run, 10, 1, -0.05, 0.02, Slower, 72.0),
        (Run, 3, 12, -0.1, 0.01, Slower, 55.0),
        (Run, 5, 12, -0.1, 0.01, Slower, 95.0),
        (Run, 3, 1, 0.0, 0.003, Equivalent, 90.0),
        (Boot, 3, 1, -0.05, 0.01, Slower, 85.0),
    ] {
        let name = format!("{right}, {samples} {unit}s, change {change}, sd {sd}, {cells} cells");
        let found = rate(&name, 500, |method, noise| {
            let e = experiment(unit, &letters(2), cells, |place| {
                noise.draw(samples, f64::ln_1p(place as f64 * change), sd)
            });
            judge(&e, method).comparisons[0].verdict == right
        });
        assert!(found >= least, "{name}");
    }
}

#[test]
fn three_steady_runs_a_side_are_enough() {
    use Verdict::*;
    let cases: [(&[[f64; 3]], &[Verdict]); 4] = [
        (&[[200.4, 199.1, 201.0], [100.3, 99.6, 100.1]], &[Slower]),
        (&[[9514.7, 9469.7, 9496.7], [8771.9, 8726.0, 8748.9]], &[Slower]),
        (&[[1000.0, 1004.0, 997.0], [700.0, 703.0, 698.0]], &[Slower]),
        (
            &[[1000.0, 1002.0, 999.0], [1001.0, 998.0, 1003.0], [500.0, 502.0, 499.0]],
            &[Equivalent, Slower],
        ),
    ];
    for (tps, right) in cases {
        let e =
            experiment(Unit::Run, &letters(tps.len()), 1, |place| tps[place].map(f64::ln).into());
        assert_eq!(
            Vec::from_iter(judge(&e, Method::Second).comparisons.iter().map(|c| c.verdict)),
            right
        );
    }
}
