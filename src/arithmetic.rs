//! `crates/stats`, for the views.

use benchprobe_stats::histogram;
use pgrx::prelude::*;

/// A percentile of a histogram whose values ascend.
#[pg_extern(immutable, parallel_safe)]
fn _percentile(bucket_values: Vec<i64>, bucket_counts: Vec<i64>, fraction: f64) -> Option<i64> {
    let unsigned = |number: i64| number.max(0) as u64;
    let pairs =
        bucket_values.into_iter().map(unsigned).zip(bucket_counts.into_iter().map(unsigned));
    histogram::percentile(&pairs.collect::<Vec<_>>(), fraction).map(|value| value as i64)
}
