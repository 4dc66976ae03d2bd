//! Keeps passwords out of everything that is printed or stored.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

/// Each pattern's first group stays, and the rest of its match is hidden.
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        // postgresql://user:password@host
        r"(?i)(postgres(?:ql)?://[^:/@\s]*:)[^@\s]+(@)",
        // password=... in a connection string; not a pgbench variable, as in `password = :p`
        r"(?i)(password\s*=\s*)(?:''[^']+''|'(?:[^'\\]|\\.|'')*'|[^\s&':][^\s&']*)()",
        // ALTER ROLE ... PASSWORD '...'
        r"(?i)(password\s+)E?'(?:[^']|'')*'()",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

pub fn redact(text: &str) -> String {
    PATTERNS
        .iter()
        .fold(text.to_owned(), |text, p| p.replace_all(&text, "${1}***${2}").into_owned())
}

/// Redacts every string, and drops the zero bytes that PostgreSQL's jsonb cannot hold.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).replace('\0', ""),
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(fields) => fields.values_mut().for_each(redact_json),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn every_way_to_write_a_password_is_hidden() {
        for (given, shown) in [
            ("host=h password=s3cret user=u", "host=h password=*** user=u"),
            (r"password = 's3 \' cret' user=u", "password = *** user=u"),
            ("postgresql://u:s3cret@h/db", "postgresql://u:***@h/db"),
            ("postgres://h/db?password=s3cret&x=1", "postgres://h/db?password=***&x=1"),
            ("CREATE ROLE r PASSWORD 's3''cret' LOGIN", "CREATE ROLE r PASSWORD *** LOGIN"),
            ("dblink('user=u password=s3cret')", "dblink('user=u password=***')"),
            ("dblink('password=''s3 cret'' user=u')", "dblink('password=*** user=u')"),
        ] {
            assert_eq!(redact(given), shown);
        }
    }

    #[test]
    fn other_text_stays() {
        for text in [
            "UPDATE t SET password = :p",
            "postgresql://u@h:5432/db",
            "password authentication failed",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
