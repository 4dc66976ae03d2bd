//! Phrases about what the machine did to the runs.

use benchprobe_model::experiment::{Cell, Experiment};
use itertools::Itertools;

use crate::numbers::{from, list};
use crate::titles::Titles;

/// Fewer in a transaction are not worth a line.
const FEW_IMAGES: f64 = 0.1;

/// What follows "on 2 cores": the CPUs that these cells ran on, if they were recorded.
pub fn cpus(cells: &[&Cell]) -> Option<String> {
    let methods = || cells.iter().filter_map(|cell| cell.method.as_ref());
    let sets = Vec::from_iter(methods().filter_map(|method| method.cpus.as_deref()).unique());
    let noun = if matches!(sets[..], [one] if !one.contains([',', '-'])) { "CPU" } else { "CPUs" };
    let quota = methods().filter_map(|method| method.quota).reduce(f64::min);
    let quota = quota.map(|cores| format!(", under a quota of {:.0}% of a core", 100.0 * cores));
    (!sets.is_empty())
        .then(|| format!(", {noun} {}{}", sets.join(" or "), quota.unwrap_or_default()))
}

/// For each cell that had many, from the variant with the fewest to that with the most.
pub fn page_images(e: &Experiment, titles: &Titles) -> Option<String> {
    let of_cell = |cell: &Cell| {
        let of_variants = e.variants.iter().filter_map(|variant| {
            let each = e.good_runs(cell.cell, &variant.name).filter_map(|run| {
                let counters = &run.metrics.counters;
                let is_counted = counters.contains_key("wal.wal_records");
                let writes = run.metrics.wrote_rows == Some(true);
                let images = counters.get("wal.wal_fpi").copied().unwrap_or(0.0);
                (is_counted && writes).then_some((images, run.metrics.all_transactions? as f64))
            });
            let (images, transactions) = each.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
            Some(images / transactions.max(1.0))
        });
        let (least, most) = of_variants.minmax().into_option().filter(|r| r.1 >= FEW_IMAGES)?;
        let [least, most] = [least, most].map(|images| format!("{images:.1}"));
        Some(format!("{} {}{most}", titles.title(cell), from(&least, &most)))
    };
    let cells = Vec::from_iter(e.cells.iter().filter_map(of_cell));
    (!cells.is_empty())
        .then(|| format!("full-page images a transaction, warm-up included: {}", list(cells)))
}
