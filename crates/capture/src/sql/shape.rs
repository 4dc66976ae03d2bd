//! What a statement is, by its words alone. It is worked out once for all its executions.

use super::danger;
use super::tokens::{Class, Sql};
use crate::{Kind, Reason, Traits};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Its kind, or why it is left out.
    pub kind: Result<Kind, Reason>,
    pub traits: Traits,
    pub has_code: bool,
}

const CHANGES: &[&str] = &["insert", "update", "delete", "merge"];
/// Functions that write, even in a SELECT.
#[rustfmt::skip]
const WRITING: &[&str] = &[
    "nextval", "setval", "pg_notify", "lo_create", "lo_creat", "lo_unlink", "lo_put",
    "lo_from_bytea", "lowrite", "lo_truncate",
];
#[rustfmt::skip]
const VOLATILE_FUNCTIONS: &[&str] = &[
    "now", "clock_timestamp", "statement_timestamp", "transaction_timestamp", "timeofday", "age",
    "random", "random_normal", "setseed", "array_shuffle", "array_sample", "nextval", "currval",
    "lastval", "setval", "uuidv4", "uuidv7", "gen_salt", "version", "current_database",
    "current_query", "current_setting",
];
const VOLATILE_STARTS: &[&str] = &[
    "gen_random_",
    "uuid_generate_v1",
    "uuid_generate_v4",
    "txid_",
    "inet_server_",
    "inet_client_",
];
#[rustfmt::skip]
const VOLATILE_WORDS: &[&str] = &[
    "current_timestamp", "current_date", "current_time", "localtime", "localtimestamp",
    "current_user", "session_user", "current_role", "current_catalog", "tablesample", "ctid",
    "xmin", "xmax", "tableoid",
];
/// Their result depends on the order of their input.
#[rustfmt::skip]
const GATHERING: &[&str] = &[
    "string_agg", "array_agg", "json_agg", "jsonb_agg", "json_object_agg", "json_arrayagg",
    "xmlagg", "any_value",
];
const NUMBERING: &[&str] =
    &["row_number", "lag", "lead", "first_value", "last_value", "nth_value", "ntile"];

pub fn of(sql: Sql) -> Shape {
    let traits = traits(sql);
    let kind = danger::of_words(sql).map_or_else(|| kind(sql), Err);
    Shape { kind, traits, has_code: danger::has_code(sql) }
}

fn kind(sql: Sql) -> Result<Kind, Reason> {
    let first = (0..sql.len()).find(|&at| !sql.is_sign(at, b'(')).unwrap_or(0);
    if sql.class(first) != Some(Class::Word) {
        return Err(Reason::Unreadable);
    }
    let uses_prepared = || {
        let execute = sql.find(&["execute"]);
        execute.is_some_and(|at| sql.is(0, &["explain"]) || sql.is(at - 1, &["as"]))
    };
    Ok(match sql.name(first).as_str() {
        "explain" | "create" if uses_prepared() => return Err(Reason::Undefined),
        "select" if is_set_config(sql) => Kind::Setting,
        "copy" if sql.is(danger::copy_place(sql) - 1, &["from"]) => return Err(Reason::CopyData),
        "select" | "with" | "values" | "table" | "show" | "explain" | "declare" | "copy" => {
            query(sql)
        }
        "insert" | "update" | "delete" | "merge" | "truncate" | "call" | "do" | "lock"
        | "notify" => Kind::Write,
        "create" | "alter" | "drop" | "grant" | "revoke" | "comment" | "security" => Kind::Schema,
        "vacuum" | "analyze" | "analyse" | "reindex" | "cluster" | "refresh" => Kind::Maintenance,
        "begin" | "start" => Kind::Begin,
        "commit" | "end" => Kind::Commit,
        "rollback" if sql.find(&["to"]).is_some() => Kind::Savepoint,
        "rollback" | "abort" => Kind::Rollback,
        "savepoint" | "release" => Kind::Savepoint,
        // The log is in the server's encoding, whatever the client's was.
        "set" if sql.slice(1, 3).find(&["client_encoding", "names"]).is_some() => {
            return Err(Reason::Housekeeping);
        }
        "set" | "reset" => Kind::Setting,
        "close" if sql.is(1, &["all"]) => return Err(Reason::Housekeeping),
        "fetch" | "move" | "close" => Kind::Cursor,
        "prepare" if is_two_phase(sql) => return Err(Reason::Outside),
        "prepare" | "deallocate" | "discard" | "listen" | "unlisten" => {
            return Err(Reason::Housekeeping);
        }
        "execute" => return Err(Reason::Undefined),
        _ => return Err(Reason::Unreadable),
    })
}

pub fn is_two_phase(sql: Sql) -> bool {
    sql.is(0, &["prepare"]) && sql.is(1, &["transaction"]) && sql.class(2) == Some(Class::Text)
}

fn is_set_config(sql: Sql) -> bool {
    let name = if sql.is_sign(2, b'.') { 3 } else { 1 };
    sql.is(name, &["set_config"]) && sql.closing(name + 1) + 1 == sql.len()
}

fn query(sql: Sql) -> Kind {
    let mut kind = Kind::Read;
    for at in 1..sql.len() {
        let is_change = sql.is(at, CHANGES)
            && !sql.is(at - 1, &["for", "key", "as"])
            && !sql.is_sign(at - 1, b'.')
            && matches!(sql.class(at + 1), Some(Class::Word | Class::Quoted))
            && (sql.is(at, &["delete"]) || !sql.is(at + 1, &["from", "as"]));
        if is_change || (sql.is_sign(at + 1, b'(') && WRITING.contains(&sql.name(at).as_str())) {
            kind = Kind::Write;
        }
        let is_new_table = sql.is(at, &["into"]) && !sql.is(at - 1, CHANGES);
        if is_new_table || (sql.is(0, &["explain"]) && sql.is(at, &["create"])) {
            return Kind::Schema;
        }
    }
    kind
}

/// What stands within one pair of brackets.
#[derive(Default)]
struct Level {
    is_ordered: bool,
    needs_order: bool,
}

fn traits(sql: Sql) -> Traits {
    let mut traits = Traits {
        catalog: sql.is(0, &["show", "explain"]),
        volatile: sql.is(0, &["explain"]),
        locks: sql.is(0, &["lock"]),
        ..Traits::default()
    };
    let (mut level, mut outer) = (Level::default(), Vec::new());
    let mut is_numbering = false;
    for at in 0..sql.len() {
        let before = at.wrapping_sub(1);
        if sql.is_sign(at, b'(') {
            let is_window = sql.is(before, &["over"]) && std::mem::take(&mut is_numbering);
            let needs_order = is_window || sql.is(before, GATHERING);
            outer.push(std::mem::replace(&mut level, Level { needs_order, is_ordered: false }));
        } else if sql.is_sign(at, b')') {
            let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
            traits.arbitrary_rows |= inner.needs_order && !inner.is_ordered;
        }
        if !matches!(sql.class(at), Some(Class::Word | Class::Quoted)) {
            continue;
        }
        let name = sql.name(at);
        if sql.is_sign(at + 1, b'(') {
            let is_advisory = name.starts_with("pg_") && name.contains("advisory_");
            traits.locks |= is_advisory;
            traits.lingers |= is_advisory && !name.contains("xact") && !name.contains("unlock");
            traits.volatile |= VOLATILE_FUNCTIONS.contains(&name.as_str())
                || VOLATILE_STARTS.iter().any(|start| name.starts_with(start))
                || name.starts_with("pg_");
            is_numbering |= NUMBERING.contains(&name.as_str());
        } else {
            let is_schema_of_call = sql.is_sign(at + 1, b'.') && sql.is_sign(at + 3, b'(');
            traits.catalog |=
                name == "information_schema" || (name.starts_with("pg_") && !is_schema_of_call);
        }
        traits.volatile |= sql.is(at, VOLATILE_WORDS);
        traits.locks |= sql.is(before, &["for"]) && sql.is(at, &["update", "share", "no", "key"]);
        traits.lingers |= sql.is(before, &["with"]) && sql.is(at, &["hold"]);
        level.is_ordered |= sql.is(at, &["order"]) && sql.is(at + 1, &["by"]);
        level.needs_order |= sql.is(at, &["limit", "offset"])
            || (at > 0 && sql.is(at, &["fetch"]) && sql.is(at + 1, &["first", "next"]))
            || (sql.is(at, &["distinct"]) && sql.is(at + 1, &["on"]));
    }
    traits.ordered = level.is_ordered;
    traits.arbitrary_rows |= level.needs_order && !level.is_ordered;
    traits
}
