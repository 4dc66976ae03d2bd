//! Thins the sample as it is tried, so that the time of one pass is shared among the statements.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::load::replay::script::Unit;

#[derive(Default)]
struct Account {
    /// Its executions that have not had their turn yet.
    to_come: u64,
    is_tried: bool,
    count: u64,
    time: Duration,
}

pub struct Ration<'a> {
    whole: Duration,
    least: Duration,
    accounts: HashMap<usize, Account>,
    /// Of `whole`. One slow statement must not take it all from the rest.
    used: Duration,
    /// The statements that have been found not to fit.
    thinned: HashSet<usize>,
    /// The sizes of the samples of an experiment that goes on.
    earlier: Option<&'a HashMap<usize, u64>>,
    /// It draws the same lots when an experiment goes on.
    rng: fastrand::Rng,
}

impl<'a> Ration<'a> {
    pub fn new(whole: Duration, units: &[Unit], earlier: Option<&'a HashMap<usize, u64>>) -> Self {
        let mut accounts = HashMap::<usize, Account>::new();
        for step in units.iter().flat_map(|unit| &unit.steps) {
            accounts.entry(step.number).or_default().to_come += 1;
        }
        let (least, rng) = (whole / accounts.len().max(1) as u32, fastrand::Rng::with_seed(1));
        Self { whole, least, accounts, used: Duration::ZERO, thinned: HashSet::new(), earlier, rng }
    }

    /// The share of a statement's executions to come for which there is room.
    fn chance(&mut self, statement: usize) -> f64 {
        let Account { to_come, count, time, .. } = self.accounts[&statement];
        if let Some(size) = self.earlier.and_then(|sizes| sizes.get(&statement)) {
            return size.saturating_sub(count) as f64 / to_come as f64;
        } else if time < self.least / 4 {
            // The first executions are slow, and say little about the rest.
            return 1.0;
        }
        let need = time.as_secs_f64() / count.max(1) as f64 * to_come as f64;
        let free = self.whole.saturating_sub(self.used + time);
        if need > free.as_secs_f64() {
            self.thinned.insert(statement);
        }
        let sharers = if self.thinned.contains(&statement) { self.thinned.len() } else { 1 };
        (free / sharers as u32).max(self.least.saturating_sub(time)).as_secs_f64() / need
    }

    /// To be asked once for each unit, in order. One with a statement that is new is always let in.
    pub fn admits(&mut self, unit: &Unit) -> bool {
        let timed = || unit.steps.iter().filter(|step| step.is_timed());
        let lot = self.rng.f64();
        let is_in = timed().any(|step| !self.accounts[&step.number].is_tried)
            || timed().all(|step| lot < self.chance(step.number));
        unit.steps
            .iter()
            .for_each(|step| self.accounts.entry(step.number).or_default().to_come -= 1);
        is_in
    }

    pub fn charge(&mut self, statement: usize, count: u64, time: Duration) {
        let account = self.accounts.entry(statement).or_default();
        self.used += time.min((self.whole / 4).saturating_sub(account.time));
        (account.is_tried, account.count, account.time) =
            (true, account.count + count, account.time + time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::replay::script::Step;

    /// The places that are kept of 1,000 executions of four statements, in a pass of a second.
    fn kept(each: Duration, earlier: Option<&HashMap<usize, u64>>) -> Vec<usize> {
        let unit = |at: usize| Unit::of(Step { number: at % 4, ..Step::plain(String::new()) });
        let units = Vec::from_iter((0..1000).map(unit));
        let mut ration = Ration::new(Duration::from_secs(1), &units, earlier);
        Vec::from_iter((0..1000).filter(|&at| {
            ration.admits(&units[at]).then(|| ration.charge(at % 4, 1, each)).is_some()
        }))
    }

    #[test]
    fn only_what_does_not_fit_is_thinned_and_over_the_whole_log() {
        assert_eq!(kept(Duration::from_micros(500), None).len(), 1000);
        let thinned = kept(Duration::from_millis(10), None);
        let late = thinned.iter().filter(|&&at| at >= 500).count();
        assert!((80..=110).contains(&thinned.len()) && late >= 25, "{thinned:?}");
        let sizes = HashMap::from_iter((0..4).map(|number| (number, 7)));
        assert_eq!(kept(Duration::from_millis(10), Some(&sizes)).len(), 28);
    }
}
