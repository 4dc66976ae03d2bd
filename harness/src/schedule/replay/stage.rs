//! The variants' servers, woken and connected to for one pass or round.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benchprobe_host::process::{self, Usage};
use benchprobe_model::notice::Notice;

use crate::instrument::monitor::OutOfIds;
use crate::load::replay::crowd::Crowd;
use crate::load::replay::script::{Rules, Writes};
use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::plan::variant::Site;
use crate::sys::error::refuse;
use crate::target::fill::SETUP_SETTINGS;
use crate::target::{Target, room};

/// For a throwaway cluster, unless its variant has its own. An error in its log would quote a value,
/// and a second's wait for each deadlock would drown all else.
const SETTINGS: [(&str, &str); 2] = [("log_min_messages", "log"), ("deadlock_timeout", "20ms")];
const NEXT_XID: &str = "SELECT txid_snapshot_xmax(txid_current_snapshot())";

pub struct Stage<'a, 'plan> {
    pub plan: &'plan Plan,
    /// The plan's one cell, which stands for the whole log.
    pub cell: &'plan Cell,
    pub rules: Rules,
    /// How long an execution may take on the baseline.
    pub timeout: Duration,
    /// The baseline's first. All that is kept for each variant is in this order.
    targets: Vec<&'a mut Target<'plan>>,
}

/// One variant, awake.
pub struct Side {
    pub crowd: Crowd,
    pub admin: Connection,
    /// Of a throwaway cluster.
    pub postmaster: Option<i32>,
    first_xid: i64,
    last_xid: Option<i64>,
}

impl Side {
    /// The CPU time of the server's processes that serve no connection of ours.
    pub fn background_seconds(&self) -> f64 {
        let (mut helpers, ours) =
            (self.postmaster.map_or(Vec::new(), process::children), self.crowd.pids());
        helpers.retain(|pid| !ours.contains(pid) && *pid != self.admin.pid());
        Usage::of(&helpers).cpu
    }
}

/// `is_restored` is whether every throwaway cluster keeps a copy of its data.
fn rules(plan: &Plan, is_restored: bool) -> Result<Rules> {
    let mut is_pooled = false;
    for variant in &plan.variants {
        if let Site::Remote(endpoint) = &variant.site {
            is_pooled |= !endpoint.connect()?.is_direct()?;
        }
    }
    if plan.has_remote() && !room::is_enough_for_all(plan, plan.cells[0].clients) {
        refuse!(
            "there are too few connections for the clients of all variants at once; use fewer clients"
        );
    }
    let writes = match plan.has_remote() {
        true if !plan.allow_writes => Writes::LeftOut,
        false if is_restored => Writes::Committed,
        _ => Writes::RolledBack,
    };
    Ok(Rules { writes, is_borrowed: plan.has_remote(), is_pooled })
}

impl<'a, 'plan> Stage<'a, 'plan> {
    pub fn new(plan: &'plan Plan, targets: Vec<&'a mut Target<'plan>>) -> Result<Self> {
        let cell = &plan.cells[0];
        let is_restored = targets.iter().all(|t| t.cluster().is_some_and(Cluster::has_snapshot));
        let usual = (plan.experiment.budget.0 / 10).max(Duration::from_secs(1));
        let timeout = cell.workload.timeout.unwrap_or(usual);
        Ok(Self { plan, cell, rules: rules(plan, is_restored)?, timeout, targets })
    }

    pub fn variants(&self) -> usize {
        self.targets.len()
    }

    pub fn name(&self, variant: usize) -> &'plan str {
        &self.targets[variant].variant.spec.name
    }

    /// The settings in which a variant differs from the baseline.
    pub fn differing_settings(
        &self,
        variant: usize,
    ) -> impl Iterator<Item = &'plan str> + use<'plan> {
        self.targets[variant].variant.differing_settings(self.targets[0].variant)
    }

    /// Whether a variant's rows lie in the baseline's order, as they do not on another running server.
    pub fn shares_layout(&self, variant: usize) -> bool {
        self.targets[variant].variant.spec.dsn == self.targets[0].variant.spec.dsn
    }

    /// Wakes the first few variants in this order, on their data as it was loaded.
    pub fn open(&mut self, order: &[usize], cores: Option<u32>, clients: u32) -> Result<Vec<Side>> {
        let mut free = Vec::from_iter(self.targets.iter_mut().map(|target| Some(&mut **target)));
        let mut targets = Vec::from_iter(order.iter().filter_map(|&index| free[index].take()));
        Target::rouse(&mut targets, self.cell, cores, false);
        let mut sides = Vec::new();
        for (index, target) in order.iter().zip(targets) {
            let variant = target.variant;
            let mut wake = || {
                let access = target.wake(self.cell, cores, false)?;
                let postmaster = target.cluster().and_then(Cluster::pid);
                let (mut endpoint, mut watcher) = (access.endpoint, access.watcher);
                if postmaster.is_some() {
                    let free =
                        SETTINGS.iter().filter(|(name, _)| !variant.settings.contains_key(*name));
                    let settings =
                        Vec::from_iter(free.map(|(name, value)| format!("{name}={value}")));
                    endpoint = endpoint.with_settings(&settings);
                    watcher = watcher.with_settings(&SETUP_SETTINGS);
                }
                let admin = watcher.connect()?;
                let first_xid = admin.value(NEXT_XID, &[])?;
                let crowd = Crowd::connect(endpoint, clients, self.rules, self.timeout)?;
                anyhow::Ok(Side { crowd, admin, postmaster, first_xid, last_xid: access.last_xid })
            };
            sides.push((index, wake().with_context(|| variant.spec.name.clone())?));
        }
        sides.sort_by_key(|side| side.0);
        Ok(sides.into_iter().map(|side| side.1).collect())
    }

    /// `wrote` is whether anything is known to have written.
    pub fn close(&mut self, sides: Vec<Side>, wrote: bool) -> Result<()> {
        let (awake, mut has_ids) = (sides.len(), true);
        let mut written = Vec::new();
        for (target, side) in self.targets.iter_mut().zip(sides) {
            let next = side.admin.value::<i64>(NEXT_XID, &[]).ok();
            has_ids &= !wrote || next.zip(side.last_xid).is_none_or(|(next, last)| next < last);
            written.push(wrote || next != Some(side.first_xid));
            drop(side);
            target.leave(written[written.len() - 1], false);
        }
        for (target, wrote) in self.targets[..awake].iter_mut().zip(written) {
            target.rest(wrote).with_context(|| target.variant.spec.name.clone())?;
        }
        ensure!(has_ids, OutOfIds);
        Ok(())
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.targets.iter_mut().flat_map(|target| target.take_notices()).collect()
    }
}
