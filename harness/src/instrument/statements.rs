//! What pg_stat_statements counted during a run. It is read before and after, and never reset.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use benchprobe_model::run::Counts;
use serde_json::Value;

use super::counters::Counters;
use crate::pg::connection::Connection;
use crate::sys::secret;

/// How many statements a run keeps: those that took longest.
const KEPT: usize = 20;

/// What tells the harness's own statements from a script's.
pub const MARK: &str = "benchprobe_own";

/// A query as the harness must send it between two readings, if it is not to be counted. The mark is
/// the name of a WITH query, which is part of the query id; with a comment, a script's statement of
/// the same shape would share its entry.
pub fn own(query: &str) -> String {
    format!("WITH {MARK} AS ({query}\n) TABLE {MARK}")
}

#[derive(Default)]
pub struct Statements {
    /// By role and text, because query ids differ between servers.
    counted: BTreeMap<(u32, String), Counters>,
    /// Roles that someone else was using.
    strangers: BTreeSet<u32>,
}

impl Statements {
    pub fn read(connection: &Connection) -> Result<Self> {
        let schema = own(
            "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_stat_statements'",
        );
        let schema = connection
            .column(&schema, &[])?
            .pop()
            .context("pg_stat_statements is not installed")?;
        let sql = own(&include_str!("../../sql/statements.sql").replace(":schema", &schema));
        let mut statements = Self::default();
        for row in connection.column(&sql, &[Some(MARK)])? {
            let (role, text, is_stranger, row): (_, _, Option<bool>, BTreeMap<String, Value>) =
                serde_json::from_str(&row)?;
            statements.counted.entry((role, text)).or_default().add("", &Counters::from_row(&row));
            statements.strangers.extend((is_stranger == Some(true)).then_some(role));
        }
        Ok(statements)
    }

    /// Forgets those that were called less often than this since `earlier`.
    pub fn keep_frequent(&mut self, earlier: &Self, calls: f64) {
        let before = |key: &_| earlier.counted.get(key).map_or(0.0, |c| c.sum(&["calls"]));
        self.counted.retain(|key, now| now.sum(&["calls"]) - before(key) >= calls);
    }

    /// Also adds the sums over all statements to `totals`.
    pub fn since(&self, earlier: &Self, totals: &mut Counters) -> BTreeMap<String, Counts> {
        let none = Counters::default();
        let mut by_text = BTreeMap::<_, Counters>::new();
        for (key, now) in self.counted.iter().filter(|(key, _)| !self.strangers.contains(&key.0)) {
            let rise = now.since(earlier.counted.get(key).unwrap_or(&none));
            by_text.entry(&key.1).or_default().add("", &rise);
        }
        let rises = by_text.into_iter().map(|(text, rise)| (rise, text));
        let mut rises: Vec<_> = rises.filter(|(rise, _)| rise.sum(&["calls"]) > 0.0).collect();
        rises.iter().for_each(|(rise, _)| totals.add("statements.", rise));
        let time = |rise: &Counters| rise.sum(&["total_exec_time"]);
        rises.sort_by(|a, b| time(&b.0).total_cmp(&time(&a.0)));
        rises.into_iter().take(KEPT).map(|(rise, text)| (secret::redact(text), rise.0)).collect()
    }
}
