//! What a plan will do, said before it starts.

use std::fmt::Write;
use std::rc::Rc;

use anyhow::Result;
use indexmap::IndexSet;

use super::estimate;
use crate::load::pgbench;
use crate::pg::connection::Endpoint;
use crate::plan::Plan;
use crate::plan::cell::{Cell, most_clients};
use crate::plan::guard::Guards;
use crate::plan::layout::Layout;
use crate::plan::variant::{Site, Variant};
use crate::schedule::replay;
use crate::spec::workload::{Kind, Script};
use crate::sys::progress::{bytes, count};
use crate::sys::secret;
use crate::target::borrowed::{Borrowed, Survey};
use crate::target::schema::{self, Schema};

/// How much of a script is shown.
const SHOWN_LINES: usize = 20;

fn joined<const N: usize>(parts: [Option<String>; N], separator: &str) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(separator)
}

/// The variants, the cells and the least time.
pub fn outline(plan: &Plan) -> Result<String> {
    let names: Vec<_> = plan.variants.iter().map(|variant| variant.spec.name.as_str()).collect();
    let mut text = format!("{}: {}\n", plan.experiment.name, names.join(" vs "));
    if let Some(capture) = plan.replay() {
        return Ok(text + &replay::outline(plan, capture));
    }
    let is_query = |cell: &&Cell| cell.workload.is_tpch();
    if let Some(dataset) = plan.cells.iter().find(is_query).and_then(|cell| cell.dataset) {
        writeln!(
            text,
            "  {} cells of queries on {dataset}",
            plan.cells.iter().filter(is_query).count()
        )?;
    }
    let others: Vec<_> = plan.cells.iter().filter(|cell| !is_query(cell)).collect();
    let row = |cell: &Cell| (Rc::as_ptr(&cell.workload), cell.protocol, cell.scale, cell.size);
    for cells in others.chunk_by(|a, b| row(a) == row(b)) {
        let list = |label: &str, axis: &dyn Fn(&Cell) -> Option<u32>| {
            let values: IndexSet<_> =
                cells.iter().filter_map(|cell| Some(axis(cell)?.to_string())).collect();
            (!values.is_empty()).then(|| format!("{label} {}", Vec::from_iter(values).join(", ")))
        };
        let first = cells[0];
        let traits = [
            Some(first.protocol.to_string()),
            first.size.map(|size| size.to_string()),
            list("scale", &|cell| cell.scale),
        ];
        let mut keys = plan.workloads.iter().zip(&plan.experiment.workloads);
        let has_threads = keys.any(|(workload, keys)| {
            Rc::ptr_eq(workload, &first.workload) && !keys.threads.is_empty()
        });
        let what = match (&first.skipped, first.workload.soak()) {
            (Some(reason), _) => format!("not tested: {reason}"),
            (_, Some(soak)) => format!("a soak of {} iterations", soak.iterations),
            (_, None) => {
                let threads = list("threads", &|cell| has_threads.then_some(cell.threads));
                joined(
                    [
                        list("clients", &|cell| Some(cell.clients)),
                        threads,
                        list("rate", &|cell| cell.rate),
                    ],
                    "; ",
                )
            }
        };
        writeln!(text, "  {} ({}): {what}", first.workload.name, joined(traits, ", "))?;
    }
    if let Some(layouts @ 2..) = plan.experiment.layouts {
        writeln!(text, "The rounds take {layouts} link orders of each build in turn.")?;
    }
    if plan.experiment.profile && plan.pairs() {
        writeln!(
            text,
            "Profiling comes after the budget, and takes half a minute or more for a cell."
        )?;
    }
    Ok(text + &estimate::of(plan))
}

/// The outline, each target with what the plan would take from it, and the statements. With it
/// comes the first refusal that a run would meet, once it had any leave to write that it needs.
pub fn in_full(plan: &Plan, allow_writes: bool) -> Result<(String, Option<anyhow::Error>)> {
    let mut text = outline(plan)?;
    let guards =
        Guards { allow_writes: allow_writes || plan.remote_writes().is_some(), ..plan.guards() };
    let mut refusal = None;
    for variant in plan.variants.iter().filter(|variant| !variant.is_control) {
        writeln!(text, "\nVariant {}", variant.spec.name)?;
        let (lines, refused) = target(plan, variant, guards);
        for (label, value) in lines {
            writeln!(text, "  {label:<17}{value}")?;
        }
        refusal = refusal.or(refused.map(|why| why.context(variant.spec.name.clone())));
    }
    let mut show = |title: String, script: &str| {
        writeln!(text, "\n{title}")?;
        let lines: Vec<_> = script.lines().filter(|line| !line.trim().is_empty()).collect();
        lines.iter().take(SHOWN_LINES).try_for_each(|line| writeln!(text, "  {line}"))?;
        match lines.len().saturating_sub(SHOWN_LINES) {
            0 => Ok(()),
            more => writeln!(text, "  ... and {more} more lines"),
        }
    };
    let setups: IndexSet<_> = plan
        .variants
        .iter()
        .flat_map(|v| Layout::of(plan, v).setups)
        .map(|s| (&s.path, &s.text))
        .collect();
    setups
        .iter()
        .try_for_each(|(path, script)| show(format!("Setup {}", path.display()), script))?;
    for variant in plan.variants.iter().filter(|variant| !variant.is_control) {
        for (file, when) in variant.trial().into_iter().flatten().zip(["Before", "After"]) {
            let name = &variant.spec.name;
            show(format!("{when} each run of \"{name}\", on the real tables"), &file.text)?;
        }
    }
    for workload in &plan.workloads {
        if let Some(mix) = workload.mix() {
            let mut listing = mix.listing(&workload.name).into_iter();
            listing
                .try_for_each(|(title, script)| show(format!("Statements of {title}"), script))?;
            continue;
        }
        let script = match (&workload.kind, workload.script(false)) {
            (Kind::Replay(capture), _) => replay::preview(plan, capture, allow_writes),
            (Kind::Sysbench { test, .. }, _) => {
                format!("the statements of sysbench's {test}, on the tables sbtest1 and on")
            }
            (Kind::Tpch { .. }, Script::Text(query)) => {
                format!("{:.66} ...", query.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            (_, Script::Text(text)) => text,
            (_, Script::Named(builtin)) => pgbench::builtin_text(&plan.tools.pgbench, builtin)?,
        };
        show(format!("Statements of {}", workload.name), &script)?;
    }
    if let Some(deed) = plan.remote_writes().filter(|_| !allow_writes) {
        writeln!(text, "\nThis needs --allow-writes: {deed}.")?;
    }
    Ok((secret::redact(&text), refusal))
}

/// Labels with their values.
type Lines = Vec<(&'static str, String)>;

fn target(plan: &Plan, variant: &Variant, guards: Guards) -> (Lines, Option<anyhow::Error>) {
    let mut refusal = None;
    let (clients, disk) = (
        count(most_clients(&plan.cells), "client"),
        bytes(Layout::of(plan, variant).disk_bytes(variant)),
    );
    let mut lines = match &variant.site {
        Site::Build(build) => {
            let limit = plan
                .capacity
                .memory_limit
                .map_or(String::new(), |limit| format!(", limited to {}", bytes(limit.0)));
            let what = match (&variant.spec.build_name, build.data_format()) {
                (Some(name), None) => format!("{name}, once that is built"),
                (Some(name), Some(_)) => format!("{name}, built in {}", build.bindir.display()),
                (None, _) => build.bindir.display().to_string(),
            };
            vec![
                ("Target", format!("a throwaway cluster of {what}{limit}")),
                ("Connections", format!("up to {clients}, and one to watch")),
                ("Disk", format!("about {disk}")),
            ]
        }
        Site::Remote(endpoint) => {
            let mut lines = vec![("Target", endpoint.without_password())];
            let unseen = |error| {
                vec![
                    ("Unreachable", format!("{error:#}")),
                    ("Connections", format!("up to {clients}")),
                    ("Disk", format!("about {disk}")),
                ]
            };
            // A server that is not up may be one that the experiment starts, so that is no refusal.
            match remote(plan, variant, endpoint) {
                Err(error) => lines.extend(unseen(error)),
                Ok(seen) => {
                    lines.extend(seen);
                    match Borrowed::create(Layout::of(plan, variant), guards, endpoint) {
                        Ok(server) => lines.extend(
                            server.notices.iter().map(|notice| ("Warning", notice.message.clone())),
                        ),
                        Err(why) => refusal = Some(why),
                    }
                    lines.extend(refusal.iter().map(|why| ("Refused", format!("{why:#}"))));
                }
            }
            lines
        }
    };
    let settings: Vec<_> =
        variant.settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let given =
        IndexSet::<_>::from_iter(plan.workloads.iter().flat_map(|w| Some(w.given?.summary())));
    lines.extend(given.into_iter().map(|summary| ("Data", summary)));
    let spec = &variant.spec;
    lines.extend(
        [("Start", &spec.start), ("Stop", &spec.stop)]
            .into_iter()
            .filter_map(|(label, line)| Some((label, line.clone()?))),
    );
    lines.extend((!spec.wrapper.is_empty()).then(|| ("Wrapper", spec.wrapper.0.join(" "))));
    let (hosts, launcher) = (&plan.experiment.load_hosts, &plan.experiment.launcher);
    lines.extend((!hosts.is_empty()).then(|| ("Load hosts", hosts.join(", "))));
    lines.extend((!launcher.is_empty()).then(|| ("Launcher", launcher.0.join(" "))));
    lines.extend((!settings.is_empty()).then(|| ("Settings", settings.join(", "))));
    (lines, refusal)
}

/// It connects, and only reads.
fn remote(plan: &Plan, variant: &Variant, endpoint: &Endpoint) -> Result<Lines> {
    let connection = endpoint.connect()?;
    let survey = Survey::take(&connection)?;
    let mut lines = vec![
        (
            "Server",
            format!(
                "PostgreSQL {}, as {}; {} other sessions are at work",
                survey.version, survey.role, survey.others_active
            ),
        ),
        (
            "Connections",
            format!(
                "up to {}, and one to watch; {} are free",
                count(most_clients(&plan.cells), "client"),
                survey.free_connections
            ),
        ),
    ];
    let mut to_load = 0;
    let layout = Layout::of(plan, variant);
    for dataset in layout.slots.iter().map(|slot| slot.dataset) {
        let Some(name) = schema::name(&layout, dataset, &survey.role) else { continue };
        let is_there = Schema::find(&connection, &name)?.is_some_and(|found| found.is_loaded());
        to_load += dataset.filter(|_| !is_there).map_or(0, |dataset| dataset.bytes());
        let contents =
            dataset.map_or("what the setup files make".into(), |dataset| dataset.to_string());
        lines.push((
            "Schema",
            format!("{name}: {contents} ({})", if is_there { "reused" } else { "to load" }),
        ));
    }
    let (disk, ids) = match plan.remote_writes() {
        None => ("nothing is written".into(), "none".into()),
        Some(_) => (
            format!("about {} to load, and WAL; its free space cannot be seen", bytes(to_load)),
            format!(
                "one for each write; it stops at {}, which is {} of those left",
                survey.xid_allowance(plan.guards()),
                plan.experiment.xid_share
            ),
        ),
    };
    lines.extend([("Disk", disk), ("Transaction ids", ids)]);
    Ok(lines)
}
