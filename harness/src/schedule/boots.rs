//! Variants that cannot run side by side, such as kernels. Each is visited alone, once a boot, and
//! the boot is the unit of evidence.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::driver::Driver;
use super::{Stage, prepare, switch};
use crate::plan::Planned;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::progress;

/// Which variants a command measures, where they are measured apart.
#[derive(Clone, Copy)]
pub enum Itinerary {
    /// Each in turn, by its commands, until all have had their boots.
    All,
    /// This one, now.
    Only(usize),
    /// The rest of the last visit.
    Rest,
}

#[derive(Deserialize)]
struct Visit {
    visit: u32,
    variant: String,
    boot: String,
    kernel_boot: Option<String>,
    environment: Value,
    /// Every cell has had its turn.
    is_whole: bool,
}

fn visits(recorder: &Recorder) -> Result<Vec<Visit>> {
    let sql = "SELECT coalesce(json_agg(v ORDER BY visit), '[]') FROM (
                   SELECT visit, variant, boot, kernel_boot, environment, is_whole FROM benchprobe.visit WHERE experiment_id = $1) v";
    recorder.store.value(sql, &[Some(&recorder.journal.id)])
}

pub(super) fn travel(stage: Stage, recorder: &mut Recorder, itinerary: Itinerary) -> Result<()> {
    let plan = stage.plan;
    let earlier = visits(recorder)?;
    match itinerary {
        Itinerary::Only(index) => return visit(stage, recorder, &plan.variants[index], 1, None),
        Itinerary::Rest => {
            let last =
                earlier.last().context("nothing was measured yet; run it with --only again")?;
            let variant = plan
                .variants
                .iter()
                .find(|variant| variant.spec.name == last.variant)
                .context("its variant has gone")?;
            return if last.is_whole {
                Ok(())
            } else {
                visit(stage, recorder, variant, 1, Some(last))
            };
        }
        Itinerary::All => {}
    }
    let (boots, count) = (plan.boots(), plan.variants.len());
    let mut order: Vec<_> = plan.variants.iter().collect();
    let mut rng = fastrand::Rng::with_seed(plan.experiment.seed.unwrap_or_default().into());
    for pass in 0..boots {
        // Over as many passes as there are variants, each comes in each place once.
        if (pass as usize).is_multiple_of(count) {
            rng.shuffle(&mut order)
        } else {
            order.rotate_right(1)
        }
        for &variant in &order {
            let name = &variant.spec.name;
            if earlier.iter().filter(|visit| visit.variant == *name && visit.is_whole).count()
                <= pass as usize
            {
                progress::say(format_args!("{name}: boot {} of {boots}", pass + 1));
                visit(stage, recorder, variant, boots * count as u32, None)?;
            }
        }
    }
    Ok(())
}

/// Measures one variant, with one of `shares` of the budget. It goes on with `unfinished` if the
/// machine is still in that boot.
fn visit<'plan>(
    stage: Stage<'plan, '_>,
    recorder: &mut Recorder,
    variant: &'plan Planned,
    shares: u32,
    unfinished: Option<&Visit>,
) -> Result<()> {
    let lock = recorder.journal.path.clone();
    switch::with_machine(stage.plan, variant, &lock, || {
        let clusters = stage.home.scratch()?;
        let mut targets = prepare::create(Stage { scratch: clusters.path(), ..stage }, [variant])?;
        let environment = prepare::load(stage, &mut targets, recorder)?.remove(0);
        let (name, earlier) = (&variant.spec.name, visits(recorder)?);
        let next = earlier.len() as u32 + 1;
        let (boot, kernel_boot) = targets[0].boot(next)?;
        if let Some(other) = earlier.iter().find(|other| {
            variant.spec.start.is_some() && other.boot == boot && other.variant != *name
        }) {
            bail!(
                "after the start command of {name}, the server is still that of {}; the command must restart it, or wait until it has gone",
                other.variant
            );
        }
        let has_changed = |last: &&Visit| {
            ["kernel", "kernel_command_line"]
                .iter()
                .any(|key| last.environment[key] != environment[key])
        };
        if let Some(last) = unfinished.filter(has_changed) {
            refuse!(
                "{name} was being measured under {} with other options or another kernel than now; boot that again",
                last.environment["kernel"]
            );
        }
        let number = match unfinished.filter(|last| {
            last.boot == boot || (kernel_boot.is_some() && last.kernel_boot == kernel_boot)
        }) {
            Some(last) => last.visit,
            None => {
                recorder.add("visit", json!({"visit": next, "variant": variant.spec.name, "boot": boot, "kernel_boot": kernel_boot, "environment": environment}))?;
                next
            }
        };
        let budget = stage.plan.experiment.budget.0 / shares;
        Driver { stage, targets: &mut targets, recorder, budget, visit: Some(number) }.run()?;
        recorder.add("departure", json!({"visit": number}))
    })
}
