//! A user's patches.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::spec::source::{LIMIT, Source};
use crate::sys::error::refuse;
use crate::sys::interrupt;
use crate::sys::process::child::Job;

pub fn load(patch: &mut Source) -> Result<()> {
    let name = patch.path.display().to_string();
    if !patch.is_loaded && patch.path.metadata().is_ok_and(|file| file.len() > LIMIT) {
        refuse!("{name} is over the limit of 1 MB; commit it, and give that commit as --rev");
    }
    patch.load()?;
    // An empty patch would pass as no change.
    if !patch.text.lines().any(|line| line.starts_with("--- ") || line.starts_with("diff --git ")) {
        refuse!("{name} changes no file; make it with \"git diff\" or \"git format-patch\"");
    }
    Ok(())
}

/// Every line of a hunk's context must match, so that it cannot land in the wrong function.
pub fn apply(patch: &Source, tree: &Path) -> Result<()> {
    if which::which("patch").is_err() {
        refuse!("the program patch was not found; install it");
    }
    let mut text = tempfile::tempfile()?;
    writeln!(text, "{}", patch.text.strip_suffix('\n').unwrap_or(&patch.text))?;
    text.rewind()?;
    let mut command = Command::new("patch");
    command.args([
        "-p1",
        "--fuzz=0",
        "--forward",
        "--batch",
        "--no-backup-if-mismatch",
        "--reject-file=-",
    ]);
    let mut job = Job::start(command.current_dir(tree).env("LC_ALL", "C"), text.into(), None)?;
    if job.finish(None).is_err() {
        interrupt::check()?;
        refuse!(
            "{} does not apply: {}. Rebase it, or give the revision that it was made for as --rev",
            patch.path.display(),
            complaints(&job.printed())
        );
    }
    Ok(())
}

/// What went wrong, from all that `patch` printed.
fn complaints(printed: &str) -> String {
    let (mut file, mut found) = ("", Vec::new());
    for line in printed.lines().map(|line| line.trim_end_matches('.')) {
        if let Some(name) = line.strip_prefix("patching file ") {
            file = name;
        } else if let Some((hunk, place)) = line.split_once(" FAILED at ") {
            found.push(format!("{} of {file} does not fit at line {place}", hunk.to_lowercase()));
        } else if line.starts_with("Reversed") {
            found.push(format!("{file} has the change already"));
        } else if let Some(name) = line.strip_prefix("|--- ") {
            let name = name.split('\t').next().unwrap_or(name);
            found.push(format!(
                "there is no {} (the first folder of a path is left out)",
                name.split_once('/').map_or(name, |parts| parts.1)
            ));
        } else if let Some(reason) = line.strip_prefix("patch: **** ") {
            found.push(reason.into());
        }
    }
    found.truncate(5);
    if found.is_empty() {
        printed.trim().lines().last().unwrap_or_default().into()
    } else {
        found.join("; ")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_hunk_that_fails_is_named_with_its_file() {
        let printed = "patching file a.c\nHunk #1 succeeded at 3 (offset 1 line).\nHunk #2 FAILED at 40.\n\
            1 out of 2 hunks FAILED\npatching file b.c\nReversed (or previously applied) patch detected!\n";
        let expected = "hunk #2 of a.c does not fit at line 40; b.c has the change already";
        assert_eq!(super::complaints(printed), expected);
    }
}
