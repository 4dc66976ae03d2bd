//! The built-in suites, which are ordinary experiment files.

use std::path::Path;

use anyhow::Result;

use super::file::Experiment;
use crate::sys::error::{nearest, refuse};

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

const SUITES: &[Suite] =
    suites!["probes", "minor-upgrade", "leak", "syscalls", "oltp", "olap", "cloud"];

fn text(name: &str, full: bool) -> Result<&'static str> {
    let Some(suite) = SUITES.iter().find(|suite| suite.name == name) else {
        let names: Vec<_> = SUITES.iter().map(|suite| suite.name).collect();
        let near = nearest(name, names.iter().copied()).unwrap_or_default();
        refuse!(
            "there is no suite \"{name}\"; did you mean \"{near}\"? Suites: {}",
            names.join(", ")
        )
    };
    Ok(if full { suite.full } else { suite.text })
}

/// A suite's file, with comments on what can be added.
pub fn template(name: &str, full: bool) -> Result<String> {
    Ok(text(name, full)?.to_owned() + include_str!("../../suites/variants.toml"))
}

/// A suite by its name, or else a file by its path.
pub fn load(name: &str, full: bool) -> Result<Experiment> {
    match text(name, full) {
        Ok(text) => Experiment::parse(text, name),
        Err(error) if !name.contains(['.', '/']) && !Path::new(name).is_file() => Err(error),
        _ if name.ends_with(".sql") => {
            refuse!("{name} looks like a script; run it with --script {name}")
        }
        _ if full => refuse!("--full is for the built-in suites; set the sizes in {name}"),
        _ => Experiment::read(Path::new(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suite_parses_at_both_sizes() {
        for suite in SUITES {
            for full in [false, true] {
                let mut experiment = load(suite.name, full).unwrap();
                assert_eq!(experiment.name, suite.name);
                experiment
                    .workloads
                    .iter_mut()
                    .for_each(|workload| drop(workload.resolve().unwrap()));
            }
        }
    }
}
