//! A query that gives a different answer is not a faster one. So before they are timed, the
//! TPC-H-derived queries run once on each variant, and their results are compared.

use anyhow::Result;
use serde_json::json;

use crate::instrument::measured::{Outcome, Run};
use crate::plan::Plan;
use crate::spec::workload::Cell;
use crate::store::recorder::Recorder;
use crate::sys::{interrupt, progress};
use crate::target::Target;

/// Records each target's answers, and returns the runs of those whose query failed, by cell.
pub fn check(
    plan: &Plan,
    targets: &mut [Target],
    cells: &[&Cell],
    recorder: &mut Recorder,
) -> Result<Vec<(usize, Run)>> {
    let mut failed = Vec::new();
    for cells in cells.chunk_by(|a, b| a.dataset == b.dataset) {
        for target in targets.iter_mut().filter(|target| target.unfit.is_none()) {
            let (variant, mut answers) = (&target.variant.spec.name, Vec::new());
            for (cell, digest) in cells.iter().zip(digests(plan, target, cells)?) {
                match digest {
                    Ok(digest) => answers.push(json!({"cell": cell.number, "digest": digest})),
                    Err(message) => failed.push((
                        cell.number,
                        Run {
                            variant: variant.clone(),
                            outcome: Outcome::failed(message, 1, false),
                        },
                    )),
                }
            }
            recorder.add("answers", json!({"variant": variant, "answers": answers}))?;
        }
    }
    Ok(failed)
}

/// For each of `cells`, which have one dataset, a digest of its rows in any order; or the error.
fn digests(
    plan: &Plan,
    target: &mut Target,
    cells: &[&Cell],
) -> Result<Vec<Result<String, String>>> {
    let mut connection = None;
    let mut digests = Vec::new();
    for cell in cells {
        progress::status(format_args!(
            "{}: checking the answer of {}",
            target.variant.spec.name, cell.workload
        ));
        let workload = plan.workload(cell);
        let limit = workload
            .timeout
            .map_or(plan.patience(), |timeout| timeout.0)
            .as_millis()
            .min(i32::MAX as u128);
        let sql = format!(
            "SET LOCAL statement_timeout = {limit}; SET LOCAL search_path TO DEFAULT;
             SELECT count(*) || ' rows, ' || left(md5(coalesce(string_agg(line, '' ORDER BY line COLLATE \"C\"), '')), 8)
             FROM (SELECT md5(to_json(answer)::text) AS line FROM ({}) answer) lines",
            workload.tpch_query().unwrap_or_default()
        );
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
