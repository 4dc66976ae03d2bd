//! The `benchprobe` command. It gathers measurements; the extension's SQL judges them.

use std::process::ExitCode;

mod cli;
mod command;
mod dataset;
mod error;
mod experiment;
mod import;
mod interrupt;
mod load;
mod process;
mod progress;
mod run;
mod secret;
mod server;
mod store;

use error::Exit;

fn main() -> ExitCode {
    if process::janitor::is_this_process() {
        process::janitor::serve();
        return ExitCode::SUCCESS;
    }
    let cli = cli::Cli::read();
    progress::set_quiet(cli.quiet);
    let result = interrupt::listen().and_then(|()| command::execute(cli.command));
    process::janitor::dismiss();
    interrupt::die_if_signalled();
    let exit = result.unwrap_or_else(|error| {
        progress::warn(format_args!("error: {}", error::describe(&error)));
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}
