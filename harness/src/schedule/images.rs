//! Full-page images. A start follows a checkpoint, so each page's first change logs the whole page,
//! and the first seconds write far more WAL than a server does between two checkpoints.

use std::time::Duration;

use crate::instrument::measured::Measured;

const PAGE_BYTES: f64 = 8192.0;
/// Fewer images than this in a transaction cost too little to matter.
const FEW: f64 = 0.1;
/// Variants whose WAL differs by this factor do not pay alike for the images.
const UNLIKE: f64 = 1.25;

/// What one run logged, warm-up included.
#[derive(Clone, Copy)]
struct Logged {
    transactions: f64,
    seconds: f64,
    wal_bytes: f64,
    images: f64,
    pages: f64,
}

impl Logged {
    /// `None` if the run had a checkpoint, whose images belong in the result.
    fn of(run: &Measured) -> Option<Self> {
        let metrics = &run.figures.metrics;
        let transactions = metrics.all_transactions? as f64;
        let wal_bytes = run.wal_bytes * transactions;
        let images = match metrics.counters.contains_key("wal.wal_records") {
            _ if metrics.wrote_rows != Some(true) => 0.0,
            true => metrics.counters.get("wal.wal_fpi").copied().unwrap_or(0.0),
            // PostgreSQL 13 does not count them, and 14 may be late.
            false => wal_bytes / PAGE_BYTES,
        };
        let pages = metrics.database_bytes? as f64 / PAGE_BYTES;
        let seconds = transactions / run.figures.tps;
        (metrics.checkpoints == Some(0)).then_some(Self {
            transactions,
            seconds,
            wal_bytes,
            images,
            pages,
        })
    }

    /// The seconds in which images fall to 1/e, if writes are spread over the whole database.
    /// Where they are not, images fall sooner.
    fn decay(self) -> f64 {
        self.seconds / -(1.0 - (self.images / self.pages).min(0.99)).ln()
    }
}

/// Images that weigh more on one variant than on another.
#[derive(Debug)]
pub struct Images {
    /// In a transaction, of the variant that has most.
    pub each: f64,
    /// What all pages would take in the WAL.
    pub bytes: f64,
    decay: Duration,
}

impl Images {
    /// From a run of each variant.
    pub fn unlike(runs: &[&Measured]) -> Option<Self> {
        Self::among(&runs.iter().map(|run| Logged::of(run)).collect::<Option<Vec<_>>>()?)
    }

    fn among(runs: &[Logged]) -> Option<Self> {
        let wal = || runs.iter().map(|run| run.wal_bytes / run.transactions);
        let is_unlike = wal().reduce(f64::max)? > UNLIKE * wal().reduce(f64::min)?;
        let heavy = || runs.iter().filter(|run| is_unlike && run.images >= FEW * run.transactions);
        let most = |figure: fn(&Logged) -> f64| heavy().map(figure).reduce(f64::max);
        Some(Self {
            each: most(|run| run.images / run.transactions)?,
            bytes: most(|run| run.pages * PAGE_BYTES)?,
            decay: Duration::try_from_secs_f64(most(|run| run.decay())?).ok()?,
        })
    }

    /// A warm-up after which few are left. Small, busy indexes make the first images fall faster
    /// than the rest, so it is generous.
    pub fn settling(&self) -> Duration {
        self.decay.saturating_mul(5)
    }

    pub fn outlast(&self, warmup: Duration) -> bool {
        warmup / 2 < self.decay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each transaction changes one page at random, and logs `image_bytes` if it is the first to.
    fn logged(pages: f64, tps: f64, seconds: f64, image_bytes: f64) -> Logged {
        let transactions = tps * seconds;
        let touched = pages * (1.0 - (-transactions / pages).exp());
        let images = if image_bytes > 0.0 { touched } else { 0.0 };
        let wal_bytes = 400.0 * transactions + image_bytes * images;
        Logged { transactions, seconds, wal_bytes, images, pages }
    }

    #[test]
    fn the_warm_up_that_a_pilot_asks_for_leaves_few_images_and_no_doubt() {
        let mut rng = fastrand::Rng::with_seed(20);
        for _ in 0..500 {
            let (pages, tps) = (f64::from(rng.u32(2000..200_000)), f64::from(rng.u32(100..20_000)));
            let other = [0.0, 1500.0][rng.usize(..2)];
            let after = |seconds| {
                Images::among(&[PAGE_BYTES, other].map(|size| logged(pages, tps, seconds, size)))
            };
            let warmup = after(0.25).unwrap().settling();
            assert!((-warmup.as_secs_f64() * tps / pages).exp() < 0.01);
            assert!(after(2.1).is_none_or(|images| images.outlast(Duration::from_millis(100))));
            let seconds = warmup.as_secs_f64() + pages / tps;
            assert!(after(seconds).is_none_or(|images| !images.outlast(warmup)));
        }
    }

    #[test]
    fn variants_that_log_alike_or_log_few_images_need_no_warm_up() {
        let alike = [3000.0, 4000.0].map(|tps| logged(20_000.0, tps, 0.25, PAGE_BYTES));
        let few = [PAGE_BYTES, 0.0].map(|size| logged(50.0, 4000.0, 0.25, size));
        assert!(
            [&alike[..], &few, &few[..1], &[]].iter().all(|runs| Images::among(runs).is_none())
        );
    }
}
