//! Spends the budget: a round for each open cell in turn, until all are settled.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::keepsake::Keepsake;
use super::method::Method;
use super::outcome::{Outcome, Run};
use super::recorder::Recorder;
use super::session::Setting;
use super::target::Target;
use super::{answers, plans, round, soak};
use crate::experiment::file::Measure;
use crate::experiment::plan::Plan;
use crate::experiment::workload::Cell;
use crate::load::workspace::Workspace;
use crate::progress;

/// A variant that fails this often in a cell leaves it.
const MOST_FAILURES: u32 = 2;

struct Progress<'plan> {
    cell: &'plan Cell,
    method: Method,
    begun: bool,
    rounds: u32,
    /// How long its next round is likely to take.
    round_time: Duration,
    /// The variants that are still in, in the order in which they start.
    order: Vec<usize>,
    failures: Vec<u32>,
    closed: bool,
}

pub struct Driver<'a, 'plan> {
    pub plan: &'plan Plan,
    pub targets: &'a mut [Target<'plan>],
    pub recorder: &'a mut Recorder<'plan>,
    pub scratch: &'a Path,
    pub keepsake: Option<&'a Keepsake>,
}

fn keeper(
    keepsake: Option<&Keepsake>,
    setting: Setting,
    round: u32,
) -> impl Fn(&Target, Option<&Workspace>) -> Result<()> {
    move |target, workspace| {
        keepsake
            .map_or(Ok(()), |k| k.keep_run(setting.plan, setting.cell, round, target, workspace))
    }
}

impl<'plan> Driver<'_, 'plan> {
    pub fn run(&mut self) -> Result<()> {
        let plan = self.plan;
        let mut rng = fastrand::Rng::with_seed(plan.experiment.seed.unwrap_or_default().into());
        let mut cells = plan
            .cells_of(Measure::Throughput)
            .map(|cell| self.open(cell))
            .collect::<Result<Vec<_>>>()?;
        self.check_answers(&mut cells)?;
        let start = Instant::now();
        self.soak(rng.u32(..))?;
        while cells.iter().any(|progress| !progress.closed) {
            for index in 0..cells.len() {
                let left = plan.experiment.budget.0.saturating_sub(start.elapsed());
                // However small the budget, something is measured.
                cells[index].closed |=
                    cells[index].round_time > left && cells.iter().any(|c| c.begun);
                if !cells[index].closed {
                    self.show(&cells, index, left);
                    self.advance(&mut cells[index], &mut rng)?;
                }
            }
        }
        for progress in
            cells.iter().filter(|progress| progress.rounds > 0 && plan.experiment.causes)
        {
            let has_time = start.elapsed() + 2 * progress.round_time < plan.experiment.budget.0;
            self.explain(progress, has_time, rng.u32(..))?;
        }
        Ok(())
    }

    /// Closes the cells whose query fails, or gives one variant another answer than the baseline.
    fn check_answers(&mut self, cells: &mut [Progress]) -> Result<()> {
        let plan = self.plan;
        let mut queries: Vec<_> =
            cells.iter_mut().filter(|p| p.cell.family == Some("tpch") && plan.compares()).collect();
        for group in queries.chunk_by_mut(|a, b| a.cell.dataset == b.cell.dataset) {
            let asked: Vec<_> = group.iter().map(|progress| progress.cell).collect();
            let given =
                self.targets.iter_mut().map(|target| answers::digests(plan, target, &asked));
            let given = given.collect::<Result<Vec<_>>>()?;
            for (index, progress) in group.iter_mut().enumerate() {
                let each = || {
                    plan.variants
                        .iter()
                        .map(|variant| &variant.spec.name)
                        .zip(given.iter().map(|all| &all[index]))
                };
                let failed = each().filter_map(|(name, digest)| {
                    let outcome = Outcome::Failed { message: digest.clone().err()?, errors: 1 };
                    Some(Run { variant: name.clone(), outcome })
                });
                let failed: Vec<_> = failed.collect();
                if !failed.is_empty() {
                    self.record(progress, &failed)?;
                }
                let digests: Vec<_> = each()
                    .filter_map(|(name, digest)| Some((name, digest.as_ref().ok()?)))
                    .collect();
                if let Some((other, digest)) =
                    digests.iter().find(|digest| digest.1 != digests[0].1)
                {
                    let (base, expected) = digests[0];
                    let reason =
                        format!("the results differ: {base} gave {expected}, and {other} {digest}");
                    self.recorder
                        .add("cell", json!({"cell": progress.cell.number, "skipped": reason}))?;
                    progress.closed = true;
                }
            }
        }
        Ok(())
    }

    /// Soaks come first. They share the budget, or half of it if there are rounds to run too.
    fn soak(&mut self, seed: u32) -> Result<()> {
        let plan = self.plan;
        let variants = plan.variants.iter().filter(|variant| !variant.is_control).count();
        let soaks = plan.cells_of(Measure::Leak).count() * variants;
        let shares =
            if plan.cells_of(Measure::Throughput).next().is_some() { 2 * soaks } else { soaks };
        let limit = plan.experiment.budget.0 / shares.max(1) as u32;
        let each = plan
            .cells_of(Measure::Leak)
            .flat_map(|cell| (0..variants).map(move |index| (cell, index)));
        for (done, (cell, index)) in each.enumerate() {
            let (target, name) = (&mut self.targets[index], &plan.variants[index].spec.name);
            let left = progress::roughly(limit * (soaks - done) as u32);
            progress::status(format_args!(
                "at most {left} of soaks left; {} on {name}",
                cell.workload
            ));
            let setting = Setting {
                plan,
                cell,
                method: &Method::planned(plan, cell),
                seed,
                scratch: self.scratch,
            };
            let soak = soak::run(target, setting, limit, &keeper(self.keepsake, setting, 0))?;
            self.recorder.add_soak(cell.number, name, &soak)?;
            self.record_notices()?;
        }
        Ok(())
    }

    /// One more round, outside the verdict and with every instrument: always where there is a change
    /// to explain, and for the user's own statements if there is time.
    fn explain(&mut self, progress: &Progress, has_time: bool, seed: u32) -> Result<()> {
        let (plan, cell) = (self.plan, progress.cell);
        let workload = plan.workload(cell);
        let has_tables = workload.script.is_some() || cell.scale.is_some();
        let has_plans = has_tables || cell.family == Some("tpch");
        let changed = !self.variants_where(cell, "verdict IN ('slower', 'faster')")?.is_empty();
        let is_sound = progress.failures.iter().all(|&failures| failures == 0);
        if !(changed || (has_tables && has_time && is_sound && workload.iterations.is_none())) {
            return Ok(());
        }
        progress::status(format_args!("looking into {}", cell.title()));
        let round = progress.rounds + 1;
        let runs = self.play(progress, &progress.method.explaining(), round, seed)?;
        for run in &runs {
            let (kind, record) = match run.measured() {
                Some(measured) => (
                    "explanation",
                    json!({"cell": cell.number, "variant": run.variant, "metrics": measured.metrics}),
                ),
                // A crash counts wherever it happens.
                None => ("round", json!({"cell": cell.number, "round": round, "runs": [run]})),
            };
            self.recorder.add(kind, record)?;
        }
        self.record_notices()?;
        if changed && has_plans && !plan.has_remote() {
            self.capture_plans(progress, seed)?;
        }
        Ok(())
    }

    fn capture_plans(&mut self, progress: &Progress, seed: u32) -> Result<()> {
        let (plan, cell) = (self.plan, progress.cell);
        for &index in &progress.order {
            let target = &mut self.targets[index];
            let captured = plans::capture(
                target,
                Setting { plan, cell, method: &progress.method, seed, scratch: self.scratch },
            );
            target.abandon();
            // They only add to an explanation; without auto_explain there are none.
            let record = json!({"cell": cell.number, "variant": target.variant.spec.name, "plans": captured.unwrap_or_default()});
            self.recorder.add("plans", record)?;
        }
        Ok(())
    }

    /// The variants whose comparison in a cell meets a condition.
    fn variants_where(&self, cell: &Cell, condition: &str) -> Result<Vec<String>> {
        let sql =
            format!("SELECT variant FROM benchprobe.compare($1) WHERE cell = $2 AND {condition}");
        self.recorder
            .store
            .lines(&sql, &[Some(&self.recorder.journal.id), Some(&cell.number.to_string())])
    }

    fn open(&mut self, cell: &'plan Cell) -> Result<Progress<'plan>> {
        let method = Method::planned(self.plan, cell);
        let unfit = |t: &Target| Some(format!("{} {}", t.variant.spec.name, t.cannot_run(cell)?));
        let skipped = cell.skipped.clone().or_else(|| self.targets.iter().find_map(unfit));
        if let Some(reason) = &skipped {
            self.recorder.add("cell", json!({"cell": cell.number, "skipped": reason}))?;
        }
        Ok(Progress {
            cell,
            round_time: method.round_time(self.targets.len()),
            method,
            begun: false,
            rounds: 0,
            order: (0..self.targets.len()).collect(),
            failures: vec![0; self.targets.len()],
            closed: skipped.is_some(),
        })
    }

    fn show(&self, cells: &[Progress], index: usize, budget_left: Duration) {
        let open = || cells.iter().filter(|progress| !progress.closed);
        let to_limit = self
            .plan
            .round_limit()
            .map(|limit| open().map(|c| c.round_time * (limit - c.rounds)).sum());
        let left = progress::roughly(to_limit.unwrap_or(budget_left).min(budget_left));
        let Progress { cell, rounds, .. } = &cells[index];
        progress::status(format_args!(
            "{} {left} left; {} of {} cells done; round {} of {}",
            if self.plan.compares() { "at most" } else { "about" },
            cells.len() - open().count(),
            cells.len(),
            rounds + 1,
            cell.title(),
        ));
    }

    fn advance(&mut self, progress: &mut Progress<'plan>, rng: &mut fastrand::Rng) -> Result<()> {
        if !std::mem::replace(&mut progress.begun, true) {
            self.choose_method(progress, rng.u32(..))?;
            if progress.closed {
                return Ok(());
            }
        }
        // Over as many rounds as there are variants, each starts in each place once.
        match progress.rounds as usize % progress.order.len() {
            0 => rng.shuffle(&mut progress.order),
            _ => progress.order.rotate_left(1),
        }
        progress.rounds += 1;
        let start = Instant::now();
        let runs = self.play(progress, &progress.method, progress.rounds, rng.u32(..))?;
        progress.round_time = start.elapsed();
        self.record(progress, &runs)?;
        progress.closed |=
            self.plan.round_limit() == Some(progress.rounds) || self.is_settled(progress)?;
        Ok(())
    }

    fn choose_method(&mut self, progress: &mut Progress<'plan>, seed: u32) -> Result<()> {
        let (plan, cell) = (self.plan, progress.cell);
        if let Some(pilot) = progress.method.pilot(plan, cell) {
            let (passed, failed): (Vec<_>, Vec<_>) = self
                .play(progress, &pilot, 0, seed)?
                .into_iter()
                .partition(|run| run.measured().is_some());
            let pilots: Vec<_> = passed.iter().filter_map(Run::measured).collect();
            progress.method = progress.method.clone().informed(plan, cell, &pilots);
            // The pilot's figures are discarded, but a crash in it is not.
            if !failed.is_empty() {
                self.record(progress, &failed)?;
            }
        }
        let method = &progress.method;
        let record = json!({
            "cell": cell.number,
            "schedule": if method.sliced { "sliced" } else { "blocks" },
            "schedule_reason": method.reason,
            "slice_ms": method.sliced.then_some(plan.experiment.slice.0.as_secs_f64() * 1e3),
            "cores": method.cores_used(),
        });
        self.recorder.add("cell", record)
    }

    fn play(
        &mut self,
        progress: &Progress,
        method: &Method,
        round: u32,
        seed: u32,
    ) -> Result<Vec<Run>> {
        let mut free: Vec<_> = self.targets.iter_mut().map(Some).collect();
        let targets = progress.order.iter().filter_map(|&index| free[index].take()).collect();
        let (plan, cell) = (self.plan, progress.cell);
        let setting = Setting { plan, cell, method, seed, scratch: self.scratch };
        round::run(targets, setting, &keeper(self.keepsake, setting, round))
    }

    fn record(&mut self, progress: &mut Progress, runs: &[Run]) -> Result<()> {
        let seconds = progress.round_time.as_secs_f64();
        let round = json!({"cell": progress.cell.number, "round": progress.rounds, "seconds": seconds, "runs": runs});
        self.recorder.add("round", round)?;
        self.record_notices()?;
        for (index, variant) in self.plan.variants.iter().enumerate() {
            let Some(run) = runs.iter().find(|run| run.variant == variant.spec.name) else {
                continue;
            };
            let failures = &mut progress.failures[index];
            // What fails at once will fail again, unless a network or someone else's restart did it.
            *failures = match (run.measured(), variant.installation()) {
                (Some(_), None) => 0,
                (Some(_), Some(_)) => *failures,
                (None, Some(_)) if progress.rounds <= 1 => MOST_FAILURES,
                (None, _) => *failures + 1,
            };
        }
        progress.order.retain(|&index| progress.failures[index] < MOST_FAILURES);
        progress.closed |=
            !progress.order.contains(&0) || (self.plan.compares() && progress.order.len() < 2);
        Ok(())
    }

    fn record_notices(&mut self) -> Result<()> {
        let mut notices = self.targets.iter_mut().flat_map(Target::take_notices);
        notices.try_for_each(|(code, message)| self.recorder.warn(code, message))
    }

    fn is_settled(&self, progress: &Progress) -> Result<bool> {
        if !self.plan.compares() || progress.rounds < self.plan.least_rounds() {
            return Ok(false);
        }
        let open = self.variants_where(progress.cell, "NOT settled")?;
        Ok(progress.order.iter().all(|&index| !open.contains(&self.plan.variants[index].spec.name)))
    }
}
