//! The command line: parses, prints and sets the exit status. One file for each command.

mod connection;
mod diagnose;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The exit status of a command that could not run.
const COULD_NOT_RUN: u8 = 2;

/// Puts agents and sidecars into Kubernetes pods
#[derive(Debug, Parser)]
#[command(name = "podgraft", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Find the broken hop between the API server and a webhook, and print the fix
    Diagnose(diagnose::Args),
}

/// Runs the command in this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("podgraft: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Diagnose(args) => block_on(diagnose::run(args)),
    }
}

/// Runs a cluster command. One thread is enough: they wait on the network.
fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(command)
}
