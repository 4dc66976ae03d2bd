//! Where one cell stands while the budget is spent.

use std::time::Duration;

use benchprobe_model::verdict::Standing;

use super::distortions::Distortions;
use super::method::Method;
use super::priority::Need;
use crate::plan::Plan;
use crate::plan::cell::Cell;

pub struct CellState<'plan> {
    pub cell: &'plan Cell,
    pub method: Method,
    /// Its method has been chosen.
    pub begun: bool,
    /// Those that count towards the limit.
    pub rounds: u32,
    /// The number of its last round; in a visit, earlier visits have taken some.
    pub number: u32,
    pub is_explained: bool,
    /// A transaction was too slow for the check of results, and would be for that of the work.
    pub is_slow: bool,
    /// Whether its runs write rows, so that a server must be restored after them.
    pub writes: bool,
    /// The targets that are still in, in the order in which they start.
    pub order: Vec<usize>,
    pub failures: Vec<u32>,
    pub distortions: Distortions,
    /// Those of its variants, as of the last look.
    pub standings: Vec<Standing>,
    /// It has had a round since then.
    pub is_stale: bool,
    pub closed: bool,
}

impl CellState<'_> {
    pub fn round_time(&self) -> Duration {
        self.method.lengths.round_time(self.order.len())
    }

    /// The standings of the variants that are still in, and not settled.
    pub fn unsettled<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Standing> {
        let is_in = |name: &str| self.order.iter().any(|&at| plan.variants[at].spec.name == name);
        self.standings.iter().filter(move |standing| !standing.settled && is_in(&standing.variant))
    }

    pub fn is_finished(&self, plan: &Plan) -> bool {
        plan.round_limit().is_some_and(|limit| self.rounds >= limit)
            || (plan.pairs() && self.rounds > 0 && self.unsettled(plan).next().is_none())
    }

    pub fn need(&self, plan: &Plan) -> Need {
        let has_answer = self.rounds > 0 && self.unsettled(plan).all(|standing| standing.cleared);
        let until_answer = |standing: &Standing| {
            let clearing = standing.rounds_to_clear.filter(|_| !standing.cleared);
            let needed = clearing.into_iter().chain(standing.rounds_to_decide).min();
            needed.map_or(u32::MAX, |all| all.saturating_sub(standing.rounds) as u32)
        };
        let waited_for = self.unsettled(plan).filter(|standing| has_answer || !standing.cleared);
        // The noise of fewer rounds than that says little.
        let more = match plan.rounds_to_plan_for().checked_sub(self.rounds + 1) {
            Some(lacking @ 1..) => lacking + 1,
            _ => waited_for.map(until_answer).max().unwrap_or(1),
        };
        let allowed = plan.round_limit().map_or(u32::MAX, |limit| limit - self.rounds);
        let (round_time, rounds) = (self.round_time(), self.rounds);
        Need { round_time, rounds, more: more.min(allowed).max(1), has_answer }
    }

    /// Whether the servers that have run this cell can go on to `next` without a new start.
    pub fn can_hand_over_to(&self, next: &Self) -> bool {
        let is_plain = |state: &Self| state.method.sliced && !state.writes;
        is_plain(self)
            && is_plain(next)
            && self.order.len() == next.order.len()
            && self.order.iter().all(|target| next.order.contains(target))
    }
}
