//! The labelled paragraphs under a report's tables.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;

use benchprobe_model::cause::{Explained, Spent};
use benchprobe_model::experiment::{
    Cell, Experiment, Measure, Schedule, Status, Unit, Variant, text_of,
};
use benchprobe_model::judged::{Comparison, Difference, Judged, Reason, Series, Step};
use benchprobe_model::verdict::Verdict;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use crate::numbers::{change, count, from, list, microseconds, number, ratio, seconds};
use crate::titles::Titles;
use crate::{leak_words, machine_words, scope, words};

/// Of one kind, where there can be many.
const MOST_NOTES: usize = 12;
const MOST_ERRORS: usize = 10;

/// Each is printed as it is named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Label {
    Error,
    Seen,
    Overall,
    Step,
    History,
    Why,
    Split,
    Plan,
    Memory,
    Detail,
    Untested,
    Needs,
    Next,
    Method,
    Load,
    Retries,
    Writes,
    Sizes,
    Server,
    Differs,
    Unseen,
    Warning,
}

pub type Note = (Label, String);

struct Notes<'j, 'e> {
    judged: &'j Judged<'e>,
    e: &'e Experiment,
    titles: &'j Titles,
    all: Vec<Note>,
}

/// Groups in the order in which their keys first come.
fn grouped<K: Hash + Eq, V>(items: impl IntoIterator<Item = (K, V)>) -> IndexMap<K, Vec<V>> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    items.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

pub fn all(judged: &Judged, titles: &Titles) -> Vec<Note> {
    let mut notes = Notes { judged, e: judged.experiment, titles, all: Vec::new() };
    notes.errors();
    notes.add(Label::Retries, crate::conflicts::notes(judged, titles));
    notes.observations();
    notes.means();
    notes.steps();
    notes.causes();
    notes.soaks();
    notes.untested();
    notes.needs();
    notes.unpaired_method();
    notes.load();
    notes.paired_method();
    notes.environments();
    notes
        .add(Label::Warning, judged.warnings.iter().map(|warning| words::warning(warning, titles)));
    notes.all
}

impl Notes<'_, '_> {
    fn add(&mut self, label: Label, bodies: impl IntoIterator<Item = String>) {
        self.all.extend(bodies.into_iter().map(|body| (label, body)));
    }

    fn cells<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>) -> String {
        list(cells.into_iter().map(|cell| self.titles.title(cell)))
    }

    /// The start of a phrase about a variant, where there are several.
    fn whose(&self, variant: &Variant, joint: &str) -> String {
        if self.e.variants.len() > 2 { format!("{}{joint}", variant.name) } else { String::new() }
    }

    fn errors(&mut self) {
        self.add(Label::Error, self.e.message.clone());
        let failures = self
            .judged
            .totals
            .values()
            .filter_map(|t| Some(((&t.variant.name, t.message.as_ref()?), t.cell)));
        for ((variant, message), cells) in grouped(failures).into_iter().take(MOST_ERRORS) {
            self.add(Label::Error, [format!("{variant} in {}: {message}", self.cells(cells))]);
        }
    }

    fn observations(&mut self) {
        for seen in self.judged.observations.iter().take(MOST_NOTES) {
            let (whose, title) = (self.whose(seen.variant, " in "), self.titles.title(seen.cell));
            self.add(Label::Seen, [format!("{whose}{title}: {}", scope::observation(seen))]);
        }
    }

    fn means(&mut self) {
        for mean in &self.judged.means {
            let (whose, queries) = (self.whose(mean.variant, ": "), mean.queries);
            let noun = if queries == 1 { "query" } else { "queries" };
            let left_out = if mean.left_out > 0 {
                format!("; {} left out", mean.left_out)
            } else {
                String::new()
            };
            self.add(Label::Overall, mean.estimate.map(change).map(|change| {
                format!("{whose}{change}, the geometric mean of {queries} {noun}{left_out}. This is no official TPC result.")
            }));
        }
    }

    /// The largest first.
    fn steps(&mut self) {
        let size = |step: &&Step| step.ratio.ln().abs();
        let mut places = grouped(
            self.judged.steps.iter().map(|step| ((step.series, step.before, step.after), step)),
        );
        places.sort_by(|a, of_a, b, of_b| {
            let [of_a, of_b] = [of_a, of_b].map(|steps| steps.iter().map(size).sum::<f64>());
            (a.0 != Series::Variants).cmp(&(b.0 != Series::Variants)).then(of_b.total_cmp(&of_a))
        });
        for ((series, before, after), mut steps) in places.into_iter().take(MOST_NOTES) {
            steps.sort_by(|a, b| size(b).total_cmp(&size(a)));
            let cells = list(
                steps
                    .iter()
                    .map(|step| format!("{} {}", self.titles.title(step.cell), ratio(step.ratio))),
            );
            match series {
                Series::Variants => {
                    self.add(Label::Step, [format!("{before} to {after}: {cells}")])
                }
                Series::History { variant } => {
                    self.add(Label::History, [format!("{variant}, {before} to {after}: {cells}")])
                }
            }
        }
    }

    fn causes(&mut self) {
        let Judged { explained, plan_changes, .. } = self.judged;
        let names_variants = self.e.real_variants().count() > 2;
        let plans =
            plan_changes.iter().into_group_map_by(|plan| (plan.cell.cell, &plan.variant.name));
        for x in explained.iter().sorted_by_key(|x| (x.cell.cell, &x.variant.name)) {
            let whose =
                if names_variants { format!("{} in ", x.variant.name) } else { String::new() };
            let place = format!("{whose}{}: ", self.titles.title(x.cell));
            self.add(Label::Why, [place.clone() + &words::cause_detail(&x.parts[0])]);
            let place = if explained.len() > 1 { place } else { String::new() };
            self.add(Label::Split, split(x).map(|split| place.clone() + &split));
            let plans = plans.get(&(x.cell.cell, &x.variant.name)).into_iter().flatten().take(3);
            self.add(
                Label::Plan,
                plans.map(|p| {
                    format!("{place}{}: was {}; is now {}", p.statement, p.before, p.after)
                }),
            );
        }
    }

    fn soaks(&mut self) {
        for soak in &self.judged.soaks {
            let label = self.titles.label(soak.cell);
            self.add(
                Label::Memory,
                [format!("{label} on {}: {}", soak.variant.name, leak_words::leak(&soak.leak))],
            );
        }
    }

    fn untested(&mut self) {
        let Self { judged, e, .. } = *self;
        let has_own_reason =
            |c: &&Comparison| c.reason.as_ref().is_some_and(|reason| *reason != Reason::NoRound);
        let explained: HashSet<_> =
            judged.comparisons.iter().filter(has_own_reason).map(|c| c.cell.cell).collect();
        let empty = e.cells_of(Measure::Throughput).filter(|cell| {
            e.status != Status::Failed
                && e.runs_in(cell.cell).is_empty()
                && (cell.skipped.is_some() || !explained.contains(&cell.cell))
        });
        for (why, cells) in grouped(empty.map(|cell| (cell.skipped.as_deref(), cell))) {
            self.add(
                Label::Untested,
                [format!("{}: {}", self.cells(cells), why.unwrap_or(words::NO_ROUND))],
            );
        }
        // A failure has its Error.
        let mut by_reason = BTreeMap::<_, BTreeSet<_>>::new();
        for c in judged.comparisons.iter().filter(has_own_reason) {
            if c.verdict == Verdict::NotTested
                && c.cell.skipped.is_none()
                && !matches!(c.reason, Some(Reason::Failed { .. }))
            {
                by_reason
                    .entry(words::reason(judged, c).unwrap_or_default())
                    .or_default()
                    .insert(self.titles.title(c.cell));
            }
        }
        self.add(
            Label::Untested,
            by_reason.iter().take(MOST_NOTES).map(|(why, cells)| format!("{}: {why}", list(cells))),
        );
    }

    fn needs(&mut self) {
        let Self { judged, e, .. } = *self;
        let open = Vec::from_iter(
            judged.comparisons.iter().filter(|c| c.verdict == Verdict::Inconclusive),
        );
        let need = |c: &&Comparison| {
            let time = c
                .seconds_needed
                .map(|needed| format!("about {} of timed rounds in all", seconds(needed)));
            let otherwise =
                if c.rounds < 2 { "more rounds, so a larger --budget" } else { "another margin" };
            let need = words::reason(judged, c).or(time).unwrap_or(otherwise.into());
            format!("{}{}: {need}", self.whose(c.variant, " in "), self.titles.title(c.cell))
        };
        let needs = match e.unit {
            Unit::Round => open.iter().take(MOST_NOTES).map(need).join("; "),
            unit => format!("more {unit}s, for {}", count(open.len(), "inconclusive comparison")),
        };
        self.add(Label::Needs, (!open.is_empty()).then_some(needs));
        self.add(
            Label::Next,
            judged.next_boot.filter(|_| e.status == Status::Done).map(|next| {
                let name = &next.variant.name;
                format!(
                    "boot {name}, which has had {} of {} boots; then run with --only {name}",
                    next.boots, next.wanted
                )
            }),
        );
    }

    fn unpaired_method(&mut self) {
        let Self { judged, e, .. } = *self;
        if !judged.boots.is_empty() {
            let runs = e.runs.iter().counts_by(|run| &run.variant);
            let each = judged.boots.iter().format_with(", ", |b, show| {
                let runs = count(runs.get(&b.variant.name).copied().unwrap_or(0), "run");
                show(&format_args!("{} {} ({runs})", b.variant.name, b.boots))
            });
            self.add(
                Label::Method,
                [format!("Whole runs, and the boot is the unit of evidence. Boots: {each}.")],
            );
        }
        let each =
            judged.totals.values().map(|totals| totals.runs + totals.failed).minmax().into_option();
        self.add(Label::Method, each.filter(|_| e.unit == Unit::Run).map(|(least, most)| {
            let (all, from) = (count(e.runs.len(), "imported run"), from(least, most));
            format!("{all}, {from}{most} for each variant in a cell. Nothing is known of their machines.")
        }));
    }

    fn load(&mut self) {
        let hosts = self.e.plan["load_hosts"].as_array();
        self.add(
            Label::Load,
            hosts.map(|hosts| format!("from {}", list(hosts.iter().filter_map(text_of)))),
        );
        let writers = self
            .judged
            .all_totals()
            .into_iter()
            .filter(|totals| totals.writing_seconds > Some(0.0));
        for totals in grouped(writers.map(|totals| (totals.cell.cell, totals))).into_values() {
            let mut each = totals.iter().map(|t| {
                let checkpoints = count(t.checkpoints.unwrap_or(0.0) as usize, "checkpoint");
                let every = t
                    .checkpoint_minutes
                    .map_or(String::new(), |every| format!(", one every {} min", number(every)));
                format!(
                    "{} {checkpoints} in {}{every}",
                    t.variant.name,
                    seconds(t.writing_seconds.unwrap_or(0.0))
                )
            });
            if totals.iter().any(|totals| totals.checkpoints > Some(0.0)) {
                self.add(
                    Label::Writes,
                    [format!("{}: {}", self.titles.title(totals[0].cell), each.join("; "))],
                );
            }
        }
        self.add(Label::Writes, machine_words::page_images(self.e, self.titles));
        let sizes =
            self.e.cells.iter().filter_map(|c| {
                Some(format!("{} is scale {}", c.axes.size.as_ref()?, c.axes.scale?))
            });
        self.add(
            Label::Sizes,
            Some(sizes.sorted().dedup().join(", ")).filter(|sizes| !sizes.is_empty()),
        );
    }

    fn paired_method(&mut self) {
        let e = self.e;
        let rounds = |cell: &Cell| {
            e.runs_in(cell.cell).iter().filter(|run| run.is_ok()).unique_by(|run| run.round).count()
        };
        let measured = e.cells.iter().filter(|cell| e.unit == Unit::Round && rounds(cell) > 0);
        let ways = grouped(
            measured.map(|c| ((c.schedule, &c.schedule_reason, c.slice_ms.map(f64::to_bits)), c)),
        );
        let range = |counts: Vec<usize>, noun| {
            counts
                .into_iter()
                .minmax()
                .into_option()
                .map(|(least, most)| from(least, most) + &count(most, noun))
        };
        for cells in ways.values() {
            let Cell { schedule, schedule_reason, slice_ms, .. } = cells[0];
            let is_sliced = *schedule == Some(Schedule::Sliced);
            let noun = if self.judged.comparisons.is_empty() { "round" } else { "paired round" };
            let cores =
                range(cells.iter().filter_map(|cell| Some(cell.cores? as usize)).collect(), "core");
            let parts = [
                (ways.len() > 1).then(|| self.cells(cells.iter().copied()) + ": "),
                range(cells.iter().map(|cell| rounds(cell)).collect(), noun),
                if is_sliced {
                    slice_ms.map(|ms| format!(" in {ms} ms slices"))
                } else {
                    Some(" of whole runs".into())
                },
                cores.map(|n| format!(" on {n}{}", machine_words::cpus(cells).unwrap_or_default())),
                schedule_reason.as_ref().map(|reason| format!(" ({reason})")),
                Some(
                    if is_sliced {
                        ". Sliced tps is for comparing; it is not capacity."
                    } else {
                        "."
                    }
                    .into(),
                ),
            ];
            self.add(Label::Method, [parts.into_iter().flatten().collect()]);
        }
    }

    fn environments(&mut self) {
        let Self { judged, e, .. } = *self;
        let has_one_version =
            judged.differences.iter().all(|difference| difference.name != "version");
        let version = judged
            .baseline
            .fact("version")
            .filter(|version| has_one_version && !version.is_empty());
        self.add(Label::Server, version.map(|version| format!("PostgreSQL {version}")));

        let mut differences = Vec::from_iter(
            judged.differences.iter().filter_map(|d| difference(d, judged.baseline)),
        );
        let seen = e
            .variants
            .iter()
            .filter(|variant| e.unit == Unit::Round || !variant.environment.is_empty());
        if differences.is_empty() && seen.count() > 1 {
            differences.push("nothing that could be seen".into());
        }
        self.add(Label::Differs, differences);

        let unseen = |v: &Variant| {
            v.environment.iter().filter(|fact| fact.1.is_null()).map(|fact| fact.0).join(", ")
        };
        let unseen = grouped(
            e.variants.iter().map(|v| (unseen(v), &v.name)).filter(|(facts, _)| !facts.is_empty()),
        );
        self.add(
            Label::Unseen,
            unseen.iter().map(|(facts, names)| format!("of {}: {facts}", list(names))),
        );
    }
}

fn split(explained: &Explained) -> Option<String> {
    let parts = explained
        .parts
        .iter()
        .filter_map(|part| Some((part, part.share.filter(|share| share.abs() < 1e6)?)));
    let total = parts.clone().map(|(part, _)| part.change_us).reduce(|sum, us| sum + us)?;
    let cancels = parts.clone().any(|(_, share)| share < -0.5);
    let shown = parts
        .filter(|(part, share)| share.abs() >= 0.05 || part.spent == Spent::Remainder)
        .sorted_by_key(|(part, _)| part.spent == Spent::Remainder)
        .map(|(part, share)| {
            format!(
                "{} {}%",
                words::cause(part).replace('_', " "),
                (100.0 * share).round_ties_even() as i64
            )
        });
    Some(format!(
        "{}{} a transaction: {}{}",
        if total > 0.0 { "+" } else { "" },
        microseconds(total),
        shown.format(", "),
        if cancels { ". Large parts cancel, so noise may have made them." } else { "" }
    ))
}

fn difference(difference: &Difference, baseline: &Variant) -> Option<String> {
    let known = Vec::from_iter(difference.values.iter().filter_map(|(_, value)| value.as_deref()));
    let is_short = known.iter().all(|value| value.chars().count() <= 40);
    // Of long values, only the parts that not all have.
    let own = |value: &str| {
        let parts = value.split(if value.contains("; ") { "; " } else { " " });
        if is_short {
            value.into()
        } else {
            parts.filter(|part| known.iter().any(|other| !other.contains(part))).join(" ")
        }
    };
    let values = difference.values.iter().filter(|(variant, _)| !variant.is_control);
    let shown = Vec::from_iter(
        values.sorted_by_key(|(variant, _)| variant.name != baseline.name).map(|(_, value)| {
            value
                .as_deref()
                .map(own)
                .map_or("unknown".into(), |own| if own.is_empty() { "none".into() } else { own })
        }),
    );
    let is_long = shown.iter().map(|value| value.chars().count()).sum::<usize>() > 400;
    let shown = if is_long { "see --format json".into() } else { shown.join(" vs ") };
    (!known.iter().all_equal()).then(|| format!("{}: {shown}", difference.name))
}
