//! `benchprobe init`: an experiment file to edit.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::args;
use super::stdout::print;
use crate::spec::suite;
use crate::sys::error::{Exit, refuse};

const SHORT: &str = include_str!("../../suites/short.toml");

pub fn execute(flags: &args::Init) -> Result<Exit> {
    let is_file = |word: &&str| word.ends_with(".toml") && flags.file.is_none();
    let named = flags.suite.as_deref().filter(is_file);
    let suite = flags.suite.as_deref().filter(|_| named.is_none());
    let text = suite.map_or(Ok(SHORT.into()), |suite| suite::template(suite, flags.full))?;
    let usual = PathBuf::from(format!("{}.toml", suite.unwrap_or("experiment")));
    let path = flags.file.clone().or(named.map(PathBuf::from)).unwrap_or(usual);
    let name = path.display();
    let mut file = match File::create_new(&path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            refuse!(
                "{name} is there already; name another file, as in \"benchprobe init {}my.toml\"",
                suite.map_or(String::new(), |suite| format!("{suite} "))
            )
        }
        Err(error) => refuse!("cannot write {name}: {error}; name another file"),
    };
    file.write_all(text.as_bytes()).with_context(|| format!("cannot write {name}"))?;
    print(&format!("Wrote {name}. Edit it, then: benchprobe run {name}")).map(|()| Exit::Done)
}
