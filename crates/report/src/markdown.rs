//! The report as Markdown.

use benchprobe_model::judged::Judged;
use comfy_table::TableComponent::{LeftBorder, RightBorder, VerticalLines};
use itertools::Itertools;

use crate::table::{Room, Table, one_line};
use crate::titles::Titles;
use crate::{headline, notes, scope, tables};

pub fn report(judged: &Judged) -> Vec<String> {
    let titles = Titles::of(judged.experiment);
    let mut lines = vec![format!("## {}", escaped(&headline::of(judged).to_string()))];
    lines.extend([String::new(), scope::lines(judged).join(" ")]);
    for each in tables::all(judged, &titles, Room::Wide) {
        lines.push(String::new());
        lines.extend(
            each.title.iter().flat_map(|title| [format!("### {}", escaped(title)), String::new()]),
        );
        lines.extend(table(&each));
    }
    lines.push(String::new());
    lines.extend(
        notes::all(judged, &titles)
            .iter()
            .map(|(label, body)| format!("- **{label:?}** {}", escaped(body))),
    );
    if let Some(command) = &judged.experiment.command {
        lines.extend(["", "Repeat:", "", &format!("    {}", one_line(command))].map(String::from));
    }
    lines
}

/// Users' text on one line, unable to become markup.
fn escaped(text: &str) -> String {
    let guarded = |c| r"][\`*_<>|&~$@#!".contains(c).then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(guarded).collect()
}

pub(crate) fn table(table: &Table) -> Vec<String> {
    let mut grid = table.grid(escaped, (1, 1));
    grid.set_style(LeftBorder, '|').set_style(VerticalLines, '|').set_style(RightBorder, '|');
    let rule = grid.column_max_content_widths().into_iter().zip(&table.to_right).map(
        |(width, &to_right)| {
            "-".repeat(usize::from(width).max(3) - 1) + if to_right { ":" } else { "-" }
        },
    );
    let mut lines = Vec::from_iter(grid.lines());
    lines.insert(1, format!("| {} |", rule.format(" | ")));
    lines
}
