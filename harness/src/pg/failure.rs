//! Why a client's work failed. Other programs' words are read here, once; all else asks the [`Fault`].

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The load got no time to send anything, which is no fault of its variant's.
    Starved,
    /// The connection to the server, or to a load host.
    Lost,
    /// pgbench sent `:name` as it stood.
    UnsetVariable,
    /// One is missing or there already, as behind a pooler.
    PreparedStatement,
    Timeout,
    ReadOnly,
    /// A procedure ended a transaction that was not its own.
    CommitInside,
    /// A statement that must stand alone was in a transaction.
    InsideTransaction,
    Other,
}

/// What PostgreSQL, libpq and pgbench say. Their output has no SQLSTATE.
const SIGNS: [(&str, Fault); 12] = [
    ("terminating connection", Fault::Lost),
    ("server closed the connection", Fault::Lost),
    ("backend died", Fault::Lost),
    ("connection to server", Fault::Lost),
    ("SSL SYSCALL", Fault::Lost),
    ("could not receive data", Fault::Lost),
    ("at or near \":\"", Fault::UnsetVariable),
    ("prepared statement \"", Fault::PreparedStatement),
    ("statement timeout", Fault::Timeout),
    ("read-only transaction", Fault::ReadOnly),
    ("invalid transaction termination", Fault::CommitInside),
    ("cannot run inside a transaction block", Fault::InsideTransaction),
];

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    /// Only if the server said it to the harness itself.
    pub sqlstate: Option<String>,
    pub message: String,
}

impl Fault {
    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Failure>().map_or(Self::Other, |failure| failure.fault)
    }
}

impl Failure {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, sqlstate: None, message: message.into() }
    }

    /// From what a server or a client program said.
    pub fn read(said: impl Into<String>) -> Self {
        let message = said.into();
        let sign = SIGNS.iter().find(|(words, _)| message.contains(words));
        Self::new(sign.map_or(Fault::Other, |sign| sign.1), message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_outlasts_added_context_and_is_never_read_from_it() {
        let said = Failure::read("FATAL:  terminating connection due to administrator command");
        assert_eq!(Fault::of(&anyhow::Error::new(said).context("on a host")), Fault::Lost);
        let said = Failure::read("ERROR:  division by zero");
        assert_eq!(Fault::of(&anyhow::Error::new(said).context("backend died")), Fault::Other);
    }
}
