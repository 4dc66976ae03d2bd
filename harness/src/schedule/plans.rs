//! The plans that a variant really uses, from a short run under auto_explain that is not measured.
//!
//! Plain EXPLAIN would need the statements' parameters, and a generic plan need not be the one used.
//! This needs a superuser and runs the workload once more, so it is only for throwaway clusters.

use anyhow::Result;
use benchprobe_model::record::{Record, Shape};

use super::conditions::Conditions;
use crate::instrument::shapes;
use crate::load::Request;
use crate::load::pgbench::Pgbench;
use crate::plan::cell::Cell;
use crate::spec::keywords::Protocol;
use crate::store::recorder::Recorder;
use crate::target::Target;

const AUTO_EXPLAIN: [&str; 5] = [
    "session_preload_libraries=auto_explain",
    "auto_explain.log_min_duration=0",
    "auto_explain.log_format=json",
    "auto_explain.log_level=notice",
    "client_min_messages=notice",
];
/// A prepared statement may change to its generic plan at the sixth execution.
const PREPARED_ITERATIONS: u32 = 7;
const MOST_PLANS: usize = 50;

/// `taking_part` has the places of the targets that are still in the cell.
pub fn record(
    targets: &mut [Target],
    taking_part: &[usize],
    conditions: Conditions,
    recorder: &mut Recorder,
) -> Result<()> {
    for &index in taking_part {
        let target = &mut targets[index];
        let captured = capture(target, conditions);
        target.abandon();
        // They only add to an explanation; without auto_explain there are none.
        let (variant, plans) = (&target.variant.spec.name, captured.unwrap_or_default());
        recorder.add(Record::Plans { cell: conditions.cell.number, variant, plans })?;
    }
    Ok(())
}

fn capture(target: &mut Target, conditions: Conditions) -> Result<Vec<Shape>> {
    let cell = Cell { clients: 1, threads: 1, rate: None, ..conditions.cell.clone() };
    let access = target.wake(&cell, None, false)?;
    let iterations = if cell.protocol == Protocol::Prepared { PREPARED_ITERATIONS } else { 1 };
    let endpoint = access.endpoint.with_settings(&AUTO_EXPLAIN);
    let request = Request {
        cell: &cell,
        iterations: Some(iterations),
        ..conditions.request(target.variant, &access, &endpoint)
    };
    let mut pgbench = Pgbench::launch(request)?;
    pgbench.wait(conditions.patience)?;
    let notices = std::fs::read(pgbench.workspace.file("stderr"))?;
    drop(pgbench);
    target.rest(true)?;
    let shapes = shapes::read(&String::from_utf8_lossy(&notices)).into_iter().take(MOST_PLANS);
    Ok(shapes.map(|(statement, shape)| Shape { statement, shape }).collect())
}
