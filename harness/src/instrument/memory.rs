//! Reads one backend's memory, from this machine's `/proc` or through the server's extension.

use anyhow::Result;
use benchprobe_host::memory::Memory;
use benchprobe_host::process;
use serde::Deserialize;

use crate::pg::connection::Connection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Busy,
    InTransaction,
    Idle,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Reading {
    pub private: u64,
    pub state: State,
    /// Changes whenever the backend has done something.
    pub progress: u64,
}

#[derive(Clone, Copy)]
pub enum Gauge {
    Proc,
    Extension,
}

const THROUGH_EXTENSION: &str = include_str!("../../sql/backend_memory.sql");

pub fn is_server_process(pid: i32) -> bool {
    process::name(pid)
        .is_some_and(|name| name.starts_with("postgres") || name.starts_with("postmaster"))
}

/// Whether the server's pids are this machine's. An address says nothing, since it may be a tunnel
/// or a container; but this connection's own backend must be here, and as young as the server says.
fn is_on_this_machine(connection: &Connection) -> Result<bool> {
    let sql = "SELECT json_build_array(pid, extract(epoch FROM backend_start)) FROM pg_stat_get_activity(pg_backend_pid())";
    let (pid, started): (i32, f64) = connection.value(sql, &[])?;
    Ok(is_server_process(pid)
        && process::started_at(pid).is_some_and(|here| (here - started).abs() < 2.0))
}

/// A backend's title ends with what it is doing.
fn state_of(pid: i32) -> State {
    let title = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let title = String::from_utf8_lossy(&title);
    match title.trim_end_matches(['\0', ' ']) {
        title if title.ends_with(" idle") => State::Idle,
        title if title.contains(" idle in transaction") => State::InTransaction,
        _ => State::Busy,
    }
}

impl Gauge {
    /// `None` if there is no way to see that server's memory.
    pub fn for_remote(connection: &Connection) -> Result<Option<Self>> {
        if connection.execute("SELECT benchprobe._process_memory(pg_backend_pid())").is_ok() {
            return Ok(Some(Self::Extension));
        }
        Ok(is_on_this_machine(connection)?.then_some(Self::Proc))
    }

    /// `None` once the backend has gone.
    pub fn read(self, pid: i32, connection: Option<&Connection>) -> Result<Option<Reading>> {
        match (self, connection) {
            (Self::Extension, Some(connection)) => {
                connection.value(THROUGH_EXTENSION, &[Some(&pid.to_string())])
            }
            _ => {
                // In this order, an idle state is never paired with the memory of a running statement.
                let (state, progress) =
                    (state_of(pid), (process::Usage::of(&[pid]).cpu * 1e9) as u64);
                Ok(Memory::of(pid).map(|memory| Reading {
                    private: memory.private(),
                    state,
                    progress,
                }))
            }
        }
    }

    /// Whether the backend has loaded the JIT compiler; `None` if that cannot be seen.
    pub fn sees_jit(self, pid: i32, connection: Option<&Connection>) -> Option<bool> {
        match (self, connection) {
            (Self::Extension, Some(connection)) => connection
                .value("SELECT to_json(benchprobe._has_loaded_jit($1))", &[Some(&pid.to_string())])
                .ok()?,
            _ => process::has_loaded(pid, "llvmjit"),
        }
    }
}
