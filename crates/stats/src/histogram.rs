//! A log-linear latency histogram with a fixed layout, so that it can live in shared memory.
//!
//! Values under 64 are exact. Above that each doubling has 32 buckets, and a bucket stands for its
//! midpoint, which is within 1/64 of every value in it.

const SUB_BITS: u32 = 5;
/// In nanoseconds this is 73 minutes. Larger values count in the last bucket.
const VALUE_BITS: u32 = 42;

/// How many buckets a histogram has.
pub const BUCKETS: usize = ((VALUE_BITS - SUB_BITS + 1) as usize) << SUB_BITS;

/// The bucket that counts `value`; always below [`BUCKETS`].
#[inline]
pub fn bucket_of(value: u64) -> usize {
    let value = value.min((1 << VALUE_BITS) - 1);
    let shift = (value | 1).ilog2().saturating_sub(SUB_BITS);
    ((shift as usize) << SUB_BITS) + (value >> shift) as usize
}

/// The value that a bucket stands for.
pub fn value_of(bucket: usize) -> u64 {
    let shift = (bucket >> SUB_BITS).saturating_sub(1);
    let low = ((bucket - (shift << SUB_BITS)) as u64) << shift;
    low + ((1 << shift) >> 1)
}

/// The `(value, count)` pairs of the buckets that are in use, in ascending order.
pub fn occupied(counts: impl IntoIterator<Item = u64>) -> Vec<(u64, u64)> {
    let buckets = counts.into_iter().enumerate();
    buckets.filter(|&(_, count)| count > 0).map(|(i, count)| (value_of(i), count)).collect()
}

/// The nearest-rank percentile of ascending `(value, count)` pairs; `fraction` is from 0 to 1.
pub fn percentile(pairs: &[(u64, u64)], fraction: f64) -> Option<u64> {
    let total: u128 = pairs.iter().map(|&(_, count)| u128::from(count)).sum();
    let rank = ((fraction * total as f64).ceil() as u128).min(total).max(1);
    let mut seen = 0;
    pairs.iter().find_map(|&(value, count)| {
        seen += u128::from(count);
        (seen >= rank).then_some(value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bucket_holds_the_value_it_stands_for() {
        for bucket in 0..BUCKETS {
            assert_eq!(bucket_of(value_of(bucket)), bucket);
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn percentiles_are_within_a_64th_of_exact_ones() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut worst = 0.0f64;
        for _ in 0..200 {
            let bits = rng.f64() * f64::from(VALUE_BITS);
            let mut values: Vec<u64> =
                (0..rng.usize(1..2000)).map(|_| (rng.f64() * bits).exp2() as u64).collect();
            values.sort_unstable();
            let mut counts = vec![0; BUCKETS];
            values.iter().for_each(|&value| counts[bucket_of(value)] += 1);
            let pairs = occupied(counts);
            for fraction in [0.01, 0.5, 0.95, 0.99, 1.0] {
                let exact = values[(fraction * values.len() as f64).ceil() as usize - 1];
                let found = percentile(&pairs, fraction).unwrap();
                assert!(found.abs_diff(exact) * 64 <= exact, "{found} for {exact}");
                worst = worst.max(found.abs_diff(exact) as f64 / exact as f64);
            }
        }
        println!("worst error of 1,000 percentiles: {:.2}%", worst * 100.0);
    }

    #[test]
    fn an_empty_histogram_has_no_percentile() {
        assert_eq!(percentile(&[], 0.5), None);
        assert_eq!(percentile(&[(7, 0)], 0.5), None);
    }
}
