//! The probe for the user's own SQL.

use std::ffi::CString;

use super::{Call, settings, spi, wording};
use crate::record::label::Label;

pub fn measure(call: Call, sql: &[u8]) {
    let text = CString::new(sql).expect("text has no zero byte");
    spi::connected(|spi| {
        let plan = spi.prepare(&text);
        let label = label(sql);
        wording::remember(label, sql, settings::in_full);
        // SAFETY: it reads a variable.
        let author = unsafe { pgrx::pg_sys::GetUserId() };
        Call { author, ..call }.repeat("statement", label, || plan.run());
    });
}

/// Tells statements apart by their start and a hash. The start ends at the first quote or comment,
/// so that no secret in the text reaches a table or a report.
fn label(sql: &[u8]) -> Label {
    let open = sql.split(|byte| b"'$/-".contains(byte)).next().unwrap_or_default();
    let words = open.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let start = words.flat_map(|word| word.iter().chain(b" ")).take(Label::BYTES).copied();
    settings::label(&Vec::from_iter(start), &[sql, &settings::configured()].concat(), &[])
}
