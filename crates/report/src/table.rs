//! A table before it has a format.

use benchprobe_model::verdict::Verdict;
use comfy_table::{CellAlignment, presets};
use itertools::Itertools;
use serde::Serialize;

/// Whether a report must fit a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Narrow,
    Wide,
}

/// The width of a narrow report.
pub const COLUMNS: usize = 72;

#[derive(Serialize)]
pub struct Table {
    pub title: Option<String>,
    pub header: Vec<String>,
    /// For each column, whether it is set to the right.
    pub to_right: Vec<bool>,
    pub rows: Vec<Row>,
    /// What numbers in the table stand for; only where room is narrow.
    pub legend: Option<String>,
}

/// Only where room is narrow does it have lines `above` and `below`.
#[derive(Default, Serialize)]
pub struct Row {
    pub above: Option<String>,
    pub entries: Vec<Entry>,
    pub below: Vec<String>,
}

#[derive(Serialize)]
pub struct Entry {
    pub text: String,
    /// For a colour.
    pub verdict: Option<Verdict>,
}

impl From<Option<String>> for Entry {
    fn from(text: Option<String>) -> Self {
        Self { text: text.map_or("-".into(), |text| one_line(&text)), verdict: None }
    }
}

impl<const N: usize> From<[Option<String>; N]> for Row {
    fn from(entries: [Option<String>; N]) -> Self {
        Self { entries: entries.map(Entry::from).into(), ..Self::default() }
    }
}

impl Table {
    /// `align` has an l or an r for each column.
    pub fn new(
        header: &[impl AsRef<str>],
        align: &str,
        rows: impl IntoIterator<Item = impl Into<Row>>,
    ) -> Self {
        Self {
            title: None,
            header: header.iter().map(|name| one_line(name.as_ref())).collect(),
            to_right: align.chars().map(|side| side == 'r').collect(),
            rows: rows.into_iter().map(Into::into).collect(),
            legend: None,
        }
    }

    pub fn titled(self, title: impl Into<Option<String>>) -> Self {
        Self { title: title.into(), ..self }
    }

    pub fn without_last_column(mut self) -> Self {
        self.header.pop();
        self.to_right.pop();
        self.rows.iter_mut().for_each(|row| drop(row.entries.pop()));
        self
    }

    /// As text.
    pub fn width(&self) -> usize {
        let column = |at: usize| {
            let entries = self.rows.iter().map(|row| width(&row.entries[at].text));
            entries.fold(width(&self.header[at]), usize::max)
        };
        (0..self.header.len()).map(|at| column(at) + 2).sum::<usize>().saturating_sub(2)
    }

    /// Gives what is too long for the first columns' headings a line above its row.
    pub fn lifting(mut self, columns: usize) -> Self {
        for row in &mut self.rows {
            let names = row.entries.iter_mut().zip(&self.header).take(columns);
            let mut long = names
                .filter(|(entry, heading)| width(&entry.text) > width(heading))
                .map(|(entry, _)| std::mem::take(&mut entry.text));
            row.above = Some(long.join(", ")).filter(|names| !names.is_empty());
        }
        self
    }

    /// The header and the rows in columns, without rules, and each entry as `show` gives it.
    pub fn grid(&self, show: impl Fn(&str) -> String, padding: (u16, u16)) -> comfy_table::Table {
        let mut grid = comfy_table::Table::new();
        grid.load_preset(presets::NOTHING).set_header(self.header.iter().map(|name| show(name)));
        grid.add_rows(
            self.rows.iter().map(|row| row.entries.iter().map(|entry| show(&entry.text))),
        );
        for (column, &to_right) in grid.column_iter_mut().zip(&self.to_right) {
            column.set_padding(padding);
            column.set_cell_alignment(if to_right {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
        }
        grid
    }
}

/// Users' text on one line, unable to steer a terminal.
pub fn one_line(text: &str) -> String {
    let kept = text.chars().dedup_by(|a, b| a.is_control() && b.is_control());
    kept.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Within `room` columns, ending in two dots if it was longer.
pub fn cut(text: &str, room: usize) -> String {
    if width(text) <= room {
        return text.into();
    }
    let mut used = "..".len();
    let fits = |c: &char| {
        used += width(c.encode_utf8(&mut [0; 4]));
        used <= room
    };
    text.chars().take_while(fits).chain("..".chars()).collect()
}

pub fn width(text: &str) -> usize {
    textwrap::core::display_width(text)
}
