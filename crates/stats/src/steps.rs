//! Finds where a series of measurements moved and stayed moved.
//!
//! The points are the means of variants, or of nightly experiments. They may scatter by more than
//! their own samples explain, so the noise is taken from the series itself.

use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use crate::carryover;

const MOST_STEPS: usize = 20;

/// One place in a series: the mean and the squared deviations of its samples, which are logarithms.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub mean: f64,
    pub samples: f64,
    pub squares: f64,
}

impl Point {
    pub fn of(values: &[f64]) -> Self {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, samples: values.len() as f64, squares }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// The first point after it.
    pub at: usize,
    /// From the median of the level before it to that of the level after.
    pub change: f64,
}

/// For each number of cuts, the least squared error of a fit by levels, and those cuts.
fn best_fits(values: &[f64], shortest: usize) -> Vec<(f64, Vec<usize>)> {
    let running = |power| -> Vec<f64> {
        let terms = values.iter().map(|value| (value - values[0]).powi(power));
        std::iter::once(0.0)
            .chain(terms.scan(0.0, |sum, term| Some(*sum + term).inspect(|next| *sum = *next)))
            .collect()
    };
    let (sums, squares, n) = (running(1), running(2), values.len());
    let error = |from: usize, to: usize| {
        (squares[to] - squares[from] - (sums[to] - sums[from]).powi(2) / (to - from) as f64)
            .max(0.0)
    };
    // For each length of the series' start, its best fit with the current number of cuts.
    let mut fits: Vec<Option<(f64, Vec<usize>)>> =
        (0..=n).map(|to| (to >= shortest).then(|| (error(0, to), Vec::new()))).collect();
    let mut whole = Vec::new();
    while let Some(fit) = fits[n].clone().filter(|fit| fit.1.len() <= MOST_STEPS.min(n - 2)) {
        whole.push(fit);
        let with_a_cut = |to: usize| {
            let options = (0..=to.checked_sub(shortest)?)
                .filter_map(|cut| Some((fits[cut].as_ref()?.0 + error(cut, to), cut)));
            let (least, cut) = options.min_by(|a, b| a.0.total_cmp(&b.0))?;
            Some((least, [fits[cut].as_ref()?.1.as_slice(), &[cut]].concat()))
        };
        fits = (0..=n).map(with_a_cut).collect();
    }
    whole
}

fn tail(ratio: f64, freedom: [f64; 2]) -> f64 {
    FisherSnedecor::new(freedom[0], freedom[1])
        .map_or(1.0, |f| if ratio.is_finite() { f.sf(ratio) } else { 1.0 })
}

/// Of one value or more.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// `margin` is a share, as in a verdict. A series of independent points without a step shows one
/// with a chance under `alpha`.
pub fn find(points: &[Point], alpha: f64, margin: f64) -> Vec<Step> {
    search(points, false, alpha, margin)
}

/// As [`find`], for points that may each keep some of the last one's offset, as nights on one
/// machine do.
pub fn find_over_time(points: &[Point], alpha: f64, margin: f64) -> Vec<Step> {
    search(points, true, alpha, margin)
}

fn search(points: &[Point], carries_over: bool, alpha: f64, margin: f64) -> Vec<Step> {
    let values: Vec<_> = points.iter().map(|point| point.mean).collect();
    let n = values.len();
    if n < 3 || !values.iter().all(|value| value.is_finite()) {
        return Vec::new();
    }
    // A level has two points to show that it stays, if the series is long enough to ask that.
    let fits = best_fits(&values, if n > 4 { 2 } else { 1 });
    let own_freedom: f64 = points.iter().map(|point| point.samples - 1.0).sum();
    let own_squares: f64 = points.iter().map(|point| point.squares / point.samples).sum();
    // The chance that `more` cuts gain so much, at any of the places that they could have.
    let chance = |more: usize, gain: f64, squares: f64, freedom: f64| {
        let places = ((n - 1) as f64).powi(more as i32) / more as f64;
        tail(gain.max(0.0) / more as f64 / (squares / freedom), [more as f64, freedom]) * places
    };
    let is_better = |cuts: usize, more: usize| {
        let Some(&(left, _)) = fits.get(cuts + more) else { return false };
        let (mut squares, mut freedom) = (left.max(1e-12), (n - 1 - cuts - more) as f64);
        // Where the points scatter no more than their samples explain, those tell the noise too.
        // Two points agree by chance so often that a short series must show it more plainly.
        if own_freedom > 0.0
            && tail(squares / freedom / (own_squares / own_freedom), [freedom, own_freedom])
                > if freedom < 3.0 { 0.5 } else { 0.25 }
            && (cuts + more == 1 || freedom >= 3.0)
        {
            (squares, freedom) = (squares + own_squares, freedom + own_freedom);
        }
        chance(more, fits[cuts].0 - left, squares, freedom) < alpha / 6.0
    };
    // Cuts take up some of the wandering, so a series of 10 to 30 points seems to keep less than
    // it does. The stricter level makes up for that, and is set by simulation.
    let is_no_wandering = |cuts: usize, more: usize| {
        let [before, left] = [cuts, cuts + more].map(|k| carryover::error(&values, &fits[k].1));
        chance(more, before - left, left.max(1e-12), (n - 1 - cuts - more) as f64) < alpha / 18.0
    };
    let is_called_for =
        |cuts, more| is_better(cuts, more) && (!carries_over || is_no_wandering(cuts, more));
    // A dip, or a staircase, takes several cuts before the fit improves. Steps that are not yet
    // cut pass for wandering, so then it may take all of them.
    let at_once = if carries_over { MOST_STEPS } else { 3 };
    let mut count = 0;
    while let Some(more) = (1..=at_once).find(|&more| is_called_for(count, more)) {
        count += more;
    }

    // A cut beside an outlier, or in a slope, is no step between two neighbours.
    let mut cuts = fits[count].1.clone();
    loop {
        let edges: Vec<_> = [0].into_iter().chain(cuts.iter().copied()).chain([n]).collect();
        let judged = edges.windows(3).map(|edge| {
            let (before, after) = (&values[edge[0]..edge[1]], &values[edge[1]..edge[2]]);
            let change = median(after) - median(before);
            let gaps = before
                .iter()
                .rev()
                .take(2)
                .flat_map(|b| after.iter().take(2).map(move |a| (a - b) / change));
            let jump = (after[0] - before[before.len() - 1]) / change;
            let holds = change.abs() > margin.ln_1p()
                && jump > 0.5
                && gaps.fold(f64::INFINITY, f64::min) > 0.25;
            (Step { at: edge[1], change }, holds)
        });
        let judged: Vec<_> = judged.collect();
        match judged
            .iter()
            .filter(|(_, holds)| !holds)
            .min_by(|a, b| a.0.change.abs().total_cmp(&b.0.change.abs()))
        {
            Some((weakest, _)) => cuts.retain(|&cut| cut != weakest.at),
            None => return judged.into_iter().map(|(step, _)| step).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Noise(fastrand::Rng);

    impl Noise {
        fn normal(&mut self) -> f64 {
            (0..12).map(|_| self.0.f64()).sum::<f64>() - 6.0
        }

        /// Each point has an offset of its own, and noise in each sample.
        fn series(&mut self, levels: &[f64], samples: usize, offset: f64, sd: f64) -> Vec<Point> {
            let point = |level: &f64| {
                let level = level + offset * self.normal();
                let values: Vec<_> = (0..samples).map(|_| level + sd * self.normal()).collect();
                Point::of(&values)
            };
            levels.iter().map(point).collect()
        }
    }

    fn places(points: &[Point]) -> Vec<usize> {
        find(points, 0.05, 0.02).iter().map(|step| step.at).collect()
    }

    #[test]
    fn series_without_a_step_seldom_show_one() {
        let (mut noise, mut worst) = (Noise(fastrand::Rng::with_seed(14)), 0);
        for length in [3, 4, 6, 12, 29, 60] {
            for (samples, offset, sd) in
                [(1, 0.0, 0.05), (3, 0.0, 0.05), (5, 0.0, 0.01), (3, 0.03, 0.003), (3, 0.02, 0.02)]
            {
                let wrong = (0..1000)
                    .filter(|_| {
                        !places(&noise.series(&vec![0.0; length], samples, offset, sd)).is_empty()
                    })
                    .count();
                assert!(
                    wrong < 50,
                    "{wrong} of 1000 with {length} points of {samples}, {offset}, {sd}"
                );
                worst = worst.max(wrong);
            }
        }
        println!("worst: {worst} of 1,000 series without a step show one");
    }

    #[test]
    fn steps_dips_and_staircases_are_found_in_their_places() {
        let mut noise = Noise(fastrand::Rng::with_seed(15));
        let levels = |parts: &[(usize, f64)]| {
            Vec::from_iter(parts.iter().flat_map(|&(n, level)| vec![level; n]))
        };
        for (parts, expected) in [
            (&[(2, 0.0), (1, -0.1)][..], &[2][..]),
            (&[(9, 0.0), (20, -0.05)], &[9]),
            (&[(9, 0.0), (4, -0.12), (16, 0.0)], &[9, 13]),
            (&[(4, 0.0), (4, 0.1), (4, 0.2), (4, 0.3)], &[4, 8, 12]),
        ] {
            let right = (0..200)
                .filter(|_| places(&noise.series(&levels(parts), 3, 0.0, 0.01)) == expected)
                .count();
            // Three points are the price of few false steps: about half of them are found.
            assert!(
                right >= if parts[0].0 == 2 { 80 } else { 180 },
                "{right} of 200 for {parts:?}"
            );
        }
    }

    #[test]
    fn a_spike_or_a_slope_is_no_step() {
        let mut noise = Noise(fastrand::Rng::with_seed(16));
        for at in 0..20 {
            let spike = Vec::from_iter((0..20).map(|n| if n == at { -0.3 } else { 0.0 }));
            assert_eq!(places(&noise.series(&spike, 3, 0.0, 0.003)), [], "{at}");
        }
        let slope = Vec::from_iter((0..30).map(|n| -0.004 * f64::from(n)));
        assert_eq!(places(&noise.series(&slope, 3, 0.0, 0.002)), []);
    }
}
