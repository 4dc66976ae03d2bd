//! A labelled paragraph under a report's tables.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;

use crate::table::one_line;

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

/// The notes of a wide report, by where they go. The first two parts are never folded away.
#[derive(Default)]
pub struct Parts {
    pub findings: Vec<Note>,
    pub limits: Vec<Note>,
    pub more: Vec<Note>,
    pub differences: Vec<Note>,
}

impl Parts {
    pub fn of(notes: impl IntoIterator<Item = Note>) -> Self {
        use Label::*;
        let (mut seen, mut parts) = (HashMap::new(), Self::default());
        for note in notes {
            let place = *seen.entry(note.label).and_modify(|count| *count += 1).or_insert(1);
            let part = match (note.label, place) {
                (Differs | Unknown | Server, _) => &mut parts.differences,
                (
                    Warning | Untested | Unsure | Rows | Omitted | Skipped | Needs | Next | Method,
                    _,
                ) => &mut parts.limits,
                (
                    Error | Retries | Commit | Clients | Plan | Overall | Step | History | Why
                    | Profile | Memory | Stack | Seen,
                    ..=3,
                ) => &mut parts.findings,
                _ => &mut parts.more,
            };
            part.push(Note { body: one_line(&note.body), ..note });
        }
        parts
    }
}

/// Groups in the order in which their keys first come.
pub fn grouped<K: Hash + Eq, V>(items: impl IntoIterator<Item = (K, V)>) -> IndexMap<K, Vec<V>> {
    let mut groups = IndexMap::<K, Vec<V>>::new();
    items.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
