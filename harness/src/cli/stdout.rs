//! Standard output, which has only results.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

use crate::sys::progress;

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    progress::clear();
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}
