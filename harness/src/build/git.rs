//! A user's repository, which is only read.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use benchprobe_model::bisection::Candidate;

use crate::sys::error::{bad_input, refuse};
use crate::sys::process::child::{self, Job};
use crate::sys::{progress, text};

const MOST_COMMITS: usize = 10_000;

pub struct Repository {
    /// Of its top.
    pub path: PathBuf,
}

impl Repository {
    pub fn open(given: &Path) -> Result<Self> {
        let name = given.display();
        if which::which("git").is_err() {
            refuse!("git was not found; install it");
        } else if !given.is_dir() {
            refuse!(
                "{name} is not a folder; --git takes the path of a repository, so clone a remote one first"
            );
        }
        let inside = Self { path: given.canonicalize()? };
        let up = inside.lines(&["rev-parse", "--show-cdup"]);
        let up =
            up.map_err(|why| bad_input!("{name} cannot be read as a git repository: {why}"))?;
        Ok(Self { path: inside.path.join(up.concat()).canonicalize()? })
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        // A hook that runs benchprobe has these set for its own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git.env_remove(name);
        }
        git.arg("--no-optional-locks").arg("-C").arg(&self.path).env("LC_ALL", "C");
        git
    }

    fn lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let (mut git, mut printed) = (self.git(), tempfile::tempfile()?);
        Job::start(git.args(arguments), Stdio::null(), Some(printed.try_clone()?.into()))?
            .finish(None)?;
        std::io::Seek::rewind(&mut printed)?;
        Ok(text::lines(printed).collect())
    }

    fn resolve(&self, name: &str) -> Option<String> {
        self.lines(&["rev-parse", "--verify", "--quiet", "--end-of-options", name]).ok()?.pop()
    }

    /// The whole name of the commit that a revision means.
    pub fn commit(&self, revision: &str) -> Result<String> {
        let found = self.resolve(revision).filter(|name| !name.starts_with('^'));
        found.and_then(|name| self.resolve(&format!("{name}^{{commit}}"))).ok_or_else(|| {
            bad_input!(
                "{} has no revision \"{revision}\"; give one branch, tag or commit, and fetch it first if it is missing",
                self.path.display()
            )
        })
    }

    pub fn tree(&self, commit: &str) -> Result<String> {
        if self.resolve(&format!("{commit}:configure")).is_none() {
            refuse!(
                "{commit:.10} in {} has no script configure at its top; give a repository of PostgreSQL's source",
                self.path.display()
            );
        }
        self.resolve(&format!("{commit}^{{tree}}")).context("the commit has no files")
    }

    /// Whether a file that git follows has changed since the last commit.
    pub fn has_changes(&self) -> bool {
        self.lines(&["status", "--porcelain", "-uno"]).is_ok_and(|changed| !changed.is_empty())
    }

    /// Writes a commit's files into a new folder.
    pub fn export(&self, commit: &str, folder: &Path) -> Result<()> {
        let archive = folder.with_extension("tar");
        std::fs::create_dir(folder)?;
        child::run(self.git().args(["archive", "--format=tar", "-o"]).arg(&archive).arg(commit))
            .and_then(|_| {
                child::run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(folder))
            })
            .context("cannot copy the source")?;
        Ok(std::fs::remove_file(archive)?)
    }

    /// The commits from the older of two revisions to the newer, with both. A merge is one commit.
    pub fn history(&self, revisions: [&str; 2]) -> Result<Vec<Candidate>> {
        let [good, bad] = revisions;
        let ends = [self.commit(good)?, self.commit(bad)?];
        if ends[0] == ends[1] {
            refuse!("{good} and {bad} are the same commit; give two");
        }
        let log = |range: &str| {
            let most = format!("--max-count={MOST_COMMITS}");
            self.lines(&["rev-list", "--first-parent", &most, "--format=%H %P%x09%s", range, "--"])
        };
        let entries = |lines: Vec<String>| {
            Vec::from_iter(lines.iter().filter_map(|line| {
                let (names, subject) = line.split_once('\t')?;
                let mut names = names.split(' ').map(String::from);
                let subject = Some(subject.chars().take(200).collect());
                Some((Candidate { name: names.next()?, subject }, names.next()))
            }))
        };
        for [old, new] in [[&ends[0], &ends[1]], [&ends[1], &ends[0]]] {
            let later = entries(log(&format!("{old}..{new}"))?);
            if later.len() >= MOST_COMMITS {
                refuse!(
                    "there are {MOST_COMMITS} commits or more between {good} and {bad}; narrow it with releases first"
                );
            } else if later.last().is_some_and(|(_, parent)| parent.as_ref() == Some(old)) {
                if *old != ends[0] {
                    progress::warn(format_args!(
                        "note: {bad} is the older, so changes are given from it towards {good}"
                    ));
                }
                let first = Candidate { name: old.clone(), subject: None };
                return Ok([first]
                    .into_iter()
                    .chain(later.into_iter().rev().map(|entry| entry.0))
                    .collect());
            }
        }
        refuse!(
            "{good} is not on the main line of commits that leads to {bad}; give --good the commit at which they part, which \"git merge-base\" names"
        )
    }
}
