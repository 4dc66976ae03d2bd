//! The first line of a report.

use benchprobe_model::experiment::Status;
use benchprobe_model::judged::{Comparison, Judged, Reason};
use benchprobe_model::leak::LeakChange;
use benchprobe_model::scope::Aspect;
use benchprobe_model::verdict::{LeakVerdict, Outcome};
use itertools::Itertools;

use crate::kind::{self, Kind};
use crate::numbers::{amount, count, percent};
use crate::titles::Titles;
use crate::{bisection, metrics, scope};

pub struct Headline {
    pub word: &'static str,
    pub sentence: String,
}

impl std::fmt::Display for Headline {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}  {}", self.word, self.sentence)
    }
}

pub fn of(judged: &Judged) -> Headline {
    let (e, base) = (judged.experiment, &judged.baseline.name);
    let word = match judged.outcome {
        Outcome::Error => "ERROR",
        Outcome::Fail => "FAIL",
        Outcome::Unsure => "UNSURE",
        Outcome::Done => "DONE",
        Outcome::Pass => "PASS",
    };
    if let Some(all) = &judged.bisection {
        let state = (e.outcome != Status::Done).then(|| e.outcome.to_string());
        let sentence = [bisection::headline(all, e.margin)].into_iter().chain(state).join("; ");
        return Headline { word, sentence };
    }
    // A control is named only when it is all there is.
    let subject = match &judged.others().min_set_by_key(|variant| variant.is_control)[..] {
        [] => e.name.clone(),
        [other] => format!("{} vs {base}", other.name),
        others => format!("{} variants vs {base}", others.len()),
    };
    let state = match e.outcome {
        Status::Failed => Some("the run failed".into()),
        Status::Done if judged.gate().judged => None,
        Status::Done => {
            let failed = e.runs.iter().filter(|run| !run.is_ok()).count();
            let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
            Some(format!("{}{failed}, nothing compared", count(e.runs.len(), "run")))
        }
        unfinished => Some(unfinished.to_string()),
    };
    let groups = kind::grouped(judged);
    let lead = lead(judged, &groups);
    let [worse_metrics, other_metrics] = metrics::phrases(judged);
    let parts = state
        .into_iter()
        .chain(worse_metrics)
        .chain(of_speed(judged, &groups, lead.is_some()))
        .chain(other_metrics)
        .chain(of_memory(judged))
        .chain(scope::largest(judged))
        .chain(of_history(judged));
    let sentence = match lead {
        Some(lead) => [lead].into_iter().chain(parts).join("; "),
        None => format!("{subject}: {}", parts.format("; ")),
    };
    Headline { word, sentence }
}

type Groups<'j, 'e> = [(Kind, Vec<&'j Comparison<'e>>)];

fn of_kind<'g, 'j, 'e>(groups: &'g Groups<'j, 'e>, kind: Kind) -> &'g [&'j Comparison<'e>] {
    groups.iter().find(|group| group.0 == kind).map_or(&[], |group| &group.1)
}

/// Who is slower and by how much, or for a single comparison, faster.
fn lead(judged: &Judged, groups: &Groups) -> Option<String> {
    let (e, is_alone) = (judged.experiment, judged.counted().count() == 1);
    let gain = of_kind(groups, Kind::Faster).first().filter(|_| is_alone);
    let c = of_kind(groups, Kind::Slower).first().or(gain)?;
    let has_cells = !judged.comparisons.iter().map(|c| c.cell.cell).all_equal();
    let place = has_cells.then(|| format!(" in {}", Titles::of(e).title(c.cell)));
    let (name, size, base) = (&c.variant.name, kind::size(c), &judged.baseline.name);
    (e.outcome != Status::Failed && e.replay.is_none())
        .then(|| format!("{name} is {size} than {base}{}", place.unwrap_or_default()))
}

fn of_speed(judged: &Judged, groups: &Groups, has_lead: bool) -> Vec<String> {
    let (e, total) = (judged.experiment, judged.counted().count());
    let (with, cleared) =
        (|kind| of_kind(groups, kind), judged.counted().filter(|c| c.cleared).count());
    let noun = match judged.counted().map(|c| &c.variant.name).all_equal() {
        true if e.replay.is_some() => "statement",
        true => "cell",
        false => "comparison",
    };
    let speeds = judged.scope.judged.iter();
    let speeds = speeds.filter(|a| matches!(a, Aspect::Throughput | Aspect::MeanLatency));
    let speeds = if e.replay.is_some() { "time".into() } else { scope::aspects(speeds, " or ") };
    let is_clear = total > 0 && cleared == total && e.outcome == Status::Done;
    let clear = format!("no regression beyond {} in {speeds}", percent(e.margin));
    let (slower, faster, open) = (with(Kind::Slower), with(Kind::Faster), with(Kind::Undecided));
    let other_rows =
        judged.counted().filter(|c| c.has_other_answer).count() - with(Kind::Fails).len();
    let at_worst = kind::at_worst(judged, open);
    let is_hidden = open.iter().all(|c| matches!(c.reason, Some(Reason::Overruns { .. })));
    let hidden = is_hidden.then(|| "slow transactions may hide a cost".into());
    // If the baseline differs from itself, it is not for want of rounds that a bound is withheld.
    let lacks_rounds = |c: &&Comparison| {
        c.at_worst.is_none() && c.cut_short.is_none() && c.reason != Some(Reason::ControlDiffers)
    };
    let has_no_bounds = open.iter().all(lacks_rounds);
    let too_few = has_no_bounds.then(|| format!("too few {}s", e.unit));
    let how_open = at_worst.or(hidden).or(too_few).map_or(String::new(), |how| format!(", {how}"));

    let never = with(Kind::NotTested).iter().filter(|c| c.reason == Some(Reason::NoRound)).count();
    let untested = with(Kind::NotTested).len() - never;

    let mut parts = Vec::new();
    if total == 1 {
        parts.extend(slower.first().filter(|_| !has_lead).map(|c| kind::size(c)));
        parts.extend((is_clear && !has_lead).then_some(clear));
        parts.extend((!with(Kind::Fails).is_empty()).then(|| "it fails".into()));
        parts.extend((other_rows > 0).then(|| "it returns other rows".into()));
        parts.extend(open.first().map(|_| format!("inconclusive{how_open}")));
        parts.extend((untested > 0).then(|| "not tested".into()));
        parts.extend((never > 0).then(|| "never measured".into()));
    } else if total > 1 {
        // The first count says of how many.
        let mut whole = Some(format!(" of {}", count(total, noun)));
        let mut add = |n: usize, one: &str, many: &str| {
            let what = if n == 1 { one } else { many };
            (n > 0).then(|| format!("{n}{} {what}", whole.take().unwrap_or_default()))
        };
        let worse = [
            add(slower.len(), "slower", "slower"),
            add(with(Kind::Fails).len(), "fails", "fail"),
            add(other_rows, "returns other rows", "return other rows"),
        ];
        let worse = worse.into_iter().flatten().join(", ");
        let (open_ones, most) =
            (format!("inconclusive{how_open}"), faster.first().map(|c| kind::size(c)));
        let gain = most.filter(|_| worse.is_empty()).map(|most| match faster {
            [_] => format!("1 is {most}"),
            [c, ..] if c.cut_short.is_some() => format!("{} faster", faster.len()),
            _ => format!("{} faster, the most {most}", faster.len()),
        });
        parts.extend((!worse.is_empty()).then_some(worse));
        if is_clear {
            parts.extend([format!("all {} cleared", count(total, noun)), clear]);
        } else if cleared == 0 && parts.is_empty() {
            parts.push(format!("0{} cleared", whole.take().unwrap_or_default()));
        } else {
            parts.extend(add(cleared, "cleared", "cleared"));
        }
        parts.extend(gain);
        parts.extend((!open.is_empty()).then(|| format!("{} {open_ones}", open.len())));
        parts.extend((untested > 0).then(|| format!("{untested} not tested")));
        parts.extend((never > 0).then(|| format!("{never} never measured")));
    }
    parts.extend(judged.counted().find_map(|c| match c.reason {
        Some(Reason::DriedUp { .. }) => Some("the work ran out".into()),
        Some(Reason::NothingWritten { .. }) => Some("there was no work".into()),
        _ => None,
    }));
    parts
}

fn of_history(judged: &Judged) -> Option<String> {
    let worst = judged.new_slowdowns().map(|step| step.ratio).reduce(f64::min)?;
    Some(format!("its history has a new step, to {}", amount(worst)))
}

fn of_memory(judged: &Judged) -> Vec<String> {
    let leaks = || judged.soaks.iter().map(|soak| &soak.leak);
    let with = |verdict| leaks().filter(|leak| leak.verdict == verdict).count();
    let changed = |change| {
        leaks()
            .filter(|leak| leak.change == Some(change) && leak.verdict == LeakVerdict::Leak)
            .count()
    };
    let fixed = leaks().filter(|leak| leak.change == Some(LeakChange::Fixed)).count();
    let (new, worse) = (changed(LeakChange::New), changed(LeakChange::Worse));
    let old = changed(LeakChange::Same) + changed(LeakChange::Smaller);
    let counts = [
        (if new + worse + fixed + old == 0 { with(LeakVerdict::Leak) } else { 0 }, "leak", ""),
        (new, "new leak", ""),
        (worse, "leak", " worse"),
        (fixed, "leak", " fixed"),
        (old, "leak", " in both"),
        (with(LeakVerdict::Inconclusive), "soak", " inconclusive"),
        (with(LeakVerdict::NotTested), "soak", " not tested"),
    ];
    let is_clear = !judged.soaks.is_empty() && with(LeakVerdict::Stable) == judged.soaks.len();
    let counts =
        counts.into_iter().filter(|part| part.0 > 0).map(|(n, noun, rest)| count(n, noun) + rest);
    is_clear.then(|| "no leak".into()).into_iter().chain(counts).collect()
}
