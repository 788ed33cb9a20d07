//! `loadstone`: sets a cluster up, and is each of the LSF commands when called by its name.

mod enroll;
mod init;
mod lsf;
mod siblings;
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
    /// Run `sched`, which zsh and tcsh have a built-in command of the same name for
    Sched(siblings::Arguments),
    /// Issue each host's certificate, in place of any that it had
    Enroll(enroll::Enroll),
    /// Withdraw each host's certificate
    Revoke(enroll::Revoke),
    Manual(cli::Manual),
    #[command(flatten)]
    Lsf(lsf::Command),
}

/// The first word after the program's name that is not `--cluster` or its value.
fn place_of_command(words: &[OsString]) -> Option<usize> {
    let place = match words.get(1)?.to_str()? {
        "--cluster" => 3,
        option if option.starts_with("--cluster=") => 2,
        _ => 1,
    };
    (place < words.len()).then_some(place)
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let called = words.first().and_then(|path| Path::new(path).file_name()?.to_str()).map(String::from);
    if let Some(command) = called.filter(|name| lsf::Command::has_subcommand(name)) {
        words.splice(..1, ["loadstone".into(), command.into()]);
    }
    let place =
        place_of_command(&words).filter(|&place| words[place].to_str().is_some_and(lsf::Command::has_subcommand));
    let mut bsub_words = None;
    if let Some(place) = place {
        let rest = words.split_off(place + 1);
        let is_help = |word: &OsString| ["-h", "-help", "--help"].iter().any(|help| word == help);
        if words[place] == "bsub" && !rest.first().is_some_and(is_help) {
            // The words after `bsub` are for its own reader, and for the job's command.
            bsub_words = Some(rest);
        } else {
            let command = Arguments::command().find_subcommand(&words[place]).cloned().expect("it is an LSF command");
            match lsf::respell(command, rest) {
                Ok(rest) => words.extend(rest),
                Err(unsupported) => {
                    eprintln!("{}", cli::printable(&unsupported.to_string()));
                    return lsf::FAILURE.into();
                }
            }
        }
    }
    let Arguments { cluster, command } = match Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(error) if place.is_some() && error.use_stderr() => {
            return error.print().map_or(ExitCode::FAILURE, |()| lsf::FAILURE.into());
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Init(arguments) => cli::finish(init::run(&cluster, &arguments)),
        Command::Up(arguments) => cli::finish(up::run(&cluster, &arguments)),
        Command::Sched(arguments) => cli::finish(siblings::run("sched", &cluster, &arguments)),
        Command::Enroll(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Revoke(arguments) => cli::finish(cluster.resolve().and_then(|cluster| arguments.run(&cluster))),
        Command::Manual(manual) => {
            cli::finish(lsf::programs().chain([Arguments::command()]).try_for_each(|program| manual.write(program)))
        }
        Command::Lsf(command) => bsub_words.map_or(command, lsf::Command::bsub).run(&cluster),
    }
}
