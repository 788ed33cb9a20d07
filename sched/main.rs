//! `sched`: the scheduler, and its offline forms.

mod cycle_stats;
mod matching;
mod planning;
mod trial;

use std::process::ExitCode;

use clap::Parser;

/// Matches jobs to the hosts in a cluster's shared tables.
#[derive(Parser)]
#[command(name = "sched", version)]
struct Arguments {
    #[command(flatten)]
    cluster: cli::ClusterChoice,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count and rank the hosts for each requirement in a file
    Match(matching::Arguments),
    /// Run one whole scheduling cycle on the jobs in a file, and start nothing
    Plan(planning::Arguments),
}

fn main() -> ExitCode {
    let Arguments { cluster, json, command } = Arguments::parse();
    cli::finish(cluster.resolve().and_then(|cluster| {
        cli::Output::with(json, |out| match command {
            Command::Plan(arguments) => planning::run(&cluster, &arguments, out),
            Command::Match(arguments) => matching::run(&cluster, &arguments, out),
        })
    }))
}
