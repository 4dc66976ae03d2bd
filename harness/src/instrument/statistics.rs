//! The planner's statistics on a throwaway cluster, and new samples of them that can be undone.

use anyhow::Result;

use crate::pg::connection::Connection;

/// Added to a column's number, it hides that column's statistics from the planner and from ANALYZE.
const ASIDE: u32 = 10_000;

#[derive(PartialEq)]
pub struct Statistics {
    /// As SQL names. A table that was never analysed is not among them, and stays so.
    tables: Vec<String>,
    digest: String,
}

impl Statistics {
    /// Of the tables with these bare names.
    pub fn read(connection: &Connection, names: &[&String]) -> Result<Self> {
        let names = serde_json::to_string(names)?;
        let (tables, digest) =
            connection.value(include_str!("../../sql/statistics.sql"), &[Some(&names)])?;
        Ok(Self { tables, digest })
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    fn change(&self, connection: &Connection, statement: &str) -> Result<()> {
        let ours = "starelid IN (SELECT to_regclass(json_array_elements_text($1::json)))";
        let tables = serde_json::to_string(&self.tables)?;
        connection.column(&format!("{statement} AND {ours}"), &[Some(&tables)]).map(drop)
    }

    pub fn put_aside(&self, connection: &Connection) -> Result<()> {
        let moved = format!("SET staattnum = staattnum + {ASIDE} WHERE staattnum < {ASIDE}");
        self.change(connection, &format!("UPDATE pg_statistic {moved}"))
    }

    pub fn sample_again(&self, connection: &Connection) -> Result<()> {
        connection.execute(&format!("ANALYZE {}", self.tables.join(", ")))
    }

    /// Undoes [`Self::put_aside`], and the samples since.
    pub fn put_back(&self, connection: &Connection) -> Result<()> {
        self.change(connection, &format!("DELETE FROM pg_statistic WHERE staattnum < {ASIDE}"))?;
        let moved = format!("SET staattnum = staattnum - {ASIDE} WHERE staattnum > {ASIDE}");
        self.change(connection, &format!("UPDATE pg_statistic {moved}"))
    }
}
