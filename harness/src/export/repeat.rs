//! A plain shell script that repeats an experiment with initdb and pgbench alone.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use super::included::Tree;
use crate::load::{pgbench, sysbench};
use crate::pg::cluster;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::layout::{Layout, MAX_CONNECTIONS};
use crate::plan::variant::Site;
use crate::spec::dataset::Dataset;
use crate::spec::workload::{JIT_FIXTURE, Kind, SYSBENCH_TESTS, Workload};
use crate::sys::secret;

const PROLOGUE: &str = include_str!("repeat.sh");

fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<String> {
    let words: Vec<_> = words.into_iter().map(|word| secret::redact(word.as_ref())).collect();
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

/// `kept` gives the path of a setup file's copy.
pub fn script(plan: &Plan, kept: &dyn Fn(&Path) -> String) -> Result<String> {
    let mut out = PROLOGUE.to_owned();
    writeln!(out, "\npgbench=${{PGBENCH:-{}}}", words([plan.tools.pgbench.to_string_lossy()])?)?;
    if plan.is_apart
        || !plan.experiment.load_hosts.is_empty()
        || plan.capacity.memory_limit.is_some()
        || plan.variants.iter().any(|v| !v.spec.mitigations.is_empty())
    {
        writeln!(
            out,
            "leave_out 'Boots, load hosts, memory limits and mitigations are not repeated here; see experiment.toml.'"
        )?;
    }
    if plan.experiment.layouts > Some(1) {
        writeln!(out, "leave_out 'Each build runs in one layout here; see experiment.toml.'")?;
    }
    for (number, variant) in (1..).zip(&plan.variants) {
        let Some(build) = variant.installation() else { continue };
        let layout = Layout::of(plan, variant);
        let options = words(cluster::initdb_options(&layout.initdb))?;
        let mut settings = layout.settings()?;
        // In the file, so that a setup file's ALTER SYSTEM beats it.
        let is_sized = !variant.settings.contains_key(MAX_CONNECTIONS);
        let sized = is_sized.then(|| settings.shift_remove(MAX_CONNECTIONS)).flatten();
        let sized = sized.map_or(String::new(), |value| format!("{MAX_CONNECTIONS}={value}"));
        let settings =
            settings.iter().flat_map(|(name, value)| ["-c".to_owned(), format!("{name}={value}")]);
        writeln!(out, "\nstart{number}() {{")?;
        writeln!(out, "    bin={} data=$work/{number}", words([build.bindir.to_string_lossy()])?)?;
        writeln!(out, "    [ -d \"$data\" ] || create '{sized}' {options}")?;
        let mut env = serde_json::json!(variant.spec.env);
        secret::redact_json(&mut env);
        let env = env
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default()));
        writeln!(out, "    around=(env {})", words(env.chain(variant.spec.wrapper.0.clone()))?)?;
        writeln!(out, "    start {}\n}}\nstart{number}", words(settings)?)?;
        load(&mut out, &layout, kept)?;
        writeln!(out, "stop")?;
    }
    writeln!(out, "\nfor round in $(seq \"${{ROUNDS:-3}}\"); do")?;
    for cell in plan.cells.iter().filter(|cell| cell.skipped.is_none()) {
        for (number, variant) in (1..).zip(&plan.variants) {
            let measure = measure(&Layout::of(plan, variant), cell, plan.allow_writes)?;
            match variant.site {
                Site::Build(_) => writeln!(out, "    start{number}\n    {measure}\n    stop")?,
                Site::Remote(_) => writeln!(out, "    {measure}")?,
            }
        }
    }
    Ok(out + "done\nexit \"$status\"\n")
}

fn load(out: &mut String, layout: &Layout, kept: &dyn Fn(&Path) -> String) -> Result<()> {
    for (slot, dataset) in layout.slots.iter().map(|slot| slot.dataset).enumerate() {
        let database = format!("bench{slot}");
        writeln!(out, "sql postgres -c 'CREATE DATABASE {database}'")?;
        match dataset {
            Some(Dataset::Pgbench { scale, fillfactor }) => {
                writeln!(
                    out,
                    "\"$pgbench\" {} \"$(at {database})\"",
                    words(pgbench::table_options(scale, fillfactor))?
                )?;
            }
            Some(Dataset::Sysbench { tables, rows }) => {
                let options = words(sysbench::table_options(tables, rows))?;
                writeln!(
                    out,
                    "run_sysbench {database} {} {options} prepare\nsql {database} -c 'VACUUM ANALYZE'",
                    SYSBENCH_TESTS[0]
                )?;
            }
            Some(Dataset::Tpch { factor }) => {
                writeln!(out, "benchprobe generate tpch {factor} | sql {database}")?
            }
            Some(Dataset::Given(_)) => continue,
            None => {}
        }
        for setup in &layout.variant.setups {
            let (path, copy) = (&setup.source.path, kept(&setup.source.path));
            let home = if Tree::of(setup).is_whole { Path::new(&copy) } else { path };
            let folder = home.parent().unwrap_or(Path::new("/")).display().to_string();
            let arguments = [copy, folder].into_iter().chain(setup.options(dataset));
            writeln!(out, "setup {database} {}", words(arguments)?)?;
        }
        if layout.any_workload(|workload| workload.source().is_some() && workload.calls_extension())
        {
            writeln!(out, "sql {database} -c 'CREATE EXTENSION IF NOT EXISTS benchprobe'")?;
        } else if layout.any_workload(Workload::probes_jit) {
            writeln!(
                out,
                "sql {database} -c 'CREATE SCHEMA benchprobe' -c {}",
                words([JIT_FIXTURE])?
            )?;
        }
    }
    Ok(())
}

fn measure(layout: &Layout, cell: &Cell, allow_writes: bool) -> Result<String> {
    let (variant, workload) = (layout.variant, &cell.workload);
    let title = format!("{} {}", variant.spec.name, cell.title());
    let database = format!("bench{}", layout.slot_of(cell));
    let seconds = format!(
        "--time=\"${{SECONDS_EACH:-{}}}\"",
        workload.duration().map_or(10, |d| d.as_secs().max(1))
    );
    if let Some(given) = layout.slots[layout.slot_of(cell)].dataset.and_then(Dataset::given) {
        // A plain restore would not be kept from the original's neighbours.
        let why = format!("{title}: left out, since it needs {given}; run experiment.toml");
        return Ok(format!("leave_out {}", words([why])?));
    } else if variant.installation().is_none()
        && (cell.dataset.is_some() || !layout.setups.is_empty())
    {
        // Plain pgbench would use whatever tables of those names the server has.
        return Ok(format!(
            "leave_out {}",
            words([format!("{title}: left out, since it needs tables on a running server")])?
        ));
    } else if variant.trial().is_some() {
        let why =
            format!("{title}: left out, since it changes a running server; run experiment.toml");
        return Ok(format!("leave_out {}", words([why])?));
    } else if workload.replay().is_some() {
        let why =
            format!("{title}: left out, since pgbench cannot replay a log; run experiment.toml");
        return Ok(format!("leave_out {}", words([why])?));
    } else if let Kind::Sysbench { test, .. } = &workload.kind {
        let run = format!(
            "run_sysbench {database} {test} {} {seconds} run",
            words(sysbench::options(cell))?
        );
        return Ok(format!(
            "printf 'round %s, %s:' \"$round\" {}; {run} | grep transactions:",
            words([title])?
        ));
    }
    let scripts = pgbench::plain_scripts(workload, variant, false);
    let mut written = String::new();
    for script in &scripts {
        write!(written, "put {}; ", words([&script.name, &script.text])?)?;
    }
    let mut session = variant.session_settings(workload, false);
    let target = match &variant.site {
        Site::Build(_) => format!("\"$(at {database})\""),
        Site::Remote(endpoint) => {
            session.extend(variant.settings.iter().map(|(name, value)| format!("{name}={value}")));
            session.extend((!allow_writes).then(|| "default_transaction_read_only=on".into()));
            words([endpoint.without_password()])?
        }
    };
    let head = [title, crate::pg::connection::options(&session)];
    let options = words(pgbench::options(cell, variant, &scripts, Path::new(".")))?;
    let length = match workload.iterations() {
        Some(iterations) => format!("--transactions={iterations}"),
        None => seconds,
    };
    Ok(format!("{written}measure {} {options} {length} {target}", words(head)?))
}
