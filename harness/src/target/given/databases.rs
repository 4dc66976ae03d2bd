//! Which of several databases an experiment runs in.

use anyhow::Result;
use indexmap::IndexMap;

use super::stream::{Bar, Sql};
use crate::spec::statements::Statement;
use crate::sys::error::refuse;

/// Where a cluster keeps its tools' tables rather than an application's.
const BUILT_IN: [&str; 2] = ["postgres", "template1"];

/// `found` says of each whether it has tables.
pub fn choose(found: &IndexMap<String, bool>, named: Option<&str>) -> Result<String> {
    let mut filled = Vec::from_iter(found.iter().filter(|each| *each.1).map(|each| &**each.0));
    if filled.iter().any(|name| !BUILT_IN.contains(name)) {
        filled.retain(|name| !BUILT_IN.contains(name));
    }
    let all = Vec::from_iter(found.keys().map(String::as_str)).join(", ");
    match (named, &filled[..]) {
        (Some(name), _) if found.contains_key(name) => Ok(name.into()),
        (Some(name), _) => refuse!("it has no database \"{name}\"; --database takes one of: {all}"),
        (None, [only]) => Ok((*only).into()),
        (None, []) => refuse!("none of its databases has a table; name one with --database: {all}"),
        (None, _) => {
            refuse!("it has several databases; name one with --database: {}", filled.join(", "))
        }
    }
}

/// The database of a `\connect`, in either way that pg_dump writes it.
pub fn connected_to(statement: &Statement) -> Option<String> {
    let (_, argument) = statement.command().filter(|(name, _)| name == "connect" || name == "c")?;
    let name = argument.trim_start_matches("-reuse-previous=on").trim().trim_end_matches(';');
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    let name = quoted.map_or(name.to_owned(), |name| name.replace("\"\"", "\""));
    let options = libpq::connection::Info::from(&name).unwrap_or_default();
    options
        .into_iter()
        .find(|option| option.keyword == "dbname")
        .and_then(|it| it.val)
        .or(Some(name))
}

/// Those of pg_dumpall's file.
pub fn of_dump(sql: &mut Sql, bar: &mut Bar) -> Result<IndexMap<String, bool>> {
    let (mut found, mut current) = (IndexMap::new(), None);
    while let Some(statement) = sql.next()? {
        bar.show()?;
        if let Some(name) = connected_to(&statement) {
            current = Some(found.insert_full(name.clone(), found.get(&name) == Some(&true)).0);
        } else if statement.has_rows() {
            sql.rows(|_| bar.show())?;
        } else if statement.starts("create table") || statement.starts("create unlogged table") {
            current.into_iter().for_each(|at| found[at] = true);
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_connect_give_the_name() {
        let name = |line| connected_to(&Statement::of(line)).unwrap();
        assert_eq!(name("\\connect app\r\n"), "app");
        assert_eq!(name("\\connect \"App\"\n"), "App");
        assert_eq!(name(r#"\connect -reuse-previous=on "dbname='it\'s ""a'""#), "it's \"a");
    }

    #[test]
    fn the_one_with_an_applications_tables_is_chosen() {
        let chosen = |found: &[(&str, bool)], named| {
            choose(&found.iter().map(|&(name, has)| (name.into(), has)).collect(), named).ok()
        };
        assert_eq!(chosen(&[("postgres", true), ("a", true), ("b", false)], None).unwrap(), "a");
        assert_eq!(chosen(&[("postgres", true), ("b", false)], None).unwrap(), "postgres");
        assert_eq!(chosen(&[("a", true), ("b", true)], Some("b")).unwrap(), "b");
        assert_eq!(chosen(&[("a", true), ("b", true)], None), None);
        assert_eq!(chosen(&[("a", true)], Some("b")), None);
    }
}
