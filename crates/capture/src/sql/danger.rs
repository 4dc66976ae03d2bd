//! The statements that must never be replayed or kept: those with a password, and those that act
//! outside the database. What a function of the user's does cannot be seen from here.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::tokens::{Class, Sql};
use crate::Reason;

/// How the names of such functions start.
#[rustfmt::skip]
const OUTSIDE_FUNCTIONS: &[&str] = &[
    "dblink", "postgres_fdw_", "lo_export", "lo_import", "pg_terminate_backend", "pg_cancel_backend",
    "pg_reload_conf", "pg_rotate_logfile", "pg_log_", "pg_read_", "pg_ls_", "pg_stat_file",
    "pg_file_", "pg_logdir_ls", "pg_promote", "pg_switch_", "pg_backup_", "pg_start_backup",
    "pg_stop_backup", "pg_create_", "pg_copy_", "pg_drop_replication_slot", "pg_logical_",
    "pg_replication_", "pg_sync_replication_slots", "pg_wal_replay_", "pg_stat_reset",
    "pg_stat_statements_reset", "pg_background_", "http_get", "http_post", "http_put", "http_patch",
    "http_delete", "http_head",
];
const OUTSIDE_SCHEMAS: &[&str] = &["cron", "aws_s3", "aws_lambda", "pglogical", "azure_storage"];
/// What CREATE, ALTER and DROP act on that is not within one database.
#[rustfmt::skip]
const OUTSIDE_OBJECTS: &[&str] = &[
    "system", "role", "user", "group", "database", "tablespace", "subscription", "publication",
    "server", "foreign", "owned",
];
const UNTRUSTED_LANGUAGES: &[&str] =
    &["c", "internal", "plpython3u", "plpythonu", "plperlu", "pltclu", "plsh", "plr"];
/// They take a password or a key in clear.
const SECRET_FUNCTIONS: &[&str] =
    &["crypt", "encrypt", "decrypt", "encrypt_iv", "decrypt_iv", "pgp_pub_decrypt"];

fn is_outside_function(name: &str) -> bool {
    name == "http" || OUTSIDE_FUNCTIONS.iter().any(|start| name.starts_with(start))
}

fn is_secret_function(name: &str) -> bool {
    SECRET_FUNCTIONS.contains(&name) || name.starts_with("pgp_sym_")
}

/// Of a setting, in lower case.
pub fn is_secret_name(name: &str) -> bool {
    (name.contains("passw") || name.contains("secret")) && name != "password_encryption"
}

/// By its words, so the answer holds for every execution of the statement.
pub fn of_words(sql: Sql) -> Option<Reason> {
    let is_ddl = sql.is(0, &["create", "alter", "drop"]);
    let is_secret_setting = || {
        let names =
            (1..sql.len().min(6)).take_while(|&at| !sql.is_sign(at, b'=') && !sql.is(at, &["to"]));
        names.map(|at| sql.name(at)).any(|name| is_secret_name(&name))
    };
    let mut is_outside = (is_ddl && sql.is(1, OUTSIDE_OBJECTS))
        || sql.is(0, &["load", "checkpoint", "import", "reassign"])
        || (sql.is(0, &["grant", "revoke"]) && is_of_cluster(sql))
        || (sql.is(0, &["commit", "rollback"]) && sql.is(1, &["prepared"]))
        || (sql.is(0, &["copy"]) && !sql.is(copy_place(sql), &["stdin", "stdout"]));
    let mut is_secret = sql.is(0, &["set"]) && is_secret_setting();
    for at in 0..sql.len() {
        if sql.is_sign(at + 1, b'(') {
            let name = sql.name(at);
            is_secret |= is_secret_function(&name);
            // Otherwise it is a table, with its columns.
            is_outside |= is_outside_function(&name)
                && !sql.is(at.wrapping_sub(1), &["into", "table", "references"]);
            is_outside |= sql.is_sign(at.wrapping_sub(1), b'.')
                && OUTSIDE_SCHEMAS.contains(&sql.name(at.wrapping_sub(2)).as_str());
        }
        is_secret |= sql.is(at, &["password"]) && sql.class(at + 1) == Some(Class::Text);
    }
    is_secret.then_some(Reason::Password).or(is_outside.then_some(Reason::Outside))
}

/// A role's membership, or a right on something that all databases share.
fn is_of_cluster(sql: Sql) -> bool {
    sql.find(&["on"]).is_none_or(|on| sql.is(on + 1, &["database", "tablespace", "parameter"]))
}

/// The place of what a COPY reads from or writes to.
pub fn copy_place(sql: Sql) -> usize {
    let mut depth = 0;
    let is_direction = |&at: &usize| {
        depth += sql.nesting(at);
        depth == 0 && sql.is(at, &["from", "to"])
    };
    (0..sql.len()).find(is_direction).map_or(sql.len(), |at| at + 1)
}

/// Whether its strings may be code, which `of_code` must then read in each execution.
pub fn has_code(sql: Sql) -> bool {
    sql.is(0, &["do"])
        || (sql.is(0, &["create"]) && sql.slice(1, 4).find(&["function", "procedure"]).is_some())
        || sql.find(&["query_to_xml", "query_to_xml_and_xmlschema", "ts_stat"]).is_some()
}

/// Code builds SQL from strings within strings, so every word counts, wherever it stands.
pub fn of_code(text: &str) -> Option<Reason> {
    let text = text.to_ascii_lowercase();
    let (mut is_outside, mut is_copy, mut last) = (false, false, "");
    for piece in text.split_inclusive(|c: char| !(c.is_alphanumeric() || c == '_')) {
        let word = piece.trim_end_matches(|c: char| !(c.is_alphanumeric() || c == '_'));
        let rest = &text[piece.as_ptr() as usize - text.as_ptr() as usize + word.len()..];
        if word.is_empty() {
            continue;
        }
        let next = rest.trim_start();
        if (word == "password" && (next.starts_with(['\'', '%', '$']) || next.starts_with("e'")))
            || (is_secret_function(word) && next.starts_with('('))
        {
            return Some(Reason::Password);
        }
        // Code has no standard input or output, so its COPY has a file or a program.
        is_outside |= (is_copy && matches!(word, "to" | "from"))
            || is_outside_function(word)
            || (OUTSIDE_SCHEMAS.contains(&word) && next.starts_with('.'))
            || (matches!(last, "create" | "alter" | "drop") && OUTSIDE_OBJECTS.contains(&word))
            || (last == "language" && UNTRUSTED_LANGUAGES.contains(&word))
            || (word == "load" && next.starts_with('\''));
        is_copy |= word == "copy";
        last = word;
    }
    is_outside.then_some(Reason::Outside)
}

/// Whether there is a connection string or a URL with a password anywhere in it, comments included.
pub fn has_credentials(text: &str) -> bool {
    static FINDERS: LazyLock<[Finder; 3]> =
        LazyLock::new(|| ["://", "assword", "ASSWORD"].map(Finder::new));
    let [scheme, words @ ..] = &*FINDERS;
    let bytes = text.as_bytes();
    let in_url = scheme.find_iter(bytes).any(|at| {
        let mut authority = bytes[at + 3..].iter().take_while(|b| !b"/ '\"?".contains(b));
        authority.any(|&byte| byte == b':') && authority.any(|&byte| byte == b'@')
    });
    let mut places = words.iter().flat_map(|word| word.find_iter(bytes));
    let is_given = |at: usize| matches!(bytes[at + 7..], [b'=', next, ..] if next != b'$');
    in_url
        || (places.any(is_given)
            && [
                "host=",
                "dbname=",
                "PGPASSWORD=",
                "postgres://",
                "postgresql://",
                "Host=",
                "Server=",
            ]
            .iter()
            .any(|sign| text.contains(sign)))
}
