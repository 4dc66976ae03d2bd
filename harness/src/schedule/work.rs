//! Runs a script briefly on fresh data, untimed, so that the store can tell whether the variants do
//! the same work and whether that work lasts.

use std::time::Duration;

use anyhow::{Result, ensure};
use benchprobe_formats::pgbench_log::Outcome;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::Record;
use benchprobe_model::work::Work;

use super::conditions::Conditions;
use crate::instrument::counters::Counters;
use crate::instrument::monitor::Monitor;
use crate::instrument::statements::Statements;
use crate::load::Request;
use crate::load::pgbench::Pgbench;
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
const WRITING: [&str; 4] = ["insert", "update", "delete", "merge"];

struct Trial<'a> {
    variant: &'a Variant,
    access: Access,
    monitor: Monitor,
    is_own: bool,
    work: Work,
}

/// `taking_part` has the places of the targets that are still in the cell.
pub fn record(
    targets: &mut [Target],
    taking_part: &[usize],
    conditions: Conditions,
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
    if workload.source().is_none() || is_limited || !conditions.tools.hosts.is_empty() {
        return Ok(());
    }
    progress::status(format_args!("checking the work of {}", conditions.cell.title()));
    let cell = Cell { clients: 1, threads: 1, rate: None, ..conditions.cell.clone() };
    let mut ours = Vec::from_iter(
        targets.iter_mut().enumerate().filter(|t| taking_part.contains(&t.0)).map(|t| t.1),
    );
    // What fails here fails in the first round too, where it is reported.
    let found = try_out(&mut ours, Conditions { cell: &cell, ..conditions });
    for target in ours {
        // Cleanly, since a crash would empty the unlogged tables of a cluster that is not restored.
        _ = target.rest(true);
        target.abandon();
    }
    interrupt::check()?;
    found.iter().flatten().try_for_each(|work| recorder.add(Record::Work(work)))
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

fn try_out(targets: &mut [&mut Target], conditions: Conditions) -> Result<Vec<Work>> {
    let trials = targets.iter_mut().map(|target| Trial::begin(target, conditions));
    let mut trials = trials.collect::<Result<Vec<_>>>()?;
    let mut slowest = Duration::ZERO;
    // What only the very first transaction does is not the script's work.
    for trial in &mut trials {
        slowest = slowest.max(trial.run(conditions, 1)?);
    }
    ensure!(slowest < SLOWEST);
    let size = (BATCH_TIME.div_duration_f64(slowest) as u32).clamp(1, MOST_IN_A_BATCH);
    for batch in 0..BATCHES {
        // Variants on one server may share their tables, so none is always the first.
        trials.reverse();
        let seed = conditions.seed.wrapping_add(1 + batch as u32);
        trials
            .iter_mut()
            .try_for_each(|trial| trial.batch(Conditions { seed, ..conditions }, batch, size))?;
    }
    Ok(trials.into_iter().map(|trial| trial.work).collect())
}

impl<'a> Trial<'a> {
    fn begin(target: &mut Target<'a>, conditions: Conditions) -> Result<Self> {
        let access = target.wake(conditions.cell, None, true)?;
        let monitor = Monitor::connect(&access.watcher, access.last_xid, 1)?;
        Ok(Self {
            variant: target.variant,
            is_own: target.cluster().is_some(),
            work: Work {
                cell: conditions.cell.number,
                variant: target.variant.spec.name.clone(),
                ..Work::default()
            },
            access,
            monitor,
        })
    }

    fn run(&mut self, conditions: Conditions, transactions: u32) -> Result<Duration> {
        self.monitor.check_xids()?;
        let endpoint = conditions.endpoint(&self.access, &self.monitor.clients_name, |awake| awake);
        let request = conditions.request(self.variant, &self.access, &endpoint);
        let mut pgbench = Pgbench::launch(Request { iterations: Some(transactions), ..request })?;
        // Only our own server can be stopped in mid-statement.
        let patience = if self.is_own { 3 * SLOWEST } else { conditions.patience };
        ensure!(pgbench.wait(patience)?.is_some_and(|status| status.success()));
        let mut took = Duration::ZERO;
        let add = |outcome| {
            if let Outcome::Done { latency_us } = outcome {
                Duration::from_micros(latency_us)
            } else {
                Duration::ZERO
            }
        };
        pgbench.drain(|transaction| took += add(transaction.outcome), None)?;
        Ok(took)
    }

    fn statements(&mut self) -> Result<Statements> {
        match self.access.instruments.statements {
            true => Statements::read(self.monitor.connection()?),
            false => Ok(Statements::default()),
        }
    }

    fn batch(&mut self, conditions: Conditions, number: usize, size: u32) -> Result<()> {
        // Nothing else may be sent between the two readings of the statements.
        self.await_counts()?;
        let (counters, statements) =
            (Counters::read(self.monitor.connection()?)?, self.statements()?);
        self.run(conditions, size)?;
        for (text, counts) in self.statements()?.since(&statements, &mut Counters::default()) {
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
        self.await_counts()?;
        let mut rises = Counters::read(self.monitor.connection()?)?.since(&counters).0;
        // On a running server the counters are everyone's, so only a script that plainly writes gets
        // any: the transaction ids that it could have taken.
        let has_ids = self.is_own || conditions.cell.workload.says_that_it_writes();
        rises.retain(|name, _| {
            (name == XIDS && has_ids) || (self.is_own && name.starts_with("database.tup_"))
        });
        if let Some(xids) = rises.get_mut(XIDS).filter(|_| !self.is_own) {
            *xids = xids.min(size.into());
        }
        self.work.transactions = size.into();
        self.work.counters.push(rises);
        Ok(())
    }

    /// A backend reports its counts of rows as it exits.
    fn await_counts(&mut self) -> Result<()> {
        if self.is_own { self.monitor.await_departure(1) } else { Ok(()) }
    }
}
