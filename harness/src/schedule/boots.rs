//! Variants that cannot run side by side, such as kernels. Each is visited alone, once a boot, and
//! the boot is the unit of evidence.

use std::path::Path;

use anyhow::{Context, Result, bail};
use benchprobe_model::record::{Record, Visit};
use serde_json::Value;

use super::context::RunContext;
use super::driver::Driver;
use super::{prepare, switch};
use crate::plan::variant::Variant;
use crate::store::recorder::Recorder;
use crate::sys::error::refuse;
use crate::sys::progress;

/// Which variants a command measures, where they are measured apart.
#[derive(Clone, Copy)]
pub enum Visits {
    /// Each in turn, by its commands, until all have had their boots.
    All,
    /// This one, now.
    Only(usize),
    /// The rest of the last visit.
    Rest,
}

pub fn run(context: RunContext, recorder: &mut Recorder, visits: Visits) -> Result<()> {
    let plan = context.plan;
    let earlier = recorder.store.visits(recorder.id())?;
    match visits {
        Visits::Only(index) => return visit(context, recorder, &plan.variants[index], 1, None),
        Visits::Rest => {
            let last =
                earlier.last().context("nothing was measured yet; run it with --only again")?;
            let variant = plan
                .variants
                .iter()
                .find(|variant| variant.spec.name == last.start.variant)
                .context("its variant has gone")?;
            return if last.is_whole {
                Ok(())
            } else {
                visit(context, recorder, variant, 1, Some(&last.start))
            };
        }
        Visits::All => {}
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
            if earlier.iter().filter(|visit| visit.start.variant == *name && visit.is_whole).count()
                <= pass as usize
            {
                progress::say(format_args!("{name}: boot {} of {boots}", pass + 1));
                visit(context, recorder, variant, boots * count as u32, None)?;
            }
        }
    }
    Ok(())
}

/// Measures one variant, with one of `shares` of the budget. It goes on with `unfinished` if the
/// machine is still in that boot.
fn visit<'plan>(
    context: RunContext<'plan>,
    recorder: &mut Recorder,
    variant: &'plan Variant,
    shares: u32,
    unfinished: Option<&Visit>,
) -> Result<()> {
    let lock = recorder.journal.path.clone();
    let experiment = &context.plan.experiment;
    let folder = experiment.origin.as_deref().and_then(Path::parent).unwrap_or(Path::new("."));
    let shell = switch::Shell { folder, timeout: experiment.command_timeout.0 };
    switch::with_machine(shell, variant, &lock, || {
        let clusters = context.home.scratch()?;
        let mut targets =
            prepare::create(RunContext { scratch: clusters.path(), ..context }, [variant])?;
        let environment = prepare::load(context, &mut targets, recorder)?.remove(0);
        let (name, earlier) = (&variant.spec.name, recorder.store.visits(recorder.id())?);
        let next = earlier.len() as u32 + 1;
        let (boot, kernel_boot) = targets[0].boot(next, experiment.has_commands())?;
        if let Some(other) = earlier.iter().map(|visit| &visit.start).find(|other| {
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
                .any(|key| last.environment.get(*key) != environment.get(*key))
        };
        if let Some(last) = unfinished.filter(has_changed) {
            refuse!(
                "{name} was being measured under {} with other options or another kernel than now; boot that again",
                last.environment.get("kernel").unwrap_or(&Value::Null)
            );
        }
        let number = match unfinished.filter(|last| {
            last.boot == boot || (kernel_boot.is_some() && last.kernel_boot == kernel_boot)
        }) {
            Some(last) => last.visit,
            None => {
                let start =
                    Visit { visit: next, variant: name.clone(), boot, kernel_boot, environment };
                recorder.add(Record::Visit(start))?;
                next
            }
        };
        let budget = experiment.budget.0 / shares;
        Driver { context, targets: &mut targets, recorder, budget, visit: Some(number) }.run()?;
        recorder.add(Record::Departure { visit: number })
    })
}
