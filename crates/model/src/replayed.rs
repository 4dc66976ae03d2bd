//! What the rules conclude from a [replay](crate::replay), beyond its cells' comparisons.

use crate::experiment::Variant;
use crate::judged::Estimate;
use crate::replay::ReplayedStatement;

/// One variant against the baseline over a log's statements.
pub struct Replayed<'e> {
    pub variant: &'e Variant,
    /// Those that are slower come first. Otherwise they are in the order of the time that is lost.
    pub statements: Vec<StatementComparison<'e>>,
    /// Of the total time of the statements that were tested, as often as the log has each.
    pub whole_mix: Option<Estimate>,
    pub in_mix: usize,
}

pub struct StatementComparison<'e> {
    /// Its place in [`crate::judged::Judged::comparisons`].
    pub comparison: usize,
    pub statement: &'e ReplayedStatement,
    /// Of the baseline's time.
    pub share: f64,
    /// The share times the change in its time. It is negative for a gain.
    pub time_lost: f64,
    /// `None` unless both plans are known.
    pub plan_changed: Option<bool>,
}
