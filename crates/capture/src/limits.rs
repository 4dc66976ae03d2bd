//! What bounds the memory of a capture, whatever the log is. docs/capture.md states these.

const MB: usize = 1 << 20;

/// One entry's text, or its parameter values.
pub const ENTRY_BYTES: usize = MB;
/// A csvlog record or a JSON object, which holds both, escaped.
pub const RECORD_BYTES: usize = 4 * MB;
/// The statements in one entry.
pub const ENTRY_PARTS: usize = 10_000;
pub const TRANSACTION_EXECUTIONS: usize = 10_000;
pub const TRANSACTION_BYTES: usize = 4 * MB;
pub const SESSIONS: usize = 20_000;
/// All that sessions hold: open transactions, settings and prepared statements.
pub const SESSION_BYTES: usize = 32 * MB;
pub const SETTINGS: usize = 64;
pub const DATABASES: usize = 10_000;
pub const STATEMENTS: usize = 20_000;
/// All normalised texts together.
pub const STATEMENT_BYTES: usize = 16 * MB;
/// One normalised text. The rest still tells statements apart, but is not shown.
pub const SHOWN_BYTES: usize = 16 << 10;
pub const UNIFORM_UNITS: usize = 2000;
pub const UNITS_OF_A_STATEMENT: usize = 50;
pub const SAMPLE_BYTES: usize = 20 * MB;
/// Entries that wait for their other pieces, or to be put in order.
pub const WAITING_BYTES: usize = 16 * MB;
