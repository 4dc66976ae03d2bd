//! What an experiment has already done, so that going on with it counts nothing twice.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::method::Chosen;
use crate::store::recorder::Recorder;

#[derive(Deserialize)]
pub struct Past {
    /// Of the budget.
    pub seconds: f64,
    /// Each a cell and a variant.
    pub soaks: Vec<(usize, String)>,
    pub cells: BTreeMap<usize, CellPast>,
}

#[derive(Deserialize)]
pub struct CellPast {
    /// The highest number that a round has had.
    pub last_round: u32,
    /// Those that count towards the limit.
    pub rounds: u32,
    pub method: Option<Chosen>,
    pub is_explained: bool,
}

impl Past {
    /// With a visit, only its variant's rounds have taken numbers, and only its own count.
    pub fn read(recorder: &Recorder, visit: Option<u32>) -> Result<Self> {
        let visit = visit.map(|visit| visit.to_string());
        recorder.store.value(
            include_str!("../../sql/past.sql"),
            &[Some(&recorder.journal.id), visit.as_deref()],
        )
    }
}
