//! Short names for an experiment's cells.

use std::collections::HashMap;

use benchprobe_model::experiment::{Cell, CellId, Experiment};
use itertools::Itertools;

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
                    Some(axes.workload.clone()),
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
        self.label(cell) + &cell.axes.clients.map_or(String::new(), |clients| format!("/{clients}"))
    }
}
