//! The labelled paragraphs under a report's tables.

use std::collections::{HashMap, HashSet};

use benchprobe_model::cause::{Explained, Spent};
use benchprobe_model::experiment::{Cell, CellId, Experiment, Measure, Status, Variant};
use benchprobe_model::judged::{Comparison, Judged, Reason, Series, Step};
use benchprobe_model::verdict::Verdict;
use itertools::Itertools;

use crate::note::{Label, Note, grouped};
use crate::numbers::{change, list, microseconds, ratio};
use crate::table::{Room, one_line};
use crate::titles::Titles;
use crate::{
    bisection, changes, circumstances, conflicts, functions, kind, leak_words, plans, replay,
    scope, sweep, words,
};

/// Of one kind, where there can be many.
const MOST_NOTES: usize = 12;
const MOST_IF_BRIEF: usize = 3;
const MOST_ERRORS: usize = 10;

struct Notes<'j, 'e> {
    judged: &'j Judged<'e>,
    e: &'e Experiment,
    titles: &'j Titles,
    room: Room,
    /// The report has many cells and must fit a screen.
    is_brief: bool,
    all: Vec<Note>,
}

pub fn all(judged: &Judged, titles: &Titles, room: Room) -> Vec<Note> {
    let is_brief = room == Room::Narrow && changes::is_folded(judged);
    let mut notes = Notes { judged, e: judged.experiment, titles, room, is_brief, all: Vec::new() };
    notes.errors();
    if let Some(all) = &judged.bisection {
        let parts = [
            bisection::findings(all),
            functions::notes(judged, titles, room),
            bisection::limits(all),
        ];
        notes.all.extend(parts.into_iter().flatten());
        notes.add(Label::Warning, bisection::warnings(all).map(|(_, message)| message.into()));
        return notes.all;
    }
    notes.add(Label::Retries, conflicts::notes(judged, titles).into_iter().take(notes.most()));
    notes.add(Label::Clients, sweep::sentences(judged, titles).into_iter().take(notes.most()));
    notes.observations();
    notes.means();
    notes.steps();
    notes.causes();
    notes.all.extend(functions::notes(judged, titles, room));
    notes.plans();
    notes.all.extend(replay::notes(judged, room));
    notes.soaks();
    notes.untested();
    notes.all.extend(circumstances::notes(judged, titles, is_brief));
    notes.add(Label::Warning, judged.warnings.iter().map(|w| words::warning(w, titles, room)));
    notes.all
}

impl Notes<'_, '_> {
    fn add(&mut self, label: Label, bodies: impl IntoIterator<Item = String>) {
        self.all.extend(bodies.into_iter().map(|body| Note::new(label, body)));
    }

    fn most(&self) -> usize {
        if self.is_brief { MOST_IF_BRIEF } else { MOST_NOTES }
    }

    fn cells<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>) -> String {
        self.titles.list(cells, self.room)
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
        for seen in self.judged.observations.iter().take(self.most()) {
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

    fn place(&self, cell: &Cell, variant: &Variant) -> String {
        let has_variants = self.e.real_variants().count() > 2;
        let whose = if has_variants { format!("{} in ", variant.name) } else { String::new() };
        format!("{whose}{}: ", self.titles.title(cell))
    }

    /// The changes that the table shows first are explained first.
    fn ranks(&self) -> HashMap<(CellId, String), usize> {
        let ranked = kind::grouped(self.judged).into_iter().flat_map(|group| group.1);
        ranked.map(|c| (c.cell.cell, c.variant.name.clone())).zip(0..).collect()
    }

    fn causes(&mut self) {
        let (explained, ranks) = (&self.judged.explained, self.ranks());
        let ranked =
            explained.iter().sorted_by_key(|x| ranks.get(&(x.cell.cell, x.variant.name.clone())));
        let (known, unknown): (Vec<_>, Vec<_>) =
            ranked.partition(|x| x.parts[0].spent != Spent::Remainder);
        let is_terse = self.is_brief || self.room == Room::Narrow && explained.len() > 4;
        for x in known.into_iter().take(if is_terse { MOST_IF_BRIEF } else { usize::MAX }) {
            let (place, why) = (self.place(x.cell, x.variant), words::cause_detail(&x.parts[0]));
            let cancels = x.parts.iter().any(|part| part.share.is_some_and(|share| share < -0.5));
            let doubt = if cancels {
                ". Other times moved the opposite way, so this may be noise."
            } else {
                ""
            };
            self.add(Label::Why, [format!("{place}{why}{doubt}")]);
            let place = if explained.len() > 1 { place } else { String::new() };
            self.add(Label::Split, split(x).filter(|_| !is_terse).map(|split| place + &split));
        }
        if let Some(first) = unknown.first() {
            let cells = self.cells(unknown.iter().map(|x| x.cell));
            self.add(Label::Why, [format!("{cells}: {}", words::cause_detail(&first.parts[0]))]);
        }
    }

    /// A replay has its own.
    fn plans(&mut self) {
        let (changes, ranks) = (&self.judged.plan_changes, self.ranks());
        let ranked = changes.iter().filter(|p| self.e.replay.is_none() && !p.variant.is_control);
        let ranked = ranked.sorted_by_key(|p| ranks.get(&(p.cell.cell, p.variant.name.clone())));
        let (most, lines) = match self.room {
            Room::Narrow => (if self.is_brief { 1 } else { MOST_IF_BRIEF }, 16),
            Room::Wide => (MOST_NOTES, 60),
        };
        let distinct = ranked.unique_by(|p| (&p.variant.name, p.statement, p.before, p.after));
        for p in distinct.take(most) {
            let (place, base) = (self.place(p.cell, p.variant), &self.judged.baseline.name);
            let place = if self.judged.counted().count() > 1 { place } else { String::new() };
            let body = format!("{place}{} (- {base}, + {})", p.statement, p.variant.name);
            let block = plans::difference(p.before, p.after, lines);
            self.all.push(Note { label: Label::Plan, body, block });
        }
    }

    fn soaks(&mut self) {
        for soak in &self.judged.soaks {
            let label = self.titles.label(soak.cell);
            self.add(
                Label::Memory,
                [format!("{label} on {}: {}", soak.variant.name, leak_words::leak(&soak.leak))],
            );
            let lines = if self.room == Room::Narrow { 8 } else { usize::MAX };
            self.all.extend(soak.leak.stack.map(|stack| Note {
                block: stack.functions.iter().take(lines).map(|name| one_line(name)).collect(),
                ..Note::new(Label::Stack, leak_words::stack(stack))
            }));
        }
    }

    fn untested(&mut self) {
        let Self { judged, e, .. } = *self;
        let has_own_reason =
            |c: &&Comparison| c.reason.as_ref().is_some_and(|reason| *reason != Reason::NoRound);
        let explained: HashSet<_> =
            judged.comparisons.iter().filter(has_own_reason).map(|c| c.cell.cell).collect();
        let unmeasured = judged.comparisons.iter().filter(|c| c.reason == Some(Reason::NoRound));
        let unmeasured: HashSet<_> = unmeasured.map(|c| c.cell.cell).collect();
        let empty = e.cells_of(Measure::Throughput).filter(|cell| {
            let is_unexplained = cell.skipped.is_some() || !explained.contains(&cell.cell);
            let is_empty = e.runs_in(cell.cell).is_empty() && is_unexplained;
            e.status != Status::Failed && (is_empty || unmeasured.contains(&cell.cell))
        });
        for (why, cells) in grouped(empty.map(|cell| (cell.skipped.as_deref(), cell))) {
            self.add(
                Label::Untested,
                [format!("{}: {}", self.cells(cells), why.unwrap_or(words::no_round(e)))],
            );
        }
        // A failure has its Error, and a replay's table has what fails or differs.
        let is_told = |c: &Comparison| {
            matches!(c.reason, Some(Reason::Failed { .. }))
                || (e.replay.is_some() && c.has_other_answer)
        };
        for (verdict, label) in
            [(Verdict::NotTested, Label::Untested), (Verdict::Inconclusive, Label::Unsure)]
        {
            let all = judged.comparisons.iter().filter(has_own_reason);
            let all =
                all.filter(|c| c.verdict == verdict && c.cell.skipped.is_none() && !is_told(c));
            let by_reason = grouped(all.filter_map(|c| Some((words::reason(judged, c)?, c.cell))));
            for (why, cells) in by_reason.into_iter().take(MOST_NOTES) {
                self.add(label, [format!("{}: {why}", self.cells(cells))]);
            }
        }
    }
}

/// Only where several parts matter, and none works against the others.
fn split(explained: &Explained) -> Option<String> {
    const SMALL: f64 = 0.1;
    let parts = explained.parts.iter().filter_map(|part| Some((part, part.share?)));
    let total: f64 = parts.clone().map(|(part, _)| part.change_us).sum();
    let large = parts.clone().filter(|(_, share)| *share >= SMALL);
    let is_plain =
        large.clone().count() > 1 && parts.clone().all(|(_, s)| (-SMALL..1.0).contains(&s));
    let shown = large
        .sorted_by_key(|(part, _)| part.spent == Spent::Remainder)
        .map(|(part, share)| format!("{:.0}% is {}", 100.0 * share, words::spent_on(part)));
    let (size, way) = (microseconds(total.abs()), if total > 0.0 { "longer" } else { "less" });
    is_plain.then(|| format!("a transaction takes {size} {way}. Of that, {}.", shown.format(", ")))
}
