//! Why a cell is slower or faster. `docs/causes.md` explains the split.

use std::collections::{BTreeMap, BTreeSet};

use benchprobe_model::cause::{Counter, Evidence, Explained, Part, Spent};
use benchprobe_model::experiment::{Cell, Experiment, Unit, Variant};
use benchprobe_model::judged::{Comparison, PlanChange};
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::run::{Counts, Metrics};

use crate::figures::{Figures, ratio};

/// When a counter can speak for a change in CPU time.
struct Sign {
    counter: Counter,
    /// The figures that are summed, and their unit.
    names: &'static [&'static str],
    unit: f64,
    /// The least factor and the least step by which it must move.
    factor: f64,
    step: f64,
    /// The most that a backend counts once, as it starts. That is no part of a transaction.
    at_start: f64,
}

/// The most telling is first.
#[rustfmt::skip]
const SIGNS: [Sign; 5] = [
    Sign { counter: Counter::TempFiles, names: &["database.temp_bytes"], unit: 1024.0, factor: 1.5, step: 8.0, at_start: 0.0 },
    Sign { counter: Counter::Statements, names: &["statements.calls"], unit: 1.0, factor: 1.02, step: 0.02, at_start: 0.0 },
    Sign { counter: Counter::Buffers, names: &["database.blks_hit", "database.blks_read"], unit: 1.0, factor: 1.5, step: 2.0, at_start: 3000.0 },
    Sign { counter: Counter::BufferMisses, names: &["database.blks_read"], unit: 1.0, factor: 2.0, step: 0.2, at_start: 300.0 },
    Sign { counter: Counter::Wal, names: &["progress.wal_bytes"], unit: 1.0, factor: 1.2, step: 40.0, at_start: 65536.0 },
];
const JIT_MS: [&str; 4] = [
    "statements.jit_generation_time",
    "statements.jit_inlining_time",
    "statements.jit_optimization_time",
    "statements.jit_emission_time",
];
const EXECUTING_MS: [&str; 2] = ["statements.total_plan_time", "statements.total_exec_time"];

/// What one transaction of one variant took and did. Times are in microseconds.
struct Transaction<'e> {
    time: f64,
    /// Its share of the backends that started, the harness's own included.
    starts: f64,
    figures: BTreeMap<&'e str, f64>,
    /// Of its runs, and of the one that explains them.
    metrics: Vec<&'e Metrics>,
}

impl<'e> Transaction<'e> {
    fn of(e: &'e Experiment, cell: &Cell, variant: &Variant) -> Option<Self> {
        let runs = e.good_runs(cell.cell, &variant.name);
        let time = runs.clone().filter_map(|run| match cell.axes.rate {
            None => Some(1e6 * f64::from(cell.axes.clients?) / run.tps?),
            Some(_) => Some(1e3 * run.latency_ms?),
        });
        let timed = Vec::from_iter(runs.clone().map(|run| &run.metrics));
        let explaining =
            e.explanations.iter().find(|x| x.cell == cell.cell && x.variant == variant.name);
        let explaining = Vec::from_iter(explaining.map(|explanation| &explanation.metrics));
        let all_of = |metrics: &[&Metrics]| {
            metrics.iter().filter_map(|m| Some(m.all_transactions? as f64)).total()
        };

        let mut figures =
            each(timed.iter().map(|m| &m.usage), runs.filter_map(|run| run.transactions).total());
        figures.extend(each(timed.iter().map(|m| &m.counters), all_of(&timed)));
        let instrumented = each(explaining.iter().map(|m| &m.counters), all_of(&explaining));
        // Short turns on a running server keep no counters of their own.
        let is_counted = figures.keys().any(|name| name.starts_with("database."));
        let is_wanted =
            |name: &str| name.starts_with("statements.") || (!is_counted && cell.cores.is_none());
        figures.extend(instrumented.into_iter().filter(|(name, _)| is_wanted(name)));
        let backends = timed.len() as f64 * (f64::from(cell.axes.clients.unwrap_or(1)) + 1.0);
        let starts = ratio(Some(backends), all_of(&timed)).unwrap_or(0.0);
        Some(Self {
            time: time.geometric_mean()?,
            starts,
            figures,
            metrics: [timed, explaining].concat(),
        })
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.figures.get(name).copied()
    }

    fn sum(&self, names: &[&str]) -> f64 {
        names.iter().filter_map(|name| self.get(name)).total().unwrap_or(0.0)
    }

    fn system(&self) -> Option<f64> {
        let system = self.get("system_us")?;
        ratio(Some(self.get("cpu_us")? * system), Some(self.get("user_us")? + system))
    }

    /// JIT times are by the clock, so they include the wait for a core; and the warm-up's.
    fn jit(&self) -> f64 {
        let cpu = self.get("cpu_us");
        let on_core = ratio(cpu, cpu.zip(self.get("queued_us")).map(|(cpu, queued)| cpu + queued));
        (self.sum(&JIT_MS) * 1e3 * on_core.unwrap_or(1.0)).min(cpu.unwrap_or(f64::INFINITY))
    }

    /// Each wait event's share of the sightings, and how often the backends were looked at.
    fn waits(&self) -> Option<(BTreeMap<&'e str, f64>, f64)> {
        let mut seen = BTreeMap::<&str, f64>::new();
        for (event, &count) in
            self.metrics.iter().flat_map(|m| &m.waits).filter(|wait| wait.0 != "Worker")
        {
            *seen.entry(event).or_default() += count as f64;
        }
        let all: f64 = seen.values().sum();
        let looks: f64 = self.metrics.iter().filter_map(|m| Some(m.wait_samples? as f64)).sum();
        seen.values_mut().for_each(|count| *count /= all);
        (all > 0.0 && looks > 0.0).then_some((seen, looks))
    }
}

/// The sums of some counts, for one of so many transactions.
fn each<'e>(
    counts: impl Iterator<Item = &'e Counts>,
    transactions: Option<f64>,
) -> BTreeMap<&'e str, f64> {
    let mut sums = BTreeMap::<&str, f64>::new();
    counts.flatten().for_each(|(name, value)| *sums.entry(name).or_default() += value);
    sums.into_iter()
        .filter_map(|(name, sum)| Some((name, ratio(Some(sum), transactions)?)))
        .collect()
}

/// The shares of each wait event whose change is beyond sampling noise: three standard errors,
/// counting a look as one sighting however many clients it saw.
fn changed_waits<'e>(old: &Transaction<'e>, new: &Transaction<'e>) -> Vec<(&'e str, [f64; 2])> {
    let Some(((old, old_looks), (new, new_looks))) = old.waits().zip(new.waits()) else {
        return Vec::new();
    };
    let events = BTreeSet::from_iter(old.keys().chain(new.keys()).copied());
    let shares = |event| {
        let [before, after] = [&old, &new].map(|side| side.get(event).copied().unwrap_or(0.0));
        let pooled = before.midpoint(after);
        let noise = (pooled * (1.0 - pooled) * (1.0 / old_looks + 1.0 / new_looks)).sqrt();
        if (after - before).abs() > 3.0 * noise {
            return Some((event, [before, after]));
        }
        // A wait that is plainly there keeps its pooled share, since its time follows the transaction's.
        (pooled > 0.5).then_some((event, [pooled; 2]))
    };
    events
        .into_iter()
        .filter(|event| !["CPU", "Client:ClientRead"].contains(event))
        .filter_map(shares)
        .collect()
}

/// The first counter that moved with the server's time. One that moved much less cannot be the cause.
fn evidence(old: &Transaction, new: &Transaction, moved_us: f64) -> Option<Evidence> {
    let cpu = ratio(new.get("cpu_us"), old.get("cpu_us")).filter(|&ratio| ratio > 0.0);
    let size = if moved_us == 0.0 { 0.0 } else { cpu.unwrap_or(new.time / old.time).ln().abs() };
    SIGNS.into_iter().find_map(|Sign { counter, names, unit, factor, step, at_start }| {
        let [before, after] = [old, new].map(|side| side.sum(names) / unit);
        let (less, more) = match after > before {
            true => (before, after - at_start * new.starts),
            false => (after, before - at_start * old.starts),
        };
        let fits = (after > before) == (moved_us * size > 0.0)
            && more - less >= step
            && more >= factor.max((size / 2.0).exp()) * less;
        fits.then_some(Evidence { counter, values: [before, after] })
    })
}

/// The parts add up to the change in a transaction's time. CPU time is stretched by the baseline's
/// queueing: with four clients on a core, a microsecond more of CPU makes each wait four.
fn split<'e>(old: &Transaction<'e>, new: &Transaction<'e>) -> Vec<Part<'e>> {
    let change = new.time - old.time;
    let part = |spent, times, change_us| Part {
        spent,
        times,
        evidence: None,
        change_us,
        share: ratio(Some(change_us), Some(change)),
    };
    let both = |name| Some([old.get(name)?, new.get(name)?]);
    let rise = |[before, after]: [f64; 2]| after - before;
    let is_positive = |times: &[f64; 2]| times.iter().all(|&time| time > 0.0);

    let waits = changed_waits(old, new);
    let working = old.time * (1.0 - waits.iter().map(|(_, shares)| shares[0]).sum::<f64>());
    let on_cpu =
        old.get("cpu_us").zip(old.get("client_cpu_us")).map(|(server, client)| server + client);
    let stretch = ratio(Some(working), on_cpu).unwrap_or(1.0).max(1.0);
    let mut parts = Vec::from_iter(waits.into_iter().map(|(event, [before, after])| {
        let times = [before * old.time, after * new.time];
        part(Spent::Wait { event }, times, rise(times))
    }));
    let waited: f64 = parts.iter().map(|part| part.change_us).sum();

    let jit = [old.jit(), new.jit()];
    if jit[0] + jit[1] > 0.0 {
        parts.push(part(Spent::Jit, jit, rise(jit) * stretch));
    }
    let cpu = both("cpu_us");
    let server = match cpu {
        Some(cpu) => {
            let system = old.system().zip(new.system()).map(|(before, after)| after - before);
            let mostly_in_kernel =
                ratio(system, Some(rise(cpu))) > Some(0.67) && (cpu[1] / cpu[0] - 1.0).abs() > 0.2;
            (Spent::ServerCpu { mostly_in_kernel }, cpu, rise(cpu) - rise(jit))
        }
        None => {
            let executing = [old, new].map(|side| side.sum(&EXECUTING_MS) * 1e3);
            (Spent::Execution, executing, rise(executing) - rise(jit) - waited)
        }
    };
    if let Some((spent, times, moved)) = Some(server).filter(|server| is_positive(&server.1)) {
        parts.push(Part {
            evidence: evidence(old, new, moved),
            ..part(spent, times, moved * stretch)
        });
    }
    parts.extend(
        both("client_cpu_us").map(|times| part(Spent::ClientCpu, times, rise(times) * stretch)),
    );
    // Only the queueing that the change in CPU does not account for.
    if let Some((cpu, queued)) = cpu.filter(is_positive).zip(both("queued_us"))
        && (cpu[1] / cpu[0] - 1.0).abs() < (change / old.time).abs() / 2.0
    {
        parts.push(part(Spent::RunQueue, queued, queued[1] - queued[0] * cpu[1] / cpu[0]));
    }
    let explained: f64 = parts.iter().map(|part| part.change_us).sum();
    parts.push(part(Spent::Remainder, [old.time, new.time], change - explained));
    // Adding 0 makes -0 equal to 0.
    parts.sort_by(|a, b| (b.share.unwrap_or(0.0) + 0.0).total_cmp(&(a.share.unwrap_or(0.0) + 0.0)));
    parts
}

pub fn explain<'e>(
    e: &'e Experiment,
    base: &Variant,
    comparisons: &[Comparison<'e>],
) -> Vec<Explained<'e>> {
    let is_shared = e.notices.iter().any(|notice| notice.is(NoticeCode::OtherActivity));
    let explain = |c: &Comparison<'e>| {
        let mut sides = [Transaction::of(e, c.cell, base)?, Transaction::of(e, c.cell, c.variant)?];
        // Counters say nothing if only one side has them, or if they hold other people's work.
        let has_statements = sides.iter().all(|side| side.get("statements.calls").is_some());
        for side in &mut sides {
            side.figures.retain(|name, _| {
                (has_statements || !name.starts_with("statements."))
                    && !(is_shared && name.contains('.'))
            });
        }
        Some(Explained { cell: c.cell, variant: c.variant, parts: split(&sides[0], &sides[1]) })
    };
    let changes = comparisons
        .iter()
        .filter(|c| c.verdict.is_change() && !c.is_control && c.cut_short.is_none())
        .filter(|_| e.unit != Unit::Run && e.replay.is_none());
    changes.filter_map(explain).collect()
}

pub fn plan_changes<'e>(
    e: &'e Experiment,
    base: &Variant,
    comparisons: &[Comparison<'e>],
) -> Vec<PlanChange<'e>> {
    let mut plans = BTreeMap::<_, BTreeMap<&str, &str>>::new();
    for plan in &e.plan_shapes {
        plans.entry((plan.cell, &plan.variant)).or_default().insert(&plan.statement, &plan.shape);
    }
    let mut changes = Vec::new();
    for &Comparison { cell, variant, .. } in comparisons {
        let [old, new] = [base, variant].map(|side| plans.get(&(cell.cell, &side.name)));
        for (statement, before) in old.into_iter().flatten() {
            let after = new.and_then(|new| new.get(statement)).filter(|&after| after != before);
            changes.extend(after.map(|after| PlanChange {
                cell,
                variant,
                statement,
                before,
                after,
            }));
        }
    }
    changes
}
