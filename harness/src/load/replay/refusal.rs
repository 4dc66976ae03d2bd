//! A server's error. Its words may quote a value, so only [`Refusal::in_safe_words`] may be shown.

use libpq::PQResult;
use libpq::result::ErrorField;

pub const READ_ONLY: &str = "25006";
pub const CANCELLED: &str = "57014";
pub const UNIQUE_VIOLATION: &str = "23505";
pub const FOREIGN_KEY_VIOLATION: &str = "23503";

/// By how a SQLSTATE begins, the more exact first.
const CONDITIONS: [(&str, &str); 37] = [
    ("08", "the connection was lost"),
    ("0A", "feature not supported"),
    ("21", "a subquery gave more than one row"),
    ("22001", "a value is too long"),
    ("22003", "a number is out of range"),
    ("22007", "invalid date or time format"),
    ("22008", "a date or time is out of range"),
    ("22012", "division by zero"),
    ("22P02", "invalid input for a type"),
    ("22", "invalid data"),
    ("23502", "a not-null constraint is violated"),
    (FOREIGN_KEY_VIOLATION, "a foreign key is violated"),
    (UNIQUE_VIOLATION, "a unique constraint is violated"),
    ("23514", "a check constraint is violated"),
    ("23", "a constraint is violated"),
    (READ_ONLY, "it writes, in a read-only transaction"),
    ("25", "invalid transaction state"),
    ("3F", "a schema does not exist"),
    ("40P01", "deadlock"),
    ("40", "serialization failure"),
    ("42501", "permission denied"),
    ("42601", "syntax error"),
    ("42703", "a column does not exist"),
    ("42704", "an object does not exist"),
    ("42725", "a function or operator is ambiguous"),
    ("42804", "types do not match"),
    ("42883", "a function or operator does not exist"),
    ("42P01", "a table does not exist"),
    ("42P07", "a table or index exists already"),
    ("42P18", "a parameter's type is unknown"),
    ("42", "the statement is not valid here"),
    ("53", "the server lacks resources"),
    ("54", "a limit of the server's is exceeded"),
    ("55P03", "a lock is not available"),
    (CANCELLED, "it was cancelled, as by a timeout"),
    ("P0", "a function raised an error"),
    ("XX", "internal error"),
];

#[derive(Clone, Default)]
pub struct Refusal {
    pub sqlstate: String,
    pub message: String,
    pub detail: String,
    pub context: String,
    /// In characters of the statement, from 1.
    pub position: Option<usize>,
    pub schema: String,
    pub table: String,
}

impl Refusal {
    pub fn lost() -> Self {
        Self { sqlstate: "08006".into(), ..Self::default() }
    }

    pub fn of(result: &PQResult) -> Self {
        let field = |field| result.error_field(field).ok().flatten().unwrap_or_default().to_owned();
        match field(ErrorField::Sqlstate) {
            sqlstate if sqlstate.is_empty() => Self::lost(),
            sqlstate => Self {
                sqlstate,
                message: field(ErrorField::MessagePrimary),
                detail: field(ErrorField::MessageDetail),
                context: field(ErrorField::Context),
                position: field(ErrorField::StatementPosition).parse().ok(),
                schema: field(ErrorField::SchemaName),
                table: field(ErrorField::TableName),
            },
        }
    }

    /// Whether its SQLSTATE begins with one of these.
    pub fn is(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.sqlstate.starts_with(start))
    }

    /// Whether another client's work can be its cause.
    pub fn is_conflict(&self) -> bool {
        self.is(&["40", "55P03"])
    }

    /// The server's words if they are about the statement's own names, and else ours. `statement` is
    /// its text without values.
    pub fn in_safe_words(&self, statement: &str) -> String {
        let statement = statement.to_lowercase().replace('"', "");
        let parts = Vec::from_iter(self.message.split('"'));
        let mut quoted = parts.iter().skip(1).step_by(2);
        // A value that is cast to a name can be in any of these, after a colon or with quotes of its
        // own. A function may raise any error with any text, and a translation has other quotes.
        let is_safe = self.is(&["42", "0A", "3F"])
            && self.context.is_empty()
            && (self.is(&["42883"]) || !self.message.contains(':'))
            && [1, 3].contains(&parts.len())
            && self.message.chars().all(|c| c.is_ascii() && !c.is_control() && c != '\'')
            && (1..200).contains(&self.message.len())
            && quoted.all(|name| statement.contains(&name.to_lowercase()));
        match CONDITIONS.iter().find(|(start, _)| self.is(&[start])) {
            _ if is_safe => self.message.clone(),
            Some((_, words)) => (*words).into(),
            None => "an error".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(sqlstate: &str, message: &str, context: &str) -> String {
        let [sqlstate, message, context] = [sqlstate, message, context].map(str::to_owned);
        Refusal { sqlstate, message, context, ..Refusal::default() }
            .in_safe_words("SELECT \"T\".price, f($1) FROM \"T\"")
    }

    #[test]
    fn only_names_from_the_statement_are_passed_on() {
        for said in ["column \"price\" does not exist", "function f(integer) does not exist"] {
            assert_eq!(words("42703", said, ""), said);
        }
        for (sqlstate, said, context) in [
            ("22P02", "invalid input syntax for type integer: \"s3cret\"", ""),
            ("42P01", "relation \"s3cret\" does not exist", ""),
            ("42601", "syntax error at or near \"'f\"s3cret\"f'\"", ""),
            ("42P01", "Relation \u{bb}s3cret\u{ab} existiert nicht", ""),
            ("42501", "no access for s3cret", "PL/pgSQL function f(text) line 3 at RAISE"),
            ("42601", "improper relation name (too many dotted names): a.b.c.s3cret", ""),
            ("42P01", "relation \"t\"s3cret\"f\" does not exist", ""),
            ("ZZ123", "s3cret", ""),
        ] {
            let shown = words(sqlstate, said, context);
            assert!(!shown.is_empty() && !shown.contains("s3cret"), "{shown}");
        }
    }
}
