//! How to reach a target for one run.

use crate::instrument::Instruments;
use crate::pg::connection::Endpoint;

pub struct Access {
    pub endpoint: Endpoint,
    /// On a borrowed server, where the cell's tables are.
    pub schema: Option<String>,
    /// Whether a connection can bring settings; a pooler's cannot.
    pub takes_settings: bool,
    /// As they apply to this cell.
    pub instruments: Instruments,
    /// For the harness's own queries.
    pub watcher: Endpoint,
    /// On a borrowed server, the transaction id at which to stop.
    pub last_xid: Option<i64>,
}
