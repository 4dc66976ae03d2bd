//! One variant's connections, which share out units and play each to its end. When they rest, none
//! is in a transaction.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use benchprobe_capture::{Kind, Protocol};
use nix::poll::{PollFd, PollFlags, poll};

use super::client::{Answer, Client, Request, Way};
use super::guard;
use super::refusal::{CANCELLED, Refusal};
use super::room::Room;
use super::script::{Rules, Step, Unit, Writes};
use crate::pg::connection::Endpoint;
use crate::pg::failure::{Failure, Fault};
use crate::sys::interrupt;

/// How often time limits are looked at, in milliseconds.
const GLANCE: u8 = 20;
/// How long a server may take to act on a cancel, or to come back from a crash.
const PATIENCE: Duration = Duration::from_secs(60);
const NEW_SESSION: &str = "SET SESSION AUTHORIZATION DEFAULT; RESET ALL";
const LET_GO: &str = "CLOSE ALL; SELECT pg_catalog.pg_advisory_unlock_all()";

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    AsLogged,
    RolledBack,
    /// Rolled back if it writes.
    Rehearsed,
    /// And rolled back.
    ReadOnly,
}

/// How a turn is played.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub ending: Ending,
    pub keeps_rows: bool,
    /// How long a step may take. `None` leaves it out.
    pub allowance: &'a dyn Fn(&Step) -> Option<Duration>,
}

pub enum Mishap {
    Refused(Box<Refusal>),
    /// What was sent to get the step ready was refused.
    Unready(Box<Refusal>),
    /// It was cancelled after this long.
    Overdue(Duration),
    Lost,
}

#[derive(Default)]
pub struct Played {
    /// For each of the unit's steps.
    pub answers: Vec<Option<Answer>>,
    /// The step at which it was given up and rolled back.
    pub mishap: Option<(usize, Mishap)>,
}

impl Played {
    /// How long its steps were waited for.
    pub fn time(&self) -> Duration {
        let overdue =
            if let Some((_, Mishap::Overdue(time))) = self.mishap { time } else { Duration::ZERO };
        self.answers.iter().flatten().map(|answer| answer.time).sum::<Duration>() + overdue
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Step(usize),
    Preparing(usize),
    /// Its failure is overlooked, as that of a SET ROLE to a role that is not there.
    Optional,
}

struct Order<'a> {
    request: Request<'a>,
    role: Role,
    limit: Duration,
}

struct Member {
    client: Client,
    /// The settings that it has been given, unless they may have changed.
    session: Option<Rc<[String]>>,
    is_new: bool,
}

/// A unit on its way through a connection. Its first order has been sent.
struct Task<'a> {
    place: usize,
    unit: &'a Unit<'a>,
    orders: VecDeque<Order<'a>>,
    played: Played,
    is_cancelled: bool,
    is_tidying: bool,
}

pub struct Crowd {
    endpoint: Endpoint,
    members: Vec<Member>,
    rules: Rules,
    /// For whatever has no allowance of its own.
    timeout: Duration,
}

impl Member {
    fn connect(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self { client: Client::connect(endpoint)?, session: None, is_new: true })
    }
}

impl Crowd {
    pub fn connect(
        endpoint: Endpoint,
        clients: u32,
        rules: Rules,
        timeout: Duration,
    ) -> Result<Self> {
        let members = (0..clients).map(|_| Member::connect(&endpoint)).collect::<Result<_>>()?;
        Ok(Self { endpoint, members, rules, timeout })
    }

    pub fn pids(&self) -> Vec<i32> {
        self.members.iter().map(|member| member.client.pid()).collect()
    }

    /// Replaces the connections that were lost, once their server is back.
    pub fn reconnect(&mut self) -> Result<()> {
        for member in self.members.iter_mut().filter(|member| member.client.is_lost()) {
            let back = interrupt::poll(PATIENCE, || Ok(Member::connect(&self.endpoint).ok()))?;
            *member = back.map_or_else(|| Member::connect(&self.endpoint), Ok)?;
        }
        Ok(())
    }

    pub fn play_one(&mut self, unit: &Unit, turn: Turn) -> Result<Played> {
        Ok(self.play(&[unit], turn)?.pop().unwrap_or_default())
    }

    /// The rows of a unit's last step, which may only read.
    pub fn ask(&mut self, unit: &Unit) -> Result<Result<Answer, Refusal>> {
        let timeout = self.timeout;
        let turn =
            Turn { ending: Ending::ReadOnly, keeps_rows: true, allowance: &|_| Some(timeout) };
        let mut played = self.play_one(unit, turn)?;
        self.reconnect()?;
        Ok(match (played.answers.pop().flatten(), played.mishap) {
            (Some(answer), _) => Ok(answer),
            (_, Some((_, Mishap::Refused(refusal)))) => Err(*refusal),
            _ => Err(Refusal::lost()),
        })
    }

    /// Each unit goes to the first connection that is free. The outcomes are in the units' order.
    pub fn play(&mut self, units: &[&Unit], turn: Turn) -> Result<Vec<Played>> {
        let mut outcomes = Vec::from_iter(units.iter().map(|_| Played::default()));
        let mut tasks: Vec<Option<Task>> = self.members.iter().map(|_| None).collect();
        let (mut waiting, mut ready) = (units.iter().enumerate(), vec![false; tasks.len()]);
        loop {
            for (lane, slot) in tasks.iter_mut().enumerate() {
                if let Some(task) = slot.as_mut() {
                    self.attend(lane, task, ready[lane], turn)?;
                }
                while slot.as_ref().is_none_or(|task| task.orders.is_empty()) {
                    if let Some(task) = slot.take() {
                        if matches!(task.played.mishap, Some((0, _))) && self.rules.is_borrowed {
                            // It may be the session's guard that was not set.
                            self.members[lane].session = None;
                        }
                        outcomes[task.place] = task.played;
                    }
                    let Some((place, &unit)) = waiting.next() else { break };
                    self.send(lane, slot.insert(self.task(lane, place, unit, turn)));
                    let member = &mut self.members[lane];
                    member.session = (!unit.sets).then(|| unit.session.clone());
                    member.is_new = false;
                }
            }
            let busy = || tasks.iter().enumerate().filter(|(_, task)| task.is_some());
            let sockets = busy().map(|(lane, _)| self.members[lane].client.socket());
            let mut sockets = Vec::from_iter(sockets.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            if sockets.is_empty() {
                return Ok(outcomes);
            }
            _ = poll(&mut sockets, GLANCE);
            for ((lane, _), socket) in busy().zip(&sockets) {
                ready[lane] = socket.any().unwrap_or(true);
            }
            if interrupt::happened() {
                busy().for_each(|(lane, _)| self.members[lane].client.cancel());
                interrupt::check()?;
            }
        }
    }

    fn task<'a>(&self, lane: usize, place: usize, unit: &'a Unit<'a>, turn: Turn) -> Task<'a> {
        let Rules { writes, is_borrowed, is_pooled } = self.rules;
        let ending = match turn.ending {
            Ending::Rehearsed if unit.writes => Ending::RolledBack,
            Ending::AsLogged | Ending::Rehearsed if is_pooled && !unit.writes => Ending::ReadOnly,
            Ending::Rehearsed => Ending::AsLogged,
            Ending::AsLogged if unit.writes && writes != Writes::Committed => Ending::RolledBack,
            ending => ending,
        };
        let mut orders = VecDeque::new();
        let own = |sql: Cow<'a, str>, role| Order {
            request: Request::plain(sql),
            role,
            limit: self.timeout,
        };
        let settings = |role| unit.session.iter().map(move |sql| own(sql.into(), role));
        let Member { session, is_new, .. } = &self.members[lane];
        if !is_pooled && session.as_ref().is_none_or(|now| **now != *unit.session) {
            let is_bare =
                *is_new || (!is_borrowed && session.as_ref().is_some_and(|now| now.is_empty()));
            orders.extend((!is_bare).then(|| own(NEW_SESSION.into(), Role::Optional)));
            orders.extend(settings(Role::Optional));
            orders.extend(is_borrowed.then(|| own(guard::SESSION.into(), Role::Preparing(0))));
        }
        let is_transaction = unit.is_transaction();
        let needs_room = unit.steps.iter().any(|step| step.room.is_needed());
        let is_wrapped = !is_transaction && (ending != Ending::AsLogged || needs_room);
        // What follows a BEGIN, which may itself have asked for READ WRITE.
        let begun = |orders: &mut VecDeque<Order<'a>>| {
            if ending == Ending::ReadOnly || (is_borrowed && !unit.writes) {
                orders.push_back(own("SET TRANSACTION READ ONLY".into(), Role::Preparing(0)));
            } else if is_borrowed && ending == Ending::RolledBack {
                orders.push_back(own("SET TRANSACTION READ WRITE".into(), Role::Preparing(0)));
            }
            if is_pooled {
                let limit = (2 * self.timeout).as_millis().min(i32::MAX as u128);
                let limit = format!("SET LOCAL statement_timeout = {limit}");
                orders.push_back(own(limit.into(), Role::Preparing(0)));
                orders.extend(settings(Role::Preparing(0)));
                orders.push_back(own(guard::LOCAL_LOCK_TIMEOUT.into(), Role::Preparing(0)));
            }
        };
        if is_wrapped {
            orders.push_back(own("BEGIN".into(), Role::Preparing(0)));
            begun(&mut orders);
        }
        for (at, step) in unit.steps.iter().enumerate() {
            let limit = match (turn.allowance)(step) {
                _ if step.kind() == Kind::Commit && ending != Ending::AsLogged => continue,
                None if step.kind() == Kind::Begin => break,
                None => continue,
                Some(limit) => limit,
            };
            let has_room = step.room.is_needed();
            orders.extend(has_room.then(|| own(step.room.make().into(), Role::Preparing(at))));
            let way = match step.protocol {
                Protocol::Simple => Way::Simple,
                Protocol::Extended => Way::Unnamed,
                Protocol::Prepared if step.is_idle => Way::Idle(step.form),
                Protocol::Prepared => Way::Named(step.form),
            };
            let (sql, types, values) = ((*step.sql).into(), &*step.types, &*step.values);
            let request = Request { sql, way, types, values };
            orders.push_back(Order { request, role: Role::Step(at), limit });
            orders.extend(has_room.then(|| own(Room::UNDO.into(), Role::Preparing(at))));
            if step.kind() == Kind::Begin {
                begun(&mut orders);
            } else if step.kind() == Kind::Setting && is_borrowed && is_transaction {
                orders.push_back(own(guard::LOCAL_LOCK_TIMEOUT.into(), Role::Preparing(at)));
            }
        }
        let played = Played { answers: unit.steps.iter().map(|_| None).collect(), mishap: None };
        Task { place, unit, orders, played, is_cancelled: false, is_tidying: false }
    }

    /// Sends a task's first order. After its last, it rolls back and lets go of what is still held.
    fn send(&mut self, lane: usize, task: &mut Task) {
        let client = &mut self.members[lane].client;
        if task.orders.is_empty() && !std::mem::replace(&mut task.is_tidying, true) {
            let lingers = task.unit.steps.iter().any(|step| step.statement.traits.lingers);
            let tidying = [(client.is_in_transaction(), "ROLLBACK"), (lingers, LET_GO)];
            task.orders.extend(tidying.into_iter().filter(|(is_due, _)| *is_due).map(
                |(_, sql)| Order {
                    request: Request::plain(sql),
                    role: Role::Optional,
                    limit: PATIENCE,
                },
            ));
        }
        task.is_cancelled = false;
        if task.orders.front().is_some_and(|order| client.send(&order.request).is_err()) {
            task.give_up(Mishap::Lost);
        }
    }

    fn attend(&mut self, lane: usize, task: &mut Task, is_ready: bool, turn: Turn) -> Result<()> {
        let (client, order) = (&mut self.members[lane].client, &task.orders[0]);
        let outcome = is_ready.then(|| client.receive(&order.request, turn.keeps_rows));
        let waited = client.waited();
        match (outcome.flatten(), order.role) {
            (None, _) => {
                if waited > order.limit && !std::mem::replace(&mut task.is_cancelled, true) {
                    client.cancel();
                }
                let silence = || Failure::new(Fault::Lost, "the server does not answer");
                ensure!(waited < order.limit + PATIENCE, silence());
                return Ok(());
            }
            (Some(Err(_)), _) if client.is_lost() => {
                task.give_up(Mishap::Lost);
                return Ok(());
            }
            (Some(Ok(answer)), Role::Step(at)) => task.played.answers[at] = Some(answer),
            (Some(Ok(_)), _) | (_, Role::Optional) => {}
            (Some(Err(_)), _) if waited > order.limit => task.give_up(Mishap::Overdue(waited)),
            // Someone else's server has a statement_timeout of ours, which may be below the allowance.
            (Some(Err(refusal)), _)
                if self.rules.is_borrowed && refusal.is(&[CANCELLED]) && waited > self.timeout =>
            {
                task.give_up(Mishap::Overdue(waited))
            }
            (Some(Err(refusal)), Role::Step(_)) => task.give_up(Mishap::Refused(refusal)),
            (Some(Err(refusal)), _) => task.give_up(Mishap::Unready(refusal)),
        }
        task.orders.pop_front();
        self.send(lane, task);
        Ok(())
    }
}

impl Task<'_> {
    fn give_up(&mut self, mishap: Mishap) {
        let at = match self.orders.front().map(|order| order.role) {
            Some(Role::Step(at) | Role::Preparing(at)) => at,
            _ => 0,
        };
        self.played.mishap.get_or_insert((at, mishap));
        self.orders.clear();
    }
}
