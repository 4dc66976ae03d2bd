//! What setup files have loaded, in a few figures for each table. Large tables are sampled.

use std::collections::BTreeMap;

use anyhow::Result;
use benchprobe_model::digest;
use serde::{Deserialize, Serialize};

use crate::pg::connection::Connection;
use crate::plan::setup::Stage;
use crate::plan::variant::Variant;

/// So that equal rows are equal as text, whatever the variant's settings.
const ALIKE: &str = "SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL intervalstyle = 'postgres';
    SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 0; SET LOCAL jit = off; SET LOCAL statement_timeout = 0";
/// Counts that come of chance differ by about their square root. This many of those are allowed,
const DEVIATIONS: f64 = 4.0;
/// or this share, if that is more.
const SHARE: f64 = 0.01;
/// Releases print some values a little differently, so only this factor in width is a difference.
const WIDTH_FACTOR: f64 = 1.5;
/// Fewer random rows than this have no steady mean width.
const STEADY_ROWS: f64 = 100.0;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Table {
    /// The rows that were read,
    rows: f64,
    /// and the percentage of the table that they are.
    percent: f64,
    width: f64,
    digest: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Census {
    pub slot: usize,
    /// Of the files and variables that were run so far. Only equal ones promise equal data.
    inputs: String,
    pub is_random: bool,
    tables: BTreeMap<String, Table>,
}

impl Census {
    /// Of one of a variant's slots, which is loaded up to `stage`.
    pub fn take(
        connection: &Connection,
        schema: Option<&str>,
        variant: &Variant,
        (slot, stage): (usize, Stage),
    ) -> Result<Self> {
        let listed: Vec<(String, String, f64)> =
            connection.value(include_str!("../../sql/census.sql"), &[schema])?;
        let mut tables = BTreeMap::new();
        for (name, table, percent) in listed {
            let found = connection.batch(&format!(
                "{ALIKE}; SELECT json_build_object('rows', count(*), 'percent', {percent},
                     'width', coalesce(avg(octet_length(line)), 0), 'digest', coalesce(sum(hashtext(line COLLATE \"C\")), 0))
                 FROM (SELECT ROW(t.*)::text FROM ONLY {table} t TABLESAMPLE SYSTEM ({percent}) REPEATABLE (0) OFFSET 0) AS lines (line)"
            ))?;
            tables.insert(name, serde_json::from_str(&found.concat())?);
        }
        let is_random = variant.setups_to(stage).any(|setup| setup.reach.is_random());
        Ok(Self { slot, inputs: inputs(variant, stage), is_random, tables })
    }

    pub fn is_of(&self, variant: &Variant, stage: Stage) -> bool {
        self.inputs == inputs(variant, stage)
    }

    /// How the data differs from that of `base`, if it should not. `by_value` compares the rows
    /// themselves too.
    pub fn difference(&self, base: &Self, by_value: bool) -> Option<String> {
        if (self.slot, &self.inputs) != (base.slot, &base.inputs) {
            return None;
        }
        self.tables.keys().chain(base.tables.keys()).find_map(|name| {
            let none = Table { percent: 100.0, ..Table::default() };
            let [ours, theirs] =
                [self, base].map(|of| of.tables.get(name).copied().unwrap_or(none));
            Some(format!(
                "the table {name} has {}",
                ours.difference(theirs, self.is_random, by_value)?
            ))
        })
    }
}

fn inputs(variant: &Variant, stage: Stage) -> String {
    let inputs = Vec::from_iter(variant.setups_to(stage).map(|setup| setup.input()));
    format!("{:016x}", digest::of_text(&serde_json::json!(inputs).to_string()))
}

impl Table {
    fn difference(self, base: Self, is_random: bool, by_value: bool) -> Option<String> {
        let [rows, base_rows] = [self, base].map(|table| table.rows * 100.0 / table.percent);
        let is_sampled = self.percent.min(base.percent) < 100.0;
        let allowed = match (is_sampled, is_random) {
            // Whole pages are drawn, and 32 MB are some 4,000 of them.
            (true, _) => 0.1 * rows.max(base_rows),
            (_, true) => (DEVIATIONS * (rows + base_rows).sqrt()).max(SHARE * rows.max(base_rows)),
            _ => 0.0,
        };
        let has_width = rows.min(base_rows) >= if is_random { STEADY_ROWS } else { 1.0 };
        if (rows - base_rows).abs() > allowed {
            let about = if is_sampled { "about " } else { "" };
            Some(format!("{about}{rows:.0} rows against {base_rows:.0}"))
        } else if has_width
            && self.width.max(base.width) > WIDTH_FACTOR * self.width.min(base.width) + 16.0
        {
            Some(format!("rows of {:.0} bytes against {:.0}", self.width, base.width))
        } else {
            let is_other = by_value && !is_random && !is_sampled && self.digest != base.digest;
            is_other.then(|| "other values".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(rows: usize) -> Table {
        Table { rows: rows as f64, percent: 100.0, width: 20.0, digest: 1 }
    }

    #[test]
    fn equally_distributed_random_rows_are_no_difference() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let (tries, chance) = (rng.usize(..2000), rng.f64());
            let mut draw = || table((0..tries).filter(|_| rng.f64() < chance).count());
            assert_eq!(draw().difference(Table { digest: 2, ..draw() }, true, true), None);
        }
    }

    #[test]
    fn other_counts_widths_and_values_are() {
        let differs =
            |table: Table, is_random| table.difference(self::table(1000), is_random, true);
        assert_eq!(differs(table(1001), false).unwrap(), "1001 rows against 1000");
        assert!(differs(table(1300), true).is_some());
        assert!(differs(Table { width: 200.0, ..table(1000) }, true).is_some());
        assert!(differs(Table { digest: 2, ..table(1000) }, false).is_some());
        assert_eq!(differs(Table { percent: 10.0, ..table(103) }, false), None);
    }
}
