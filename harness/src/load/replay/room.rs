//! Room for an INSERT whose row is there already, because the dump was taken after the log.
//!
//! The row is deleted before the INSERT, and both are undone after it. So the INSERT does all its
//! work, and what follows in the log still finds the row under the id that it had.

use super::refusal::{FOREIGN_KEY_VIOLATION, Refusal};
use crate::pg::connection::{identifier, literal};

/// One INSERT may bring this many rows that collide.
const MOST_ROWS: usize = 200;

#[derive(Clone, Default)]
pub struct Room {
    deletes: Vec<String>,
    /// Other rows refer to one of these, so foreign keys must look away.
    is_referenced: bool,
}

/// From `Key (a, lower(b))=(1, x) already exists.`, whose brackets are the same in every language.
fn condition(detail: &str) -> Option<String> {
    let (columns, values) =
        detail.get(detail.find('(')? + 1..detail.rfind(')')?)?.split_once(")=(")?;
    let mut depth = 0;
    let commas = columns.chars().filter(|&c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let parts = Vec::from_iter(values.split(", ").map(literal));
    Some(match commas.count() + 1 {
        1 => format!("{columns} = {}", literal(values)),
        count if count == parts.len() => format!("({columns}) = ({})", parts.join(", ")),
        _ => format!("concat_ws(', ', {columns}) = {}", literal(values)),
    })
}

impl Room {
    pub fn is_needed(&self) -> bool {
        !self.deletes.is_empty()
    }

    /// Takes in the row that a unique violation names. False if that cannot help.
    pub fn widen(&mut self, collision: &Refusal) -> bool {
        let Some(condition) = condition(&collision.detail) else { return false };
        let [schema, table] = [&collision.schema, &collision.table].map(|name| identifier(name));
        let delete = format!("DELETE FROM {schema}.{table} WHERE {condition}");
        let is_new = self.deletes.len() < MOST_ROWS && !self.deletes.contains(&delete);
        self.deletes.extend(is_new.then_some(delete));
        is_new
    }

    /// Takes in why the rows could not be deleted. False if that cannot help.
    pub fn overlook_references(&mut self, refusal: &Refusal) -> bool {
        refusal.is(&[FOREIGN_KEY_VIOLATION, "23001"])
            && !std::mem::replace(&mut self.is_referenced, true)
    }

    /// To be sent in a transaction, before the INSERT.
    pub fn make(&self) -> String {
        let deletes = self.deletes.join("; ");
        // Only where it must be, since that setting makes the session plan everything again.
        let deletes = match self.is_referenced {
            true => format!(
                "SET LOCAL session_replication_role = replica; {deletes}; SET LOCAL session_replication_role TO DEFAULT"
            ),
            false => deletes,
        };
        format!("SAVEPOINT benchprobe_room; {deletes}")
    }

    pub const UNDO: &str = "ROLLBACK TO benchprobe_room; RELEASE benchprobe_room";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_is_found_from_the_detail_and_its_values_stay_text() {
        for (detail, expected) in [
            ("Key (name)=(it's (a), b\\) already exists.", r"name = E'it''s (a), b\\'"),
            ("Key (a, \"B\")=(1, x) already exists.", "(a, \"B\") = (E'1', E'x')"),
            ("Key (coalesce(a, 0))=(1) already exists.", "coalesce(a, 0) = E'1'"),
            ("Key (a, b)=(1, x, y) already exists.", "concat_ws(', ', a, b) = E'1, x, y'"),
            ("Schl\u{fc}ssel \u{bb}(id)=(7)\u{ab} existiert bereits.", "id = E'7'"),
        ] {
            assert_eq!(condition(detail).unwrap(), expected);
        }
        assert_eq!([condition(""), condition(") (")], [None, None]);
    }

    #[test]
    fn a_row_that_collides_again_was_not_found() {
        let (mut room, detail) = (Room::default(), "Key (id)=(7) already exists.".into());
        let collision = Refusal { detail, ..Refusal::default() };
        assert_eq!([room.widen(&collision), room.widen(&collision)], [true, false]);
    }
}
