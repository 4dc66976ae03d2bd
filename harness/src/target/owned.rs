//! Throwaway clusters as a target: one for each dataset, loaded once and started anew for each round.

mod waking;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use benchprobe_model::experiment::Environment;
use benchprobe_model::notice::{Notice, NoticeCode};
use serde_json::json;

use super::census::Census;
use super::databases::Databases;
use super::fill::{self, SETUP_SETTINGS};
use super::{cache, given};
use crate::instrument::programs::Programs;
use crate::instrument::{Instruments, environment};
use crate::pg::account::Account;
use crate::pg::cluster::{self, Cluster, RESERVED_SETTINGS};
use crate::pg::connection::{Connection, Endpoint};
use crate::pg::initdb::Initdb;
use crate::pg::installation::Installation;
use crate::pg::launch::Launch;
use crate::plan::layout::{DATABASE, Layout, MAX_CONNECTIONS};
use crate::plan::setup::{Inheritance, Stage};
use crate::plan::variant::Variant;
use crate::spec::dataset::Dataset;
use crate::spec::workload::{JIT_FIXTURE, Workload};
use crate::store::home::Home;
use crate::sys::process::scratch;
use crate::sys::progress;

const PRELOAD: &str = "shared_preload_libraries";
const STATEMENTS: &str = "pg_stat_statements";

/// A dataset is loaded without WAL, and alike for every variant.
const LOADING_SETTINGS: [(&str, &str); 6] = [
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    ("archive_mode", "off"),
    ("autovacuum", "off"),
    ("maintenance_work_mem", "256MB"),
    ("fsync", "off"),
];
/// The server needs two segments, if that is more.
const LOADING_WAL_BYTES: u64 = 64 << 20;

struct Loaded {
    cluster: Cluster,
    /// Whether a run may have changed its data since the snapshot.
    written: bool,
}

/// What a server was started with.
#[derive(PartialEq)]
struct Start {
    slot: usize,
    /// Settings beyond its own.
    extra: Vec<String>,
    /// `None` where it can be moved to other cores afterwards.
    fixed_cores: Option<Option<u32>>,
    layout: Option<u32>,
}

pub struct Owned<'plan> {
    // First, so that it has ended before its folder goes.
    initdb: Option<Initdb>,
    layout: Layout<'plan>,
    /// One for each of the layout's slots.
    slots: Vec<Loaded>,
    /// The one that was last started.
    current: usize,
    start: Option<Start>,
    /// The connection that is filling its shared buffers.
    warming: Option<Connection>,
    /// Whether an earlier run on this start wrote.
    was_written: bool,
    programs: Programs,
    /// Its shared_preload_libraries, wherever they were set.
    preloaded: String,
    /// Whether a setup file's max_connections counts, as it does in all but experiments of 0.1.0.
    pub heeds_alter_system: bool,
    pub censuses: Vec<Census>,
    pub notices: Vec<Notice>,
    /// What set-up did that may explain a failed run.
    pub hint: Option<String>,
}

fn admin(cluster: &Cluster, database: &str) -> Endpoint {
    cluster.endpoint(database).with_settings(&SETUP_SETTINGS)
}

/// Whether a variant's own settings load pg_stat_statements.
fn preloads_statements(variant: &Variant) -> bool {
    variant.settings.get(PRELOAD).is_some_and(|libraries| libraries.contains(STATEMENTS))
}

impl<'plan> Owned<'plan> {
    /// Begins to make the cluster, so that several can be made at once.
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
                sealed: layout.slots[number].dataset.and_then(Dataset::given).map(|_| build.major),
                ..Launch::default()
            };
            cluster.provide_extension()?;
            slots.push(Loaded { cluster, written: false });
        }
        Ok(Self {
            initdb: Some(slots[0].cluster.begin_initdb(&layout.initdb)?),
            layout,
            slots,
            current: 0,
            start: None,
            warming: None,
            was_written: false,
            programs: Programs::default(),
            preloaded: String::new(),
            heeds_alter_system: true,
            censuses: Vec::new(),
            notices: Vec::new(),
            hint: None,
        })
    }

    /// Waits for the cluster, and finds out whether its server accepts the settings.
    pub fn await_creation(&mut self) -> Result<()> {
        self.initdb.take().map(Initdb::finish).transpose()?;
        self.cluster().check_settings()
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
            self.fill(home, scratch)?;
            self.notices.extend(given::notes::notices(&self.cluster().data()));
            self.start_as_set_up()?;
            self.instrument(&admin(self.cluster(), DATABASE).connect()?, instruments, has_jit)?;
            environment = environment.or(Some(self.describe()?));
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

    /// Takes the current cluster through each stage that it has not inherited, and leaves a copy in
    /// `scratch` for each variant that inherits from it.
    fn fill(&mut self, home: &Home, scratch: &Path) -> Result<()> {
        let (variant, slot) = (self.layout.variant, self.current);
        let dataset = self.layout.slots[slot].dataset;
        let copy_for = |heir: &Variant| scratch.join(format!("copy-{}-{slot}", heir.position));
        let is_inherited = copy_for(variant).exists();
        if is_inherited {
            self.cluster().take_over(&copy_for(variant))?;
        }
        for stage in [Stage::Dataset, Stage::Common, Stage::Own] {
            match (stage, dataset) {
                _ if is_inherited && variant.inherits_to(stage) => {}
                (Stage::Dataset, Some(dataset)) => self.provide(dataset, home, scratch)?,
                (Stage::Dataset, None) => {
                    self.cluster_mut().start(None, &[])?;
                    self.create_database()?;
                    self.cluster_mut().stop()?;
                }
                _ => self.set_up(stage, dataset)?,
            }
            let copy = Some(Inheritance { from: variant.position, stage });
            let heirs = self.layout.peers.iter().filter(|peer| peer.inherits == copy);
            for heir in heirs.filter(|_| self.cluster().can_be_copied()) {
                progress::status(format_args!("{}: copying the cluster", heir.spec.name));
                cluster::copy(&self.cluster().data(), &copy_for(heir))?;
            }
        }
        Ok(())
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
        let wal_bytes = LOADING_WAL_BYTES.max(2 * self.cluster().segment_bytes()?);
        let wal = ("max_wal_size".to_owned(), format!("{}MB", wal_bytes >> 20));
        let loading =
            loading.into_iter().chain([wal]).chain(layout.loading_settings(dataset)).collect();
        let own = std::mem::replace(&mut self.cluster_mut().settings, loading);
        if let Dataset::Given(data) = dataset {
            given::load(layout, data, self.cluster_mut(), &home.account)?;
        } else {
            self.cluster_mut().start(None, &[])?;
            self.create_database()?;
            fill::dataset(layout, &admin(self.cluster(), DATABASE), None, dataset, scratch)?;
        }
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

    /// Runs one stage's setup files on the current cluster, which is stopped before and after.
    fn set_up(&mut self, stage: Stage, dataset: Option<Dataset>) -> Result<()> {
        let variant = self.layout.variant;
        let setups = Vec::from_iter(variant.setups.iter().filter(|setup| setup.stage == stage));
        if setups.is_empty() {
            return Ok(());
        }
        // Whether it got round to a table would be a matter of luck.
        self.cluster_mut().start(None, &["autovacuum=off".into()])?;
        let endpoint = admin(self.cluster(), DATABASE);
        let before = Databases::read(&endpoint)?;
        setups.iter().try_for_each(|setup| fill::setup(&self.layout, &endpoint, dataset, setup))?;
        Databases::read(&endpoint)?.check_since(&before)?;
        if self.layout.takes_census {
            let place = (self.current, stage);
            self.censuses.push(Census::take(&endpoint.connect()?, None, variant, place)?);
        }
        self.cluster_mut().stop()
    }

    /// Starts the current cluster. Its command line beats ALTER SYSTEM, so what the harness only chose
    /// for want of a value gives way, and the rest is noted.
    fn start_as_set_up(&mut self) -> Result<()> {
        self.cluster_mut().start(None, &[])?;
        let variant = self.layout.variant;
        if variant.setups.is_empty() {
            return Ok(());
        }
        let endpoint = admin(self.cluster(), DATABASE);
        self.hint = Databases::read(&endpoint)?.hint();
        let altered: BTreeMap<String, String> =
            endpoint.connect()?.value(include_str!("../../sql/file_settings.sql"), &[])?;
        for (name, value) in altered {
            let ours = self.cluster().settings.get(&name);
            let winner = match variant.settings.contains_key(&name) {
                _ if ours == Some(&value) => continue,
                true => "the experiment's settings override it",
                false if name == MAX_CONNECTIONS && self.heeds_alter_system => {
                    self.layout.check_connections(&value)?;
                    self.cluster_mut().stop()?;
                    self.cluster_mut().settings.shift_remove(&name);
                    self.cluster_mut().start(None, &[])?;
                    continue;
                }
                false if ours.is_some() || RESERVED_SETTINGS.contains(&name.as_str()) => {
                    "benchprobe overrides it"
                }
                false => continue,
            };
            let message = format!(
                "A setup file of {} sets {name} with ALTER SYSTEM, but {winner}. Set it in one place.",
                variant.spec.name
            );
            self.notices.push(Notice::new(NoticeCode::SettingOverridden, message));
        }
        Ok(())
    }

    /// The environment of the current cluster, which is running.
    fn describe(&mut self) -> Result<Environment> {
        let connection = self.cluster().endpoint(DATABASE).connect()?;
        let overridden = "SELECT name FROM pg_settings WHERE source IN ('database', 'user', 'database user', 'global')";
        for name in connection.column(overridden, &[])? {
            let asked = self.layout.variant.settings.contains_key(&name.to_lowercase());
            ensure!(
                !asked,
                "a setup file overrides {name} with ALTER DATABASE or ALTER ROLE; set it in one place"
            );
        }
        self.preloaded = connection.column(&format!("SHOW {PRELOAD}"), &[])?.concat();
        let scripts = self.layout.cells.iter().filter_map(|cell| cell.workload.source());
        let texts = Vec::from_iter(scripts.map(|script| script.text.as_str()));
        self.programs =
            Programs::find(self.cluster(), &admin(self.cluster(), DATABASE).connect()?, &texts)?;
        let mut facts = environment::of_cluster(self.layout.variant, &connection, self.cluster())?;
        facts.insert(environment::PROGRAMS.into(), json!(self.programs.digests()));
        Ok(facts)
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
}
