//! Each variant against the baseline over all TPC-H-derived queries.

use std::collections::BTreeMap;

use benchprobe_model::experiment::{Experiment, Family, Unit, Variant};
use benchprobe_model::judged::{Comparison, Estimate, GeometricMean};
use benchprobe_model::verdict::Verdict;

use crate::compare::estimate;
use crate::figures::Figures;
use crate::method::shared_among;
use crate::samples::{Samples, paired};

pub fn geometric<'e>(
    e: &Experiment,
    base: &'e Variant,
    samples: &Samples<'e>,
    comparisons: &[Comparison<'e>],
) -> Vec<GeometricMean<'e>> {
    let queries =
        Vec::from_iter(comparisons.iter().filter(|c| c.cell.family == Some(Family::Tpch)));
    let variants = Vec::from_iter(queries.chunk_by(|a, b| a.variant.name == b.variant.name));
    // A round of all the queries is one sample of their mean.
    let by_rounds = |tested: &[&Comparison<'e>]| {
        let mut rounds = BTreeMap::<_, Vec<f64>>::new();
        for c in tested.iter().filter(|_| e.unit == Unit::Round) {
            for (round, b, v) in paired(samples.side(c.cell, base), samples.side(c.cell, c.variant))
            {
                rounds.entry(round).or_default().push(v.speed - b.speed);
            }
        }
        let whole = rounds.into_values().filter(|round| round.len() == tested.len());
        let means = Vec::from_iter(whole.filter_map(|round| round.into_iter().average()));
        estimate(&shared_among(e, variants.len()).judge(&means, &[])?).bounds
    };
    // Otherwise the queries' intervals hold all together, so the means of their ends bound it.
    let by_ends = |tested: &[&Comparison]| {
        let bounds = tested.iter().map(|c| c.estimate?.bounds).collect::<Option<Vec<_>>>()?;
        bounds.iter().map(|b| b.0).geometric_mean().zip(bounds.iter().map(|b| b.1).geometric_mean())
    };
    let mean = |all: &&[&Comparison<'e>]| {
        let tested = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|c| c.verdict != Verdict::NotTested && c.cut_short.is_none()),
        );
        let ratio = tested.iter().filter_map(|c| Some(c.estimate?.ratio)).geometric_mean();
        // Without a query that has changed beyond measure, the mean would read level.
        let has_unmeasured = all.iter().any(|c| c.cut_short.is_some() && c.verdict.is_change());
        let estimate = ratio.filter(|_| !has_unmeasured).map(|ratio| {
            let bounds = by_rounds(&tested).map(|(low, high)| (low.min(ratio), high.max(ratio)));
            Estimate { ratio, bounds: bounds.or_else(|| by_ends(&tested)) }
        });
        GeometricMean {
            variant: all[0].variant,
            queries: tested.len(),
            left_out: all.len() - tested.len(),
            estimate,
        }
    };
    variants.iter().map(mean).collect()
}
