//! The report on a database's own probes.

use benchprobe_model::leak::{Leak, LeakReason, ProbeMemory};
use benchprobe_model::run::ProbeSummary;
use benchprobe_model::verdict::LeakVerdict;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::note::{Label, Note};
use crate::numbers::{bytes, microseconds, whole};
use crate::table::Table;
use crate::{json, leak_words, text};

const NOTHING_YET: &str = "No probe has run in this database. Try:
  SELECT benchprobe.empty(100000);
  CALL benchprobe.run('txid', 10000);
  SELECT benchprobe.jit(1000);
  SELECT benchprobe.statement('SELECT 1', 100000);
and then SELECT benchprobe.report(); again.";

/// The view `losses`.
#[derive(Deserialize)]
pub struct Losses {
    evicted: u64,
    dropped: u64,
}

/// A row of the view `leaks`.
pub fn leak_row(record: &ProbeMemory, leak: &Leak) -> Value {
    let whose =
        json!({"pid": record.pid, "detail": record.detail, "workload": record.probe, "clients": 1});
    json::joined([whose, json::leak(leak)])
}

pub fn report(
    probes: &[ProbeSummary],
    leaks: &[(&ProbeMemory, Leak)],
    losses: &Losses,
) -> Vec<String> {
    let mut lines = if probes.is_empty() {
        NOTHING_YET.lines().map(String::from).collect()
    } else {
        summaries(probes, leaks)
    };
    let Losses { evicted, dropped } = losses;
    if evicted + dropped > 0 {
        lines.extend(text::note(&Note::new(Label::Warning, format!(
            "The pool of records was full: {evicted} evicted before a flush and {dropped} never made. \
             Call benchprobe.flush() more often, or raise benchprobe.max_records and restart."
        ))));
    }
    lines
}

fn summaries(probes: &[ProbeSummary], leaks: &[(&ProbeMemory, Leak)]) -> Vec<String> {
    // A detail is too long for a column, so it goes under the tables.
    let labelled = Vec::from_iter(probes.chunk_by(|a, b| a.probe == b.probe).flat_map(|alike| {
        let label = |s: &ProbeSummary, n| {
            if alike.len() > 1 { format!("{} {n}", s.probe) } else { s.probe.clone() }
        };
        alike.iter().zip(1..).map(move |(summary, n)| (label(summary, n), summary))
    }));
    let times = labelled.iter().map(|(label, s)| {
        let [mean, p50, p95, p99, max] =
            [s.mean_us, s.p50_us, s.p95_us, s.p99_us, s.max_us].map(|us| us.map(microseconds));
        [Some(label.clone()), Some(whole(s.iterations as f64)), mean, p50, p95, p99, max]
    });
    let sizes = labelled.iter().map(|(label, s)| {
        let [private, contexts, rss] =
            [s.private_bytes, s.context_bytes, s.rss_bytes].map(|size| size.map(bytes));
        [Some(label.clone()), Some(whole(s.backends as f64)), private, contexts, rss]
    });
    let tables = [
        Table::new(&["probe", "iterations", "mean", "p50", "p95", "p99", "max"], "lrrrrrr", times)
            .titled("Time of one iteration, inside the server".to_owned()),
        Table::new(&["probe", "backends", "private", "contexts", "RSS"], "lrrrr", sizes)
            .titled("Peak memory of a backend (RSS includes shared buffers)".to_owned()),
    ];
    // Of each probe's backends, one that leaks, or else one that grew in steps, or else the one
    // that ran longest.
    let worst = leaks.iter().into_grouping_map_by(|(record, _)| (&record.probe, &record.detail));
    let worst = worst.max_by_key(|_, (record, leak)| {
        let has_steps = matches!(leak.reason, Some(LeakReason::Steps { .. }));
        (leak.verdict == LeakVerdict::Leak, has_steps, record.iterations)
    });
    let memory = labelled.iter().filter_map(|(label, s)| {
        Some((
            Label::Memory,
            format!("{label}: {}", leak_words::probe_leak(&worst.get(&(&s.probe, &s.detail))?.1)),
        ))
    });
    let details = labelled.iter().filter(|(_, s)| !s.detail.is_empty());
    let details = details.map(|(label, s)| (Label::Detail, format!("{label}: {}", s.detail)));
    let tables =
        tables.iter().flat_map(|table| text::table(table).into_iter().chain([String::new()]));
    tables
        .chain(memory.chain(details).flat_map(|(label, body)| text::note(&Note::new(label, body))))
        .collect()
}
