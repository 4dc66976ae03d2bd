//! What an import has read.

use std::collections::HashSet;
use std::path::PathBuf;

use benchprobe_formats::reader::Reading;
use benchprobe_formats::record::{Batch, Labels};
use tempfile::NamedTempFile;

use super::files::Input;

/// One file's output, or the logs of all the threads of one pgbench.
pub struct Source {
    pub input: Input,
    pub labels: Labels,
    pub reading: Reading,
}

#[derive(Default)]
pub struct Found {
    pub batch: Batch,
    /// In the order in which they are to be listed.
    pub variants: Vec<String>,
    /// benchprobe's own files, each as plain text and with where it came from.
    pub journals: Vec<(NamedTempFile, PathBuf)>,
    pub skipped: Vec<(PathBuf, String)>,
    /// Some were skipped for not matching the layout.
    pub has_misfits: bool,
    /// The keys of the runs that `--drop-warmup` left out.
    pub warmups: HashSet<String>,
}
