//! Throwaway clusters as a target: one for each dataset, loaded once and started anew for each run.

use std::path::Path;

use anyhow::{Result, ensure};
use benchprobe_model::experiment::Environment;

use super::cache;
use super::fill::{self, SETUP_SETTINGS};
use crate::instrument::{Instruments, environment};
use crate::pg::account::Account;
use crate::pg::cluster::Cluster;
use crate::pg::connection::{Connection, Endpoint};
use crate::pg::installation::Installation;
use crate::pg::launch::Launch;
use crate::plan::cell::Cell;
use crate::plan::layout::{DATABASE, Layout};
use crate::plan::variant::Variant;
use crate::spec::dataset::Dataset;
use crate::spec::workload::{JIT_FIXTURE, Workload};
use crate::store::home::Home;
use crate::sys::process::scratch;
use crate::sys::progress;

const PREWARM: &str = include_str!("../../sql/prewarm.sql");
const PRELOAD: &str = "shared_preload_libraries";
const STATEMENTS: &str = "pg_stat_statements";

/// A dataset is loaded without WAL, and alike for every variant.
const LOADING_SETTINGS: [(&str, &str); 5] = [
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    ("max_wal_size", "64MB"),
    ("maintenance_work_mem", "256MB"),
    ("fsync", "off"),
];

struct Loaded {
    cluster: Cluster,
    /// Whether a run may have changed its data since the snapshot.
    written: bool,
}

pub struct Owned<'plan> {
    layout: Layout<'plan>,
    /// One for each of the layout's slots.
    slots: Vec<Loaded>,
    /// The one that was last started.
    current: usize,
}

fn admin(cluster: &Cluster, database: &str) -> Endpoint {
    cluster.endpoint(database).with_settings(&SETUP_SETTINGS)
}

/// Whether a variant's own settings load pg_stat_statements.
fn preloads_statements(variant: &Variant) -> bool {
    variant.settings.get(PRELOAD).is_some_and(|libraries| libraries.contains(STATEMENTS))
}

impl<'plan> Owned<'plan> {
    /// Makes the cluster, and finds out whether its server accepts the settings.
    pub fn create(
        layout: Layout<'plan>,
        build: &Installation,
        folder: &Path,
        account: &Account,
    ) -> Result<Self> {
        scratch::passable(folder)?;
        let mut slots = Vec::new();
        for number in 0..layout.slots.len() {
            let mut cluster = Cluster::at(&folder.join(number.to_string()), build, account)?;
            cluster.settings = layout.settings()?;
            let spec = &layout.variant.spec;
            cluster.launch = Launch {
                env: spec.env.0.clone(),
                wrapper: spec.wrapper.0.clone(),
                mitigations: spec.mitigations,
            };
            cluster.provide_extension()?;
            slots.push(Loaded { cluster, written: false });
        }
        slots[0].cluster.initdb(&layout.initdb)?;
        slots[0].cluster.check_settings()?;
        Ok(Self { layout, slots, current: 0 })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.slots[self.current].cluster
    }

    fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.slots[self.current].cluster
    }

    /// Starts the server, and says what it could be given.
    pub fn offer(&mut self) -> Result<(Instruments, Connection)> {
        self.cluster_mut().start(None, &[])?;
        let connection = admin(self.cluster(), "postgres").connect()?;
        // A module built for a newer minor release may be there and still not load.
        let loads = |name: &str| {
            let created = connection.execute(&format!("BEGIN; CREATE EXTENSION {name}"));
            connection.execute("ROLLBACK").and(created).is_ok()
        };
        // Where it is what the variants differ in, adding it to all would hide its cost.
        let uses_query_ids = |other: &Variant| {
            preloads_statements(other) || other.settings.contains_key("compute_query_id")
        };
        let ours_to_add = !self.layout.peers.iter().any(uses_query_ids);
        let instruments = Instruments {
            extension: self.layout.any_workload(Workload::calls_extension) && loads("benchprobe"),
            prewarm: loads("pg_prewarm"),
            statements: (ours_to_add || preloads_statements(self.layout.variant))
                && loads(STATEMENTS),
        };
        Ok((instruments, connection))
    }

    /// Loads each cluster and leaves it stopped. Returns the first one's environment.
    pub fn load(
        &mut self,
        instruments: Instruments,
        has_jit: bool,
        home: &Home,
        scratch: &Path,
    ) -> Result<Environment> {
        self.cluster_mut().stop()?;
        let mut environment = None;
        for (index, slot) in self.layout.slots.clone().into_iter().enumerate() {
            self.current = index;
            let dataset = slot.dataset;
            dataset.iter().try_for_each(|&dataset| self.provide(dataset, home, scratch))?;
            self.cluster_mut().start(None, &[])?;
            if dataset.is_none() {
                self.create_database()?;
            }
            environment = environment.or(Some(self.set_up(instruments, has_jit)?));
            let (memory_limit, cluster) = (self.layout.memory_limit, self.cluster_mut());
            cluster.stop()?;
            if slot.is_restored() {
                cluster.take_snapshot()?;
            }
            memory_limit.iter().try_for_each(|limit| cluster.limit_memory(limit.0))?;
            cluster.settle()?;
        }
        Ok(environment.unwrap_or_default())
    }

    fn create_database(&self) -> Result<()> {
        admin(self.cluster(), "postgres").connect()?.execute(&format!("CREATE DATABASE {DATABASE}"))
    }

    /// Gives the current cluster its dataset, from the cache if it is there.
    fn provide(&mut self, dataset: Dataset, home: &Home, scratch: &Path) -> Result<()> {
        let (layout, variant) = (&self.layout.clone(), self.layout.variant);
        let entry = cache::Entry::of(home, layout, dataset);
        if let Some(data) = entry.as_ref().and_then(cache::Entry::data) {
            progress::status(format_args!("{}: reusing {dataset}", variant.spec.name));
            return self.cluster().copy_from(&data);
        }
        if self.current > 0 {
            self.cluster().initdb(&layout.initdb)?;
        }
        let loading = LOADING_SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let loading = loading.into_iter().chain(variant.shaping_settings()).collect();
        let own = std::mem::replace(&mut self.cluster_mut().settings, loading);
        self.cluster_mut().start(None, &[])?;
        self.create_database()?;
        fill::dataset(layout, &admin(self.cluster(), DATABASE), None, dataset, scratch)?;
        self.cluster_mut().stop()?;
        self.cluster_mut().settings = own;
        // The copy must leave room for all that the experiment needs.
        let needed: u64 = layout.peers.iter().map(|peer| layout.disk_bytes(peer)).sum();
        match entry {
            Some(entry) if scratch::free_bytes(&home.path)? > needed + dataset.bytes() => {
                entry.keep(self.cluster())
            }
            _ => Ok(()),
        }
    }

    /// Runs the setup files on the current cluster, which is running, and returns its environment.
    fn set_up(&mut self, instruments: Instruments, has_jit: bool) -> Result<Environment> {
        let endpoint = admin(self.cluster(), DATABASE);
        fill::setups(&self.layout, &endpoint)?;
        self.instrument(&endpoint.connect()?, instruments, has_jit)?;
        // ALTER SYSTEM in a setup file shows only after a restart.
        if self.layout.setups.iter().any(|setup| setup.text.to_lowercase().contains("system")) {
            self.cluster_mut().stop()?;
            self.cluster_mut().start(None, &[])?;
        }
        let connection = self.cluster().endpoint(DATABASE).connect()?;
        let overridden = "SELECT name FROM pg_settings WHERE source IN ('database', 'user', 'database user', 'global')";
        for name in connection.column(overridden, &[])? {
            let asked = self.layout.variant.settings.contains_key(&name.to_lowercase());
            ensure!(
                !asked,
                "a setup file overrides {name} with ALTER DATABASE or ALTER ROLE; set it in one place"
            );
        }
        environment::of_cluster(self.layout.variant, &connection, self.cluster())
    }

    fn instrument(
        &self,
        connection: &Connection,
        instruments: Instruments,
        has_jit: bool,
    ) -> Result<()> {
        connection.execute("CREATE SCHEMA benchprobe_tools")?;
        for (wanted, name) in
            [(instruments.prewarm, "pg_prewarm"), (instruments.statements, STATEMENTS)]
        {
            if wanted {
                connection.execute(&format!(
                    "CREATE EXTENSION IF NOT EXISTS {name} SCHEMA benchprobe_tools"
                ))?;
            }
        }
        let needs_fixture = has_jit && self.layout.any_workload(Workload::probes_jit);
        if instruments.extension {
            connection
                .execute("CREATE EXTENSION IF NOT EXISTS benchprobe; SELECT benchprobe.reset()")?;
        } else if needs_fixture {
            connection.execute(&format!("CREATE SCHEMA benchprobe; {JIT_FIXTURE}"))?;
        }
        if instruments.extension || needs_fixture {
            connection.execute("VACUUM benchprobe.jit_fixture")?;
        }
        Ok(())
    }

    /// Starts the server as it was after loading, and returns where the cell's clients connect.
    pub fn wake(
        &mut self,
        cell: &Cell,
        cores: Option<u32>,
        instruments: Instruments,
    ) -> Result<Endpoint> {
        self.current = self.layout.slot_of(cell);
        if std::mem::replace(&mut self.slots[self.current].written, true) {
            self.cluster_mut().restore()?;
        }
        let mut extra = Vec::new();
        if instruments.statements && !preloads_statements(self.layout.variant) {
            let own = self
                .layout
                .variant
                .settings
                .get(PRELOAD)
                .filter(|libraries| !libraries.trim().is_empty());
            extra.push(format!(
                "{PRELOAD}={}{STATEMENTS}",
                own.map_or(String::new(), |own| format!("{own},"))
            ));
            extra.push(format!("{STATEMENTS}.save=off"));
        }
        self.cluster_mut().start(cores, &extra)?;
        if instruments.prewarm && (cell.workload.source().is_some() || cell.dataset.is_some()) {
            admin(self.cluster(), DATABASE).connect()?.execute(PREWARM)?;
        }
        Ok(self.cluster().endpoint(DATABASE))
    }

    /// After a run that went well. `wrote` is whether it took any transaction id.
    pub fn rest(&mut self, wrote: bool) -> Result<()> {
        self.slots[self.current].written = wrote;
        if wrote && self.cluster().has_snapshot() {
            self.abandon();
        }
        self.cluster_mut().stop()
    }

    pub fn abandon(&mut self) {
        self.cluster_mut().abandon();
    }
}
