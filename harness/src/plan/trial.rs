//! A variant's `apply` and `undo`: a change to a running server's real tables that lasts for a run.
//! Only what the catalog shows is allowed, so that the undoing can be checked.

use anyhow::{Context, Result};

use super::variant::Variant;
use crate::spec::source::Source;
use crate::spec::statements::{Script, Statement};
use crate::sys::error::{bad_input, refuse};

/// Why such variants take whole runs.
pub const REASON: &str = "a variant changes the server's tables for each of its runs";
const MODIFIERS: &str = "or|replace|unique|unlogged|materialized|constraint";
/// What `sql/trial/catalog.sql` sees.
const KINDS: &str =
    "index|statistics|table|view|function|procedure|trigger|policy|schema|extension";

/// The statements of one of the two files.
pub struct Steps(pub Vec<Statement>);

fn kind(statement: &Statement) -> usize {
    (1..).find(|&at| !statement.has_at(at, MODIFIERS)).unwrap_or(1)
}

impl Steps {
    /// They get a transaction of the harness's, in place of any of their own.
    pub fn of(text: &str) -> Result<Self> {
        let (mut script, mut steps) = (Script::new(text.as_bytes()), Vec::new());
        while let Some(statement) =
            script.next().ok().context("it leaves a quote or a bracket open")?
        {
            steps.extend((!statement.starts("begin|start|commit|end")).then_some(statement));
        }
        Ok(Self(steps))
    }

    /// Whether they can all be sent in one transaction.
    pub fn are_atomic(&self) -> bool {
        self.0.iter().all(|step| !step.has_at(kind(step) + 1, "concurrently"))
    }

    fn check(&self, are_atomic: bool) -> Result<()> {
        for step in &self.0 {
            let (line, kind) = (step.line, kind(step));
            let is_plain = step.starts("set|reset|comment") || step.starts("analyze|analyse");
            let is_for_all = step.starts("analyze|analyse") && {
                let options = step.find(")").filter(|_| step.has_at(1, "(")).unwrap_or(0);
                (options + 1..step.len()).all(|at| step.has_at(at, "verbose"))
            };
            if is_for_all {
                refuse!("line {line} would analyse every table; name those that it is for");
            } else if is_plain {
            } else if !step.starts("create|alter|drop") || !step.has_at(kind, KINDS) {
                refuse!(
                    "line {line} does what could not be undone for certain; on a running server, use only ANALYZE, SET, and CREATE, ALTER or DROP of: {}. For anything else, use a copy (--dump)",
                    KINDS.replace('|', ", ")
                );
            } else if !are_atomic && !step.has_at(kind, "index|statistics") {
                refuse!(
                    "line {line} is about more than an index or statistics, which needs a transaction; take CONCURRENTLY out of both files"
                );
            }
        }
        if self.0.iter().all(|step| step.starts("set|reset")) {
            refuse!("it changes no object; for a setting, use the key settings or --set");
        }
        Ok(())
    }

    fn analyses(&self) -> bool {
        self.0.iter().any(|step| step.starts("analyze|analyse"))
    }
}

impl Variant {
    /// Its `apply` and `undo`, on a running server. A throwaway cluster runs `apply` as a setup file.
    pub fn trial(&self) -> Option<[&Source; 2]> {
        self.spec.dsn.as_ref()?;
        Some([self.spec.apply.as_ref()?, self.spec.undo.as_ref()?])
    }
}

pub fn check(variant: &Variant) -> Result<()> {
    let (spec, name) = (&variant.spec, &variant.spec.name);
    if spec.undo.is_some() && spec.apply.is_none() {
        refuse!("variant \"{name}\" has undo but no apply; give both");
    } else if spec.dsn.is_some() && spec.apply.is_some() && spec.undo.is_none() {
        refuse!("variant \"{name}\" has apply on a running server; give it an undo too");
    }
    let Some(files) = variant.trial() else { return Ok(()) };
    let in_file = |file: &Source, error| bad_input!("{}: {error}", file.path.display());
    let [apply, undo] =
        files.map(|file| Steps::of(&file.text).map_err(|error| in_file(file, error)));
    let (apply, undo) = (apply?, undo?);
    for (file, steps) in files.into_iter().zip([&apply, &undo]) {
        steps
            .check(apply.are_atomic() && undo.are_atomic())
            .map_err(|error| in_file(file, error))?;
    }
    let takes_away = |step: &&Statement| step.starts("drop") || step.find("rename to").is_some();
    if let Some(step) = apply.0.iter().find(takes_away)
        && !(apply.are_atomic() && undo.are_atomic())
    {
        refuse!(
            "{}: line {} drops or renames an object, which a mistake in the undo would lose; take CONCURRENTLY out of both files, so that the undo is tried first",
            files[0].path.display(),
            step.line
        );
    }
    let shapes_samples = |step: &Statement| {
        ["set statistics", "n_distinct|n_distinct_inherited|default_statistics_target"]
            .iter()
            .any(|words| step.find(words).is_some())
    };
    if apply.analyses() && apply.0.iter().any(shapes_samples) && !undo.analyses() {
        refuse!(
            "{} must end with ANALYZE too, or the other variants would keep the statistics of {name}",
            files[1].path.display()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_catalog_shows_is_allowed() {
        let is_allowed = |text| Steps::of(text).is_ok_and(|it| it.check(it.are_atomic()).is_ok());
        for text in [
            "BEGIN; CREATE UNIQUE INDEX ON t (a); ANALYZE (VERBOSE) t (a); COMMIT",
            "SET maintenance_work_mem = '1GB'; CREATE INDEX CONCURRENTLY i ON t (a); ANALYZE t",
            "CREATE OR REPLACE FUNCTION f() RETURNS int AS $$ DELETE FROM t; $$",
        ] {
            assert!(is_allowed(text), "{text}");
        }
        for text in [
            "",
            "SET jit = off",
            "UPDATE t SET a = 1",
            "CLUSTER t USING i",
            "ALTER SYSTEM SET jit = off",
            "DROP DATABASE d",
            "ANALYZE (VERBOSE);",
            "\\i other.sql",
            "DROP INDEX CONCURRENTLY i; DROP TABLE t",
            "CREATE INDEX ON t (a",
        ] {
            assert!(!is_allowed(text), "{text}");
        }
    }
}
