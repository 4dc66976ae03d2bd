//! Finds reasons to doubt an experiment. Their wording is in `benchprobe-report`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use benchprobe_formats::version;
use benchprobe_model::experiment::{Cell, Experiment, Schedule, Unit, Variant};
use benchprobe_model::judged::{Boots, Comparison};
use benchprobe_model::run::{Metrics, StoredRun};
use benchprobe_model::verdict::Verdict;
use benchprobe_model::warning::{Doubt, Place, Unlikeness, Warning};
use itertools::Itertools;

use crate::figures::{Figures, ratio};
use crate::{boots, layouts, obstacles, steadiness};

#[derive(Default)]
struct Doubts<'e>(BTreeMap<Doubt, Vec<Place<'e>>>);

impl<'e> Doubts<'e> {
    fn add(&mut self, doubt: Doubt, place: Place<'e>) {
        self.0.entry(doubt).or_default().push(place);
    }
}

/// Those of the doubts that hold.
fn holding<const N: usize>(doubts: [(Doubt, bool); N]) -> impl Iterator<Item = Doubt> {
    doubts.into_iter().filter_map(|(doubt, holds)| holds.then_some(doubt))
}

pub fn all<'e>(
    e: &'e Experiment,
    base: &Variant,
    comparisons: &[Comparison<'e>],
    boots: &[Boots<'e>],
) -> Vec<Warning<'e>> {
    let mut doubts = Doubts::default();
    let by_cell = comparisons.iter().into_group_map_by(|comparison| comparison.cell.cell);
    for cell in &e.cells {
        let of_runs = e.variants.iter().flat_map(|variant| of_runs(e, cell, variant));
        let of_verdicts = by_cell.get(&cell.cell).into_iter().flatten();
        let of_verdicts = of_verdicts.flat_map(|c| of_verdict(c).chain(layouts::doubt(e, base, c)));
        for doubt in HashSet::<_>::from_iter(of_runs.chain(of_verdicts)) {
            doubts.add(doubt, Place::Cell(cell));
        }
        for runs in e.runs_in(cell.cell).chunk_by(|a, b| a.variant == b.variant) {
            if let Some(slump) = runs.iter().find_map(steadiness::of_run) {
                let (tps, seconds) = ([slump.usual_tps, slump.tps], [slump.from, slump.to]);
                let variant = &runs[0].variant;
                doubts.add(Doubt::UnsteadyRun, Place::Slump { variant, cell, tps, seconds });
            }
        }
    }
    if e.unit != Unit::Round && comparisons.iter().any(|comparison| comparison.rounds > 0) {
        doubts.add(Doubt::Unpaired, Place::Samples(e.unit));
    }
    for variant in &e.variants {
        of_build(variant).for_each(|doubt| doubts.add(doubt, Place::Variants(vec![&variant.name])));
    }
    of_imports(e, base, &mut doubts);
    of_boots(e, boots, &mut doubts);
    let found = doubts.0.into_iter().map(|(doubt, places)| Warning::Found(doubt, places));
    found
        .chain(
            e.notices
                .iter()
                .unique_by(|notice| (notice.code(), &notice.message))
                .map(Warning::Noted),
        )
        .collect()
}

fn of_runs(e: &Experiment, cell: &Cell, variant: &Variant) -> impl Iterator<Item = Doubt> + use<> {
    let seen = Vec::from_iter(e.good_runs(cell.cell, &variant.name).map(|run| &run.metrics));
    let average = |figure: fn(&&Metrics) -> Option<f64>| seen.iter().filter_map(figure).average();
    let usage = |name| seen.iter().filter_map(|m| m.usage.get(name).copied()).total();
    let is_sliced = cell.schedule == Some(Schedule::Sliced);
    let client_does_most = is_sliced && ratio(usage("client_cpu_us"), usage("cpu_us")) > Some(1.0);
    // Autovacuum's ANALYZE writes rows too, but only in the run that it happens to meet.
    let writing = Vec::from_iter(seen.iter().filter(|m| m.wrote_rows == Some(true)));
    let writes = 2 * writing.len() >= seen.len();
    holding([
        (Doubt::ClientSaturated, average(|m| m.client_busy) > Some(0.9) || client_does_most),
        (
            Doubt::SlicedSleep,
            // Beside a running server, whose cores are not counted, no sleep spans a rest.
            is_sliced
                && cell.cores.is_some()
                && seen.iter().any(|m| m.waits.contains_key("Timeout:PgSleep")),
        ),
        (Doubt::CpuSteal, average(|m| m.steal) > Some(0.05)),
        (Doubt::NoCheckpoint, writes && writing.iter().any(|m| m.checkpoints == Some(0))),
        (Doubt::RateNotReached, obstacles::is_behind_rate(e, cell, variant)),
        (Doubt::RecordsLost, seen.iter().any(|m| m.records_lost > Some(0))),
    ])
}

fn of_verdict(c: &Comparison) -> impl Iterator<Item = Doubt> + use<> {
    const CORES_FOR_CONTENTION: i32 = 8;
    let wanted = c.cell.axes.clients.unwrap_or(i32::MAX).min(CORES_FOR_CONTENTION);
    let is_level = matches!(c.verdict, Verdict::Equivalent | Verdict::Inconclusive);
    holding([
        (Doubt::FewCores, is_level && c.cell.cores.is_some_and(|cores| cores < wanted)),
        (Doubt::CpuDisagrees, c.cpu_disagrees),
        (Doubt::ControlDiffers, c.is_control && c.verdict.is_change()),
    ])
}

fn of_build(variant: &Variant) -> impl Iterator<Item = Doubt> + use<> {
    let flags = variant.fact("cflags").unwrap_or_default();
    // The last -O flag wins, and a build with none is unoptimised.
    let level = flags.rsplit(' ').find_map(|flag| flag.strip_prefix("-O")).unwrap_or("0");
    holding([
        (Doubt::AssertBuild, variant.fact("debug_assertions").as_deref() == Some("on")),
        (Doubt::UnoptimisedBuild, !flags.is_empty() && ["0", "g"].contains(&level)),
    ])
}

fn unlikeness<'e>(cell: &Cell, runs: &[&'e StoredRun]) -> Option<Unlikeness<'e>> {
    let two = |fact: fn(&'e Metrics) -> Option<&'e str>| {
        let values = runs.iter().filter_map(|run| fact(&run.metrics));
        values.unique().next_tuple().map(|(a, b)| [a, b])
    };
    let tps = runs.iter().filter_map(|run| run.tps);
    let range = tps.clone().least().zip(tps.most()).filter(|_| cell.axes.rate.is_none());
    (two(|m| m.version.as_deref()).map(Unlikeness::Version))
        .or(two(|m| m.printed_by.as_deref()).map(Unlikeness::Program))
        .or(range.filter(|(least, most)| *most > 1.5 * least).map(|(a, b)| Unlikeness::Tps([a, b])))
}

fn of_imports<'e>(e: &'e Experiment, base: &Variant, doubts: &mut Doubts<'e>) {
    let counts = |run: &&StoredRun| run.is_ok() && run.is_imported();
    let spans = |runs: &[&StoredRun], figure: fn(&&StoredRun) -> Option<f64>, factor: f64| {
        let values = runs.iter().filter_map(figure);
        values.clone().most() > values.least().map(|least| factor * least)
    };
    for cell in &e.cells {
        let runs = Vec::from_iter(e.runs_in(cell.cell).iter().filter(counts));
        for runs in runs.chunk_by(|a, b| a.variant == b.variant) {
            if let Some(how) = unlikeness(cell, runs) {
                doubts.add(Doubt::MixedRuns, Place::Unlike(&runs[0].variant, cell, how));
            }
        }
        // Runs of a fixed count differ in time, and those of a fixed time in count.
        if spans(&runs, |run| run.seconds, 1.25) && spans(&runs, |run| run.transactions, 1.25) {
            doubts.add(Doubt::UnequalRuns, Place::Cell(cell));
        }
    }
    let names = Vec::from_iter(e.variants.iter().map(|variant| variant.name.clone()));
    if let Some(place @ 1..) = version::earliest(&names)
        && base.name == names[0]
        && e.runs.iter().any(|run| counts(&run))
    {
        doubts.add(Doubt::BaselineOrder, Place::Variants(vec![&e.variants[place].name]));
    }
}

fn of_boots<'e>(e: &'e Experiment, counted: &[Boots<'e>], doubts: &mut Doubts<'e>) {
    for b in counted {
        for doubt in
            holding([(Doubt::OneBoot, b.boots == 1), (Doubt::ExtraBoots, b.boots > b.wanted)])
        {
            doubts.add(doubt, Place::Variants(vec![&b.variant.name]));
        }
    }
    let mut booted =
        Vec::from_iter(e.variants.iter().map(|variant| (variant, boots::kernels(e, variant))));
    booted.retain(|(_, kernels)| !kernels.is_empty());
    for (variant, kernels) in &mut booted {
        if kernels.len() > 1 {
            doubts.add(Doubt::MixedKernel, Place::Variants(vec![&variant.name]));
        }
        // An option that did nothing leaves all but the command line as it was.
        kernels.iter_mut().for_each(|kernel| _ = kernel.remove("kernel_command_line"));
    }
    for ((a, of_a), (b, of_b)) in booted.iter().tuple_combinations() {
        if !b.is_control && of_a.iter().any(|kernel| of_b.contains(kernel)) {
            doubts.add(Doubt::SameKernel, Place::Variants(vec![&a.name, &b.name]));
        }
    }

    let facts = e
        .visits
        .iter()
        .flat_map(|v| v.environment.iter().map(|(fact, value)| ((fact, &v.variant), value)));
    let changed =
        facts.into_group_map().into_iter().filter(|(_, values)| !values.iter().all_equal());
    for fact in BTreeSet::from_iter(changed.map(|((fact, _), _)| fact)) {
        if !boots::is_about_kernel(fact) {
            doubts.add(Doubt::MixedEnvironment, Place::Fact(fact));
        }
    }
    for boot in e.visits.iter().map(|visit| &visit.boot).unique() {
        let names =
            e.visits.iter().filter(|visit| visit.boot == *boot).map(|visit| visit.variant.as_str());
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        if names.len() > 1 {
            doubts.add(Doubt::SharedBoot, Place::Variants(names));
        }
    }
}
