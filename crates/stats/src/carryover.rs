//! The error of a fit by levels, when each point keeps a share of the last one's offset.
//!
//! Such a series wanders, and its stretches look like levels. Wandering cannot explain a jump that
//! is large beside the other moves from point to point, so that is what this error measures.

/// The shares of an offset that the next point may keep. A series that keeps all has no levels.
const KEPT: [f64; 7] = [0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9];
/// The variance of a point's own noise, which no other point keeps, over that of its offset.
const OWN: [f64; 4] = [0.0, 0.25, 1.0, 4.0];

/// The squared error that is left by the likeliest kind of wandering. `cuts` are where levels change.
pub fn error(values: &[f64], cuts: &[usize]) -> f64 {
    let edges = Vec::from_iter([0].into_iter().chain(cuts.iter().copied()).chain([values.len()]));
    let residuals = Vec::from_iter(edges.windows(2).flat_map(|edge| {
        let level = &values[edge[0]..edge[1]];
        let mean = level.iter().sum::<f64>() / level.len() as f64;
        level.iter().map(move |value| value - mean)
    }));
    let kinds = KEPT.into_iter().flat_map(|kept| OWN.map(|own| (kept, own)));
    kinds.map(|(kept, own)| surprise(&residuals, kept, own)).fold(f64::INFINITY, f64::min)
}

/// The exact likelihood, by a Kalman filter, as a sum of squares. If nothing is kept, it is the plain sum.
fn surprise(residuals: &[f64], kept: f64, own: f64) -> f64 {
    let (mut offset, mut doubt, mut squares, mut logarithms) = (0.0, 1.0, 0.0, 0.0);
    for residual in residuals {
        let (miss, variance) = (residual - offset, doubt + own);
        squares += miss * miss / variance;
        logarithms += f64::ln(variance);
        offset = kept * (offset + miss * doubt / variance);
        doubt = 1.0 + kept * kept * (doubt * own / variance - 1.0);
    }
    squares * (logarithms / residuals.len() as f64).exp()
}
