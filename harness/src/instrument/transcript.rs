//! What some transactions of a script returned on one variant, and whether another's returned the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::rows::{Likeness, Rows};
use crate::spec::chance::{Chance, Sure};

pub enum Outcome {
    /// With the names of their columns.
    Rows(Rows, Vec<String>),
    Changed(u64),
}

pub struct Execution {
    /// Without its constants.
    pub statement: String,
    pub outcome: Outcome,
    /// It is worked out only for the baseline, whose statement says what a right answer is.
    pub chance: Chance,
}

#[derive(Default)]
pub struct Transaction {
    pub executions: Vec<Execution>,
    /// The variables that it took from chance.
    pub draws: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Transcript {
    pub transactions: Vec<Transaction>,
    /// What ended the one after those.
    pub ending: Option<Ending>,
    /// The server's major release.
    pub major: i32,
}

pub enum Ending {
    /// After so many rows had come.
    TooSlow {
        rows: u64,
    },
    /// The server refused a statement for what it says or for the data that it met.
    Refused {
        statement: String,
        sqlstate: String,
    },
    Failed,
}

/// Why results were not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    TooSlow,
    Failed,
    Chance,
    OtherDraws,
    OtherStatements,
    OtherData,
    NoRows,
}

/// In rising order of weight.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    Same,
    Unchecked(Doubt),
    /// With what the baseline gave, and what the other did.
    Differs {
        statement: String,
        before: String,
        after: String,
    },
}

/// The statements that gave other results on the baseline itself: when run again, and with ties.
#[derive(Default)]
pub struct Unsteady {
    pub again: BTreeSet<String>,
    /// `None` until that has been tried.
    pub tied: Option<BTreeSet<String>>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rows(rows, _) => rows.fmt(f),
            Self::Changed(rows) => write!(f, "{rows} changed rows"),
        }
    }
}

impl Outcome {
    fn compare(&self, other: &Self) -> Likeness {
        match (self, other) {
            (Self::Rows(a, _), Self::Rows(b, _)) => a.compare(b),
            (Self::Changed(a), Self::Changed(b)) if a == b => Likeness::Same,
            (Self::Changed(_), Self::Changed(_)) => Likeness::Differs,
            _ => Likeness::Unclear,
        }
    }

    /// For two that are not the same.
    fn surely_differs(&self, other: &Self, sure: Sure) -> bool {
        match (self, other, sure) {
            (_, _, Sure::Nothing) => false,
            (Self::Rows(a, _), Self::Rows(b, _), Sure::Count) => a.count() != b.count(),
            (Self::Rows(a, _), Self::Rows(b, _), Sure::Keys) => !a.has_same_keys(b),
            _ => self.compare(other) == Likeness::Differs,
        }
    }
}

impl Execution {
    fn is_same(&self, other: &Self) -> bool {
        self.outcome.compare(&other.outcome) == Likeness::Same
    }

    fn has_same_columns(&self, other: &Self) -> bool {
        matches!((&self.outcome, &other.outcome), (Outcome::Rows(_, a), Outcome::Rows(_, b)) if a == b)
    }

    fn against(&self, other: &Self, unsteady: &Unsteady) -> Finding {
        let is_untied = unsteady.tied.as_ref().is_some_and(|tied| !tied.contains(&self.statement));
        let sure = if is_untied { self.chance.untied } else { self.chance.sure };
        if unsteady.again.contains(&self.statement) {
            Finding::Unchecked(Doubt::Chance)
        } else if self.is_same(other) && !self.chance.varies {
            Finding::Same
        } else if self.outcome.surely_differs(&other.outcome, sure) {
            let [before, after] = [self, other].map(|side| side.outcome.to_string());
            Finding::Differs { statement: self.statement.clone(), before, after }
        } else {
            Finding::Unchecked(Doubt::Chance)
        }
    }
}

impl Transaction {
    /// A rewritten script may call its variables otherwise.
    fn drew_the_same(&self, other: &Self) -> bool {
        let (a, b) = (&self.draws, &other.draws);
        let has_all = |a: &BTreeMap<_, String>, b: &BTreeMap<_, _>| {
            a.values().all(|value| b.values().any(|other| other == value))
        };
        a.iter().all(|(name, value)| b.get(name).is_none_or(|other| other == value))
            && (has_all(a, b) || has_all(b, a))
    }

    /// Statements are paired by what they gave, then by their text, and then by their place or their
    /// columns. One that has no partner is extra work, and no other answer.
    fn against(&self, other: &Self, unsteady: &Unsteady) -> Finding {
        let [mut ours, mut theirs] = [self, other].map(|side| Vec::from_iter(&side.executions));
        let has_same_text = |a: &Execution, b: &Execution| a.statement == b.statement;
        let mut pairs =
            pair_off(&mut ours, &mut theirs, |a, b| has_same_text(a, b) && a.is_same(b));
        pairs.extend(pair_off(&mut ours, &mut theirs, Execution::is_same));
        pairs.extend(pair_off(&mut ours, &mut theirs, has_same_text));
        let is_level = ours.len() == theirs.len();
        let is_alone = |a: &Execution| {
            [self, other]
                .iter()
                .all(|side| side.executions.iter().filter(|b| a.has_same_columns(b)).count() == 1)
        };
        pairs.extend(pair_off(&mut ours, &mut theirs, |a, b| {
            is_level || a.has_same_columns(b) && is_alone(a)
        }));
        let unpaired =
            (ours.len() + theirs.len() > 0).then_some(Finding::Unchecked(Doubt::OtherStatements));
        let findings = pairs.into_iter().map(|(a, b)| match a.against(b, unsteady) {
            Finding::Differs { .. } if !self.drew_the_same(other) => {
                Finding::Unchecked(Doubt::OtherDraws)
            }
            finding => finding,
        });
        findings.chain(unpaired).max().unwrap_or(Finding::Same)
    }
}

fn pair_off<'a>(
    ours: &mut Vec<&'a Execution>,
    theirs: &mut Vec<&'a Execution>,
    fit: impl Fn(&Execution, &Execution) -> bool,
) -> Vec<(&'a Execution, &'a Execution)> {
    let mut pairs = Vec::new();
    ours.retain(|&a| {
        let at = theirs.iter().position(|b| fit(a, b));
        pairs.extend(at.map(|at| (a, theirs.remove(at))));
        at.is_none()
    });
    pairs
}

impl Transcript {
    pub fn executions(&self) -> impl Iterator<Item = &Execution> {
        self.transactions.iter().flat_map(|transaction| &transaction.executions)
    }

    /// The statements whose results a second run of the same transactions does not confirm.
    pub fn unconfirmed(&self, second: &Self) -> BTreeSet<String> {
        let mut statements = BTreeSet::new();
        for (number, transaction) in self.transactions.iter().enumerate() {
            for (at, first) in transaction.executions.iter().enumerate() {
                let second = second.transactions.get(number).and_then(|t| t.executions.get(at));
                if !second.is_some_and(|second| first.is_same(second)) {
                    statements.insert(first.statement.clone());
                }
            }
        }
        statements
    }

    /// `self` is the baseline's.
    pub fn against(&self, other: &Self, unsteady: &Unsteady) -> Finding {
        let pairs = self.transactions.iter().zip(&other.transactions);
        let compared = pairs.map(|(a, b)| a.against(b, unsteady)).max();
        let is_steady =
            unsteady.again.is_empty() && self.executions().all(|e| e.chance == Chance::NONE);
        let ending = match (&self.ending, &other.ending) {
            (None, Some(Ending::Refused { statement, sqlstate }))
                if is_steady && !self.transactions.iter().any(|t| !t.draws.is_empty()) =>
            {
                let (before, after) = ("no error".into(), format!("the error {sqlstate}"));
                Some(Finding::Differs { statement: statement.clone(), before, after })
            }
            (Some(Ending::Refused { .. } | Ending::Failed), _)
            | (_, Some(Ending::Refused { .. } | Ending::Failed)) => {
                Some(Finding::Unchecked(Doubt::Failed))
            }
            _ if compared.is_none() => Some(Finding::Unchecked(Doubt::TooSlow)),
            _ => self.executions().next().is_none().then_some(Finding::Unchecked(Doubt::NoRows)),
        };
        compared.max(ending).unwrap_or(Finding::Same)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instrument::rows::Order;

    /// One transaction, in which each `statement=value` returns one row, and `id` was drawn.
    fn transcript(id: u32, results: &str) -> Transcript {
        let execution = |result: &str| {
            let (statement, value) = result.split_once('=').unwrap();
            let mut rows = Rows::new(1, Order::Ignored);
            rows.add([(25, Some(value.as_bytes()))]);
            let outcome = Outcome::Rows(rows, vec![statement[..1].into()]);
            Execution { statement: statement.into(), outcome, chance: Chance::of(statement) }
        };
        let (executions, draws) =
            (results.split(' ').map(execution).collect(), [("id".into(), id.to_string())].into());
        Transcript { transactions: vec![Transaction { executions, draws }], ..Default::default() }
    }

    #[test]
    fn statements_are_paired_however_the_scripts_differ() {
        use Doubt::*;
        for (before, id, after, expected) in [
            ("a=1 b=2", 1, "y=2 x=1", Ok(true)),
            ("a=1 b=2", 1, "a=1 x=3", Ok(false)),
            ("a=1 b=2", 1, "a=2 b=2", Ok(false)),
            ("a=1", 1, "x=5 a2=2", Ok(false)),
            ("now=1 a=1", 1, "now=2 a=2", Ok(false)),
            ("now=1 a=1", 1, "now=2 a=1", Err(Chance)),
            ("a=1", 1, "a=1 a=7", Err(OtherStatements)),
            ("a=1", 1, "a1=2 a2=3", Err(OtherStatements)),
            ("a=1", 2, "a=2", Err(OtherDraws)),
        ] {
            let found =
                match transcript(1, before).against(&transcript(id, after), &Unsteady::default()) {
                    Finding::Unchecked(doubt) => Err(doubt),
                    finding => Ok(finding == Finding::Same),
                };
            assert_eq!(found, expected, "{before} against {after}");
        }
    }

    #[test]
    fn what_the_baseline_does_not_repeat_never_differs() {
        let base = transcript(1, "a=1 b=2");
        for second in [transcript(1, "a=1 b=3"), Transcript::default()] {
            let unsteady = Unsteady { again: base.unconfirmed(&second), tied: None };
            assert_eq!(
                base.against(&transcript(1, "a=1 b=4"), &unsteady),
                Finding::Unchecked(Doubt::Chance)
            );
        }
    }
}
