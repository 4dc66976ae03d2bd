//! Short names for an experiment's cells.

use std::collections::HashMap;

use benchprobe_model::digest;
use benchprobe_model::experiment::{Cell, CellId, Experiment, Family};
use itertools::Itertools;

use crate::numbers::list;
use crate::table::{Room, cut, one_line, width};

/// A statement within `room` columns. Its list of columns goes first, since that tells least.
pub fn statement(text: &str, room: usize) -> String {
    let text = one_line(&text.split_whitespace().join(" "));
    if width(&text) <= room {
        return text;
    }
    let text = text.replace('"', "");
    let upper = text.to_ascii_uppercase();
    let is_outermost =
        |at: &usize| upper[..*at].matches('(').count() == upper[..*at].matches(')').count();
    let from = upper.match_indices(" FROM ").map(|found| found.0).take(20).find(is_outermost);
    match from.filter(|&at| upper.starts_with("SELECT ") && at > room / 2 && width(&text) > room) {
        Some(at) => cut(&format!("{} ...{}", &text[.."SELECT".len()], &text[at..]), room),
        None => cut(&text, room),
    }
}

/// A title of up to 400 bytes. If it has lost any of itself or of `text`, a digest keeps it apart from others.
pub fn key_of(title: &str, text: &str) -> String {
    let mut short = one_line(title);
    short.truncate(short.floor_char_boundary(390));
    match short == title && title.starts_with(text) {
        true => short,
        false => format!("{short} #{:08x}", digest::of_text(&[title, text].concat()) as u32),
    }
}

pub struct Titles(HashMap<CellId, String>);

impl Titles {
    pub fn of(e: &Experiment) -> Self {
        let mut labels = HashMap::new();
        for alike in e.cells.iter().into_group_map_by(|cell| &cell.axes.workload).into_values() {
            let families = !alike.iter().map(|cell| cell.family).all_equal();
            let protocols =
                !alike.iter().filter_map(|cell| cell.axes.protocol.as_ref()).all_equal();
            let scales = !alike.iter().filter_map(|cell| cell.axes.scale).all_equal();
            for &Cell { cell, axes, family, .. } in &alike {
                let peers = alike.iter().filter(|other| other.axes.clients == axes.clients);
                let threads = !peers.filter_map(|other| other.axes.threads).all_equal();
                let words = [
                    Some(match family {
                        Some(Family::Replay) => statement(&axes.workload, 48),
                        _ => axes.workload.clone(),
                    }),
                    family.filter(|_| families).map(|family| family.to_string()),
                    axes.protocol.clone().filter(|_| protocols),
                    axes.size
                        .clone()
                        .or(axes.scale.filter(|_| scales).map(|scale| format!("s{scale}"))),
                    axes.rate.map(|rate| format!("@{rate}")),
                    axes.threads.filter(|_| threads).map(|threads| format!("j{threads}")),
                ];
                labels.insert(*cell, words.into_iter().flatten().join(" "));
            }
        }
        Self(labels)
    }

    /// The workload, and whichever other axes tell its cells apart, clients aside.
    pub fn label(&self, cell: &Cell) -> String {
        self.0[&cell.cell].clone()
    }

    /// The label with the clients.
    pub fn title(&self, cell: &Cell) -> String {
        let clients = cell.axes.clients.filter(|_| cell.family != Some(Family::Replay));
        self.label(cell) + &clients.map_or(String::new(), |clients| format!("/{clients}"))
    }

    /// For programs that follow a cell from one experiment to the next.
    pub fn key(&self, cell: &Cell) -> String {
        key_of(&self.title(cell), &cell.axes.workload)
    }

    /// Several cells by their titles. Where room is narrow, one stands for many.
    pub fn list<'c>(&self, cells: impl IntoIterator<Item = &'c Cell>, room: Room) -> String {
        let cells = Vec::from_iter(cells.into_iter().unique_by(|cell| cell.cell));
        match (cells.len(), room) {
            (n @ 3.., _) if n == self.0.len() => match cells[0].family {
                Some(Family::Replay) => "every statement".into(),
                _ => "every cell".into(),
            },
            (n @ 3.., Room::Narrow) => format!("{} and {} more", self.title(cells[0]), n - 1),
            _ => list(cells.iter().map(|cell| self.title(cell))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_loses_its_columns_before_its_tables() {
        let orm = "SELECT \"t\".\"a\", extract(day FROM \"t\".\"b\")\n  FROM \"t\" WHERE \"t\".\"id\" = $1";
        assert_eq!(statement(orm, 30), "SELECT ... FROM t WHERE t.id..");
        assert_eq!(statement("SELECT  1", 30), "SELECT 1");
        let mut rng = fastrand::Rng::with_seed(15);
        for _ in 0..2000 {
            let pieces = ["select ", " from ", "(", ")", "\"", "é", "日本", "\u{1b}[", "x"];
            let text = String::from_iter((0..rng.usize(..30)).filter_map(|_| rng.choice(pieces)));
            let room = rng.usize(2..40);
            assert!(width(&statement(&text, room)) <= room, "{text}");
        }
    }
}
