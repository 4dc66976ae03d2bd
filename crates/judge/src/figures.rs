//! Sums of figures that may be missing. Of no figures there is no sum, which is not 0.

pub trait Figures: Iterator<Item = f64> + Sized {
    fn total(self) -> Option<f64> {
        self.reduce(|sum, value| sum + value)
    }

    fn average(self) -> Option<f64> {
        let (count, sum) = self.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
        (count > 0.0).then(|| sum / count)
    }

    fn geometric_mean(self) -> Option<f64> {
        self.filter(|&value| value > 0.0).map(f64::ln).average().map(f64::exp)
    }

    fn least(self) -> Option<f64> {
        self.reduce(f64::min)
    }

    fn most(self) -> Option<f64> {
        self.reduce(f64::max)
    }

    fn median(self) -> Option<f64> {
        let values = Vec::from_iter(self);
        (!values.is_empty()).then(|| benchprobe_stats::steps::median(&values))
    }
}

impl<I: Iterator<Item = f64>> Figures for I {}

/// `None` unless both are known and the divisor is not 0.
pub fn ratio(of: Option<f64>, to: Option<f64>) -> Option<f64> {
    Some(of? / to.filter(|&to| to != 0.0)?)
}
