//! The LSF commands, with LSF's options, layouts and exit statuses.

mod cells;
mod hosts;
mod listing;
mod lsadmin;
mod lshosts;
mod lsid;
mod lsinfo;
mod lsload;
mod shared;

use std::{ffi::OsString, fmt, process::ExitCode};

use cli::{ClusterChoice, Output};

pub const FAILURE: u8 = 255;
const NO_ELIGIBLE_HOST: u8 = 246;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the cluster's name and its master's
    Lsid,
    /// Show the cluster's state and size
    Lsclusters(lsid::Clusters),
    /// Show the resources, host types and host models
    Lsinfo(lsinfo::Arguments),
    /// Show hosts' static resources
    Lshosts(lshosts::Arguments),
    /// Show hosts' load
    Lsload(lsload::Arguments),
    /// Check or apply the configuration
    #[command(subcommand)]
    Lsadmin(lsadmin::Command),
}

/// LSF's long options have one dash, and clap's two.
pub fn with_two_dashes(word: OsString) -> OsString {
    match word.to_str() {
        Some(option @ ("-json" | "-noheader" | "-help")) => format!("-{option}").into(),
        _ => word,
    }
}

#[derive(Debug)]
struct NoEligibleHost;

impl fmt::Display for NoEligibleHost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Not enough host(s) currently eligible")
    }
}

impl std::error::Error for NoEligibleHost {}

impl Command {
    pub fn run(self, choice: &ClusterChoice) -> ExitCode {
        let outcome = choice.resolve().and_then(|cluster| {
            Output::with(false, |out| match &self {
                Command::Lsid => lsid::identify(&cluster, out),
                Command::Lsclusters(arguments) => arguments.run(&cluster, out),
                Command::Lsinfo(arguments) => arguments.run(&cluster, out),
                Command::Lshosts(arguments) => arguments.run(&cluster, out),
                Command::Lsload(arguments) => arguments.run(&cluster, out),
                Command::Lsadmin(command) => command.run(&cluster, out),
            })
        });
        let is_about_load = matches!(self, Command::Lsload(_));
        let is_a_query_fault = |error: &anyhow::Error| error.is::<NoEligibleHost>() || error.is::<resreq::Diagnostic>();
        let status =
            if is_about_load && outcome.as_ref().is_err_and(is_a_query_fault) { NO_ELIGIBLE_HOST } else { FAILURE };
        if cli::finish(outcome) == ExitCode::SUCCESS { ExitCode::SUCCESS } else { status.into() }
    }
}
