//! One sysbench process, whose test is wrapped so that it has a log and can be told to end.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use benchprobe_formats::sysbench;
use nix::sys::signal::Signal;

use super::gate::Gate;
use super::log::Logs;
use super::program::Program;
use super::tally::Tally;
use super::workspace::Workspace;
use super::{Request, Totals};
use crate::pg::connection::Endpoint;
use crate::pg::failure::{Failure, Fault};
use crate::pg::programs;
use crate::plan::cell::Cell;
use crate::spec::dataset::Dataset;
use crate::spec::keywords::Protocol;
use crate::sys::process::child::Child;
use crate::sys::process::placement;

/// The options that say which tables there are.
pub fn table_options(tables: u32, rows: u32) -> [String; 2] {
    [format!("--tables={tables}"), format!("--table-size={rows}")]
}

/// The options that say what to send.
pub fn options(cell: &Cell) -> Vec<String> {
    let mut options = vec![format!("--threads={}", cell.clients), "--rand-type=uniform".into()];
    options.extend((cell.protocol != Protocol::Prepared).then(|| "--db-ps-mode=disable".into()));
    options.extend(cell.rate.map(|rate| format!("--rate={rate}")));
    if let Some(Dataset::Sysbench { tables, rows }) = cell.dataset {
        options.extend(table_options(tables, rows));
    }
    options
}

/// sysbench with a test and a server; the caller adds options and the verb.
pub fn command(
    test: &str,
    endpoint: &Endpoint,
    schema: Option<&str>,
    workspace: &Workspace,
) -> Result<Command> {
    let mut command = endpoint.program(programs::sysbench()?);
    let test = match schema {
        Some(schema) => include_str!("qualify.lua").replace(":schema", schema),
        None => "require(\":test\")\n".into(),
    }
    .replace(":test", test);
    fs::write(workspace.file("test.lua"), test + include_str!("log.lua"))?;
    command.arg(workspace.file("test.lua"));
    // libpq takes a connection string for a database's name, but lets a port or a user beside it win.
    let endpoint = endpoint.with_one_port()?;
    let port = endpoint.get("port").unwrap_or("5432");
    command.args(["--db-driver=pgsql", "--pgsql-host=", "--pgsql-user="]);
    command
        .arg(format!("--pgsql-port={port}"))
        .arg(format!("--pgsql-db={}", padded(&endpoint.for_clients())));
    Ok(command)
}

/// sysbench 1.0 hands libpq its `--pgsql-db` as it is, but 1.1 as `dbname=VALUE sslmode=prefer`. So
/// the first keyword here is one that may be lost, and the last takes what follows as its value.
fn padded(conninfo: &str) -> String {
    format!("fallback_application_name=sysbench {conninfo} fallback_application_name=")
}

/// Its first error, which is on either stream. It goes on after some, and crashes after others.
pub fn complaint(lines: impl Iterator<Item = String>) -> Option<Failure> {
    let fatal: Vec<_> = lines.filter(|line| line.starts_with("FATAL:")).take(2).collect();
    let said = fatal.iter().map(|line| line["FATAL:".len()..].trim());
    let said: Vec<_> =
        said.filter(|line| !line.starts_with("failed query") && !line.starts_with('`')).collect();
    (!fatal.is_empty()).then(|| Failure::read(format!("sysbench: {:.500}", said.join("; "))))
}

pub struct Sysbench {
    process: Child,
    workspace: Workspace,
    logs: Logs,
    /// Its threads end once the first byte of this is set.
    end: File,
}

impl Sysbench {
    pub fn launch(
        test: &str,
        request: Request,
        workspace: Workspace,
        gate: Option<&Gate>,
    ) -> Result<Self> {
        let cell = request.cell;
        let mut command = command(test, request.endpoint, request.schema, &workspace)?;
        command.args(options(cell)).arg(format!("--rand-seed={}", (request.seed >> 1).max(1)));
        // The thread that reports never comes to the gate.
        command.args(gate.is_none().then_some("--report-interval=1"));
        command.args(["--time=0", "--events=0", "--histogram=on", "run"]);
        let (log, end) = (workspace.file("log"), File::create(workspace.file("end"))?);
        end.write_all_at(&[0], 0)?;
        command.env("BENCHPROBE_LOG", &log).env("BENCHPROBE_END", workspace.file("end"));
        command.envs(gate.map(|gate| ("BENCHPROBE_GATE", &gate.path)));
        workspace.capture(&mut command)?;
        placement::pin(&mut command, request.cores)?;
        let logs = gate.map_or_else(|| Logs::new(&log.to_string_lossy(), cell.clients), Gate::logs);
        Ok(Self { process: Child::spawn(&mut command, Signal::SIGKILL)?, workspace, logs, end })
    }

    fn failure(&self) -> Failure {
        let lines = self.workspace.lines("stdout").chain(self.workspace.lines("stderr"));
        let silent =
            "sysbench ended without a word, as it does when it loses its tables or its connection";
        complaint(lines).unwrap_or(Failure::new(Fault::Other, silent))
    }
}

impl Program for Sysbench {
    fn pid(&self) -> i32 {
        self.process.pid()
    }

    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn logs(&mut self) -> &mut Logs {
        &mut self.logs
    }

    /// No thread opens its log until all have connected.
    fn is_connected(&self, _: usize, _: &mut dyn FnMut() -> Result<usize>) -> Result<bool> {
        Ok(self.logs.exist())
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.process.status()?.is_some())
    }

    fn complaint(&self) -> Option<Failure> {
        Some(self.failure())
    }

    fn finish(&mut self) {
        // The byte is there already, so this needs no room; a run that does not end is overdue.
        _ = self.end.write_all_at(&[1], 0);
    }

    fn count(&mut self, tally: &Tally) -> Result<Totals> {
        let status = self.process.status()?.context("sysbench has not ended")?;
        let run = sysbench::parse(self.workspace.lines("stdout")).unwrap_or_default();
        if !status.success() || run.failure.is_some() || run.tps.is_none() {
            let crash =
                status.signal().map_or(String::new(), |signal| format!(" (signal {signal})"));
            let failure = self.failure();
            bail!(Failure { message: failure.message + &crash, ..failure });
        }
        let is_whole = run.transactions == Some(tally.done as f64);
        ensure!(is_whole, "sysbench's log lacks transactions; is the disk full?");
        ensure!(tally.measured > 0.0, "no transaction ran in the measured time");
        let totals = Totals { errors: run.errors.unwrap_or_default() as u64, ..tally.count() };
        if !tally.is_paced {
            return Ok(totals);
        }
        // Only sysbench knows how long a transaction was in its queue.
        let mean_latency_us = run.latency_ms.map(|ms| ms * 1e3);
        Ok(Totals { latencies: run.histogram, mean_latency_us, awake_p99_us: None, ..totals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_keyword_reaches_libpq_through_either_version() {
        let given = "user='u' host='h' dbname='a b' sslmode='verify-full' service='s'";
        for sent in [padded(given), format!("dbname={} sslmode=prefer", padded(given))] {
            let (given, sent) = (Endpoint::parse(given).unwrap(), Endpoint::parse(&sent).unwrap());
            for keyword in ["user", "host", "dbname", "sslmode", "service"] {
                assert_eq!(sent.get(keyword), given.get(keyword));
            }
        }
    }
}
