//! What a plan must see to when a workload brings the user's own data.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::variant::Variant;
use crate::pg::installation::Installation;
use crate::pg::seal;
use crate::spec::file::Experiment;
use crate::spec::given::{self, Form, Given};
use crate::sys::error::refuse;

/// Takes a dump that was given as a setup file for what it is, unless psql can run it, and makes
/// the paths absolute.
pub fn prepare(experiment: &mut Experiment) -> Result<()> {
    let are_all_owned = experiment.variants.iter().all(|variant| variant.dsn.is_none());
    let builds = || experiment.variants.iter().flat_map(|v| Installation::find(v.pg.as_deref()));
    for keys in experiment.workloads.iter_mut().filter(|_| are_all_owned) {
        let has_tables = keys.builtin.is_some() || keys.sysbench.is_some() || !keys.tpch.is_empty();
        if keys.dump.is_none() && keys.data.is_none() && keys.scale.is_empty() && !has_tables {
            let dump = keys
                .setup
                .take_if(|file| !file.is_loaded && given::needs_loading(&file.path, builds()));
            keys.dump = dump.map(|file| file.path);
        }
    }
    for path in experiment.given_paths() {
        *path = std::path::absolute(&path)?;
    }
    Ok(())
}

/// Refuses a variant that cannot be given this data.
pub fn check(given: &Given, variants: &[Variant]) -> Result<()> {
    let key = given.key();
    for variant in variants {
        let name = &variant.spec.name;
        let Some(build) = variant.installation() else {
            refuse!(
                "--{key} fills throwaway clusters, and {name} is a running server, whose own data is used; restore it there yourself and leave --{key} out, or use --pg"
            );
        };
        match given.form {
            Form::DataDirectory { major } if major != build.major => refuse!(
                "{given} is of PostgreSQL {major}, which {name} cannot open; to compare major versions, use pg_dump and --dump"
            ),
            Form::DataDirectory { .. } if !variant.spec.initdb.is_empty() => refuse!(
                "{name} has the key initdb, which cannot change a copy of {given}; use pg_dump and --dump"
            ),
            _ => {}
        }
    }
    if !seal::is_available() {
        refuse!(
            "a copy of {given} must be kept from connecting to other servers, and this kernel has no seccomp filters for that; use Linux 4.17 or later, outside an emulator"
        );
    }
    Ok(())
}

/// What a stored plan keeps of each, by path.
pub fn digests(experiment: &Experiment) -> Result<BTreeMap<PathBuf, String>> {
    let mut digests = BTreeMap::new();
    for keys in &experiment.workloads {
        digests.extend(keys.given()?.map(|it| (it.path.clone(), format!("{:016x}", it.digest))));
    }
    Ok(digests)
}

/// Rounds on other data must not join an experiment.
pub fn check_unchanged(experiment: &Experiment, then: &BTreeMap<PathBuf, String>) -> Result<()> {
    match digests(experiment)?.iter().find(|(path, now)| then.get(*path) != Some(now)) {
        Some((path, _)) => refuse!(
            "{} has changed since the experiment began; put it back, or run a new experiment",
            path.display()
        ),
        None => Ok(()),
    }
}
