//! Where `--out` keeps a script, and the files that a setup file reads.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::plan::setup::Setup;
use crate::spec::reach::without_dots;
use crate::sys::secret;

/// A larger file is not kept.
const MOST_BYTES: u64 = 256 << 20;

/// A setup file and those that it reads, each by its path below a folder that holds them all.
pub struct Tree {
    pub setup: PathBuf,
    pub files: Vec<(PathBuf, PathBuf)>,
    /// Whether it reads nothing else.
    pub is_whole: bool,
}

impl Tree {
    pub fn of(setup: &Setup) -> Self {
        let (reach, path) = (&setup.reach, without_dots(&setup.source.path));
        let is_small = |file: &&PathBuf| fs::metadata(file).is_ok_and(|it| it.len() <= MOST_BYTES);
        let files = Vec::from_iter(reach.files.difference(&reach.fixed_files).filter(is_small));
        let root = path.ancestors().skip(1).find(|root| files.iter().all(|f| f.starts_with(root)));
        let below =
            |file: &Path| file.strip_prefix(root.unwrap_or(file)).unwrap_or(file).to_owned();
        Self {
            setup: below(&path),
            is_whole: files.len() == reach.files.len() && !reach.has_unseen_input,
            files: files.into_iter().map(|file| (file.clone(), below(file))).collect(),
        }
    }
}

/// Copies a file without its passwords, and says whether it had any.
pub fn copy(from: &Path, to: &Path) -> Result<bool> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    let (mut from, mut to) = (BufReader::new(File::open(from)?), BufWriter::new(File::create(to)?));
    let (mut line, mut is_changed) = (Vec::new(), false);
    while from.read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line);
        let public = secret::redact(&text);
        is_changed |= public != text;
        to.write_all(if public == text { &line } else { public.as_bytes() })?;
        line.clear();
    }
    to.flush()?;
    Ok(is_changed)
}
