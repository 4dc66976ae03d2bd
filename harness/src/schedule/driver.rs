//! Spends the budget: a round for each open cell in turn, until all are settled.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::method::Method;
use super::past::{CellPast, Past};
use super::session::Setting;
use super::{Stage, answers, plans, round, soak};
use crate::export::folder::Keepsake;
use crate::instrument::measured::Run;
use crate::load::workspace::Workspace;
use crate::spec::file::Measure;
use crate::spec::workload::Cell;
use crate::store::recorder::Recorder;
use crate::sys::progress;
use crate::target::Target;

/// A variant that fails this often in a cell leaves it.
const MOST_FAILURES: u32 = 2;

struct Progress<'plan> {
    cell: &'plan Cell,
    method: Method,
    begun: bool,
    /// Those that count towards the limit.
    rounds: u32,
    /// The number of its last round; in a visit, earlier visits have taken some.
    number: u32,
    is_explained: bool,
    /// How long its next round is likely to take.
    round_time: Duration,
    /// The targets that are still in, in the order in which they start.
    order: Vec<usize>,
    failures: Vec<u32>,
    closed: bool,
}

pub struct Driver<'a, 'plan, 'store> {
    pub stage: Stage<'plan, 'a>,
    /// Every variant's, or in a visit that one's.
    pub targets: &'a mut [Target<'plan>],
    pub recorder: &'a mut Recorder<'store>,
    pub budget: Duration,
    pub visit: Option<u32>,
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

impl<'plan> Driver<'_, 'plan, '_> {
    pub fn run(&mut self) -> Result<()> {
        let plan = self.stage.plan;
        let past = Past::read(self.recorder, self.visit)?;
        // Going on must not repeat the turns and the random numbers of the rounds so far.
        let taken: u32 = past.cells.values().map(|cell| cell.last_round).sum();
        let mut rng = fastrand::Rng::with_seed(
            u64::from(plan.experiment.seed.unwrap_or_default()) + (u64::from(taken) << 32),
        );
        let cells = plan
            .cells_of(Measure::Throughput)
            .map(|cell| self.open(cell, &past.cells[&cell.number]));
        let mut cells = cells.collect::<Result<Vec<_>>>()?;
        self.check_answers(&mut cells)?;
        let end =
            Instant::now() + self.budget.saturating_sub(Duration::try_from_secs_f64(past.seconds)?);
        let left = || end.saturating_duration_since(Instant::now());
        self.soak(&past, rng.u32(..))?;
        while cells.iter().any(|progress| !progress.closed) {
            // Cells that an interruption has left behind catch up first.
            let fewest = cells.iter().filter(|c| !c.closed).map(|c| c.rounds).min();
            for index in 0..cells.len() {
                // However small the budget, something is measured; and a boot is too dear to leave a cell out.
                let has_some = cells.iter().any(|c| c.rounds > 0)
                    && (self.visit.is_none() || cells[index].rounds > 0);
                cells[index].closed |= cells[index].round_time > left() && has_some;
                if !cells[index].closed && Some(cells[index].rounds) == fewest {
                    self.show(&cells, index, left());
                    self.advance(&mut cells[index], &mut rng)?;
                }
            }
        }
        let explains = plan.experiment.causes && !plan.is_apart;
        for progress in cells
            .iter()
            .filter(|progress| explains && progress.rounds > 0 && !progress.is_explained)
        {
            self.explain(progress, 2 * progress.round_time < left(), rng.u32(..))?;
        }
        Ok(())
    }

    /// Takes out of a cell the variants whose query fails, or has another answer than the baseline's.
    fn check_answers(&mut self, cells: &mut [Progress]) -> Result<()> {
        let plan = self.stage.plan;
        let mut queries: Vec<_> = cells
            .iter_mut()
            .filter(|p| p.cell.family == Some("tpch") && plan.compares() && !p.closed)
            .collect();
        let asked: Vec<_> = queries.iter().map(|progress| progress.cell).collect();
        let mut failed = answers::check(plan, self.targets, &asked, self.recorder)?;
        for progress in &mut queries {
            let runs: Vec<_> = failed
                .extract_if(.., |(cell, _)| *cell == progress.cell.number)
                .map(|(_, run)| run)
                .collect();
            if !runs.is_empty() {
                self.record(progress, 0, &runs)?;
            }
            let mut out =
                self.variants_where(progress.cell, "reason LIKE 'the results differ%'")?;
            out.extend(runs.into_iter().map(|run| run.variant));
            self.dismiss(progress, |_, target| out.contains(&target.variant.spec.name));
        }
        Ok(())
    }

    /// Soaks come first. They share the budget, or half of it if there are rounds to run too.
    fn soak(&mut self, past: &Past, seed: u32) -> Result<()> {
        let Stage { plan, scratch, keepsake, .. } = self.stage;
        let variants = self.targets.iter().filter(|target| !target.variant.is_control).count();
        let soaks = plan.cells_of(Measure::Leak).count() * variants;
        let shares =
            if plan.cells_of(Measure::Throughput).next().is_some() { 2 * soaks } else { soaks };
        let limit = self.budget / shares.max(1) as u32;
        let each = plan
            .cells_of(Measure::Leak)
            .flat_map(|cell| (0..variants).map(move |index| (cell, index)));
        for (done, (cell, index)) in each.enumerate() {
            let target = &mut self.targets[index];
            let name = &target.variant.spec.name;
            if past.soaks.contains(&(cell.number, name.clone())) {
                continue;
            }
            let left = progress::roughly(limit * (soaks - done) as u32);
            progress::status(format_args!(
                "at most {left} of soaks left; {} on {name}",
                cell.workload
            ));
            let setting =
                Setting { plan, cell, method: &Method::planned(plan, cell), seed, scratch };
            let soak = soak::run(target, setting, limit, &keeper(keepsake, setting, 0))?;
            self.recorder.add_soak(cell.number, name, &soak)?;
            self.record_notices()?;
        }
        Ok(())
    }

    /// One more round, outside the verdict and with every instrument: always where there is a change
    /// to explain, and for the user's own statements if there is time.
    fn explain(&mut self, progress: &Progress, has_time: bool, seed: u32) -> Result<()> {
        let (plan, cell) = (self.stage.plan, progress.cell);
        let workload = plan.workload(cell);
        let has_tables = workload.script.is_some() || cell.scale.is_some();
        let has_plans = has_tables || cell.family == Some("tpch");
        let changed = !self.variants_where(cell, "verdict IN ('slower', 'faster')")?.is_empty();
        let is_sound = progress.failures.iter().all(|&failures| failures == 0);
        if !(changed || (has_tables && has_time && is_sound && workload.iterations.is_none())) {
            return Ok(());
        }
        progress::status(format_args!("looking into {}", cell.title()));
        let round = progress.number + 1;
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
        let (plan, cell) = (self.stage.plan, progress.cell);
        for &index in &progress.order {
            let target = &mut self.targets[index];
            let captured = plans::capture(
                target,
                Setting { plan, cell, method: &progress.method, seed, scratch: self.stage.scratch },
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

    fn open(&mut self, cell: &'plan Cell, past: &CellPast) -> Result<Progress<'plan>> {
        let plan = self.stage.plan;
        let planned = Method::planned(plan, cell);
        let method = past.method.map_or(planned.clone(), |chosen| planned.resumed(chosen));
        let unable = |t: &Target| Some(format!("{} {}", t.variant.spec.name, t.cannot_run(cell)?));
        let skipped = cell.skipped.clone().or_else(|| self.targets.iter().find_map(unable));
        if let Some(reason) = &skipped {
            self.recorder.add("cell", json!({"cell": cell.number, "skipped": reason}))?;
        }
        let mut progress = Progress {
            cell,
            round_time: method.round_time(self.targets.len()),
            method,
            begun: past.method.is_some(),
            rounds: past.rounds,
            number: past.last_round,
            is_explained: past.is_explained,
            order: (0..self.targets.len()).collect(),
            failures: vec![0; self.targets.len()],
            closed: skipped.is_some(),
        };
        self.dismiss(&mut progress, |_, target| target.unfit.is_some());
        progress.closed |= self.is_finished(&progress)?;
        Ok(progress)
    }

    /// Takes targets out of a cell, and closes it if too few are left to compare.
    fn dismiss(&self, progress: &mut Progress, is_out: impl Fn(usize, &Target) -> bool) {
        progress.order.retain(|&index| !is_out(index, &self.targets[index]));
        progress.closed |=
            !progress.order.contains(&0) || (self.stage.plan.pairs() && progress.order.len() < 2);
    }

    fn show(&self, cells: &[Progress], index: usize, budget_left: Duration) {
        let open = || cells.iter().filter(|progress| !progress.closed);
        let to_limit = self
            .stage
            .plan
            .round_limit()
            .map(|limit| open().map(|c| c.round_time * (limit - c.rounds)).sum());
        let left = progress::roughly(to_limit.unwrap_or(budget_left).min(budget_left));
        let Progress { cell, rounds, .. } = &cells[index];
        progress::status(format_args!(
            "{} {left} left; {} of {} cells done; round {} of {}",
            if self.stage.plan.pairs() { "at most" } else { "about" },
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
        (progress.rounds, progress.number) = (progress.rounds + 1, progress.number + 1);
        let start = Instant::now();
        let runs = self.play(progress, &progress.method, progress.number, rng.u32(..))?;
        progress.round_time = start.elapsed();
        self.record(progress, progress.number, &runs)?;
        progress.closed |= self.is_finished(progress)?;
        Ok(())
    }

    fn choose_method(&mut self, progress: &mut Progress<'plan>, seed: u32) -> Result<()> {
        let (plan, cell) = (self.stage.plan, progress.cell);
        if let Some(pilot) = progress.method.pilot(plan, cell) {
            let (passed, failed): (Vec<_>, Vec<_>) = self
                .play(progress, &pilot, 0, seed)?
                .into_iter()
                .partition(|run| run.measured().is_some());
            let pilots: Vec<_> = passed.iter().filter_map(Run::measured).collect();
            progress.method = progress.method.clone().informed(plan, cell, &pilots);
            // The pilot's figures are discarded, but a crash in it is not.
            if !failed.is_empty() {
                self.record(progress, 0, &failed)?;
            }
        }
        let method = &progress.method;
        let record = json!({
            "cell": cell.number,
            "schedule": if method.sliced { "sliced" } else { "blocks" },
            "schedule_reason": method.reason,
            "slice_ms": method.sliced.then_some(plan.experiment.slice.0.as_secs_f64() * 1e3),
            // Those of a running server are not ours to count.
            "cores": (!plan.has_remote()).then(|| method.cores_used()),
            "method": method.chosen(),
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
        let (plan, cell) = (self.stage.plan, progress.cell);
        let setting = Setting { plan, cell, method, seed, scratch: self.stage.scratch };
        let mut attempt = || {
            let mut free: Vec<_> = self.targets.iter_mut().map(Some).collect();
            let targets = progress.order.iter().filter_map(|&index| free[index].take()).collect();
            round::run(targets, setting, &keeper(self.stage.keepsake, setting, round))
        };
        let runs = attempt()?;
        // A round in which only the client failed is played once more.
        let failures = Vec::from_iter(runs.iter().filter(|run| run.measured().is_none()));
        let is_void = !failures.is_empty() && failures.iter().all(|run| run.was_starved());
        if is_void { attempt() } else { Ok(runs) }
    }

    fn record(&mut self, progress: &mut Progress, round: u32, runs: &[Run]) -> Result<()> {
        let seconds = progress.round_time.as_secs_f64();
        let round = json!({"cell": progress.cell.number, "round": round, "visit": self.visit, "seconds": seconds, "runs": runs});
        self.recorder.add("round", round)?;
        self.record_notices()?;
        for (index, variant) in self.targets.iter().map(|target| target.variant).enumerate() {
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
        let failures = progress.failures.clone();
        self.dismiss(progress, |index, _| failures[index] >= MOST_FAILURES);
        Ok(())
    }

    fn record_notices(&mut self) -> Result<()> {
        let mut notices = self.targets.iter_mut().flat_map(Target::take_notices);
        notices.try_for_each(|(code, message)| self.recorder.warn(code, message))
    }

    fn is_finished(&self, progress: &Progress) -> Result<bool> {
        let plan = self.stage.plan;
        let is_at_limit = plan.round_limit().is_some_and(|limit| progress.rounds >= limit);
        if is_at_limit || !plan.pairs() || progress.rounds < plan.least_rounds() {
            return Ok(is_at_limit);
        }
        let open = self.variants_where(progress.cell, "NOT settled")?;
        Ok(progress
            .order
            .iter()
            .all(|&index| !open.contains(&self.targets[index].variant.spec.name)))
    }
}
