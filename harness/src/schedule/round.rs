//! One round: a run of each variant, in slices or one after the other.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::conditions::{Conditions, KeepOutput};
use super::crowd;
use super::method::{Method, Purpose};
use super::outcome::Run;
use super::participant::Participant;
use super::session::Session;
use crate::instrument::measured::Measured;
use crate::sys::interrupt;
use crate::target::Target;

/// How often a run that is past its measured time is looked at.
const LOOK: Duration = Duration::from_millis(50);

/// Runs the targets, which are in the order in which they start.
pub fn run(
    mut targets: Vec<&mut Target>,
    conditions: Conditions,
    method: &Method,
    keep: KeepOutput,
) -> Result<Vec<Run>> {
    if method.sliced {
        Target::rouse(
            &mut targets,
            conditions.cell,
            method.cores_at_first(),
            method.purpose == Purpose::Explain,
        );
        let mut participants = Vec::new();
        for target in targets {
            let mut participant = Participant::begin(target, conditions, method);
            if method.gathering().is_none() {
                participant.step(|session| session.await_clients());
            }
            participant.step(|session| session.freeze());
            participants.push(participant);
        }
        if let Some(limit) = method.gathering() {
            crowd::gather(&mut participants, conditions.cell.clients, limit);
        }
        let slice = sliced(&mut participants, conditions, method);
        let conclude = |session: &mut Session| Ok(Measured { slice, ..session.conclude()? });
        let all = Vec::from_iter(participants.iter_mut().map(|p| p.step(conclude)));
        // Either every variant's server stays or none does.
        // Writes to an unlogged table show only in the ids that they take.
        let may_write = conditions.cell.workload.may_write_rows();
        let wrote = |run: &Measured| run.wrote_rows() || (may_write && run.xids > 0.0);
        let stay = method.stays_up
            && all.iter().all(|run| run.as_ref().is_some_and(|run| !wrote(run)))
            && participants.iter().flat_map(|p| &p.session).all(Session::has_left_nothing);
        for (participant, run) in participants.iter_mut().zip(&all) {
            run.iter().for_each(|run| participant.target.leave(run.xids > 0.0, stay));
        }
        participants.into_iter().zip(all).map(|(p, run)| p.conclude(run, stay, keep)).collect()
    } else {
        let runs = targets.into_iter().map(|target| {
            let mut participant = Participant::begin(target, conditions, method);
            participant.step(|session| whole(session, conditions, method));
            let measured = participant.step(|session| session.conclude());
            participant.conclude(measured, false, keep)
        });
        runs.collect()
    }
}

fn overdue(conditions: Conditions) -> String {
    let remedy = conditions.cell.workload.iterations().map_or("", |_| ", or lower --iterations");
    format!(
        "transactions were still running after {} s; raise --budget{remedy}",
        conditions.patience.as_secs()
    )
}

fn whole(session: &mut Session, conditions: Conditions, method: &Method) -> Result<()> {
    if conditions.cell.workload.iterations().is_some() {
        session.measure_everything()?;
    } else {
        session.await_clients()?;
        for time in [method.lengths.warmup, method.lengths.duration] {
            session.run_for(time)?;
            session.ensure_running()?;
            session.mark_edge()?;
        }
        session.load.finish();
    }
    let (start, is_timed) = (Instant::now(), conditions.cell.workload.iterations().is_none());
    interrupt::poll(Duration::from_millis(50), || Ok(session.has_ended()?.then_some(())))?;
    while !session.has_ended()? {
        ensure!(start.elapsed() < conditions.patience, overdue(conditions));
        match is_timed && method.gives_up(start) {
            true => session.cut_short().and_then(|()| session.run_for(LOOK))?,
            false => session.run_for(LOOK)?,
        }
    }
    Ok(())
}

/// Returns the mean length of a measured slice.
fn sliced(participants: &mut [Participant], conditions: Conditions, method: &Method) -> Duration {
    let mut slices = method.slices(conditions.cell.clients);
    let mut rng = fastrand::Rng::with_seed(conditions.seed.into());
    let mut order: Vec<usize> = (0..participants.len()).collect();
    let mut mean = Duration::ZERO;
    for time in [method.lengths.warmup, method.lengths.duration] {
        let (mut given, mut turns) = (Duration::ZERO, 0);
        while given < time {
            rng.shuffle(&mut order);
            let slice = slices.draw(&mut rng);
            (given, turns) = (given + slice, turns + 1);
            for &index in &order {
                participants[index].step(|session| {
                    slices.learn(session.take_turn(slice)?);
                    session.ensure_running()
                });
            }
        }
        mean = given / turns.max(1);
        participants
            .iter_mut()
            .for_each(|participant| _ = participant.step(|session| session.mark_edge()));
    }
    // Transactions in flight count in part, so they too must end in slices.
    for session in participants.iter_mut().filter_map(|participant| participant.session.as_mut()) {
        session.load.finish();
    }
    let start = Instant::now();
    let last_turn = |session: &mut Session| {
        if !session.has_ended()? {
            ensure!(start.elapsed() < conditions.patience, overdue(conditions));
            if method.gives_up(start) {
                session.cut_short()?;
            }
            session.take_turn(mean)?;
        }
        session.has_ended()
    };
    while participants
        .iter_mut()
        .filter_map(|participant| participant.step(last_turn))
        .filter(|ended| !ended)
        .count()
        > 0
    {}
    mean
}
