//! What describes the command to programs and people: completions, man pages and JSON Schemas.

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::args::{Cli, Described};
use super::stdout::print;
use crate::sys::error::Exit;

pub fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "benchprobe", &mut script);
    print(&String::from_utf8(script)?).map(|()| Exit::Done)
}

pub fn man_pages(folder: &Path) -> Result<Exit> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write in {}", folder.display())).map(|()| Exit::Done)
}

pub fn schema(of: Described) -> Result<Exit> {
    let text = match of {
        Described::Experiment => include_str!("../../../docs/schemas/experiment.json"),
        Described::Report => include_str!("../../../docs/schemas/report.json"),
    };
    print(text).map(|()| Exit::Done)
}
