//! A script that returns other rows is not a faster one. So before anything is timed, each variant
//! runs the same few transactions, and what they return is compared.
//!
//! The baseline runs before the others and again after them. Whatever the clock, a sequence or another
//! session has changed meanwhile then shows as a difference from itself.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use benchprobe_model::experiment::CellId;
use benchprobe_model::notice::{Notice, NoticeCode};
use benchprobe_model::record::{Answer, Record};

use super::context::RunContext;
use super::transcribe::{Pass, Transcriber};
use super::{rehearsal, untimed, work};
use crate::instrument::transcript::{Doubt, Ending, Finding, Transcript, Unsteady};
use crate::load::pgbench::{self, ScriptFile};
use crate::plan::cell::Cell;
use crate::plan::{Plan, sameness};
use crate::store::recorder::Recorder;
use crate::sys::{interrupt, progress};
use crate::target::Target;
use crate::target::access::Access;

/// Of a script that draws random values, and of one that does not.
const TRANSACTIONS: [u32; 2] = [24, 2];
/// The baseline begins no transaction after this, and the others none after some times as long.
const ENOUGH: Duration = Duration::from_millis(80);
const SLACK: u32 = 4;
/// The bounds of the wait for one variant, unless a variant has a script of its own to be checked.
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(4);
/// Reading so many rows may be what took the time, and pgbench is quicker at that.
const MANY_ROWS: u64 = 10_000;
/// A cell gets at least this much of the time that is left.
const LEAST: Duration = Duration::from_millis(300);
/// All cells together may take so many times the wait for one variant: without and with such a script.
const TURNS: [u32; 2] = [2, 4];

/// Records the answers of those `cells` that run the user's scripts, and returns the ones in which a
/// transaction was too slow for that. Where the check of the work comes next, the servers stay up.
pub fn record(
    context: RunContext,
    targets: &mut [Target],
    cells: &[&Cell],
    recorder: &mut Recorder,
) -> Result<Vec<CellId>> {
    let (plan, mut slow) = (context.plan, Vec::new());
    let cells = Vec::from_iter(cells.iter().copied().filter(|cell| may_rehearse(plan, cell)));
    let is_wanted = plan.pairs() && !plan.experiment.allow_other_results;
    // An earlier command's digests have another salt.
    if !is_wanted || cells.is_empty() || recorder.store.has_begun(recorder.id())? {
        return Ok(slow);
    }
    let has_rewrites = plan.variants.iter().any(|variant| variant.spec.script.is_some());
    let wait = plan.untimed_wait();
    let brief = (plan.experiment.budget.0 / 20).clamp(SHORTEST, LONGEST);
    let mut left = TURNS[usize::from(has_rewrites)] * wait;
    // The number of clients and the rate do not change what a transaction returns.
    let is_alike = |a: &&Cell, b: &&Cell| {
        Rc::ptr_eq(&a.workload, &b.workload) && (a.dataset, a.protocol) == (b.dataset, b.protocol)
    };
    let groups = Vec::from_iter(cells.chunk_by(is_alike));
    for (done, alike) in groups.iter().enumerate() {
        let cell = &untimed::one_client(alike[0]);
        progress::status(format_args!("checking the results of {}", cell.workload.name));
        let transcriber = Transcriber {
            conditions: context.conditions(cell, plan.experiment.seed.unwrap_or_default()),
            salt: fastrand::u64(..),
            pass: Pass::First,
            transactions: 0,
            enough: ENOUGH,
            limit: if has_rewrites { wait } else { brief },
        };
        // Slow scripts must not cost the quick ones after them their check.
        let allowed = (left / (groups.len() - done).isqrt() as u32).max(LEAST).min(left);
        let mut check = Check::begin(targets, transcriber, allowed);
        let (digest, findings) = check.compare(plan);
        left = left.saturating_sub(check.start.elapsed());
        let is_slow = work::is_too_slow(plan, check.vain_wait);
        slow.extend(alike.iter().filter(|_| is_slow).map(|cell| cell.number));
        check.finish();
        interrupt::check()?;
        record_findings(targets, alike, &digest, findings, recorder)?;
    }
    if plan.cells.iter().any(|cell| cell.workload.mix().is_none() || cell.workload.soak().is_some())
    {
        untimed::rest(targets, false);
    }
    Ok(slow)
}

/// `digest` is the baseline's.
fn record_findings(
    targets: &[Target],
    cells: &[&Cell],
    digest: &str,
    findings: Vec<(usize, Finding)>,
    recorder: &mut Recorder,
) -> Result<()> {
    let digests =
        findings.iter().filter_map(|(at, finding)| Some((*at, digest_of(finding, digest)?)));
    for (at, digest) in [(0, digest.to_owned())].into_iter().chain(digests) {
        let answers = cells.iter().map(|cell| Answer { cell: cell.number, digest: digest.clone() });
        let variant = &targets[at].variant.spec.name;
        recorder.add(Record::Answers { variant, answers: answers.collect() })?;
    }
    let (base, workload) = (&targets[0].variant.spec.name, &cells[0].workload.name);
    for (at, finding) in findings {
        let variant = targets[at].variant;
        let name = &variant.spec.name;
        let notice = match finding {
            Finding::Differs { statement, before, after } => Notice::new(
                NoticeCode::OtherResult,
                format!(
                    "In {workload}, \"{statement}\" gave {before} on {base}, but {after} on {name}. If that is meant, give --allow-other-results."
                ),
            ),
            Finding::Unchecked(doubt) if variant.spec.script.is_some() && !variant.is_control => {
                Notice::new(
                    NoticeCode::UncheckedResult,
                    format!(
                        "In {workload}, the results of {name} could not all be compared with those of {base}: {}.",
                        why(doubt)
                    ),
                )
            }
            _ => continue,
        };
        recorder.add(Record::Warning(notice.about(None, name)))?;
    }
    Ok(())
}

/// On a running server, a fixed count or rate is all the writing that its user allows.
fn may_rehearse(plan: &Plan, cell: &Cell) -> bool {
    let is_limited = cell.workload.iterations().is_some() || cell.rate.is_some();
    cell.workload.mix().is_some() && !(is_limited && plan.has_remote() && plan.allow_writes)
}

/// As the table `answer` has it: equal to the baseline's if the results are the same.
fn digest_of(finding: &Finding, baseline: &str) -> Option<String> {
    match finding {
        Finding::Same => Some(baseline.into()),
        Finding::Unchecked(_) => None,
        Finding::Differs { after, .. } if after == baseline => {
            Some(format!("{after}, to another statement"))
        }
        Finding::Differs { after, .. } => Some(after.clone()),
    }
}

fn why(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::TooSlow => "a transaction took longer than the check may wait; raise --budget",
        Doubt::Failed => "a statement failed, or cannot run in a transaction that is rolled back",
        Doubt::Chance => {
            "some may differ by chance, as with now(), random() or a LIMIT among rows that tie"
        }
        Doubt::OtherDraws => {
            "the scripts draw other random values; give both the same \\set lines, in the same order"
        }
        Doubt::OtherStatements => "one script has statements that the other lacks",
        Doubt::OtherData => {
            "the variants may have other data, from a setup file that depends on chance or from earlier writes"
        }
        Doubt::NoRows => "no statement returns or changes rows",
    }
}

struct Check<'a, 'plan> {
    targets: &'a mut [Target<'plan>],
    transcriber: Transcriber<'a>,
    /// It moves on by the time that changes take to apply and to undo.
    start: Instant,
    allowed: Duration,
    /// By the target's place; none for one that is unfit, did not start or must be alone.
    accesses: Vec<Option<Access>>,
    wrote: bool,
    /// The longest that a first transaction was waited for, and did not end.
    vain_wait: Duration,
}

impl<'a, 'plan> Check<'a, 'plan> {
    /// The time that is `allowed` counts from when the servers are up.
    fn begin(
        targets: &'a mut [Target<'plan>],
        transcriber: Transcriber<'a>,
        allowed: Duration,
    ) -> Self {
        let is_due = |target: &Target| {
            target.unfit.is_none() && !target.must_be_alone() && !allowed.is_zero()
        };
        let mut due = Vec::from_iter(targets.iter_mut().filter(|target| is_due(target)));
        let mut woken = untimed::wake(&mut due, transcriber.conditions.cell).into_iter();
        let access = |target: &Target| is_due(target).then(|| woken.next()?.ok())?;
        let accesses = targets.iter().map(access).collect();
        let start = Instant::now();
        Self {
            targets,
            transcriber,
            start,
            allowed,
            accesses,
            wrote: false,
            vain_wait: Duration::ZERO,
        }
    }

    /// The baseline's digest, and a finding for each other target, by its place.
    fn compare(&mut self, plan: &Plan) -> (String, Vec<(usize, Finding)>) {
        let base = self.transcribe(0, Pass::First, None);
        let others =
            Vec::from_iter((1..self.targets.len()).filter(|&at| self.targets[at].unfit.is_none()));
        let others = Vec::from_iter(
            others.into_iter().map(|at| (at, self.transcribe(at, Pass::Plain, Some(&base)))),
        );
        let mut unsteady = Vec::from_iter(base.iter().map(|_| Unsteady::default()));
        let finding = |other: &[Transcript], unsteady: &[Unsteady]| {
            let each = base.iter().zip(other).zip(unsteady);
            each.map(|((base, other), unsteady)| base.against(other, unsteady))
                .max()
                .unwrap_or(Finding::Same)
        };
        let any = |unsteady: &[Unsteady], holds: fn(&Finding) -> bool| {
            others.iter().any(|(_, other)| holds(&finding(other, unsteady)))
        };
        if any(&unsteady, |finding| *finding == Finding::Unchecked(Doubt::Chance))
            && base.iter().flat_map(Transcript::executions).any(|e| e.chance.untied > e.chance.sure)
        {
            let tied = self.transcribe(0, Pass::WithTies, Some(&base));
            for ((unsteady, base), tied) in unsteady.iter_mut().zip(&base).zip(tied) {
                unsteady.tied = Some(base.unconfirmed(&tied));
            }
        }
        if any(&unsteady, |finding| !matches!(finding, Finding::Unchecked(_))) {
            let again = self.transcribe(0, Pass::Plain, Some(&base));
            for ((unsteady, base), again) in unsteady.iter_mut().zip(&base).zip(again) {
                unsteady.again = base.unconfirmed(&again);
            }
        }
        let major = |transcripts: &[Transcript]| transcripts.iter().map(|t| t.major).max();
        let findings = Vec::from_iter(others.iter().map(|(at, other)| {
            let pair = [0, *at].map(|at| self.targets[at].variant);
            let cell = self.transcriber.conditions.cell;
            let has_same_data = sameness::is_sure(plan, cell, pair, major(&base) == major(other));
            match finding(other, &unsteady) {
                Finding::Differs { .. } if !has_same_data => {
                    (*at, Finding::Unchecked(Doubt::OtherData))
                }
                finding => (*at, finding),
            }
        }));
        let shown = findings.iter().find_map(|(_, finding)| match finding {
            Finding::Differs { before, .. } => Some(before.clone()),
            _ => None,
        });
        let first = base.iter().flat_map(Transcript::executions).next();
        (
            shown.or(first.map(|first| first.outcome.to_string())).unwrap_or("no rows".into()),
            findings,
        )
    }

    /// A transcript of each of the target's scripts, with no more transactions than `base` has.
    fn transcribe(
        &mut self,
        at: usize,
        pass: Pass,
        base: Option<&[Transcript]>,
    ) -> Vec<Transcript> {
        let target = &mut self.targets[at];
        let is_late = at > 0 && self.start.elapsed() >= self.allowed;
        if !target.must_be_alone() || target.unfit.is_some() || self.allowed.is_zero() || is_late {
            return self.transcribe_awake(at, pass, base);
        }
        let waking = Instant::now();
        self.accesses[at] = untimed::wake_one(target, self.transcriber.conditions.cell).ok();
        self.start += waking.elapsed();
        let transcripts = self.transcribe_awake(at, pass, base);
        let resting = Instant::now();
        self.accesses[at] = None;
        self.targets[at].abandon();
        self.start += resting.elapsed();
        transcripts
    }

    fn transcribe_awake(
        &mut self,
        at: usize,
        pass: Pass,
        base: Option<&[Transcript]>,
    ) -> Vec<Transcript> {
        let (variant, cell) = (self.targets[at].variant, self.transcriber.conditions.cell);
        let scripts = pgbench::plain_scripts(&cell.workload, variant, false);
        let count = |(number, script): (usize, &ScriptFile)| match base {
            Some(base) => base[number].transactions.len() as u32,
            None => TRANSACTIONS[usize::from(!rehearsal::draws(&script.text))],
        };
        let counts = Vec::from_iter(scripts.iter().enumerate().map(count));
        // A finding may wait for the baseline's word a little longer.
        let end = self.start
            + self.allowed
            + if at == 0 && base.is_some() { self.transcriber.limit } else { Duration::ZERO };
        let Some(access) = &self.accesses[at] else {
            return scripts.iter().map(|_| Transcript::default()).collect();
        };
        let enough = match base {
            None => ENOUGH / scripts.len().isqrt() as u32,
            Some(_) if at > 0 => SLACK * ENOUGH,
            Some(_) => Duration::MAX,
        };
        let take = |(script, transactions): (&ScriptFile, u32)| {
            let limit = self.transcriber.limit.min(end.saturating_duration_since(Instant::now()));
            if transactions == 0 || limit.is_zero() {
                return Transcript::default();
            }
            let transcriber = Transcriber { pass, transactions, enough, limit, ..self.transcriber };
            let (transcript, wrote) = transcriber.take((variant, access), script);
            let has_waited =
                matches!(transcript.ending, Some(Ending::TooSlow { rows: ..MANY_ROWS }));
            if has_waited && transcript.transactions.is_empty() {
                self.vain_wait = self.vain_wait.max(limit);
            }
            self.wrote |= wrote;
            transcript
        };
        scripts.iter().zip(counts).map(take).collect()
    }

    /// What was rolled back has still moved sequences on, and left dead rows.
    fn finish(self) {
        if self.wrote {
            untimed::rest(self.targets, true);
        }
        let woken =
            self.targets.iter_mut().zip(self.accesses).filter(|(_, access)| access.is_some());
        woken.for_each(|(target, _)| target.leave(self.wrote, true));
    }
}
