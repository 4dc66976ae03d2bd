//! Warns where the machine, or the way in which a cell is run on it, bends the cell's result.

use benchprobe_host::topology;
use benchprobe_model::notice::{Notice, NoticeCode};

use super::images::Images;
use super::method::Method;
use super::outcome::Run;
use super::resting::Watch;
use crate::instrument::measured::Measured;
use crate::plan::Plan;
use crate::plan::cell::Cell;
use crate::sys::process::placement;
use crate::sys::progress;

/// Of the time. A quota that is just used up holds processes back for less.
const MUCH_THROTTLING: f64 = 0.02;

/// What a cell's rounds have shown so far.
#[derive(Default)]
pub struct Distortions {
    rounds: u32,
    seen: Vec<NoticeCode>,
    said: Vec<NoticeCode>,
    rests: Watch,
}

impl Distortions {
    /// What is to be said after a round: once, and only what a third of the rounds have shown.
    pub fn after(
        &mut self,
        plan: &Plan,
        cell: &Cell,
        method: &Method,
        runs: &[Run],
    ) -> Vec<Notice> {
        let mut notices =
            if method.rests_clients() { self.rests.after(plan, cell, runs) } else { Vec::new() };
        let runs = Vec::from_iter(runs.iter().filter_map(Run::measured));
        let mut found = vec![(NoticeCode::CpuQuota, quota(method, &runs))];
        if !plan.has_remote() {
            found.extend([
                (NoticeCode::IoWorkers, helpers(cell, method, &runs)),
                (NoticeCode::MixedCores, mixed_cores(method)),
                (NoticeCode::PageImages, images(cell, method, &runs)),
            ]);
        }
        self.rounds += 1;
        for (code, message) in found.into_iter().filter_map(|(code, text)| Some((code, text?))) {
            self.seen.push(code);
            let times = self.seen.iter().filter(|&&seen| seen == code).count() as u32;
            if 3 * times >= self.rounds && !self.said.contains(&code) {
                self.said.push(code);
                notices.push(Notice::new(code, message));
            }
        }
        notices
    }
}

fn quota(method: &Method, runs: &[&Measured]) -> Option<String> {
    let shared = || runs.iter().map(|run| run.shared);
    let quota = shared().filter_map(|shared| shared.quota).reduce(f64::min)?;
    let is_throttled = shared().any(|shared| shared.throttled > MUCH_THROTTLING);
    let effect = match method.sliced {
        // A variant that saves up its quota while it is frozen is never throttled.
        true if is_throttled || method.exceeds(quota) => {
            "does not keep to slices, so one variant can gain at another's cost. Use --schedule blocks, or raise the quota"
        }
        false if is_throttled => {
            "throttled the runs, so the result holds only under that quota. Raise it to measure the machine"
        }
        _ => return None,
    };
    Some(format!("A cgroup's CPU quota of {:.0}% of a core {effect}.", 100.0 * quota))
}

fn helpers(cell: &Cell, method: &Method, runs: &[&Measured]) -> Option<String> {
    let cores = method.cores.filter(|&cores| cores < placement::cores().len() as u32)?;
    (cores <= cell.clients && runs.iter().any(|run| method.has_busy_helpers(run))).then(|| {
        format!(
            "In {}, I/O workers or other helpers of the server were at work and had no core of their own, so their work counts as the clients'. Raise --cores.",
            cell.title()
        )
    })
}

fn mixed_cores(method: &Method) -> Option<String> {
    let slow = placement::slow_cpus(method.cores);
    (!slow.is_empty()).then(|| {
        format!(
            "The runs could move between fast CPUs and slower ones ({}), which adds noise. Lower --cores, or choose one kind with taskset.",
            topology::list(&slow)
        )
    })
}

fn images(cell: &Cell, method: &Method, runs: &[&Measured]) -> Option<String> {
    let images = Images::unlike(runs).filter(|images| images.outlast(method.lengths.warmup))?;
    Some(format!(
        "The variants differ in their WAL in {}, with up to {:.1} full-page images a transaction, as just after a checkpoint. The difference may be far smaller later. Warm up for about {}, or let duration span checkpoints.",
        cell.title(),
        images.each,
        progress::roughly(images.settling())
    ))
}
