//! pgbench on several machines as one run's load.
//!
//! All log in before any starts. The window opens once all are running, and none is told to end
//! until it has closed on all.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::host::{Host, quoted};
use super::tally::Tally;
use super::workspace::Workspace;
use super::{Load, Request, Totals, pgbench};
use crate::pg::failure::Failure;
use crate::plan::cell::Cell;
use crate::sys::interrupt;

const OPENSSH: [&str; 7] =
    ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "{host}"];

pub struct Fleet {
    hosts: Vec<Host>,
    workspace: Workspace,
    least_backends: usize,
}

/// Part `index` of `total` when that is dealt out in `parts`.
fn share(total: u32, index: usize, parts: usize) -> u32 {
    (total + (parts - 1 - index) as u32) / parts as u32
}

impl Fleet {
    pub fn launch(request: Request) -> Result<Self> {
        let Request { tools, cell, variant, scratch, .. } = request;
        let openssh = OPENSSH.map(String::from);
        let launcher = if tools.launcher.is_empty() { &openssh[..] } else { &tools.launcher };
        let program = tools.hosts_pgbench.as_deref().unwrap_or("pgbench");
        let settings = variant.session_settings(&cell.workload, request.with_extension);
        // Another machine has other defaults, and must still reach this very database.
        let endpoint = request.endpoint.with_settings(&settings).spelt_out()?;
        let secrets = endpoint.secret_lines();
        let endpoint = if secrets.is_empty() { endpoint } else { endpoint.with("service", "own") };
        let scripts = pgbench::scripts(request)?;
        let parts = tools.hosts.len().min(cell.clients.min(cell.rate.unwrap_or(u32::MAX)) as usize);

        let (mut hosts, mut starts) = (Vec::new(), Vec::new());
        for (index, name) in tools.hosts.iter().take(parts).enumerate() {
            let clients = share(cell.clients, index, parts);
            let rate = cell.rate.map(|rate| share(rate, index, parts));
            let own = Cell { clients, threads: cell.threads.min(clients), rate, ..cell.clone() };
            let mut tally = Tally::new(0, clients, u64::MAX);
            tally.is_paced = rate.is_some();
            let mut host =
                Host::open(name, launcher, own.threads, tally, Workspace::new(scratch)?)?;
            // These are the shell's own commands, so they show on no command line.
            if let Some(password) = endpoint.password() {
                host.send(&format!("export PGPASSWORD={}", quoted([password])?))?;
            }
            if !secrets.is_empty() {
                let file = quoted([format!("[own]\n{secrets}")])?;
                host.send(&format!("printf %s {file} >service; export PGSERVICEFILE=service"))?;
            }
            for script in &scripts {
                let [text, name] = [&script.text, &script.name].map(|word| quoted([word]));
                host.send(&format!("printf %s {} >./{}", text?, name?))?;
            }
            host.send(&quoted(["prepare", program, &(clients + own.threads + 64).to_string()])?)?;

            let mut words = vec!["start".to_owned(), program.to_owned()];
            words.extend(pgbench::options(&own, variant, &scripts, Path::new(".")));
            words.extend(pgbench::run_options(
                Request { seed: request.seed.wrapping_add(index as u32), ..request },
                "log",
            ));
            words.push(endpoint.for_clients());
            starts.push(quoted(words)?);
            hosts.push(host);
        }
        // A pooler has fewer backends than clients.
        let least_backends =
            if request.endpoint.connect()?.is_direct()? { cell.clients as usize } else { 1 };
        let least_backends = if cell.workload.reconnects { 0 } else { least_backends };
        let mut fleet = Self { hosts, least_backends, workspace: Workspace::new(scratch)? };
        fleet.await_all(|host| host.is_ready)?;
        fleet.hosts.iter_mut().zip(starts).try_for_each(|(host, start)| host.send(&start))?;
        Ok(fleet)
    }

    /// A host that stays silent is an error of its own, so this ends.
    fn await_all(&mut self, holds: impl Fn(&Host) -> bool) -> Result<()> {
        let all = || self.keep_up(None).map(|()| self.hosts.iter().all(&holds).then_some(()));
        interrupt::poll(Duration::MAX, all).map(drop)
    }

    fn keep_output(&self) -> Result<()> {
        ["stdout", "stderr"].iter().try_for_each(|stream| {
            let text: String = self.hosts.iter().flat_map(|host| host.printed(stream)).collect();
            Ok(std::fs::write(self.workspace.file(stream), text)?)
        })
    }
}

impl Load for Fleet {
    fn pid(&self) -> Option<i32> {
        None
    }

    fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    fn is_connected(&mut self, backends: &mut dyn FnMut() -> Result<usize>) -> Result<bool> {
        if !self.hosts.iter().all(|host| host.is_running) {
            return Ok(false);
        }
        let seen = backends()?;
        ensure!(
            seen >= self.least_backends || self.has_ended()?,
            "the load hosts' clients are at work, but this server has {seen} of them; give a dsn that means the same server on every host, and so no localhost or socket"
        );
        Ok(true)
    }

    /// One that fails ends the run for all, as an error.
    fn has_ended(&mut self) -> Result<bool> {
        self.keep_up(None)?;
        let failed = self.hosts.iter_mut().find(|host| host.status.is_some_and(|code| code != 0));
        if let Some(Err(error)) = failed.map(Host::fetch) {
            return self.keep_output().and(Err(error));
        }
        Ok(self.hosts.iter().all(|host| host.status.is_some()))
    }

    fn complaint(&self) -> Option<Failure> {
        None
    }

    fn keep_up(&mut self, _: Option<Instant>) -> Result<()> {
        self.hosts.iter_mut().try_for_each(Host::listen)
    }

    fn mark_edge(&mut self) -> Result<()> {
        let edges = self.hosts[0].edges + 1;
        self.hosts.iter_mut().try_for_each(|host| host.send("edge"))?;
        self.await_all(|host| host.edges == edges)
    }

    fn finish(&mut self) {
        // A host that cannot be told shows as lost.
        self.hosts.iter_mut().for_each(|host| _ = host.send("finish"));
    }

    fn conclude(&mut self) -> Result<Totals> {
        // While one sends its log, the others must not take the silence for a lost harness.
        self.hosts.iter_mut().try_for_each(|host| host.send(": >fetching"))?;
        let counts = self.hosts.iter_mut().map(Host::count).collect::<Result<Vec<_>>>();
        self.keep_output()?;
        merge(&counts?).context("there is no load host")
    }
}

/// Rates add up, and histograms are merged.
fn merge(counts: &[Totals]) -> Option<Totals> {
    let sum = |figure: &dyn Fn(&Totals) -> f64| counts.iter().map(figure).sum::<f64>();
    let mut buckets = BTreeMap::new();
    counts
        .iter()
        .flat_map(|count| &count.latencies)
        .for_each(|&(us, n)| *buckets.entry(us).or_default() += n);
    let timed = |count: &Totals| count.latencies.iter().map(|bucket| bucket.1).sum::<u64>() as f64;
    let series = counts.iter().map(|count| count.progress.clone()).reduce(|a, b| {
        let ((step, a), (other_step, b)) = a.zip(b)?;
        (step == other_step).then(|| (step, a.iter().zip(b).map(|(a, b)| a + b).collect()))
    })?;
    let (seconds, done) =
        (sum(&|count| count.seconds) / counts.len() as f64, sum(&|count| count.done as f64));
    Some(Totals {
        measured: sum(&|count| count.measured / count.seconds) * seconds,
        seconds,
        done: done as u64,
        errors: counts.iter().map(|count| count.errors).sum(),
        latencies: buckets.into_iter().collect(),
        mean_latency_us: Some(
            sum(&|count| count.mean_latency_us.unwrap_or(0.0) * timed(count)) / sum(&timed),
        )
        .filter(|us| us.is_finite()),
        progress: series,
        client_busy: counts.iter().filter_map(|count| count.client_busy).reduce(f64::max),
        typical: Duration::from_secs_f64(
            sum(&|count| count.typical.as_secs_f64() * count.done as f64) / done.max(1.0),
        ),
        ..Totals::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_add_up_and_differ_by_one_at_most() {
        for (total, parts) in (1..200).flat_map(|total| (1..9).map(move |parts| (total, parts))) {
            let shares: Vec<_> = (0..parts).map(|index| share(total, index, parts)).collect();
            assert!(shares.iter().sum::<u32>() == total && shares[0] - shares[parts - 1] <= 1);
        }
    }

    #[test]
    fn a_slow_host_weighs_by_its_transactions_and_not_by_half() {
        let host = |n: u64, us: u64, seconds| Totals {
            measured: n as f64,
            seconds,
            done: n,
            latencies: vec![(us, n)],
            mean_latency_us: Some(us as f64),
            ..Totals::default()
        };
        let merged = merge(&[host(995, 10, 1.0), host(5, 2010, 2.0)]).unwrap();
        assert_eq!(
            (merged.measured / merged.seconds, merged.done, merged.mean_latency_us),
            (997.5, 1000, Some(20.0))
        );
        assert_eq!(benchprobe_stats::histogram::percentile(&merged.latencies, 0.99), Some(10));
    }
}
