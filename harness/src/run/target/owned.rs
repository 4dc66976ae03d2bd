//! A variant's server: made and loaded once, then started anew for each run.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::Value;

use super::environment;
use crate::error::refuse;
use crate::experiment::file::Probe;
use crate::experiment::plan::{Plan, Planned};
use crate::experiment::source::Source;
use crate::experiment::workload::{Cell, JIT_FIXTURE};
use crate::process::{child, scratch};
use crate::progress;
use crate::server::account::Account;
use crate::server::cluster::Cluster;
use crate::server::connection::{Connection, Endpoint};

/// For the monitor, and for backends that have not quite gone.
const SPARE_CONNECTIONS: u32 = 10;
const PREWARM: &str = include_str!("../../sql/prewarm.sql");

/// What the harness adds to targets. Whatever instruments one variant instruments all.
#[derive(Clone, Copy)]
pub struct Instruments {
    pub extension: bool,
    /// Refills shared buffers after a restart.
    pub prewarm: bool,
}

pub struct Target<'plan> {
    plan: &'plan Plan,
    pub variant: &'plan Planned,
    pub cluster: Cluster,
    pub instruments: Instruments,
    pub has_jit: bool,
    /// Whether a run may have changed its data since the snapshot.
    pub written: bool,
}

/// The databases of a cluster: one for each size of pgbench's tables, as `(scale, fillfactor)`.
pub fn databases(plan: &Plan) -> IndexMap<Option<(u32, u32)>, String> {
    let mut databases = IndexMap::new();
    for size in plan.cells.iter().filter_map(|cell| size_of(plan, cell)) {
        let name = if databases.is_empty() {
            "bench".into()
        } else {
            format!("bench{}", databases.len() + 1)
        };
        databases.entry(Some(size)).or_insert(name);
    }
    if databases.is_empty() {
        databases.insert(None, "bench".into());
    }
    databases
}

fn size_of(plan: &Plan, cell: &Cell) -> Option<(u32, u32)> {
    Some((cell.scale?, plan.workload(cell).fillfactor.unwrap_or(100)))
}

pub fn database_of(plan: &Plan, cell: &Cell) -> String {
    let databases = databases(plan);
    databases.get(&size_of(plan, cell)).unwrap_or(&databases[0]).clone()
}

/// The files that set a variant up, in order, each once.
pub fn setups<'a>(plan: &'a Plan, variant: &'a Planned) -> Vec<&'a Source> {
    let mut setups = Vec::new();
    for setup in
        plan.experiment.workloads.iter().map(|w| &w.setup).chain([&variant.spec.setup]).flatten()
    {
        if !setups.contains(&setup) {
            setups.push(setup);
        }
    }
    setups
}

pub fn load_options((scale, fillfactor): (u32, u32)) -> [String; 4] {
    [
        "--initialize".into(),
        "--quiet".into(),
        format!("--scale={scale}"),
        format!("--fillfactor={fillfactor}"),
    ]
}

pub fn initdb_options(plan: &Plan, variant: &Planned) -> Vec<String> {
    let mut options = variant.spec.initdb.clone();
    // 18 turns checksums on, which would pass for a cost of the new version.
    let mixed = plan.variants.iter().any(|other| other.installation.major < 18);
    let chosen = options.iter().any(|option| option == "-k" || option.ends_with("data-checksums"));
    if variant.installation.major >= 18 && mixed && !chosen {
        options.push("--no-data-checksums".into());
    }
    options
}

/// The variant's settings, and those that the harness has to add.
pub fn settings(plan: &Plan, variant: &Planned) -> Result<IndexMap<String, String>> {
    let mut settings = variant.settings.clone();
    let clients = plan.most_clients();
    let enough = (clients + SPARE_CONNECTIONS).max(100).to_string();
    let connections = settings.entry("max_connections".into()).or_insert(enough);
    if connections.parse::<u32>().is_ok_and(|connections| connections < clients + 2) {
        refuse!(
            "max_connections = {connections} is too few for {clients} clients; leave it out to have it sized"
        );
    }
    Ok(settings)
}

impl<'plan> Target<'plan> {
    /// Makes the cluster, and finds out whether its server accepts the settings.
    pub fn create(
        plan: &'plan Plan,
        variant: &'plan Planned,
        folder: &Path,
        account: &Account,
    ) -> Result<Self> {
        let mut cluster = Cluster::at(folder, &variant.installation, account)?;
        cluster.settings = settings(plan, variant)?;
        cluster.provide_extension()?;
        cluster.initdb(&initdb_options(plan, variant))?;
        cluster.check_settings()?;
        let instruments = Instruments { extension: false, prewarm: false };
        Ok(Self { plan, variant, cluster, instruments, has_jit: false, written: false })
    }

    /// Starts the server, and says what it could be given.
    pub fn offer(&mut self) -> Result<Instruments> {
        self.cluster.start(None)?;
        let connection = self.admin("postgres")?;
        // A module built for a newer minor release may be there and still not load.
        let loads = |name| {
            let created = connection.execute(&format!("BEGIN; CREATE EXTENSION {name}"));
            connection.execute("ROLLBACK").and(created).is_ok()
        };
        let workloads = &self.plan.experiment.workloads;
        let extension =
            workloads.iter().any(|workload| workload.calls_extension()) && loads("benchprobe");
        if workloads.iter().any(|workload| workload.probe == Some(Probe::Jit)) {
            self.has_jit = connection.value(
                "SELECT to_json(pg_jit_available()) FROM set_config('jit', 'on', true)",
                &[],
            )?;
        }
        Ok(Instruments { extension, prewarm: loads("pg_prewarm") })
    }

    /// A connection that may write, whatever the variant's settings.
    fn admin(&self, database: &str) -> Result<Connection> {
        self.cluster.endpoint(database).with_settings(&SETUP_SETTINGS).connect()
    }

    /// Loads the running server and stops it. Returns its environment.
    pub fn load(&mut self, instruments: Instruments) -> Result<Value> {
        self.instruments = instruments;
        let databases = databases(self.plan);
        for (size, database) in &databases {
            self.admin("postgres")?.execute(&format!("CREATE DATABASE {database}"))?;
            self.fill(database, *size)?;
        }
        // ALTER SYSTEM in a setup file shows only after a restart.
        if setups(self.plan, self.variant)
            .iter()
            .any(|setup| setup.text.to_lowercase().contains("system"))
        {
            self.cluster.stop()?;
            self.cluster.start(None)?;
        }
        let environment =
            environment::describe(self.variant, &self.cluster.endpoint(&databases[0]).connect()?)?;
        self.cluster.stop()?;
        if self.plan.experiment.workloads.iter().any(|workload| workload.may_write_rows()) {
            self.cluster.take_snapshot()?;
        }
        self.cluster.settle()?;
        Ok(environment)
    }

    fn fill(&self, database: &str, size: Option<(u32, u32)>) -> Result<()> {
        let endpoint = self.cluster.endpoint(database).with_settings(&SETUP_SETTINGS);
        if let Some(size) = size {
            progress::status(format_args!(
                "{}: loading pgbench's tables at scale {}",
                self.variant.spec.name, size.0
            ));
            let mut pgbench =
                endpoint.client(self.plan.pgbench.clone(), load_options(size).map(OsString::from));
            child::run(&mut pgbench).context("loading pgbench's tables failed")?;
        }
        for setup in setups(self.plan, self.variant) {
            progress::status(format_args!(
                "{}: running {}",
                self.variant.spec.name,
                setup.path.display()
            ));
            self.run_setup(&endpoint, setup)?;
        }
        let connection = endpoint.connect()?;
        if self.instruments.prewarm {
            connection.execute("CREATE SCHEMA benchprobe_tools; CREATE EXTENSION IF NOT EXISTS pg_prewarm SCHEMA benchprobe_tools")?;
        }
        if self.instruments.extension {
            connection
                .execute("CREATE EXTENSION IF NOT EXISTS benchprobe; SELECT benchprobe.reset()")?;
        } else if self.has_jit {
            connection.execute(&format!("CREATE SCHEMA benchprobe; {JIT_FIXTURE}"))?;
        }
        if self.instruments.extension || self.has_jit {
            connection.execute("VACUUM benchprobe.jit_fixture")?;
        }
        Ok(())
    }

    /// Through psql, in the file's own folder, so that `\i` and `\copy` work as they do by hand.
    fn run_setup(&self, endpoint: &Endpoint, setup: &Source) -> Result<()> {
        let copy = self.cluster.log().with_file_name("setup.sql");
        scratch::private_file(&copy)?;
        fs::write(&copy, &setup.text)?;
        let options =
            ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--output=/dev/null", "--file=-"];
        let mut psql =
            endpoint.client(self.variant.installation.program("psql"), options.map(OsString::from));
        psql.current_dir(setup.path.parent().unwrap_or(Path::new("/")));
        let outcome = child::run_with_input(&mut psql, fs::File::open(&copy)?.into());
        let name = setup.path.display().to_string();
        outcome
            .map(drop)
            .map_err(|error| anyhow::anyhow!(error.to_string().replace("psql:<stdin>", &name)))
    }

    /// Starts the server as it was after loading, and returns where the cell's clients connect.
    pub fn wake(&mut self, cell: &Cell, cores: Option<u32>) -> Result<Endpoint> {
        if std::mem::take(&mut self.written) {
            self.cluster.restore()?;
        }
        self.cluster.start(cores)?;
        let database = database_of(self.plan, cell);
        let workload = self.plan.workload(cell);
        if self.instruments.prewarm && (workload.script.is_some() || cell.scale.is_some()) {
            self.admin(&database)?.execute(PREWARM)?;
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

const SETUP_SETTINGS: [&str; 3] =
    ["default_transaction_read_only=off", "statement_timeout=0", "jit=off"];
