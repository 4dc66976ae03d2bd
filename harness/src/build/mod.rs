//! Builds of PostgreSQL from git. `docs/patches.md` describes them.

pub mod cache;
mod compile;
mod format;
pub mod git;
mod link;
mod patch;

use std::path::PathBuf;

use anyhow::{Context, Result};
use benchprobe_model::digest;
use benchprobe_model::experiment::Measure;

use crate::spec::file::{Experiment, Variant};
use crate::spec::keywords::Probe;
use crate::store::home::Home;
use crate::sys::error::refuse;
use crate::sys::progress;
use cache::{Draft, Entry};
pub use compile::DoesNotBuild;
use compile::Recipe;
use git::Repository;

/// With fewer, the interval cannot narrow to the default margin.
const DEFAULT_LAYOUTS: u32 = 20;
const MOST_LAYOUTS: u32 = 200;

/// One variant's source, and where its build is or will be.
struct Order {
    variant: usize,
    name: String,
    repository: Repository,
    commit: String,
    entry: Entry,
}

impl Order {
    /// With its source, patched.
    fn draft(&self, experiment: &Experiment) -> Result<Draft> {
        progress::status(format_args!("{}: copying the source", self.name));
        let draft = self.entry.draft()?;
        self.repository.export(&self.commit, &draft.source())?;
        let mut patches = experiment.variants[self.variant].patches.iter();
        let applied = patches.try_for_each(|patch| patch::apply(patch, &draft.source()));
        applied.context(DoesNotBuild(self.name.clone())).map(|()| draft)
    }
}

/// Gives each variant that names a repository its build, and settles the number of layouts.
pub fn provide(experiment: &mut Experiment, home: &Home) -> Result<()> {
    let Some((recipe, orders)) = orders(experiment, home)? else { return Ok(()) };
    let wanted = layouts(experiment, &orders)?;
    // Every patch is tried before minutes go into the first build.
    let mut drafts = Vec::<(&Order, _)>::new();
    for order in orders.iter().filter(|order| !order.entry.is_built()) {
        if drafts.iter().all(|(other, _)| other.entry != order.entry) {
            drafts.push((order, order.draft(experiment)?));
        }
    }
    for (order, draft) in drafts {
        let format = format::digest(&draft.source(), &recipe.fingerprint())?;
        recipe.follow(&draft, &order.name).map_err(|error| compile::blame(error, &order.name))?;
        order.entry.keep(draft, &format, &order.name)?;
    }
    if let Some(count) = wanted {
        let mut all = orders.iter();
        let linked = all.try_for_each(|order| link::provide(&order.entry, count, &order.name));
        match (linked, experiment.layouts) {
            (Ok(()), _) => experiment.layouts = Some(count),
            (Err(why), None) if why.is::<link::Unavailable>() => {
                progress::warn(format_args!("note: each build has only one layout, since {why}"));
                experiment.layouts = Some(1);
            }
            (Err(why), _) if why.is::<link::Unavailable>() => {
                refuse!("--layouts cannot be had, since {why}")
            }
            (Err(why), _) => return Err(why),
        }
    }
    orders
        .iter()
        .for_each(|order| experiment.variants[order.variant].pg = Some(order.entry.bindir()));
    Ok(())
}

/// For a dry run, which only tries the patches. What is not built yet is left to the PostgreSQL on PATH to stand in for.
pub fn pretend(experiment: &mut Experiment, home: &Home) -> Result<()> {
    let Some((_, orders)) = orders(experiment, home)? else { return Ok(()) };
    experiment.layouts = layouts(experiment, &orders)?;
    for order in &orders {
        if order.entry.is_built() {
            experiment.variants[order.variant].pg = Some(order.entry.bindir());
        } else if !experiment.variants[order.variant].patches.is_empty() {
            order.draft(experiment)?;
        }
    }
    Ok(())
}

/// Checks the keys, and pins each revision to its commit. `None` if nothing comes from git.
fn orders(experiment: &mut Experiment, home: &Home) -> Result<Option<(Recipe, Vec<Order>)>> {
    experiment.variants.iter_mut().try_for_each(check)?;
    let from_git = experiment.variants.iter().filter(|variant| variant.git.is_some()).count();
    if experiment.layouts.is_some_and(|count| !(1..=MOST_LAYOUTS).contains(&count)) {
        refuse!("--layouts must be from 1 to {MOST_LAYOUTS}");
    } else if experiment.layouts > Some(1) && from_git < experiment.variants.len() {
        refuse!("--layouts links each build anew, so every variant must come from --git");
    } else if from_git == 0 && !experiment.configure.is_empty() {
        refuse!("--configure is for builds from --git; name a repository, or leave it out");
    } else if from_git == 0 {
        return Ok(None);
    }
    // A misspelt path should not cost a build.
    crate::spec::checks::method(experiment)?;
    let mut trial = experiment.clone();
    trial
        .workloads
        .iter_mut()
        .for_each(|workload| workload.setup = workload.setup.take().filter(|s| !s.path.exists()));
    trial.load_sources()?;

    let needs_jit = experiment.workloads.iter().any(|workload| workload.probe == Some(Probe::Jit));
    let (recipe, mut orders) = (Recipe::new(&experiment.configure, needs_jit)?, Vec::new());
    for (place, variant) in experiment.variants.iter_mut().enumerate() {
        let Some(path) = &variant.git else { continue };
        let repository = Repository::open(path)?;
        let given = variant.rev.as_deref().unwrap_or("HEAD");
        let commit = repository.commit(given)?;
        if given == "HEAD" && variant.patches.is_empty() && repository.has_changes() {
            progress::warn(format_args!(
                "note: what is not committed in {} is not built; to measure it, save \"git diff HEAD\" and give that as --patch",
                path.display()
            ));
        }
        let mut key = [repository.tree(&commit)?, recipe.fingerprint()].join("\0");
        variant.patches.iter().for_each(|patch| key += &format!("\0{}", patch.text));
        let name = name(variant, given, &commit);
        let folder: PathBuf = home.builds().join(format!("{:016x}", digest::of_text(&key)));
        (variant.git, variant.rev) = (Some(repository.path.clone()), Some(commit.clone()));
        variant.build_name = Some(name.clone());
        orders.push(Order { variant: place, name, repository, commit, entry: Entry::at(folder) });
    }
    Ok(Some((recipe, orders)))
}

fn check(variant: &mut Variant) -> Result<()> {
    if variant.git.is_none() && (variant.rev.is_some() || !variant.patches.is_empty()) {
        refuse!("a variant with rev or patches needs git, the path of a repository");
    } else if variant.git.is_some() && (variant.pg.is_some() || variant.dsn.is_some()) {
        refuse!("a variant with git is built from source, so it cannot have pg or dsn; keep one");
    }
    variant.patches.iter_mut().try_for_each(patch::load)
}

/// As in `master`, or `master+faster-sort` with a patch.
fn name(variant: &Variant, given: &str, commit: &str) -> String {
    let revision = if given == commit { &commit[..10] } else { given };
    match &variant.patches[..] {
        [] => revision.into(),
        [only] => format!("{revision}+{:.40}", only.stem()),
        all => format!("{revision}+{} patches", all.len()),
    }
}

/// How many to link, if more than one.
fn layouts(experiment: &Experiment, orders: &[Order]) -> Result<Option<u32>> {
    let workloads = || experiment.workloads.iter();
    let can_vary = workloads().all(|w| w.replay.is_none()) && !experiment.has_commands();
    if experiment.layouts > Some(1) && !can_vary {
        refuse!(
            "--layouts changes the servers between rounds, which a replay or a variant with start or stop cannot do; leave it out"
        );
    }
    let is_of_use = can_vary
        && orders.len() == experiment.variants.len()
        && orders.iter().any(|order| order.entry != orders[0].entry)
        && workloads().any(|workload| workload.measure == Measure::Throughput);
    Ok(experiment.layouts.or(is_of_use.then_some(DEFAULT_LAYOUTS)).filter(|&count| count > 1))
}
