//! A labelled paragraph under a report's tables.

use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;

/// Each is printed as it is named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Label {
    Error,
    Commit,
    Clients,
    Seen,
    Overall,
    Step,
    History,
    Why,
    Split,
    Profile,
    Plan,
    Memory,
    Stack,
    Skipped,
    Detail,
    Rows,
    Omitted,
    Untested,
    Unsure,
    Needs,
    Next,
    Method,
    Load,
    Retries,
    Writes,
    Sizes,
    Server,
    Differs,
    Unknown,
    Warning,
}

#[derive(Serialize)]
pub struct Note {
    pub label: Label,
    pub body: String,
    /// Lines under it that are not wrapped, such as a plan's.
    pub block: Vec<String>,
}

impl Note {
    pub fn new(label: Label, body: String) -> Self {
        Self { label, body, block: Vec::new() }
    }
}

/// Groups in the order in which their keys first come.
pub fn grouped<K: Hash + Eq, V>(items: impl IntoIterator<Item = (K, V)>) -> IndexMap<K, Vec<V>> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    items.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
