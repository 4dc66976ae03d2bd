//! A plain shell script that repeats an experiment with initdb and pgbench alone.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use super::target;
use crate::experiment::file::Probe;
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::workload::{Cell, JIT_FIXTURE, Script};
use crate::load::pgbench;
use crate::server::cluster;

const PROLOGUE: &str = include_str!("repeat.sh");

fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let words: Vec<_> = words.into_iter().collect();
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))?)
}

/// `kept` gives the path of a setup file's copy.
pub fn script(plan: &Plan, kept: &dyn Fn(&Path) -> String) -> Result<String> {
    let mut out = PROLOGUE.to_owned();
    writeln!(out, "\npgbench=${{PGBENCH:-{}}}", words([plan.pgbench.to_string_lossy()])?)?;
    for (number, variant) in (1..).zip(&plan.variants) {
        writeln!(out, "\nstart{number}() {{")?;
        writeln!(
            out,
            "    bin={} data=$work/{number}",
            words([variant.installation.bindir.to_string_lossy()])?
        )?;
        let options = cluster::initdb_options(&target::initdb_options(plan, variant));
        writeln!(
            out,
            "    [ -d \"$data\" ] || \"$bin/initdb\" -D \"$data\" {} >/dev/null",
            words(options)?
        )?;
        let settings = target::settings(plan, variant)?;
        let settings =
            settings.iter().flat_map(|(name, value)| ["-c".to_owned(), format!("{name}={value}")]);
        writeln!(out, "    start {}\n}}\nstart{number}", words(settings)?)?;
        load(&mut out, plan, variant, kept)?;
        writeln!(out, "stop")?;
    }
    writeln!(out, "\nfor round in $(seq \"${{ROUNDS:-3}}\"); do")?;
    for cell in &plan.cells {
        for (number, variant) in (1..).zip(&plan.variants) {
            writeln!(out, "    start{number}\n    {}\n    stop", measure(plan, cell, variant)?)?;
        }
    }
    Ok(out + "done\n")
}

fn load(
    out: &mut String,
    plan: &Plan,
    variant: &Planned,
    kept: &dyn Fn(&Path) -> String,
) -> Result<()> {
    for (size, database) in target::databases(plan) {
        writeln!(out, "sql postgres -c 'CREATE DATABASE {database}'")?;
        if let Some(size) = size {
            writeln!(out, "\"$pgbench\" {} {database}", words(target::load_options(size))?)?;
        }
        for setup in target::setups(plan, variant) {
            writeln!(out, "sql {database} -f {}", words([kept(&setup.path)])?)?;
        }
        if plan.experiment.workloads.iter().any(|workload| workload.probe == Some(Probe::Jit)) {
            writeln!(
                out,
                "sql {database} -c 'CREATE SCHEMA benchprobe' -c {}",
                words([JIT_FIXTURE])?
            )?;
        }
    }
    Ok(())
}

fn measure(plan: &Plan, cell: &Cell, variant: &Planned) -> Result<String> {
    let workload = plan.workload(cell);
    let text = match workload.script(false) {
        Script::Text(text) => text,
        Script::Named(_) => String::new(),
    };
    let session: Vec<_> =
        workload.session_settings(false).iter().map(|s| format!("-c {s}")).collect();
    let head = [format!("{} {}", variant.spec.name, cell.title()), text, session.join(" ")];
    let options = pgbench::options(plan, cell, variant, Path::new("-"));
    let options = words(options.iter().map(|option| option.to_string_lossy()))?;
    let length = match workload.iterations {
        Some(iterations) => format!("--transactions={iterations}"),
        None => format!(
            "--time=\"${{SECONDS_EACH:-{}}}\"",
            workload.duration.map_or(10, |d| d.0.as_secs().max(1))
        ),
    };
    Ok(format!("measure {} {options} {length} {}", words(head)?, target::database_of(plan, cell)))
}
