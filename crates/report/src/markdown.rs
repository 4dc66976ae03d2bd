//! The report as Markdown.

use benchprobe_model::judged::Judged;
use comfy_table::TableComponent::{LeftBorder, RightBorder, VerticalLines};
use itertools::Itertools;

use crate::note::Note;
use crate::table::{Room, Table, one_line};
use crate::titles::Titles;
use crate::{headline, needs, notes, replay, scope, tables};

pub fn report(judged: &Judged) -> Vec<String> {
    let titles = Titles::of(judged.experiment);
    let mut lines = vec![format!("## {}", escaped(&headline::of(judged).to_string()))];
    lines.extend([String::new(), scope::lines(judged).join(" ")]);
    lines.extend(tables::all(judged, &titles, Room::Wide).iter().flat_map(section));
    lines.push(String::new());
    if let Some(whole_mix) = replay::whole_mix(judged) {
        lines.extend([format!("**Whole mix** {}", escaped(&whole_mix)), String::new()]);
    }
    for Note { label, body, block } in notes::all(judged, &titles, Room::Wide) {
        lines.push(format!("- **{label:?}** {}", escaped(&body)));
        if !block.is_empty() {
            // Indented code has no fence that users' text could close.
            let code = block.iter().map(|line| format!("      {line}"));
            lines.extend([String::new()].into_iter().chain(code).chain([String::new()]));
        }
    }
    lines.extend(tables::unfolded(judged, &titles).iter().flat_map(section));
    let mut command = |lead: &str, command: Option<&String>| {
        lines.extend([String::new(), lead.into()]);
        lines.extend(command.iter().flat_map(|c| [String::new(), format!("    {}", one_line(c))]));
    };
    if let Some(repeat) = &judged.experiment.command {
        command("Repeat:", Some(repeat));
    }
    if let Some(needs) = needs::of(judged) {
        command(&format!("**Needs** {}", escaped(&needs.sentence)), needs.command.as_ref());
    }
    lines
}

fn section(each: &Table) -> Vec<String> {
    let title =
        each.title.iter().flat_map(|title| [format!("### {}", escaped(title)), String::new()]);
    [String::new()].into_iter().chain(title).chain(table(each)).collect()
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
