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
pub fn is_factor(ratio: f64) -> bool {
    !(0.4995..2.0).contains(&ratio)
}

/// With two digits, or all that it has before the point.
fn factor(factor: f64) -> String {
    match factor {
        9.95.. => whole(factor),
        0.995.. => format!("{factor:.1}"),
        _ => format!("{factor:.2}"),
    }
}

/// A factor that is a lower bound, so it is rounded down to two digits.
pub fn rough_factor(least: f64) -> String {
    let step = 10f64.powf(least.log10().floor() - 1.0);
    factor((least / step).floor() * step)
}

/// The words for a ratio under 1, and over.
pub type Ways = [&'static str; 2];
const SPEED: Ways = ["slower", "faster"];

/// As in "5.0% slower" and "64x faster".
pub fn amount(ratio: f64) -> String {
    amount_of(ratio, SPEED)
}

pub fn amount_of(ratio: f64, [less, more]: Ways) -> String {
    let way = if ratio < 1.0 { less } else { more };
    match is_factor(ratio) {
        true => format!("{}x {way}", factor(ratio.max(1.0 / ratio))),
        false => format!("{:.1}% {way}", (ratio - 1.0).abs() * 100.0),
    }
}

pub fn ratio(ratio: f64) -> String {
    ratio_of(ratio, SPEED)
}

fn ratio_of(ratio: f64, ways: Ways) -> String {
    if is_factor(ratio) {
        amount_of(ratio, ways)
    } else {
        format!("{:+.1}%", (ratio - 1.0) * 100.0)
    }
}

pub fn change(estimate: Estimate) -> String {
    change_of(estimate, SPEED)
}

/// A ratio with its interval. The ends of a factor's are factors in the same direction.
pub fn change_of(estimate: Estimate, ways: Ways) -> String {
    let bounds = estimate.bounds.map_or("no bounds".into(), |(low, high)| {
        let decimals = usize::from(high - low <= 0.2);
        let ends = match (is_factor(estimate.ratio), estimate.ratio < 1.0) {
            (true, true) => [1.0 / high, 1.0 / low],
            _ => [low, high],
        };
        ends.map(|end| match is_factor(estimate.ratio) {
            _ if end == 0.0 || end.is_infinite() => "?".into(),
            true => factor(end).replace(',', ""),
            false => format!("{:+.decimals$}", (end - 1.0) * 100.0),
        })
        .join(",")
    });
    format!("{} [{bounds}]", ratio_of(estimate.ratio, ways))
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
            [0.95, 0.5, 0.29, 0.0156, 1234.4].map(ratio),
            ["-5.0%", "-50.0%", "3.4x slower", "64x slower", "1,234x faster"]
        );
        assert_eq!([2.09, 67.9, 1299.0].map(rough_factor), ["2.0", "67", "1,200"]);
        assert_eq!(
            change(Estimate { ratio: 0.1, bounds: Some((0.05, 0.2)) }),
            "10x slower [5.0,20]"
        );
        assert_eq!([0.02, 0.005, 0.999].map(percent), ["2%", "0.5%", "99.9%"]);
    }
}
