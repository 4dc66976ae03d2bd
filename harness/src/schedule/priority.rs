//! Which cells get the next round, when there may not be time for all.
//!
//! A cell's interval holds whenever it is stopped, so this choice costs no confidence.

use std::time::Duration;

/// While a cell without an answer has to wait, a cleared one goes on only if it is this near to a verdict.
const NEARLY: u32 = 3;

/// What an open cell asks for.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub round_time: Duration,
    /// Those that it has had,
    pub rounds: u32,
    /// and how many more its next answer will take.
    pub more: u32,
    /// It is cleared, and goes on only for a verdict.
    pub has_answer: bool,
}

impl Need {
    fn time(&self) -> Duration {
        self.round_time.saturating_mul(self.more)
    }
}

/// The places of those that can all be answered in the time `left`: first cells without an answer,
/// and the cheap before the dear.
pub fn affordable(needs: &[Need], left: Duration) -> Vec<usize> {
    let mut order = Vec::from_iter(0..needs.len());
    order.sort_by_key(|&at| (needs[at].has_answer, needs[at].time()));
    let (mut room, mut is_any_waiting) = (left, false);
    order.retain(|&at| {
        let need = needs[at];
        let may_go = !(need.has_answer && is_any_waiting && need.more > NEARLY);
        let rest = room.checked_sub(need.time()).filter(|_| may_go);
        is_any_waiting |= rest.is_none() && !need.has_answer;
        rest.inspect(|&rest| room = rest).is_some()
    });
    order.sort();
    order
}

/// The places of the cells that get a round next. Where no answer is within reach, the time goes to
/// narrowing bounds, which take `least` rounds, and at last to any estimate.
pub fn choose(needs: &[Need], least: u32, left: Duration) -> Vec<usize> {
    let those = |holds: &dyn Fn(&Need) -> bool| {
        let fits = |need: &Need| need.round_time <= left && holds(need);
        Vec::from_iter((0..needs.len()).filter(|&at| fits(&needs[at])))
    };
    let can_have_bounds = |need: &Need| need.round_time * least.saturating_sub(need.rounds) <= left;
    let most = those(&can_have_bounds).into_iter().map(|at| needs[at].rounds.min(least)).max();
    let is_ahead = |need: &Need| can_have_bounds(need) && Some(need.rounds.min(least)) == most;
    let fewest = those(&|_| true).into_iter().map(|at| needs[at].rounds).min();
    let mut unanswered = those(&|need| is_ahead(need) && !need.has_answer);
    // Without bounds, a cell's rounds are lost unless it gets all that it needs.
    unanswered.truncate(if most == Some(least) { needs.len() } else { 1 });
    let choices = [
        affordable(needs, left),
        unanswered,
        those(&is_ahead),
        those(&|need| Some(need.rounds) == fewest),
    ];
    let mut chosen = choices.into_iter().find(|chosen| !chosen.is_empty()).unwrap_or_default();
    let mut room = left;
    chosen.retain(|&at| {
        room.checked_sub(needs[at].round_time).inspect(|&rest| room = rest).is_some()
    });
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn need(rounds: u32, more: u32, has_answer: bool) -> Need {
        Need { round_time: SECOND, rounds, more, has_answer }
    }

    #[test]
    fn a_short_budget_answers_some_cells_and_leaves_the_others_alone() {
        let (mut needs, mut left) = (vec![need(0, 6, false); 12], 20 * SECOND);
        let mut answered = 0;
        while let chosen @ [_, ..] = &choose(&needs, 4, left)[..] {
            for &at in chosen {
                (needs[at].rounds, needs[at].more) = (needs[at].rounds + 1, needs[at].more - 1);
                left -= SECOND;
            }
            answered += needs.extract_if(.., |need| need.more == 0).count();
        }
        assert_eq!((answered, left), (3, Duration::ZERO));
    }

    #[test]
    fn a_cleared_cell_does_not_take_the_time_of_one_without_an_answer() {
        let needs = [need(8, 10, true), need(8, 100, false), need(8, 2, true)];
        assert_eq!(choose(&needs, 4, 50 * SECOND), [2]);
        assert_eq!(choose(&needs[..2], 4, 50 * SECOND), [1]);
        assert_eq!(choose(&needs, 4, 112 * SECOND), [0, 1, 2]);
    }

    #[test]
    fn a_round_is_chosen_exactly_when_one_fits() {
        let mut rng = fastrand::Rng::with_seed(14);
        for _ in 0..2000 {
            let needs = Vec::from_iter((0..rng.u32(..8)).map(|_| Need {
                round_time: SECOND * rng.u32(1..20),
                ..need(rng.u32(..8), rng.u32(1..30), rng.bool())
            }));
            let left = SECOND * rng.u32(..100);
            let chosen = choose(&needs, 4, left);
            assert!(chosen.iter().map(|&at| needs[at].round_time).sum::<Duration>() <= left);
            assert_eq!(chosen.is_empty(), needs.iter().all(|need| need.round_time > left));
        }
    }
}
