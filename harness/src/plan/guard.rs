//! What a plan may not do on a server that the harness does not own.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexSet;
use regex_lite::{Captures, Regex};

use super::variant::Variant;
use super::{Plan, trial};
use crate::spec::reading::{self, Change};
use crate::sys::error::refuse;

/// The limits that hold on every such server.
#[derive(Clone, Copy)]
pub struct Guards {
    pub allow_writes: bool,
    /// How long a statement may take.
    pub patience: Duration,
    /// Of the transaction ids that the server has left.
    pub xid_share: f64,
}

/// What needs `--allow-writes`.
pub enum RemoteWrite<'a> {
    Workload { workload: &'a str, change: Change, server: &'a str },
    Variant(&'a str),
    Trial(&'a str),
}

impl fmt::Display for RemoteWrite<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Workload { workload, change, server } => {
                let change = match change {
                    Change::SpendsIds => "spends transaction ids",
                    Change::LoadsTables => "loads tables",
                    Change::Writes => "writes",
                };
                write!(f, "workload \"{workload}\" {change} on {server}")
            }
            Self::Variant(name) => write!(
                f,
                "variant \"{name}\" has a setup file, or sets default_transaction_read_only"
            ),
            Self::Trial(name) => write!(f, "variant \"{name}\" changes the server's own tables"),
        }
    }
}

impl Plan {
    pub fn guards(&self) -> Guards {
        let xid_share = self.experiment.xid_share.share();
        Guards { allow_writes: self.allow_writes, patience: self.patience(), xid_share }
    }

    fn remotes(&self) -> impl Iterator<Item = &Variant> {
        self.variants.iter().filter(|variant| variant.installation().is_none())
    }

    /// If so, only one variant may be awake at a time.
    pub fn has_trial(&self) -> bool {
        self.variants.iter().any(|variant| variant.trial().is_some())
    }

    pub fn remote_writes(&self) -> Option<RemoteWrite<'_>> {
        if let Some(variant) = self.remotes().find(|variant| variant.trial().is_some()) {
            return Some(RemoteWrite::Trial(&variant.spec.name));
        }
        let server = &self.remotes().next()?.spec.name;
        let unguards =
            |v: &Variant| v.settings.keys().any(|name| name.ends_with("transaction_read_only"));
        let by_workload = self.workloads.iter().find_map(|workload| {
            Some(RemoteWrite::Workload {
                workload: &workload.name,
                change: workload.writes()?,
                server,
            })
        });
        by_workload.or_else(|| {
            let variant = self.remotes().find(|v| v.spec.setup.is_some() || unguards(v))?;
            Some(RemoteWrite::Variant(&variant.spec.name))
        })
    }

    /// A file as it is written, and with each set of variables put in.
    fn spellings(&self, text: &str) -> IndexSet<String> {
        let variable = Regex::new(r"::|:(\w+)").expect("the pattern is valid");
        let pairs = self.workloads.iter().flat_map(|w| self.remotes().map(move |v| (w, v)));
        let filled = pairs.map(|(workload, variant)| {
            let value = |found: &Captures| {
                let given = [&variant.spec.variables.0, &workload.variables.0];
                let value = given.iter().find_map(|values| values.get(found.get(1)?.as_str()));
                value.map_or(found[0].to_owned(), ToString::to_string)
            };
            variable.replace_all(text, value).into_owned()
        });
        std::iter::once(text.to_owned()).chain(filled).collect()
    }

    pub fn check_remote(&self) -> Result<()> {
        self.variants.iter().try_for_each(trial::check)?;
        let Some(remote) = self.remotes().next() else { return Ok(()) };
        let name = &remote.spec.name;
        let workloads = || self.workloads.iter();
        let setups =
            workloads().map(|w| &w.setup).chain(self.remotes().map(|v| &v.spec.setup)).flatten();
        let scripts = workloads().flat_map(|w| w.sources()).map(|script| (script, false));
        for (source, is_setup) in setups.map(|setup| (setup, true)).chain(scripts) {
            let file = source.path.display();
            let texts = self.spellings(&source.text);
            let find = |read: fn(&str) -> Option<String>| texts.iter().find_map(|text| read(text));
            if let Some(words) = find(reading::reconfigures) {
                let remedy =
                    match ["vacuum", "analy", "cluster"].iter().any(|w| words.starts_with(w)) {
                        true => "name the tables that it is for",
                        false => "do that yourself beforehand, and take it out of the file",
                    };
                refuse!("{file} has \"{words}\", which benchprobe never sends to {name}; {remedy}");
            }
            if let Some(words) = is_setup.then(|| find(reading::leaves_its_schema)).flatten() {
                refuse!(
                    "{file} has \"{words}\", but on {name} a setup file must stay in benchprobe's own schema. To make tables there, write one file that names no schema and leaves search_path alone. To try an index on a real table, use --apply and --undo. To measure on a dump, use --dump with --pg"
                );
            }
        }
        if let Some(deed) = self.remote_writes().filter(|_| !self.allow_writes) {
            let own = if let RemoteWrite::Workload { change: Change::LoadsTables, .. } = deed {
                ". A script that is to read your own pgbench tables must name their schema, as in public.pgbench_accounts"
            } else {
                ""
            };
            let place = match deed {
                RemoteWrite::Workload { .. } => ", which is not benchprobe's own server",
                RemoteWrite::Variant(_) => ", on a server that is not benchprobe's own",
                RemoteWrite::Trial(_) => "",
            };
            refuse!(
                "{deed}{place}; see what it would do with run --dry-run, and give --allow-writes if it may{own}"
            );
        }
        Ok(())
    }
}
