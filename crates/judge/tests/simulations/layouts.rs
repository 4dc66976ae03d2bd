//! Builds whose speed depends on their link order.

use benchprobe_judge::Method;
use benchprobe_model::experiment::{Experiment, Unit};
use serde_json::json;

use crate::made_up::{Noise, experiment, is_seldom, judge, letters, rate};

/// Each layout is off by 3%, and each round by 1%. The first variant has no `change`.
fn rounds(noise: &mut Noise, layouts: usize, change: f64) -> [Vec<f64>; 2] {
    [0.0, change].map(|mean| {
        let offsets = noise.draw(layouts, mean, 0.03);
        (0..80).map(|round| offsets[round % layouts] + 0.01 * noise.normal()).collect()
    })
}

fn after(count: usize, speeds: &[Vec<f64>; 2], layouts: usize) -> Experiment {
    let mut e = experiment(Unit::Round, &letters(2), 1, |side| speeds[side][..count].to_vec());
    e.plan = json!({"layouts": layouts});
    e
}

/// Whether any look finds a change, if the rules are told of `known` layouts.
fn alarms(method: Method, speeds: &[Vec<f64>; 2], known: usize) -> bool {
    (4..=80)
        .step_by(2)
        .any(|count| judge(&after(count, speeds, known), method).comparisons[0].verdict.is_change())
}

#[test]
fn a_layout_counts_once_however_often_it_runs() {
    for layouts in [5, 20] {
        is_seldom(&format!("{layouts} layouts"), 200, |method, noise| {
            alarms(method, &rounds(noise, layouts, 0.0), layouts)
        });
    }
    let naive = rate("5 layouts taken for rounds", 200, |method, noise| {
        alarms(method, &rounds(noise, 5, 0.0), 1)
    });
    assert!(naive > 15.0);
    assert!(
        rate("10% slower in 20 layouts", 100, |method, noise| alarms(
            method,
            &rounds(noise, 20, -0.1),
            20
        )) > 95.0
    );
}

#[test]
fn a_small_change_between_single_builds_may_be_layout() {
    let codes = |change: f64, layouts, [server, module]: [&str; 2]| {
        let mut noise = Noise::seeded(1);
        let mut e = after(20, &[0.0, change].map(|mean| noise.draw(20, mean, 0.002)), layouts);
        e.variants[0].environment.insert("programs".into(), json!({"postgres": "a", "x.so": "a"}));
        e.variants[1]
            .environment
            .insert("programs".into(), json!({"postgres": server, "x.so": module}));
        Vec::from_iter(judge(&e, Method::Second).warnings.iter().map(|warning| warning.code()))
    };
    assert_eq!(codes(-0.03, 1, ["b", "a"]), ["may_be_layout"]);
    assert_eq!(codes(0.03, 20, ["b", "b"]), ["may_be_layout"]);
    for (change, layouts, server) in
        [(-0.03, 20, "b"), (-0.03, 1, "a"), (-0.2, 1, "b"), (0.0, 1, "b")]
    {
        assert_eq!(codes(change, layouts, [server, "a"]), [""; 0]);
    }
}
