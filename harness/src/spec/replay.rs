//! A workload that is a server's log, or a capture of one.

use std::rc::Rc;

use anyhow::Result;
use benchprobe_capture::{Capture, Options};
use benchprobe_model::experiment::Measure;

use super::file;
use super::keywords::Schedule;
use super::source::Source;
use crate::sys::error::{bad_input, refuse};
use crate::sys::progress;

impl file::Workload {
    /// Its log, read, with the name that the workload has unless it is given one.
    pub fn read_log(&mut self) -> Result<Option<(String, Rc<Capture>)>> {
        let Some(path) = self.replay.clone() else { return Ok(None) };
        self.check_replay_keys()?;
        progress::status(format_args!("reading {}", path.display()));
        let options = Options { database: self.database.clone(), ..Options::default() };
        let capture = benchprobe_capture::load(std::slice::from_ref(&path), &options);
        let capture = capture.map_err(|error| bad_input!("{error}"))?;
        self.replay = Some(std::path::absolute(&path)?);
        Ok(Some((Source::at(&path).stem(), capture.into())))
    }

    fn check_replay_keys(&self) -> Result<()> {
        let is_other = self.probe.is_some() || self.builtin.is_some() || self.sysbench.is_some();
        if self.script.is_some() || is_other || !self.tpch.is_empty() {
            refuse!("a workload with replay cannot have script, probe, builtin, sysbench or tpch");
        } else if self.clients.0.len() > 1 {
            refuse!("a replay takes one number of clients; make an experiment for each");
        }
        let keys = [
            ("measure", self.measure == Measure::Leak),
            ("threads", !self.threads.is_empty()),
            ("protocol", !self.protocol.is_empty()),
            ("scale", !self.scale.is_empty()),
            ("rate", !self.rate.is_empty()),
            ("duration", self.duration.is_some()),
            ("warmup", self.warmup.is_some()),
            ("iterations", self.iterations.is_some()),
            ("connect", self.connect),
            ("max_tries", self.max_tries.is_some()),
        ];
        match keys.iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => refuse!(
                "{key} does not apply to a replay, which sends what the log has for as long as --budget allows; remove it"
            ),
            None => Ok(()),
        }
    }
}

/// Refuses what an experiment with a replay cannot do.
pub fn check(experiment: &file::Experiment, is_apart: bool) -> Result<()> {
    if experiment.workloads.iter().all(|workload| workload.replay.is_none()) {
        Ok(())
    } else if experiment.workloads.len() > 1 {
        refuse!(
            "a replay must be its experiment's only workload, and looks for no leaks; put the rest in another"
        )
    } else if is_apart {
        refuse!("a replay needs all variants up at once, so it cannot have --only, start or stop")
    } else if !experiment.load_hosts.is_empty() {
        refuse!(
            "a replay is sent by benchprobe itself; remove load_hosts, and run it on that machine"
        )
    } else if experiment.variants.iter().any(|v| v.dsn.is_some() && v.apply.is_some()) {
        refuse!(
            "in a replay all variants are connected at once, so each would see what apply changes on a running server; give --dump or --data in place of --dsn"
        )
    } else if experiment.variants.iter().any(|variant| variant.script.is_some()) {
        refuse!("every variant of a replay gets the log's statements; remove the variant's script")
    } else if experiment.schedule == Schedule::Blocks {
        refuse!("a replay always takes short turns; remove the schedule")
    } else {
        Ok(())
    }
}
