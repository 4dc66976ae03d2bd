//! A soak: one long run on one connection, which looks for a leak.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use benchprobe_formats::context_log;
use benchprobe_formats::pgbench_log::Transaction;
use benchprobe_model::defaults;
use benchprobe_model::soak::{Census, EndedBy, Soak};
use serde::Deserialize;

use super::conditions::{Conditions, KeepOutput};
use crate::instrument::memory::Gauge;
use crate::instrument::monitor::{Monitor, UNSEEN};
use crate::instrument::trace::Trace;
use crate::load::Request;
use crate::load::clock::Clock;
use crate::load::pgbench::Pgbench;
use crate::load::tally::Tally;
use crate::plan::cell::Cell;
use crate::spec::workload::{self, Workload};
use crate::sys::{interrupt, text};
use crate::target::Target;

/// From when pgbench has begun.
const FINDING_TIME: Duration = Duration::from_secs(10);
const DEFAULT_CAP: u64 = 1 << 30;
/// One execution of a script is a soak in itself if it lasts this long, or grows by this much.
const LONG_SECONDS: f64 = 5.0;
const LONG_GROWTH: f64 = (32 << 20) as f64;
/// Pauses after a script, in which to see whether its memory comes back.
const AFTERWARDS: &str = "\n\\sleep 300 ms\n";
const AROUND_COMMIT: &str = "\n\\sleep 300 ms\nCOMMIT;\n\\sleep 300 ms\n";

/// On someone else's server, a backend that was taken for the soak's by mistake would be judged, and
/// perhaps ended. So there the client first prints its backend's pid, before the script has any say.
macro_rules! introduction {
    () => {
        "\\if :benchprobe_backend = 0
SELECT pg_catalog.pg_backend_pid() AS benchprobe_backend \\gset
\\shell echo soaked backend :benchprobe_backend
\\endif
"
    };
}

/// What goes before and after the script.
fn frame(workload: &Workload, once: bool, is_introduced: bool) -> (&'static str, &'static str) {
    match (once && workload.fits_in_a_transaction(), is_introduced) {
        (true, true) => (concat!(introduction!(), "BEGIN;\n"), AROUND_COMMIT),
        (true, false) => ("BEGIN;\n", AROUND_COMMIT),
        (false, true) => (introduction!(), if once { AFTERWARDS } else { "" }),
        (false, false) => ("", if once { AFTERWARDS } else { "" }),
    }
}

/// The longest record that the extension has of the backend.
#[derive(Deserialize)]
struct Recorded {
    probe: String,
    iterations: u64,
    positions: Vec<f64>,
    private_bytes: Vec<f64>,
    censuses: Vec<Census>,
}

/// Soaks one variant for at most `limit`. Its failure is a result, and no error.
pub fn run(
    target: &mut Target,
    conditions: Conditions,
    asked: workload::Soak,
    limit: Duration,
    keep: KeepOutput,
) -> Result<Soak> {
    if let Some(reason) = conditions.cell.skipped.as_ref().or(target.unfit.as_ref()) {
        return Ok(Soak::skipped(reason.clone()));
    }
    if let Some(reason) = target.cannot_run(conditions.cell) {
        return Ok(Soak::skipped(format!("it {reason}")));
    }
    let workload = &conditions.cell.workload;
    let iterations = asked.iterations;
    let start = Instant::now();
    let mut attempt = |iterations| -> Result<Soak> {
        let outcome = Attempt::begin(target, conditions, workload::Soak { iterations, ..asked })
            .and_then(|attempt| {
                attempt.map_or_else(
                    || Ok(unseen()),
                    |a| a.finish(target, limit.saturating_sub(start.elapsed()), keep),
                )
            });
        interrupt::check()?;
        outcome.and_then(|soak| target.rest(true).map(|()| soak)).or_else(|error| {
            let message = target.explain(&error);
            target.abandon();
            Ok(Soak::failed(message))
        })
    };
    if iterations > 1 && workload.may_loop() {
        let once = attempt(1)?;
        if is_a_soak_in_itself(&once, workload) {
            return Ok(once);
        }
    }
    attempt(iterations)
}

/// Without a loop in sight, memory that comes back may be a sort's or a hash's, and a long call may
/// leak once; only repeating it tells.
fn is_a_soak_in_itself(once: &Soak, workload: &Workload) -> bool {
    let start = once.private_bytes.first().copied().unwrap_or(0.0);
    let grew = |bytes: Option<f64>| bytes.is_some_and(|bytes| bytes >= start + LONG_GROWTH);
    let was_long = once.seconds >= Some(LONG_SECONDS) || grew(once.private_bytes.last().copied());
    once.ended_by != Some(EndedBy::Completion)
        || once.margin_bytes.is_some()
        || grew(once.after_transaction)
        || (was_long && workload.shows_a_loop())
}

fn unseen() -> Soak {
    Soak::skipped("its memory cannot be seen from here; install the extension on it")
}

struct Attempt<'a> {
    cell: &'a Cell,
    asked: workload::Soak,
    pgbench: Pgbench,
    monitor: Monitor,
    gauge: Gauge,
    clock: Clock,
    tally: Tally,
    trace: Trace,
    once: bool,
    is_introduced: bool,
    /// How often the backend that the client named was not on this server.
    misses: u32,
    with_extension: bool,
    backend: Option<i32>,
    loaded_jit: Option<bool>,
    /// When the backend was asked to log its memory contexts, and its private bytes then.
    censuses: Vec<(u64, u64)>,
    /// The server's log if censuses can be had from it, and its length at the last request.
    log: Option<(File, Option<u64>)>,
}

impl<'a> Attempt<'a> {
    fn begin(
        target: &mut Target,
        conditions: Conditions<'a>,
        asked: workload::Soak,
    ) -> Result<Option<Self>> {
        let (cell, iterations) = (conditions.cell, asked.iterations);
        let access = target.wake(cell, None, false)?;
        let mut monitor = Monitor::connect(&access.watcher, access.last_xid, 1, false)?;
        let (owned, connection) = (target.cluster().is_some(), monitor.connection()?);
        let gauge = if owned { Some(Gauge::Proc) } else { Gauge::for_remote(connection)? };
        let Some(gauge) = gauge else { return Ok(None) };
        let logger = target.cluster().filter(|_| connection.version() >= 140000);
        let log = logger.map(|cluster| File::open(cluster.log())).transpose()?;
        let once = iterations == 1 && cell.workload.may_loop();
        let endpoint = access.endpoint.with("application_name", &monitor.clients_name);
        let is_introduced = !owned && monitor.is_direct;
        let mut variant = target.variant.clone();
        if is_introduced {
            variant.spec.variables.0.insert("benchprobe_backend".into(), "0".into());
        }
        let request = Request {
            iterations: Some(iterations),
            frame: frame(&cell.workload, once, is_introduced),
            ..conditions.request(&variant, &access, &endpoint)
        };
        let clock = Clock::start();
        let mut tally = Tally::new(clock.now(), 1, u64::MAX);
        tally.mark_edge(0);
        Ok(Some(Self {
            cell,
            asked,
            pgbench: Pgbench::launch(request)?,
            monitor,
            gauge,
            clock,
            tally,
            trace: Trace::new(Duration::from_millis(2)),
            once,
            is_introduced,
            misses: 0,
            with_extension: access.instruments.extension,
            backend: None,
            loaded_jit: None,
            censuses: Vec::new(),
            log: log.map(|file| (file, None)),
        }))
    }

    fn margin(&self, uses_jit: bool) -> f64 {
        self.asked.leak_margin.map_or(defaults::leak_margin(uses_jit), |margin| margin.0 as f64)
    }

    fn cap(&self) -> u64 {
        let room = matches!(self.gauge, Gauge::Proc)
            .then(benchprobe_host::machine::memory_available)
            .flatten();
        let wanted = self.asked.memory_cap;
        // A remote server's memory is unknown, so assume that it is small.
        wanted.map_or(room.map_or(DEFAULT_CAP / 4, |room| DEFAULT_CAP.min(room / 3)), |cap| cap.0)
    }

    /// The client's backend, once it is there.
    fn find_backend(&mut self) -> Result<Option<i32>> {
        if !self.is_introduced {
            return Ok(self.monitor.backends()?.pop());
        }
        let mut printed = self.pgbench.workspace.lines("stdout");
        let pid = printed.find_map(|line| line.strip_prefix("soaked backend ")?.parse().ok());
        let Some(pid) = pid else { return Ok(None) };
        let is_there = self.monitor.could_be_client(pid)?;
        self.misses += u32::from(!is_there);
        // A backend leaves a moment before its client ends.
        ensure!(self.misses < 100 || !self.trace.samples.is_empty(), UNSEEN);
        Ok(is_there.then_some(pid))
    }

    fn why_not_found(&self) -> &'static str {
        if self.monitor.is_direct {
            return UNSEEN;
        }
        "the soak's backend was not found; connect without the pooler, or leave application_name alone in the script"
    }

    /// Watches until something ends the soak, and says what.
    fn follow(&mut self, limit: Duration) -> Result<EndedBy> {
        let (start, cap) = (Instant::now(), self.cap());
        let (mut next_sample, mut next_census) = (Duration::ZERO, Duration::from_millis(50));
        let mut begun = None;
        while self.pgbench.status()?.is_none() {
            interrupt::check()?;
            if self.backend.is_none() && self.pgbench.has_begun() {
                begun.get_or_insert_with(Instant::now);
                self.backend = self.find_backend()?;
            }
            self.monitor.check_xids()?;
            ensure!(
                self.backend.is_some()
                    || !self.trace.samples.is_empty()
                    || begun.is_none_or(|at| at.elapsed() < FINDING_TIME),
                self.why_not_found()
            );
            if let Some(pid) = self.backend {
                match self.gauge.read(pid, Some(self.monitor.connection()?))? {
                    Some(reading) if reading.private > cap => return Ok(EndedBy::MemoryCap),
                    Some(reading) if start.elapsed() >= next_sample => {
                        self.trace.add(self.clock.now(), reading);
                        next_sample = start.elapsed() + self.trace.interval;
                        if start.elapsed() >= next_census {
                            next_census = start.elapsed().mul_f64(1.3);
                            self.take_census(pid, reading.private)?;
                        }
                    }
                    Some(_) => {}
                    // Unless the soak is over, it was the connection that pgbench makes before its client's.
                    None => {
                        let next = self.find_backend()?.filter(|&other| other != pid);
                        // That one is brief. After the client's, the next may be one that the script made.
                        if self.trace.samples.len() < if next.is_some() { 32 } else { 4 } {
                            (self.backend, self.trace) = (next, Trace::new(self.trace.interval));
                        }
                    }
                }
            }
            if start.elapsed() >= limit {
                return Ok(EndedBy::Budget);
            }
            self.count()?;
            // The cap is checked often, however far apart the samples have grown.
            std::thread::sleep(self.trace.interval.min(Duration::from_millis(20)));
        }
        Ok(EndedBy::Completion)
    }

    fn take_census(&mut self, pid: i32, private: u64) -> Result<()> {
        self.loaded_jit =
            self.gauge.sees_jit(pid, Some(self.monitor.connection()?)).or(self.loaded_jit);
        let Some((log, length)) = &mut self.log else { return Ok(()) };
        // A backend gives one answer to all the requests that are waiting.
        let now = log.metadata()?.len();
        if length.replace(now) != Some(now) {
            self.monitor
                .connection()?
                .execute(&format!("SELECT pg_log_backend_memory_contexts({pid})"))?;
            self.censuses.push((self.clock.now(), private));
        }
        Ok(())
    }

    fn count(&mut self) -> Result<()> {
        let take = |transaction: Transaction| {
            self.tally.add(transaction);
            self.trace.count(transaction.ended_us);
        };
        self.pgbench.drain(take, None)
    }

    fn finish(mut self, target: &Target, limit: Duration, keep: KeepOutput) -> Result<Soak> {
        let followed = self.follow(limit);
        if !matches!(followed, Ok(EndedBy::Completion)) {
            // Its client then fails, but writes the rest of its log, which a kill would lose.
            if let Some(pid) = self.backend {
                self.monitor.end_backend(pid)?;
                self.pgbench.wait(Duration::from_secs(5))?.context("the backend did not end")?;
            }
        }
        let ended_by = followed?;
        self.count()?;
        keep(target, Some(&self.pgbench.workspace))?;
        if ended_by == EndedBy::Completion {
            self.pgbench.check(&self.tally)?;
        }
        let workload = &self.cell.workload;
        if workload.probes_jit()
            && self.loaded_jit == Some(false)
            && self.trace.iterations > 100
            && !self.cell.overrides_jit_probe
        {
            return Ok(Soak::skipped("the backend compiled nothing"));
        }
        // A query that is still running at the end is no loop: a sort or a hash grows too, by right.
        let by_clock = self.once || (self.trace.iterations == 0 && workload.may_loop());
        let mut soak = if by_clock {
            self.trace.by_clock()
        } else {
            self.trace.by_iteration(self.margin(workload.probes_jit()))
        };
        soak.ended_by = Some(ended_by);
        soak.used_jit = self.loaded_jit.unwrap_or(target.has_jit);
        soak.censuses = self.logged_censuses(by_clock);
        if let (true, Some(pid)) = (self.with_extension, self.backend) {
            let sql = include_str!("../../sql/soak.sql");
            let recorded: Option<Recorded> =
                self.monitor.connection()?.value(sql, &[Some(&pid.to_string())])?;
            recorded.into_iter().for_each(|recorded| self.merge(&mut soak, recorded));
        }
        Ok(soak)
    }

    /// A probe that loops inside a statement has counted what pgbench could not.
    fn merge(&self, soak: &mut Soak, recorded: Recorded) {
        let looped = recorded.iterations >= 300
            && recorded.iterations > 2 * self.trace.iterations
            && soak.margin_bytes.is_none();
        if looped || soak.censuses.is_empty() {
            soak.censuses = recorded.censuses;
        }
        if looped {
            soak.margin_bytes = Some(self.margin(recorded.probe == "jit"));
            soak.iterations = Some(recorded.iterations);
            (soak.positions, soak.private_bytes) = (recorded.positions, recorded.private_bytes);
        }
    }

    fn logged_censuses(&self, by_clock: bool) -> Vec<Census> {
        let (Some((log, _)), asked) = (&self.log, &self.censuses) else { return Vec::new() };
        let dumps = context_log::parse(text::lines(log));
        // Only the last request may have gone unanswered; else dumps and requests do not pair up.
        if dumps.len() > asked.len() || dumps.len() + 1 < asked.len() {
            return Vec::new();
        }
        let samples = if by_clock { self.trace.working() } else { &self.trace.samples };
        let (from, to) =
            samples.first().zip(samples.last()).map_or((0, 0), |(first, last)| (first.at, last.at));
        let paired = asked.iter().zip(dumps).filter(|((at, _), _)| (from..=to).contains(at));
        let censuses = paired.map(|(&(at, private), dump)| {
            let large = || dump.by_name.iter().filter(|(_, bytes)| bytes.total >= 64 << 10);
            Census {
                at: Some((at - from) as f64 / 1e6),
                private: Some(private as f64),
                total: Some(dump.all.total as f64),
                by_name: large().map(|(name, bytes)| (name.clone(), bytes.total as f64)).collect(),
                used: Some(dump.all.used as f64),
                used_by_name: large()
                    .map(|(name, bytes)| (name.clone(), bytes.used as f64))
                    .collect(),
            }
        });
        censuses.collect()
    }
}
