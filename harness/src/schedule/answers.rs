//! A query that gives a different answer is not a faster one. So before they are timed, the
//! TPC-H-derived queries run once on each variant, and their results are compared.

use std::time::Duration;

use anyhow::{Result, bail};
use benchprobe_model::experiment::CellId;
use benchprobe_model::record::{Answer, Record};

use super::outcome::{Failed, Run};
use crate::plan::cell::Cell;
use crate::spec::tpch;
use crate::spec::workload::Kind;
use crate::store::recorder::Recorder;
use crate::sys::{interrupt, progress};
use crate::target::Target;

/// Records each target's answers, and returns the runs of those whose query failed, by cell.
pub fn check(
    patience: Duration,
    targets: &mut [Target],
    cells: &[&Cell],
    recorder: &mut Recorder,
) -> Result<Vec<(CellId, Run)>> {
    let mut failed = Vec::new();
    for cells in cells.chunk_by(|a, b| a.dataset == b.dataset) {
        for target in targets.iter_mut().filter(|target| target.unfit.is_none()) {
            let (variant, mut answers) = (&target.variant.spec.name, Vec::new());
            for (cell, digest) in cells.iter().zip(digests(patience, target, cells)?) {
                match digest {
                    Ok(digest) => answers.push(Answer { cell: cell.number, digest }),
                    Err(message) => failed.push((
                        cell.number,
                        Run {
                            variant: variant.clone(),
                            outcome: Err(Failed {
                                message,
                                errors: 1,
                                was_starved: false,
                                is_lost: false,
                            }),
                        },
                    )),
                }
            }
            recorder.add(Record::Answers { variant, answers })?;
        }
    }
    Ok(failed)
}

/// For each of `cells`, which have one dataset, a digest of its rows in any order; or the error.
fn digests(
    patience: Duration,
    target: &mut Target,
    cells: &[&Cell],
) -> Result<Vec<Result<String, String>>> {
    let mut connection = None;
    let mut digests = Vec::new();
    for cell in cells {
        progress::status(format_args!(
            "{}: checking the answer of {}",
            target.variant.spec.name, cell.workload.name
        ));
        let workload = &cell.workload;
        let Kind::Tpch { query, factor, .. } = workload.kind else { bail!("it is no query") };
        let limit = workload.timeout.unwrap_or(patience).as_millis().min(i32::MAX as u128);
        let sql = include_str!("../../sql/answer.sql")
            .replace(":limit", &limit.to_string())
            .replace(":query", &tpch::query(query, factor));
        // After an error the server is woken anew, since it may have gone.
        let open = connection
            .take()
            .map_or_else(|| target.wake(cell, None, false)?.endpoint.connect(), Ok);
        let digest = open
            .and_then(|open| open.batch(&sql).inspect(|_| connection = Some(open)))
            .map(|rows| rows.concat());
        interrupt::check()?;
        digests
            .push(digest.map_err(|error| target.explain(&error)).inspect_err(|_| target.abandon()));
    }
    drop(connection);
    target.rest(false).map(|()| digests)
}
