//! `loadstone`: sets a cluster up, and is each of the LSF commands when called by its name.

mod enroll;
mod init;
mod lsf;
mod up;

use std::{ffi::OsString, path::Path, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Do `init` if needed, and run the agent and the scheduler until interrupted
    Up(init::Arguments),
    /// Issue each host's certificate, in place of any that it had
    Enroll(enroll::Enroll),
    /// Withdraw each host's certificate
    Revoke(enroll::Revoke),
    Manual(cli::Manual),
    #[command(flatten)]
    Lsf(lsf::Command),
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called = words.first().and_then(|path| Path::new(path).file_name()?.to_str()).map(String::from);
    if let Some(command) = called.filter(|name| lsf::Command::has_subcommand(name)) {
        words.splice(..1, ["loadstone".into(), command.into()]);
    }
    let place = words.iter().take(4).position(|word| word.to_str().is_some_and(lsf::Command::has_subcommand));
    // The words after `bsub` are for its own reader, and for the job's command.
    let is_help = |word: &OsString| ["-h", "-help", "--help"].iter().any(|help| word == help);
    let bsub = place.filter(|&place| words[place] == "bsub" && !words.get(place + 1).is_some_and(is_help));
    let own = bsub.map(|place| words.split_off(place + 1));
    let spelt = words.into_iter().map(lsf::with_two_dashes);
    let Arguments { cluster, command } = match Arguments::try_parse_from(spelt) {
        Ok(arguments) => arguments,
        Err(error) if place.is_some() && error.use_stderr() => {
            return error.print().map_or(ExitCode::FAILURE, |()| lsf::FAILURE.into());
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Init(arguments) => cli::finish(init::run(&cluster, &arguments)),
        Command::Up(arguments) => cli::finish(up::run(&cluster, &arguments)),
        Command::Enroll(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Revoke(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Manual(manual) => {
            cli::finish(lsf::programs().chain([Arguments::command()]).try_for_each(|program| manual.write(program)))
        }
        Command::Lsf(command) => own.map_or(command, lsf::Command::bsub).run(&cluster),
    }
}
