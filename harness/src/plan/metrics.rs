//! What `judge` asks for beside throughput, and where that cannot be measured.

use anyhow::Result;
use benchprobe_model::experiment::Measure;
use benchprobe_model::metric::Metric;

use super::Plan;
use crate::spec::keywords::Schedule;
use crate::sys::error::refuse;

impl Plan {
    pub fn metrics(&self) -> Vec<Metric> {
        Metric::among(&self.experiment.judge)
    }

    pub fn judges(&self, metric: Metric) -> bool {
        self.metrics().contains(&metric)
    }

    pub(super) fn check_metrics(&self) -> Result<()> {
        let mut timed = self.workloads.iter().filter(|w| w.measure() == Measure::Throughput);
        if self.metrics().is_empty() {
            return Ok(());
        } else if !self.compares() {
            refuse!("--judge compares variants; give a second one, as with --set NAME=A,B");
        } else if self.is_apart {
            refuse!("p99 and memory are not judged across boots; remove --judge");
        } else if timed.clone().next().is_none() {
            refuse!(
                "p99 and memory are judged in timed runs, and this has only soaks; remove --judge"
            );
        } else if self.judges(Metric::P99) && self.experiment.schedule == Schedule::Sliced {
            refuse!(
                "p99 is judged on whole runs, since a pause would be part of the tail; remove the schedule"
            );
        }
        if !self.judges(Metric::PeakMemory) {
            return Ok(());
        } else if self.has_remote() {
            refuse!(
                "peak memory is read only on servers that benchprobe starts; use --pg in place of --dsn, or remove memory from --judge"
            );
        } else if let Some(brief) = timed.find(|w| w.reconnects || w.iterations().is_some()) {
            refuse!(
                "workload \"{}\": its backends may end before their peak memory is read; remove --connect and --iterations, or remove memory from --judge",
                brief.name
            );
        }
        Ok(())
    }
}
