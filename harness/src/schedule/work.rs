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
const WRITING: [&str; 4] = ["insert", "update", "delete", "merge"];

struct Trial<'a> {
    variant: &'a Variant,
    access: Access,
    monitor: Monitor,
    /// Only our own server can be stopped in mid-statement.
    patience: Duration,
    counters: Counters,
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
    let baseline = &targets[0].variant.settings;
    for variant in taking_part.iter().map(|&index| targets[index].variant) {
        let differs = |name: &&String| variant.settings.get(*name) != baseline.get(*name);
        if let Some(name) = variant
            .settings
            .keys()
            .chain(baseline.keys())
            .filter(differs)
            .find(|name| workload.sets(name))
        {
            let message = format!(
                "The variants differ in {name}, but the script sets it too. Take that SET out of the script."
            );
            let notice = Notice::new(NoticeCode::ScriptOverrides, message);
            recorder.add(Record::Warning(
                notice.about(Some(conditions.cell.number), &variant.spec.name),
            ))?;
        }
    }
    // A fixed count is all that its user allows to run, and load hosts may be the only way in.
    if workload.source().is_none()
        || workload.iterations().is_some()
        || !conditions.tools.hosts.is_empty()
    {
        return Ok(());
    }
    progress::status(format_args!("checking the work of {}", conditions.cell.title()));
    let cell = Cell { clients: 1, threads: 1, rate: None, ..conditions.cell.clone() };
    let mut ours = Vec::from_iter(
        targets.iter_mut().enumerate().filter(|t| taking_part.contains(&t.0)).map(|t| t.1),
    );
    // What fails here fails in the first round too, where it is reported.
    let found = try_out(&mut ours, Conditions { cell: &cell, ..conditions });
    ours.into_iter().for_each(Target::abandon);
    interrupt::check()?;
    found.iter().flatten().try_for_each(|work| recorder.add(Record::Work(work)))
}

fn try_out(targets: &mut [&mut Target], conditions: Conditions) -> Result<Vec<Work>> {
    let trials = targets.iter_mut().map(|target| Trial::begin(target, conditions));
    let mut trials = trials.collect::<Result<Vec<_>>>()?;
    let mut slowest = Duration::ZERO;
    for trial in &mut trials {
        slowest = slowest.max(trial.run(conditions, 1)?);
    }
    ensure!(slowest < SLOWEST);
    // What only the very first transaction does is not the script's work.
    for trial in &mut trials {
        trial.counters = Counters::read(trial.monitor.connection()?)?;
    }
    let size = (BATCH_TIME.div_duration_f64(slowest) as u32).clamp(1, MOST_IN_A_BATCH);
    for batch in 0..BATCHES {
        // Variants on one server may share their tables, so none is always the first.
        trials.reverse();
        let seed = conditions.seed.wrapping_add(1 + batch as u32);
        trials
            .iter_mut()
            .try_for_each(|trial| trial.batch(Conditions { seed, ..conditions }, batch, size))?;
    }
    let found = trials.into_iter().map(Trial::end).collect::<Result<Vec<_>>>()?;
    targets.iter_mut().try_for_each(|target| target.rest(true))?;
    Ok(found)
}

impl<'a> Trial<'a> {
    fn begin(target: &mut Target<'a>, conditions: Conditions) -> Result<Self> {
        let access = target.wake(conditions.cell, None, true)?;
        let monitor = Monitor::connect(&access.watcher, access.last_xid, 1)?;
        Ok(Self {
            variant: target.variant,
            patience: if target.cluster().is_some() { 3 * SLOWEST } else { conditions.patience },
            counters: Counters::default(),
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
        let request = conditions.request(self.variant, &self.access, &self.access.endpoint);
        let mut pgbench = Pgbench::launch(Request { iterations: Some(transactions), ..request })?;
        ensure!(pgbench.wait(self.patience)?.is_some_and(|status| status.success()));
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
        let before = self.statements()?;
        self.run(conditions, size)?;
        self.work.connections += 1.0;
        self.work.transactions += f64::from(size);
        for (text, counts) in self.statements()?.since(&before, &mut Counters::default()) {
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
        Ok(())
    }

    fn end(mut self) -> Result<Work> {
        let counted = Counters::read(self.monitor.connection()?)?.since(&self.counters);
        Ok(Work { counters: counted.0, ..self.work })
    }
}
