//! What a plan will do, said before it starts.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;

use crate::experiment::file::Measure;
use crate::experiment::plan::Plan;
use crate::progress::roughly;
use crate::run::method::Method;

/// The variants, the cells and the least time.
pub fn outline(plan: &Plan) -> Result<String> {
    let names: Vec<_> = plan.variants.iter().map(|variant| variant.spec.name.as_str()).collect();
    let mut text = format!("{}: {}\n", plan.experiment.name, names.join(" vs "));
    for cells in plan.cells.chunk_by(|a, b| {
        (a.workload_index, a.protocol, a.scale) == (b.workload_index, b.protocol, b.scale)
    }) {
        let mut clients: Vec<_> = cells.iter().map(|cell| cell.clients.to_string()).collect();
        clients.dedup();
        let first = &cells[0];
        let scale = first.scale.map_or(String::new(), |scale| format!(", scale {scale}"));
        let what = match first.measure {
            Measure::Throughput => format!("clients {}", clients.join(", ")),
            Measure::Leak => format!("a soak of {} iterations", plan.workload(first).soak_length()),
        };
        writeln!(text, "  {} ({}{scale}): {what}", first.workload, first.protocol)?;
    }
    let budget = plan.experiment.budget.0;
    let pass: Duration = plan
        .cells_of(Measure::Throughput)
        .map(|cell| Method::planned(plan, cell).round_time(names.len()))
        .sum();
    if pass.is_zero() {
        return Ok(text + &format!("The budget is {}.\n", roughly(budget)));
    }
    let needed = if plan.compares() { plan.least_rounds() } else { u32::MAX };
    let rounds = plan.round_limit().map_or(needed, |limit| limit.min(needed));
    writeln!(
        text,
        "At least {}, for {rounds} rounds of each cell; the budget is {}.",
        roughly(pass * rounds),
        roughly(budget)
    )?;
    if pass * rounds > budget {
        let fitting = budget.as_millis() / pass.as_millis();
        writeln!(text, "Only {fitting} rounds fit. Raise --budget, or shorten --duration.")?;
    } else if plan.compares() && rounds < needed {
        writeln!(text, "A verdict needs {needed} rounds or more. Raise --rounds.")?;
    }
    Ok(text)
}
