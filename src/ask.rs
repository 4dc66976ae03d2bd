//! The way from SQL to the rules and the reports. `schema/rust.sql` calls it.

use benchprobe_formats::placing;
use benchprobe_judge::{Method, boots, judge, leaks};
use benchprobe_model::experiment::{Experiment, Variant};
use benchprobe_model::leak::ProbeMemory;
use benchprobe_model::run::{ProbeSummary, StoredRun};
use benchprobe_model::{FORMAT, METHOD, defaults};
use benchprobe_report::titles::Titles;
use benchprobe_report::{bencher, html, json, junit, list, markdown, probes, text};
use pgrx::Internal;
use pgrx::PgSqlErrorCode::*;
use pgrx::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::error::raise;
use crate::probe::wording;
use crate::{aggregate, stored};

/// A failed allocation would restart the server.
const MOST_BYTES: usize = 512 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    /// What a new experiment is recorded with.
    Defaults,
    List {
        experiments: Vec<list::Listed>,
        as_markdown: bool,
    },
    /// The cells of imported runs.
    Place(Vec<placing::Claimant>),
    ProbeLeaks(Vec<ProbeMemory>),
    ProbeReport {
        probes: Vec<ProbeSummary>,
        memory: Vec<ProbeMemory>,
        losses: probes::Losses,
    },
}

/// A question about an experiment, whose runs come one by one.
#[derive(Deserialize)]
struct About {
    want: Want,
    experiment: Experiment,
    baseline: Option<String>,
    charts: Option<html::Charts>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Want {
    Text,
    Markdown,
    Html,
    Json,
    Junit,
    Bencher,
    /// For the harness, at the end of a run,
    Gate,
    /// and after each round.
    Standings,
    /// And after each step of a bisection.
    Course,
    Titles,
    ComparesKernels,
    #[serde(untagged)]
    Rows(json::List),
}

#[derive(Default)]
struct Judging {
    about: Option<About>,
    runs: Vec<StoredRun>,
    bytes: usize,
}

/// Text passes as bytes of UTF-8, since pgrx would take any database's encoding for that.
fn parsed<T: DeserializeOwned>(json: &[u8], bytes_so_far: usize) -> T {
    if bytes_so_far > MOST_BYTES {
        let hint = "Split the experiment into some of fewer runs.";
        raise(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the figures are over the limit of 512 MB", hint);
    }
    stored::read(json).unwrap_or_else(|why| {
        let hint = "Find it in the view benchprobe.experiments, and use drop_experiment().";
        raise(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format!("a stored value cannot be judged: {why}"),
            hint,
        )
    })
}

#[pg_extern(immutable, parallel_safe)]
fn _judging_step(
    mut state: Internal,
    about: Option<&[u8]>,
    run: Option<&[u8]>,
    fcinfo: pg_sys::FunctionCallInfo,
) -> Internal {
    // SAFETY: the call is this one, and the state is only ever made here.
    let judging = unsafe { aggregate::state::<Judging>(&mut state, fcinfo) };
    judging.bytes += [about, run].into_iter().flatten().map(<[u8]>::len).sum::<usize>();
    judging.bytes += size_of::<StoredRun>();
    judging.runs.extend(run.map(|run| parsed(run, judging.bytes)));
    if let Some(about) = about {
        judging.about = Some(parsed(about, judging.bytes));
    }
    state
}

#[pg_extern(immutable, parallel_safe)]
fn _judging_end(mut state: Internal) -> Option<Vec<u8>> {
    // SAFETY: the state is null, or was made by `_judging_step`.
    let Judging { about, runs, .. } = std::mem::take(unsafe { state.get_mut::<Judging>() }?);
    let mut about = about?;
    about.experiment.set_runs(runs);
    Some(answer_about(&about).into_bytes())
}

#[pg_extern(immutable, parallel_safe)]
fn _answer(question: &[u8]) -> Vec<u8> {
    let answer = match parsed(question, question.len()) {
        Question::Defaults => json::text(&json!({
            "format": FORMAT, "method": METHOD, "margin": defaults::MARGIN, "confidence": defaults::CONFIDENCE,
        })),
        Question::List { experiments, as_markdown } => {
            list::experiments(experiments, as_markdown).join("\n")
        }
        Question::Place(claimants) => json!(placing::place(&claimants)).to_string(),
        Question::ProbeLeaks(memory) => json::text(&Vec::from_iter(
            memory.iter().map(|record| probes::leak_row(record, &leaks::of_probe(record))),
        )),
        Question::ProbeReport { mut probes, mut memory, losses } => {
            let details = probes.iter_mut().map(|summary| &mut summary.detail);
            for detail in details.chain(memory.iter_mut().map(|record| &mut record.detail)) {
                *detail = wording::of(detail).unwrap_or_else(|| detail.clone());
            }
            let leaks =
                Vec::from_iter(memory.iter().map(|record| (record, leaks::of_probe(record))));
            probes::report(&probes, &leaks, &losses).join("\n")
        }
    };
    answer.into_bytes()
}

fn may_cancel() {
    check_for_interrupts!();
}

fn answer_about(About { want, experiment: e, baseline, charts }: &About) -> String {
    let Some(method) = Method::numbered(e.method) else {
        let message = format!("experiment {} is from a newer benchprobe", e.id);
        raise(ERRCODE_FEATURE_NOT_SUPPORTED, message, "Upgrade benchprobe to read it.");
    };
    // An import has no variant before its first run.
    let nobody = Variant::default();
    let baseline = baseline.as_deref().and_then(|name| e.variant(name)).unwrap_or(&nobody);
    let judged = || judge(e, method, baseline, &may_cancel);
    match want {
        Want::Text => text::report(&judged()).join("\n"),
        Want::Markdown => markdown::report(&judged()).join("\n"),
        Want::Html => html::page(&judged(), charts.as_ref()).expect("the template is valid"),
        Want::Json => json::report(&judged()),
        Want::Junit => junit::report(&judged()).expect("the template is valid"),
        Want::Bencher => json::text(&bencher::report(&judged())),
        Want::Rows(list) => json::text(&json::rows(&judged(), *list)),
        Want::Gate => json::text(&judged().gate()),
        Want::Standings => json::text(&judged().standings()),
        Want::Course => json::text(&judged().bisection.map(|bisection| bisection.course)),
        Want::ComparesKernels => boots::compares_kernels(e).to_string(),
        Want::Titles => {
            let titles = Titles::of(e);
            let rows = e.cells.iter().map(
                |c| json!({"cell": c.cell, "label": titles.label(c), "title": titles.title(c)}),
            );
            json::text(&Vec::from_iter(rows))
        }
    }
}
