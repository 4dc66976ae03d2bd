//! The tables that workloads run on: generated ones, or the user's own.

use std::fmt;

use super::given::Given;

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
    Given(&'static Given),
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
            Self::Given(given) => given.bytes,
        }
    }

    pub fn given(self) -> Option<&'static Given> {
        if let Self::Given(given) = self { Some(given) } else { None }
    }

    /// Part of the name of a folder or a schema that holds it.
    pub fn slug(self) -> String {
        match self {
            Self::Pgbench { scale, fillfactor } => format!("pgbench_{scale}_{fillfactor}"),
            Self::Sysbench { tables, rows } => format!("sysbench_{tables}_{rows}"),
            Self::Tpch { factor } => format!("tpch_{factor}").replace('.', "_"),
            Self::Given(given) => format!("{}_{}", given.key(), given.identity()),
        }
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pgbench { scale, .. } => write!(f, "pgbench's tables at scale {scale}"),
            Self::Sysbench { tables, rows } => write!(f, "{tables} sysbench tables of {rows} rows"),
            Self::Tpch { factor } => write!(f, "TPC-H-derived tables at scale factor {factor}"),
            Self::Given(given) => given.fmt(f),
        }
    }
}
