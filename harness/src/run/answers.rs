//! A query that gives a different answer is not a faster one. So before they are timed, the
//! TPC-H-derived queries run once on each variant, and their results are compared.

use anyhow::Result;

use super::target::Target;
use crate::experiment::plan::Plan;
use crate::experiment::workload::Cell;
use crate::{interrupt, progress};

/// For each of `cells`, which have one dataset, a digest of its rows in any order; or the error.
pub fn digests(
    plan: &Plan,
    target: &mut Target,
    cells: &[&Cell],
) -> Result<Vec<Result<String, String>>> {
    let awake = target.wake(cells[0], None, false)?;
    let connection = awake.endpoint.connect()?;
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
            "SET LOCAL statement_timeout = {limit};
             SELECT count(*) || ' rows, ' || left(md5(coalesce(string_agg(line, '' ORDER BY line COLLATE \"C\"), '')), 8)
             FROM (SELECT md5(to_json(answer)::text) AS line FROM ({}) answer) lines",
            workload.tpch_query().unwrap_or_default()
        );
        let digest = connection.batch(&sql).map(|rows| rows.concat());
        interrupt::check()?;
        digests.push(digest.map_err(|error| target.explain(&error)));
    }
    drop(connection);
    target.rest(false).map(|()| digests)
}
