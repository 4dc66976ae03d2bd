//! What pg_stat_statements counted during a run. It is read before and after, and never reset.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use benchprobe_model::run::Counts;
use serde_json::Value;

use super::counters::Counters;
use crate::pg::connection::Connection;
use crate::sys::secret;

/// How many statements a run keeps: those that took longest.
const KEPT: usize = 20;

/// By text, because query ids differ between servers.
#[derive(Default)]
pub struct Statements(BTreeMap<String, Counters>);

impl Statements {
    pub fn read(connection: &Connection) -> Result<Self> {
        let schema = "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_stat_statements'";
        let schema =
            connection.column(schema, &[])?.pop().context("pg_stat_statements is not installed")?;
        let mut statements = Self::default();
        for row in connection
            .column(&include_str!("../../sql/statements.sql").replace(":schema", &schema), &[])?
        {
            let (text, row): (String, BTreeMap<String, Value>) = serde_json::from_str(&row)?;
            statements.0.entry(text).or_default().add("", &Counters::from_row(&row));
        }
        Ok(statements)
    }

    /// Also adds the sums over all statements to `totals`.
    pub fn since(self, earlier: &Self, totals: &mut Counters) -> BTreeMap<String, Counts> {
        let none = Counters::default();
        let rises = self
            .0
            .into_iter()
            .map(|(text, now)| (now.since(earlier.0.get(&text).unwrap_or(&none)), text));
        let mut rises: Vec<_> = rises.filter(|(rise, _)| rise.sum(&["calls"]) > 0.0).collect();
        rises.iter().for_each(|(rise, _)| totals.add("statements.", rise));
        let time = |rise: &Counters| rise.sum(&["total_exec_time"]);
        rises.sort_by(|a, b| time(&b.0).total_cmp(&time(&a.0)));
        rises.into_iter().take(KEPT).map(|(rise, text)| (secret::redact(&text), rise.0)).collect()
    }
}
