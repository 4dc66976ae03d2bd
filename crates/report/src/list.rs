//! The list of stored experiments.

use benchprobe_model::experiment::Status;
use serde::Deserialize;

use crate::numbers::list;
use crate::table::Table;
use crate::{markdown, text};

/// A row of the view `experiments`.
#[derive(Deserialize)]
pub struct Listed {
    id: String,
    name: String,
    status: Status,
    runs: u64,
    variants: Vec<String>,
}

pub fn experiments(all: Vec<Listed>, as_markdown: bool) -> Vec<String> {
    if all.is_empty() {
        return vec!["There is no experiment yet; make one with \"benchprobe run\".".into()];
    }
    let rows = all.into_iter().map(|e| {
        [e.id, e.name, e.status.to_string(), e.runs.to_string(), list(e.variants)].map(Some)
    });
    let table = Table::new(&["id", "name", "status", "runs", "variants"], "lllrl", rows);
    if as_markdown { markdown::table(&table) } else { text::table(&table) }
}
