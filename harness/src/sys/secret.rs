//! Keeps passwords out of everything that is printed or stored. Redact a value before quoting it.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

pub const HIDDEN: &str = "***";
const NAME: &str =
    r"\b(?:(?:pg|ssl)?password|(?-i:[A-Z_]*(?:PASSWORD|PASSWD|SSHPASS|SECRET|TOKEN)[A-Z_]*))";

/// Each pattern, and what takes its place. Quotes stay, so that SQL still parses.
static PATTERNS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (r"(postgres(?:ql)?://[^:/@\s]*:)[^\s]*@".to_owned(), "${1}***@"),
        (r#"(\bsshpass\s+-p\s*)(?:'[^']*'|"[^"]*"|\S+)"#.to_owned(), "${1}***"),
        // In a connection string that is itself in an SQL string.
        (format!(r"({NAME}\s*=\s*)''[^']+''"), "${1}''***''"),
        (format!(r"({NAME}(?:\s*=\s*|\s+)E?)'(?:[^'\\]|\\.|'')+'"), "${1}'***'"),
        // Not a pgbench variable or a parameter, as in `password = :p`.
        (format!(r"({NAME}\s*=\s*)(?:\$\D|[^\s&':$])[^\s&']*"), "${1}***"),
    ]
    .map(|(pattern, with)| {
        (Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid"), with)
    })
});

pub fn redact(text: &str) -> String {
    let hide = |text: String, (pattern, with): &(Regex, &str)| {
        pattern.replace_all(&text, *with).into_owned()
    };
    if ["://", "SECRET", "TOKEN"].iter().any(|sign| text.contains(sign))
        || text.to_ascii_lowercase().contains("pass")
    {
        PATTERNS.iter().fold(text.to_owned(), hide)
    } else {
        text.to_owned()
    }
}

/// For a connection string or a word of a command, where a password may have any character.
pub fn redact_argument(text: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?i)({NAME}\s*=\s*)(?:'(?:[^'\\]|\\.)*'|(?:\\.|\S)+)"))
            .expect("the pattern is valid")
    });
    redact(&VALUE.replace_all(text, "${1}***"))
}

fn is_secret(name: &str) -> bool {
    redact(&format!("{name}=x")).ends_with(HIDDEN)
}

/// Redacts every string, and drops the zero bytes that PostgreSQL's jsonb cannot hold.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).replace('\0', ""),
        Value::Array(items) => {
            // The words of a command.
            if let Some(at) =
                items.windows(3).position(|words| words[0] == "sshpass" && words[1] == "-p")
            {
                items[at + 2] = HIDDEN.into();
            }
            items.iter_mut().for_each(redact_json)
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::String(text) if is_secret(name) => *text = HIDDEN.into(),
                    Value::String(text) if name == "dsn" => *text = redact_argument(text),
                    _ => redact_json(field),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_password_is_hidden() {
        for (given, shown) in [
            ("host=h password=s3cret user=u", "host=h password=*** user=u"),
            (r"password = 's3 \' cret' user=u", "password = '***' user=u"),
            ("postgresql://u:s3@cret@h/db", "postgresql://u:***@h/db"),
            ("postgres://h/db?password=s3cret&x=1", "postgres://h/db?password=***&x=1"),
            ("CREATE ROLE r PASSWORD 's3''cret' LOGIN", "CREATE ROLE r PASSWORD '***' LOGIN"),
            ("dblink('user=u password=s3cret')", "dblink('user=u password=***')"),
            (
                "SSHPASS=x API_TOKEN=y sshpass -p 'z z' ssh",
                "SSHPASS=*** API_TOKEN=*** sshpass -p *** ssh",
            ),
            ("PGPASSWORD=$ecret psql", "PGPASSWORD=*** psql"),
        ] {
            assert_eq!(redact(given), shown);
        }
        assert!(!redact("dblink('password=''s3 cret'' user=u')").contains("cret"));
    }

    #[test]
    fn in_a_connection_string_any_character_may_be_part_of_it() {
        for password in ["$3cret", ":abc", "ab&cd", r"a\ b", "it's"] {
            assert_eq!(
                redact_argument(&format!("password={password} user=u")),
                "password=*** user=u"
            );
        }
    }

    #[test]
    fn other_text_stays() {
        for text in [
            "SET password = :p",
            "password = $1",
            "postgresql://u@h:5432/db",
            "password authentication failed",
            "use_password=1",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_value_is_hidden_by_its_name_too() {
        let mut value = serde_json::json!({"variables": {"app.password": "s3cret", "n": "1"}});
        redact_json(&mut value);
        assert_eq!(value["variables"], serde_json::json!({"app.password": "***", "n": "1"}));
    }
}
