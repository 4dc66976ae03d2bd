//! The wording of reasons, causes and warnings. A warning gives its cause and the next step.

use benchprobe_model::cause::{Counter, Evidence, Part, Spent};
use benchprobe_model::experiment::{Experiment, Family, Status, Unit};
use benchprobe_model::judged::{Comparison, Judged, Reason};
use benchprobe_model::warning::{Doubt, Place, Unlikeness, Warning};
use itertools::Itertools;

use crate::numbers::{list, microseconds, number};
use crate::table::Room;
use crate::titles::Titles;

#[rustfmt::skip]
pub fn reason(judged: &Judged, comparison: &Comparison) -> Option<String> {
    let (base, other) = (&judged.baseline.name, &comparison.variant.name);
    Some(match comparison.reason.as_ref()? {
        Reason::Failed { variant } => format!("{variant} failed"),
        Reason::StatementFails { variant, sqlstate, message } => format!("it fails on {variant}: {message} ({sqlstate})"),
        Reason::BothCutShort => format!("transactions were cancelled for taking too long on both {base} and {other}; raise --budget or --duration"),
        Reason::CutShort { variant } => format!("transactions were cancelled for taking too long on {variant}, so its speed is not known; raise --budget or --duration"),
        Reason::ResultsDiffer { baseline_digest, digest } => format!("the results differ: {base} gave {baseline_digest}, and {other} {digest}"),
        Reason::MixedKernels { variant } => format!("{variant} was booted with more than one kernel or mitigation state"),
        Reason::MixedVersions { variant } => format!("{variant} was measured on more than one version of PostgreSQL"),
        Reason::VariantSkipped { variant, why } => format!("{variant}: {why}"),
        Reason::SameKernel => format!("{base} and {other} were booted with the same kernel, and nothing else differs"),
        Reason::Copies => format!("the same runs were imported as {base} and as {other}; check their labels"),
        Reason::CellSkipped { why } | Reason::Unfair { why } => why.to_string(),
        Reason::NoRound => no_round(judged.experiment).into(),
        Reason::NoRunOnOneSide => "one side has no run".into(),
        Reason::IdleSetting { setting, event } => format!("{setting} differs, but too few runs saw any {event}; raise --budget or --duration"),
        Reason::RateNotReached => "the rate was not reached; lower it, or add clients".into(),
        Reason::Overruns { variant } => format!("slow transactions of {variant} ran on while its clients were paused, which can hide their cost; start a new run with --schedule blocks"),
        Reason::DriedUp { variant } => format!("the work ran out on {variant}: while it was timed, the script found or changed far fewer rows than at first; make more rows in the setup, or let the script put them back"),
        Reason::NothingWritten { variant } => format!("the script changed no row on {variant}; check that the setup makes the rows that it looks for"),
        Reason::ScriptOverrides => "the script sets a setting in which the variants differ".into(),
        Reason::OtherRows => format!("a statement returns or changes other numbers of rows on {other} than on {base}, so they do not do the same work"),
        Reason::MoreFailures => format!("more transactions failed on {other} than on {base}, so they do not do the same work; raise --max-tries"),
        Reason::ControlDiffers => "the baseline differs from itself".into(),
        Reason::CpuDisagrees => "throughput is level, but server CPU per transaction is not".into(),
        Reason::OneSample => format!("one {} is one sample", judged.experiment.unit),
        Reason::TooFewBoots { wanted } => format!("it has had {} of {wanted} boots", comparison.rounds),
    })
}

pub fn no_round(e: &Experiment) -> &'static str {
    match (e.status, e.unit) {
        (Status::Done, Unit::Round) => "never measured, because the budget ran out",
        _ => "never measured",
    }
}

#[rustfmt::skip]
fn doubt(doubt: Doubt, places: &str) -> String {
    match doubt {
        Doubt::AssertBuild => format!("{places}: built with assertions, which distort timing. Rebuild without --enable-cassert."),
        Doubt::BaselineOrder => format!("{places} is named like a baseline, but is not the baseline. If it should be, give --baseline."),
        Doubt::ClientSaturated => format!("pgbench itself was most of the work or the limit in {places}, which shrinks a change in the server. Give it more threads and cores."),
        Doubt::ControlDiffers => format!("The baseline differed from itself in {places}. Widen the margin, or find a quieter machine."),
        Doubt::CpuDisagrees => format!("Server CPU per transaction disagrees with throughput in {places}. The limit may lie outside the server's CPU."),
        Doubt::CpuSteal => format!("Over 5% of CPU time went to other virtual machines in {places}. Repeat on a quieter host."),
        Doubt::ExtraBoots => format!("More boots of {places} than were planned. Adding boots until there is a verdict makes a false one likelier."),
        Doubt::FewCores => format!("Too few cores to show contention between clients in {places}. For that, repeat on 8 cores or more."),
        Doubt::FewLayouts => format!("Every layout has run twice in {places}, and more rounds cannot even out the differences between layouts. Repeat it with a higher --layouts."),
        Doubt::MayBeLayout => format!("The change in {places} may be under 5%, and where the linker put the code can do as much. To rule that out for the server, though not for a module, build with --git and --layouts."),
        Doubt::MixedEnvironment => format!("Between the boots of one variant, this changed: {places}. Differs has only its last."),
        Doubt::MixedKernel => format!("More than one kernel or mitigation state for {places}: the wrong one was booted. Begin again under another name, with the key expect."),
        Doubt::MixedRuns => format!("Unlike runs were averaged for {places}, and may be of different things. Label them apart; --heading does that within a file."),
        Doubt::NoCheckpoint => format!("Writes ran without a checkpoint in {places}, so flushing is left out and full-page images may weigh too much. Lengthen duration, or lower max_wal_size."),
        Doubt::OneBoot => format!("Only one boot of {places}. All its rounds are one sample, so there can be no verdict. Boot it again."),
        Doubt::RateNotReached => format!("A variant fell behind the rate in {places}, so its latency grows with the length of a run. Lower the rate, or add clients."),
        Doubt::RecordsLost => format!("The target's pool of records was full in {places}, so backends are missing. Raise benchprobe.max_records."),
        Doubt::SameKernel => format!("The same kernel and mitigation state for {places}. If they should differ, the wrong one was booted, or an option did nothing."),
        Doubt::SharedBoot => format!("No restart came between {places}, so they ran on one kernel. If they should differ, begin again under another name."),
        Doubt::SlicedSleep => format!("Backends slept in {places}, and timers do not freeze. Use --schedule blocks."),
        Doubt::UnequalRuns => format!("The runs in {places} differ in length. One may have been aborted, and caches and checkpoints weigh differently. Compare runs of one length."),
        Doubt::UnoptimisedBuild => format!("{places}: built without optimisation. Rebuild with -O2."),
        Doubt::Unpaired => format!("The variants were measured in separate {places}, so drift between them is not in the intervals. Alternating them keeps it small."),
        Doubt::UnsteadyRun => format!("A run was not steady, so its mean describes no part of it: {places}. Look for a cold cache, or a quota or a disk that ran out."),
    }
}

pub fn warning(warning: &Warning, titles: &Titles, room: Room) -> String {
    let place = |place: &Place| match place {
        Place::Cell(cell) => titles.title(cell),
        Place::Unlike(variant, cell, how) => {
            let how = match how {
                Unlikeness::Version(both) => format!("on servers {}", both.join(" and ")),
                Unlikeness::Program(both) => format!("printed by {}", both.join(" and ")),
                Unlikeness::Tps(both) => format!("from {} tps", both.map(number).join(" to ")),
            };
            format!("{variant} in {} ({how})", titles.title(cell))
        }
        Place::Slump { variant, cell, tps, seconds } => {
            let ([usual, low], [from, to]) = (tps.map(number), seconds);
            let title = titles.title(cell);
            format!(
                "{variant} in {title} (about {usual} tps, but {low} from {from:.0} s to {to:.0} s)"
            )
        }
        Place::Variants(names) => names.join(" and "),
        Place::Fact(name) => name.to_string(),
        Place::Samples(unit) => format!("{unit}s"),
    };
    let is_replayed = |p: &Place| matches!(p, Place::Cell(c) if c.family == Some(Family::Replay));
    match warning {
        Warning::Found(Doubt::NoCheckpoint, places) if places.iter().all(is_replayed) => {
            "A replay's rounds are too short for a checkpoint, so the cost of flushing its writes is left out.".into()
        }
        Warning::Found(found, places) => {
            let cells =
                places.iter().map(|p| if let Place::Cell(cell) = p { Some(*cell) } else { None });
            let cells = cells.collect::<Option<Vec<_>>>().map(|cells| titles.list(cells, room));
            doubt(*found, &cells.unwrap_or_else(|| list(places.iter().map(place))))
        }
        Warning::Noted(notice) => notice.message.clone(),
    }
}

/// The name of a part, as the view `causes` has it.
pub fn cause(part: &Part) -> String {
    match (&part.evidence, part.spent) {
        (Some(evidence), _) => evidence.counter.to_string(),
        (_, Spent::Wait { event }) => format!("wait {event}"),
        (_, Spent::Jit) => "jit".into(),
        (_, Spent::ServerCpu { .. }) => "server_cpu".into(),
        (_, Spent::Execution) => "execution".into(),
        (_, Spent::ClientCpu) => "client_cpu".into(),
        (_, Spent::RunQueue) => "run_queue".into(),
        (_, Spent::Remainder) => "remainder".into(),
    }
}

/// The name of a part in a sentence.
pub fn spent_on(part: &Part) -> String {
    match part.spent {
        Spent::Wait { event } => format!("waiting on {event}"),
        Spent::Jit => "JIT compilation".into(),
        Spent::ServerCpu { .. } => "the server's CPU".into(),
        Spent::Execution => "running statements".into(),
        Spent::ClientCpu => "pgbench's CPU".into(),
        Spent::RunQueue => "waiting for a core".into(),
        Spent::Remainder => "not explained".into(),
    }
}

pub fn cause_detail(part: &Part) -> String {
    let times = format!("{} a transaction", part.times.map(microseconds).join(" to "));
    let spent = match part.spent {
        Spent::Wait { event } => format!("waiting on {event}, {times}"),
        Spent::Jit => format!("JIT compilation, {times}"),
        Spent::ServerCpu { mostly_in_kernel: true } => {
            format!("server CPU {times}, mostly in the kernel")
        }
        Spent::ServerCpu { .. } => format!("server CPU {times}"),
        Spent::Execution => format!("statements run for {times}"),
        Spent::ClientCpu => format!("pgbench's CPU {times}"),
        Spent::RunQueue => format!("waiting for a core, {times}"),
        Spent::Remainder => "not explained by what was measured".into(),
    };
    part.evidence.iter().map(evidence).chain([spent]).join("; ")
}

fn evidence(evidence: &Evidence) -> String {
    let (what, unit) = match evidence.counter {
        Counter::TempFiles => ("temporary files", " kB"),
        Counter::Statements => ("statements", ""),
        Counter::Buffers => ("buffers used", ""),
        Counter::BufferMisses => ("blocks read from outside shared buffers", ""),
        Counter::Wal => ("WAL", " bytes"),
    };
    format!("{what}, {}{unit} a transaction", evidence.values.map(number).join(" to "))
}
