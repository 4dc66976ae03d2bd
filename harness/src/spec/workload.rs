//! What a workload sends, and the cells that its axes make.

use anyhow::Result;
use serde::Serialize;

use super::dataset::Dataset;
use super::file::{Builtin, Fit, Measure, Probe, Protocol, Workload};
use super::tpch;
use super::units::{Axis, Count, Scale};
use crate::load::sysbench;
use crate::sys::error::refuse;

const DEFAULT_SCALE: Scale = Scale::Exactly(1);
const DEFAULT_SCALE_FACTOR: f64 = 0.1;
const DEFAULT_TABLES: u32 = 1;
const DEFAULT_ROWS: u32 = 10_000;
const JIT_QUERY: &str = include_str!("../../../sql/jit/query.sql");
pub const JIT_FIXTURE: &str = include_str!("../../../sql/jit/fixture.sql");
/// What the extension's probe forces, for targets that run it as plain SQL.
pub const JIT_SETTINGS: [(&str, &str); 4] = [
    ("jit", "on"),
    ("jit_expressions", "on"),
    ("jit_above_cost", "0"),
    ("jit_inline_above_cost", "0"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    /// Counted from 1.
    #[serde(rename = "cell")]
    pub number: usize,
    #[serde(skip)]
    pub workload_index: usize,
    pub workload: String,
    pub clients: u32,
    pub threads: u32,
    pub protocol: Protocol,
    pub scale: Option<u32>,
    /// What the scale was worked out from.
    pub size: Option<Fit>,
    pub rate: Option<u32>,
    pub measure: Measure,
    /// `tpch` or `sysbench`.
    pub family: Option<&'static str>,
    /// Why it is out of reach.
    pub skipped: Option<String>,
    #[serde(skip)]
    pub dataset: Option<Dataset>,
}

impl Cell {
    pub fn title(&self) -> String {
        let size = self.size.map_or(String::new(), |size| format!(" {size}"));
        format!("{}{size}/{}", self.workload, self.clients)
    }
}

/// What pgbench is given.
pub enum Script {
    Text(String),
    /// One of pgbench's own.
    Named(Builtin),
}

impl Workload {
    /// Itself, or a workload for each of its TPC-H-derived queries.
    pub fn split(self) -> Vec<Self> {
        if self.tpch.0.len() <= 1 {
            return vec![self];
        }
        let name = |query| format!("{} q{query:02}", self.name).trim_start().to_owned();
        self.tpch
            .0
            .iter()
            .map(|&query| Self { name: name(query), tpch: Axis(vec![query]), ..self.clone() })
            .collect()
    }

    /// Checks the keys against each other, and fills in what was left out.
    pub fn resolve(&mut self) -> Result<()> {
        let script = self.script.as_ref().map(|script| script.stem());
        let kinds = [
            script,
            self.probe.map(|p| p.to_string()),
            self.builtin.map(|b| b.to_string()),
            self.sysbench.as_ref().map(|test| test.replace("oltp_", "sb-").replace('_', "-")),
            self.tpch.0.first().map(|query| format!("q{query:02}")),
        ];
        let mut given = kinds.into_iter().flatten();
        let (Some(kind), None) = (given.next(), given.next()) else {
            refuse!(
                "workload \"{}\" needs exactly one of the keys script, probe, builtin, sysbench and tpch",
                self.name
            );
        };
        if self.name.is_empty() {
            self.name = kind;
        }
        let name = &self.name;
        let within = |key: &str, value: Option<u32>, least: u32, most: u32| match value {
            Some(value) if !(least..=most).contains(&value) => {
                refuse!("workload \"{name}\": {key} is {value}; give {least} to {most}")
            }
            _ => Ok(()),
        };
        within("iterations", self.iterations, 1, 1_000_000_000)?;
        within("fillfactor", self.fillfactor, 10, 100)?;
        within(
            "rows",
            self.rows,
            1,
            if self.sysbench.is_some() { 2_000_000_000 } else { 100_000 },
        )?;
        within("tables", self.tables, 1, 10_000)?;
        self.rate.0.iter().try_for_each(|&rate| within("rate", Some(rate), 1, 100_000_000))?;
        self.tpch.0.iter().try_for_each(|&query| within("tpch", Some(query), 1, tpch::QUERIES))?;
        self.check_keys()?;
        if self.duration.is_some() && self.iterations.is_some() {
            refuse!("workload \"{name}\" has both duration and iterations; keep one");
        }
        if self.duration.is_some_and(|duration| duration.0.as_millis() < 50) {
            refuse!("workload \"{name}\": the duration is too short; give 50ms or more");
        }
        let is_soak = self.measure == Measure::Leak;
        if is_soak
            && (self.duration.is_some() || self.clients.0.iter().any(|&c| c != Count::Exactly(1)))
        {
            refuse!(
                "workload \"{name}\": a soak has one client and a number of iterations; remove clients and duration"
            );
        } else if !is_soak && (self.leak_margin.is_some() || self.memory_cap.is_some()) {
            refuse!("workload \"{name}\": leak_margin and memory_cap need measure = \"leak\"");
        } else if self.memory_cap.is_some_and(|cap| cap.0 < 16 << 20) {
            refuse!(
                "workload \"{name}\": the memory cap is under what a backend needs; give 16MB or more"
            );
        }
        if self.clients.0.contains(&Count::Clients) {
            refuse!("workload \"{name}\": clients needs a number");
        }
        if let Some(script) = &self.script
            && script
                .text
                .lines()
                .all(|line| line.trim().is_empty() || line.trim().starts_with("--"))
        {
            refuse!("{} has no command; write at least one statement", script.path.display());
        }
        if self.scale.is_empty() && self.reads_pgbench_tables() {
            self.scale.0.push(DEFAULT_SCALE);
        }
        Ok(())
    }

    /// Refuses a key that its kind of workload would ignore.
    fn check_keys(&self) -> Result<()> {
        let name = &self.name;
        let (is_sysbench, is_tpch) = (self.sysbench.is_some(), !self.tpch.is_empty());
        let is_soak = self.measure == Measure::Leak;
        for (key, is_given, applies) in [
            ("rows", self.rows.is_some(), is_sysbench || self.probes_jit()),
            ("tables", self.tables.is_some(), is_sysbench),
            ("scale_factor", self.scale_factor.is_some(), is_tpch),
            ("scale", !self.scale.is_empty(), !is_sysbench && !is_tpch),
            ("fillfactor", self.fillfactor.is_some(), !is_sysbench && !is_tpch),
            ("threads", !self.threads.is_empty(), !is_sysbench),
            ("iterations", self.iterations.is_some(), !is_sysbench),
            ("measure", is_soak, !is_sysbench),
            ("rate", !self.rate.is_empty(), !is_soak),
        ] {
            if is_given && !applies {
                refuse!(
                    "workload \"{name}\": {key} does not apply to this kind of workload; remove it"
                );
            }
        }
        if let Some(test) =
            self.sysbench.as_ref().filter(|test| !sysbench::TESTS.contains(&test.as_str()))
        {
            refuse!(
                "workload \"{name}\": sysbench has no test \"{test}\" here; use one of: {}",
                sysbench::TESTS.join(", ")
            );
        } else if self.scale_factor.is_some_and(|factor| !tpch::FACTORS.contains(&factor)) {
            refuse!("workload \"{name}\": scale_factor must be from 0.01 to 10000");
        } else if self.timeout.is_some_and(|timeout| timeout.0.as_millis() == 0) {
            refuse!("workload \"{name}\": the timeout must be 1ms or more");
        }
        Ok(())
    }

    pub fn has_dataset(&self) -> bool {
        !self.scale.is_empty() || self.sysbench.is_some() || !self.tpch.is_empty()
    }

    fn dataset(&self, scale: Option<u32>) -> Option<Dataset> {
        if self.sysbench.is_some() {
            Some(Dataset::Sysbench {
                tables: self.tables.unwrap_or(DEFAULT_TABLES),
                rows: self.rows.unwrap_or(DEFAULT_ROWS),
            })
        } else if !self.tpch.is_empty() {
            Some(Dataset::Tpch { factor: self.scale_factor.unwrap_or(DEFAULT_SCALE_FACTOR) })
        } else {
            Some(Dataset::Pgbench { scale: scale?, fillfactor: self.fillfactor.unwrap_or(100) })
        }
    }

    pub fn tpch_query(&self) -> Option<String> {
        Some(tpch::query(*self.tpch.0.first()?, self.scale_factor.unwrap_or(DEFAULT_SCALE_FACTOR)))
    }

    fn reads_pgbench_tables(&self) -> bool {
        matches!(self.script(false), Script::Named(_))
            || (self.names_pgbench_tables() && self.setup.is_none())
    }

    /// Every combination of the axes, unnumbered. `most_threads` holds where the file names none.
    pub fn cells(
        &self,
        workload_index: usize,
        cores: u32,
        most_threads: u32,
        scale_of: &dyn Fn(Fit) -> Result<u32, String>,
    ) -> impl Iterator<Item = Cell> {
        let count = move |count: Count, clients: u32| match count {
            Count::Exactly(count) => count,
            Count::PerCore(factor) => (factor * cores).min(Count::LIMIT),
            Count::Clients => clients,
        };
        let outer = self.scale.each().flat_map(|s| self.protocol.each().map(move |p| (s, p)));
        let inner = || self.clients.each().flat_map(|c| self.threads.each().map(move |t| (c, t)));
        let all = outer.flat_map(move |outer| inner().map(move |inner| (outer, inner)));
        let all = all.flat_map(|axes| self.rate.each().map(move |rate| (axes, rate)));
        let is_sysbench = self.sysbench.is_some();
        all.map(move |(((scale, protocol), (clients, threads)), rate)| {
            let clients = clients.map_or(1, |&clients| count(clients, 1));
            let threads = threads.map_or(most_threads, |&threads| count(threads, clients));
            let (size, scale) = match scale {
                None => (None, None),
                Some(&Scale::Exactly(scale)) => (None, Some(Ok(scale))),
                Some(&Scale::Fitting(fit)) => (Some(fit), Some(scale_of(fit))),
            };
            let (scale, skipped) =
                scale.transpose().map_or_else(|why| (None, Some(why)), |scale| (scale, None));
            Cell {
                number: 0,
                workload_index,
                workload: self.name.clone(),
                clients,
                threads: if is_sysbench { clients } else { threads.min(clients) },
                protocol: protocol.copied().unwrap_or(if is_sysbench {
                    Protocol::Prepared
                } else {
                    Protocol::Simple
                }),
                scale,
                size,
                rate: rate.copied(),
                measure: self.measure,
                family: is_sysbench.then_some("sysbench").or(self.tpch.0.first().map(|_| "tpch")),
                skipped,
                dataset: self.dataset(scale),
            }
        })
    }

    /// Without the extension, a probe is the plain SQL that it stands for.
    pub fn script(&self, with_extension: bool) -> Script {
        let rows = self.rows.unwrap_or(10);
        let text = match (&self.script, self.probe, self.builtin) {
            (Some(script), ..) => return Script::Text(script.text.clone()),
            _ if !self.tpch.is_empty() => &self.tpch_query().unwrap_or_default(),
            (_, Some(Probe::Jit), _) if with_extension => {
                &format!("SELECT benchprobe.jit(1, {rows})")
            }
            (_, Some(probe), _) if with_extension => &format!("SELECT benchprobe.{probe}()"),
            (_, Some(Probe::Jit), _) => &JIT_QUERY.trim().replace(":rows", &rows.to_string()),
            (_, Some(Probe::Txid), _) | (.., Some(Builtin::TxidCurrent)) => "SELECT txid_current()",
            (.., Some(Builtin::Select1)) => "SELECT 1",
            (.., None | Some(Builtin::Noop)) => "",
            (.., Some(builtin)) => return Script::Named(builtin),
        };
        Script::Text(format!("{text};\n"))
    }

    /// The iterations of a soak. The JIT probe's first hundreds are warm-up.
    pub fn soak_length(&self) -> u32 {
        self.iterations.unwrap_or(if self.probes_jit() { 1000 } else { 100_000 })
    }
}
