//! `benchprobe report`, and the printing that every command with a report shares.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::args::{self, Finding, Format, Output};
use crate::export::folder::JOURNAL;
use crate::store::Store;
use crate::store::home::Home;
use crate::sys::error::{Exit, refuse};
use crate::sys::progress;

pub fn execute(flags: &args::Report) -> Result<Exit> {
    let home = Home::open()?;
    let mut store = Store::open(&home, flags.output.store.as_deref(), &[])?;
    store.synchronise(&home)?;
    let name = match &flags.name {
        Some(name) if name.ends_with(".jsonl") => store.ingest_file(Path::new(name))?,
        Some(name) if Path::new(name).join(JOURNAL).is_file() && !is_stored(&store, name)? => {
            store.ingest_file(&Path::new(name).join(JOURNAL))?
        }
        Some(name) => name.clone(),
        None => {
            let latest = "SELECT id FROM benchprobe.experiment ORDER BY started_at DESC LIMIT 1";
            let Some(id) = store.lines(latest, &[])?.pop() else {
                refuse!("there is no experiment yet; make one with \"benchprobe run\"");
            };
            id
        }
    };
    show(&store, &name, flags.baseline.as_deref(), &flags.output)
}

fn is_stored(store: &Store, name: &str) -> Result<bool> {
    Ok(!store
        .lines("SELECT id FROM benchprobe.experiment WHERE name = $1", &[Some(name)])?
        .is_empty())
}

pub fn render(store: &Store, name: &str, baseline: Option<&str>, format: Format) -> Result<String> {
    let sql = match format {
        Format::Text => "SELECT benchprobe.report($1, $2)",
        Format::Markdown => "SELECT benchprobe.report_markdown($1, $2)",
        Format::Html => {
            store.add_charts();
            "SELECT benchprobe.report_html($1, $2)"
        }
        Format::Json => "SELECT jsonb_pretty(benchprobe.report_json($1, $2))",
    };
    Ok(store.lines(sql, &[Some(name), baseline])?.join("\n") + "\n")
}

/// Prints a report, and returns the exit code that it earns.
pub fn show(store: &Store, name: &str, baseline: Option<&str>, output: &Output) -> Result<Exit> {
    #[derive(Deserialize)]
    struct Gate {
        status: String,
        findings: Vec<Finding>,
        judged: bool,
        lacks_boots: bool,
    }

    super::print(&render(store, name, baseline, output.format)?)?;
    let sql = "SELECT json_build_object('status', benchprobe._status(e), 'findings', benchprobe._findings(e.id, $2),
                   'lacks_boots', EXISTS (SELECT FROM benchprobe._next_boot(e)),
                   'judged', EXISTS (SELECT FROM benchprobe.compare(e.id)) OR EXISTS (SELECT FROM benchprobe.find_leaks(e.id)))
               FROM benchprobe._experiment($1) e";
    let mut gate: Gate = store.value(sql, &[Some(name), baseline])?;
    if !gate.judged && !output.fail_on.is_empty() {
        progress::warn(
            "note: with one variant nothing is compared, which --fail-on takes for not_tested",
        );
        gate.findings.push(Finding::NotTested);
    }
    Ok(match gate.status.as_str() {
        "failed" => Exit::Failed,
        _ if gate.findings.iter().any(|finding| output.fail_on.contains(finding)) => Exit::Finding,
        // What did not finish cannot pass a gate.
        status if (status != "done" || gate.lacks_boots) && !output.fail_on.is_empty() => {
            Exit::Failed
        }
        _ => Exit::Done,
    })
}
