//! The counts: of each database, and of each statement in it.

use std::collections::{BTreeMap, HashMap};

use crate::limits::{DATABASES, STATEMENT_BYTES, STATEMENTS};
use crate::{Kind, Reason, Statement};

/// The database of the sessions for which the log names none.
pub const UNNAMED: usize = 0;

#[derive(Default)]
pub struct Database {
    pub name: String,
    pub executions: u64,
    pub left_out: BTreeMap<Reason, u64>,
}

/// Which database is wanted, and whether values were cut, is only known at the end. Until then a
/// statement is counted apart for each case.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub statement: u64,
    pub database: usize,
    /// A value ends in three dots, as one does that the server has cut.
    pub seems_cut: bool,
}

pub struct Tally {
    pub with_parameters: u64,
    pub databases: Vec<Database>,
    pub slots: Vec<(Key, Statement)>,
    database_places: HashMap<String, usize>,
    slot_places: HashMap<Key, usize>,
    bytes: usize,
    /// The longest value that surely is whole, and the longest that ends in dots, without them.
    longest_whole: usize,
    longest_dotted: usize,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            with_parameters: 0,
            databases: vec![Database::default()],
            slots: Vec::new(),
            database_places: HashMap::from([(String::new(), UNNAMED)]),
            slot_places: HashMap::new(),
            bytes: 0,
            longest_whole: 0,
            longest_dotted: 0,
        }
    }

    pub fn database(&mut self, name: &str) -> Option<usize> {
        if !self.database_places.contains_key(name) && self.databases.len() <= DATABASES {
            self.database_places.insert(name.into(), self.databases.len());
            self.databases.push(Database { name: name.into(), ..Database::default() });
        }
        self.database_places.get(name).copied()
    }

    pub fn leave_out(&mut self, database: usize, reason: Reason, executions: u64) {
        if executions > 0 {
            *self.databases[database].left_out.entry(reason).or_default() += executions;
        }
    }

    /// `None` if there is no room for another statement. BEGIN and COMMIT have some room of their own.
    pub fn slot(&mut self, key: Key, kind: Kind, new: impl FnOnce() -> Statement) -> Option<usize> {
        if let Some(&slot) = self.slot_places.get(&key) {
            return Some(slot);
        }
        let is_full = if matches!(kind, Kind::Begin | Kind::Commit | Kind::Rollback) {
            self.slots.len() >= STATEMENTS + 1000
        } else {
            self.slots.len() >= STATEMENTS || self.bytes >= STATEMENT_BYTES
        };
        if is_full {
            return None;
        }
        let statement = new();
        self.bytes += statement.text.len();
        self.slot_places.insert(key, self.slots.len());
        self.slots.push((key, statement));
        Some(self.slots.len() - 1)
    }

    /// Takes note of a value as logged, and says whether it may have been cut. A server that cuts
    /// values logs none that is longer than what it leaves of those.
    pub fn seems_cut(&mut self, value: &str) -> bool {
        let kept = value.strip_suffix("...");
        let text = kept.unwrap_or(value);
        if kept.is_none() && text.len() <= self.longest_whole {
            return false;
        }
        let length = text.len() - text.matches("''").count();
        if kept.is_none() {
            self.longest_whole = self.longest_whole.max(length);
            return false;
        }
        // It cuts between characters, so up to three bytes early.
        let length = length + if text.is_ascii() { 0 } else { 3 };
        self.longest_dotted = self.longest_dotted.max(length);
        length + 3 >= self.longest_whole
    }

    pub fn were_values_cut(&self) -> bool {
        self.longest_dotted >= self.longest_whole
    }
}
