//! Text files that the user wrote.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sys::error::{bad_input, refuse};

pub const LIMIT: u64 = 1 << 20;

/// A script. An experiment file gives its path; the plan reads it, once, so that a later edit
/// cannot change a run halfway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Source {
    pub path: PathBuf,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub is_loaded: bool,
}

impl Source {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), text: String::new(), is_loaded: false }
    }

    pub fn load(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_loaded, true) {
            self.text = read_text(&self.path)?;
        }
        self.path = std::path::absolute(&self.path)?;
        Ok(())
    }

    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// A path from an experiment file in `folder`, as seen from here.
pub fn rebase(path: &mut PathBuf, folder: &Path) {
    *path = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(&path),
    };
}

/// UTF-8, or UTF-16 with a byte-order mark; any line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| bad_input!("cannot read {name}: {error}; check the path"))?;
    if bytes.len() as u64 > LIMIT {
        refuse!(
            "{name} is over the limit of 1 MB; a setup file can load a larger one with \\i or \\copy, and --dump loads a dump"
        );
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged || text.contains('\0') {
        let line = text.lines().take_while(|line| !line.contains(['\0', '\u{fffd}'])).count() + 1;
        refuse!("{name} is not UTF-8 text (see line {line}); save it as UTF-8");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
