//! The built-in suites, which are ordinary experiment files.

use std::path::Path;

use anyhow::Result;

use super::file::Experiment;
use crate::error::{nearest, refuse};

struct Suite {
    name: &'static str,
    text: &'static str,
    /// At the size of the study that it comes from.
    full: &'static str,
}

macro_rules! suites {
    ($($name:literal),*) => {
        &[$(Suite {
            name: $name,
            text: include_str!(concat!("../../suites/", $name, ".toml")),
            full: include_str!(concat!("../../suites/", $name, ".full.toml")),
        }),*]
    };
}

const SUITES: &[Suite] = suites!["probes", "minor-upgrade", "leak"];

/// A suite by its name, or else a file by its path.
pub fn load(name: &str, full: bool) -> Result<Experiment> {
    match SUITES.iter().find(|suite| suite.name == name) {
        Some(suite) => Experiment::parse(if full { suite.full } else { suite.text }, name),
        None if !name.contains(['.', '/']) && !Path::new(name).is_file() => {
            let names: Vec<_> = SUITES.iter().map(|suite| suite.name).collect();
            let near = nearest(name, names.iter().copied()).unwrap_or_default();
            refuse!(
                "there is no suite \"{name}\"; did you mean \"{near}\"? Suites: {}",
                names.join(", ")
            )
        }
        None if name.ends_with(".sql") => {
            refuse!("{name} looks like a script; run it with --script {name}")
        }
        None if full => refuse!("--full is for the built-in suites; set the sizes in {name}"),
        None => Experiment::read(Path::new(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suite_parses_at_both_sizes() {
        for suite in SUITES {
            for full in [false, true] {
                assert_eq!(load(suite.name, full).unwrap().name, suite.name);
            }
        }
    }
}
