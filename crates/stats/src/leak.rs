//! Tells a leak from a warm-up, once, at the end of a soak.
//!
//! A fitted slope would flag most warm-ups. This looks at the floor of the memory instead, which
//! ignores what is taken and given back, and asks that it rises throughout and does not level off.
//! Memory that rises in steps is never stable, and is a leak if the steps keep coming.

use crate::staircase::{JIT_WANDER_BYTES, Staircase};

const WINDOWS: usize = 8;
/// The first windows are the warm-up.
const DROPPED: usize = 2;
/// The kernel's count of a process's pages is no finer than this.
const RESOLUTION_BYTES: f64 = 256.0 * 1024.0;
/// A healthy backend grows at each of its first 100 JIT queries, by 11 MB in all.
const JIT_WARMUP_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
const LEAST_ITERATIONS: f64 = 300.0;
/// So much growth is a leak however few iterations it took.
const GROSS_BYTES: f64 = 24.0 * 1024.0 * 1024.0;
/// A soak by the clock is stable if it was this long, and its last three windows grew by less than this.
const LEAST_SECONDS: f64 = 5.0;
const LEVEL_BYTES: f64 = 1.5 * 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Leak,
    Stable,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Stable => "stable",
            Self::Inconclusive => "inconclusive",
        }
    }
}

/// What a soak's samples are laid out against.
#[derive(Clone, Copy, Debug)]
pub enum Axis {
    /// Less than `margin` bytes an iteration is stable.
    Iterations { margin: f64 },
    /// For a backend whose iterations cannot be counted.
    Seconds,
}

/// Rates are in bytes for one step of the axis.
#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub rate: f64,
    pub low: f64,
    pub high: f64,
    /// How many steps the growth came in, and their bytes in all.
    pub steps: Option<(usize, f64)>,
}

impl Judgement {
    fn of(verdict: Verdict, (growth, doubt, span): (f64, f64, f64)) -> Self {
        let [rate, low, high] = [0.0, -doubt, doubt].map(|side| (growth + side) / span);
        Self { verdict, rate, low, high, steps: None }
    }
}

/// Where on the axis a window's memory is taken, and its bytes.
type Level = (f64, f64);

/// A quantile of a window whose samples are in order, placed where a steady rise would reach it.
fn level(window: &[(f64, f64)], quantile: f64) -> Level {
    let mut bytes: Vec<_> = window.iter().map(|sample| sample.1).collect();
    bytes.sort_by(f64::total_cmp);
    let rank = (quantile * bytes.len() as f64) as usize;
    (window[rank].0, bytes[rank])
}

/// How the level moves from window to window.
struct Trend {
    /// Over the last three rises, with its uncertainty and the length of axis that it took.
    growth: f64,
    doubt: f64,
    span: f64,
    /// Over all five.
    total: f64,
    /// It rose every time, and did not level off.
    steady: bool,
}

impl Trend {
    fn of(levels: impl Iterator<Item = Level>) -> Self {
        let levels: Vec<_> = levels.collect();
        let rises: Vec<f64> = levels.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
        let sum = |rises: &[f64]| rises.iter().sum::<f64>();
        let slope =
            |from: usize, to: usize| sum(&rises[from..to]) / (levels[to].0 - levels[from].0);
        let last = || rises[2..].iter().copied();
        Self {
            growth: sum(&rises[2..]),
            doubt: RESOLUTION_BYTES
                .max(last().fold(f64::MIN, f64::max) - last().fold(f64::MAX, f64::min)),
            span: levels[5].0 - levels[2].0,
            total: sum(&rises),
            steady: rises.iter().all(|&rise| rise > 0.0) && slope(3, 5) >= slope(0, 2) * 2.0 / 3.0,
        }
    }

    fn judgement(&self, verdict: Verdict) -> Judgement {
        Judgement::of(verdict, (self.growth, self.doubt, self.span))
    }
}

/// Judges `(position, bytes)` samples in order of position; `None` if two windows have none.
/// `used_jit` says that the backend may have compiled queries.
pub fn judge(samples: &[(f64, f64)], axis: Axis, used_jit: bool) -> Option<Judgement> {
    let mut samples = samples.to_vec();
    samples.retain(|sample| sample.0.is_finite() && sample.1.is_finite());
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let length = samples.last()?.0;
    let mut windows = vec![Vec::new(); WINDOWS];
    for &sample in &samples {
        windows[((sample.0 / length * WINDOWS as f64) as usize).min(WINDOWS - 1)].push(sample);
    }
    // The sampler may have been kept from a core. Then the window before it serves for two.
    if let Some(gap) = (DROPPED..WINDOWS).find(|&place| windows[place].is_empty()) {
        let half = windows[gap - 1].len().div_ceil(2);
        windows[gap] = windows[gap - 1].split_off(half);
    }
    let windows = &windows[DROPPED..];
    if windows.iter().any(Vec::is_empty) {
        return None;
    }
    let (long_enough, least_growth) = match axis {
        Axis::Iterations { .. } if length < LEAST_ITERATIONS => (false, GROSS_BYTES),
        Axis::Seconds if length < LEAST_SECONDS => (false, JIT_WARMUP_BYTES),
        _ => (true, if used_jit { JIT_WARMUP_BYTES } else { 0.0 }),
    };
    let is_level = |trend: &Trend| match axis {
        Axis::Iterations { margin } => trend.growth + trend.doubt < margin * trend.span,
        Axis::Seconds => trend.growth + trend.doubt < LEVEL_BYTES,
    };
    let floor = Trend::of(windows.iter().map(|window| level(window, 0.0)));
    let rising = floor.steady && floor.growth > floor.doubt;
    // As LLVM is rebuilt, malloc hands back a few MB and takes them again. That moves the floor but
    // not the highest upper quartile so far, and a leak would move both.
    let plateau = Trend::of(windows.iter().map(|window| level(window, 0.75)).scan(
        0.0,
        |highest, (at, bytes)| {
            *highest = bytes.max(*highest);
            Some((at, *highest))
        },
    ));
    let smooth = if rising && floor.total > least_growth {
        floor.judgement(Verdict::Leak)
    } else if long_enough && is_level(&floor) {
        floor.judgement(Verdict::Stable)
    } else if long_enough && used_jit && floor.total < JIT_WANDER_BYTES && is_level(&plateau) {
        plateau.judgement(Verdict::Stable)
    } else {
        floor.judgement(Verdict::Inconclusive)
    };
    let stairs = Staircase::find(&samples, length * DROPPED as f64 / WINDOWS as f64, used_jit);
    Some(
        stairs.and_then(|stairs| by_steps(&stairs, smooth.verdict, least_growth)).unwrap_or(smooth),
    )
}

/// `None` where the steps add nothing to the verdict that was reached without them.
fn by_steps(stairs: &Staircase, smooth: Verdict, least_growth: f64) -> Option<Judgement> {
    let (growth, doubt, _) = stairs.growth();
    let (is_clear, are_most) = (growth > 1.5 * doubt, stairs.bytes() > growth * 0.75);
    let verdict = match smooth {
        Verdict::Leak | Verdict::Inconclusive if !are_most => return None,
        Verdict::Leak => is_clear.then_some(Verdict::Leak)?,
        _ if stairs.keeps_coming() && is_clear && growth > least_growth => Verdict::Leak,
        _ => Verdict::Inconclusive,
    };
    let steps = Some((stairs.count(), stairs.bytes()));
    Some(Judgement { steps, ..Judgement::of(verdict, stairs.growth()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Axis = Axis::Iterations { margin: 16.0 };
    const JIT: Axis = Axis::Iterations { margin: 4096.0 };

    fn series(length: f64, mut bytes: impl FnMut(f64) -> f64) -> Vec<(f64, f64)> {
        (1..=50).map(|i| length * f64::from(i) / 50.0).map(|x| (x, 5e6 + bytes(x))).collect()
    }

    fn verdict(samples: &[(f64, f64)], axis: Axis) -> Verdict {
        judge(samples, axis, matches!(axis, Axis::Iterations { margin } if margin > 16.0))
            .unwrap()
            .verdict
    }

    fn healthy_jit(queries: f64) -> f64 {
        110e3 * queries.min(100.0) - if (102.0..170.0).contains(&queries) { 2e6 } else { 0.0 }
    }

    #[test]
    fn a_leak_is_found_at_its_rate_under_a_warm_up_and_in_whole_pages() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let rate = 40.0 * (rng.f64() * 8.0).exp();
            let samples = series(1e5, |x| {
                ((rate * x + 3e6 * (x / 5e3).min(1.0)) / 131_072.0).floor() * 131_072.0
            });
            let found = judge(&samples, PLAIN, false).unwrap();
            assert_eq!(found.verdict, Verdict::Leak, "{rate}");
            assert!(found.low <= rate && rate <= found.high, "{rate}: {found:?}");
        }
    }

    #[test]
    fn caches_steps_and_spikes_are_never_a_leak() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let (size, at) = (1e5 + rng.f64() * 1e8, rng.f64() * 1e5);
            let cache = series(1e5, |x| size * (1.0 - (-x / (at * 0.7)).exp()));
            let step = series(1e5, |x| if x > at { size } else { 0.0 });
            let ramp = series(1e5, |x| size * (x / (at * 0.75)).min(1.0));
            let spikes = series(1e5, |_| if rng.bool() { size } else { 0.0 });
            for samples in [cache, step, ramp, spikes] {
                assert_ne!(verdict(&samples, PLAIN), Verdict::Leak, "{size} at {at}");
            }
        }
    }

    fn stairs(samples: u32, steps: &[f64], size: f64) -> Vec<(f64, f64)> {
        let positions = (1..=samples).map(|n| 1e5 * f64::from(n) / f64::from(samples));
        let taken = |x: f64| steps.iter().filter(|&&at| at <= x).count() as f64;
        positions.map(|x| (x, 5e6 + 3e6 * (x / 3e3).min(1.0) + size * taken(x))).collect()
    }

    #[test]
    fn a_step_anywhere_after_the_warm_up_is_never_stable_and_is_measured() {
        let mut rng = fastrand::Rng::with_seed(10);
        for _ in 0..500 {
            let (at, used_jit) = (25_001.0 + rng.f64() * 74_999.0, rng.bool());
            let size = if used_jit { 2.2e6 } else { 6e5 } * (rng.f64() * 6.0).exp();
            let samples = stairs(rng.u32(32..1000), &[at], size);
            for axis in [PLAIN, JIT, Axis::Seconds] {
                let found = judge(&samples, axis, used_jit).unwrap();
                assert_eq!(found.verdict, Verdict::Inconclusive, "{size} at {at}");
                let (count, bytes) = found.steps.unwrap();
                assert!(count == 1 && (bytes - size).abs() < 1.0, "{size} at {at}: {found:?}");
            }
        }
        let found = judge(&stairs(500, &[2e4, 4.5e4], 2e7), PLAIN, false).unwrap();
        assert_eq!((found.verdict, found.steps), (Verdict::Inconclusive, Some((2, 4e7))));
    }

    #[test]
    fn steps_are_a_leak_if_they_keep_coming() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..500 {
            let (gap, size) = (7e3 + rng.f64() * 23e3, 1e6 * (rng.f64() * 5.0).exp());
            let first = rng.f64() * gap;
            let steps = Vec::from_iter((0..100).map(|n| first + gap * f64::from(n)));
            let found = judge(&stairs(rng.u32(200..1000), &steps, size), PLAIN, false).unwrap();
            assert_eq!(found.verdict, Verdict::Leak, "{size} every {gap} from {first}");
            assert!((found.low..=found.high).contains(&(size / gap)), "{gap} {size}: {found:?}");
        }
        for stopping in [&[3e4, 4e4, 5e4][..], &[1e4, 3e4, 5e4, 7e4], &[8e4, 8.8e4, 9.6e4]] {
            assert_eq!(verdict(&stairs(500, stopping, 2e7), PLAIN), Verdict::Inconclusive);
        }
    }

    #[test]
    fn a_step_shows_under_spikes_on_a_filling_cache_and_when_it_is_slow() {
        let mut rng = fastrand::Rng::with_seed(12);
        for at in (26..85).map(|n| f64::from(n) * 1e3) {
            let step = |x: f64| if x > at { 2e7 } else { 0.0 };
            for samples in [
                series(1e5, |x| step(x) + if rng.u8(..4) == 0 { 1e8 } else { 0.0 }),
                series(1e5, |x| step(x) + 2e7 * (x / 4.5e4).min(1.0)),
                series(1e5, |x| 2e6 * ((x - at) / 2e4).clamp(0.0, 1.0)),
            ] {
                assert_ne!(verdict(&samples, PLAIN), Verdict::Stable, "{at}");
            }
        }
    }

    #[test]
    fn warm_ups_caches_spikes_and_a_dip_are_stable() {
        let mut rng = fastrand::Rng::with_seed(13);
        for _ in 0..200 {
            let (size, share) = (1e5 + rng.f64() * 1e8, 0.05 + rng.f64() * 0.95);
            for samples in [
                stairs(500, &[share * 1.2e4, share * 2.4e4], size),
                series(1e5, |x| size * (x / (share * 4.8e4)).min(1.0)),
                series(1e5, |x| size * (1.0 - (-x / (share * 7e3)).exp())),
                series(1e5, |x| if x % 1e4 == 0.0 { size } else { 0.0 }),
                series(1e5, |x| if x == 3e4 { 0.0 } else { size }),
            ] {
                assert_eq!(verdict(&samples, PLAIN), Verdict::Stable, "{size} {share}");
            }
        }
    }

    #[test]
    fn stable_needs_a_soak_that_could_have_shown_the_margin() {
        assert_eq!(verdict(&series(1e5, |_| 0.0), PLAIN), Verdict::Stable);
        assert_eq!(verdict(&series(1e4, |_| 0.0), PLAIN), Verdict::Inconclusive);
        assert_eq!(verdict(&series(1.0, |_| 0.0), Axis::Seconds), Verdict::Inconclusive);
    }

    #[test]
    fn a_jit_warm_up_is_no_leak_at_any_length_or_pace() {
        for queries in (8..1200).map(f64::from) {
            assert_ne!(verdict(&series(queries, healthy_jit), JIT), Verdict::Leak, "{queries}");
            let by_clock = series(60.0, |second| healthy_jit(second / 60.0 * queries));
            assert_ne!(judge(&by_clock, Axis::Seconds, true).unwrap().verdict, Verdict::Leak);
        }
        assert_eq!(verdict(&series(1000.0, healthy_jit), JIT), Verdict::Stable);
        assert_eq!(verdict(&series(300.0, |x| 100e3 * x), JIT), Verdict::Leak);
    }

    #[test]
    fn a_dip_anywhere_hides_neither_a_healthy_backend_nor_a_leak() {
        for start in (300..920).step_by(10).map(f64::from) {
            let dipping = |x: f64| {
                healthy_jit(x) - if (start..start + 75.0).contains(&x) { 3e6 } else { 0.0 }
            };
            assert_eq!(verdict(&series(1000.0, dipping), JIT), Verdict::Stable, "{start}");
            assert_ne!(
                verdict(&series(1000.0, |x| dipping(x) + 8e3 * x), JIT),
                Verdict::Stable,
                "{start}"
            );
        }
    }

    #[test]
    fn a_leak_that_hits_the_cap_early_keeps_its_verdict() {
        assert_eq!(verdict(&series(50.0, |x| 20e6 * x), PLAIN), Verdict::Leak);
    }

    #[test]
    fn a_gap_in_the_samples_keeps_each_verdict() {
        for start in (0..80).map(|n| f64::from(n) * 1e3) {
            let gapped = |bytes: fn(f64) -> f64| {
                let all = (1..=500).map(|n| f64::from(n) * 200.0).map(|x| (x, 5e6 + bytes(x)));
                Vec::from_iter(all.filter(|(x, _)| !(start..start + 15e3).contains(x)))
            };
            assert_eq!(verdict(&gapped(|x| 1e3 * x), PLAIN), Verdict::Leak, "{start}");
            assert_eq!(verdict(&gapped(|_| 0.0), PLAIN), Verdict::Stable, "{start}");
            let cache = gapped(|x| 1e8 * (1.0 - (-x / 4e4).exp()));
            assert_ne!(verdict(&cache, PLAIN), Verdict::Leak, "{start}");
        }
    }

    #[test]
    fn too_few_samples_give_no_judgement() {
        for samples in [&[][..], &[(0.0, 1.0)], &[(1.0, 1.0), (2.0, 2.0), (f64::NAN, 3.0)]] {
            assert!(judge(samples, PLAIN, false).is_none());
        }
    }
}
