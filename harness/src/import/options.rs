//! What the user says about an import.

use std::path::PathBuf;

use super::pattern::Pattern;
use crate::spec::units::Percent;

#[derive(clap::Args)]
pub struct Options {
    /// Files, folders and .gz files; - is standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// The experiment to add to, or to make [default: a new one, named after the first path]
    #[arg(long)]
    pub name: Option<String>,
    /// Everything is of this variant
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// Everything is of this workload, whatever its scripts were called
    #[arg(long, value_name = "NAME")]
    pub workload: Option<String>,
    /// Labels from each path, as in '{variant}/{scale}/{run}/{workload}-{clients}.log'; * is anything
    #[arg(long, value_name = "PATTERN")]
    pub layout: Option<Pattern>,
    /// Labels from lines between the runs, as in 'Instance: {variant}'
    #[arg(long, value_name = "PATTERN")]
    pub heading: Vec<Pattern>,
    /// Leave out the first run of each variant and cell, in each file that has several
    #[arg(long)]
    pub drop_warmup: bool,
    /// Compare with this variant in place of the first
    #[arg(long, value_name = "VARIANT")]
    pub baseline: Option<String>,
    /// The size of change that matters; up to half of it counts as equivalent [default: 2%]
    ///
    /// A change beyond the margin is slower or faster. One between half the margin and the margin
    /// may end either way: at three quarters of it, about 15% are called slower or faster, and just
    /// inside it most are. A change near the margin takes longest to decide.
    #[arg(long, value_name = "PERCENT")]
    pub margin: Option<Percent>,
    /// How sure the verdicts are, all together [default: 95%]
    #[arg(long, value_name = "PERCENT")]
    pub confidence: Option<Percent>,
}
