//! Whether the two sides return the same rows. These executions are not timed, and warm the caches.

use std::time::Instant;

use benchprobe_answers::chance::Sure;
use benchprobe_answers::rows::Likeness;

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
    Chance,
    LastDigits,
    Ties,
    HiddenKeys,
}

/// The first side is repeated once at least, and then until `deadline`.
pub fn check([first, second]: &[Side; 2], deadline: Instant) -> Rows {
    let order = first.order();
    let [a, b] = [first, second].map(|side| side.digest(&order));
    let difference = match weigh(&order, &a, &b) {
        Rows::Differs(difference) => difference,
        rows => return rows,
    };
    for _ in (0..REPEATS).take_while(|&done| done == 0 || Instant::now() < deadline) {
        if weigh(&order, &a, &first.digest(&order)).differ() {
            return Rows::Unchecked(Doubt::Volatile);
        }
    }
    match (first.sure(), difference) {
        (Sure::Nothing, _) | (Sure::Count, Difference::Values | Difference::Order) => {
            Rows::Unchecked(Doubt::Chance)
        }
        (_, difference) => Rows::Differs(difference),
    }
}

fn weigh(order: &Order, a: &Digest, b: &Digest) -> Rows {
    use Rows::*;
    // One side may be a function that does what the other does as a statement.
    if a.has_result != b.has_result {
        Unchecked(Doubt::NoResult)
    } else if a.count != b.count {
        Differs(Difference::Count(a.count, b.count))
    } else if !a.has_result {
        Unchecked(Doubt::NoResult)
    } else if a.roughly.compare(&b.roughly) == Likeness::Differs {
        let may_be_ties = (order.has_limit || order.has_offset)
            && (a.inner, a.steady_keys) == (b.inner, b.steady_keys);
        if may_be_ties { Unchecked(Doubt::Ties) } else { Differs(Difference::Values) }
    } else if a.rows != b.rows {
        Unchecked(Doubt::LastDigits)
    } else if a.keys != b.keys {
        Differs(Difference::Order)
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
            Self::Unchecked(Doubt::Chance) => {
                "the rows differ, but a may leave them to chance or to its plan"
            }
            Self::Unchecked(Doubt::LastDigits) => "numbers may differ only in their last digits",
            Self::Unchecked(Doubt::Ties) => "the rows differ where LIMIT or OFFSET has a choice",
            Self::Unchecked(Doubt::HiddenKeys) => "the order differs, perhaps only among ties",
        };
        Some(reason.into())
    }
}
