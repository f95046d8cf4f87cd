//! `podgraft helper`, which init containers run. Pods that exist keep these arguments, and may run
//! them against a later image, so they never change.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::helper;

#[derive(Debug, clap::Subcommand)]
pub enum Args {
    /// Copy a file, or a directory's contents, into a directory
    Copy { source: PathBuf, target: PathBuf },
    /// Write joined environment variables to an env file
    Capture { file: PathBuf, joins: String },
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args {
        Args::Copy { source, target } => helper::copy(&source, &target)?,
        Args::Capture { file, joins } => {
            helper::capture(&file, serde_json::from_str(&joins).context("cannot read the joins")?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
