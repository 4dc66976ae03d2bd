//! The report as Markdown, for a pull request's comment: the finding first, and the details folded.

use benchprobe_model::judged::Judged;
use comfy_table::TableComponent::{LeftBorder, RightBorder, VerticalLines};
use itertools::Itertools;

use crate::note::{Note, Parts};
use crate::table::{Room, Table, one_line};
use crate::titles::Titles;
use crate::{headline, needs, notes, replay, scope, tables};

/// GitHub takes a comment of 65,536 characters. The rest is for the folds themselves.
const MOST_BYTES: usize = 64_000;

pub fn report(judged: &Judged) -> Vec<String> {
    let titles = Titles::of(judged.experiment);
    let Parts { findings, limits, more, differences } =
        Parts::of(notes::all(judged, &titles, Room::Wide));
    let mut top = vec![format!("## {}", escaped(&headline::of(judged).to_string()))];
    top.extend([String::new(), scope::lines(judged).join(" ")]);
    top.extend(tables::all(judged, &titles, Room::Wide).iter().flat_map(section));
    if let Some(whole_mix) = replay::whole_mix(judged) {
        top.extend([String::new(), format!("**Whole mix** {}", escaped(&whole_mix))]);
    }
    top.extend(listed(&findings));
    let mut caveats = listed(&limits);
    if let Some(needs) = needs::of(judged) {
        caveats.extend([String::new(), format!("**Needs** {}", escaped(&needs.sentence))]);
        caveats.extend(needs.command.iter().flat_map(|line| code(line)));
    }

    let mut how = listed(&differences);
    if let Some(repeat) = &judged.experiment.command {
        how.extend([String::new(), "Repeat:".into()].into_iter().chain(code(repeat)));
    }
    let unfolded = tables::unfolded(judged, &titles);
    let folds = [
        ("More findings", listed(&more)),
        ("What was compared, and how to repeat it", how),
        ("All results", unfolded.iter().chain(&tables::steps(judged)).flat_map(section).collect()),
    ];
    // The caveats come second, but have their half of the room first.
    let mut room = MOST_BYTES / 2;
    let caveats = fitted(caveats, &mut room);
    room += MOST_BYTES / 2;
    let mut lines = [fitted(top, &mut room), caveats].concat();
    for (title, body) in folds.into_iter().filter(|(_, body)| !body.is_empty()) {
        lines.extend([String::new(), format!("<details><summary>{title}</summary>")]);
        lines.extend(fitted(body, &mut room));
        lines.extend([String::new(), "</details>".into()]);
    }
    lines
}

/// The lines for which there is room, and a word on the others.
fn fitted(mut lines: Vec<String>, room: &mut usize) -> Vec<String> {
    let fits = |line: &&String| room.checked_sub(line.len() + 1).map(|left| *room = left).is_some();
    let kept = lines.iter().take_while(fits).count();
    let left_out = lines.split_off(kept).len();
    if left_out > 0 {
        let word = format!(
            "{left_out} more lines would not fit a comment. The HTML and JSON reports have them."
        );
        lines.extend([String::new(), word]);
    }
    lines
}

/// Indented code has no fence that users' text could close.
fn code(line: &str) -> [String; 2] {
    [String::new(), format!("    {}", one_line(line))]
}

fn listed<'n>(notes: impl IntoIterator<Item = &'n Note>) -> Vec<String> {
    let mut lines = Vec::new();
    for Note { label, body, block } in notes {
        lines.extend(lines.is_empty().then(String::new));
        lines.push(format!("- **{label:?}** {}", escaped(body)));
        if !block.is_empty() {
            let code = block.iter().map(|line| format!("      {line}"));
            lines.extend([String::new()].into_iter().chain(code).chain([String::new()]));
        }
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
