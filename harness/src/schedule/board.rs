//! The rows of progress in which a terminal shows each open comparison's interval narrowing.

use anstyle::{AnsiColor, Style};
use benchprobe_model::verdict::Standing;

use crate::plan::Plan;

/// The gauge has so many columns for a margin, and reaches so many margins to either side.
const COLUMNS: usize = 3;
const MARGINS: usize = 4;

pub fn row(plan: &Plan, title: &str, standing: &Standing) -> (Style, String) {
    let margin = plan.experiment.margin.share();
    let title = Vec::from_iter(title.split_whitespace()).join(" ");
    let name = match plan.variants.len() {
        ..=2 => title,
        _ => format!("{title:.15} {}", standing.variant),
    };
    let colour = match standing.bounds {
        _ if standing.cleared => Some(AnsiColor::Green),
        Some((_, high)) if high < 1.0 => Some(AnsiColor::Red),
        _ => None,
    };
    let figures = match (standing.ratio, standing.bounds) {
        (Some(ratio), Some((low, high))) => {
            format!("{} [{}, {}]", change(ratio), change(low), change(high))
        }
        (Some(ratio), None) => format!("{}, too few rounds", change(ratio)),
        (None, _) => "not measured yet".into(),
    };
    let gauge = gauge(standing.ratio, standing.bounds, margin);
    (Style::new().fg_color(colour.map(Into::into)), format!("{name:26.26} {gauge} {figures}"))
}

fn change(ratio: f64) -> String {
    match ratio {
        ..=0.5 => format!("{:.1}x slower", 1.0 / ratio),
        2.0.. => format!("{ratio:.1}x faster"),
        _ => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
    }
}

/// As in `    ===o==== |  :    `, where the colons are the margin, and slower is to the left.
fn gauge(ratio: Option<f64>, bounds: Option<(f64, f64)>, margin: f64) -> String {
    let middle = COLUMNS * MARGINS;
    let place = |ratio: f64| {
        let column = middle as f64 + COLUMNS as f64 * ratio.ln() / margin.ln_1p();
        (column.round() as usize).min(2 * middle)
    };
    let span = bounds.map(|(low, high)| place(low)..=place(high));
    let mark = |column: usize| match column.abs_diff(middle) {
        _ if ratio.map(place) == Some(column) => 'o',
        0 => '|',
        COLUMNS => ':',
        _ if span.as_ref().is_some_and(|span| span.contains(&column)) => '=',
        _ => ' ',
    };
    (0..=2 * middle).map(mark).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gauge_shows_an_interval_against_the_margin() {
        assert_eq!(gauge(Some(0.961), Some((0.942, 0.987)), 0.02), "   ===o==:= |  :         ");
        assert_eq!(gauge(Some(0.01), Some((1e-9, 1e9)), 0.02), "o========:==|==:=========");
        assert_eq!(gauge(None, None, 0.02).trim(), ":  |  :");
        assert_eq!([0.015625, 0.95, 3.0].map(change), ["64.0x slower", "-5.0%", "3.0x faster"]);
    }
}
