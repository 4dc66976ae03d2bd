//! What goes on in a server that is not frozen, besides the transactions of a run's clients.

use anyhow::Result;
use serde::Deserialize;

use super::monitor::Monitor;

#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// A backend that came with the clients, and is none of them, was at work at both edges.
    pub has_strays: bool,
    /// A client held an advisory lock between transactions.
    pub keeps_locks: bool,
}

#[derive(Deserialize)]
struct Look {
    all: Vec<i32>,
    new_at_work: Vec<i32>,
    keeps_locks: bool,
}

pub struct Others {
    earlier: Vec<i32>,
    at_work: Vec<i32>,
    pub seen: Seen,
}

fn look(monitor: &mut Monitor, earlier: &[i32]) -> Result<Look> {
    let (name, earlier) = (monitor.clients_name.clone(), serde_json::to_string(earlier)?);
    let sql = include_str!("../../sql/others.sql");
    monitor.connection()?.value(sql, &[Some(&name), Some(&earlier)])
}

impl Others {
    /// Before the clients start.
    pub fn before(monitor: &mut Monitor) -> Result<Self> {
        Ok(Self { earlier: look(monitor, &[])?.all, at_work: Vec::new(), seen: Seen::default() })
    }

    /// At each edge of the measured window.
    pub fn look_again(&mut self, monitor: &mut Monitor) -> Result<()> {
        let now = look(monitor, &self.earlier)?;
        self.seen.has_strays |= now.new_at_work.iter().any(|pid| self.at_work.contains(pid));
        self.seen.keeps_locks |= now.keeps_locks;
        self.at_work = now.new_at_work;
        Ok(())
    }
}
