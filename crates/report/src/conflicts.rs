//! Transactions that failed or were tried again, after a serialization failure or a deadlock.

use benchprobe_model::judged::{Judged, Totals};
use itertools::Itertools;

use crate::numbers::whole;
use crate::titles::Titles;

/// One for each cell that allowed for them.
pub fn notes(judged: &Judged, titles: &Titles) -> Vec<String> {
    let all = judged.all_totals();
    let cells = all.chunk_by(|a, b| a.cell.cell == b.cell.cell).filter_map(|totals| {
        let phrases = totals.iter().filter_map(|totals| phrase(totals)).join("; ");
        (!phrases.is_empty()).then(|| format!("{}: {phrases}.", titles.title(totals[0].cell)))
    });
    cells.collect()
}

fn phrase(totals: &Totals) -> Option<String> {
    let (failed, retries) = (totals.failed_transactions?, totals.retries?);
    let (share, name) = (100.0 * totals.failed_share?, &totals.variant.name);
    let [failed, retried, retries] = [failed, totals.retried?, retries].map(whole);
    Some(format!("on {name}, {failed} failed ({share:.2}%) and {retried} needed {retries} retries"))
}
