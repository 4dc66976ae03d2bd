//! From a workload's keys, which may contradict each other, to a [`Workload`], which cannot.

use anyhow::Result;
use benchprobe_model::experiment::Measure;

use super::keywords::{Builtin, Probe};
use super::mix::Mix;
use super::units::{Axis, Count, Scale};
use super::workload::{Kind, Length, SYSBENCH_TESTS, Sends, Soak, Workload};
use super::{file, reading, tpch};
use crate::sys::error::refuse;

const DEFAULT_SCALE: Scale = Scale::Exactly(1);
const DEFAULT_SCALE_FACTOR: f64 = 0.1;
const DEFAULT_TABLES: u32 = 1;
const DEFAULT_ROWS: u32 = 10_000;
const DEFAULT_JIT_ROWS: u32 = 10;

impl file::Workload {
    /// Itself, or a workload for each of its TPC-H-derived queries or unweighted scripts.
    pub fn split(self) -> Vec<Self> {
        if self.tpch.0.len() <= 1 {
            return self.split_scripts();
        }
        let name = |query| format!("{} q{query:02}", self.name).trim_start().to_owned();
        self.tpch
            .0
            .iter()
            .map(|&query| Self { name: name(query), tpch: Axis(vec![query]), ..self.clone() })
            .collect()
    }

    /// Checks the keys against each other, and fills in its name and scale if they were left out.
    pub fn resolve(&mut self) -> Result<Workload> {
        let reads_pgbench_tables = self.builtin.is_some_and(Builtin::is_pgbenchs)
            || self.setup.is_none()
                && self.mix().is_some_and(|mix| reading::names_pgbench_tables(&mix.whole.text));
        let given = self.given()?;
        let reads_pgbench_tables = reads_pgbench_tables && given.is_none();
        let (name, kind) = match self.read_log()? {
            Some((name, capture)) => (name, Kind::Replay(capture)),
            None => self.kind(reads_pgbench_tables || !self.scale.is_empty())?,
        };
        if self.name.is_empty() {
            self.name = name;
        }
        self.check_values()?;
        if self.scale.is_empty() && reads_pgbench_tables {
            self.scale.0.push(DEFAULT_SCALE);
        }
        Ok(Workload {
            name: self.name.clone(),
            kind,
            setup: self.setup.clone(),
            given,
            timeout: self.timeout.map(|timeout| timeout.0),
            warmup: self.warmup.map(|warmup| warmup.0),
            variables: self.variables.clone(),
            reconnects: self.connect,
            max_tries: self.max_tries,
        })
    }

    fn mix(&self) -> Option<Mix> {
        self.script.as_ref().map(|scripts| Mix::new(scripts, &self.weights, &self.rewrites))
    }

    /// With the name that it has unless it is given one.
    fn kind(&self, has_tables: bool) -> Result<(String, Kind)> {
        let duration = self.duration.map(|duration| duration.0);
        let length = match self.measure {
            Measure::Throughput => {
                self.iterations.map_or(Length::Time(duration), Length::Transactions)
            }
            Measure::Leak => Length::Soak(Soak {
                // The JIT probe's first hundreds are warm-up.
                iterations: self.iterations.unwrap_or(if self.probe == Some(Probe::Jit) {
                    1000
                } else {
                    100_000
                }),
                leak_margin: self.leak_margin,
                memory_cap: self.memory_cap,
            }),
        };
        let fillfactor = has_tables.then_some(self.fillfactor.unwrap_or(100));
        let pgbench = |name, sends| (name, Kind::Pgbench { sends, fillfactor, length });
        Ok(match (self.mix(), self.probe, self.builtin, &self.sysbench, self.tpch.0.first()) {
            (Some(mix), None, None, None, None) => pgbench(mix.name(), Sends::Script(mix)),
            (None, Some(probe), None, None, None) => {
                let sends = match probe {
                    Probe::Empty => Sends::EmptyProbe,
                    Probe::Txid => Sends::TxidProbe,
                    Probe::Jit => Sends::JitProbe { rows: self.rows.unwrap_or(DEFAULT_JIT_ROWS) },
                };
                pgbench(probe.to_string(), sends)
            }
            (None, None, Some(builtin), None, None) => {
                pgbench(builtin.to_string(), Sends::Builtin(builtin))
            }
            (None, None, None, Some(test), None) => {
                let (tables, rows) =
                    (self.tables.unwrap_or(DEFAULT_TABLES), self.rows.unwrap_or(DEFAULT_ROWS));
                let name = test.replace("oltp_", "sb-").replace('_', "-");
                (name, Kind::Sysbench { test: test.clone(), tables, rows, duration })
            }
            (None, None, None, None, Some(&query)) => {
                let factor = self.scale_factor.unwrap_or(DEFAULT_SCALE_FACTOR);
                (format!("q{query:02}"), Kind::Tpch { query, factor, length })
            }
            _ => refuse!(
                "workload \"{}\" needs exactly one of the keys script, replay, probe, builtin, sysbench and tpch",
                self.name
            ),
        })
    }

    fn check_values(&self) -> Result<()> {
        let name = &self.name;
        let within = |key: &str, value: Option<u32>, least: u32, most: u32| match value {
            Some(value) if !(least..=most).contains(&value) => {
                refuse!("workload \"{name}\": {key} is {value}; give {least} to {most}")
            }
            _ => Ok(()),
        };
        within("iterations", self.iterations, 1, 1_000_000_000)?;
        within("max_tries", self.max_tries, 0, 1_000_000)?;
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
        let is_blank = |line: &str| line.trim().is_empty() || line.trim().starts_with("--");
        let mix = self.mix();
        if let Some(script) =
            mix.iter().flat_map(Mix::sources).find(|s| s.text.lines().all(is_blank))
        {
            refuse!("{} has no command; write at least one statement", script.path.display());
        }
        Ok(())
    }

    /// Refuses a key that its kind of workload would ignore.
    fn check_keys(&self) -> Result<()> {
        let name = &self.name;
        let (is_sysbench, is_tpch) = (self.sysbench.is_some(), !self.tpch.is_empty());
        let is_soak = self.measure == Measure::Leak;
        for (key, is_given, applies) in [
            ("rows", self.rows.is_some(), is_sysbench || self.probe == Some(Probe::Jit)),
            ("tables", self.tables.is_some(), is_sysbench),
            ("scale_factor", self.scale_factor.is_some(), is_tpch),
            ("scale", !self.scale.is_empty(), !is_sysbench && !is_tpch),
            ("fillfactor", self.fillfactor.is_some(), !is_sysbench && !is_tpch),
            ("threads", !self.threads.is_empty(), !is_sysbench),
            ("iterations", self.iterations.is_some(), !is_sysbench),
            ("connect", self.connect, !is_sysbench && !is_soak),
            ("max_tries", self.max_tries.is_some(), !is_sysbench),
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
            self.sysbench.as_ref().filter(|test| !SYSBENCH_TESTS.contains(&test.as_str()))
        {
            refuse!(
                "workload \"{name}\": sysbench has no test \"{test}\" here; use one of: {}",
                SYSBENCH_TESTS.join(", ")
            );
        } else if let Some(Err(why)) = self.scale_factor.map(tpch::check_factor) {
            refuse!("workload \"{name}\": {why}");
        } else if self.timeout.is_some_and(|timeout| timeout.0.as_millis() == 0) {
            refuse!("workload \"{name}\": the timeout must be 1ms or more");
        }
        Ok(())
    }
}
