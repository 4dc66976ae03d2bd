//! Which variants start from a copy of another's cluster. A copy has the same rows, in the same
//! places, and the same sample of ANALYZE's, so that none of these can pass for a change.

use std::collections::BTreeMap;

use super::setup::{Inheritance, Stage};
use super::variant::Variant;
use crate::pg::installation::Installation;

/// Settings that change how fast a setup file runs, but not what it leaves, by how they begin.
const INERT: [&str; 42] = [
    "application_name",
    "autovacuum",
    "backend_flush_after",
    "bgwriter_",
    "checkpoint_",
    "commit_",
    "compute_query_id",
    "constraint_exclusion",
    "cpu_",
    "cursor_tuple_fraction",
    "effective_",
    "enable_",
    "from_collapse_limit",
    "fsync",
    "full_page_writes",
    "geqo",
    "hash_mem_multiplier",
    "huge_page",
    "io_",
    "jit",
    "join_collapse_limit",
    "log_",
    "max_connections",
    "max_parallel_workers_per_gather",
    "max_wal_size",
    "min_parallel_",
    "min_wal_size",
    "parallel_",
    "plan_cache_mode",
    "random_page_cost",
    "seq_page_cost",
    "shared_buffers",
    "statement_timeout",
    "synchronous_commit",
    "temp_buffers",
    "track_activit",
    "track_io_timing",
    "wal_buffers",
    "wal_compression",
    "wal_sync_method",
    "wal_writer_",
    "work_mem",
];

/// Gives each variant the first earlier one that loads most of what it needs. `is_given` is whether
/// all the data is the user's own.
pub fn assign(variants: &mut [Variant], is_given: bool) {
    let builds = Vec::from_iter(variants.iter().filter_map(Variant::installation));
    let format = if is_given { format_of_major } else { format };
    let format =
        |build: &Installation| build.data_format().unwrap_or_else(|| format(build, &builds));
    let formats = Vec::from_iter(variants.iter().map(|v| v.installation().map(format)));
    for heir in 1..variants.len() {
        let able = (0..heir).filter(|&at| formats[at].is_some() && formats[at] == formats[heir]);
        let offers = able.rev().filter_map(|at| {
            let stage = last_shared(&variants[at], &variants[heir])?;
            Some(Inheritance { from: variants[at].position, stage })
        });
        variants[heir].inherits = offers.max_by_key(|offer| offer.stage);
    }
}

/// Builds with the same answer use each other's clusters. Later minor releases do, as in an upgrade.
/// Two builds of one release do not, since the patch may be to what they store.
fn format(build: &Installation, all: &[&Installation]) -> String {
    let minor = |build: &Installation| build.version.split_once('.')?.1.parse::<u32>().ok();
    let family = Vec::from_iter(all.iter().filter(|other| other.major == build.major));
    let is_upgrade = family.iter().all(|one| {
        minor(family[0]).is_some_and(|first| Some(first) <= minor(one))
            && family
                .iter()
                .all(|other| (one.version == other.version) == (one.bindir == other.bindir))
    });
    let is_alone = family.iter().all(|other| other.bindir == build.bindir);
    let options = (is_upgrade && !is_alone).then(|| build.configure_options()).flatten();
    options
        .map_or(build.bindir.display().to_string(), |options| format!("{} {options}", build.major))
}

/// The user's tables are large enough for ANALYZE's sample to matter, so all releases of a major
/// version share them, in any order and however they were built, if their files are laid out alike.
fn format_of_major(build: &Installation, all: &[&Installation]) -> String {
    let is_twin =
        |other: &&Installation| other.version == build.version && other.bindir != build.bindir;
    if all.iter().any(is_twin) || !build.version.contains('.') {
        return build.bindir.display().to_string();
    }
    let options = build.configure_options().unwrap_or_default();
    let sizes =
        options.split(' ').filter(|option| option.contains("size") || option.contains("byval"));
    format!("{} {}", build.major, String::from_iter(sizes))
}

fn last_shared(a: &Variant, b: &Variant) -> Option<Stage> {
    let shaping = |variant: &Variant| BTreeMap::from_iter(variant.shaping_settings());
    // A release or a patch may change what CREATE INDEX, ANALYZE or CREATE EXTENSION leaves.
    let writer =
        |build: &Installation| build.data_format().map_or(build.bindir.clone(), Into::into);
    let [of_a, of_b] = [a, b].map(|variant| variant.installation().map(writer));
    let is_started_alike =
        of_a == of_b && a.spec.env.0 == b.spec.env.0 && a.spec.wrapper.0 == b.spec.wrapper.0;
    let shares = |&stage: &Stage| {
        let matters = |name: &str| {
            !INERT.iter().any(|start| name.starts_with(start))
                || a.setups_to(stage).any(|setup| setup.reach.may_read_setting(name))
        };
        is_started_alike && a.is_given_the_same(b, stage) && !a.differing_settings(b).any(matters)
    };
    (a.spec.initdb == b.spec.initdb && shaping(a) == shaping(b))
        .then(|| [Stage::Own, Stage::Common].into_iter().find(shares).unwrap_or(Stage::Dataset))
}

/// Whether two variants are meant to have the same data, and each runs setup files to get it.
pub fn has_separate_loads(variants: &[Variant]) -> bool {
    variants.iter().enumerate().any(|(at, variant)| {
        let mut loaded = variant.setups.iter().map(|setup| setup.stage);
        loaded.any(|stage| {
            !variant.inherits_to(stage)
                && variants[..at].iter().any(|other| other.is_given_the_same(variant, stage))
        })
    })
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::plan::setup;
    use crate::plan::variant::Site;
    use crate::spec::file::Experiment;
    use crate::spec::source::Source;

    /// What each of these variants inherits. A setup file's name is its text, and `pg` a version.
    fn inherited(common: &str, variants: &[&str]) -> Vec<Option<(usize, Stage)>> {
        let text = variants.iter().map(|keys| format!("[[variant]]\n{keys}\n")).collect::<String>();
        let text = format!("{text}[[workload]]\nbuiltin = 'noop'\nsetup = \"{common}\"");
        let mut experiment = Experiment::parse(&text, "").unwrap();
        experiment.sources().for_each(|s: &mut Source| s.text = s.path.display().to_string());
        let workloads = [Rc::new(experiment.workloads[0].resolve().unwrap())];
        let mut variants =
            Vec::from_iter(experiment.variants.iter().zip(1..).map(|(spec, position)| {
                let bindir = spec.pg.clone().unwrap_or("15.1".into());
                let version = bindir.display().to_string();
                Variant {
                    spec: spec.clone(),
                    position,
                    site: Site::Build(Installation {
                        bindir,
                        major: version[..2].parse().unwrap(),
                        version,
                    }),
                    settings: spec.settings.0.clone(),
                    is_control: false,
                    gathers_causes: true,
                    setups: setup::all(&workloads, spec, &[]).unwrap(),
                    inherits: None,
                }
            }));
        assign(&mut variants, false);
        variants[1..].iter().map(|v| v.inherits.map(|copy| (copy.from, copy.stage))).collect()
    }

    #[test]
    fn a_variant_inherits_as_much_as_its_differences_cannot_have_changed() {
        use Stage::*;
        for (keys, stage) in [
            ("settings.work_mem = 1", Some(Own)),
            ("variables.unused = 1", Some(Own)),
            ("setup = 'CREATE INDEX'", Some(Common)),
            ("variables.rows = 1", Some(Dataset)),
            ("settings.jit = 1", Some(Dataset)),
            ("settings.timezone = 'UTC'", Some(Dataset)),
            ("env.TZ = 'UTC'", Some(Dataset)),
            ("settings.default_statistics_target = 1", None),
            ("initdb = ['-k']", None),
            ("pg = '16.1'", None),
        ] {
            let found = inherited("SELECT :rows, current_setting('jit')", &["", keys]);
            assert_eq!(found, [stage.map(|stage| (1, stage))], "{keys}");
        }
        let found = inherited("x", &["", "setup = 'y'", "setup = 'y'", "", ""]);
        assert_eq!(found, [(1, Common), (2, Own), (1, Own), (1, Own)].map(Some));
    }
}
