//! `sched`: the scheduler, and its offline forms.

mod cycle_stats;
mod matching;
mod planning;
mod run;
mod trial;

use std::process::ExitCode;

use clap::Parser;

/// Schedules jobs on the hosts in a cluster's shared tables.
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
    /// Schedule the cluster's jobs until interrupted
    Run,
}

fn main() -> ExitCode {
    let Arguments { cluster, json, command } = Arguments::parse();
    cli::finish(cluster.resolve().and_then(|cluster| {
        cli::Output::with(json, |out| match command {
            Command::Run if json => anyhow::bail!("`sched run` prints only a log, so it has no --json"),
            Command::Run => run::run(cluster),
            Command::Plan(arguments) => planning::run(&cluster, &arguments, out),
            Command::Match(arguments) => matching::run(&cluster, &arguments, out),
        })
    }))
}
