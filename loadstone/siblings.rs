//! Loadstone's other programs, which lie beside this one.

use std::{ffi::OsString, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};
use cli::ClusterChoice;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Arguments {
    /// The program's own options and arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "WORD")]
    words: Vec<OsString>,
}

pub fn command(name: &str) -> Result<Command> {
    Ok(Command::new(std::env::current_exe()?.with_file_name(name)))
}

/// Becomes the program called `name`. It returns only if that fails.
pub fn run(name: &str, choice: &ClusterChoice, arguments: &Arguments) -> Result<()> {
    let mut command = command(name)?;
    if let Some(cluster) = &choice.cluster {
        command.env("LOADSTONE_CLUSTER", cluster);
    }
    Err(command.args(&arguments.words).exec()).with_context(|| command.get_program().display().to_string())
}
