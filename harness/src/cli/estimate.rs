//! How long a plan will take, and what its budget can pay for.

use std::time::Duration;

use benchprobe_model::experiment::Measure;

use crate::plan::Plan;
use crate::schedule::method::Method;
use crate::schedule::priority::{self, Need};
use crate::sys::progress::{count, roughly};

pub fn of(plan: &Plan) -> String {
    let (budget, variants) = (plan.experiment.budget.0, plan.variants.len());
    let cells = plan.cells_of(Measure::Throughput).filter(|cell| cell.skipped.is_none());
    let methods = Vec::from_iter(cells.map(|cell| (cell, Method::planned(plan, cell))));
    let pass: Duration = methods.iter().map(|(_, m)| m.lengths.round_time(variants)).sum();
    if pass.is_zero() {
        return format!("The budget is {}.\n", roughly(budget));
    } else if plan.is_apart {
        let rounds = plan.round_limit().unwrap_or(1);
        return format!(
            "Each boot takes about {}, for {rounds} rounds of each cell; a variant needs {} boots.\n",
            roughly(pass * rounds / variants as u32),
            plan.boots()
        );
    }
    let wanted = if plan.compares() { plan.rounds_to_plan_for() } else { u32::MAX };
    let rounds = plan.round_limit().map_or(wanted, |limit| limit.min(wanted));
    let needs = Vec::from_iter(methods.iter().map(|(cell, method)| {
        let pilot = method.pilot(plan, cell, budget).map(|p| p.lengths.round_time(variants));
        let round_time = method.lengths.round_time(variants) + pilot.unwrap_or_default() / rounds;
        Need { round_time, rounds: 0, more: rounds, has_answer: false }
    }));
    let time = needs.iter().map(|need| need.round_time * rounds).sum();
    // Soaks come first, and may take half.
    let has_soaks = plan.cells_of(Measure::Leak).next().is_some();
    let (for_rounds, of_which) =
        if has_soaks { (budget / 2, ", of which soaks may take half") } else { (budget, "") };
    let advice = match priority::affordable(&needs, for_rounds).len() {
        _ if plan.compares()
            && rounds < plan.least_rounds()
            && plan.round_limit() == Some(rounds) =>
        {
            format!("A verdict needs {} rounds or more. Raise --rounds.\n", plan.least_rounds())
        }
        all if all == needs.len() => String::new(),
        some @ 1.. if plan.compares() => format!(
            "That pays for only {some} of the {} cells. Those come first, and the rest only if time is left. Raise --budget, or resume later.\n",
            needs.len()
        ),
        _ => {
            let one = if plan.compares() { needs.iter().map(|n| n.round_time).min() } else { None };
            let fitting = for_rounds.as_millis() / one.unwrap_or(pass).as_millis().max(1);
            let fitting = match fitting {
                0 => "Not one round".into(),
                some => format!("Only {}", count(some, "round")),
            };
            format!("{fitting} will fit. Raise --budget, or shorten --duration.\n")
        }
    };
    format!(
        "At least {}, for {} of each cell; the budget is {}{of_which}.\n{advice}",
        roughly(time),
        count(rounds, "round"),
        roughly(budget)
    )
}
