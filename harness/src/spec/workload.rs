//! What a workload sends, and for how long.

use std::rc::Rc;
use std::time::Duration;

use benchprobe_capture::Capture;
use benchprobe_model::experiment::Measure;

use super::dataset::Dataset;
use super::given::Given;
use super::keywords::Builtin;
use super::mix::Mix;
use super::source::Source;
use super::tpch;
use super::units::{Assignments, Size};

const JIT_QUERY: &str = include_str!("../../../schema/jit/query.sql");
pub const JIT_FIXTURE: &str = include_str!("../../../schema/jit/fixture.sql");
/// What the extension's probe forces, for targets that run it as plain SQL.
pub const JIT_SETTINGS: [(&str, &str); 4] = [
    ("jit", "on"),
    ("jit_expressions", "on"),
    ("jit_above_cost", "0"),
    ("jit_inline_above_cost", "0"),
];
pub const SYSBENCH_TESTS: [&str; 6] = [
    "oltp_write_only",
    "oltp_read_only",
    "oltp_read_write",
    "oltp_point_select",
    "oltp_update_index",
    "oltp_update_non_index",
];

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub setup: Option<Source>,
    pub given: Option<&'static Given>,
    pub timeout: Option<Duration>,
    pub warmup: Option<Duration>,
    pub variables: Assignments,
    /// Each transaction has a new connection.
    pub reconnects: bool,
    /// After a serialization failure or a deadlock; 0 is no limit.
    pub max_tries: Option<u32>,
}

#[derive(Debug)]
pub enum Kind {
    /// With a fillfactor, it runs on pgbench's tables, at each cell's scale.
    Pgbench {
        sends: Sends,
        fillfactor: Option<u32>,
        length: Length,
    },
    /// One query, sent by pgbench.
    Tpch {
        query: u32,
        factor: f64,
        length: Length,
    },
    Sysbench {
        test: String,
        tables: u32,
        rows: u32,
        duration: Option<Duration>,
    },
    Replay(Rc<Capture>),
}

#[derive(Debug, PartialEq)]
pub enum Sends {
    Script(Mix),
    EmptyProbe,
    TxidProbe,
    JitProbe { rows: u32 },
    Builtin(Builtin),
}

/// What ends a run.
#[derive(Clone, Copy, Debug)]
pub enum Length {
    /// `None` leaves the time to the method.
    Time(Option<Duration>),
    /// For each client.
    Transactions(u32),
    Soak(Soak),
}

/// One client's long run, which looks for a leak.
#[derive(Clone, Copy, Debug)]
pub struct Soak {
    pub iterations: u32,
    pub leak_margin: Option<Size>,
    pub memory_cap: Option<Size>,
}

/// What pgbench is given.
pub enum Script {
    Text(String),
    /// One of pgbench's own.
    Named(Builtin),
}

impl Workload {
    pub fn length(&self) -> Length {
        match self.kind {
            Kind::Pgbench { length, .. } | Kind::Tpch { length, .. } => length,
            Kind::Sysbench { duration, .. } => Length::Time(duration),
            Kind::Replay(_) => Length::Time(None),
        }
    }

    pub fn duration(&self) -> Option<Duration> {
        if let Length::Time(duration) = self.length() { duration } else { None }
    }

    /// For each client, where a count ends a run.
    pub fn iterations(&self) -> Option<u32> {
        match self.length() {
            Length::Time(_) => None,
            Length::Transactions(iterations) | Length::Soak(Soak { iterations, .. }) => {
                Some(iterations)
            }
        }
    }

    pub fn soak(&self) -> Option<Soak> {
        if let Length::Soak(soak) = self.length() { Some(soak) } else { None }
    }

    pub fn measure(&self) -> Measure {
        self.soak().map_or(Measure::Throughput, |_| Measure::Leak)
    }

    pub fn is_tpch(&self) -> bool {
        matches!(self.kind, Kind::Tpch { .. })
    }

    pub fn is_sysbench(&self) -> bool {
        matches!(self.kind, Kind::Sysbench { .. })
    }

    pub fn replay(&self) -> Option<&Capture> {
        if let Kind::Replay(capture) = &self.kind { Some(capture) } else { None }
    }

    pub fn sends(&self) -> Option<&Sends> {
        if let Kind::Pgbench { sends, .. } = &self.kind { Some(sends) } else { None }
    }

    /// The user's own scripts.
    pub fn mix(&self) -> Option<&Mix> {
        if let Sends::Script(mix) = self.sends()? { Some(mix) } else { None }
    }

    /// All of those as one text, with the variants' own. It is for reading, and is never sent.
    pub fn source(&self) -> Option<&Source> {
        self.mix().map(|mix| &mix.whole)
    }

    /// The same, file by file.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.mix().into_iter().flat_map(Mix::sources)
    }

    pub fn probes_jit(&self) -> bool {
        matches!(self.sends(), Some(Sends::JitProbe { .. }))
    }

    pub fn is_probe(&self) -> bool {
        self.probes_jit() || matches!(self.sends(), Some(Sends::EmptyProbe | Sends::TxidProbe))
    }

    pub fn has_dataset(&self) -> bool {
        !matches!(self.kind, Kind::Pgbench { fillfactor: None, .. } | Kind::Replay(_))
    }

    pub fn dataset(&self, scale: Option<u32>) -> Option<Dataset> {
        if let Some(given) = self.given {
            return Some(Dataset::Given(given));
        }
        Some(match self.kind {
            Kind::Pgbench { fillfactor, .. } => {
                Dataset::Pgbench { scale: scale?, fillfactor: fillfactor? }
            }
            Kind::Tpch { factor, .. } => Dataset::Tpch { factor },
            Kind::Sysbench { tables, rows, .. } => Dataset::Sysbench { tables, rows },
            Kind::Replay(_) => return None,
        })
    }

    /// Without the extension, a probe is the plain SQL that it stands for. sysbench has no script,
    /// and the user's own are joined as in [`Self::source`].
    pub fn script(&self, with_extension: bool) -> Script {
        let text = match &self.kind {
            Kind::Sysbench { .. } | Kind::Replay(_) => "",
            Kind::Tpch { query, factor, .. } => &tpch::query(*query, *factor),
            Kind::Pgbench { sends, .. } => match sends {
                Sends::Script(mix) => return Script::Text(mix.whole.text.clone()),
                Sends::EmptyProbe if with_extension => "SELECT benchprobe.empty()",
                Sends::TxidProbe if with_extension => "SELECT benchprobe.txid()",
                Sends::JitProbe { rows } if with_extension => {
                    &format!("SELECT benchprobe.jit(1, {rows})")
                }
                Sends::JitProbe { rows } => &JIT_QUERY.trim().replace(":rows", &rows.to_string()),
                Sends::TxidProbe | Sends::Builtin(Builtin::TxidCurrent) => "SELECT txid_current()",
                Sends::EmptyProbe | Sends::Builtin(Builtin::Noop) => "",
                Sends::Builtin(Builtin::Select1) => "SELECT 1",
                Sends::Builtin(builtin) => return Script::Named(*builtin),
            },
        };
        Script::Text(format!("{text};\n"))
    }
}
