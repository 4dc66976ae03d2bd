//! Whether running servers can take the clients of all variants at once.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use super::borrowed::{HEADROOM, Survey};
use crate::instrument::environment;
use crate::pg::connection::{Connection, Endpoint};
use crate::plan::Plan;
use crate::plan::variant::Site;
use crate::sys::interrupt;

/// Besides its clients, a variant has a connection that watches and one that prepares its run.
const OWN: u32 = 2;
/// A pooler that takes longer over a trivial query has put its client in a queue.
const PATIENCE: Duration = Duration::from_secs(1);
/// To reach a pool's limit would make its other clients wait. So unless clients are seen to share
/// backends, fewer are taken than PgBouncer's default pool has.
const MOST_BACKENDS: usize = 18;

pub fn is_enough_for_all(plan: &Plan, clients: u32) -> bool {
    // A pooler at its limit refuses the connection.
    try_all(plan, clients + OWN).unwrap_or(false)
}

fn try_all(plan: &Plan, each: u32) -> Result<bool> {
    let (mut free, mut poolers) = (HashMap::new(), Vec::new());
    for variant in &plan.variants {
        let Site::Remote(endpoint) = &variant.site else { continue };
        let connection = endpoint.connect()?;
        if connection.is_direct()? {
            let here = Survey::take(&connection)?.free_connections;
            let (left, taken) =
                free.entry(environment::server_start(&connection)?).or_insert((here, 0));
            (*left, *taken) = (here.min(*left), *taken + i64::from(each));
        } else {
            poolers.extend(std::iter::repeat_n(endpoint, each as usize));
        }
    }
    Ok(free.values().all(|(left, taken)| left - taken >= HEADROOM) && are_all_served(&poolers)?)
}

/// A pooler does not tell its limits, and in session mode a resting client keeps its backend.
fn are_all_served(endpoints: &[&Endpoint]) -> Result<bool> {
    let (mut held, mut backends) = (Vec::<Connection>::new(), HashSet::new());
    for endpoint in endpoints {
        if backends.len() >= MOST_BACKENDS {
            return Ok(false);
        }
        let connection = endpoint.with("connect_timeout", "5").connect()?;
        connection.send("SELECT pg_backend_pid()", &[])?;
        if interrupt::poll(PATIENCE, || Ok(connection.has_answer().then_some(())))?.is_none() {
            return Ok(false);
        }
        backends.extend(connection.receive()?);
        held.push(connection);
    }
    Ok(true)
}
