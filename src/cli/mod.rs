//! The command line.

mod admin_token;
mod backup;
mod check;
mod descriptors;
mod log_tools;
mod place;
mod progress;
mod reload;
mod serve;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A webhook relay: it answers once a webhook is on disk, and delivers it with retries.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the relay
    Serve(serve::Arguments),
    /// Check a config file
    Check(check::Arguments),
    /// Check, print or repair the stored data
    #[command(subcommand)]
    Wal(log_tools::Command),
    /// Copy the data to a folder that `serve` can open; the relay may be running
    Backup(backup::Arguments),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // Messages go through a thread, so that a stalled reader of them does not stall the relay.
    let (stderr, _flush_on_exit) = tracing_appender::non_blocking::NonBlockingBuilder::default()
        .buffered_lines_limit(1024)
        .finish(std::io::stderr());
    let messages = tracing_subscriber::fmt().with_writer(stderr).with_target(false);
    match std::io::stderr().is_terminal() {
        true => messages.without_time().init(),
        false => messages.init(),
    }
    let done = match arguments.command {
        Command::Check(arguments) => check::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Wal(command) => log_tools::run(command),
        Command::Backup(arguments) => backup::run(arguments),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
