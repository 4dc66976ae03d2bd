//! Finds the steps in a backend's memory: rises that follow a pause, and are never given back.
//!
//! A warm-up or a cache grows from the start and only slows down, so it has none.

/// Twice the resolution of the kernel's count of pages.
const LEAST_BYTES: f64 = 512.0 * 1024.0;
/// As LLVM is rebuilt, malloc hands back up to this and takes it again,
pub(crate) const JIT_WANDER_BYTES: f64 = 4.0 * 1024.0 * 1024.0;
/// and now and then a healthy backend passes its highest level by less than this.
const JIT_CREEP_BYTES: f64 = 2.0 * 1024.0 * 1024.0;
/// A step is this many times as steep as the stretch before it.
const STEEPER: f64 = 4.0;

/// A position, and the bytes there.
type Sample = (f64, f64);

struct Step {
    at: f64,
    bytes: f64,
}

/// Steps, of which one at least came after the warm-up.
pub(crate) struct Staircase {
    steps: Vec<Step>,
    kept: Vec<Sample>,
    warm: f64,
}

/// At each position, the memory that the backend never again went below.
fn kept(samples: &[Sample], warm: f64, least: f64) -> Vec<Sample> {
    let mut kept = samples.to_vec();
    for index in (1..kept.len()).rev() {
        kept[index - 1].1 = kept[index - 1].1.min(kept[index].1);
    }
    // The soak may have ended during a spike, so its last level must outlast the spikes before it.
    let later = samples.iter().zip(&kept).filter(|(sample, _)| sample.0 >= warm);
    let is_spike = Vec::from_iter(later.map(|(sample, kept)| sample.1 - kept.1 >= least));
    let longest = is_spike.split(|is| !is).map(<[_]>::len).max().unwrap_or(0);
    let last = kept[kept.len() - 1 - (2 * longest).min(kept.len() / 8)].1;
    kept.iter_mut().for_each(|sample| sample.1 = sample.1.min(last));
    kept.dedup_by_key(|sample| sample.0);
    kept
}

/// The bytes of the samples from one position to another, in ascending order.
fn between(samples: &[Sample], from: f64, to: f64) -> Vec<f64> {
    let within = samples.iter().filter(|sample| (from..=to).contains(&sample.0));
    let mut bytes = Vec::from_iter(within.map(|sample| sample.1));
    bytes.sort_by(f64::total_cmp);
    bytes
}

impl Staircase {
    /// The samples are finite and in order of position. The warm-up ends at `warm`.
    pub fn find(samples: &[Sample], warm: f64, used_jit: bool) -> Option<Self> {
        let length = samples.last()?.0;
        let least = if used_jit { JIT_CREEP_BYTES } else { LEAST_BYTES };
        let kept = kept(samples, warm, least);
        let is_real = |from: Sample, to: Sample| {
            // One low sample holds down all that is kept before it, though the memory only dipped.
            let [before, after] = [(from.0 - length / 8.0, from.0), (to.0, to.0 + length / 8.0)]
                .map(|(from, to)| between(samples, from, to));
            let quartile = |bytes: &[f64], n: usize| bytes.get(bytes.len() * n / 4).copied();
            let has_moved = |n| quartile(&after, n) > quartile(&before, n).map(|b| b + least / 2.0);
            let is_new_high =
                || between(samples, 0.0, from.0).last().is_some_and(|most| to.1 - most >= least);
            (has_moved(1) || has_moved(3))
                && (!used_jit || to.1 - from.1 >= JIT_WANDER_BYTES || is_new_high())
        };
        let of_width = |width: f64| {
            let (mut steps, mut index) = (Vec::new(), 1);
            while index + 1 < kept.len() {
                let from = kept[index];
                let start = kept[..index].partition_point(|sample| sample.0 <= from.0 - width);
                let end = kept.partition_point(|sample| sample.0 < from.0 + width);
                let end = end.clamp(index + 1, kept.len() - 1);
                let (before, to) = (kept[start.saturating_sub(1)], kept[end]);
                let slope = |a: Sample, b: Sample| (b.1 - a.1) / (b.0 - a.0).max(width);
                let is_step = from.0 >= warm / 4.0
                    && to.1 - from.1 >= least
                    && slope(from, to) > STEEPER * slope(before, from)
                    && is_real(from, to);
                if !is_step {
                    index += 1;
                    continue;
                }
                // It may have been caught as it began.
                let is_rising = |pair: &[Sample]| pair[1].1 - pair[0].1 >= least / 2.0;
                let reach = kept[end..].windows(2).take_while(|pair| pair[1].0 <= to.0 + width);
                let end = end + reach.take_while(|pair| is_rising(pair)).count();
                let halfway = from.1.midpoint(kept[end].1);
                let at = kept[index..=end].iter().find(|sample| sample.1 >= halfway).unwrap_or(&to);
                steps.push(Step { at: at.0, bytes: kept[end].1 - from.1 });
                index = end;
            }
            steps.last().is_some_and(|step| step.at > warm).then_some(steps)
        };
        // A step may be sudden, or take a while.
        let steps = of_width(length / 32.0).or_else(|| of_width(length / 8.0))?;
        Some(Self { steps, kept, warm })
    }

    fn kept_at(&self, position: f64) -> f64 {
        self.kept[self.kept.partition_point(|sample| sample.0 <= position).saturating_sub(1)].1
    }

    fn length(&self) -> f64 {
        self.kept[self.kept.len() - 1].0
    }

    fn sizes(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().map(|step| step.bytes)
    }

    pub fn count(&self) -> usize {
        self.steps.len()
    }

    /// In all its steps.
    pub fn bytes(&self) -> f64 {
        self.sizes().sum()
    }

    /// The growth after the warm-up, its uncertainty, and the length of axis that it took. The soak
    /// may have ended just before a step or just after one.
    pub fn growth(&self) -> (f64, f64, f64) {
        let growth = self.kept_at(self.length()) - self.kept_at(self.warm);
        (growth, self.sizes().fold(0.0, f64::max), self.length() - self.warm)
    }

    /// Whether there are three or more, spread over the soak, that neither stop nor dwindle.
    pub fn keeps_coming(&self) -> bool {
        let [first, _, .., last] = &self.steps[..] else { return false };
        let gaps = self.steps.windows(2).map(|pair| pair[1].at - pair[0].at);
        let end = self.length();
        let [warm, middle, most] =
            [self.warm, self.warm.midpoint(end), end].map(|position| self.kept_at(position));
        // Of evenly spaced steps, one more may fall in the earlier half than in the later.
        let odd_one = self.sizes().fold(f64::MAX, f64::min) / 2.0;
        last.at - first.at >= end / 3.0
            && end - last.at <= 1.25 * gaps.fold(0.0, f64::max)
            && most - middle + odd_one >= (middle - warm) * 2.0 / 3.0
    }
}
