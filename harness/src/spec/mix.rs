//! A workload's scripts: several at once with weights, and a variant's own in their place.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;

use super::file::{self, Experiment};
use super::scripts::{Rewrites, Scripts};
use super::source::Source;
use crate::sys::error::refuse;

/// pgbench's own limit.
const MOST_SCRIPTS: usize = 128;
const MOST_WEIGHT: u32 = 1_000_000;
const LONGEST_NAME: usize = 60;

/// Parts `a.sql@3`, unless a file has that very name.
pub fn weighed(path: &Path) -> (&Path, Option<u32>) {
    let bytes = path.as_os_str().as_bytes();
    let parts = bytes.iter().rposition(|&byte| byte == b'@').filter(|_| !path.exists());
    let parts = parts.and_then(|at| {
        let weight = str::from_utf8(&bytes[at + 1..]).ok()?.parse().ok()?;
        Some((Path::new(OsStr::from_bytes(&bytes[..at])), Some(weight)))
    });
    parts.unwrap_or((path, None))
}

#[derive(Debug, PartialEq)]
struct Part {
    source: Source,
    weight: u32,
    /// What variants run in its place.
    rewrites: Vec<Source>,
    /// Its place in a variant's list of scripts.
    place: usize,
}

/// The scripts that one pgbench draws from. Most mixes have one.
#[derive(Debug, PartialEq)]
pub struct Mix {
    parts: Vec<Part>,
    /// Every text that any variant may send, for what is asked of a workload as a whole.
    pub whole: Source,
}

impl Mix {
    pub fn new(scripts: &Scripts, weights: &[u32], rewrites: &Rewrites) -> Self {
        let part = |(at, source): (usize, &Source)| {
            let place = rewrites.originals.get_index_of(&source.path).unwrap_or_default();
            let own = rewrites.lists.iter().filter_map(|list| list.0.get(place));
            Part {
                source: source.clone(),
                weight: weights.get(at).copied().unwrap_or(1),
                rewrites: own.filter(|own| *own != source).cloned().collect(),
                place,
            }
        };
        let parts = scripts.0.iter().enumerate().map(part).collect();
        let mut mix = Self { parts, whole: scripts.0[0].clone() };
        mix.whole.text = Vec::from_iter(mix.sources().map(|s| s.text.as_str())).join("\n;\n");
        mix
    }

    /// The workload's own, and those that variants run in their place.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.parts.iter().flat_map(|part| std::iter::once(&part.source).chain(&part.rewrites))
    }

    /// What a variant runs, each with its weight.
    pub fn of<'a>(&'a self, variant: &'a file::Variant) -> impl Iterator<Item = (&'a Source, u32)> {
        self.parts.iter().filter(|part| part.weight > 0).map(|part| {
            let own = variant.script.as_ref().and_then(|own| own.0.get(part.place));
            (own.unwrap_or(&part.source), part.weight)
        })
    }

    pub fn name(&self) -> String {
        let name = Vec::from_iter(self.parts.iter().map(|part| part.source.stem())).join("+");
        match self.parts.len() {
            n if n > 1 && name.len() > LONGEST_NAME => {
                format!("{:.LONGEST_NAME$}+{} more", self.parts[0].source.stem(), n - 1)
            }
            _ => name,
        }
    }

    /// Titles with their texts, for a dry run.
    pub fn listing(&self, workload: &str) -> Vec<(String, &str)> {
        let mut listing = Vec::new();
        for Part { source, weight, rewrites, .. } in &self.parts {
            let name = source.stem();
            let title = if self.parts.len() > 1 {
                format!("{workload}: {name}, weight {weight}")
            } else {
                workload.into()
            };
            listing.push((title, source.text.as_str()));
            let instead = |own: &Source| format!("{}, in place of {name}", own.stem());
            listing.extend(rewrites.iter().map(|own| (instead(own), own.text.as_str())));
        }
        listing.dedup();
        listing
    }
}

/// Follows each variant with one that runs each of these scripts.
pub fn add_rewrites(variants: &mut Vec<file::Variant>, paths: &[PathBuf]) {
    for model in std::mem::take(variants) {
        let with = |tag: String, script| {
            let tags = model.tags.iter().cloned().chain((!paths.is_empty()).then_some(tag));
            file::Variant { script, tags: tags.collect(), ..model.clone() }
        };
        variants.push(with("original".into(), model.script.clone()));
        let sources = paths.iter().map(|path| Source::at(path));
        variants.extend(sources.map(|own| with(own.stem(), Some(Scripts(vec![own])))));
    }
}

impl Experiment {
    /// Reads every file, after taking the weights off the scripts' paths.
    pub fn load_sources(&mut self) -> Result<()> {
        if let Some(baseline) = self.variants.first().and_then(|variant| variant.script.as_ref()) {
            self.workloads.extend(self.workloads.is_empty().then(file::Workload::default));
            for workload in self.workloads.iter_mut().filter(|workload| workload.names_no_load()) {
                workload.script = Some(baseline.clone());
            }
        }
        self.workloads.iter_mut().try_for_each(file::Workload::take_weights)?;
        self.sources().try_for_each(Source::load)?;
        let scripts = self.workloads.iter().flat_map(|workload| &workload.script);
        let originals = IndexMap::<_, _>::from_iter(
            scripts.flat_map(|s| &s.0).map(|s| (s.path.clone(), s.clone())),
        );
        let lists = Vec::from_iter(self.variants.iter().flat_map(|variant| variant.script.clone()));
        if let Some(own) = lists.iter().find(|own| own.0.len() != originals.len()) {
            refuse!(
                "{} is to take the place of a workload's script, but the workloads have {} and its variant has {}; in an experiment file, give the variant one script for each of theirs, in order",
                own.0[0].path.display(),
                originals.len(),
                own.0.len()
            );
        }
        // So that the report can name each variant's scripts.
        for variant in self.variants.iter_mut().filter(|_| !lists.is_empty()) {
            variant.script.get_or_insert_with(|| Scripts(originals.values().cloned().collect()));
        }
        let rewrites = Rewrites { originals: originals.into_keys().collect(), lists };
        self.workloads.iter_mut().for_each(|workload| workload.rewrites = rewrites.clone());
        Ok(())
    }
}

impl file::Workload {
    fn names_no_load(&self) -> bool {
        self.script.is_none()
            && self.probe.is_none()
            && self.builtin.is_none()
            && self.sysbench.is_none()
            && self.tpch.is_empty()
    }

    fn take_weights(&mut self) -> Result<()> {
        let scripts = self.script.as_mut().map_or(&mut [][..], |scripts| &mut scripts.0);
        if self.weights.is_empty() {
            let mut weights = Vec::new();
            for source in scripts.iter_mut().filter(|source| !source.is_loaded) {
                let (path, weight) = weighed(&source.path);
                weights.push(weight);
                source.path = path.to_owned();
            }
            if weights.iter().all(Option::is_none) {
                return Ok(());
            }
            self.weights = weights.iter().map(|weight| weight.unwrap_or(1)).collect();
        }
        if self.weights.len() != scripts.len() {
            refuse!("weights needs one number for each script of its workload, in order");
        } else if scripts.len() > MOST_SCRIPTS {
            refuse!("a mix has {} scripts; pgbench takes {MOST_SCRIPTS} at most", scripts.len());
        } else if !self.weights.iter().max().is_some_and(|most| (1..=MOST_WEIGHT).contains(most)) {
            refuse!("a script's weight must be from 0 to {MOST_WEIGHT}, and one must be above 0");
        }
        Ok(())
    }

    /// Itself, or a workload for each of its scripts if they have no weights.
    pub fn split_scripts(self) -> Vec<Self> {
        let Some(Scripts(all)) =
            self.script.as_ref().filter(|all| all.0.len() > 1 && self.weights.is_empty())
        else {
            return vec![self];
        };
        let alone = |source: &Source| {
            let mut name = source.stem();
            if all.iter().any(|other| other.stem() == name && other.path != source.path) {
                let folder = source.path.parent().and_then(Path::file_name).unwrap_or_default();
                name = format!("{}/{name}", folder.display());
            }
            let name = format!("{} {name}", self.name).trim_start().to_owned();
            Self { name, script: Some(Scripts(vec![source.clone()])), ..self.clone() }
        };
        all.iter().map(alone).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each workload's name, and what the last variant runs in it.
    fn resolved(toml: &str) -> Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        for name in ["a.sql", "b.sql", "c.sql", "at@2", "me@home.sql"] {
            std::fs::write(folder.path().join(name), "SELECT 1;")?;
        }
        std::fs::write(folder.path().join("e.toml"), toml)?;
        let mut experiment = Experiment::read(&folder.path().join("e.toml"))?;
        experiment.load_sources()?;
        let variant = experiment.variants.pop().unwrap_or_default();
        let describe = |mut keys: file::Workload| {
            let workload = keys.resolve()?;
            let scripts = workload.mix().into_iter().flat_map(|mix| mix.of(&variant));
            let scripts = scripts.map(|(source, weight)| format!(" {}*{weight}", source.stem()));
            Ok(format!("{}:{}", workload.name, String::from_iter(scripts)))
        };
        experiment.workloads.into_iter().flat_map(file::Workload::split).map(describe).collect()
    }

    #[test]
    fn weights_make_one_cell_and_a_name_may_have_an_at_sign() {
        for (script, expected) in [
            ("['a.sql@3', 'b.sql', 'c.sql@0']", &["a+b+c: a*3 b*1"][..]),
            ("['a.sql', 'b.sql']", &["a: a*1", "b: b*1"]),
            ("['at@2', 'me@home.sql']", &["at@2: at@2*1", "me@home: me@home*1"]),
            ("['at@2@5', 'me@home.sql@2']", &["at@2+me@home: at@2*5 me@home*2"]),
            ("['at@2', 'a.sql']\nweights = [7, 1]", &["at@2+a: at@2*7 a*1"]),
        ] {
            assert_eq!(resolved(&format!("[[workload]]\nscript = {script}")).unwrap(), expected);
        }
        for script in ["'a.sql@0'", "'a.sql@-1'", "[]", "'a.sql'\nweights = [1, 2]"] {
            assert!(resolved(&format!("[[workload]]\nscript = {script}")).is_err(), "{script}");
        }
    }

    #[test]
    fn a_variant_has_a_script_for_each_of_the_workloads() {
        let mix = "[[workload]]\nscript = ['a.sql@3', 'b.sql@1']\n[[variant]]\n[[variant]]\nscript";
        assert_eq!(resolved(&format!("{mix} = ['a.sql', 'c.sql']")).unwrap(), ["a+b: a*3 c*1"]);
        assert!(resolved(&format!("{mix} = 'c.sql'")).is_err());
        let alone = "[[variant]]\nscript = 'a.sql'\n[[variant]]\nscript = 'b.sql'";
        assert_eq!(resolved(alone).unwrap(), ["a: b*1"]);
    }
}
