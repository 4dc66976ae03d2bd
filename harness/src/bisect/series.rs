//! Makes the candidates of a bisection from an experiment's variants, or from a repository's history.

use anyhow::Result;
use benchprobe_model::bisection::{Candidate, Series};
use benchprobe_model::experiment::Measure;

use crate::build::{self, git::Repository};
use crate::plan::variant::{self, Site};
use crate::spec::checks;
use crate::spec::file::{Experiment, Variant};
use crate::store::home::Home;
use crate::sys::error::refuse;

/// Later steps have a small share of the error rate, and would get no interval from fewer.
const LEAST_LAYOUTS: u32 = 8;

pub struct Bisection {
    /// What every step measures. Its variants are the candidates; in a history, the model for all.
    pub experiment: Experiment,
    pub series: Series,
    pub allow_writes: bool,
}

/// Leaves the experiment ready to be stored. `ends` are two revisions, if it is a history.
pub fn of(experiment: &mut Experiment, ends: Option<[&str; 2]>, home: &Home) -> Result<Series> {
    checks::method(experiment)?;
    let is_soak = |workload: &crate::spec::file::Workload| workload.measure == Measure::Leak;
    let is_about_leaks = experiment.workloads.iter().any(is_soak);
    experiment.workloads.retain(|workload| is_soak(workload) == is_about_leaks);
    if experiment.control
        || experiment.has_commands()
        || experiment.workloads.iter().any(|w| w.replay.is_some())
    {
        refuse!(
            "a bisection cannot have --control, --replay, or variants with start or stop; for a replay, put the statement that changed in a --script"
        );
    } else if !experiment.judge.is_empty() {
        refuse!("a bisection judges throughput or leaks; leave --judge out");
    } else if experiment.layouts.is_some_and(|layouts| (2..LEAST_LAYOUTS).contains(&layouts)) {
        refuse!(
            "each layout is one sample, and a bisection needs {LEAST_LAYOUTS} or more; raise --layouts"
        );
    }
    let history = match (ends, experiment.variants.last_mut()) {
        (Some(ends), Some(Variant { git: Some(path), rev, .. })) => {
            let commits = Repository::open(path)?.history(ends)?;
            *rev = Some(commits[0].name.clone());
            Some(commits)
        }
        _ => None,
    };
    if history.is_some() {
        // Patches go on every commit, so the variant without them goes.
        if experiment.variants.len()
            > 1 + usize::from(experiment.variants.iter().any(|v| !v.patches.is_empty()))
        {
            refuse!(
                "with --good and --bad the commits are the candidates, so nothing else may make variants; give each --set and -D one value"
            );
        }
        experiment.variants.drain(..experiment.variants.len() - 1);
    } else if experiment.variants.len() < 2 {
        refuse!(
            "a bisection needs candidates, in order: several --pg, or --git with --good and --bad, or --set NAME=A,B,C"
        );
    }
    // Each step settles its own layouts.
    let layouts = experiment.layouts;
    build::pretend(experiment, home)?;
    experiment.layouts = layouts;
    let sites = experiment.variants.iter_mut().map(Site::of).collect::<Result<Vec<_>>>()?;
    variant::name_all(&mut experiment.variants, &sites)?;
    experiment.variants.iter_mut().for_each(|variant| variant.needs_server_in_name = false);
    experiment.forget_builds();
    crate::plan::given::prepare(experiment)?;
    experiment.load_sources()?;

    let named = |variant: &Variant| Candidate { name: variant.name.clone(), subject: None };
    let is_history = history.is_some();
    let candidates = history.unwrap_or_else(|| experiment.variants.iter().map(named).collect());
    Ok(Series { candidates, is_history, is_about_leaks })
}

/// The variant that a candidate is.
pub fn variant(experiment: &Experiment, series: &Series, place: usize) -> Option<Variant> {
    let rev = Some(series.candidates.get(place)?.name.clone());
    match series.is_history {
        true => Some(Variant {
            name: series.label(place).into(),
            rev,
            ..experiment.variants.first()?.clone()
        }),
        false => experiment.variants.get(place).cloned(),
    }
}
