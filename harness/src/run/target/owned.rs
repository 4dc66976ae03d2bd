//! A throwaway cluster as a target: made and loaded once, then started anew for each run.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::fill::{self, SETUP_SETTINGS};
use super::{Instruments, layout};
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::workload::{Cell, JIT_FIXTURE};
use crate::run::environment;
use crate::server::account::Account;
use crate::server::cluster::Cluster;
use crate::server::connection::{Connection, Endpoint};
use crate::server::installation::Installation;

const PREWARM: &str = include_str!("../../../sql/prewarm.sql");
const PRELOAD: &str = "shared_preload_libraries";
const STATEMENTS: &str = "pg_stat_statements";

pub struct Owned<'plan> {
    plan: &'plan Plan,
    variant: &'plan Planned,
    pub cluster: Cluster,
    /// Whether a run may have changed its data since the snapshot.
    pub written: bool,
}

/// Whether a variant's own settings load pg_stat_statements.
fn preloads_statements(variant: &Planned) -> bool {
    variant.settings.get(PRELOAD).is_some_and(|libraries| libraries.contains(STATEMENTS))
}

impl<'plan> Owned<'plan> {
    /// Makes the cluster, and finds out whether its server accepts the settings.
    pub fn create(
        plan: &'plan Plan,
        variant: &'plan Planned,
        build: &Installation,
        folder: &Path,
        account: &Account,
    ) -> Result<Self> {
        let mut cluster = Cluster::at(folder, build, account)?;
        cluster.settings = layout::settings(plan, variant)?;
        cluster.provide_extension()?;
        cluster.initdb(&layout::initdb_options(plan, variant))?;
        cluster.check_settings()?;
        Ok(Self { plan, variant, cluster, written: false })
    }

    /// Starts the server, and says what it could be given.
    pub fn offer(&mut self) -> Result<(Instruments, Connection)> {
        self.cluster.start(None, &[])?;
        let connection = self.admin("postgres").connect()?;
        // A module built for a newer minor release may be there and still not load.
        let loads = |name: &str| {
            let created = connection.execute(&format!("BEGIN; CREATE EXTENSION {name}"));
            connection.execute("ROLLBACK").and(created).is_ok()
        };
        // Where it is what the variants differ in, adding it to all would hide its cost.
        let uses_query_ids = |other: &Planned| {
            preloads_statements(other) || other.settings.contains_key("compute_query_id")
        };
        let ours_to_add = !self.plan.variants.iter().any(uses_query_ids);
        let instruments = Instruments {
            extension: self.plan.calls_extension() && loads("benchprobe"),
            prewarm: loads("pg_prewarm"),
            statements: (ours_to_add || preloads_statements(self.variant)) && loads(STATEMENTS),
        };
        Ok((instruments, connection))
    }

    fn admin(&self, database: &str) -> Endpoint {
        self.cluster.endpoint(database).with_settings(&SETUP_SETTINGS)
    }

    /// Loads the running server and stops it. Returns its environment.
    pub fn load(&mut self, instruments: Instruments, has_jit: bool) -> Result<Value> {
        let databases = layout::databases(self.plan);
        for (dataset, database) in &databases {
            self.admin("postgres").connect()?.execute(&format!("CREATE DATABASE {database}"))?;
            let endpoint = self.admin(database);
            dataset.iter().try_for_each(|&dataset| {
                fill::dataset(self.plan, self.variant, &endpoint, dataset)
            })?;
            fill::setups(self.plan, self.variant, &endpoint)?;
            self.instrument(&endpoint.connect()?, instruments, has_jit)?;
        }
        // ALTER SYSTEM in a setup file shows only after a restart.
        if layout::setups(self.plan, self.variant)
            .iter()
            .any(|setup| setup.text.to_lowercase().contains("system"))
        {
            self.cluster.stop()?;
            self.cluster.start(None, &[])?;
        }
        let connection = self.cluster.endpoint(&databases[0]).connect()?;
        let overridden = "SELECT name FROM pg_settings WHERE source IN ('database', 'user', 'database user', 'global')";
        for name in connection.column(overridden, &[])? {
            let asked = self.variant.settings.contains_key(&name.to_lowercase());
            ensure!(
                !asked,
                "a setup file overrides {name} with ALTER DATABASE or ALTER ROLE; set it in one place"
            );
        }
        let environment = environment::of_cluster(self.variant, &connection, &self.cluster)?;
        self.cluster.stop()?;
        if self.plan.experiment.workloads.iter().any(|workload| workload.may_write_rows()) {
            self.cluster.take_snapshot()?;
        }
        self.cluster.settle()?;
        Ok(environment)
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
        let needs_fixture = has_jit && self.plan.probes_jit();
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
        if std::mem::take(&mut self.written) {
            self.cluster.restore()?;
        }
        let mut extra = Vec::new();
        if instruments.statements && !preloads_statements(self.variant) {
            let own =
                self.variant.settings.get(PRELOAD).filter(|libraries| !libraries.trim().is_empty());
            extra.push(format!(
                "{PRELOAD}={}{STATEMENTS}",
                own.map_or(String::new(), |own| format!("{own},"))
            ));
            extra.push(format!("{STATEMENTS}.save=off"));
        }
        self.cluster.start(cores, &extra)?;
        self.written = true;
        let database = layout::database_of(self.plan, cell);
        if instruments.prewarm
            && (self.plan.workload(cell).script.is_some() || cell.scale.is_some())
        {
            self.admin(&database).connect()?.execute(PREWARM)?;
        }
        Ok(self.cluster.endpoint(&database))
    }

    pub fn rest(&mut self) -> Result<()> {
        if self.written && self.cluster.has_snapshot() {
            self.cluster.abandon();
        }
        self.cluster.stop()
    }
}
