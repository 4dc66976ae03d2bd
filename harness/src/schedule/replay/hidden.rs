//! What the views and functions that a statement names may do, which its own text does not show.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use crate::load::replay::guard;
use crate::load::replay::omission::Omission;
use crate::pg::connection::Connection;
use crate::schedule::transcribe::definitions;
use crate::spec::chance::Chance;
use crate::spec::tokens::{self, Kind};

pub struct Hidden {
    pub chance: Chance,
    /// Every word in them, and so the names of their tables.
    pub names: HashSet<String>,
    pub draws_lots: bool,
    /// Why it may not run on someone else's server.
    pub harm: Option<Omission>,
}

fn names(sql: &str) -> impl Iterator<Item = String> {
    let tokens = tokens::of(sql).into_iter();
    tokens.filter(|token| matches!(token.kind, Kind::Word | Kind::Quoted)).map(|token| token.text)
}

/// Whether SQL or a plan makes random numbers or UUIDs.
pub fn draws_lots(text: &str) -> bool {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(random\w*|gen_random_\w+|uuid_generate_v[147]\w*|uuidv[47])\s*\(")
            .expect("the pattern is valid")
    });
    CALL.is_match(text)
}

pub fn foreign_tables(admin: &Connection) -> Result<Vec<String>> {
    admin.column(include_str!("../../../sql/foreign_tables.sql"), &[])
}

impl Hidden {
    pub fn of(admin: &Connection, sql: &str, foreign_tables: &[String]) -> Result<Self> {
        let (texts, mut chance) = (definitions(admin, sql)?, Chance::NONE);
        texts.iter().for_each(|text| chance.add_hidden(Chance::of(text)));
        let within = HashSet::from_iter(texts.iter().flat_map(|text| names(text)));
        let is_foreign =
            names(sql).chain(within.iter().cloned()).any(|name| foreign_tables.contains(&name));
        let harm = texts.iter().find_map(|text| guard::harm(text));
        Ok(Self {
            chance,
            names: within,
            draws_lots: texts.iter().any(|text| draws_lots(text)),
            harm: harm.or(is_foreign.then_some(Omission::Foreign)),
        })
    }
}
