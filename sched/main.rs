//! `sched`: the scheduler, and its offline forms.

mod cycle_stats;
mod matching;
mod planning;
mod policy;
mod run;
mod simulate;
mod trial;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, parser::ValueSource};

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
    /// Replay a log of jobs through the planner, on a virtual clock
    Simulate(simulate::Arguments),
    /// Schedule the cluster's jobs until interrupted
    Run,
    Manual(cli::Manual),
}

fn main() -> ExitCode {
    let given = Arguments::command().get_matches();
    let Arguments { cluster, json, command } = Arguments::from_arg_matches(&given).unwrap_or_else(|error| error.exit());
    let is_cluster_named = given.value_source("cluster") == Some(ValueSource::CommandLine);
    cli::finish(cluster.resolve().and_then(|cluster| {
        cli::Output::with(json, |out| match command {
            Command::Run if json => anyhow::bail!("`sched run` prints only a log, so it has no --json"),
            Command::Manual(manual) => manual.write(Arguments::command()),
            Command::Run => run::run(cluster),
            Command::Simulate(arguments) => simulate::run(&cluster, is_cluster_named, &arguments, out),
            Command::Plan(arguments) => planning::run(&cluster, &arguments, out),
            Command::Match(arguments) => matching::run(&cluster, &arguments, out),
        })
    }))
}
