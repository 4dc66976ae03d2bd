//! A session's SQL PREPAREs, with which an EXECUTE becomes a statement that can run on its own.

use std::collections::HashMap;

use crate::entry::Entry;
use crate::limits::{ENTRY_BYTES, ENTRY_PARTS};
use crate::sql::effect;
use crate::sql::tokens::{self, Sql};

#[derive(Default)]
pub struct Prepared {
    /// Each PREPARE, by its name.
    texts: HashMap<String, String>,
    pub bytes: usize,
}

impl Prepared {
    /// Follows a PREPARE, a DEALLOCATE or a DISCARD ALL.
    pub fn follow(&mut self, sql: Sql) {
        let bytes = |name: &str, text: &str| 128 + name.len() + text.len();
        if sql.is(0, &["discard", "deallocate"]) && sql.is(sql.len() - 1, &["all"]) {
            *self = Self::default();
        } else if sql.is(0, &["prepare", "deallocate"]) {
            let prepares = sql.is(0, &["prepare"]);
            let name = sql.name(if prepares { 1 } else { sql.len() - 1 });
            if let Some(old) = self.texts.remove(&name) {
                self.bytes -= bytes(&name, &old);
            }
            if prepares {
                self.bytes += bytes(&name, sql.text());
                self.texts.insert(name, sql.text().into());
            }
        }
    }

    /// The entry with what cannot run on its own made into plain SQL, if there is any such.
    pub fn rewrite(&self, sql: Sql, entry: &Entry) -> Option<String> {
        sql.find(&["execute"])?;
        let (mut text, mut is_changed) = (String::new(), false);
        let mut prepared_here = HashMap::new();
        for part in sql.split(b';').take(ENTRY_PARTS + 1) {
            let plain = if part.is(0, &["execute"]) {
                match prepared_here.get(&part.name(1)) {
                    Some(definition) => effect::executed(part, *definition),
                    None => self.executed(part, entry),
                }
            } else {
                if part.is(0, &["prepare"]) {
                    prepared_here.insert(part.name(1), part);
                }
                None
            };
            is_changed |= plain.is_some();
            text += if text.is_empty() { "" } else { "; " };
            text += plain.as_deref().unwrap_or(part.text());
            if text.len() > ENTRY_BYTES {
                return None;
            }
        }
        is_changed.then_some(text)
    }

    fn executed(&self, call: Sql, entry: &Entry) -> Option<String> {
        let name = call.name(1);
        let logged = (!entry.has_values && !entry.detail.is_empty()).then_some(&entry.detail);
        self.texts.get(&name).into_iter().chain(logged).find_map(|source| {
            let mut tokens = Vec::new();
            tokens::cut(source, &mut tokens).then_some(())?;
            let all = Sql { source, tokens: &tokens };
            let mut parts = all.split(b';');
            let definition = match all.find(&["prepare"]) {
                Some(_) => parts.find(|part| part.is(0, &["prepare"]) && part.name(1) == name),
                None => parts.next(),
            };
            effect::executed(call, definition?)
        })
    }
}
