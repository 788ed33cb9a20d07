//! `shmtool`: shows what is in a cluster's shared tables.

mod explain;
mod hosts;
mod normalize;
mod placement;
mod resources;
mod scheduler;
mod segments;
mod sql;
mod top;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};
use cli::{Cluster, Output, WrongCall};

/// Shows what is in a cluster's shared tables.
#[derive(Parser)]
#[command(name = "shmtool", version)]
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
    /// List the hosts, or those that match a requirement
    Hosts(hosts::Arguments),
    /// Show all that is known of one host
    Host {
        /// The host's name, in any letter case
        name: String,
    },
    /// List each resource, its kind, and how many hosts have it
    Resources,
    /// Merge requirements into one clean string
    Normalize(normalize::Arguments),
    /// Show which terms of a requirement turn hosts away
    Explain(explain::Arguments),
    /// List the segments, their writers and the lock's holder
    Segments,
    /// List the patterns that buckets shared in the scheduler's last whole cycle
    Patterns,
    /// List the scheduler's buckets
    Buckets,
    /// Show where the time of its last whole cycle went
    Cycle,
    /// Watch the farm: a heat map, and a list that a typed requirement filters
    Top(top::Arguments),
    /// Query a snapshot: the tables are `hosts`, `host_resources` and `resources`
    Sql {
        /// One SQLite statement that only reads
        query: String,
    },
    /// Print the hosts as CSV that `lim-agent import` reads back
    Export,
    /// Verify the tables
    Check,
    /// Delete the tables of a cluster that has no live writer
    Remove,
    Manual(cli::Manual),
}

fn main() -> ExitCode {
    let Arguments { cluster, json, command } = Arguments::parse();
    cli::finish(cluster.resolve().and_then(|cluster| Output::with(json, |out| run(&cluster, command, out))))
}

fn run(cluster: &Cluster, command: Command, out: &mut Output) -> Result<()> {
    match command {
        Command::Hosts(arguments) => hosts::list(cluster, &cluster.snapshot()?, &arguments, out),
        Command::Host { name } => hosts::show(cluster, &cluster.snapshot()?, &name, out),
        Command::Resources => resources::run(&cluster.snapshot()?, out),
        Command::Normalize(arguments) => normalize::run(cluster, &arguments, out),
        Command::Explain(arguments) => explain::run(cluster, &cluster.snapshot()?, &arguments, out),
        Command::Segments => segments::list(cluster, out),
        Command::Patterns => scheduler::patterns(&cluster.cycle()?, out),
        Command::Buckets => scheduler::buckets(&cluster.cycle()?, out),
        Command::Cycle => scheduler::cycle(&cluster.cycle()?, out),
        Command::Top(_) if out.is_json => {
            bail!(WrongCall("top draws on a terminal; for JSON use `shmtool hosts --json`"))
        }
        Command::Top(arguments) => top::run(cluster, arguments),
        Command::Sql { query } => sql::run(&cluster.snapshot()?, &query, out),
        Command::Export if out.is_json => bail!(WrongCall("export writes CSV; for JSON use `shmtool hosts --json`")),
        Command::Export => Ok(formats::inventory::write_csv(&cluster.snapshot()?, &mut out.stream)?),
        Command::Check => segments::check(cluster, out),
        Command::Manual(manual) => manual.write(Arguments::command()),
        Command::Remove => segments::remove(cluster, out),
    }
}
