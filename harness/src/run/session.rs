//! One variant's run while it is under way: its server, its pgbench, and what is counted.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use benchprobe_host::machine::CpuTicks;
use benchprobe_host::process::{Usage, family};

use super::clock::Clock;
use super::counters::Counters;
use super::method::{Method, Purpose};
use super::monitor::Monitor;
use super::outcome::{Gathered, Measured, Reading};
use super::statements::Statements;
use super::target::Target;
use crate::experiment::plan::Plan;
use crate::experiment::workload::Cell;
use crate::interrupt;
use crate::load::pgbench::{Order, Pgbench};
use crate::load::tally::Tally;
use crate::process::family::Frozen;
use crate::server::cluster::Cluster;

/// How often the logs are read while a variant stays awake.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
/// With more clients than this, the harness itself can hardly get a core.
const CROWD: u32 = 64;

/// What is the same for every variant in a round.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub plan: &'a Plan,
    pub cell: &'a Cell,
    pub method: &'a Method,
    pub seed: u32,
    pub scratch: &'a Path,
}

pub struct Session<'a> {
    // First, so that everything is thawed before it is ended.
    frozen: Option<Frozen>,
    pub pgbench: Pgbench,
    pub tally: Tally,
    setting: Setting<'a>,
    monitor: Monitor,
    server: Option<i32>,
    with_extension: bool,
    clock: Clock,
    counters: Counters,
    statements: Option<Statements>,
    samples_waits: bool,
    readings: Vec<Reading>,
    /// Awake time until the next sample of wait events.
    until_sample: Duration,
}

impl<'a> Session<'a> {
    /// Starts the server and the clients, and returns once all are connected.
    pub fn begin(target: &mut Target, setting: Setting<'a>) -> Result<Self> {
        let Setting { plan, cell, method, seed, scratch } = setting;
        let awake = target.wake(cell, method.cores, method.purpose == Purpose::Explain)?;
        let mut monitor = Monitor::connect(&awake)?;
        let connection = monitor.connection()?;
        let statements =
            awake.instruments.statements.then(|| Statements::read(connection)).transpose()?;
        let counters = Counters::read(connection)?;
        let with_extension = awake.instruments.extension;
        let order = Order {
            endpoint: &awake.endpoint.with("application_name", &monitor.clients_name),
            with_extension,
            cores: method.cores,
            seed,
            iterations: plan.workload(cell).iterations,
            frame: ("", ""),
        };
        let clock = Clock::start();
        let tally = Tally::new(
            clock.now(),
            cell.clients,
            (plan.experiment.slice.0 / 10).as_micros() as u64,
        );
        let pgbench = Pgbench::launch(plan, cell, target.variant, &order, scratch)?;
        Ok(Self {
            frozen: None,
            pgbench,
            tally,
            setting,
            monitor,
            server: target.cluster().and_then(Cluster::pid),
            with_extension,
            statements,
            samples_waits: method.purpose == Purpose::Pilot || plan.gathers_causes(target.variant),
            clock,
            counters,
            readings: Vec::new(),
            until_sample: method.sampling.mul_f64(fastrand::f64()),
        })
    }

    pub fn await_clients(&mut self) -> Result<()> {
        let clients = self.setting.cell.clients;
        let patience = Duration::from_secs(60) + Duration::from_millis(200) * clients;
        let connected = interrupt::poll(patience, || {
            self.ensure_running()?;
            let all = |session: &mut Self| -> Result<bool> {
                Ok(session.pgbench.has_reported()
                    || session.monitor.backends()?.len() >= clients as usize)
            };
            Ok((self.pgbench.has_begun() && all(self)?).then_some(()))
        })?;
        connected.with_context(|| {
            format!("{clients} clients did not connect in {} s", patience.as_secs())
        })
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        if self.has_ended()? {
            bail!("{}", self.pgbench.complaint().unwrap_or("pgbench ended early".into()));
        }
        Ok(())
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        Ok(self.pgbench.status()?.is_some())
    }

    pub fn freeze(&mut self) -> Result<()> {
        if self.frozen.is_some() || self.server.is_none() {
            return Ok(());
        }
        let pgbench = (!self.has_ended()?).then(|| self.pgbench.pid());
        let (frozen, at) = Frozen::new(&pgbench.into_iter().chain(self.server).collect::<Vec<_>>());
        self.frozen = Some(frozen);
        self.tally.pause(self.clock.at(at));
        Ok(())
    }

    pub fn thaw(&mut self) {
        if self.frozen.is_some() {
            self.tally.resume(self.clock.now());
            self.frozen = None;
        }
    }

    /// One slice. The logs are read afterwards, when nobody is being timed.
    pub fn take_turn(&mut self, slice: Duration) -> Result<()> {
        let end = Instant::now() + slice;
        self.thaw();
        self.watch_until(end)?;
        self.freeze()?;
        self.pgbench.count_into(&mut self.tally)
    }

    /// Lets it run for `time`, or until pgbench ends.
    pub fn run_for(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < time && !self.has_ended()? {
            let step = DRAIN_INTERVAL.max(Duration::from_millis(self.setting.cell.threads.into()));
            self.watch_until(Instant::now() + time.saturating_sub(start.elapsed()).min(step))?;
            self.pgbench.count_until(&mut self.tally, start + time)?;
            self.monitor.check_xids()?;
        }
        Ok(())
    }

    /// Sleeps, and inside the window samples wait events at random moments.
    fn watch_until(&mut self, end: Instant) -> Result<()> {
        loop {
            interrupt::check()?;
            let left = end.saturating_duration_since(Instant::now());
            // Unmeasured runs must see the whole of a slow transaction, however late it ends.
            let measuring = self.readings.len() == 1
                || (self.setting.method.purpose != Purpose::Measure && !self.readings.is_empty());
            if !measuring || !self.samples_waits || left <= self.until_sample {
                std::thread::sleep(left);
                self.until_sample = self.until_sample.saturating_sub(left);
                return Ok(());
            }
            std::thread::sleep(self.until_sample);
            self.monitor.sample_waits()?;
            self.until_sample = self.setting.method.sampling.mul_f64(0.5 + fastrand::f64());
        }
    }

    /// The first call opens the measured window, and the second closes it.
    pub fn mark_edge(&mut self) -> Result<()> {
        let hold = self.frozen.is_none() && self.setting.cell.clients > CROWD;
        if hold && self.server.is_some() {
            // With the clients stopped, there is a core on which to find the server's processes.
            self.pgbench.halt();
            self.tally.pause(self.clock.now());
            self.freeze()?;
        }
        self.take_reading(Some(self.pgbench.pid()));
        match self.readings.len() {
            1 => self.tally.open_window(self.clock.now()),
            _ => self.tally.close_window(self.clock.now()),
        }
        if hold {
            self.thaw();
        }
        Ok(())
    }

    fn take_reading(&mut self, pgbench: Option<i32>) {
        let server = self.server.map(|postmaster| {
            let mut members = family(postmaster);
            members.retain(|&pid| pid != self.monitor.pid());
            Usage::of(&members)
        });
        let client = pgbench.map(|pid| Usage::of(&[pid]));
        self.readings.push(Reading { server, client, machine: CpuTicks::now() });
    }

    /// For a fixed number of transactions, all of which count. The server's CPU then includes
    /// connecting.
    pub fn measure_everything(&mut self) {
        self.tally.open_window(0);
        self.take_reading(None);
    }

    /// After pgbench has ended: judges its success, and reads what the server counted.
    pub fn conclude(&mut self) -> Result<Measured> {
        self.thaw();
        self.pgbench.count_into(&mut self.tally)?;
        self.pgbench.check(&self.tally)?;
        ensure!(!self.clock.was_stepped(), "the system clock was set during the run");
        self.monitor.await_departure(self.setting.cell.clients)?;
        if self.readings.len() == 1 {
            self.take_reading(None);
        }
        let connection = self.monitor.connection()?;
        let mut counters = Counters::read(connection)?.since(&self.counters);
        let statements = match &self.statements {
            Some(before) => Some(Statements::read(connection)?.since(before, &mut counters)),
            None => None,
        };
        // Someone else's records are only read.
        let owns_records = self.with_extension && self.server.is_some();
        if owns_records {
            connection.execute("SET default_transaction_read_only = off")?;
            connection.execute("SELECT benchprobe.flush()")?;
        }
        let probes = self
            .with_extension
            .then(|| connection.value(include_str!("../../sql/probes.sql"), &[]));
        let probes = probes.transpose()?.unwrap_or_default();
        if owns_records {
            connection.execute("SELECT benchprobe.reset()")?;
        }
        let (waits, wait_samples) = (self.monitor.waits.clone(), self.monitor.samples);
        let gathered = Gathered { counters, statements, waits, wait_samples, probes };
        Ok(Measured::new(self.setting, &self.tally, &self.readings, gathered))
    }
}
