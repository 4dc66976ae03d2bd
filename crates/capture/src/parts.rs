//! The statements of an entry, and which of them a replay sends together.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::limits::STATEMENTS;
use crate::sql::shape::{self, Shape};
use crate::sql::tokens::Sql;
use crate::sql::{danger, normal};
use crate::{Kind, Reason, Statement, Traits};

/// One statement of an entry.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub sql: Sql<'a>,
    pub key: u64,
    pub shape: Shape,
}

#[derive(Default)]
pub struct Shapes {
    known: HashMap<u64, Shape>,
    scratch: Vec<u8>,
}

impl Shapes {
    pub fn part<'a>(&mut self, sql: Sql<'a>) -> Part<'a> {
        let key = normal::key(sql, &mut self.scratch);
        let mut shape = self.known.get(&key).copied().unwrap_or_else(|| {
            if self.known.len() >= 2 * STATEMENTS {
                self.known.clear();
            }
            let shape = shape::of(sql);
            // There a word that decides the kind may have passed for a name or a value.
            if !sql.is(0, &["close", "set"]) && !matches!(shape.kind, Err(Reason::Password)) {
                self.known.insert(key, shape);
            }
            shape
        });
        if shape.has_code && shape.kind != Err(Reason::Password) {
            shape.kind = danger::of_code(sql.text()).map_or(shape.kind, Err);
        }
        Part { sql, key, shape }
    }
}

impl Part<'_> {
    pub fn bounds_transaction(&self) -> bool {
        matches!(self.shape.kind, Ok(Kind::Begin | Kind::Commit | Kind::Rollback))
            || shape::is_two_phase(self.sql)
    }

    /// Whether it can be sent apart from the statements beside it in its entry.
    pub fn stands_alone(&self) -> bool {
        match self.shape.kind {
            Ok(Kind::Setting) => !crate::sql::effect::is_local(self.sql),
            Ok(kind) => kind.is_control(),
            Err(reason) => reason == Reason::Housekeeping || self.bounds_transaction(),
        }
    }
}

/// Parts that are sent as one text, and so are one statement. There is at least one.
#[derive(Clone, Copy)]
pub struct Group<'a>(pub &'a [Part<'a>]);

impl<'a> Group<'a> {
    fn sent(self) -> impl Iterator<Item = &'a Part<'a>> {
        self.0.iter().filter(|part| part.shape.kind.is_ok())
    }

    pub fn kind(self) -> Result<Kind, Reason> {
        if let [part] = self.0 {
            return part.shape.kind;
        }
        let refusals = self.0.iter().filter_map(|part| part.shape.kind.err());
        if let Some(reason) = refusals.filter(|&reason| reason != Reason::Housekeeping).min() {
            return Err(reason);
        }
        if self.0.iter().any(Part::bounds_transaction) {
            return Err(Reason::SeveralTransactions);
        }
        let has = |kind: &Kind| self.0.iter().any(|part| part.shape.kind == Ok(*kind));
        let kinds = [Kind::Schema, Kind::Maintenance, Kind::Write, Kind::Read, Kind::Cursor];
        Ok(kinds.into_iter().find(has).unwrap_or(Kind::Setting))
    }

    pub fn key(self) -> u64 {
        self.sent().fold(0, |sum: u64, part| sum.wrapping_mul(0x100_0000_01b3) ^ part.key)
    }

    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            [part] => part.sql.text().into(),
            _ => Vec::from_iter(self.sent().map(|part| part.sql.text())).join("; ").into(),
        }
    }

    pub fn statement(self, kind: Kind) -> Statement {
        let any = |has: fn(Traits) -> bool| self.sent().any(|part| has(part.shape.traits));
        let traits = Traits {
            ordered: !any(|traits| !traits.ordered),
            arbitrary_rows: any(|traits| traits.arbitrary_rows),
            volatile: any(|traits| traits.volatile),
            catalog: any(|traits| traits.catalog),
            locks: any(|traits| traits.locks),
            lingers: any(|traits| traits.lingers),
            several: self.sent().count() > 1,
        };
        let text = normal::text(&Vec::from_iter(self.sent().map(|part| part.sql)));
        Statement { text, executions: 0, logged_ms: None, kind, traits }
    }
}

/// The groups of an entry, each with whether the entry is counted for it. Its work stays one group;
/// the BEGIN, SET or COMMIT before and after it are one each.
pub fn groups<'a>(parts: &'a [Part<'a>]) -> impl Iterator<Item = (Group<'a>, bool)> {
    let is_work = |part: &Part| !part.stands_alone();
    let first = parts.iter().position(is_work);
    let first =
        first.or_else(|| parts.iter().position(|part| part.shape.kind.is_ok())).unwrap_or(0);
    let end = parts.iter().rposition(is_work).unwrap_or(first) + 1;
    let alone = |parts: &'a [Part<'a>]| parts.chunks(1).map(|part| (Group(part), false));
    alone(&parts[..first]).chain([(Group(&parts[first..end]), true)]).chain(alone(&parts[end..]))
}
