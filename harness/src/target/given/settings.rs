//! The original's settings. Those that decide what a statement means or how it is planned go into the
//! copy's postgresql.conf, where a variant's own beat them. All others stay behind.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use super::notes::Notes;
use crate::pg::connection::{Connection, identifier};

pub const LEFT_OUT: &str = "Some of the original's settings do not apply to the copy: {}. Give any that matter with --set.";

/// `settings` are those of the original's files. The database's and its main role's are added, and
/// taken out of the catalog.
pub fn adopt(
    connection: &Connection,
    mut settings: IndexMap<String, String>,
    data: &Path,
    notes: &mut Notes,
) -> Result<()> {
    let (role, has_schema, own, others): (Option<String>, bool, Vec<String>, Vec<String>) =
        connection.value(include_str!("../../../sql/given/role_settings.sql"), &[])?;
    connection.execute("DELETE FROM pg_db_role_setting")?;
    let own = own.iter().filter_map(|setting| setting.split_once('='));
    settings.extend(own.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
    notes.list("The settings of roles other than the tables' owner do not apply: {}. Give any that matter, such as search_path, with --set.", others);
    if let Some(role) = role.filter(|_| has_schema) {
        let path = settings.entry("search_path".into()).or_insert("\"$user\", public".into());
        *path = path.replace("\"$user\"", &identifier(&role));
    }
    let mut lines = String::new();
    for (name, value) in &settings {
        let fate = include_str!("../../../sql/given/setting_fate.sql");
        // It tries the value, which this release or this machine may refuse.
        connection.execute("BEGIN")?;
        let is_kept = connection.value::<Option<bool>>(fate, &[Some(name), Some(value)]);
        connection.execute("ROLLBACK")?;
        match is_kept.unwrap_or(Some(false)) {
            Some(true) => {
                let value = value.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n");
                lines += &format!("{name} = '{value}'\n");
            }
            Some(false) => notes.list(LEFT_OUT, [name.clone()]),
            None => {}
        }
    }
    append(data, &lines)
}

pub fn append(data: &Path, lines: &str) -> Result<()> {
    Ok(File::options()
        .append(true)
        .open(data.join("postgresql.conf"))?
        .write_all(lines.as_bytes())?)
}
