//! How a copy differs from its original. The notes lie in the cluster, and so go with its copies.

use std::fs;
use std::path::Path;

use anyhow::Result;
use benchprobe_model::notice::{Notice, NoticeCode};
use indexmap::{IndexMap, IndexSet};

const FILE: &str = "benchprobe_notes.json";
const MOST_NAMES: usize = 8;

/// Sentences, in each of which `{}` stands for a list of names.
#[derive(Default)]
pub struct Notes(IndexMap<String, IndexSet<String>>);

impl Notes {
    pub fn say(&mut self, sentence: impl Into<String>) {
        self.0.entry(sentence.into()).or_default();
    }

    /// The sentence is said only if it gets a name.
    pub fn list(&mut self, sentence: &str, names: impl IntoIterator<Item = String>) {
        names
            .into_iter()
            .for_each(|name| _ = self.0.entry(sentence.into()).or_default().insert(name));
    }

    pub fn keep(&self, data: &Path) -> Result<()> {
        let sentences = self.0.iter().map(|(sentence, names)| {
            let mut shown = Vec::from_iter(names.iter().take(MOST_NAMES).cloned());
            shown
                .extend(names.len().checked_sub(MOST_NAMES + 1).map(|n| format!("{} more", n + 1)));
            sentence.replace("{}", &shown.join(", "))
        });
        Ok(fs::write(data.join(FILE), serde_json::to_vec(&Vec::from_iter(sentences))?)?)
    }
}

/// Those that were kept in a cluster.
pub fn notices(data: &Path) -> Vec<Notice> {
    let kept = fs::read(data.join(FILE)).unwrap_or_default();
    let sentences: Vec<String> = serde_json::from_slice(&kept).unwrap_or_default();
    sentences.into_iter().map(|sentence| Notice::new(NoticeCode::CopyDiffers, sentence)).collect()
}
