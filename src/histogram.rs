//! Histograms in SQL: percentiles, and the aggregate `_merged()`, which adds them up without making a
//! row of each bucket.

use std::collections::BTreeMap;

use benchprobe_stats::histogram;
use pgrx::Internal;
use pgrx::prelude::*;

use crate::aggregate;

type Buckets = BTreeMap<i64, i64>;

/// A percentile of a histogram whose values ascend.
#[pg_extern(immutable, parallel_safe)]
fn _percentile(bucket_values: Vec<i64>, bucket_counts: Vec<i64>, fraction: f64) -> Option<i64> {
    let unsigned = |number: i64| number.max(0) as u64;
    let pairs =
        bucket_values.into_iter().map(unsigned).zip(bucket_counts.into_iter().map(unsigned));
    histogram::percentile(&pairs.collect::<Vec<_>>(), fraction).map(|value| value as i64)
}

#[pg_extern(immutable, parallel_safe)]
fn _merge_step(
    mut state: Internal,
    values: Option<Array<i64>>,
    counts: Option<Array<i64>>,
    fcinfo: pg_sys::FunctionCallInfo,
) -> Internal {
    // SAFETY: the call is this one, and the state is only ever made here.
    let buckets = unsafe { aggregate::state::<Buckets>(&mut state, fcinfo) };
    if let Some((values, counts)) = values.zip(counts) {
        for (value, count) in values.iter().zip(counts.iter()).filter_map(|(v, n)| v.zip(n)) {
            let sum = buckets.entry(value).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    state
}

#[pg_extern(immutable, parallel_safe)]
fn _merge_end(state: Internal) -> Vec<i64> {
    // SAFETY: the state is null, or was made by `_merge_step`.
    let buckets = unsafe { state.get::<Buckets>() };
    buckets.map_or_else(Vec::new, |all| all.keys().chain(all.values()).copied().collect())
}
