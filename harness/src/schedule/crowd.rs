//! The start of a sliced round with a crowd of clients.
//!
//! Connecting and warming up hundreds of backends takes longer than measuring them, and needs no
//! fair turns. So the variants do both at the same time, and on every core.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::lengths::TOGETHER_WARMUP;
use super::participant::Participant;
use super::session::Session;
use crate::sys::interrupt;

const LOOK: Duration = Duration::from_millis(20);

/// Leaves every variant frozen on its cores, with its clients connected and warm. They warm up by a
/// count, so that a slower variant is not left cold, but for no longer than `limit`.
pub fn gather(participants: &mut [Participant], clients: u32, limit: Duration) {
    let start = Instant::now();
    let mut connecting = Vec::from_iter(&mut *participants);
    while !connecting.is_empty() {
        std::thread::sleep(LOOK);
        connecting.retain_mut(|p| p.step(|s| freeze_if_connected(s, start)) == Some(false));
    }
    // All run until the last is warm, since the timers of a frozen one would go on.
    let start = Instant::now();
    let is_warm = |session: &mut Session| {
        interrupt::check()?;
        session.thaw();
        session.ensure_running()?;
        session.load.keep_up(Some(Instant::now() + LOOK))?;
        Ok(session.load.transactions() >= u64::from(TOGETHER_WARMUP * clients))
    };
    while start.elapsed() < limit && each(participants, is_warm).contains(&false) {
        std::thread::sleep(LOOK);
    }
    each(participants, |session| session.freeze());
    // A wrapper's own policy may be what the variants differ in.
    let may_batch = !each(participants, |session| Ok(session.has_usual_policy())).contains(&false);
    each(participants, |session| session.move_to_cores(may_batch));
}

/// One that went on would keep the others' connections waiting for a core.
fn freeze_if_connected(session: &mut Session, since: Instant) -> Result<bool> {
    interrupt::check()?;
    session.thaw();
    let is_connected = session.has_clients(since)?;
    if is_connected {
        session.await_clients()?;
        session.freeze()?;
    }
    Ok(is_connected)
}

/// The outcomes of those that have not failed.
fn each<T>(participants: &mut [Participant], action: impl Fn(&mut Session) -> Result<T>) -> Vec<T> {
    participants.iter_mut().filter_map(|participant| participant.step(&action)).collect()
}
