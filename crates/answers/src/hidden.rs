//! What is left to chance in the views and functions that a statement may use, going by their names.

use std::collections::BTreeSet;

use crate::chance::Chance;
use crate::tokens::{self, Kind};

/// It takes the text of an array of names, and gives a column of definitions.
pub const DEFINITIONS: &str = include_str!("definitions.sql");
/// How many views and functions deep chance is looked for.
const DEPTH: usize = 6;

/// That of a statement which uses these [`definitions`].
pub fn chance(definitions: &[String]) -> Chance {
    let mut chance = Chance::NONE;
    definitions.iter().for_each(|text| chance.add_hidden(Chance::of(text)));
    chance
}

/// Their texts. `look_up` runs [`DEFINITIONS`].
pub fn definitions<E>(
    sql: &str,
    mut look_up: impl FnMut(&str) -> Result<Vec<String>, E>,
) -> Result<Vec<String>, E> {
    let (mut all, mut texts, mut seen) = (Vec::new(), vec![sql.to_owned()], BTreeSet::new());
    for _ in 0..DEPTH {
        let tokens = texts.iter().flat_map(|text| tokens::of(text));
        let names = tokens.filter(|token| matches!(token.kind, Kind::Word | Kind::Quoted));
        let quoted = names
            .map(|name| format!("\"{}\"", name.text.replace('\\', "\\\\").replace('"', "\\\"")));
        let new = Vec::from_iter(quoted.filter(|name| seen.insert(name.clone())));
        if new.is_empty() {
            break;
        }
        texts = look_up(&format!("{{{}}}", new.join(",")))?;
        all.extend(texts.iter().cloned());
    }
    Ok(all)
}
