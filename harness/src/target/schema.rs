//! benchprobe's own schemas on someone else's server, which hold every table that it makes there.
//!
//! A schema is benchprobe's only if it has both the name and the comment. No other is ever written
//! or dropped.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::followers::Followers;
use super::{fence, fill, fingerprint};
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::layout::Layout;
use crate::plan::setup::Setup;
use crate::spec::dataset::Dataset;
use crate::spec::statements::Statement;
use crate::sys::error::refuse;
use crate::sys::{interrupt, progress};

const MARK: &str = "Made by benchprobe; \"benchprobe clean\" removes it. ";

/// What a schema's comment says after the mark.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[serde(rename = "Loaded.")]
    Loaded,
    #[serde(rename = "Loaded, and written to.")]
    Written,
    #[serde(rename = "Not loaded.", other)]
    Empty,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

fn mark(name: &str, state: State) -> String {
    format!("COMMENT ON SCHEMA {name} IS '{MARK}{state}'")
}

pub fn mark_written(connection: &Connection, name: &str) -> Result<()> {
    connection.execute(&mark(name, State::Written))
}

#[derive(Deserialize)]
pub struct Schema {
    /// As an SQL identifier.
    pub name: String,
    pub bytes: u64,
    /// `None` if it is someone else's.
    pub state: Option<State>,
    /// Something outside it that dropping it would take along.
    pub dependant: Option<String>,
}

impl Schema {
    /// This role's schemas that are named like benchprobe's.
    pub fn all(connection: &Connection) -> Result<Vec<Self>> {
        connection.value(include_str!("../../sql/schemas.sql"), &[Some(MARK)])
    }

    pub fn find(connection: &Connection, name: &str) -> Result<Option<Self>> {
        Ok(Self::all(connection)?.into_iter().find(|schema| schema.name == name))
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.state, Some(State::Loaded | State::Written))
    }

    pub fn remove(&self, connection: &Connection) -> Result<()> {
        let name = &self.name;
        if self.state.is_none() {
            refuse!(
                "the schema {name} lacks benchprobe's comment, so it is left alone; rename or drop it yourself"
            );
        }
        if let Some(dependant) = &self.dependant {
            refuse!("{dependant} depends on the schema {name}; drop that yourself first");
        }
        if !connection.value::<bool>(
            "SELECT to_json(pg_try_advisory_xact_lock(hashtext($1)))",
            &[Some(name)],
        )? || is_in_use(connection)?
        {
            refuse!("another benchprobe is at work on the schema {name}; wait for it to end");
        }
        connection
            .execute(&format!("SET LOCAL lock_timeout = '5s'; DROP SCHEMA {name} CASCADE"))
            .with_context(|| format!("cannot drop the schema {name}"))
    }
}

/// The schema for one of the plan's datasets, if it needs one. What a setup file makes may depend
/// on anything, so that schema serves one variant of one experiment.
pub fn name(layout: &Layout, dataset: Option<Dataset>, role: &str) -> Option<String> {
    let occasion = (!layout.setups.is_empty()).then_some((layout.seed, &*layout.variant.spec.name));
    let fingerprint = fingerprint::of_schema(role, occasion, &layout.variant.shaping_settings());
    let kind = dataset.map(Dataset::slug).or(occasion.map(|_| "setup".into()))?;
    Some(format!("benchprobe_{kind:.38}_{fingerprint}"))
}

/// Makes sure that the schema holds its tables, and says how it was found. `holder` is left with a
/// lock on it, unless that would stay with a pooler's connection.
pub fn provide(
    layout: &Layout,
    (endpoint, holder): (&Endpoint, &Connection),
    name: &str,
    dataset: Option<Dataset>,
    scratch: &Path,
) -> Result<State> {
    if holder.is_direct()? {
        holder.column("SELECT pg_advisory_lock_shared(hashtext($1))", &[Some(name)])?;
    }
    let is_whole = || {
        dataset.map_or(Ok(false), |dataset| fill::is_whole(dataset, holder, &format!("{name}.")))
    };
    let lasts = layout.setups.is_empty();
    match Schema::find(holder, name)? {
        Some(found) if lasts && found.is_loaded() && is_whole()? => {
            progress::status(format_args!(
                "{}: reusing the schema {name}",
                layout.variant.spec.name
            ));
            return Ok(found.state.unwrap_or(State::Empty));
        }
        Some(found) => found.remove(holder)?,
        None => {}
    }
    create(holder, name)?;
    let loading = endpoint.with("application_name", "benchprobe loading");
    let loaded = Followers::try_a_table(holder, name)
        .and_then(|()| {
            dataset.map_or(Ok(()), |dataset| {
                fill::dataset(layout, &loading, Some(name), dataset, scratch)
            })
        })
        .and_then(|()| set_up(layout, (&loading, holder), name, dataset));
    if loaded.is_err() {
        // It may be what has filled the disk.
        discard(endpoint, Some(holder), name);
    }
    loaded
        .and_then(|()| endpoint.connect()?.execute(&mark(name, State::Loaded)))
        .map(|()| State::Empty)
}

fn create(connection: &Connection, name: &str) -> Result<()> {
    connection
        .execute(&format!("CREATE SCHEMA {name}; {}", mark(name, State::Empty)))
        .context("cannot make a schema; the role needs the CREATE privilege on the database")
}

/// Runs the setup files within a fence. That has a schema of its own, where they cannot meet it.
fn set_up(
    layout: &Layout,
    (endpoint, holder): (&Endpoint, &Connection),
    name: &str,
    dataset: Option<Dataset>,
) -> Result<()> {
    if layout.variant.setups.is_empty() {
        return Ok(());
    }
    let own = format!("benchprobe_fence_{}", name.rsplit('_').next().unwrap_or(name));
    Schema::find(holder, &own)?.map_or(Ok(()), |left| left.remove(holder))?;
    create(holder, &own)?;
    let endpoint = &endpoint.with_settings(&[format!("search_path={name}")]);
    let run = |setup: &Setup| {
        let fenced = Setup { source: fence::around(&setup.source, &own), ..setup.clone() };
        fill::setup(layout, endpoint, dataset, &fenced)
    };
    let done = fence::build(holder, &own, name)
        .and_then(|()| layout.variant.setups.iter().try_for_each(run));
    discard(endpoint, Some(holder), &own);
    let is_for_real_table = |setup: &Setup| {
        let first = Statement::of(&*setup.source.text);
        first.starts("create index|statistics|unique") || first.starts("drop index")
    };
    let may_mean_trial =
        layout.variant.spec.setup.is_some() || layout.variant.setups.iter().any(is_for_real_table);
    done.map_err(fence::explain).map_err(|error| match may_mean_trial {
        true => anyhow!(
            "{error:#}\nOn a running server a setup file sees only benchprobe's own schema. To try an index on a real table, use --apply and --undo (in a file, a variant's apply and undo)."
        ),
        false => error,
    })
}

/// Behind a pooler there are no locks, and only clients that are at work can be seen.
fn is_in_use(connection: &Connection) -> Result<bool> {
    let sql = include_str!("../../sql/load_at_work.sql");
    Ok(!connection.is_direct()? && connection.value(sql, &[])?)
}

/// Drops a schema if it can, even after Ctrl-C. What stays is left for `benchprobe clean`.
pub fn discard(endpoint: &Endpoint, holder: Option<&Connection>, name: &str) {
    let remove = |connection: &Connection| {
        Schema::find(connection, name)?.map_or(Ok(()), |schema| schema.remove(connection))
    };
    let is_dropped = interrupt::despite(|| {
        holder.is_some_and(|holder| remove(holder).is_ok())
            || endpoint.connect().and_then(|new| remove(&new)).is_ok()
    });
    if !is_dropped {
        progress::warn(format_args!(
            "note: the schema {name} is still there; \"benchprobe clean --dsn ...\" removes it"
        ));
    }
}
