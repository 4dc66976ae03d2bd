//! One variant's run while it is under way: its server, its load, and what is counted.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use benchprobe_host::machine::CpuTicks;
use benchprobe_host::process::{self, Usage};
use benchprobe_model::record::Resting;
use benchprobe_model::run::Metrics;
use nix::sys::signal::Signal;

use super::conditions::Conditions;
use super::lengths::CROWD;
use super::method::{Method, Purpose};
use crate::instrument::counters::Counters;
use crate::instrument::measured::{Measured, Probes, Reading, first_metrics};
use crate::instrument::monitor::Monitor;
use crate::instrument::others::Others;
use crate::instrument::peak::Peak;
use crate::instrument::perf::Sampler;
use crate::instrument::sharing::Sharing;
use crate::instrument::statements::Statements;
use crate::load::fleet::Fleet;
use crate::load::local::Local;
use crate::load::{self, Load, Request, pgbench};
use crate::pg::cluster::Cluster;
use crate::pg::failure::{Failure, Fault};
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::spec::workload::Script;
use crate::sys::interrupt;
use crate::sys::process::family::{self, Family, Frozen};
use crate::sys::process::placement;
use crate::target::Target;
use crate::target::access::Access;

/// How often the logs are read while a variant stays awake.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);
/// A transaction that takes longer than this may be waiting for something.
const SLOW: Duration = Duration::from_millis(2);

pub struct Session<'a> {
    // First, so that everything is thawed before it is ended.
    frozen: Option<Frozen>,
    pub load: Box<dyn Load>,
    cell: &'a Cell,
    method: &'a Method,
    monitor: Monitor,
    /// Where only the clients rest, and in the pilot for that.
    others: Option<Others>,
    patience: Duration,
    server: Option<i32>,
    family: Family,
    peak: Option<Peak>,
    /// Its failure is not the variant's.
    sampler: Option<Result<Sampler>>,
    with_extension: bool,
    allows_conflicts: bool,
    metrics: Metrics,
    started: Instant,
    counters: Counters,
    statements: Option<Statements>,
    samples_waits: bool,
    readings: Vec<Reading>,
    /// Awake time until the next sample of wait events.
    until_sample: Duration,
}

fn launch(
    conditions: Conditions,
    method: &Method,
    variant: &Variant,
    access: &Access,
    name: &str,
) -> Result<Box<dyn Load>> {
    let workload = &conditions.cell.workload;
    let endpoint = conditions.endpoint(access, name, |awake| method.timeout(awake));
    let request = Request {
        cores: method.cores_at_first(),
        iterations: workload.iterations(),
        ..conditions.request(variant, access, &endpoint)
    };
    Ok(match conditions.tools.hosts.is_empty() {
        true => Box::new(Local::launch(request, SLOW, method.resting)?),
        false => Box::new(Fleet::launch(request)?),
    })
}

impl<'a> Session<'a> {
    /// Starts the server and the clients.
    pub fn begin(
        target: &mut Target,
        conditions: Conditions<'a>,
        method: &'a Method,
    ) -> Result<Self> {
        let cell = conditions.cell;
        let access =
            target.wake(cell, method.cores_at_first(), method.purpose == Purpose::Explain)?;
        let mut monitor = Monitor::connect(
            &access.watcher,
            access.last_xid,
            cell.clients,
            method.rests_clients(),
        )?;
        let others = (method.resting != Resting::Frozen).then(|| Others::before(&mut monitor));
        let connection = monitor.connection()?;
        let metrics = first_metrics(connection, access.schema.as_deref())?;
        let counters = Counters::read(connection)?;
        // Last, and first again at the end: whatever is sent between them would count as the script's.
        let statements =
            access.instruments.statements.then(|| Statements::read(connection)).transpose()?;
        monitor.expect_clients();
        // Backends that last for one transaction are easily missed.
        monitor.has_seen_clients |= cell.workload.reconnects;
        let with_extension = access.instruments.extension;
        let server = target.cluster().and_then(Cluster::pid);
        let sampler = server.filter(|_| method.purpose == Purpose::Profile).map(|postmaster| {
            let work = (method.lengths.warmup + method.lengths.duration)
                * method.cores_used().min(cell.clients);
            let is_member = |pid: &i32| *pid != monitor.pid();
            let members = || process::family(postmaster).into_iter().filter(is_member).collect();
            Sampler::attach(members, work, conditions.scratch)
        });
        Ok(Self {
            frozen: None,
            sampler,
            family: Family::with_helpers(server.map(process::family).unwrap_or_default()),
            peak: server.filter(|_| method.follows_peak).map(Peak::of),
            others: others.transpose()?,
            patience: conditions.patience,
            started: Instant::now(),
            load: launch(conditions, method, target.variant, &access, &monitor.clients_name)?,
            cell,
            method,
            monitor,
            server,
            with_extension,
            allows_conflicts: pgbench::allows_conflicts(&cell.workload, target.variant),
            statements,
            samples_waits: method.purpose == Purpose::Pilot || target.variant.gathers_causes,
            metrics,
            counters,
            readings: Vec::new(),
            until_sample: method.sampling.mul_f64(fastrand::f64()),
        })
    }

    /// Whether all are connected. It fails once they have had time enough `since` they could begin.
    pub fn has_clients(&mut self, since: Instant) -> Result<bool> {
        let clients = self.cell.clients;
        let patience = Duration::from_secs(60) + Duration::from_millis(200) * clients;
        self.ensure_running()?;
        let mut backends = || Ok(self.monitor.backends()?.len());
        let are_connected = self.load.is_connected(&mut backends)?;
        ensure!(
            are_connected || since.elapsed() < patience,
            "{clients} clients did not connect in {} s",
            patience.as_secs()
        );
        Ok(are_connected)
    }

    pub fn await_clients(&mut self) -> Result<()> {
        let start = Instant::now();
        interrupt::poll(Duration::MAX, || Ok(self.has_clients(start)?.then_some(())))?;
        self.look_for_clients(Duration::from_millis(250))?;
        // They are connected now, unless the load is over already.
        if self.has_ended()? { Ok(()) } else { self.monitor.check_seen(Duration::MAX) }
    }

    /// Until one has been seen on the server, or the load has ended.
    fn look_for_clients(&mut self, patience: Duration) -> Result<()> {
        let look = || {
            let monitor = &mut self.monitor;
            let is_done =
                monitor.has_seen_clients || !monitor.is_direct || !monitor.backends()?.is_empty();
            Ok((is_done || self.load.has_ended()?).then_some(()))
        };
        interrupt::poll(patience, look).map(drop)
    }

    pub fn has_usual_policy(&self) -> bool {
        self.server.into_iter().flat_map(process::family).all(placement::has_usual_policy)
    }

    /// Takes a crowd that has started on every core to those on which it is measured.
    pub fn move_to_cores(&mut self, may_batch: bool) -> Result<()> {
        let roots = self.living_client()?.into_iter().chain(self.server);
        let mut tasks =
            Vec::from_iter(roots.flat_map(process::family).flat_map(placement::threads));
        if self.method.cores_at_first() != self.method.cores {
            placement::repin(&tasks, self.method.cores)?;
        }
        // pgbench shares pinned cores with hundreds of backends. If each that it woke took the core
        // from it, a small change in what it sends would read twice as large.
        if may_batch && self.method.cores.is_some() {
            tasks.retain(|pid| !self.family.helpers.contains(pid));
            placement::forbid_preempting(&tasks);
        }
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        if self.has_ended()? {
            bail!(
                self.load.complaint().unwrap_or(Failure::new(Fault::Other, "pgbench ended early"))
            );
        }
        Ok(())
    }

    pub fn has_ended(&mut self) -> Result<bool> {
        self.load.has_ended()
    }

    fn living_client(&mut self) -> Result<Option<i32>> {
        Ok(if self.has_ended()? { None } else { self.load.pid() })
    }

    pub fn freeze(&mut self) -> Result<()> {
        if self.method.rests_clients() {
            return self.load.rest(self.patience).and_then(|()| self.monitor.check_xids());
        } else if self.frozen.is_some() || self.server.is_none() {
            return Ok(());
        }
        let roots = Vec::from_iter(self.living_client()?.into_iter().chain(self.server));
        let (frozen, at) = self.family.freeze(&roots);
        self.frozen = Some(frozen);
        self.load.pause(at);
        Ok(())
    }

    pub fn thaw(&mut self) {
        self.load.end_rest();
        if let Some(frozen) = &mut self.frozen {
            frozen.thaw_helpers();
            self.load.resume();
            self.frozen = None;
        }
    }

    /// One slice. Returns the time that waking and stopping took. The logs are read afterwards,
    /// when nobody is being timed.
    pub fn take_turn(&mut self, slice: Duration) -> Result<Duration> {
        if self.load.sits_out(slice) {
            return Ok(Duration::ZERO);
        }
        let start = Instant::now();
        self.thaw();
        let waking = start.elapsed();
        self.watch_until(Instant::now() + slice)?;
        let start = Instant::now();
        self.freeze()?;
        let change = waking + start.elapsed();
        self.load.keep_up(None)?;
        self.peak.iter_mut().for_each(|peak| peak.look_if_due(&self.family.helpers));
        Ok(change)
    }

    /// Lets it run for `time`, or until the load ends.
    pub fn run_for(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < time && !self.has_ended()? {
            let step = DRAIN_INTERVAL.max(Duration::from_millis(self.cell.threads.into()));
            self.watch_until(Instant::now() + time.saturating_sub(start.elapsed()).min(step))?;
            self.load.keep_up(Some(start + time))?;
            self.peak.iter_mut().for_each(|peak| peak.look_if_due(&self.family.helpers));
            if self.server.is_none() {
                self.look_for_clients(Duration::ZERO)?;
            }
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
                || (self.method.purpose != Purpose::Measure && !self.readings.is_empty());
            if !measuring || !self.samples_waits || left <= self.until_sample {
                std::thread::sleep(left);
                self.until_sample = self.until_sample.saturating_sub(left);
                return Ok(());
            }
            std::thread::sleep(self.until_sample);
            self.monitor.sample_waits()?;
            self.until_sample = self.method.sampling.mul_f64(0.5 + fastrand::f64());
        }
    }

    /// The first call opens the measured window, and the second closes it.
    pub fn mark_edge(&mut self) -> Result<()> {
        let cell = self.cell;
        // A fixed rate would count a pause as latency.
        let hold = !self.method.sliced
            && self.server.is_some()
            && cell.clients > CROWD
            && cell.rate.is_none();
        if hold {
            // With the clients stopped, there is a core on which to find the server's processes.
            family::send(self.living_client()?.as_slice(), Signal::SIGSTOP);
            self.load.pause(Instant::now());
            self.freeze()?;
        }
        self.take_reading(self.load.pid());
        self.load.mark_edge()?;
        self.peak.iter_mut().for_each(|peak| peak.look(&self.family.helpers));
        if hold {
            self.thaw();
        }
        self.others.iter_mut().try_for_each(|others| others.look_again(&mut self.monitor))
    }

    fn take_reading(&mut self, pgbench: Option<i32>) {
        let mut members = self.server.map(process::family).unwrap_or_default();
        members.retain(|&pid| pid != self.monitor.pid());
        let sharing = Sharing::read(self.server, &members, self.method.cores.is_some());
        let server = self.server.map(|_| Usage::of(&members));
        let client = pgbench.map(|pid| Usage::of(&[pid]));
        self.readings.push(Reading { server, client, sharing, machine: CpuTicks::now() });
        self.sampler.iter_mut().flatten().for_each(Sampler::mark_edge);
    }

    /// For a fixed number of transactions, all of which count. The server's CPU then includes
    /// connecting.
    pub fn measure_everything(&mut self) -> Result<()> {
        self.take_reading(None);
        // Nothing can lead pgbench away from a throwaway cluster, and looking would take its core.
        if self.server.is_some() { Ok(()) } else { self.look_for_clients(Duration::from_secs(1)) }
    }

    /// Cancels the transactions in flight, if their backends can be seen, and lets the load end.
    pub fn cut_short(&mut self) -> Result<()> {
        self.thaw();
        let is_seen = self.monitor.is_direct && !self.monitor.backends()?.is_empty();
        if is_seen && self.load.expect_cancelling() {
            let patience = self.patience;
            let mut cancel = || self.monitor.cancel_clients().and_then(|()| self.load.has_ended());
            interrupt::poll(patience, || Ok(cancel()?.then_some(())))?;
        }
        Ok(())
    }

    /// Whether its server has no process that it did not have before, as a next cell must find it.
    pub fn has_left_nothing(&self) -> bool {
        let family = || self.server.map(process::family).unwrap_or_default();
        let is_clear =
            || Ok(family().iter().all(|pid| self.family.helpers.contains(pid)).then_some(()));
        let patience = Duration::from_millis(20 + u64::from(self.cell.clients));
        interrupt::poll(patience, is_clear).is_ok_and(|clear| clear.is_some())
    }

    /// After the load has ended: judges its success, and reads what the server counted.
    pub fn conclude(&mut self) -> Result<Measured> {
        self.thaw();
        let count = self.load.conclude()?;
        self.monitor.await_departure(self.cell.clients)?;
        if self.readings.len() == 1 {
            self.take_reading(None);
        }
        if self.server.is_none() {
            let at_work = count.typical.mul_f64(count.done as f64) / self.cell.clients;
            // At a fixed rate, latencies overlap.
            let window = Duration::try_from_secs_f64(count.seconds).unwrap_or_default();
            self.monitor.check_seen(at_work.min(window))?;
        }
        let connection = self.monitor.connection()?;
        let statements =
            self.statements.as_ref().map(|_| Statements::read(connection)).transpose()?;
        let mut counters = Counters::read(connection)?.since(&self.counters);
        let mut seen = std::mem::take(&mut self.metrics);
        if !self.cell.workload.is_sysbench() && !count.is_cut_short {
            pgbench::check_conflicts(count.errors, self.allows_conflicts)?;
            let retries = self.allows_conflicts.then(|| pgbench::retries(self.load.workspace()));
            (seen.retried, seen.retries) = retries.map(<(_, _)>::from).unzip();
        }
        if let Some((before, mut now)) = self.statements.as_ref().zip(statements) {
            // pgbench first looks at a builtin's tables, once. The builtin has no branches.
            if matches!(self.cell.workload.script(self.with_extension), Script::Named(_)) {
                now.keep_frequent(before, count.done as f64 / 2.0);
            }
            seen.statements = now.since(before, &mut counters);
        }
        let probes = self.with_extension.then(|| Probes::take(connection, self.server.is_some()));
        let probes = probes.transpose()?.unwrap_or_default();
        (seen.waits, seen.wait_samples) = (self.monitor.waits.clone(), Some(self.monitor.samples));
        seen.backend_peak_bytes = self.peak.as_ref().and_then(|peak| Some(peak.bytes? as f64));
        seen.all_seconds = Some(self.started.elapsed().as_secs_f64());
        let threads = load::threads(self.cell, self.method.resting);
        let others = self.others.as_ref().map(|others| others.seen);
        let stacks =
            self.sampler.take().map(|sampler| Ok(sampler?.finish()?.for_each_of(count.measured)));
        let measured = Measured::new(threads, count, &self.readings, counters, probes, seen);
        Ok(Measured { stacks, ..measured.beside(others) })
    }
}
