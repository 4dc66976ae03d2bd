//! A variant with its server found and its settings merged.

use anyhow::Result;
use indexmap::IndexMap;

use super::setup::{Inheritance, Setup, Stage};
use crate::pg::cluster;
use crate::pg::connection::Endpoint;
use crate::pg::installation::Installation;
use crate::spec::checks;
use crate::spec::file::{self, Experiment};
use crate::spec::units::Size;
use crate::spec::workload::{JIT_SETTINGS, Workload};
use crate::sys::error::refuse;

/// Where a variant runs.
#[derive(Clone)]
pub enum Site {
    /// A throwaway cluster of this build.
    Build(Installation),
    Remote(Endpoint),
}

#[derive(Clone)]
pub struct Variant {
    pub spec: file::Variant,
    /// Counted from 1.
    pub position: usize,
    pub site: Site,
    /// The experiment's and its own, with names in lower case.
    pub settings: IndexMap<String, String>,
    pub is_control: bool,
    pub gathers_causes: bool,
    /// In order, each once.
    pub setups: Vec<Setup>,
    pub inherits: Option<Inheritance>,
}

impl Variant {
    pub fn setups_to(&self, stage: Stage) -> impl Iterator<Item = &Setup> {
        self.setups.iter().filter(move |setup| setup.stage <= stage)
    }

    /// Whether both run the same setup files with the same variables, up to `stage`.
    pub fn is_given_the_same(&self, other: &Self, stage: Stage) -> bool {
        self.setups_to(stage).map(Setup::input).eq(other.setups_to(stage).map(Setup::input))
    }

    /// Whether another variant loads this stage for it.
    pub fn inherits_to(&self, stage: Stage) -> bool {
        self.inherits.is_some_and(|copy| copy.stage >= stage)
    }

    pub fn differing_settings<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let names = self.settings.keys().chain(other.settings.keys()).map(String::as_str);
        names.filter(|&name| self.settings.get(name) != other.settings.get(name))
    }

    pub fn installation(&self) -> Option<&Installation> {
        match &self.site {
            Site::Build(installation) => Some(installation),
            Site::Remote(_) => None,
        }
    }

    /// A setting that is a size; a bare number counts in `unit`.
    pub fn bytes_of(&self, setting: &str, unit: u64) -> Option<u64> {
        let size = self.settings.get(setting)?;
        size.parse::<u64>()
            .map(|units| units.saturating_mul(unit))
            .or(size.parse().map(|size: Size| size.0))
            .ok()
    }

    pub fn max_wal_bytes(&self) -> u64 {
        self.bytes_of("max_wal_size", 1 << 20).unwrap_or(1 << 30)
    }

    /// Its settings that leave a trace in loaded tables, such as `default_statistics_target`.
    pub fn shaping_settings(&self) -> Vec<(String, String)> {
        let shapes =
            |name: &str| name.starts_with("default_") && !name.starts_with("default_transaction_");
        let libraries = |name: &str| {
            name.ends_with("_preload_libraries") && self.settings.keys().any(|name| shapes(name))
        };
        self.settings
            .clone()
            .into_iter()
            .filter(|(name, _)| shapes(name) || libraries(name))
            .collect()
    }

    /// What a workload's connections need, as `name=value`. The variant's own settings stand.
    pub fn session_settings(&self, workload: &Workload, with_extension: bool) -> Vec<String> {
        let needed = JIT_SETTINGS.iter().filter(|_| workload.probes_jit() && !with_extension);
        let free = needed.filter(|(name, _)| !self.settings.contains_key(*name));
        free.map(|(name, value)| format!("{name}={value}")).collect()
    }
}

impl Site {
    pub fn of(variant: &mut file::Variant) -> Result<Self> {
        match &variant.dsn {
            Some(_) if variant.pg.is_some() || !variant.initdb.is_empty() => {
                refuse!("variant \"{}\" has dsn, so it cannot have pg or initdb", variant.name)
            }
            Some(dsn) => Endpoint::parse(dsn).map(Self::Remote),
            None if variant.memory.is_some() => {
                refuse!(
                    "variant \"{}\": memory describes a running server; for a throwaway cluster, use memory_limit",
                    variant.name
                )
            }
            None => {
                let installation = Installation::find(variant.pg.as_deref())?;
                variant.pg = Some(installation.bindir.clone());
                Ok(Self::Build(installation))
            }
        }
    }

    pub fn label(&self) -> String {
        match self {
            Self::Build(installation) => installation.version.clone(),
            Self::Remote(endpoint) => endpoint.label(),
        }
    }
}

/// A variant without a name is called after its version, or after what the flags changed.
pub fn name_all(variants: &mut [file::Variant], sites: &[Site]) -> Result<()> {
    checks::names(
        "variant",
        variants
            .iter()
            .filter(|v| !v.name.is_empty() && v.tags.is_empty() && !v.needs_server_in_name)
            .map(|v| v.name.as_str()),
    )?;
    let server = |v: &file::Variant| (v.pg.clone(), v.dsn.clone(), v.build_name.clone());
    let one_server = variants.iter().all(|other| server(other) == server(&variants[0]));
    let mut taken: Vec<String> = Vec::new();
    for (variant, site) in variants.iter_mut().zip(sites) {
        let mut words = std::mem::take(&mut variant.tags);
        let unnamed = variant.name.is_empty();
        if !unnamed {
            words.insert(0, variant.name.clone());
        }
        if words.is_empty() || (!one_server && (unnamed || variant.needs_server_in_name)) {
            words.insert(0, variant.build_name.clone().unwrap_or_else(|| site.label()));
        }
        let name = crate::sys::secret::redact(&words.join(" "));
        let twins = taken.iter().filter(|other| **other == name).count();
        variant.name = if twins == 0 { name.clone() } else { format!("{name}#{}", twins + 1) };
        taken.push(name);
    }
    Ok(())
}

pub fn settings(
    experiment: &Experiment,
    variant: &file::Variant,
) -> Result<IndexMap<String, String>> {
    let mut settings = IndexMap::new();
    for (name, value) in experiment.settings.0.iter().chain(&variant.settings.0) {
        let name = name.to_lowercase();
        if !name.split('.').all(checks::is_word) {
            refuse!("\"{name}\" is not the name of a setting; check its spelling");
        } else if cluster::RESERVED_SETTINGS.contains(&name.as_str()) {
            refuse!("{name} cannot be set: it keeps the throwaway cluster private; remove it");
        }
        settings.insert(name, value.clone());
    }
    Ok(settings)
}
