//! Numbers as the reports print them. Nothing here depends on the locale.

use std::fmt::Display;

use benchprobe_model::judged::Estimate;
use itertools::Itertools;
use thousands::Separable;

/// A measurement with three digits or more.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => return whole(value),
        9.995.. => 1,
        0.9995.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

pub fn whole(value: f64) -> String {
    format!("{value:.0}").separate_with_commas()
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", count.separate_with_commas(), if count == 1 { "" } else { "s" })
}

/// As in "4-7 rounds" and "4 rounds"; this is the part before the larger count.
pub fn from<T: PartialEq + Display>(least: T, most: T) -> String {
    if least == most { String::new() } else { format!("{least}-") }
}

/// A value in the largest of the units that it reaches; they ascend.
fn scaled(value: f64, units: [(f64, &str); 4]) -> String {
    let place = units.iter().rposition(|unit| value.abs() >= unit.0).unwrap_or(0);
    let (size, unit) = units[place];
    format!("{} {unit}", if place == 0 { whole(value / size) } else { number(value / size) })
}

pub fn microseconds(us: f64) -> String {
    match us {
        0.0 => "0".into(),
        7200e6.. => whole(us / 3600e6) + " h",
        120e6.. => whole(us / 60e6) + " min",
        _ => scaled(us, [(0.001, "ns"), (1.0, "us"), (1e3, "ms"), (1e6, "s")]),
    }
}

pub fn milliseconds(ms: f64) -> String {
    microseconds(ms * 1e3)
}

pub fn seconds(seconds: f64) -> String {
    microseconds(seconds * 1e6)
}

/// In PostgreSQL's units of 1024.
pub fn bytes(bytes: f64) -> String {
    scaled(bytes, [(1.0, "B"), (1024.0, "kB"), (1024_f64.powi(2), "MB"), (1024_f64.powi(3), "GB")])
}

/// A margin or a confidence, such as 2%.
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1e5).round() / 1e3)
}

/// Percent for changes that are easy to read so, and a factor for the others.
fn is_factor(ratio: f64) -> bool {
    !(0.1..2.0).contains(&ratio)
}

fn factor(ratio: f64) -> String {
    // Two digits, however small it is.
    let decimals = (1.0 - ratio.log10().floor()).min(12.0) as usize;
    if decimals > 3 { format!("{ratio:.decimals$}") } else { number(ratio).replace(',', "") }
}

pub fn ratio(ratio: f64) -> String {
    if is_factor(ratio) { factor(ratio) + "x" } else { format!("{:+.1}%", (ratio - 1.0) * 100.0) }
}

/// A ratio with its interval.
pub fn change(estimate: Estimate) -> String {
    let bounds = estimate.bounds.map_or("unbounded".into(), |(low, high)| {
        let decimals = usize::from(high - low <= 0.2);
        let percent = |end: f64| format!("{:+.decimals$}", (end - 1.0) * 100.0);
        [low, high]
            .map(|end| if is_factor(estimate.ratio) { factor(end) } else { percent(end) })
            .join(",")
    });
    format!("{} [{bounds}]", ratio(estimate.ratio))
}

/// The first few items, and how many are left.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().fuse();
    let shown = items.by_ref().take(4).join(", ");
    match items.count() {
        0 => shown,
        left => format!("{shown} and {left} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_three_digits_where_it_rounds_up() {
        let shown = [0.0, 0.0004, 0.99951, 9.9951, 99.951, -1234567.8].map(number);
        assert_eq!(shown, ["0", "0.000", "1.00", "10.0", "100", "-1,234,568"]);
    }

    #[test]
    fn each_quantity_has_a_fitting_unit() {
        let times = [0.134, 999.0, -1500.0, 119e6, 121e6, 7.3e9].map(microseconds);
        assert_eq!(times, ["134 ns", "999 us", "-1.50 ms", "119 s", "2 min", "2 h"]);
        assert_eq!([1023.0, 3120.0, 5e12].map(bytes), ["1,023 B", "3.05 kB", "4,657 GB"]);
        assert_eq!(
            [0.08, 0.0064, 0.000083, 1234.5].map(ratio),
            ["0.080x", "0.0064x", "0.000083x", "1234x"]
        );
        assert_eq!([0.02, 0.005, 0.999].map(percent), ["2%", "0.5%", "99.9%"]);
    }
}
