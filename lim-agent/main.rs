//! `lim-agent`: publishes a host's load and resources, or a whole inventory, into the shared tables.

mod elim;
mod executor;
mod import;
mod master;
mod member;
mod probe;
mod role;
mod run;
mod sampler;
mod supervisor;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Publishes hosts' load and resources into shared-memory tables.
#[derive(Parser)]
#[command(name = "lim-agent", version)]
struct Arguments {
    #[command(flatten)]
    cluster: cli::ClusterChoice,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Sample this host until interrupted; on the master, also keep the tables and receive the other agents
    Run(run::Arguments),
    /// Build tables from CSV, TSV, or saved output of lsinfo, lshosts, lsload and bhosts
    Import(import::Arguments),
    Manual(cli::Manual),
    #[command(hide = true)]
    Supervise(supervisor::Arguments),
    #[command(hide = true)]
    OpenPipes(supervisor::pipes::Arguments),
}

fn main() -> ExitCode {
    let Arguments { cluster, command } = Arguments::parse();
    cli::finish(match command {
        Command::Run(arguments) => cluster.resolve().and_then(|cluster| run::run(cluster, arguments)),
        Command::Import(arguments) => cluster.resolve().and_then(|cluster| import::run(&cluster, &arguments)),
        Command::Manual(manual) => manual.write(Arguments::command()),
        Command::Supervise(arguments) => supervisor::run(arguments),
        Command::OpenPipes(arguments) => supervisor::pipes::run(arguments),
    })
}
