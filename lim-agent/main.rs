//! `lim-agent`: publishes a host's load and resources, or a whole inventory, into the shared tables.

mod elim;
mod import;
mod master;
mod member;
mod probe;
mod run;
mod sampler;
mod socket;

use std::process::ExitCode;

use clap::Parser;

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
}

fn main() -> ExitCode {
    let Arguments { cluster, command } = Arguments::parse();
    cli::finish(cluster.resolve().and_then(|cluster| match command {
        Command::Run(arguments) => run::run(cluster, arguments),
        Command::Import(arguments) => import::run(&cluster, &arguments),
    }))
}
