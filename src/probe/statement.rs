//! The probe for the user's own SQL.

use std::ffi::CString;

use benchprobe_model::digest;

use super::{Call, spi};
use crate::record::label::Label;

pub fn measure(call: Call, sql: &[u8]) {
    let text = CString::new(sql).expect("text has no zero byte");
    spi::connected(|spi| {
        let plan = spi.prepare(&text);
        call.repeat("statement", label(sql), || plan.run());
    });
}

/// Tells statements apart by their start and a hash. The start ends at the first quote or comment,
/// so that no secret in the text reaches a table or a report.
fn label(sql: &[u8]) -> Label {
    const HASH: usize = " #12345678".len();
    let open = sql.split(|byte| b"'$/-".contains(byte)).next().unwrap_or_default();
    let words = open.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut text: Vec<u8> =
        words.flat_map(|word| word.iter().chain(b" ")).take(Label::BYTES - HASH).copied().collect();
    text.truncate(text.trim_ascii_end().len());
    let hash = digest::of_bytes(sql) as u32;
    text.extend(format!(" #{hash:08x}").bytes());
    Label::new(text.trim_ascii_start())
}
