//! Whether two results are the same answer: what a statement leaves to chance, and a digest of its rows.
#![forbid(unsafe_code)]

pub mod chance;
pub mod hidden;
pub mod rows;
pub mod tokens;
