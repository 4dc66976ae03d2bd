//! What the first pass finds out about each statement.

use std::collections::HashSet;
use std::time::Duration;

use benchprobe_model::replay::Unchecked;

use super::plans::Explained;

/// What one variant made of one statement.
#[derive(Clone, Default)]
pub struct Showing {
    pub time: Duration,
    pub is_cut_short: bool,
    /// A SQLSTATE, and safe words.
    pub error: Option<(String, String)>,
    /// The digest of an answer that differs. The baseline has that of its own answer to it, or else
    /// of its first.
    pub digest: Option<String>,
    pub unchecked: Option<Unchecked>,
    /// The error that it gave until its parameters had types, in safe words.
    pub mended: Option<String>,
}

/// One execution's plans on all variants.
pub struct Planned {
    pub unit: usize,
    pub at: usize,
    pub plans: Vec<Option<Explained>>,
    /// The furthest that a variant's time was from the baseline's.
    pub gap: Duration,
    /// For each variant, whether ANALYZE's sample could be why its plan is not the baseline's.
    pub may_be_luck: Vec<bool>,
}

impl Planned {
    pub fn differs_on(&self, variant: usize) -> bool {
        let both = self.plans[0].as_ref().zip(self.plans[variant].as_ref());
        both.is_some_and(|(base, other)| base.plan.shape != other.plan.shape)
    }

    pub fn differs(&self) -> bool {
        (1..self.plans.len()).any(|variant| self.differs_on(variant))
    }

    pub fn tables(&self) -> impl Iterator<Item = &String> {
        self.plans.iter().flatten().flat_map(|explained| &explained.plan.tables)
    }
}

/// What was found out about one statement.
#[derive(Default)]
pub struct Found {
    pub sampled: u64,
    pub showings: Vec<Showing>,
    /// It holds for all variants, whatever else was seen.
    pub unchecked: Option<Unchecked>,
    pub planned: Option<Planned>,
    /// Whether it stores random values, once that is known.
    pub draws_lots: Option<bool>,
}

/// The tables in which the variants may no longer hold the same rows.
#[derive(Default)]
pub struct Parted {
    pub tables: HashSet<String>,
    /// Something without a plan to name them has written.
    pub are_unknown: bool,
}

impl Parted {
    pub fn may_reach(&self, planned: Option<&Planned>) -> bool {
        let tables = Vec::from_iter(planned.into_iter().flat_map(Planned::tables));
        self.are_unknown
            || (tables.is_empty() && !self.tables.is_empty())
            || tables.into_iter().any(|table| self.tables.contains(table))
    }
}
