//! What a server's refusal of a dump's statement means, and how to tell it without a value of the dump's.

use crate::pg::connection::loading::Refusal;
use crate::spec::statements::Statement;
use crate::sys::error::bad_input;

const INVALID_PARAMETER: &str = "22023";
const UNDEFINED_OBJECT: &str = "42704";
/// A schema, a table, a column, a function or another object is not there.
const UNDEFINED: [&str; 5] = ["3F000", "42P01", "42703", "42883", UNDEFINED_OBJECT];
/// The classes whose messages name only objects, when a statement is a definition;
const SAFE_FOR_DEFINITIONS: [&str; 9] = ["0A", "23", "2B", "3F", "42", "53", "54", "55", "58"];
/// and when it has rows.
const SAFE_FOR_ROWS: [&str; 3] = ["23", "53", "54"];
const OWN_WORDS: [(&str, &str); 6] = [
    (INVALID_PARAMETER, "this release does not know one of its parameters, or that one's value"),
    ("22021", "a value is not valid in the dump's encoding"),
    ("22P05", "a value has a character that the database's encoding lacks"),
    ("22P04", "a row has the wrong number of columns"),
    ("22", "a value does not fit its type"),
    ("08", "it connects to another server, which a copy may not"),
];

/// What the original had, and a stand-in can be made for.
pub enum Missing {
    Role(String),
    Collation(String),
}

/// The server's words are the only place where it is named. The cluster's messages are in English.
pub fn missing(refusal: &Refusal) -> Option<Missing> {
    let message = Some(&refusal.message).filter(|_| refusal.sqlstate == UNDEFINED_OBJECT)?;
    let role = message.strip_prefix("role \"").and_then(|it| it.strip_suffix("\" does not exist"));
    let collation = message.strip_prefix("collation \"pg_catalog.");
    let collation = collation.and_then(|it| Some(it.split_once("\" for encoding")?.0));
    role.map(|name| Missing::Role(name.into()))
        .or(collation.map(|it| Missing::Collation(it.into())))
}

pub fn is_undefined(refusal: &Refusal) -> bool {
    UNDEFINED.contains(&refusal.sqlstate.as_str())
}

/// Whether a connection to another server failed.
pub fn is_sealed_off(refusal: &Refusal) -> bool {
    ["08", "HV"].iter().any(|class| refusal.sqlstate.starts_with(class))
}

/// The option of a column that this release does not know.
pub fn unknown_option(statement: &Statement, refusal: &Refusal) -> Option<String> {
    let is_it = refusal.sqlstate == INVALID_PARAMETER && statement.find("alter column").is_some();
    statement.find("set (").filter(|_| is_it).map(|at| statement.value(at + 2))
}

/// Whether nothing that a measurement depends on is lost by it.
pub fn is_harmless(statement: &Statement, refusal: &Refusal) -> bool {
    let is = |words| statement.starts(words);
    let drops = is("drop") || is("alter") && statement.find("drop").is_some();
    is("comment|grant|revoke|security")
        || is("alter default privileges")
        || is("alter") && statement.has_at(statement.len().saturating_sub(3), "owner to")
        // A setting of a newer release.
        || is("set") && refusal.sqlstate == UNDEFINED_OBJECT
        // A dump made with --clean.
        || (drops || is("select pg_catalog . lo_unlink")) && is_undefined(refusal)
        || is("create schema") && refusal.sqlstate == "42P06"
}

/// Its words up to the first bracket or constant, such as `COPY public.item`.
pub fn title(statement: &Statement) -> String {
    let is_name = |token: &&[u8]| {
        matches!(token, [b'"' | b'.' | b'_' | b'A'..=b'Z' | b'a'..=b'z' | 0x80.., ..])
            && !token.contains(&b'\'')
    };
    let words = (0..statement.len().min(12)).map(|at| statement.token(at)).take_while(is_name);
    Vec::from_iter(words.map(String::from_utf8_lossy)).join(" ").replace(" . ", ".")
}

/// `place` is where the statement stands, and `version` the server's.
pub fn error(
    statement: &Statement,
    refusal: &Refusal,
    place: &str,
    version: &str,
) -> anyhow::Error {
    let Refusal { sqlstate, message } = refusal;
    if statement.starts("create extension") && ["0A000", "58P01"].contains(&sqlstate.as_str()) {
        let name = statement.value(if statement.has_at(2, "if not exists") { 5 } else { 2 });
        return bad_input!(
            "it needs the extension {name}, which PostgreSQL {version} cannot load ({message}); install it for that build, or leave it out of the dump"
        );
    }
    let has_rows = statement.starts("copy|insert|select|update");
    let classes = if has_rows { &SAFE_FOR_ROWS[..] } else { &SAFE_FOR_DEFINITIONS };
    let names_its_table = statement.starts("copy|insert") && is_undefined(refusal) && {
        let name = message.split('"').nth(1).unwrap_or("\0");
        title(statement).replace('"', "").contains(name)
    };
    // A syntax error quotes what it stopped at, which may be a string.
    let is_safe =
        classes.iter().any(|class| sqlstate.starts_with(class)) && !message.contains('\'');
    let own = OWN_WORDS.iter().find(|(start, _)| sqlstate.starts_with(start));
    let cause = match own {
        _ if is_safe || names_its_table => message,
        Some((_, words)) => *words,
        None => "the server's message is withheld, since it may quote a value",
    };
    let remedy = match names_its_table {
        true => "make the dump with its schema, not with --data-only",
        false => "a copy without it would mislead, so mend the dump or leave that object out of it",
    };
    bad_input!(
        "PostgreSQL {version} refuses {}{place}: {cause} (SQLSTATE {sqlstate}); {remedy}",
        title(statement)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(sqlstate: &str, message: &str) -> Refusal {
        Refusal { sqlstate: sqlstate.into(), message: message.into() }
    }

    #[test]
    fn an_error_names_the_object_and_never_a_value() {
        for (sql, sqlstate, message) in [
            ("COPY public.t (a) FROM stdin", "22P02", "invalid input syntax: \"secret\""),
            ("COPY public.t (a) FROM stdin", "42P01", "relation \"secret\" does not exist"),
            ("INSERT INTO public.t VALUES ('secret')", "P0001", "bad secret"),
            ("INSERT INTO public.t VALUES E'secret'", "42601", "at or near \"E'secret'\""),
            ("CREATE INDEX i ON public.t ((a::int))", "22P02", "invalid input: \"secret\""),
            ("ALTER TABLE public.t OPTIONS 'secret'", "42601", "at or near \"'secret'\""),
        ] {
            let said =
                error(&Statement::of(sql), &refusal(sqlstate, message), "", "15").to_string();
            assert!(said.contains(" public.t") && !said.contains("secret"), "{said}");
        }
    }

    #[test]
    fn only_what_loses_nothing_is_harmless() {
        for (sql, sqlstate, expected) in [
            ("SET transaction_timeout = 0", "42704", true),
            ("GRANT MAINTAIN ON t TO r", "42601", true),
            ("ALTER TABLE ONLY t DROP CONSTRAINT c", "42P01", true),
            ("SET default_table_access_method = columnar", "22023", false),
            ("ALTER TABLE ONLY t ADD CONSTRAINT c UNIQUE (a)", "42P01", false),
            ("CREATE INDEX i ON t USING other (a)", "42704", false),
            ("COPY t FROM stdin", "42P01", false),
        ] {
            assert_eq!(is_harmless(&Statement::of(sql), &refusal(sqlstate, "")), expected, "{sql}");
        }
    }
}
