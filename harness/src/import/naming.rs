//! Says which variant each run is of. Where the user has not said, the report tells how it was chosen.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use benchprobe_formats::heading::{self, bare};
use benchprobe_formats::reader::PREAMBLE_LINES;
use benchprobe_formats::record::{Batch, Labels};
use benchprobe_formats::summary::Summary;
use benchprobe_formats::version;
use benchprobe_model::notice::NoticeCode;
use indexmap::{IndexMap, IndexSet};

use super::found::{Found, Source};
use super::options::Options;
use super::pattern::Pattern;
use crate::spec::checks;
use crate::sys::error::{bad_input, refuse};

const MOST_VARIANTS: usize = 1000;

/// A file's name without the endings of text files, or a folder's.
pub fn stem(path: &Path) -> String {
    let whole = if path == Path::new("-") {
        "stdin".into()
    } else {
        path.canonicalize().unwrap_or(path.to_owned())
    };
    let name = path
        .file_name()
        .filter(|&name| name != "-")
        .or(whole.file_name())
        .unwrap_or_default()
        .to_string_lossy();
    let endings = [".gz", ".txt", ".log", ".out", ".md"];
    let stem = endings
        .iter()
        .fold(name.as_ref(), |name, ending| name.strip_suffix(ending).unwrap_or(name));
    if stem.is_empty() { "imported".into() } else { stem.chars().take(150).collect() }
}

/// For each key among the lines before a run, the value that stands nearest to it.
fn last_values(run: &Summary) -> IndexMap<&str, &str> {
    run.lines_before().filter_map(|line| bare(line).split_once(": ")).collect()
}

/// Headings such as `Instance: m5a.large`, of one kind and with a value that changes between runs.
fn likely_heading(runs: &[Summary]) -> Option<Pattern> {
    let mut values: IndexMap<&str, HashSet<&str>> = IndexMap::new();
    for (key, value) in runs.iter().flat_map(last_values) {
        let is_a_kind = [
            "instance", "variant", "version", "kernel", "server", "host", "machine", "config",
            "build", "branch",
        ]
        .iter()
        .any(|word| key.to_lowercase().contains(word));
        if is_a_kind
            && key.chars().all(|c| c.is_alphabetic() || c == ' ')
            && value.len() <= 60
            && !value.starts_with('/')
            && !value.contains("://")
        {
            values.entry(key).or_default().insert(value);
        }
    }
    let (key, _) = values.into_iter().find(|(_, values)| values.len() > 1)?;
    format!("{key}: {{variant}}").parse().ok()
}

/// Takes a run's labels from the lines before it. If none of them fits a pattern, it returns the
/// last that was meant to.
fn apply<'r>(
    patterns: &[&Pattern],
    run: &'r Summary,
    labels: &mut Labels,
) -> Result<Option<&'r String>> {
    let (mut has_fit, mut misfit) = (false, None);
    for line in run.lines_before() {
        let mut fits = false;
        for pattern in patterns {
            fits |=
                pattern.read_heading(line, labels).map_err(|why| bad_input!("--heading: {why}"))?;
        }
        if !fits && patterns.iter().any(|pattern| pattern.resembles(line)) {
            misfit = heading::subject(line).map(|_| line).or(misfit);
        }
        has_fit |= fits;
    }
    Ok(misfit.filter(|_| !has_fit))
}

#[derive(Clone, Copy)]
enum Rule {
    Version,
    Argument,
    Folder,
}

fn rule(sources: &[Source], arguments: usize) -> Rule {
    let versions: HashSet<_> = sources
        .iter()
        .flat_map(|source| &source.reading.runs)
        .filter(|run| !run.is_unfinished || run.server_version.is_some())
        .map(|run| &run.server_version)
        .collect();
    let are_known = !versions.is_empty()
        && !versions.contains(&None)
        && sources.iter().all(|source| source.reading.processes.is_empty());
    let has_folders = sources
        .iter()
        .any(|source| !source.input.is_named() && source.input.relative().contains('/'));
    let has_folder_arguments = sources.iter().any(|source| !source.input.is_named());
    match arguments {
        1 if has_folders => Rule::Folder,
        1 if are_known => Rule::Version,
        2.. if are_known && versions.len() > 1 && !has_folder_arguments => Rule::Version,
        _ => Rule::Argument,
    }
}

/// Fills in the labelled runs, and the variants in the order in which they are to be listed.
pub(super) fn label(sources: Vec<Source>, flags: &Options, found: &mut Found) -> Result<()> {
    let files = sources.len();
    let rule = rule(&sources, flags.paths.len());
    let stems: HashSet<_> = flags.paths.iter().map(|path| stem(path)).collect();
    let (mut batch, mut is_guessed) = (Batch::default(), false);
    for Source { input, mut labels, reading } in sources {
        let file = input.path.display().to_string();
        let mut variant = |labels: &Labels, version: Option<&String>| {
            is_guessed |= labels.variant.is_none();
            labels.variant.clone().unwrap_or_else(|| {
                match (rule, version, input.relative().split_once('/')) {
                    (Rule::Version, Some(version), _) => version.clone(),
                    (Rule::Folder, _, Some((folder, _))) => folder.to_owned(),
                    // As with old/out.txt and new/out.txt.
                    _ if stems.len() < flags.paths.len() => input.root.display().to_string(),
                    _ => stem(&input.root),
                }
            })
        };
        let likely = likely_heading(&reading.runs).filter(|_| flags.heading.is_empty());
        if let Some(heading) = &likely {
            let outcome = if labels.variant.is_none() {
                "which were taken for variants"
            } else {
                "but all its runs were taken for one variant"
            };
            batch.note(NoticeCode::Headings, format!("{file} has headings like \"{heading}\", {outcome}. --heading says what they mean."));
        }
        let headings: Vec<_> = flags
            .heading
            .iter()
            .chain(likely.iter().filter(|_| labels.variant.is_none()))
            .collect();
        let mut version = reading.runs.iter().find_map(|run| run.server_version.clone());
        for run in reading.runs {
            if let Some(line) = apply(&headings, &run, &mut labels)?.filter(|_| likely.is_none()) {
                refuse!(
                    "{file}:{}: this run stands under \"{line}\", which does not fit --heading, and would be taken for one of the heading before; correct the pattern, or give a second --heading for such lines",
                    run.line
                );
            }
            if labels.variant.is_none()
                && flags.heading.iter().any(|heading| heading.has("variant"))
            {
                refuse!(
                    "{file}:{}: no heading among the {PREAMBLE_LINES} lines before this run names its variant; correct --heading",
                    run.line
                );
            }
            // Progress lines name no version, and are most likely of the run before them.
            version = run.server_version.clone().or(version.filter(|_| run.is_unfinished));
            let variant = variant(&labels, version.as_ref());
            batch.add_run(run, &labels, &variant, &file).map_err(|why| bad_input!("{why}"))?;
        }
        if !reading.processes.is_empty() {
            batch.add_soaks(reading.processes, &labels, &variant(&labels, None), &file);
        }
    }
    found.warmups = batch.runs.iter().map(|run| run.import_key.clone()).collect();
    batch.complete(flags.drop_warmup).map_err(|why| bad_input!("{why}"))?;
    batch.runs.iter().for_each(|run| _ = found.warmups.remove(&run.import_key));

    let names: IndexSet<_> = batch
        .runs
        .iter()
        .map(|run| &run.variant)
        .chain(batch.soaks.iter().map(|soak| &soak.variant))
        .cloned()
        .collect();
    if names.len() > MOST_VARIANTS {
        refuse!("these are more than {MOST_VARIANTS} variants; group the files with --layout");
    }
    checks::names("variant", names.iter().map(String::as_str))?;
    let mut names = Vec::from_iter(names);
    // Two arguments come in the user's own order.
    if let Some(order) =
        version::series(&names).filter(|_| !is_guessed || flags.paths.len() == 1 || names.len() > 2)
    {
        names = order.into_iter().map(|place| names[place].clone()).collect();
    } else if let Some(place) = version::earliest(&names) {
        names[..=place].rotate_right(1);
    } else if names.len() > 1 && names.is_sorted() && flags.baseline.is_none() {
        let message = format!(
            "The names tell no order, so {} is the baseline only for being first, and no steps were sought. --baseline names another.",
            names[0]
        );
        batch.note(NoticeCode::BaselineGuessed, message);
    }
    if let [only] = &names[..]
        && flags.heading.iter().any(|heading| heading.has("variant"))
    {
        let message = format!(
            "All runs were taken for {only}. A heading without marks or a colon counts only within the {PREAMBLE_LINES} lines before a run."
        );
        batch.note(NoticeCode::Headings, message);
    }
    if is_guessed && (names.len() > 1 || files > 1 || matches!(rule, Rule::Folder)) {
        let source = ["the servers' versions", "the paths that were given", "the top folders"]
            [rule as usize];
        batch.note(
            NoticeCode::VariantsInferred,
            format!("The variants are {source}. If that is wrong, give --layout or --variant."),
        );
    }
    (found.batch, found.variants) = (batch, names);
    Ok(())
}
