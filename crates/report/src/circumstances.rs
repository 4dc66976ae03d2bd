//! The notes on how an experiment was run, and on what.

use benchprobe_model::experiment::{Cell, Experiment, Schedule, Status, Unit, Variant, text_of};
use benchprobe_model::judged::{Difference, Judged};
use benchprobe_model::record::Resting;
use itertools::Itertools;

use crate::machine_words;
use crate::note::{Label, Note, grouped};
use crate::numbers::{count, from, list, number, seconds};
use crate::table::Room;
use crate::titles::Titles;

struct Circumstances<'j, 'e> {
    judged: &'j Judged<'e>,
    e: &'e Experiment,
    titles: &'j Titles,
    is_brief: bool,
    all: Vec<Note>,
}

/// A report that `is_brief` has many cells and must fit a screen.
pub fn notes(judged: &Judged, titles: &Titles, is_brief: bool) -> Vec<Note> {
    let mut notes =
        Circumstances { judged, e: judged.experiment, titles, is_brief, all: Vec::new() };
    notes.next_boot();
    notes.unpaired_method();
    notes.load();
    notes.paired_method();
    notes.environments();
    notes.all
}

impl Circumstances<'_, '_> {
    fn add(&mut self, label: Label, bodies: impl IntoIterator<Item = String>) {
        self.all.extend(bodies.into_iter().map(|body| Note::new(label, body)));
    }

    fn next_boot(&mut self) {
        let Self { judged, e, .. } = *self;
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
            if !self.is_brief && totals.iter().any(|totals| totals.checkpoints > Some(0.0)) {
                self.add(
                    Label::Writes,
                    [format!("{}: {}", self.titles.title(totals[0].cell), each.join("; "))],
                );
            }
        }
        self.add(
            Label::Writes,
            machine_words::page_images(self.e, self.titles).filter(|_| !self.is_brief),
        );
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
        let resting = |cell: &Cell| cell.method.as_ref().map_or(Resting::Frozen, |m| m.resting);
        let ways =
            grouped(measured.map(|c| ((c.schedule, &c.schedule_reason, resting(c) as u8), c)));
        let room = if self.is_brief { Room::Narrow } else { Room::Wide };
        let range = |counts: Vec<usize>, noun| {
            counts
                .into_iter()
                .minmax()
                .into_option()
                .map(|(least, most)| from(least, most) + &count(most, noun))
        };
        for cells in ways.values() {
            let Cell { schedule, schedule_reason, .. } = cells[0];
            let slice_ms = cells.iter().filter_map(|cell| cell.slice_ms).minmax().into_option();
            let is_sliced = *schedule == Some(Schedule::Sliced);
            let noun = if self.judged.comparisons.is_empty() { "round" } else { "paired round" };
            let cores =
                range(cells.iter().filter_map(|cell| Some(cell.cores? as usize)).collect(), "core");
            let parts = [
                (ways.len() > 1).then(|| self.titles.list(cells.iter().copied(), room) + ": "),
                range(cells.iter().map(|cell| rounds(cell)).collect(), noun),
                Some(match (is_sliced, slice_ms) {
                    _ if e.replay.is_some() => " of the same values".into(),
                    (true, Some((least, most))) => {
                        let [least, most] = [least, most].map(|ms| (ms * 10.0).round() / 10.0);
                        format!(" in turns of {}{most} ms", from(least, most))
                    }
                    (true, None) => " in short turns".into(),
                    (false, _) => " of whole runs".into(),
                }),
                cores.map(|n| format!(" on {n}{}", machine_words::cpus(cells).unwrap_or_default())),
                schedule_reason.as_ref().map(|reason| format!(" ({reason})")),
                (is_sliced && e.replay.is_none()).then(|| between_turns(resting(cells[0])).into()),
                Some(".".into()),
                e.layouts().map(|n| {
                    format!(
                        " Each round ran the next of {n} link orders, and each order counts once."
                    )
                }),
                (is_sliced && e.replay.is_none() && !self.is_brief)
                    .then(|| " Use the tps to compare, not to size a server.".into()),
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
            judged.differences.iter().filter_map(|d| difference(d, judged.baseline, self.is_brief)),
        );
        let seen = e
            .variants
            .iter()
            .filter(|variant| e.unit == Unit::Round || !variant.environment.is_empty());
        if differences.is_empty() && seen.count() > 1 {
            differences.push("nothing that could be seen".into());
        }
        if self.is_brief && !differences.is_empty() {
            differences = vec![differences.join("; ")];
        }
        self.add(Label::Differs, differences);

        // What is unknown of one server is the same for all that run on it.
        let is_one_server = ["dsn", "pg"].iter().all(|key| {
            let variants = e.plan["variant"].as_array().into_iter().flatten();
            variants.map(|variant| &variant[key]).all_equal()
        });
        if is_one_server && e.unit == Unit::Round && e.plan["variant"].is_array() {
            return;
        }
        let unseen = |v: &Variant| {
            v.environment.iter().filter(|fact| fact.1.is_null()).map(|fact| fact.0).join(", ")
        };
        let unseen = grouped(
            e.variants.iter().map(|v| (unseen(v), &v.name)).filter(|(facts, _)| !facts.is_empty()),
        );
        self.add(
            Label::Unknown,
            unseen.iter().map(|(facts, names)| {
                format!("these may differ too, but cannot be read on {}: {facts}", list(names))
            }),
        );
    }
}

fn between_turns(resting: Resting) -> &'static str {
    match resting {
        Resting::Frozen => "; waiting servers were frozen",
        Resting::Paused => "; waiting clients were paused, and their servers ran on",
        Resting::Gated => {
            "; waiting clients were paused between transactions, and their servers ran on"
        }
    }
}

fn difference(difference: &Difference, baseline: &Variant, is_brief: bool) -> Option<String> {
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
    let is_long = shown.iter().map(|value| value.chars().count()).sum::<usize>()
        > if is_brief && !is_short { 80 } else { 400 };
    let shown = if is_long { "see --format json".into() } else { shown.join(" vs ") };
    (!known.iter().all_equal()).then(|| format!("{}: {shown}", difference.name))
}
