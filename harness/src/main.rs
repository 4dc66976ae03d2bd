//! The `benchprobe` command. It gathers measurements; the extension judges them.
//!
//! Its modules import only downwards, and never in a circle, which `tests/layers.rs` checks:
//!
//! ```text
//! cli
//! bisect
//! schedule  import  export
//! target    load    instrument  build
//! plan      store
//! spec      pg      sys
//! ```

mod bisect;
mod build;
mod cli;
mod export;
mod import;
mod instrument;
mod load;
mod pg;
mod plan;
mod schedule;
mod spec;
mod store;
mod sys;
mod target;

use std::process::ExitCode;

use sys::error::{self, Exit};
use sys::{interrupt, process, progress};

fn main() -> ExitCode {
    if process::janitor::is_this_process() {
        process::janitor::serve();
        return ExitCode::SUCCESS;
    }
    let cli = cli::args::Cli::read();
    progress::set_quiet(cli.quiet);
    let result = interrupt::listen().and_then(|()| cli::execute(cli.command));
    process::janitor::dismiss();
    interrupt::die_if_signalled();
    let exit = result.unwrap_or_else(|error| {
        progress::warn(format_args!("error: {}", error::describe(&error)));
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}
