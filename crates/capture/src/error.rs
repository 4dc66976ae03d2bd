//! Why there is no capture. No message quotes the log.

use std::path::PathBuf;
use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    Read(PathBuf, io::Error),
    Write(PathBuf, io::Error),
    /// The place of the output is taken by something that is no capture file.
    Occupied(PathBuf),
    Damaged(PathBuf),
    Newer(PathBuf, u32),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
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
