//! A bounded sample of units that is uniform over the log, and over each statement's executions.
//!
//! Each unit draws a lot between 0 and 1. The whole log and each statement have a bar, which sinks
//! so that only so many units are below it. A unit is kept if its lot is below one of its bars, so
//! the highest of them is its chance, and the inverse of that is its weight.

use std::ops::Range;
use std::rc::Rc;

use crate::limits::{SAMPLE_BYTES, UNIFORM_UNITS, UNITS_OF_A_STATEMENT};
use crate::{Protocol, Session};

/// The executions of a unit. Their texts share one buffer, because most are never kept.
#[derive(Clone, Default)]
pub struct Draft {
    pub text: String,
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    pub slot: usize,
    pub sql: Range<usize>,
    /// The list as it was logged.
    pub parameters: Range<usize>,
    pub protocol: Protocol,
    /// An entry with several steps is counted for only one of them.
    pub is_counted: bool,
    pub ms: Option<f64>,
}

impl Draft {
    pub fn add_text(&mut self, text: &str) -> Range<usize> {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + self.steps.capacity() * size_of::<Step>()
    }
}

pub struct Kept {
    pub draft: Draft,
    pub session: Rc<Session>,
    /// Its place among all units.
    pub number: u64,
    lot: f64,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Bar {
    height: f64,
    units: usize,
    bytes: usize,
    /// The unit that was counted last, which may hold the statement many times.
    latest: u64,
}

const OPEN: Bar = Bar { height: 1.0, units: 0, bytes: 0, latest: 0 };

impl Bar {
    /// Units come in the order of their lots. The first one always has room.
    fn admits(&mut self, unit: &Kept, most_units: usize, most_bytes: usize) -> bool {
        if unit.lot < self.height && self.latest != unit.number {
            if self.units >= most_units || (self.units > 0 && self.bytes >= most_bytes) {
                self.height = unit.lot;
            }
            (self.units, self.bytes) = (self.units + 1, self.bytes + unit.bytes);
            self.latest = unit.number;
        }
        unit.lot < self.height
    }
}

pub struct Sample {
    random: fastrand::Rng,
    units: Vec<Kept>,
    uniform: Bar,
    /// By slot.
    bars: Vec<Bar>,
    offered: u64,
    bytes: usize,
    /// What the units of one statement may take. It shrinks if there are many statements.
    share: usize,
    thin_at: usize,
}

impl Sample {
    pub fn new() -> Self {
        Self {
            random: fastrand::Rng::with_seed(1),
            units: Vec::new(),
            uniform: OPEN,
            bars: Vec::new(),
            offered: 0,
            bytes: 0,
            share: SAMPLE_BYTES / 4,
            thin_at: 2 * UNIFORM_UNITS,
        }
    }

    fn chance(&self, draft: &Draft) -> f64 {
        let bars = draft.steps.iter().map(|step| self.bars.get(step.slot).unwrap_or(&OPEN));
        bars.fold(self.uniform.height, |most, bar| most.max(bar.height))
    }

    pub fn offer(&mut self, draft: &Draft, session: &Rc<Session>) {
        self.offered += 1;
        let lot = self.random.f64();
        if lot >= self.chance(draft) {
            return;
        }
        let slots = draft.steps.iter().map(|step| step.slot + 1).max().unwrap_or(0);
        self.bars.resize(slots.max(self.bars.len()), OPEN);
        let draft = draft.clone();
        // In the capture, each value is a string of its own.
        let values = draft.text.bytes().filter(|&byte| byte == b'=').count();
        let bytes = 2 * size_of::<Kept>() + draft.bytes() + 32 * values + session_bytes(session);
        self.units.push(Kept { draft, session: session.clone(), number: self.offered, lot, bytes });
        self.bytes += bytes;
        if self.units.len() >= self.thin_at || self.bytes > SAMPLE_BYTES * 3 / 2 {
            self.thin();
        }
    }

    fn thin(&mut self) {
        self.units.sort_by(|a, b| a.lot.total_cmp(&b.lot));
        loop {
            for bar in self.bars.iter_mut().chain([&mut self.uniform]) {
                *bar = Bar { height: bar.height, ..OPEN };
            }
            self.units.retain(|unit| {
                let mut is_kept = self.uniform.admits(unit, UNIFORM_UNITS, SAMPLE_BYTES / 3);
                for step in &unit.draft.steps {
                    is_kept |= self.bars[step.slot].admits(unit, UNITS_OF_A_STATEMENT, self.share);
                }
                is_kept
            });
            self.bytes = self.units.iter().map(|unit| unit.bytes).sum();
            if self.bytes <= SAMPLE_BYTES || self.share == 0 {
                break;
            }
            self.share /= 2;
        }
        // One unit for each statement is still too much, so the statements with the largest go without.
        if self.bytes > SAMPLE_BYTES {
            self.units.sort_by_key(|unit| unit.bytes);
            while self.bytes > SAMPLE_BYTES {
                self.bytes -= self.units.pop().map_or(self.bytes, |unit| unit.bytes);
            }
        }
        self.thin_at = 2 * self.units.len().max(UNIFORM_UNITS);
    }

    /// In the log's order, each with its weight.
    pub fn finish(mut self) -> Vec<(Kept, f64)> {
        self.thin();
        let mut units = std::mem::take(&mut self.units);
        units.sort_by_key(|unit| unit.number);
        let rated = units.into_iter().map(|unit| {
            let weight = 1.0 / self.chance(&unit.draft);
            (unit, weight)
        });
        rated.collect()
    }
}

pub fn session_bytes(session: &Session) -> usize {
    session.settings.iter().map(|setting| 80 + setting.name.len() + setting.sql.len()).sum()
}
