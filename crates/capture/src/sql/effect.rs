//! What a statement leaves in its session: settings and prepared statements.

use super::tokens::{Class, Sql};
use crate::Setting;
use crate::limits::ENTRY_BYTES;

pub enum Change {
    Set(Setting),
    Reset(String),
    ResetAll,
}

impl Change {
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Set(setting) => setting.name.len() + setting.sql.len(),
                Self::Reset(name) => name.len(),
                Self::ResetAll => 0,
            }
    }
}

/// Whether a SET ends with its transaction.
pub fn is_local(sql: Sql) -> bool {
    sql.is(1, &["local", "transaction", "constraints"])
}

/// What a SET, a RESET or a `SELECT set_config(...)` changes beyond its transaction.
pub fn change(sql: Sql, parameters: &[Option<String>]) -> Option<Change> {
    let change = if sql.is(0, &["select"]) {
        set_config(sql, parameters)?
    } else if is_local(sql) {
        return None;
    } else if sql.is(0, &["reset"]) && sql.is(1, &["all"]) {
        Change::ResetAll
    } else if sql.is(0, &["reset"]) {
        Change::Reset(setting_name(sql))
    } else {
        Change::Set(Setting { name: setting_name(sql), sql: sql.text().into() })
    };
    // It changes no result, and often differs for each request.
    (!matches!(&change, Change::Set(set) if set.name == "application_name")).then_some(change)
}

fn setting_name(sql: Sql) -> String {
    let at = 1 + usize::from(sql.is(1, &["session"]));
    match sql.name(at).to_ascii_lowercase() {
        name if sql.is_sign(at + 1, b'.') => {
            let dots = (at + 1..).step_by(2).take_while(|&dot| sql.is_sign(dot, b'.'));
            dots.fold(name, |name, dot| name + "." + &sql.name(dot + 1).to_ascii_lowercase())
        }
        name => match name.as_str() {
            "time" => "timezone".into(),
            "schema" => "search_path".into(),
            "authorization" => "session_authorization".into(),
            "characteristics" if sql.find(&["isolation"]).is_some() => {
                "default_transaction_isolation".into()
            }
            "characteristics" if sql.find(&["read"]).is_some() => {
                "default_transaction_read_only".into()
            }
            "characteristics" => "default_transaction_deferrable".into(),
            _ => name,
        },
    }
}

/// An argument of a `SELECT set_config(...)`, in lower case.
pub fn config_argument(sql: Sql, parameters: &[Option<String>], index: usize) -> Option<String> {
    let open = sql.find(&["set_config"])? + 1;
    let argument = sql.slice(open + 1, sql.len() - 1).split(b',').nth(index)?;
    let value = match argument.parameter(0) {
        Some(number) => parameters.get(number.checked_sub(1)?)?.clone()?,
        None => argument.name(0),
    };
    Some(value.to_ascii_lowercase())
}

fn set_config(sql: Sql, parameters: &[Option<String>]) -> Option<Change> {
    let name = config_argument(sql, parameters, 0)?;
    if !config_argument(sql, parameters, 2)?.starts_with('f') || name == "client_encoding" {
        return None;
    }
    let quoted = |value: &Option<String>| match value {
        Some(value) => format!("'{}'", value.replace('\'', "''")),
        None => "NULL".into(),
    };
    let sql = with_values(sql, &Vec::from_iter(parameters.iter().map(quoted)))?;
    Some(Change::Set(Setting { name, sql }))
}

/// `None` if a value is missing, or the text would be too long.
fn with_values(sql: Sql, values: &[String]) -> Option<String> {
    let (mut text, mut from) = (String::new(), sql.tokens.first()?.start as usize);
    for (at, token) in sql.tokens.iter().enumerate() {
        if let Some(number) = sql.parameter(at) {
            text += &sql.source[from..token.start as usize];
            text += values.get(number.checked_sub(1)?)?;
            from = token.end as usize;
            if text.len() > ENTRY_BYTES {
                return None;
            }
        }
    }
    Some(text + &sql.source[from..sql.tokens.last()?.end as usize])
}

/// The text that `EXECUTE name(arguments)` runs. `definition` is its PREPARE, or just its query.
pub fn executed(call: Sql, definition: Sql) -> Option<String> {
    let list = |sql: Sql<'_>| if sql.is_sign(2, b'(') { sql.closing(2) } else { 1 };
    let (types, body) = if definition.is(0, &["prepare"]) {
        let close = list(definition);
        (definition.slice(3, close), definition.slice(close + 2, definition.len()))
    } else {
        (definition.slice(0, 0), definition)
    };
    let mut types = types.split(b',');
    let arguments = call.slice(3, list(call)).split(b',').map(|argument| {
        let is_plain = argument.len() == 1 && argument.class(0) != Some(Class::Quoted);
        match (types.next(), argument.text()) {
            (Some(kind), text) => format!("CAST({text} AS {})", kind.text()),
            (None, text) if is_plain => text.into(),
            (None, text) => format!("({text})"),
        }
    });
    with_values(body, &Vec::from_iter(arguments))
}
