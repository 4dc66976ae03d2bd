//! sysbench as a run's load. It has no log and cannot be told to end, so it runs for whole seconds,
//! and the measured ones are taken from its progress lines.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use benchprobe_formats::summary::Summary;
use benchprobe_formats::sysbench;
use nix::sys::signal::Signal;

use super::tally::PROGRESS_POINTS;
use super::workspace::Workspace;
use super::{Load, Request, Totals};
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
    match schema {
        Some(schema) => {
            let script =
                include_str!("qualify.lua").replace(":schema", schema).replace(":test", test);
            fs::write(workspace.file("test.lua"), script)?;
            command.arg(workspace.file("test.lua"))
        }
        None => command.arg(test),
    };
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
    /// The measured seconds are those after the first and up to the second.
    window: (u64, u64),
}

impl Sysbench {
    /// `times` are the warm-up and the measured time.
    pub fn launch(test: &str, request: Request, times: [Duration; 2]) -> Result<Self> {
        let (cell, workspace) = (request.cell, Workspace::new(request.scratch)?);
        let [warmup, duration] = times.map(|time| time.as_secs_f64().ceil() as u64);
        let window = (warmup, warmup + duration);
        let mut command = command(test, request.endpoint, request.schema, &workspace)?;
        command.args(options(cell)).arg(format!("--rand-seed={}", (request.seed >> 1).max(1)));
        // The last second's line may not be printed.
        command.arg(format!("--time={}", window.1 + 1));
        command.args(["--events=0", "--report-interval=1", "--histogram=on", "run"]);
        workspace.capture(&mut command)?;
        placement::pin(&mut command, request.cores)?;
        Ok(Self { process: Child::spawn(&mut command, Signal::SIGKILL)?, workspace, window })
    }

    fn failure(&self) -> Failure {
        let lines = self.workspace.lines("stdout").chain(self.workspace.lines("stderr"));
        let silent =
            "sysbench ended without a word, as it does when it loses its tables or its connection";
        complaint(lines).unwrap_or(Failure::new(Fault::Other, silent))
    }
}

impl Load for Sysbench {
    fn pid(&self) -> Option<i32> {
        Some(self.process.pid())
    }

    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn is_connected(&mut self, _: &mut dyn FnMut() -> Result<usize>) -> Result<bool> {
        Ok(self
            .workspace
            .lines("stdout")
            .any(|line| line.starts_with("Threads started") || line.starts_with("[ ")))
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.process.status()?.is_some())
    }

    fn complaint(&self) -> Option<Failure> {
        Some(self.failure())
    }

    fn conclude(&mut self) -> Result<Totals> {
        let status = self.process.status()?.context("sysbench has not ended")?;
        let run = sysbench::parse(self.workspace.lines("stdout")).unwrap_or_default();
        if !status.success() || run.failure.is_some() || run.tps.is_none() {
            let crash =
                status.signal().map_or(String::new(), |signal| format!(" (signal {signal})"));
            let failure = self.failure();
            bail!(Failure { message: failure.message + &crash, ..failure });
        }
        count(&run, self.window)
    }
}

fn count(run: &Summary, (from, to): (u64, u64)) -> Result<Totals> {
    let mut count = Totals::default();
    let (mut start, mut series) = (0.0, Vec::new());
    // When sysbench is starved, one line stands for several seconds.
    for &(end, tps) in &run.progress {
        let inside = (end.min(to as f64) - f64::max(start, from as f64)).max(0.0);
        count.measured += tps * inside;
        series.extend(std::iter::repeat_n(tps, inside as usize));
        start = end;
    }
    ensure!(count.measured > 0.0, "no transaction ran in the measured time");
    let step = series.len().div_ceil(PROGRESS_POINTS).max(1);
    let means = series.chunks_exact(step).map(|seconds| seconds.iter().sum::<f64>() / step as f64);
    let mean_latency_us = run.latency_ms.map(|ms| ms * 1e3);
    Ok(Totals {
        seconds: series.len() as f64,
        done: run.transactions.unwrap_or_default() as u64,
        errors: run.errors.unwrap_or_default() as u64,
        latencies: run.histogram.clone(),
        mean_latency_us,
        progress: Some((step as f64, means.collect())),
        typical: Duration::from_micros(mean_latency_us.unwrap_or_default() as u64),
        ..count
    })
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

    #[test]
    fn only_the_measured_seconds_count_even_if_a_line_is_missing() {
        let progress = vec![(1.0, 5.0), (2.0, 100.0), (4.0, 200.0), (5.0, 7.0)];
        let found = count(&Summary { progress, ..Default::default() }, (1, 4)).unwrap();
        assert_eq!((found.measured, found.seconds), (500.0, 3.0));
        assert_eq!(found.progress, Some((1.0, vec![100.0, 200.0, 200.0])));
    }
}
