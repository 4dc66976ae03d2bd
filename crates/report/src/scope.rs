//! The wording of what was judged, and of what was seen beside it.

use benchprobe_model::judged::Judged;
use benchprobe_model::scope::{Aspect, Observation, Observed, Scope};
use itertools::Itertools;

use crate::numbers::{bytes, milliseconds, number};

pub fn aspects<'a>(aspects: impl IntoIterator<Item = &'a Aspect>, joint: &str) -> String {
    aspects.into_iter().map(|aspect| aspect.to_string().replace('_', " ")).join(joint)
}

/// What stands under the headline.
pub fn lines(judged: &Judged) -> [String; 2] {
    let Scope { judged, not_judged } = &judged.scope;
    let list = |all: &[Aspect]| if all.is_empty() { "nothing".into() } else { aspects(all, ", ") };
    [format!("Judged: {}.", list(judged)), format!("Not judged: {}.", list(not_judged))]
}

fn factor(observation: &Observation) -> f64 {
    observation.values[1] / observation.values[0]
}

/// For the headline: the largest of each kind.
pub fn largest(judged: &Judged) -> Vec<String> {
    let of_kind = |&measure: &Observed| {
        let all = judged.observations.iter().filter(|seen| seen.measure == measure);
        let seen = all.max_by(|a, b| factor(a).ln().abs().total_cmp(&factor(b).ln().abs()))?;
        Some(match measure {
            Observed::Rows => format!("rows differ ({})", values(seen)),
            _ => format!("{} rose {:.1}x, not judged", name(measure), factor(seen)),
        })
    };
    Observed::ALL.iter().filter_map(of_kind).collect()
}

fn name(measure: Observed) -> &'static str {
    match measure {
        Observed::Rows => "rows of a statement",
        Observed::P99Ms => "p99",
        Observed::P95Ms => "p95",
        Observed::PeakMemoryBytes => "peak memory",
    }
}

fn values(seen: &Observation) -> String {
    let show = match seen.measure {
        Observed::Rows => number,
        Observed::P99Ms | Observed::P95Ms => milliseconds,
        Observed::PeakMemoryBytes => bytes,
    };
    seen.values.map(show).join(" to ")
}

pub fn observation(seen: &Observation) -> String {
    let extent = if seen.measure == Observed::Rows { "a call" } else { "in a typical run" };
    format!("{} {} {extent}", name(seen.measure), values(seen))
}
