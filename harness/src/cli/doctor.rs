//! `benchprobe doctor`: is the set-up sound, and how small a change can this machine see?

use std::path::Path;

use anyhow::{Context, Result};
use benchprobe_host::topology;
use benchprobe_model::warning::Doubt;

use super::args;
use super::stdout::print;
use crate::pg::installation::Extension;
use crate::plan::Plan;
use crate::plan::build::Options;
use crate::schedule::Start;
use crate::spec::file::{Experiment, Variant};
use crate::store::home::Home;
use crate::store::private;
use crate::store::queries::{Comparison, Format};
use crate::sys::error::Exit;
use crate::sys::process::placement;
use crate::sys::progress::roughly;

/// The baseline against itself. The margin is so small that the whole budget is used.
const SELF_COMPARISON: &str = r#"
name = "doctor"
control = true
margin = "0.001%"
[[workload]]
builtin = "select-only"
protocol = "prepared"
clients = 4
"#;

fn line(label: &str, text: impl std::fmt::Display) -> Result<()> {
    print(&format!("{label:<12}{text}"))
}

fn whereabouts(extension: Option<Extension>) -> String {
    match extension {
        None => "not installed here; probes run as plain SQL".into(),
        Some(found) if found.root == Path::new("/") => {
            format!("installed in {}", found.sharedir.join("extension").display())
        }
        Some(found) => format!(
            "staged in {}, which only benchprobe's own servers load from",
            found.root.display()
        ),
    }
}

pub fn execute(flags: &args::Doctor) -> Result<Exit> {
    let mut experiment = Experiment::parse(SELF_COMPARISON, "doctor")?;
    experiment.budget = flags.budget;
    experiment.variants.push(Variant { pg: flags.pg.clone(), ..Default::default() });
    let plan = Plan::new(experiment, Options::default())?;
    let server = plan.installations().next().context("no build")?;
    line("PostgreSQL", format_args!("{} in {}", server.version, server.bindir.display()))?;
    line("pgbench", plan.tools.pgbench.display())?;
    line("Extension", whereabouts(server.extension()))?;
    line(
        "Store",
        format_args!("on PostgreSQL {}", private::host(std::slice::from_ref(server))?.version),
    )?;
    let home = Home::open()?;
    line("Home", home.path.display())?;
    line("Servers", format_args!("run as {}", home.account.name()))?;
    let working = topology::list(placement::cpus(Some(placement::working_cores())));
    let all = placement::cores().len();
    line("Cores", format_args!("{all}; slices run on CPU {working}"))?;
    if let Some(quota) = placement::quota() {
        line("CPU quota", format_args!("{:.0}% of a core", 100.0 * quota))?;
    }

    let (store, id) = super::run::measure(&plan, Start::NEW, None, None)?;
    let found = store.only_comparison(&id)?;
    // That the two differ is said below.
    for warning in store.warnings_except(&id, &[Doubt::ControlDiffers, Doubt::CpuDisagrees])? {
        line("Warning", warning)?;
    }
    let budget = roughly(flags.budget.0);
    match found {
        Comparison { ratio: Some(ratio), low: Some(low), high: Some(high), rounds, .. } => {
            let percent = |ratio: f64| (ratio - 1.0) * 100.0;
            let [ratio, low, high] = [ratio, low, high].map(percent);
            line(
                "Same twice",
                format_args!(
                    "{ratio:+.1}% [{low:+.1},{high:+.1}] in {rounds} rounds of select-only"
                ),
            )?;
            if low > 0.0 || high < 0.0 {
                line(
                    "Warning",
                    "Two equal servers differ here. Use --control, and a wider --margin.",
                )?;
            }
            // A smaller change could not be told from what two equal servers show.
            let smallest = (low.abs().max(high.abs()) * 10.0).ceil() / 10.0;
            line(
                "Can see",
                format_args!("a change of {smallest:.1}% or more in {budget}, in one cell"),
            )?;
        }
        Comparison { reason: Some(_), .. } => {
            print(&store.report(&id, None, Format::Text)?)?;
            return Ok(Exit::Failed);
        }
        _ => line("Can see", format_args!("nothing in {budget}; raise --budget"))?,
    }
    Ok(Exit::Done)
}
