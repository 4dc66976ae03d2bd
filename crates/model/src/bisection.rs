//! A search for the changes in a series of candidates. Each step is an experiment of its own, which
//! compares two of them; a candidate is known by its place in the series, from 0.

use serde::{Deserialize, Serialize};

use crate::notice::Notice;
use crate::profile::Profile;
use crate::verdict::{Finding, Verdict};

/// What the plan has under `bisect`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub candidates: Vec<Candidate>,
    /// The candidates' names are those of commits.
    pub is_history: bool,
    /// It looks for leaks, and not at speed.
    pub is_about_leaks: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub name: String,
    /// A commit's first line.
    pub subject: Option<String>,
}

impl Series {
    /// A candidate's name as people read it.
    pub fn label(&self, place: usize) -> &str {
        let name = self.candidates.get(place).map_or("?", |candidate| &candidate.name);
        name.get(..10).filter(|_| self.is_history).unwrap_or(name)
    }
}

words! {
    /// `Ends` compares the first candidate with the last. `Narrow` only says in which half to go on,
    /// and proves nothing. `Confirm` compares the neighbours at which that ended, `Rest` what lies to
    /// one side of them, and `Spot` looks between ends that are level.
    Purpose { Ends, Narrow, Confirm, Rest, Spot }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Question {
    pub before: usize,
    pub after: usize,
    pub purpose: Purpose,
}

/// How far a step has come. A later record for the same question replaces it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub question: Question,
    /// Of leaks, `Slower` is one that is new or worse, and `Faster` one that is fixed or smaller.
    pub verdict: Verdict,
    #[serde(flatten)]
    pub figures: StepFigures,
    /// The budget that it has had.
    pub allowed_seconds: f64,
    pub seconds: f64,
    /// Why it has no verdict, or what its experiment gives as the cause of a change.
    pub detail: Option<String>,
    #[serde(default)]
    pub warnings: Vec<Notice>,
    pub profiles: Option<[Profile; 2]>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StepFigures {
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub rounds: Option<u32>,
    /// Each side's growth in bytes: for an iteration, or if `by_clock` for a second.
    pub leaked_bytes: Option<[f64; 2]>,
    #[serde(default)]
    pub by_clock: bool,
}

/// A step that would take the search further, if the budget allows it more time than it has had.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wish {
    pub question: Question,
    /// Of the whole budget.
    pub share: f64,
    /// As in its [`Step`], or 0.
    pub allowed_seconds: f64,
    pub seconds: f64,
    pub margin: f64,
    pub confidence: f64,
    pub most_rounds: Option<u32>,
}

/// What the harness needs to know to go on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Course {
    pub spent_seconds: f64,
    /// The most useful first.
    pub wishes: Vec<Wish>,
}

words! {
    /// `Found` is a confirmed change between neighbours, and `Range` a proven one that could not be
    /// narrowed so far. `None` says that the ends are equivalent.
    Located { Found, Range, None }
}

pub struct Bisection<'e> {
    pub series: Series,
    /// In the order in which they began.
    pub steps: Vec<&'e Step>,
    /// In the series' order, each with the step that proves it.
    pub changes: Vec<(Located, &'e Step)>,
    /// The steps that leave it open whether there is a change, or one more.
    pub open: Vec<&'e Step>,
    /// The steps whose `after` could not be built or measured.
    pub skipped: Vec<&'e Step>,
    pub course: Course,
}

impl Bisection<'_> {
    /// The finding of a change for the worse.
    pub fn harm(&self) -> Finding {
        if self.series.is_about_leaks { Finding::Leak } else { Finding::Slower }
    }
}
