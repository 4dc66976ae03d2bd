//! One execution, put together from the records that speak of it.

use crate::log::message;
use crate::{Protocol, Reason};

/// An execution, with all that the log says of it.
#[derive(Default)]
pub struct Entry {
    pub sql: String,
    pub protocol: Protocol,
    /// Its list of values, or else the text that prepared it.
    pub detail: String,
    pub has_values: bool,
    pub ms: Option<f64>,
    pub has_ended: bool,
    pub has_failed: bool,
    pub refusal: Option<Reason>,
}

impl Entry {
    /// Becomes a new execution, in the old one's buffers.
    pub fn start(&mut self, text: &str, protocol: Protocol) {
        let Self { mut sql, mut detail, .. } = std::mem::take(self);
        for buffer in [&mut sql, &mut detail] {
            buffer.clear();
            buffer.shrink_to(1 << 12);
        }
        sql.push_str(text);
        *self = Self { sql, detail, protocol, ..Self::default() };
    }

    pub fn end(&mut self, ms: f64) {
        (self.ms, self.has_ended) = (Some(self.ms.unwrap_or(0.0) + ms), true);
    }

    pub fn values(&self) -> &str {
        if self.has_values { &self.detail } else { "" }
    }
}

/// The values of a list that is known to be whole.
pub fn parameters(list: &str) -> Vec<Option<String>> {
    let mut values = Vec::new();
    message::values(list, |value| values.push(value.map(|text| text.replace("''", "'"))));
    values
}
