//! Every query that the harness sends to the store.

use std::collections::BTreeMap;

use anyhow::Result;
use benchprobe_model::bisection::Course;
use benchprobe_model::experiment::{CellId, Environment};
use benchprobe_model::profile::Profile;
use benchprobe_model::record::{CellMethod, Visit};
use benchprobe_model::verdict::{Gate, Standing};
use benchprobe_model::warning::Doubt;
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::pg::failure::Failure;
use crate::sys::error::{bad_input, refuse};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
    Junit,
    Bencher,
}

/// What an experiment has already done, so that going on with it counts nothing twice.
#[derive(Deserialize)]
pub struct Past {
    /// Of the budget.
    pub seconds: f64,
    /// Each a cell and a variant.
    pub soaks: Vec<(CellId, String)>,
    pub cells: BTreeMap<CellId, CellPast>,
}

#[derive(Deserialize)]
pub struct CellPast {
    /// The highest number that a round has had.
    pub last_round: u32,
    /// Those that count towards the limit.
    pub rounds: u32,
    pub method: Option<CellMethod>,
    pub is_explained: bool,
    pub is_profiled: bool,
}

/// A leak that may lie outside memory contexts, and has no stack yet.
#[derive(Deserialize)]
pub struct UntracedLeak {
    pub cell: CellId,
    pub variant: String,
    pub outside: Option<bool>,
    pub bytes_per_iteration: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub iterations: Option<u64>,
    pub seconds: Option<f64>,
}

/// The same for a replay.
#[derive(Deserialize)]
pub struct ReplayPast {
    /// All that its log recorded.
    pub executions: u64,
    pub last_round: u32,
    pub seconds: f64,
    /// Each with its statement, and the size of its sample.
    pub cells: Vec<(CellId, String, u64)>,
}

#[derive(Deserialize)]
pub struct StoredVisit {
    #[serde(flatten)]
    pub start: Visit,
    /// Every cell has had its turn.
    pub is_whole: bool,
}

/// A variant against the baseline.
#[derive(Deserialize)]
pub struct Comparison {
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub rounds: u32,
    pub reason: Option<String>,
}

/// What the server refuses as bad data or an unknown name is the user's to mend.
fn blame_input(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<Failure>().and_then(|failure| failure.sqlstate.as_deref()) {
        Some(state) if ["22", "23", "0A", "42704"].iter().any(|class| state.starts_with(class)) => {
            bad_input!("{error}")
        }
        Some("25006") => {
            bad_input!("{error}; a standby can only give reports, so name the primary in --store")
        }
        Some("42501") => bad_input!("{error}; the store's role needs the grants in docs/sql.md"),
        _ => error,
    }
}

impl Store {
    fn lines(&self, sql: &str, parameters: &[Option<&str>]) -> Result<Vec<String>> {
        self.connection.column(sql, parameters).map_err(blame_input)
    }

    fn value<T: DeserializeOwned>(&self, sql: &str, parameters: &[Option<&str>]) -> Result<T> {
        self.connection.value(sql, parameters).map_err(blame_input)
    }

    /// Stores a record, or an array of them.
    pub fn ingest(&self, json: &str) -> Result<()> {
        self.lines("SELECT benchprobe.ingest($1::jsonb)", &[Some(json)]).map(drop)
    }

    /// Gives the private store the companion extension, if it can have it. Else the page says why not.
    pub fn add_charts(&self) {
        if self.private.is_some() {
            _ = self.connection.execute("CREATE EXTENSION IF NOT EXISTS benchprobe_plot CASCADE");
        }
    }

    /// The private store has no autovacuum to do this after many new rows.
    pub fn analyse(&self) -> Result<()> {
        let sql = "VACUUM (ANALYZE) benchprobe.experiment, benchprobe.variant, benchprobe.cell, benchprobe.run";
        self.private.as_ref().map_or(Ok(()), |_| self.connection.execute(sql))
    }

    pub(super) fn extension_version(&self) -> Result<Option<String>> {
        let sql = "SELECT extversion FROM pg_extension WHERE extname = 'benchprobe'";
        Ok(self.connection.column(sql, &[])?.pop())
    }

    /// Keeps all that `work` stores, or none of it.
    pub(super) fn in_transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.connection.execute("BEGIN")?;
        let outcome = work();
        self.connection.execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" })?;
        outcome
    }

    pub(super) fn drop_all_but(&self, ids: &[&String]) -> Result<()> {
        let sql = "SELECT benchprobe.drop_experiment(id) FROM benchprobe.experiment WHERE NOT $1::jsonb ? id";
        self.lines(sql, &[Some(&serde_json::to_string(ids)?)]).map(drop)
    }

    pub fn latest_id(&self) -> Result<Option<String>> {
        let sql = "SELECT id FROM benchprobe.experiment ORDER BY started_at DESC LIMIT 1";
        Ok(self.lines(sql, &[])?.pop())
    }

    pub fn has_name(&self, name: &str) -> Result<bool> {
        let sql = "SELECT id FROM benchprobe.experiment WHERE name = $1";
        Ok(!self.lines(sql, &[Some(name)])?.is_empty())
    }

    /// The stored experiments, as a table or as JSON.
    pub fn list(&self, format: Format) -> Result<String> {
        let json = "SELECT jsonb_pretty(to_jsonb(ARRAY(SELECT e FROM benchprobe._listed() e)))";
        let table = "SELECT benchprobe._list_experiments($1)";
        let lines = match format {
            Format::Json => self.lines(json, &[]),
            Format::Text => self.lines(table, &[Some("false")]),
            Format::Markdown => self.lines(table, &[Some("true")]),
            Format::Html | Format::Junit | Format::Bencher => {
                refuse!("a list has no such form; use text, json or markdown")
            }
        };
        Ok(lines?.join("\n"))
    }

    pub fn report(&self, name: &str, baseline: Option<&str>, format: Format) -> Result<String> {
        let sql = match format {
            Format::Text => "SELECT benchprobe.report($1, $2)",
            Format::Markdown => "SELECT benchprobe.report_markdown($1, $2)",
            Format::Html => {
                self.add_charts();
                "SELECT benchprobe.report_html($1, $2)"
            }
            Format::Json => "SELECT jsonb_pretty(benchprobe.report_json($1, $2))",
            Format::Junit => "SELECT benchprobe.report_junit($1, $2)",
            Format::Bencher => "SELECT jsonb_pretty(benchprobe.report_bencher($1, $2))",
        };
        Ok(self.lines(sql, &[Some(name), baseline])?.join("\n") + "\n")
    }

    pub fn gate(&self, name: &str, baseline: Option<&str>) -> Result<Gate> {
        self.value("SELECT benchprobe._about($1, $2, 'gate')", &[Some(name), baseline])
    }

    /// The messages of an experiment's warnings, but for some.
    pub fn warnings_except(&self, id: &str, known: &[Doubt]) -> Result<Vec<String>> {
        let sql = "SELECT message FROM benchprobe.warnings WHERE experiment_id = $1 AND NOT $2::jsonb ? code";
        self.lines(sql, &[Some(id), Some(&serde_json::to_string(known)?)])
    }

    /// Of an experiment that has only one.
    pub fn only_comparison(&self, id: &str) -> Result<Comparison> {
        self.value("SELECT to_json(c) FROM benchprobe.compare($1) c", &[Some(id)])
    }

    pub fn standings(&self, id: &str) -> Result<Vec<Standing>> {
        self.value("SELECT benchprobe._about($1, NULL, 'standings')", &[Some(id)])
    }

    pub fn untraced_leaks(&self, id: &str) -> Result<Vec<UntracedLeak>> {
        let sql = "SELECT jsonb_path_query_array(benchprobe._about($1, NULL, 'leaks')::jsonb,
                   '$[*] ? (@.verdict == \"leak\" && !(@.outside == false) && @.library == null)')";
        self.value(sql, &[Some(id)])
    }

    /// Of a bisection.
    pub fn course(&self, id: &str) -> Result<Course> {
        self.value("SELECT benchprobe._about($1, NULL, 'course')", &[Some(id)])
    }

    /// In the order of the variants.
    pub fn profiles(&self, id: &str) -> Result<Vec<Profile>> {
        let sql = "SELECT coalesce(json_agg(p ORDER BY v.position), '[]') FROM benchprobe.profile p
                   JOIN benchprobe.variant v ON (v.experiment_id, v.name) = (p.experiment_id, p.variant)
                   WHERE p.experiment_id = $1";
        self.value(sql, &[Some(id)])
    }

    pub fn drop_experiment(&self, id: &str) -> Result<()> {
        self.lines(
            "SELECT benchprobe.drop_experiment(id) FROM benchprobe.experiment WHERE id = $1",
            &[Some(id)],
        )
        .map(drop)
    }

    /// The variants whose comparison in a cell meets a condition.
    pub fn variants_where(
        &self,
        id: &str,
        cell: CellId,
        holds: fn(&Standing) -> bool,
    ) -> Result<Vec<String>> {
        Ok(self
            .standings(id)?
            .into_iter()
            .filter(|s| s.cell == cell && holds(s))
            .map(|s| s.variant)
            .collect())
    }

    /// Whether anything of an experiment has been run or compared.
    pub fn has_begun(&self, id: &str) -> Result<bool> {
        let rows = ["run", "soak", "answer"].map(|table| {
            format!("EXISTS (SELECT FROM benchprobe.{table} WHERE experiment_id = $1)")
        });
        self.value(&format!("SELECT to_json({})", rows.join(" OR ")), &[Some(id)])
    }

    /// How many of an experiment's records it has.
    pub fn records(&self, id: &str) -> Result<u64> {
        self.value("SELECT last_record FROM benchprobe.experiment WHERE id = $1", &[Some(id)])
    }

    /// With a visit, only its variant's rounds have taken numbers, and only its own count.
    pub fn past(&self, id: &str, visit: Option<u32>) -> Result<Past> {
        let visit = visit.map(|visit| visit.to_string());
        self.value(include_str!("../../sql/store/past.sql"), &[Some(id), visit.as_deref()])
    }

    pub fn replay_past(&self, id: &str) -> Result<Option<ReplayPast>> {
        self.value(include_str!("../../sql/store/replay_past.sql"), &[Some(id)])
    }

    pub fn visits(&self, id: &str) -> Result<Vec<StoredVisit>> {
        let sql = "SELECT coalesce(json_agg(v ORDER BY visit), '[]') FROM benchprobe.visit v WHERE experiment_id = $1";
        self.value(sql, &[Some(id)])
    }

    /// Empty until the variant has been set up.
    pub fn environment(&self, id: &str, variant: &str) -> Result<Environment> {
        let sql =
            "SELECT environment FROM benchprobe.variant WHERE (experiment_id, name) = ($1, $2)";
        Ok(self.value::<Option<_>>(sql, &[Some(id), Some(variant)])?.unwrap_or_default())
    }
}
