//! Why there is no capture. No message quotes the log.

use std::path::PathBuf;
use std::{fmt, io};

use crate::Counts;

const SETTINGS: &str = "the log has no statements. Turn their logging on, let the application work, and \
turn it off again:
  ALTER SYSTEM SET log_min_duration_statement = 0;
  ALTER SYSTEM SET log_parameter_max_length = -1;
  ALTER SYSTEM SET log_line_prefix = '%m [%p] %q%u@%d ';
  SELECT pg_reload_conf();
log_statement = 'all' will do in place of the first. On a managed service, set these in its console";

#[derive(Debug)]
pub enum Error {
    Read(PathBuf, io::Error),
    Write(PathBuf, io::Error),
    /// The place of the output is taken by something that is no capture file.
    Occupied(PathBuf),
    Damaged(PathBuf),
    Newer(PathBuf, u32),
    /// A capture file among other files.
    Mixed(PathBuf),
    /// It is compressed in a way that this command undoes.
    Packed(PathBuf, &'static str),
    NoLog(PathBuf),
    /// None of the file's lines fits the prefix that was given.
    Prefix(PathBuf),
    NoStatements,
    /// The name that was asked for, and those that there are.
    NoSuchDatabase(String, Vec<String>),
    NothingKept(Counts),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mixed(path) => {
                write!(f, "{} is a capture file; give it alone, or give only logs", path.display())
            }
            Self::Packed(path, command) => write!(
                f,
                "{} is compressed, and not with gzip; unpack it, or pipe it in: {command} FILE | benchprobe capture -",
                path.display()
            ),
            Self::NoLog(path) => write!(
                f,
                "{} has no entry of a PostgreSQL server log; give a log in the form of stderr, csvlog, jsonlog or syslog, or a capture file",
                path.display()
            ),
            Self::Prefix(path) => write!(
                f,
                "no line of {} fits --log-prefix; give what SHOW log_line_prefix prints, or leave the flag out",
                path.display()
            ),
            Self::NoStatements => f.write_str(SETTINGS),
            Self::NoSuchDatabase(name, names) => write!(
                f,
                "there are no statements of the database \"{name}\"; give --database one of: {}{}",
                names[..names.len().min(20)].join(", "),
                if names.len() > 20 { ", ..." } else { "" }
            ),
            Self::NothingKept(counts) => {
                f.write_str("nothing can be replayed, because every execution was left out:")?;
                counts
                    .left_out
                    .iter()
                    .try_for_each(|(reason, count)| write!(f, "\n  {count} {reason}"))
            }
            Self::Read(path, cause) => write!(f, "cannot read {}: {cause}", path.display()),
            Self::Write(path, cause) => write!(f, "cannot write {}: {cause}", path.display()),
            Self::Occupied(path) => write!(
                f,
                "{} exists and is not a capture file; give --out another name",
                path.display()
            ),
            Self::Damaged(path) => write!(
                f,
                "the capture file {} is damaged; make it again with `benchprobe capture`",
                path.display()
            ),
            Self::Newer(path, format) => write!(
                f,
                "the capture file {} has format {format}, which needs a newer benchprobe",
                path.display()
            ),
        }
    }
}

impl std::error::Error for Error {}
