//! One variant's run while it is under way: its server, its pgbench, and what is counted.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use benchprobe_host::machine::CpuTicks;
use benchprobe_host::process::{Usage, family};

use super::counters::Counters;
use super::method::Method;
use super::monitor::Monitor;
use super::outcome::{Measured, Reading};
use super::target::Target;
use crate::experiment::plan::Plan;
use crate::experiment::workload::Cell;
use crate::interrupt;
use crate::load::pgbench::{Order, Pgbench};
use crate::load::tally::Tally;
use crate::process::family::Frozen;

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

/// The time as pgbench logs it: the wall clock, read once, plus the monotonic clock.
struct Clock {
    origin: Instant,
    wall: SystemTime,
}

impl Clock {
    fn at(&self, instant: Instant) -> u64 {
        let wall = self.wall + instant.duration_since(self.origin);
        wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
    }

    fn now(&self) -> u64 {
        self.at(Instant::now())
    }

    fn start() -> Self {
        // Being descheduled between the two readings would shift every edge.
        let readings = (0..5).map(|_| (Instant::now(), SystemTime::now(), Instant::now()));
        let (origin, wall, _) =
            readings.min_by_key(|(before, _, after)| *after - *before).expect("five");
        Self { origin, wall }
    }

    fn was_stepped(&self) -> bool {
        let fresh = Self::start();
        fresh.at(fresh.origin).abs_diff(self.at(fresh.origin)) > 2000
    }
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
    readings: Vec<Reading>,
    /// Awake time until the next sample of wait events.
    until_sample: Duration,
}

impl<'a> Session<'a> {
    /// Starts the server and the clients, and returns once all are connected.
    pub fn begin(target: &mut Target, setting: Setting<'a>) -> Result<Self> {
        let Setting { plan, cell, method, seed, scratch } = setting;
        let endpoint = target.wake(cell, method.cores)?;
        target.written = true;
        let mut monitor = Monitor::connect(&endpoint)?;
        let counters = Counters::read(monitor.connection()?)?;
        let with_extension = target.instruments.extension;
        let order = Order {
            endpoint: &endpoint.with("application_name", &monitor.clients_name),
            with_extension,
            cores: method.cores,
            seed,
            iterations: plan.workload(cell).iterations,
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
            server: target.cluster.pid(),
            with_extension: with_extension && plan.workload(cell).calls_extension(),
            clock,
            counters,
            readings: Vec::new(),
            until_sample: Duration::ZERO,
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
            self.pgbench.count_into(&mut self.tally)?;
        }
        Ok(())
    }

    /// Sleeps, and inside the window samples wait events at random moments.
    fn watch_until(&mut self, end: Instant) -> Result<()> {
        loop {
            interrupt::check()?;
            let left = end.saturating_duration_since(Instant::now());
            if self.readings.len() != 1 || left <= self.until_sample {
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
        let hold =
            self.frozen.is_none() && self.server.is_some() && self.setting.cell.clients > CROWD;
        if hold {
            self.freeze()?;
        }
        let server = self.server.map(|postmaster| {
            let mut members = family(postmaster);
            members.retain(|&pid| pid != self.monitor.pid());
            Usage::of(&members)
        });
        let client = Usage::of(&[self.pgbench.pid()]);
        self.readings.push(Reading { server, client, machine: CpuTicks::now() });
        match self.readings.len() {
            1 => self.tally.open_window(self.clock.now()),
            _ => self.tally.close_window(self.clock.now()),
        }
        if hold {
            self.thaw();
        }
        Ok(())
    }

    /// For a fixed number of transactions, all of which count.
    pub fn measure_everything(&mut self) {
        self.tally.open_window(0);
    }

    /// After pgbench has ended: judges its success, and reads what the server counted.
    pub fn conclude(&mut self) -> Result<Measured> {
        self.thaw();
        self.pgbench.count_into(&mut self.tally)?;
        self.pgbench.check(&self.tally)?;
        ensure!(!self.clock.was_stepped(), "the system clock was set during the run");
        self.monitor.await_departure(self.setting.cell.clients)?;
        let connection = self.monitor.connection()?;
        let counters = Counters::read(connection)?.since(&self.counters);
        let mut probes = None;
        if self.with_extension {
            connection.execute("SET default_transaction_read_only = off")?;
            connection.execute("SELECT benchprobe.flush()")?;
            probes = Some(connection.value(include_str!("../../sql/probes.sql"), &[])?);
            connection.execute("SELECT benchprobe.reset()")?;
        }
        let waits = self.monitor.waits.clone();
        Ok(Measured::new(self.setting, &self.tally, &self.readings, counters, waits, probes))
    }
}
