//! Runs a script briefly on fresh data, untimed, so that the store can tell whether the variants do
//! the same work and whether that work lasts.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use benchprobe_formats::pgbench_log::{Outcome, Transaction};
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;
use benchprobe_model::run::Counts;
use benchprobe_model::work::Work;

use super::conditions::Conditions;
use super::untimed;
use crate::instrument::counters::Counters;
use crate::instrument::monitor::Monitor;
use crate::instrument::statements::{Statements, own};
use crate::load::Request;
use crate::load::pgbench::Pgbench;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::store::recorder::Recorder;
use crate::sys::{interrupt, progress};
use crate::target::Target;
use crate::target::access::Access;

const BATCHES: usize = 6;
const MOST_IN_A_BATCH: u32 = 25;
/// A batch has as many transactions as fit this, by the time of the first.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// A script that is slower than this goes unchecked, to spare the budget.
const SLOWEST: Duration = Duration::from_secs(1);
const XIDS: &str = "progress.xids";
const WRITTEN: [&str; 3] =
    ["database.tup_inserted", "database.tup_updated", "database.tup_deleted"];
const WRITING: [&str; 4] = ["insert", "update", "delete", "merge"];

struct Trial<'a> {
    variant: &'a Variant,
    access: Access,
    monitor: Monitor,
    is_own: bool,
    /// The next transaction id, when the last pgbench was launched.
    xid: f64,
    wrote: bool,
    /// As they stood after the last batch.
    counters: Counters,
    statements: Statements,
    work: Work,
}

/// How long the batches of one cell may take. All scripts share a tenth of the budget.
pub fn limit(plan: &Plan) -> Duration {
    let scripts = plan.cells.iter().filter(|cell| cell.workload.mix().is_some()).count();
    (2 * plan.untimed_wait() / scripts.max(1) as u32).max(2 * SLOWEST)
}

/// Whether the check would give up on a script whose transaction takes this long.
pub fn is_too_slow(plan: &Plan, transaction: Duration) -> bool {
    transaction >= SLOWEST || transaction * BATCHES as u32 >= limit(plan)
}

/// `taking_part` has the places of the targets that are still in the cell. Without a `limit`, the
/// script is not run. Servers that an earlier check has left up are used, and stopped. Rows are not
/// compared if they `may_differ`.
pub fn record(
    targets: &mut [Target],
    taking_part: &[usize],
    conditions: Conditions,
    limit: Option<Duration>,
    may_differ: bool,
    recorder: &mut Recorder,
) -> Result<()> {
    let workload = &conditions.cell.workload;
    for variant in taking_part.iter().map(|&index| targets[index].variant) {
        if let Some(notice) = overridden(conditions.cell, targets[0].variant, variant) {
            recorder.add(Record::Warning(notice))?;
        }
    }
    // A fixed count is all that its user allows to run, as is a fixed rate on a running server; and
    // load hosts may be the only way in.
    let is_limited = workload.iterations().is_some()
        || (conditions.cell.rate.is_some()
            && targets.iter().any(|target| target.cluster().is_none()));
    let is_due = workload.source().is_some() && !is_limited && conditions.tools.hosts.is_empty();
    let Some(limit) = limit.filter(|_| is_due) else {
        untimed::rest(targets, false);
        return Ok(());
    };
    progress::status(format_args!("checking the work of {}", conditions.cell.title()));
    let cell = untimed::one_client(conditions.cell);
    let mut ours = Vec::from_iter(
        targets.iter_mut().enumerate().filter(|t| taking_part.contains(&t.0)).map(|t| t.1),
    );
    // What fails here fails in the first round too, where it is reported.
    let (conditions, in_turn) = (
        Conditions { cell: &cell, ..conditions },
        ours.iter().any(|target| target.must_be_alone()),
    );
    let found = match in_turn {
        true => try_each(&mut ours, conditions, limit),
        false => try_out(&mut ours, conditions, limit, None),
    };
    let (mut found, wrote) = found.unwrap_or((Vec::new(), true));
    // One that comes after another's writes meets other data, so its rows say nothing.
    if may_differ || in_turn && wrote {
        found.iter_mut().skip(1).for_each(|work| work.statements.clear());
    }
    untimed::rest(targets, wrote);
    interrupt::check()?;
    found.iter().try_for_each(|work| recorder.add(Record::Work(work)))
}

fn overridden(cell: &Cell, baseline: &Variant, variant: &Variant) -> Option<Notice> {
    let name = variant.differing_settings(baseline).find(|name| cell.workload.sets(name))?;
    let message = format!(
        "The variants differ in {name}, but the script sets it too. Take that SET out of the script."
    );
    Some(
        Notice::new(NoticeCode::ScriptOverrides, message)
            .about(Some(cell.number), &variant.spec.name),
    )
}

/// One after the other, since applying a change for each batch would take too long.
fn try_each(
    targets: &mut [&mut Target],
    conditions: Conditions,
    limit: Duration,
) -> Result<(Vec<Work>, bool)> {
    let (mut found, mut any_wrote) = (Vec::<Work>::new(), false);
    let limit = limit / targets.len() as u32;
    for target in targets {
        let size = found.first().map(|first| first.transactions as u32);
        let own = try_out(&mut [&mut **target], conditions, limit, size);
        if target.must_be_alone() {
            target.abandon();
        }
        let (work, wrote) = own?;
        found.extend(work);
        any_wrote |= wrote;
    }
    Ok((found, any_wrote))
}

/// Also says whether any variant wrote. Without a `size`, a batch has what fits the time.
fn try_out(
    targets: &mut [&mut Target],
    conditions: Conditions,
    limit: Duration,
    size: Option<u32>,
) -> Result<(Vec<Work>, bool)> {
    let accesses = untimed::wake(targets, conditions.cell);
    let trials = targets.iter().zip(accesses);
    let trials = trials.map(|(target, access)| Trial::begin(target, access?, conditions.cell));
    let mut trials = trials.collect::<Result<Vec<_>>>()?;
    // Running servers may be one and the same.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_once = if trials.iter().all(|trial| trial.is_own) { cores } else { 1 };
    let turns = (BATCHES * trials.len().div_ceil(at_once)) as u32;
    let (mut slowest, mut needed) = (Duration::ZERO, Duration::ZERO);
    // What only the very first transaction does is not the script's work.
    for group in trials.chunks_mut(at_once) {
        let took = run(group, conditions, 1)?;
        (slowest, needed) = (slowest.max(took), needed + took * BATCHES as u32);
        ensure!(slowest < SLOWEST && needed < limit);
    }
    trials.iter_mut().try_for_each(Trial::set_out)?;
    // Later transactions may be slower than the first, and a busy machine must not lose the check.
    let end = Instant::now() + 2 * limit;
    let batch_time = BATCH_TIME.min(limit / (2 * turns));
    let size =
        size.unwrap_or((batch_time.div_duration_f64(slowest) as u32).clamp(1, MOST_IN_A_BATCH));
    for batch in 0..BATCHES {
        // Variants on one server may share their tables, so none is always the first.
        trials.reverse();
        let seed = conditions.seed.wrapping_add(1 + batch as u32);
        for group in trials.chunks_mut(at_once) {
            ensure!(Instant::now() < end);
            group.iter_mut().try_for_each(Trial::catch_up)?;
            run(group, Conditions { seed, ..conditions }, size)?;
            group.iter_mut().try_for_each(|trial| trial.count(conditions.cell, batch, size))?;
        }
    }
    let wrote = trials.iter().any(|trial| trial.wrote);
    Ok((trials.into_iter().map(|trial| trial.work).collect(), wrote))
}

/// Runs so many transactions on each, all at once, and returns the longest time that they took.
fn run(trials: &mut [Trial], conditions: Conditions, transactions: u32) -> Result<Duration> {
    let launched = trials.iter_mut().map(|trial| trial.launch(conditions, transactions));
    let mut longest = Duration::ZERO;
    for (mut pgbench, patience) in launched.collect::<Result<Vec<_>>>()? {
        ensure!(pgbench.wait(patience)?.is_some_and(|status| status.success()));
        let mut took = Duration::ZERO;
        let add = |transaction: Transaction| {
            if let Outcome::Done { latency_us } = transaction.outcome {
                took += Duration::from_micros(latency_us);
            }
        };
        pgbench.drain(add, None)?;
        longest = longest.max(took);
    }
    Ok(longest)
}

impl<'a> Trial<'a> {
    fn begin(target: &Target<'a>, access: Access, cell: &Cell) -> Result<Self> {
        let variant = target.variant;
        Ok(Self {
            variant,
            monitor: Monitor::connect(
                &access.watcher,
                access.last_xid,
                1,
                target.cluster().is_none(),
            )?,
            access,
            is_own: target.cluster().is_some(),
            xid: 0.0,
            wrote: false,
            counters: Counters::default(),
            statements: Statements::default(),
            work: Work { cell: cell.number, variant: variant.spec.name.clone(), ..Work::default() },
        })
    }

    /// Also says how long to wait for it.
    fn launch(&mut self, conditions: Conditions, transactions: u32) -> Result<(Pgbench, Duration)> {
        self.monitor.check_xids()?;
        self.xid = self.next_xid()?;
        let endpoint = conditions.endpoint(&self.access, &self.monitor.clients_name, |awake| awake);
        // A running server goes on with the statement of a client that has gone, unless it has a limit.
        let limit = conditions.untimed_wait.min(2 * SLOWEST);
        let (endpoint, patience) = match self.access.takes_settings {
            true => (
                endpoint.with_settings(&[format!("statement_timeout={}", limit.as_millis())]),
                2 * limit,
            ),
            false => (endpoint, conditions.patience),
        };
        let request = conditions.request(self.variant, &self.access, &endpoint);
        Ok((Pgbench::launch(Request { iterations: Some(transactions), ..request })?, patience))
    }

    fn next_xid(&mut self) -> Result<f64> {
        let sql = own("SELECT txid_snapshot_xmax(txid_current_snapshot())");
        self.monitor.connection()?.value(&sql, &[])
    }

    /// The transaction ids that were taken since the last launch.
    fn xids(&mut self) -> Result<f64> {
        let xids = self.next_xid()? - self.xid;
        self.wrote |= xids > 0.0;
        Ok(xids)
    }

    fn read_statements(&mut self) -> Result<Statements> {
        match self.access.instruments.statements {
            true => Statements::read(self.monitor.connection()?),
            false => Ok(Statements::default()),
        }
    }

    /// The rows that were written since the last call. A backend reports them as it exits.
    fn written_rows(&mut self) -> Result<Counts> {
        self.monitor.await_departure(1)?;
        let now = Counters::read(self.monitor.connection()?)?;
        let mut rises = now.since(&self.counters).0;
        rises.retain(|name, _| WRITTEN.contains(&name.as_str()));
        // Those queries are not to be counted among the script's.
        (self.counters, self.statements) = (now, self.read_statements()?);
        Ok(rises)
    }

    /// Takes the first readings.
    fn set_out(&mut self) -> Result<()> {
        self.xids()?;
        if self.is_own { self.written_rows().map(drop) } else { Ok(()) }
    }

    /// On a running server, another variant's batch may have come since the last reading.
    fn catch_up(&mut self) -> Result<()> {
        if !self.is_own {
            self.statements = self.read_statements()?;
        }
        Ok(())
    }

    /// Takes down the batch that has just ended.
    fn count(&mut self, cell: &Cell, number: usize, size: u32) -> Result<()> {
        let now = self.read_statements()?;
        for (text, counts) in now.since(&self.statements, &mut Counters::default()) {
            let verb =
                text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
            let statement = self.work.statements.entry(text).or_default();
            statement.writes = WRITING.contains(&verb.as_str());
            for (figures, name) in [(&mut statement.calls, "calls"), (&mut statement.rows, "rows")]
            {
                figures.resize(BATCHES, 0.0);
                figures[number] = counts.get(name).copied().unwrap_or(0.0);
            }
        }
        self.statements = now;
        let (xids, mut rises) = (self.xids()?, Counts::new());
        if xids > 0.0 && self.is_own {
            rises = self.written_rows()?;
            rises.insert(XIDS.into(), xids);
        } else if xids > 0.0 && cell.workload.says_that_it_writes() {
            // On a running server the counters are everyone's, so only a script that plainly writes
            // gets any: the transaction ids that it could have taken.
            rises.insert(XIDS.into(), xids.min(size.into()));
        }
        self.work.transactions = size.into();
        self.work.counters.push(rises);
        Ok(())
    }
}
