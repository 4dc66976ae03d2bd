//! What a comparison comes to for a reader, and the words for several that are alike.

use benchprobe_model::judged::{Comparison, CutShort, Judged, Reason};
use benchprobe_model::verdict::Verdict;
use itertools::Itertools;

use crate::numbers::{self, amount, change, percent, rough_factor};
use crate::table::Entry;

/// In the order in which a report gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Slower,
    Fails,
    Differs,
    Faster,
    /// Neither cleared nor slower.
    Undecided,
    NotTested,
    Cleared,
}

impl Kind {
    pub fn of(c: &Comparison) -> Self {
        match c.verdict {
            Verdict::Slower => Self::Slower,
            _ if c.has_other_answer && matches!(c.reason, Some(Reason::StatementFails { .. })) => {
                Self::Fails
            }
            _ if c.has_other_answer => Self::Differs,
            Verdict::Faster => Self::Faster,
            Verdict::NotTested => Self::NotTested,
            _ if c.cleared => Self::Cleared,
            _ => Self::Undecided,
        }
    }

    pub fn entry(self) -> Entry {
        let (word, verdict) = match self {
            Self::Slower => ("SLOWER", Verdict::Slower),
            Self::Fails => ("FAILS", Verdict::Slower),
            Self::Differs => ("DIFFERS", Verdict::Slower),
            Self::Faster => ("FASTER", Verdict::Faster),
            Self::Undecided => ("inconclusive", Verdict::Inconclusive),
            Self::NotTested => ("not_tested", Verdict::NotTested),
            Self::Cleared => ("cleared", Verdict::Equivalent),
        };
        Entry { text: word.into(), verdict: Some(verdict) }
    }
}

pub fn verdict(c: &Comparison) -> Entry {
    match c.verdict {
        Verdict::Equivalent => Entry { text: c.verdict.to_string(), verdict: Some(c.verdict) },
        _ => Kind::of(c).entry(),
    }
}

fn ratio(c: &Comparison) -> f64 {
    c.estimate.map_or(1.0, |estimate| estimate.ratio)
}

/// Among those of one kind, the one that matters most has the least.
pub fn urgency(c: &Comparison) -> f64 {
    match Kind::of(c) {
        Kind::Faster => -ratio(c),
        Kind::Undecided => c.at_worst.unwrap_or(ratio(c) / 2.0),
        Kind::Slower => ratio(c),
        _ => 0.0,
    }
}

/// What is proven of a change whose other side was cut short, and in which direction.
fn at_least(c: &Comparison) -> Option<(f64, &'static str)> {
    match (c.cut_short?, c.estimate?.bounds?) {
        (CutShort::Variant, (_, high)) if high <= 0.5 => Some((1.0 / high, "slower")),
        (CutShort::Baseline, (low, _)) if low >= 2.0 => Some((low, "faster")),
        _ => None,
    }
}

/// As in "5.0% slower".
pub fn size(c: &Comparison) -> String {
    match (at_least(c), c.estimate.and_then(|e| e.bounds).filter(|_| c.cut_short.is_some())) {
        (Some((factor, way)), _) => format!("at least {} times {way}", rough_factor(factor)),
        (None, Some((0.0, bound) | (bound, _))) => format!("at least {}", amount(bound)),
        (None, None) => amount(ratio(c)),
    }
}

/// For a table's column of changes.
pub fn figures(c: &Comparison) -> Option<String> {
    match (Kind::of(c), c.cut_short, at_least(c)) {
        (Kind::Fails, ..) => Some("an error".into()),
        (Kind::Differs, ..) => Some("rows differ".into()),
        (_, Some(CutShort::Both), _) => None,
        (.., Some((factor, way))) => Some(format!("over {}x {way}", rough_factor(factor))),
        // Its interval may reach beyond the margin, which the bound that cleared it does not.
        (Kind::Cleared, ..) if c.verdict == Verdict::Inconclusive => {
            let [best, worst] = [c.estimate?.ratio, c.at_worst?].map(numbers::ratio);
            Some(format!("{best}, at worst {worst}"))
        }
        _ => c.estimate.map(change),
    }
}

/// The worst that these undecided ones may be, if it is noise alone that keeps each from being cleared.
pub fn at_worst(judged: &Judged, all: &[&Comparison]) -> Option<String> {
    let bounds = all.iter().map(|c| c.at_worst).collect::<Option<Vec<_>>>()?;
    let worst = bounds.into_iter().reduce(f64::min)?;
    (worst * (1.0 + judged.experiment.margin) < 1.0).then(|| format!("at worst {}", amount(worst)))
}

/// In place of the figures of several that are of one kind.
pub fn together(judged: &Judged, all: &[&Comparison]) -> Option<String> {
    let first = all.iter().min_by(|a, b| urgency(a).total_cmp(&urgency(b)))?;
    match Kind::of(first) {
        Kind::Slower | Kind::Faster if all.iter().all(|c| c.cut_short.is_none()) => {
            Some(format!("up to {}", amount(ratio(first))))
        }
        Kind::Differs => figures(first),
        Kind::Undecided => at_worst(judged, all),
        Kind::Cleared => Some(format!("none over {} slower", percent(judged.experiment.margin))),
        _ => None,
    }
}

/// The comparisons that count, by kind, and the most urgent first.
pub fn grouped<'j, 'e>(judged: &'j Judged<'e>) -> Vec<(Kind, Vec<&'j Comparison<'e>>)> {
    let sorted = judged.counted().sorted_by(|a, b| urgency(a).total_cmp(&urgency(b)));
    sorted.into_group_map_by(|c| Kind::of(c)).into_iter().sorted_by_key(|group| group.0).collect()
}
