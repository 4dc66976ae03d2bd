//! One round: a run of each variant, in slices or one after the other.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::session::{Session, Setting};
use crate::instrument::measured::{Outcome, Run};
use crate::instrument::monitor::OutOfIds;
use crate::load::workspace::Workspace;
use crate::sys::interrupt;
use crate::target::Target;

/// How long a server may take to log why a run failed.
const LOGGING_TIME: Duration = Duration::from_secs(2);

/// Is given each run's target and workspace before they go, to keep their output.
pub type Keeper<'a> = &'a dyn Fn(&Target, Option<&Workspace>) -> Result<()>;

/// A variant in the round. Its first error takes it out, and leaves the others running.
struct Entrant<'a, 'plan> {
    target: &'a mut Target<'plan>,
    session: Option<Session<'a>>,
    error: Option<anyhow::Error>,
}

impl<'a, 'plan> Entrant<'a, 'plan> {
    fn begin(target: &'a mut Target<'plan>, setting: Setting<'a>) -> Self {
        match Session::begin(target, setting) {
            Ok(session) => Self { target, session: Some(session), error: None },
            Err(error) => Self { target, session: None, error: Some(error) },
        }
    }

    fn step<T>(&mut self, action: impl FnOnce(&mut Session) -> Result<T>) -> Option<T> {
        let session = self.session.as_mut().filter(|_| self.error.is_none())?;
        let outcome = action(session);
        if outcome.is_err() {
            // Whatever it still does must not take time from the others.
            _ = session.freeze();
        }
        outcome.map_err(|error| self.error = Some(error)).ok()
    }

    fn conclude(mut self, keep: Keeper) -> Result<Run> {
        let measured = self.step(|session| session.conclude());
        let rested = match measured {
            Some(measured) => {
                self.target.rest(measured.metrics.counters.xids() > 0.0).map(|()| measured)
            }
            None => Err(self.error.take().unwrap_or_else(|| anyhow!("the run did not start"))),
        };
        interrupt::check()?;
        if rested.as_ref().is_err_and(|error| error.is::<OutOfIds>()) {
            return Err(OutOfIds.into());
        }
        let outcome = rested
            .map_or_else(|error| self.fail(&error), |measured| Outcome::Ok(Box::new(measured)));
        keep(self.target, self.session.as_ref().map(|session| session.load.workspace()))?;
        self.session = None;
        self.target.abandon();
        Ok(Run { variant: self.target.variant.spec.name.clone(), outcome })
    }

    fn fail(&mut self, error: &anyhow::Error) -> Outcome {
        if let Some(session) = &mut self.session {
            // A postmaster that is frozen cannot log the crash of its child.
            session.thaw();
            std::thread::sleep(Duration::from_millis(100));
            if let Some(cluster) = self.target.cluster() {
                _ = interrupt::poll(LOGGING_TIME, || Ok(cluster.complaint()));
            }
        }
        let errors = self.session.as_ref().map_or(0, |session| session.load.errors()).max(1);
        Outcome::failed(self.target.explain(error), errors, self.target.cluster().is_none())
    }
}

/// Runs the targets, which are in the order in which they start.
pub fn run(targets: Vec<&mut Target>, setting: Setting, keep: Keeper) -> Result<Vec<Run>> {
    if setting.method.sliced {
        let mut entrants = Vec::new();
        for target in targets {
            let mut entrant = Entrant::begin(target, setting);
            entrant.step(|session| session.await_clients().and_then(|()| session.freeze()));
            entrants.push(entrant);
        }
        sliced(&mut entrants, setting);
        entrants.into_iter().map(|entrant| entrant.conclude(keep)).collect()
    } else {
        let runs = targets.into_iter().map(|target| {
            let mut entrant = Entrant::begin(target, setting);
            entrant.step(|session| whole(session, setting));
            entrant.conclude(keep)
        });
        runs.collect()
    }
}

fn overdue(setting: Setting) -> String {
    let remedy =
        setting.plan.workload(setting.cell).iterations.map_or("", |_| ", or lower --iterations");
    format!(
        "transactions were still running after {} s; raise --budget{remedy}",
        setting.plan.patience().as_secs()
    )
}

fn whole(session: &mut Session, setting: Setting) -> Result<()> {
    if setting.plan.workload(setting.cell).iterations.is_some() {
        session.measure_everything();
    } else {
        session.await_clients()?;
        for time in [setting.method.warmup, setting.method.duration] {
            session.run_for(time)?;
            // sysbench ends by its own clock, and says itself whether that was too soon.
            if setting.plan.workload(setting.cell).sysbench.is_none() {
                session.ensure_running()?;
            }
            session.mark_edge()?;
        }
        session.load.finish();
    }
    interrupt::poll(Duration::from_millis(50), || Ok(session.has_ended()?.then_some(())))?;
    session.run_for(setting.plan.patience())?;
    ensure!(session.has_ended()?, overdue(setting));
    Ok(())
}

fn sliced(entrants: &mut [Entrant], setting: Setting) {
    let slice = setting.plan.experiment.slice.0;
    let mut rng = fastrand::Rng::with_seed(setting.seed.into());
    let mut order: Vec<usize> = (0..entrants.len()).collect();
    for time in [setting.method.warmup, setting.method.duration] {
        for _ in 0..time.as_micros().div_ceil(slice.as_micros()) {
            rng.shuffle(&mut order);
            // Slices of one length would hold the same whole number of steady disk waits.
            let slice = slice.mul_f64(0.75 + rng.f64() / 2.0);
            for &index in &order {
                entrants[index].step(|session| {
                    session.take_turn(slice).and_then(|()| session.ensure_running())
                });
            }
        }
        entrants.iter_mut().for_each(|entrant| _ = entrant.step(|session| session.mark_edge()));
    }
    // Transactions in flight count in part, so they too must end in slices.
    for session in entrants.iter_mut().filter_map(|entrant| entrant.session.as_mut()) {
        session.load.finish();
    }
    let start = Instant::now();
    let last_turn = |session: &mut Session| {
        if !session.has_ended()? {
            ensure!(start.elapsed() < setting.plan.patience(), overdue(setting));
            session.take_turn(slice)?;
        }
        session.has_ended()
    };
    while entrants
        .iter_mut()
        .filter_map(|entrant| entrant.step(last_turn))
        .filter(|ended| !ended)
        .count()
        > 0
    {}
}
