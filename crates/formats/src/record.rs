//! Imported runs and soaks with their labels, in the shape that the store's `ingest()` takes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use benchprobe_model::experiment::Family;
use benchprobe_model::import::{Claim, Doubt, ImportedCell, ImportedRun, ImportedSoak};
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::run::RunStatus;
use benchprobe_model::soak::SoakStatus;
use serde::Serialize;

use crate::pidstat::Process;
use crate::summary::{Summary, Tool};
use crate::{pace, placing, sysbench, sysbench_name};

const BUILTINS: [&str; 3] = ["select-only", "simple-update", "tpcb-like"];
const MOST_PROGRESS_POINTS: usize = 120;
const MOST_SOAKS: usize = 100;
const RATE_MISSED: Doubt = (
    NoticeCode::RateMissed,
    "The fixed rate was not reached in some runs, so their latency grows with their length",
);
const UNFINISHED: Doubt = (
    NoticeCode::UnfinishedRun,
    "Runs have only progress lines, which can show a slowdown but never a pass; if their workloads differ, name each with --workload",
);
const LOST_LINE: Doubt = (
    NoticeCode::Abridged,
    "Runs lack a line of their header, and are compared with those that agree in the rest",
);
const UNALLOCATED: &str = "RSS grew while VSZ did not keep growing, as when a backend first touches shared buffers; confirm with \"benchprobe watch\"";

/// What the user says about a file, or about a part of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub variant: Option<String>,
    pub workload: Option<String>,
    pub protocol: Option<String>,
    pub run: Option<String>,
    pub clients: Option<u32>,
    pub threads: Option<u32>,
    pub scale: Option<u32>,
}

#[derive(Debug, Default, Serialize)]
pub struct Batch {
    pub runs: Vec<ImportedRun>,
    pub soaks: Vec<ImportedSoak>,
    pub notes: Vec<Notice>,
}

fn agreed<T: PartialEq + std::fmt::Display>(
    name: &str,
    label: Option<T>,
    contents: Option<T>,
) -> Result<Option<T>, String> {
    match (label, contents) {
        (Some(label), Some(contents)) if label != contents => {
            Err(format!("its label says {name} {label}, but it says {contents}"))
        }
        (label, contents) => Ok(label.or(contents)),
    }
}

/// Whether a variant that is named like a release of PostgreSQL is another than the server's.
fn is_another_release(variant: &str, version: &str) -> bool {
    let lower = variant.to_lowercase();
    let named =
        ["postgresql", "postgres", "pg"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    let bare = named.unwrap_or(&lower).trim_start_matches(['-', '_', ' ']);
    // Bare numbers under 10 are kernels, and bare whole ones may be anything.
    let is_release = bare.split('.').all(|part| part.parse::<u8>().is_ok())
        && bare.split('.').next().is_some_and(|major| major.len() == 2)
        && (named.is_some() || bare.matches('.').count() == 1);
    is_release
        && version
            .strip_prefix(bare)
            .is_none_or(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn series(progress: &[(f64, f64)]) -> Option<(f64, Vec<f64>)> {
    let (first, last) = (progress.first()?.0, progress.last()?.0);
    let interval =
        if progress.len() > 1 { (last - first) / (progress.len() - 1) as f64 } else { first };
    let step = progress.len().div_ceil(MOST_PROGRESS_POINTS);
    let means = progress
        .chunks_exact(step)
        .map(|points| points.iter().map(|point| point.1).sum::<f64>() / step as f64);
    (interval > 0.0).then(|| (interval * step as f64, means.collect()))
}

impl Batch {
    /// The error names a label that the run's own words contradict.
    pub fn add_run(
        &mut self,
        mut run: Summary,
        labels: &Labels,
        variant: &str,
        file: &str,
    ) -> Result<(), String> {
        let source = format!("{file}:{}", run.line);
        let contradicted = |why| format!("{source}: {why}; correct the label, or move the file");
        let is_builtin = |name: &&String| BUILTINS.contains(&name.as_str());
        agreed(
            "workload",
            labels.workload.as_ref().filter(is_builtin),
            run.workload.as_ref().filter(is_builtin),
        )
        .map_err(contradicted)?;
        if let Some(version) = run
            .server_version
            .as_ref()
            .filter(|version| labels.variant.is_some() && is_another_release(variant, version))
        {
            return Err(contradicted(format!(
                "its label says {variant}, but its server was {version}"
            )));
        }
        // For a script, pgbench prints a scale of 1 unless it is told one.
        let scale = run.scale.filter(|&scale| {
            scale > 1 || labels.scale.is_none() || run.workload.iter().any(|name| is_builtin(&name))
        });
        let named = |own: &Option<String>, reconnects: bool| {
            let workload = labels.workload.as_deref().or(own.as_deref()).unwrap_or("unknown");
            format!("{workload}{}", if reconnects { " reconnecting" } else { "" })
        };
        let cell = ImportedCell {
            family: match run.tool {
                Tool::Pgbench => None,
                Tool::PgbenchLog => Some(Family::Log),
                Tool::Sysbench => Some(Family::Sysbench),
            },
            workload: named(&run.workload, run.reconnects),
            scale: agreed("scale", labels.scale, scale).map_err(contradicted)?,
            protocol: agreed("protocol", labels.protocol.clone(), run.protocol.clone())
                .map_err(contradicted)?,
            clients: agreed("clients", labels.clients, run.clients).map_err(contradicted)?,
            threads: agreed("threads", labels.threads, run.threads).map_err(contradicted)?,
            is_paced: run.is_paced,
        };
        let printed = run.as_printed().clone();
        let key = |figures: [Option<f64>; 4]| {
            let figures =
                figures.into_iter().chain([cell.clients, cell.scale].map(|n| n.map(f64::from)));
            let figures = figures.map(|figure| figure.map_or(String::new(), |n| n.to_string()));
            let workload = named(&printed.workload, printed.reconnects);
            let label = labels.run.as_deref().unwrap_or_default();
            format!("{variant}|{workload}|{label}|{}", Vec::from_iter(figures).join("|"))
        };
        // What printed no figures is told apart by those that were worked out for it.
        let (import_key, former_key) = match printed.figures {
            [None, None, ..] if run.tps.is_some() => (
                key([run.tps, run.transactions, run.latency_ms, run.seconds]),
                Some(key(printed.figures)),
            ),
            figures => (key(figures), None),
        };
        let (pace, is_failed) = (pace::of(&run), run.failure.is_some());
        let stopgaps = [sysbench_name::UNKNOWN, "multiple scripts"];
        let or_workload = match &run.or_workload {
            None => run.may_reconnect.then(|| named(&run.workload, true)),
            other => other.clone().filter(|_| labels.workload.is_none()),
        };
        let claim = Claim {
            cell: cell.clone(),
            is_unnamed: labels.workload.is_none()
                && run.workload.as_deref().is_none_or(|name| stopgaps.contains(&name)),
            is_failed,
            or_workload,
            busy_clients: pace::busy_clients(&run)
                .filter(|_| cell.clients.is_none() && !run.is_paced),
            pace,
            tps: run.tps.filter(|_| pace.is_some() || is_failed),
        };
        let (progress_seconds, progress_tps) = series(&run.progress).unzip();
        let is_missed = pace.is_some_and(|pace| pace::is_missed(&run, &pace));
        let mut doubts = run.doubts;
        doubts.extend(is_missed.then_some(RATE_MISSED));
        doubts.extend(run.is_unfinished.then_some(UNFINISHED));
        doubts.extend((placing::may_join(&claim) && !is_failed).then_some(LOST_LINE));
        doubts.retain(|&doubt| doubt != sysbench::UNNAMED || labels.workload.is_none());
        if run
            .preamble
            .iter()
            .rev()
            .take(2)
            .any(|line| line.to_lowercase().replace(['-', ' '], "").contains("warmup"))
        {
            doubts.push((
                NoticeCode::WarmUp,
                "Runs that are headed as warm-ups were counted; --drop-warmup leaves them out",
            ));
        }
        self.runs.push(ImportedRun {
            import_key,
            former_key,
            claim,
            printed_by: run.printed_by,
            is_measured: run.is_measured,
            is_unfinished: run.is_unfinished,
            heading: run.heading,
            variant: variant.to_owned(),
            cell,
            source,
            version: run.server_version,
            status: if is_failed { RunStatus::Failed } else { RunStatus::Ok },
            message: run.failure,
            tps: run.tps,
            transactions: run.transactions,
            seconds: run.seconds,
            errors: run.errors.map(|errors| errors.min(1e12) as u64),
            latency_ms: run.latency_ms,
            p95_ms: run.p95_ms,
            p99_ms: run.p99_ms,
            bucket_us: run.histogram.iter().map(|bucket| bucket.0).collect(),
            bucket_count: run.histogram.iter().map(|bucket| bucket.1).collect(),
            progress_seconds,
            progress_tps,
            file: file.to_owned(),
            contents: run.workload,
            doubts,
        });
        Ok(())
    }

    /// If PostgreSQL is among the processes, the others are left out.
    pub fn add_soaks(
        &mut self,
        mut processes: Vec<Process>,
        labels: &Labels,
        variant: &str,
        file: &str,
    ) {
        let (all, is_server) = (processes.len(), |process: &Process| {
            let program = process.command.split([' ', ':']).next().unwrap_or_default();
            matches!(program.rsplit('/').next(), Some("postgres" | "postmaster"))
        });
        if processes.iter().any(is_server) {
            processes.retain(is_server);
        }
        processes.truncate(MOST_SOAKS);
        if processes.len() < all {
            self.note(NoticeCode::OtherProcesses, format!("Of the {all} processes in {file}, {} were read: PostgreSQL's if it is there, and {MOST_SOAKS} at most.", processes.len()));
        }
        let is_alone = processes.len() == 1;
        for process in processes {
            let doubt = process.lacks_allocation().then_some(UNALLOCATED);
            let Process { pid, command, samples, rows, is_coarse, .. } = process;
            let (positions, private_bytes): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
            let workload = labels.workload.as_deref().unwrap_or("pidstat");
            self.soaks.push(ImportedSoak {
                variant: variant.to_owned(),
                workload: if is_alone {
                    workload.to_owned()
                } else {
                    format!("{workload} {command}")
                },
                import_key: format!(
                    "{variant}|{workload}|{pid}|{rows}|{}",
                    private_bytes.iter().sum::<f64>()
                ),
                source: format!("{file}, pid {pid}"),
                status: if is_coarse { SoakStatus::Skipped } else { SoakStatus::Ok },
                message: is_coarse
                    .then_some("its memory is rounded to gigabytes; run pidstat without --human")
                    .or(doubt),
                seconds: positions.last().copied().unwrap_or(0.0),
                positions,
                private_bytes,
                rows,
            });
        }
    }

    pub fn note(&mut self, code: NoticeCode, message: String) {
        self.notes.push(Notice::new(code, message));
    }

    /// Drops the first run of each variant and cell in each file; or, where no file has two, of all.
    fn drop_warmups(&mut self) {
        let mut groups: HashMap<_, Vec<usize>> = HashMap::new();
        self.runs.iter().enumerate().for_each(|(place, run)| {
            groups.entry((&run.variant, &run.cell)).or_default().push(place)
        });
        let mut dropped = HashSet::new();
        for places in groups.values() {
            let files = places.chunk_by(|&a, &b| self.runs[a].file == self.runs[b].file);
            let firsts: Vec<_> = files.filter(|file| file.len() > 1).map(|file| file[0]).collect();
            dropped.extend(if firsts.is_empty() && places.len() > 1 {
                vec![places[0]]
            } else {
                firsts
            });
        }
        let mut places = 0..;
        self.runs.retain(|_| places.next().is_some_and(|place| !dropped.contains(&place)));
        self.note(
            NoticeCode::WarmUpDropped,
            format!(
                "{} first runs were left out as warm-ups; a run that stood alone was kept.",
                dropped.len()
            ),
        );
    }

    /// Progress lines go to standard error, which may be in another file than its summary, or after
    /// it. They are then the series of that run, and no run of their own.
    fn join_streams(&mut self) {
        // Seeking among more would take long.
        const MOST_NEIGHBOURS: usize = 2000;
        let folder = |run: &ImportedRun| Path::new(&run.file).parent().map(Path::to_owned);
        let mut summaries: HashMap<_, Vec<usize>> = HashMap::new();
        for (place, run) in self.runs.iter().enumerate().filter(|(_, run)| !run.is_unfinished) {
            summaries.entry(folder(run)).or_default().push(place);
        }
        let mut joined = HashSet::new();
        for place in 0..self.runs.len() {
            let lines = &self.runs[place];
            let (true, Some(interval)) = (lines.is_unfinished, lines.progress_seconds) else {
                continue;
            };
            let gap = |&other: &usize| {
                let run = &self.runs[other];
                let gap = (run.tps? / lines.tps?).ln().abs();
                let stem = |file: &'_ str| Path::new(file).file_stem().map(|stem| stem.to_owned());
                let is_its = run.progress_tps.is_none()
                    && run.cell.family == lines.cell.family
                    && (run.seconds? - lines.seconds?).abs() <= 1.05 * interval
                    && gap < 0.1
                    && (run.variant == lines.variant || stem(&run.file) == stem(&lines.file));
                is_its.then_some((other, gap))
            };
            let near = summaries.get(&folder(lines)).filter(|near| near.len() <= MOST_NEIGHBOURS);
            let best =
                near.into_iter().flatten().filter_map(gap).min_by(|a, b| a.1.total_cmp(&b.1));
            if let Some((other, _)) = best
                .filter(|_| lines.is_measured || lines.progress_tps.iter().flatten().count() < 3)
            {
                self.runs[other].progress_tps = self.runs[place].progress_tps.take();
                self.runs[other].progress_seconds = Some(interval);
                joined.insert(place);
            }
        }
        let mut places = 0..;
        self.runs.retain(|_| places.next().is_some_and(|place| !joined.contains(&place)));
    }

    /// Notes the first runs that are averaged though they stand under different headings.
    fn note_headings(&mut self) {
        let mut firsts = HashMap::new();
        let message = self.runs.iter().find_map(|run| {
            let heading = run.heading.as_ref()?;
            let (known, first) = *firsts.entry((&run.variant, &run.cell)).or_insert((heading, run));
            (known != heading).then(|| format!(
                "Runs under different headings were averaged as {}: \"{known}\" ({}) and \"{heading}\" ({}). If they are of different things, --heading tells them apart: '# {{variant}}' reads \"# old\".",
                run.variant, first.source, run.source
            ))
        });
        self.notes.extend(message.map(|message| Notice::new(NoticeCode::MixedSources, message)));
    }

    /// After the last file: leaves out warm-ups and copies, and notes the doubts.
    pub fn complete(&mut self, drops_warmups: bool) -> Result<(), String> {
        self.join_streams();
        if drops_warmups {
            self.drop_warmups();
        }
        self.note_headings();
        let (mut keys, all) = (HashSet::new(), self.runs.len());
        self.runs.retain(|run| keys.insert(run.import_key.clone()));
        self.soaks.retain(|soak| keys.insert(soak.import_key.clone()));
        if self.runs.len() < all {
            self.note(
                NoticeCode::Copies,
                format!(
                    "{} runs were copies of others to the last digit, and were counted once.",
                    all - self.runs.len()
                ),
            );
        }
        let (mut doubts, mut kinds) = (BTreeMap::new(), HashMap::new());
        for run in &self.runs {
            if let Some(contents) =
                run.contents.as_ref().filter(|name| BUILTINS.contains(&name.as_str()))
            {
                let (known, first) =
                    *kinds.entry(&run.cell.workload).or_insert((contents, &run.source));
                if known != contents {
                    return Err(format!(
                        "the workload \"{}\" is {known} in {first}, but {contents} in {}; correct the label, or move the file",
                        run.cell.workload, run.source
                    ));
                }
            }
            for &doubt in &run.doubts {
                doubts.entry(doubt).or_insert((0, &run.source)).0 += 1;
            }
        }
        let notes = doubts.into_iter().map(|((code, sentence), (count, first))| {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            Notice::new(code, format!("{sentence} ({first}{others})."))
        });
        self.notes.extend(notes.collect::<Vec<_>>());
        if !self.soaks.is_empty() {
            self.note(NoticeCode::PlainRss, "pidstat gives plain RSS, which also grows as a backend first touches shared buffers. Confirm a leak with \"benchprobe watch\".".into());
        }
        Ok(())
    }
}
