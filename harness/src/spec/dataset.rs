//! The tables that built-in workloads run on.

use std::fmt;

use anyhow::Result;

use crate::pg::connection::Connection;

/// What one unit of pgbench's scale takes, with its index.
pub const SCALE_BYTES: u64 = 15 << 20;
const SYSBENCH_ROW_BYTES: u64 = 260;
/// With its indexes, at scale factor 1.
const TPCH_BYTES: f64 = 1.7e9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dataset {
    Pgbench { scale: u32, fillfactor: u32 },
    Sysbench { tables: u32, rows: u32 },
    Tpch { factor: f64 },
}

impl Dataset {
    /// About how much disk it takes.
    pub fn bytes(self) -> u64 {
        match self {
            Self::Pgbench { scale, fillfactor } => {
                u64::from(scale) * SCALE_BYTES * 100 / u64::from(fillfactor)
            }
            Self::Sysbench { tables, rows } => {
                u64::from(tables) * u64::from(rows) * SYSBENCH_ROW_BYTES
            }
            Self::Tpch { factor } => (factor * TPCH_BYTES) as u64,
        }
    }

    /// Part of the name of a folder or a schema that holds it.
    pub fn slug(self) -> String {
        match self {
            Self::Pgbench { scale, fillfactor } => format!("pgbench_{scale}_{fillfactor}"),
            Self::Sysbench { tables, rows } => format!("sysbench_{tables}_{rows}"),
            Self::Tpch { factor } => format!("tpch_{factor}").replace('.', "_"),
        }
    }

    /// Whether all its rows are there: a loader can fail without saying so, and a schema that is
    /// reused may have been changed. `prefix` goes before a table's name.
    pub fn is_whole(self, connection: &Connection, prefix: &str) -> Result<bool> {
        let counts = match self {
            Self::Pgbench { scale, .. } => vec![
                ("max(aid)", "pgbench_accounts".to_owned(), u64::from(scale) * 100_000),
                ("count(*)", "pgbench_branches".to_owned(), scale.into()),
            ],
            Self::Sysbench { tables, rows } => {
                (1..=tables).map(|n| ("count(*)", format!("sbtest{n}"), rows.into())).collect()
            }
            Self::Tpch { .. } => vec![("count(*)", "nation".to_owned(), 25)],
        };
        for (count, table, expected) in counts {
            let exists = "SELECT to_json(to_regclass($1) IS NOT NULL)";
            if !connection.value(exists, &[Some(&format!("{prefix}{table}"))])?
                || connection
                    .value::<Option<u64>>(&format!("SELECT {count} FROM {prefix}{table}"), &[])?
                    != Some(expected)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pgbench { scale, .. } => write!(f, "pgbench's tables at scale {scale}"),
            Self::Sysbench { tables, rows } => write!(f, "{tables} sysbench tables of {rows} rows"),
            Self::Tpch { factor } => write!(f, "TPC-H-derived tables at scale factor {factor}"),
        }
    }
}
