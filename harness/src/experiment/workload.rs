//! What a workload sends, and the cells that its axes make.

use anyhow::Result;
use serde::Serialize;

use super::file::{Builtin, Measure, Probe, Protocol, Workload};
use super::units::Count;
use crate::error::refuse;

const DEFAULT_SCALE: u32 = 1;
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
    pub measure: Measure,
}

impl Cell {
    pub fn title(&self) -> String {
        format!("{}/{}", self.workload, self.clients)
    }
}

/// What pgbench is given.
pub enum Script {
    Text(String),
    /// One of pgbench's own.
    Named(Builtin),
}

impl Workload {
    /// Checks the keys against each other, and fills in what was left out.
    pub fn resolve(&mut self) -> Result<()> {
        let script = self.script.as_ref().map(|script| script.stem());
        let kinds =
            [script, self.probe.map(|p| p.to_string()), self.builtin.map(|b| b.to_string())];
        let mut given = kinds.into_iter().flatten();
        let (Some(kind), None) = (given.next(), given.next()) else {
            refuse!(
                "workload \"{}\" needs exactly one of the keys script, probe and builtin",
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
        within("rows", self.rows, 1, 100_000)?;
        self.scale.0.iter().try_for_each(|&scale| within("scale", Some(scale), 1, 1_000_000))?;
        if self.rows.is_some() && self.probe != Some(Probe::Jit) {
            refuse!("workload \"{name}\": rows is for probe = \"jit\"; remove it");
        }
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
    ) -> impl Iterator<Item = Cell> {
        let count = move |count: Count, clients: u32| match count {
            Count::Exactly(count) => count,
            Count::PerCore(factor) => (factor * cores).min(Count::LIMIT),
            Count::Clients => clients,
        };
        let outer = self.scale.each().flat_map(|s| self.protocol.each().map(move |p| (s, p)));
        let inner = || self.clients.each().flat_map(|c| self.threads.each().map(move |t| (c, t)));
        let all = outer.flat_map(move |outer| inner().map(move |inner| (outer, inner)));
        all.map(move |((scale, protocol), (clients, threads))| {
            let clients = clients.map_or(1, |&clients| count(clients, 1));
            Cell {
                number: 0,
                workload_index,
                workload: self.name.clone(),
                clients,
                threads: threads
                    .map_or(most_threads, |&threads| count(threads, clients))
                    .min(clients),
                protocol: protocol.copied().unwrap_or(Protocol::Simple),
                scale: scale.copied(),
                measure: self.measure,
            }
        })
    }

    /// Without the extension, a probe is the plain SQL that it stands for.
    pub fn script(&self, with_extension: bool) -> Script {
        let rows = self.rows.unwrap_or(10);
        let text = match (&self.script, self.probe, self.builtin) {
            (Some(script), ..) => return Script::Text(script.text.clone()),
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
