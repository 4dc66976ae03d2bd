//! All that a round or a soak is told about the plan.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::load::Request;
use crate::load::workspace::Workspace;
use crate::pg::connection::Endpoint;
use crate::plan::Tools;
use crate::plan::cell::Cell;
use crate::plan::variant::Variant;
use crate::target::Target;
use crate::target::access::Access;

/// What is the same for every variant in a round.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub cell: &'a Cell,
    pub tools: &'a Tools,
    /// How long a transaction in flight may take to end.
    pub patience: Duration,
    /// How long a look at one variant that is not timed may wait.
    pub untimed_wait: Duration,
    pub seed: u32,
    pub scratch: &'a Path,
}

/// Is given each run's target and workspace before they go, to keep their output.
pub type KeepOutput<'a> = &'a dyn Fn(&Target, Option<&Workspace>) -> Result<()>;

impl<'a> Conditions<'a> {
    /// Where the clients of this name connect. `by_clock` gives the limit that allows a statement so
    /// much time awake.
    pub fn endpoint(
        self,
        access: &Access,
        name: &str,
        by_clock: impl Fn(Duration) -> Duration,
    ) -> Endpoint {
        let timeout = self.cell.workload.timeout.filter(|_| access.takes_settings).map(|timeout| {
            format!("statement_timeout={}", by_clock(timeout).as_millis().min(i32::MAX as u128))
        });
        access.endpoint.with("application_name", name).with_settings(timeout.as_slice())
    }

    /// For clients that connect to `endpoint`, with nothing else asked of them.
    pub fn request(
        self,
        variant: &'a Variant,
        access: &'a Access,
        endpoint: &'a Endpoint,
    ) -> Request<'a> {
        Request {
            tools: self.tools,
            cell: self.cell,
            variant,
            scratch: self.scratch,
            endpoint,
            schema: access.schema.as_deref(),
            with_extension: access.instruments.extension,
            cores: None,
            seed: self.seed,
            iterations: None,
            frame: ("", ""),
        }
    }
}
