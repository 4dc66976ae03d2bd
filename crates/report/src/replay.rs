//! The parts of a report on a replayed log.

use std::collections::HashMap;

use benchprobe_model::judged::{Comparison, Judged, Reason};
use benchprobe_model::replay::Unchecked;
use benchprobe_model::replayed::{Replayed, StatementComparison};
use benchprobe_model::verdict::Answers;
use itertools::Itertools;

use crate::changes::interval_heading;
use crate::kind::{self, Kind};
use crate::note::{Label, Note};
use crate::numbers::{change, count, is_factor, list, whole};
use crate::table::{COLUMNS, Entry, Room, Row, Table, cut, width};
use crate::titles::statement;
use crate::{plans, words};

/// The room for a statement where a report is wide.
const WIDE_TEXT: usize = 120;
/// So many rows of a narrow table get their statement's longer text and their plans.
const MOST_DETAILED: usize = 5;
const MOST_PLANS: usize = 20;
const MOST_LISTED: usize = 1000;

type Weighed<'j, 'e> = (&'j StatementComparison<'e>, &'j Comparison<'e>);

fn weighed<'j, 'e>(judged: &'j Judged<'e>, of: &'j Replayed<'e>) -> Vec<Weighed<'j, 'e>> {
    let all = of.statements.iter().map(|s| (s, &judged.comparisons[s.comparison]));
    // Of those that are slower or undecided, the time that is lost ranks them already.
    let weight = |(s, c): &Weighed| match Kind::of(c) {
        Kind::Slower | Kind::Undecided => s.time_lost,
        Kind::Faster => -s.time_lost,
        _ => s.share,
    };
    let kind = |(s, c): &Weighed| (Kind::of(c), Kind::of(c) == Kind::Cleared && !has_new_plan(s));
    all.sorted_by(|a, b| kind(a).cmp(&kind(b)).then(weight(b).total_cmp(&weight(a)))).collect()
}

fn has_new_plan(s: &StatementComparison) -> bool {
    s.plan_changed == Some(true)
}

fn counted<'j, 'e>(judged: &'j Judged<'e>) -> impl Iterator<Item = &'j Replayed<'e>> {
    let is_alone = judged.others().all(|variant| variant.is_control);
    judged.replayed.iter().filter(move |replayed| is_alone || !replayed.variant.is_control)
}

fn share(share: f64) -> String {
    match 100.0 * share {
        ..0.05 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

fn plan(judged: &Judged, c: &Comparison, most: usize) -> Vec<String> {
    let mut changes = judged.plan_changes.iter();
    let found = changes.find(|p| p.cell.cell == c.cell.cell && p.variant.name == c.variant.name);
    found.map_or(Vec::new(), |p| plans::difference(p.before, p.after, most))
}

/// What a narrow table has under a statement.
fn details(judged: &Judged, c: &Comparison, shown: usize) -> Vec<String> {
    const ROOM: usize = COLUMNS - "  label  ".len();
    let wrapped =
        |text: &str| Vec::from_iter(textwrap::wrap(text, ROOM).iter().map(|l| l.to_string()));
    let text = &c.cell.axes.workload;
    let is_whole = statement(text, shown) == statement(text, 2 * ROOM - 10);
    let problem = match &c.reason {
        Some(Reason::StatementFails { sqlstate, message, .. }) => {
            ("error", wrapped(&cut(&format!("{message} ({sqlstate})"), 3 * ROOM)))
        }
        _ if Kind::of(c) == Kind::Slower && c.has_other_answer => ("rows", vec!["differ".into()]),
        _ => ("", Vec::new()),
    };
    let parts = [
        ("text", if is_whole { Vec::new() } else { wrapped(&statement(text, 2 * ROOM - 10)) }),
        problem,
        ("plan", plan(judged, c, 12)),
    ];
    Vec::from_iter(parts.into_iter().flat_map(|(label, lines)| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels.zip(lines).map(|(label, line)| format!("{label:7}{}", cut(&line, ROOM)))
    }))
}

fn row(name: String, part: f64, figures: Option<String>, verdict: Entry) -> Row {
    let mut row = Row::from([Some(name), Some(share(part)), Some(figures.unwrap_or_default())]);
    row.entries.push(verdict);
    row
}

fn table_of(judged: &Judged, replayed: &Replayed, room: Room, text_room: usize) -> Table {
    let (all, mut rows, mut detailed) = (weighed(judged, replayed), Vec::new(), 0);
    for alike in all.chunk_by(|a, b| Kind::of(a.1) == Kind::of(b.1)) {
        let kind = Kind::of(alike[0].1);
        let most = match kind {
            Kind::Slower => 10,
            Kind::Fails | Kind::Differs => 5,
            Kind::Faster | Kind::Undecided => 3,
            Kind::NotTested => 0,
            Kind::Cleared => alike.iter().filter(|(s, _)| has_new_plan(s)).count().min(3),
        } * if room == Room::Wide { 3 } else { 1 };
        let (shown, rest) =
            alike.split_at(if alike.len() <= most + 1 { alike.len() } else { most });
        for (s, c) in shown {
            let text = statement(&c.cell.axes.workload, text_room);
            let reads_alike = |w: &&Weighed| statement(&w.1.cell.axes.workload, text_room) == text;
            let is_ambiguous = all.iter().filter(reads_alike).nth(1).is_some();
            let mut row = row(text, s.share, kind::figures(c), kind::verdict(c));
            if room == Room::Wide && kind == Kind::Slower && c.has_other_answer {
                row.entries[3].text += ", DIFFERS";
            }
            let is_finding = kind < Kind::Faster || has_new_plan(s) || is_ambiguous;
            // An error is always given.
            if room == Room::Narrow
                && is_finding
                && (detailed < MOST_DETAILED || kind == Kind::Fails)
            {
                (row.below, detailed) = (details(judged, c, text_room), detailed + 1);
            }
            rows.push(row);
        }
        if !rest.is_empty() {
            let name =
                format!("{} {}", rest.len(), if rows.is_empty() { "statements" } else { "more" });
            let figures = kind::together(judged, &Vec::from_iter(rest.iter().map(|w| w.1)));
            rows.push(row(name, rest.iter().map(|w| w.0.share).sum(), figures, kind.entry()));
        }
    }
    let title = (counted(judged).count() > 1)
        .then(|| format!("{} vs {}", replayed.variant.name, judged.baseline.name));
    let header = ["statement", "share", &interval_heading(judged), "verdict"];
    Table::new(&header, "lrll", rows).titled(title)
}

/// For each variant, its findings, and a line for each kind of the rest.
pub fn summary(judged: &Judged, room: Room) -> Vec<Table> {
    Vec::from_iter(counted(judged).map(|replayed| {
        let wide = table_of(judged, replayed, room, WIDE_TEXT);
        let texts = wide.rows.iter().map(|row| width(&row.entries[0].text));
        let others = wide.width() - texts.fold(width(&wide.header[0]), usize::max);
        match room {
            Room::Wide => wide,
            Room::Narrow => {
                table_of(judged, replayed, room, COLUMNS.saturating_sub(others).max(14))
            }
        }
    }))
}

pub fn every_statement(judged: &Judged) -> Vec<Table> {
    let table = |replayed| {
        let all = weighed(judged, replayed);
        let rows = all.iter().take(MOST_LISTED).map(|(s, c)| {
            let text = statement(&c.cell.axes.workload, WIDE_TEXT / 2);
            let mut row = row(text, s.share, kind::figures(c), kind::verdict(c));
            let plan =
                s.plan_changed.map(|changed| if changed { "changed" } else { "same" }.into());
            let more =
                [Some(c.result.to_string()), plan, Some(whole(s.statement.executions as f64))];
            row.entries.extend(more.map(Entry::from));
            row
        });
        let interval = interval_heading(judged);
        let header = ["statement", "share", &interval, "verdict", "rows", "plan", "executions"];
        let (name, base) = (&replayed.variant.name, &judged.baseline.name);
        let title = match all.len() {
            ..=MOST_LISTED => format!("Every statement, {name} vs {base}"),
            n => format!("The first {MOST_LISTED} of {n} statements, {name} vs {base}"),
        };
        Table::new(&header, "lrllllr", rows).titled(title)
    };
    counted(judged).map(table).collect()
}

/// What is said of the log as a whole, under its tables.
pub fn whole_mix(judged: &Judged) -> Option<String> {
    let replay = judged.experiment.replay.as_ref()?;
    let is_alone = counted(judged).count() == 1;
    let mixes = counted(judged).filter_map(|replayed| {
        let whose = if is_alone { String::new() } else { format!("{} ", replayed.variant.name) };
        let without = match replayed.statements.len() - replayed.in_mix {
            0 => String::new(),
            n => format!(" without {}", count(n, "statement")),
        };
        let estimate = replayed.whole_mix?;
        let unit = if is_factor(estimate.ratio) { "" } else { " in speed" };
        Some(format!("{whose}{}{unit}{without}", change(estimate)))
    });
    // Rounded down, so that 100% means all.
    let permille = 1000 * u128::from(replay.replayed()) / u128::from(replay.executions.max(1));
    let part =
        if permille == 1000 { "100".into() } else { format!("{:.1}", permille as f64 / 10.0) };
    Some(mixes.chain([format!("{part}% of the log's executions were replayed")]).join("; "))
}

fn unchecked(why: Option<Unchecked>) -> &'static str {
    match why {
        Some(Unchecked::Varies) => "varying from run to run",
        Some(Unchecked::Volatile) => "using the clock, chance or a sequence",
        Some(Unchecked::Unordered) => "with rows that are up to the plan",
        Some(Unchecked::AfterDifference) => "coming after a difference",
        Some(Unchecked::TooSlow) => "too slow",
        None => "without an answer",
    }
}

pub fn notes(judged: &Judged, room: Room) -> Vec<Note> {
    let Some(replay) = &judged.experiment.replay else { return Vec::new() };
    let all = Vec::from_iter(counted(judged).flat_map(|replayed| weighed(judged, replayed)));
    let has_variants = counted(judged).count() > 1;
    let name = |c: &Comparison| {
        let whose = if has_variants { format!("{}: ", c.variant.name) } else { String::new() };
        whose + &statement(&c.cell.axes.workload, 4 * WIDE_TEXT)
    };
    let mut notes = Vec::new();
    let new_plans = all.iter().filter(|(s, _)| has_new_plan(s));
    if room == Room::Wide {
        let failing = all.iter().filter(|(_, c)| Kind::of(c) == Kind::Fails).take(MOST_PLANS);
        notes.extend(failing.filter_map(|(_, c)| {
            Some(Note::new(Label::Error, format!("{}: {}", name(c), words::reason(judged, c)?)))
        }));
        notes.extend(
            new_plans.clone().take(MOST_PLANS).map(|(_, c)| Note {
                block: plan(judged, c, 40),
                ..Note::new(Label::Plan, name(c))
            }),
        );
    }
    let mut add = |label, body: String| notes.push(Note::new(label, body));
    match new_plans.count() {
        0 => {}
        n => add(
            Label::Plan,
            format!(
                "changed in {}; - marks {}'s steps, and + the new ones",
                count(n, "statement"),
                judged.baseline.name
            ),
        ),
    }
    let open = all.iter().filter(|(_, c)| c.result == Answers::Unchecked);
    let mut why = HashMap::<_, usize>::new();
    open.unique_by(|(s, _)| s.statement.cell)
        .for_each(|(s, _)| *why.entry(s.statement.unchecked).or_default() += 1);
    if !why.is_empty() {
        let each = why.iter().sorted_by_key(|(why, n)| (std::cmp::Reverse(**n), **why));
        let each = list(each.map(|(&why, n)| format!("{n} {}", unchecked(why))));
        add(
            Label::Rows,
            format!("not compared in {}: {each}", count(why.values().sum(), "statement")),
        );
    }
    let left_out = replay.left_out.iter().filter(|left| left.executions > 0);
    let mut each = left_out
        .sorted_by_key(|left| std::cmp::Reverse(left.executions))
        .map(|left| format!("{} {}", whole(left.executions as f64), left.message));
    if replay.replayed() < replay.executions {
        add(
            Label::Omitted,
            format!("of {} executions: {}", whole(replay.executions as f64), each.join("; ")),
        );
    }
    notes
}
