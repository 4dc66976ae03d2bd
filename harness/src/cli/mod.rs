//! The command line, and a file for each subcommand.

pub mod args;
mod bisect;
mod capture;
mod clean;
mod doctor;
mod estimate;
mod generate;
mod import;
mod init;
mod list;
mod manual;
mod overrides;
mod preview;
mod report;
mod resume;
mod run;
mod stdout;
mod watch;

use anyhow::Result;

use crate::sys::error::Exit;
use args::Command;

pub fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Run(flags) => run::execute(&flags),
        Command::Bisect(flags) => bisect::execute(&flags),
        Command::Resume(flags) => resume::execute(&flags),
        Command::Report(flags) => report::execute(&flags),
        Command::Import(flags) => import::execute(&flags),
        Command::Capture(flags) => capture::execute(&flags),
        Command::List(flags) => list::execute(&flags),
        Command::Watch(flags) => watch::execute(&flags),
        Command::Doctor(flags) => doctor::execute(&flags),
        Command::Init(flags) => init::execute(&flags),
        Command::Clean(flags) => clean::execute(&flags),
        Command::Completions { shell } => manual::completions(shell),
        Command::Schema { of } => manual::schema(of),
        Command::Man { folder } => manual::man_pages(&folder),
        Command::Generate(flags) => generate::execute(&flags),
    }
}
