//! The digest of a result that came through libpq.

use std::ops::{Deref, DerefMut};

use benchprobe_answers::rows;
pub use benchprobe_answers::rows::{Likeness, Order};
use libpq::PQResult;

#[derive(Clone)]
pub struct Rows(rows::Rows);

impl Rows {
    /// See [`rows::Rows::new`].
    pub fn new(salt: u64, order: Order) -> Self {
        Self(rows::Rows::new(salt, order))
    }

    /// Adds a result in text format: a whole one, or one row of it in single-row mode.
    pub fn add_result(&mut self, result: &PQResult) {
        for row in 0..result.ntuples() {
            let value = |column| {
                (!result.is_null(row, column)).then(|| result.value(row, column).unwrap_or(b""))
            };
            self.0.add((0..result.nfields()).map(|at| (result.field_type(at), value(at))));
        }
    }
}

impl Deref for Rows {
    type Target = rows::Rows;

    fn deref(&self) -> &rows::Rows {
        &self.0
    }
}

impl DerefMut for Rows {
    fn deref_mut(&mut self) -> &mut rows::Rows {
        &mut self.0
    }
}
