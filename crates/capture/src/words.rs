//! Reasons and notes as a user reads them.

use std::fmt::{self, Display};

use crate::{Note, Reason};

/// It follows a number of executions.
impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OtherDatabase => "in other databases (choose with --database)",
            Self::Provider => "of the provider's own monitoring",
            Self::Empty => "empty",
            Self::Failed => "failed",
            Self::Password => "with a password or a key",
            Self::Outside => "acting outside the database",
            Self::ValuesMissing => "without their values; set log_parameter_max_length = -1, and log_error_verbosity = default",
            Self::ValuesCut => "with values cut short; set log_parameter_max_length = -1",
            Self::CopyData => "COPY FROM STDIN, whose rows are not logged",
            Self::Housekeeping => "housekeeping, such as PREPARE, DEALLOCATE and DISCARD",
            Self::Undefined => "using a cursor or prepared statement from elsewhere",
            Self::Unfinished => "in transactions whose start or end is not logged",
            Self::SeveralTransactions => "with several transactions in one text",
            Self::Unreadable => "cut short, or not SQL",
            Self::TooLarge => "over 1 MB, or in transactions over 4 MB or 10,000 executions",
            Self::TooMany => "beyond the limits on statements and open transactions",
        })
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Copy(path) => {
                write!(f, "{} was skipped, as the same log is there in another format", path.display())
            }
            Self::NoLog(path) => write!(f, "{} was skipped, as it is no server log", path.display()),
            Self::Cut(path) => {
                write!(f, "{} is cut short or damaged, and was read up to there", path.display())
            }
            Self::InvalidUtf8 => f.write_str(
                "some bytes are not UTF-8 and were read as Latin-1; convert a log in another encoding with iconv",
            ),
            Self::NoSessions => f.write_str(
                "the log does not say which session an entry is from, so transactions may be mixed up; \
                 put %p into log_line_prefix, or if it is there, give --log-prefix",
            ),
            Self::NoDatabases => f.write_str(
                "the log names no databases, so --database left nothing out; put %d into \
                 log_line_prefix, or if it is there, give --log-prefix",
            ),
            Self::OnlyWrites => f.write_str(
                "the log has writes but no queries, as if log_statement were mod or ddl; \
                 for all, set log_min_duration_statement = 0",
            ),
            Self::OnlySlow(ms) => write!(
                f,
                "nothing in the log took under {:.0} ms, so it seems to hold only slow statements; \
                 for all, set log_min_duration_statement = 0",
                ms.floor()
            ),
        }
    }
}
