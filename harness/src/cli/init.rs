//! `benchprobe init`: a suite as a file to edit.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::args;
use super::stdout::print;
use crate::spec::suite;
use crate::sys::error::{Exit, refuse};

pub fn execute(flags: &args::Init) -> Result<Exit> {
    let text = suite::template(&flags.suite, flags.full)?;
    let path = flags.file.clone().unwrap_or(PathBuf::from(format!("{}.toml", flags.suite)));
    let name = path.display();
    let mut file = match File::create_new(&path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            refuse!(
                "{name} is there already; name another file, as in \"benchprobe init {} my.toml\"",
                flags.suite
            )
        }
        Err(error) => refuse!("cannot write {name}: {error}; name another file"),
    };
    file.write_all(text.as_bytes()).with_context(|| format!("cannot write {name}"))?;
    print(&format!("Wrote {name}. Edit it, then: benchprobe run {name}")).map(|()| Exit::Done)
}
