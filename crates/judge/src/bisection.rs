//! The search of a bisection: from its steps so far, what is proven and what to measure next.
//!
//! Nothing is remembered but the steps, so the search begins anew after each, and after a resume.
//! Narrowing only steers. Every claim rests on another step, which has a share of the error rate.

use std::collections::HashMap;

use benchprobe_model::bisection::*;
use benchprobe_model::experiment::Experiment;
use benchprobe_model::verdict::{Finding, Verdict};
use itertools::Itertools;
use serde::Deserialize;

/// A wrong turn costs only time, since the confirming step shows it up.
const NARROWING_CONFIDENCE: f64 = 0.8;
const NARROWING_ROUNDS: u32 = 12;
const WIDEST_MARGIN: f64 = 0.5;
const MOST_SKIPPED: usize = 16;
/// Of spans within spans.
const MOST_DEPTH: usize = 64;

struct Search<'e> {
    margin: f64,
    confidence: f64,
    answers: HashMap<Question, &'e Step>,
    found: Bisection<'e>,
}

pub(crate) fn of(e: &Experiment) -> Option<Bisection<'_>> {
    let series = Series::deserialize(&e.plan["bisect"]).ok()?;
    Some(search(series, &e.bisection_steps, e.margin, e.confidence))
}

pub fn search(series: Series, records: &[Step], margin: f64, confidence: f64) -> Bisection<'_> {
    let answers = HashMap::from_iter(records.iter().map(|step| (step.question, step)));
    let steps = Vec::from_iter(records.iter().map(|s| s.question).unique().map(|q| answers[&q]));
    // Their `before` had been measured, so the fault is the other's.
    let is_skip = |step: &&Step| {
        step.verdict == Verdict::NotTested
            && matches!(step.question.purpose, Purpose::Narrow | Purpose::Spot)
    };
    let last = series.candidates.len().saturating_sub(1);
    let found = Bisection {
        series,
        skipped: steps.iter().copied().filter(is_skip).collect(),
        course: Course { spent_seconds: steps.iter().map(|s| s.seconds).sum(), wishes: Vec::new() },
        steps,
        changes: Vec::new(),
        open: Vec::new(),
    };
    let mut search = Search { margin, confidence, answers, found };
    search.whole(last);
    search.found.changes.sort_by_key(|(_, step)| step.question.before);
    search.found
}

fn size(step: &Step) -> Option<f64> {
    step.figures.ratio.map(f64::ln)
}

impl<'e> Search<'e> {
    fn whole(&mut self, last: usize) {
        let Some(ends) = self.ask(0, last, Purpose::Ends, None) else { return };
        self.follow(ends, 0);
        if ends.verdict != Verdict::Equivalent {
            return;
        }
        // A slowdown and a later speed-up would leave the ends level.
        for spot in [2, 1, 3].map(|quarter| last * quarter / 4).into_iter().unique() {
            let is_inside = (1..last).contains(&spot);
            let step = is_inside.then(|| self.ask(0, spot, Purpose::Spot, None)).flatten();
            if let Some(step) = step.filter(|step| step.verdict.is_change()) {
                self.follow(step, 0);
                return self.rest(spot, last, 0);
            }
            let is_doubtful =
                |step: &&Step| step.verdict == Verdict::Inconclusive && self.looks_changed(step);
            self.found.open.extend(step.filter(is_doubtful));
        }
        self.found.changes.push((Located::None, ends));
    }

    fn looks_changed(&self, step: &Step) -> bool {
        size(step).is_some_and(|size| size.abs() > self.margin.ln_1p())
    }

    /// Looks into a span, if its step has proven a change.
    fn follow(&mut self, span: &'e Step, depth: usize) {
        if !span.verdict.is_change() {
            return self.found.open.extend((span.verdict != Verdict::Equivalent).then_some(span));
        }
        let known = self.found.changes.len();
        if let Some((before, after)) = self.narrow(span).filter(|_| depth < MOST_DEPTH)
            && let Some(pair) = self.ask(before, after, Purpose::Confirm, None)
        {
            let is_repeat = (before, after) == (span.question.before, span.question.after);
            if is_repeat && ![span.verdict, Verdict::Inconclusive].contains(&pair.verdict) {
                // The two contradict each other, so neither stands.
                return self.found.open.push(span);
            } else if pair.verdict.is_change() {
                let located = if after == before + 1 { Located::Found } else { Located::Range };
                self.found.changes.push((located, pair));
            } else if pair.verdict != Verdict::Equivalent {
                self.found.open.push(pair);
            }
            self.rest(span.question.before, before, depth);
            self.rest(after, span.question.after, depth);
        }
        // It is spread over several candidates, or time ran out.
        if self.found.changes[known..].iter().all(|(_, step)| step.verdict != span.verdict) {
            self.found.changes.push((Located::Range, span));
        }
    }

    fn rest(&mut self, before: usize, after: usize, depth: usize) {
        if before < after
            && let Some(step) = self.ask(before, after, Purpose::Rest, None)
        {
            self.follow(step, depth + 1);
        }
    }

    /// The neighbours between which half of a span's change is passed. Each step compares with the
    /// span's first candidate, so that small errors do not add up.
    fn narrow(&mut self, span: &Step) -> Option<(usize, usize)> {
        let first = span.question.before;
        let (mut low, mut high) = (first, span.question.after);
        while let Some(middle) = self.between(first, low, high) {
            let step = self.ask(first, middle, Purpose::Narrow, size(span))?;
            let has_changed = match size(step).zip(size(span)) {
                Some((part, whole)) => part / whole > 0.5,
                None => step.verdict == span.verdict,
            };
            *(if has_changed { &mut high } else { &mut low }) = middle;
        }
        Some((low, high))
    }

    /// The middle, or if that has been skipped, one further and further from it. Commits that do not
    /// build come in runs, and each try costs a build.
    fn between(&self, first: usize, low: usize, high: usize) -> Option<usize> {
        let skipped = &self.found.skipped;
        let is_usable = |&after: &usize| {
            let is_taken = self.answers.contains_key(&Question {
                before: first,
                after,
                purpose: Purpose::Narrow,
            });
            (low + 1..high).contains(&after)
                && skipped.iter().all(|step| step.question.after != after)
                && (is_taken || skipped.len() < MOST_SKIPPED)
        };
        let eighths = [4, 5, 3, 6, 2, 7, 1].map(|eighths| low + (high - low) * eighths / 8);
        eighths.into_iter().chain([low + 1, high.saturating_sub(1)]).find(is_usable)
    }

    /// The step, if it has been taken. If not, or if more time could decide it, it is wished for.
    /// `change` is the size of what is being narrowed.
    fn ask(
        &mut self,
        before: usize,
        after: usize,
        purpose: Purpose,
        change: Option<f64>,
    ) -> Option<&'e Step> {
        let question = Question { before, after, purpose };
        let step = self.answers.get(&question).copied();
        let may_go_on = purpose != Purpose::Narrow && !self.found.series.is_about_leaks;
        if step.is_some_and(|step| step.verdict != Verdict::Inconclusive || !may_go_on) {
            return step;
        }
        let looks_changed = step.is_some_and(|step| self.looks_changed(step));
        let mut wish = Wish {
            question,
            share: match purpose {
                Purpose::Ends => 1.0,
                _ if looks_changed || self.found.series.is_about_leaks => 0.25,
                Purpose::Confirm => 0.25,
                Purpose::Narrow => 0.1,
                Purpose::Rest | Purpose::Spot => 0.05,
            },
            allowed_seconds: step.map_or(0.0, |step| step.allowed_seconds),
            seconds: step.map_or(0.0, |step| step.seconds),
            margin: self.margin,
            confidence: 1.0 - (1.0 - self.confidence) * self.share_of_errors(question),
            most_rounds: None,
        };
        if purpose == Purpose::Narrow {
            wish.margin =
                change.map_or(self.margin, |c| (c.abs() / 2.0).exp_m1().min(WIDEST_MARGIN));
            (wish.confidence, wish.most_rounds) = (NARROWING_CONFIDENCE, Some(NARROWING_ROUNDS));
        }
        self.found.course.wishes.push(wish);
        step
    }

    /// A half for the first step that can prove something, then a sixth, a twelfth, and so on. However
    /// many there are, the shares add up to less than 1.
    fn share_of_errors(&self, question: Question) -> f64 {
        let earlier = self.found.steps.iter().map(|s| s.question).take_while(|&q| q != question);
        let number = 1.0 + earlier.filter(|q| q.purpose != Purpose::Narrow).count() as f64;
        1.0 / (number * (number + 1.0))
    }
}

pub(crate) fn findings(bisection: &Bisection) -> Vec<Finding> {
    let is_worse = bisection.changes.iter().any(|(_, step)| step.verdict == Verdict::Slower);
    let is_untested = bisection.open.iter().any(|step| step.verdict == Verdict::NotTested);
    let is_undecided = bisection.open.iter().any(|step| step.verdict != Verdict::NotTested);
    let is_unfinished = bisection.course.wishes.iter().any(|wish| wish.allowed_seconds == 0.0);
    [
        (Finding::Inconclusive, is_undecided || is_unfinished),
        (Finding::NotTested, is_untested),
        (bisection.harm(), is_worse),
    ]
    .into_iter()
    .filter_map(|(finding, holds)| holds.then_some(finding))
    .collect()
}
