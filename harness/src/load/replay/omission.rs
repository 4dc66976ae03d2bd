//! Why an execution that was captured is not replayed.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Omission {
    Writes,
    Locks,
    ChangesSchema,
    Unguarded,
    Foreign,
    Maintenance,
    RolledBack,
    TypesLost,
    DataDiffers,
    FailsOnBaseline,
    TooSlow,
    NoTime,
}

impl Omission {
    /// To follow a count.
    pub fn message(self) -> &'static str {
        match self {
            Self::Writes => {
                "write or share a transaction with a write, which needs --allow-writes on a running server"
            }
            Self::Locks => "take locks that could block others on a running server",
            Self::ChangesSchema => "change the schema or the server, which could not be undone",
            Self::Unguarded => "could outlast a rollback on a running server, as setval does",
            Self::Foreign => "use a foreign table, which would reach another server",
            Self::Maintenance => {
                "vacuum or analyse, which would give each variant other statistics"
            }
            Self::RolledBack => "commit, where all is rolled back",
            Self::TypesLost => "have parameters whose types the log does not give",
            Self::DataDiffers => "break a constraint in this data (take the dump before the log)",
            Self::FailsOnBaseline => "fail on the baseline",
            Self::TooSlow => "take too long on the baseline (raise --budget)",
            Self::NoTime => "found no time; raise --budget",
        }
    }
}
