//! What a capture holds. Values from the log are only in `Execution` and `Session`, which therefore
//! print nothing under `Debug`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Raised when an older release would misread the file.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    /// It comes first in the file, which is known by it.
    #[serde(rename = "benchprobe_capture")]
    pub format: u32,
    pub counts: Counts,
    /// The database whose work this is, if the log names any.
    pub database: Option<String>,
    /// The most executed first. Each has an execution in `units`.
    pub statements: Vec<Statement>,
    pub sessions: Vec<Session>,
    /// In the order in which they ended in the log.
    pub units: Vec<Unit>,
}

/// `executions` is the sum of the statements' executions and of `left_out`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// All that the log records, whether kept or not.
    pub executions: u64,
    /// Those of them that came with parameter values.
    pub with_parameters: u64,
    pub left_out: BTreeMap<Reason, u64>,
    /// The executions of each database that the log names.
    pub databases: BTreeMap<String, u64>,
}

/// Why executions were left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    OtherDatabase,
    /// A managed service's own monitoring.
    Provider,
    Empty,
    Failed,
    Password,
    /// It acts outside the database: on files, programs, other servers or other sessions.
    Outside,
    ValuesMissing,
    ValuesCut,
    /// COPY FROM STDIN, whose rows are not logged.
    CopyData,
    /// PREPARE, DEALLOCATE, DISCARD, LISTEN and the like.
    Housekeeping,
    /// It uses a prepared statement or a cursor that the log does not define, or that outlives its transaction.
    Undefined,
    /// Part of a transaction whose start or end is not in the log.
    Unfinished,
    /// An entry that begins or ends a transaction between two of its other statements.
    SeveralTransactions,
    /// Its text is cut or damaged, or is no SQL.
    Unreadable,
    /// The entry or its transaction is beyond the limits.
    TooLarge,
    /// There are more statements or open transactions than the limits allow.
    TooMany,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// Normalised, with no value in it. It is for showing, and need not be valid SQL.
    pub text: String,
    /// In the log. It is 0 for a BEGIN, COMMIT or SET that only came in one entry with other statements.
    pub executions: u64,
    /// The time of all its executions, with their parsing and binding, if the log has durations.
    pub logged_ms: Option<f64>,
    pub kind: Kind,
    pub traits: Traits,
}

/// Only `Begin`, `Commit` and `Rollback` begin or end a transaction, and they hold nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A query, SHOW, COPY TO STDOUT, or DECLARE of a cursor. A function in it may still write.
    #[default]
    Read,
    /// INSERT, UPDATE, DELETE, MERGE, TRUNCATE, CALL, DO, or a query with one of them or a sequence in it.
    Write,
    /// CREATE, ALTER, DROP, GRANT and the like, which can seldom run twice.
    Schema,
    /// VACUUM, ANALYZE, REINDEX, CLUSTER, REFRESH: some cannot run in a transaction.
    Maintenance,
    Begin,
    Commit,
    Rollback,
    /// SAVEPOINT, RELEASE and ROLLBACK TO.
    Savepoint,
    /// SET and RESET. What outlasts its unit is also in the `Session` of the later units.
    Setting,
    /// FETCH, MOVE and CLOSE. The DECLARE is earlier in the same unit.
    Cursor,
}

/// What the words of a statement show. Views and the user's functions may hide more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// The outermost query has ORDER BY.
    pub ordered: bool,
    /// LIMIT, OFFSET, FETCH FIRST or DISTINCT ON without ORDER BY, or an aggregate such as
    /// `string_agg` without one, at any depth: another plan may rightly give other rows.
    pub arbitrary_rows: bool,
    /// It uses the clock, random numbers, a sequence, or the server's own state, such as `version()`.
    pub volatile: bool,
    /// It reads the system catalogs or settings, which differ between servers.
    pub catalog: bool,
    /// FOR UPDATE and its kin, LOCK, or an advisory lock.
    pub locks: bool,
    /// It leaves something in the session that a rollback does not undo: an advisory lock, or a cursor WITH HOLD.
    pub lingers: bool,
    /// Several statements that were sent as one text, which needs the simple protocol.
    pub several: bool,
}

/// The state of a connection when a unit began.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    pub database: Option<String>,
    pub user: Option<String>,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setting {
    /// In lower case, as in `pg_settings`: `search_path`, `timezone`, `role`.
    pub name: String,
    /// One statement, without parameters, that sets it.
    pub sql: String,
}

/// One autocommit execution, or a transaction from its `Begin` to its `Commit` or `Rollback`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// An index of `Capture::sessions`.
    pub session: usize,
    /// How many of the log's units it stands for. Sums weighted by it estimate the log's totals.
    pub weight: f64,
    pub executions: Vec<Execution>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    /// An index of `Capture::statements`.
    pub statement: usize,
    /// As it was sent. An SQL EXECUTE has become the prepared text, with its arguments in place.
    pub sql: String,
    pub protocol: Protocol,
    /// `$1` first, in text form. `None` is NULL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<Option<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Simple,
    /// Extended, with the unnamed statement, which is planned for each execution.
    Extended,
    /// Extended, with a named statement, which may get a generic plan.
    Prepared,
}

impl Kind {
    /// Whether it only steers a transaction or a session.
    pub fn is_control(self) -> bool {
        matches!(
            self,
            Self::Begin | Self::Commit | Self::Rollback | Self::Savepoint | Self::Setting
        )
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Schema | Self::Maintenance)
    }
}

macro_rules! opaque {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
opaque!(Session, Setting, Execution);
