//! `loadstone`: sets a cluster up, and is each of the LSF commands when called by its name.

mod enroll;
mod init;
mod lsf;

use std::{ffi::OsString, path::Path, process::ExitCode};

use clap::{Parser, Subcommand};

/// Sets a Loadstone cluster up, and runs the LSF commands.
#[derive(Parser)]
#[command(name = "loadstone", version)]
struct Arguments {
    #[command(flatten)]
    cluster: cli::ClusterChoice,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the configuration of a cluster whose master is this host, and links for the LSF commands
    Init(init::Arguments),
    /// Issue each host's certificate, in place of any that it had
    Enroll(enroll::Enroll),
    /// Withdraw each host's certificate
    Revoke(enroll::Revoke),
    #[command(flatten)]
    Lsf(lsf::Command),
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called = words.first().and_then(|path| Path::new(path).file_name()?.to_str()).map(String::from);
    if let Some(command) = called.filter(|name| lsf::Command::has_subcommand(name)) {
        words.splice(..1, ["loadstone".into(), command.into()]);
    }
    let is_lsf = words.iter().take(4).any(|word| word.to_str().is_some_and(lsf::Command::has_subcommand));
    let Arguments { cluster, command } = match Arguments::try_parse_from(words.into_iter().map(lsf::with_two_dashes)) {
        Ok(arguments) => arguments,
        Err(error) if is_lsf && error.use_stderr() => {
            return error.print().map_or(ExitCode::FAILURE, |()| lsf::FAILURE.into());
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Init(arguments) => cli::finish(init::run(&cluster, &arguments)),
        Command::Enroll(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Revoke(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Lsf(command) => command.run(&cluster),
    }
}
