//! The libpq client that replays a log. Values from the log go to the server and nowhere else, so
//! nothing here that holds one implements `Debug` or `Display`.

pub mod client;
pub mod crowd;
pub mod guard;
pub mod omission;
pub mod refusal;
pub mod room;
pub mod script;
pub mod types;
