//! Whether the two sides return the same rows. These executions are not timed, and warm the caches.

use std::time::Instant;

use super::digest::{Digest, Order};
use super::side::Side;

/// How often the first side must repeat its result before a difference is believed. A toss of a coin
/// does that once in 65,000 tries.
const REPEATS: usize = 16;

pub enum Rows {
    Same,
    Differs(Difference),
    Unchecked(Doubt),
}

pub enum Difference {
    Count(u64, u64),
    Values,
    Order,
}

pub enum Doubt {
    NoResult,
    Volatile,
    LastDigits,
    Ties,
    HiddenKeys,
}

/// The first side is repeated once at least, and then until `deadline`.
pub fn check([first, second]: &[Side; 2], deadline: Instant) -> Rows {
    let order = first.order();
    let [a, b] = [first, second].map(|side| side.digest(&order));
    let rows = weigh(&order, a, b);
    if rows.differ() {
        for _ in (0..REPEATS).take_while(|&done| done == 0 || Instant::now() < deadline) {
            if weigh(&order, a, first.digest(&order)).differ() {
                return Rows::Unchecked(Doubt::Volatile);
            }
        }
    }
    rows
}

fn weigh(order: &Order, a: Digest, b: Digest) -> Rows {
    use Rows::*;
    // One side may be a function that does what the other does as a statement.
    if a.has_result != b.has_result {
        Unchecked(Doubt::NoResult)
    } else if a.count != b.count {
        Differs(Difference::Count(a.count, b.count))
    } else if !a.has_result {
        Unchecked(Doubt::NoResult)
    } else if a.rounded != b.rounded {
        let may_be_ties = (a.inner, a.keys) == (b.inner, b.keys);
        if may_be_ties { Unchecked(Doubt::Ties) } else { Differs(Difference::Values) }
    } else if a.keys != b.keys {
        Differs(Difference::Order)
    } else if a.rows != b.rows {
        Unchecked(Doubt::LastDigits)
    } else if order.has_hidden_keys && a.sequence != b.sequence {
        Unchecked(Doubt::HiddenKeys)
    } else {
        Same
    }
}

impl Rows {
    pub fn differ(&self) -> bool {
        matches!(self, Self::Differs(_))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Differs(_) => "differs",
            Self::Unchecked(_) => "unchecked",
        }
    }

    pub fn reason(&self) -> Option<String> {
        let reason = match self {
            Self::Same => return None,
            Self::Differs(Difference::Count(a, b)) => {
                &format!("the row count is {a} for a, and {b} for b")
            }
            Self::Differs(Difference::Values) => "the rows have other values",
            Self::Differs(Difference::Order) => "b does not keep the order of a's ORDER BY",
            Self::Unchecked(Doubt::NoResult) => {
                "a side returns no rows, and writes are not compared"
            }
            Self::Unchecked(Doubt::Volatile) => "a returns other rows each time",
            Self::Unchecked(Doubt::LastDigits) => {
                "floating-point values differ in their last digits"
            }
            Self::Unchecked(Doubt::Ties) => "the rows differ where LIMIT or OFFSET has a choice",
            Self::Unchecked(Doubt::HiddenKeys) => "the order differs, perhaps only among ties",
        };
        Some(reason.into())
    }
}
