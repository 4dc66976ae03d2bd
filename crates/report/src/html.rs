//! The report as one offline page. `page.html` is its template.

use benchprobe_model::experiment::{Experiment, text_of};
use benchprobe_model::judged::Judged;
use itertools::Itertools;
use minijinja::{Environment, context};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::note::{Label, Note, Parts};
use crate::numbers::{number, percent};
use crate::table::{Entry, Room, Row, Table, one_line};
use crate::titles::Titles;
use crate::{changes, flames, functions, headline, kind, needs, notes, replay, scope, tables};

const MOST_ROWS: usize = 1000;
const MOST_FLAMES: usize = 4;
/// Longer tables would push the limits off the first screen.
const SHORT_LINES: usize = 10;

/// What came of drawing the experiment's charts.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charts {
    /// As SVG.
    Drawn(Vec<String>),
    /// The companion extension is not installed on this major version of PostgreSQL.
    MissingFor(u32),
    /// The error and its hint.
    Failed(String, String),
}

pub fn page(judged: &Judged, charts: Option<&Charts>) -> Result<String, minijinja::Error> {
    let (e, headline) = (judged.experiment, headline::of(judged));
    let titles = Titles::of(e);
    let tables = tables::all(judged, &titles, Room::Wide);
    let lines: usize = tables
        .iter()
        .map(|table| table.rows.len() + if table.title.is_some() { 5 } else { 3 })
        .sum();

    let needs = needs::of(judged).map(|needs| Note {
        block: Vec::from_iter(needs.command.as_deref().map(one_line)),
        ..Note::new(Label::Needs, needs.sentence)
    });
    let Parts { findings, limits, more, differences } =
        Parts::of(notes::all(judged, &titles, Room::Wide).into_iter().chain(needs));
    // A replay's list of every statement has what these would.
    let figures = match e.replay {
        Some(_) => Vec::new(),
        None => vec![each_comparison(judged, &titles), each_run(e, &titles)],
    };
    let flames = judged.profiled.iter().take(MOST_FLAMES);
    let flames = Vec::from_iter(flames.map(|p| {
        flames::graph(p, functions::title(judged, &titles, p), functions::names(judged, p))
    }));
    let page = Environment::new().render_named_str("page.html", include_str!("page.html"), context! {
        name => e.name, started => e.started_utc, command => e.command,
        margin => percent(e.margin), confidence => percent(e.confidence),
        scope => scope::lines(judged).join(" "), word => headline.word, headline => headline.to_string(),
        tables, tables_first => lines <= SHORT_LINES || changes::is_folded(judged) || e.replay.is_some() || judged.bisection.is_some(), charts, findings, limits, more, differences,
        texts => texts(e), figures, flames, steps => tables::steps(judged),
        whole_mix => replay::whole_mix(judged), unfolded => tables::unfolded(judged, &titles),
    })?;
    // No attribute holds users' text, so slashes and apostrophes may stay searchable.
    let is_barred = |c: char| c.is_control() && !"\t\n".contains(c);
    Ok(page.replace("&#x2f;", "/").replace("&#x27;", "'").replace(is_barred, " "))
}

fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            without_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

/// The scripts, and the rest of the plan.
fn texts(e: &Experiment) -> Vec<(String, String)> {
    let mut plan = e.plan.clone();
    let scripts = plan.as_object_mut().and_then(|plan| plan.remove("scripts")).unwrap_or_default();
    // A history may have thousands of commits.
    plan.as_object_mut().map(|plan| plan.remove("bisect"));
    without_nulls(&mut plan);
    let scripts = scripts.as_object().into_iter().flatten();
    let scripts =
        scripts.filter_map(|(name, text)| Some((format!("Script {name}"), text_of(text)?)));
    let has_plan = plan.as_object().is_some_and(|plan| !plan.is_empty());
    scripts.chain(has_plan.then(|| ("The plan".into(), format!("{plan:#}")))).collect()
}

fn cut(title: &str, total: usize, remedy: &str) -> String {
    if total > MOST_ROWS {
        format!("{title} (the first {MOST_ROWS} of {total}{remedy})")
    } else {
        title.into()
    }
}

fn each_comparison(judged: &Judged, titles: &Titles) -> (String, Table) {
    let first =
        judged.comparisons.iter().k_smallest_by_key(MOST_ROWS, |c| (c.cell.cell, &c.variant.name));
    let rows = first.map(|c| {
        let texts = [
            titles.title(c.cell),
            c.variant.name.clone(),
            c.rounds.to_string(),
            c.verdict.to_string(),
        ];
        let mut row = Row::from(texts.map(Some));
        row.entries.insert(2, Entry::from(kind::figures(c)));
        row
    });
    let table = Table::new(&["cell", "variant", "change", "samples", "verdict"], "llrrl", rows);
    (cut("Each comparison", judged.comparisons.len(), ""), table)
}

fn each_run(e: &Experiment, titles: &Titles) -> (String, Table) {
    let runs =
        e.cells.iter().flat_map(|cell| e.runs_in(cell.cell).iter().map(move |run| (cell, run)));
    let rows = runs.take(MOST_ROWS).map(|(cell, run)| {
        let [tps, mean, p99] =
            [run.tps, run.latency_ms, run.p99_ms].map(|figure| figure.map(number));
        [
            Some(titles.title(cell)),
            Some(run.variant.clone()),
            Some(run.round.to_string()),
            tps,
            mean,
            p99,
            Some(run.status.to_string()),
        ]
    });
    let table = Table::new(
        &["cell", "variant", "round", "tps", "mean ms", "p99 ms", "status"],
        "llrrrrl",
        rows,
    );
    (cut("Each run", e.runs.len(), "; --format json has all"), table)
}
