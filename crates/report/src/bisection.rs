//! The parts of a bisection's report.

use benchprobe_model::bisection::{Bisection, Located, Purpose, Step, StepFigures};
use benchprobe_model::judged::Estimate;
use benchprobe_model::verdict::Verdict;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::note::{Label, Note};
use crate::numbers::{amount, bytes, change, count, list, percent, seconds};
use crate::table::{COLUMNS, Entry, Room, Row, Table};

pub fn ends<'b>(b: &'b Bisection, step: &Step) -> [&'b str; 2] {
    [step.question.before, step.question.after].map(|place| b.series.label(place))
}

pub fn figures(step: &Step) -> Option<String> {
    let StepFigures { ratio, low, high, leaked_bytes, by_clock, .. } = step.figures;
    let per = if by_clock { "s" } else { "iteration" };
    let leaked =
        leaked_bytes.map(|both| format!("{}/{per}", both.map(|b| bytes(b.max(0.0))).join(" to ")));
    let ratio = ratio.filter(|_| step.verdict != Verdict::NotTested);
    leaked.or(ratio.map(|ratio| change(Estimate { ratio, bounds: low.zip(high) })))
}

pub fn word(b: &Bisection, step: &Step) -> String {
    match (b.series.is_about_leaks, step.verdict) {
        (true, Verdict::Slower) => "leaks_more".into(),
        (true, Verdict::Faster) => "leaks_less".into(),
        (true, Verdict::Equivalent) => "same".into(),
        (_, verdict) => verdict.to_string(),
    }
}

pub fn headline(b: &Bisection, margin: f64) -> String {
    let said = |&(located, step): &(Located, &Step)| {
        let [before, after] = ends(b, step);
        let does = match (step.figures.ratio, step.verdict) {
            (Some(ratio), _) => format!("is {}", amount(ratio)),
            (None, Verdict::Slower) => "leaks more".into(),
            (None, _) => "leaks less".into(),
        };
        match located {
            Located::Found => format!("{after} {does} than its neighbour {before}"),
            Located::Range => format!(
                "{after} {does} than {before}, and any of {} may be the cause",
                count(step.question.after.saturating_sub(step.question.before), "candidate")
            ),
            Located::None if b.series.is_about_leaks => {
                format!("no change in leaks from {before} to {after}")
            }
            Located::None => format!("no change over {} from {before} to {after}", percent(margin)),
        }
    };
    let last = b.series.candidates.len().saturating_sub(1);
    let whole = format!("{} vs {}", b.series.label(last), b.series.label(0));
    let open = (!b.open.is_empty()).then(|| format!("{} undecided", count(b.open.len(), "span")));
    match (&b.changes[..], b.steps.first()) {
        ([], None) => format!("{whole}: not measured yet"),
        ([], Some(step)) if step.verdict.is_change() => {
            format!("{whole}: new rounds did not confirm the change")
        }
        ([], Some(step)) => format!("{whole}: {}", step.verdict.to_string().replace('_', " ")),
        ([only], _) => [said(only)].into_iter().chain(open).join("; "),
        (all, _) => {
            let each = all.iter().take(3).map(said).chain(open);
            format!("{}: {}", count(all.len(), "change"), each.format("; "))
        }
    }
}

/// The changes, and then every step.
pub fn tables(b: &Bisection, room: Room) -> [Option<Table>; 2] {
    // The values of one setting need its name only once.
    let names = b.series.candidates.iter().map(|c| Some(c.name.split_once('=')?.0));
    let setting = names.into_iter().all_equal_value().ok().flatten();
    let row = |step: &Step, verdict: String, last: String| {
        let [before, after] = ends(b, step).map(|name| {
            Some(setting.and(name.split_once('=')).map_or(name, |parts| parts.1).to_owned())
        });
        let mut row = Row::from([before, after, figures(step), None, Some(last)]);
        let colour = Some(step.verdict).filter(|_| step.question.purpose != Purpose::Narrow);
        row.entries[3] = Entry { text: verdict, verdict: colour };
        row
    };
    let changes = b.changes.iter().map(|(located, step)| {
        let word = word(b, step);
        row(
            step,
            if step.verdict.is_change() { word.to_uppercase() } else { word },
            located.to_string(),
        )
    });
    let steps = b.steps.iter().map(|step| {
        let verdict = match step.question.purpose {
            _ if b.skipped.iter().any(|skip| skip.question == step.question) => "skipped".into(),
            Purpose::Narrow => "-".into(),
            _ => word(b, step),
        };
        row(step, verdict, step.question.purpose.to_string())
    });
    let heading = if b.series.is_about_leaks { "growth" } else { "change [CI]" };
    let all = [
        Table::new(&["before", "after", heading, "verdict", "status"], "lllll", changes)
            .titled(setting.map(|name| format!("Values of {name}"))),
        Table::new(&["before", "after", heading, "verdict", "step"], "lllll", steps)
            .titled("The steps, in order".to_owned()),
    ];
    let fitted = |table: Table| match room == Room::Narrow && table.width() > COLUMNS {
        true => table.lifting(2),
        false => table,
    };
    all.map(|table| (!table.rows.is_empty()).then(|| fitted(table)))
}

/// What was found, which goes before the profiles.
pub fn findings(b: &Bisection) -> Vec<Note> {
    let mut notes = Vec::new();
    for &(located, step) in b.changes.iter().filter(|change| change.0 != Located::None) {
        let ([before, after], question) = (ends(b, step), step.question);
        let suspects =
            b.series.candidates.iter().enumerate().take(question.after.saturating_add(1));
        let suspects = suspects.skip(question.before.saturating_add(1));
        if located == Located::Found || suspects.len() <= 4 {
            notes.extend(suspects.filter_map(|(place, candidate)| {
                let body = format!("{} {}", b.series.label(place), candidate.subject.as_ref()?);
                Some(Note::new(Label::Commit, body))
            }));
        }
        notes.extend(
            step.detail
                .iter()
                .map(|why| Note::new(Label::Why, format!("{before} to {after}: {why}"))),
        );
    }
    notes
}

/// What limits it, and how it was done.
pub fn limits(b: &Bisection) -> Vec<Note> {
    let skipped = b
        .skipped
        .iter()
        .map(|step| (step.detail.as_deref().unwrap_or("it failed"), ends(b, step)[1]));
    let skipped = crate::note::grouped(skipped).into_iter().take(8);
    let mut notes = Vec::from_iter(
        skipped.map(|(why, names)| Note::new(Label::Skipped, format!("{}: {why}", list(names)))),
    );
    notes.extend(b.open.iter().map(|step| {
        let label =
            if step.verdict == Verdict::NotTested { Label::Untested } else { Label::Unsure };
        let why = step.detail.as_deref().unwrap_or("a change is neither proven nor ruled out");
        let is_short = b.series.is_about_leaks && step.verdict == Verdict::Inconclusive;
        let advice =
            if is_short { "; begin again with a higher --budget or --iterations" } else { "" };
        Note::new(label, format!("{}: {why}{advice}", ends(b, step).join(" to ")))
    }));
    let (steps, candidates) =
        (count(b.steps.len(), "step"), count(b.series.candidates.len(), "candidate"));
    notes.push(Note::new(Label::Method, format!(
        "{steps} over {candidates}, with {} of measuring. Narrowing only steers; each change was proven in rounds of its own. Changes that undo each other can hide.",
        seconds(b.course.spent_seconds)
    )));
    notes
}

/// Those of the steps that prove something, as codes and messages.
pub fn warnings<'b>(b: &'b Bisection) -> impl Iterator<Item = (&'b str, &'b str)> {
    let all = b.changes.iter().map(|change| change.1).chain(b.open.iter().copied());
    all.flat_map(|step| &step.warnings).map(|notice| (notice.code(), &*notice.message)).unique()
}

fn row(b: &Bisection, step: &Step) -> Value {
    let candidate = |place: usize| b.series.candidates.get(place);
    let [before, after] = [step.question.before, step.question.after].map(candidate);
    let StepFigures { ratio, low, high, rounds, leaked_bytes, by_clock } = step.figures;
    let [before_bytes, after_bytes] = [0, 1].map(|side| leaked_bytes.map(|both| both[side]));
    json!({
        "before": before.map(|c| &c.name), "after": after.map(|c| &c.name),
        "subject": after.and_then(|c| c.subject.as_ref()), "ratio": ratio, "low": low, "high": high,
        "verdict": word(b, step), "rounds": rounds, "detail": step.detail,
        "before_bytes": before_bytes, "after_bytes": after_bytes,
        "bytes_per": leaked_bytes.map(|_| if by_clock { "second" } else { "iteration" }),
    })
}

pub fn change_rows(b: &Bisection) -> Vec<Value> {
    let with_status = |(located, step): &(Located, &Step)| {
        let mut row = row(b, step);
        row["status"] = json!(located);
        row
    };
    b.changes.iter().map(with_status).collect()
}

pub fn step_rows(b: &Bisection) -> Vec<Value> {
    let with_purpose = |step: &&Step| {
        let mut row = row(b, step);
        (row["purpose"], row["seconds"]) = (json!(step.question.purpose), json!(step.seconds));
        // It was judged by a margin of its own.
        if step.question.purpose == Purpose::Narrow && step.verdict != Verdict::NotTested {
            row["verdict"] = Value::Null;
        }
        row
    };
    b.steps.iter().map(with_purpose).collect()
}
