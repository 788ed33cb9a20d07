//! The LSF commands, with LSF's options, layouts and exit statuses.

mod batch;
mod cells;
mod hosts;
mod listing;
mod lsadmin;
mod lshosts;
mod lsid;
mod lsinfo;
mod lsload;
mod options;
mod shared;

use std::{ffi::OsString, process::ExitCode};

use cli::{Cluster, ClusterChoice, Output};
use jobs::protocol::Action;

use self::batch::*;
pub use self::options::respell;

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
    /// Submit a job
    Bsub(bsub::Arguments),
    /// Show jobs
    Bjobs(bjobs::Arguments),
    /// End jobs, or signal them
    Bkill(control::Kill),
    /// Suspend jobs, or hold them while they wait
    Bstop(control::Jobs),
    /// Let suspended jobs go on
    Bresume(control::Jobs),
    /// Show how jobs have spent their time
    Bhist(bhist::Arguments),
    /// Sum up finished jobs
    Bacct(bacct::Arguments),
    /// Show hosts' slots
    Bhosts(bhosts::Arguments),
    /// Show the queues
    Bqueues(bqueues::Arguments),
    /// Show the scheduler's parameters
    Bparams(bparams::Arguments),
    /// Open and close hosts, reconfigure, and show the scheduler's state
    #[command(subcommand)]
    Badmin(badmin::Command),
}

/// Each command, as it is when called by its own name.
pub fn programs() -> impl Iterator<Item = clap::Command> {
    let all = <Command as clap::Subcommand>::augment_subcommands(clap::Command::new(""));
    Vec::from_iter(all.mut_subcommand("bsub", bsub::with_options).get_subcommands().cloned()).into_iter()
}

/// Ends a command with this status, once it has said all that there is to say.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
struct Exit(u8);

impl Exit {
    const FAILURE: Exit = Exit(FAILURE);
}

#[derive(Debug, thiserror::Error)]
#[error("Not enough host(s) currently eligible")]
struct NoEligibleHost;

impl Command {
    /// `bsub` has a reader of its own, which must get its words as they are.
    pub fn bsub(words: Vec<OsString>) -> Self {
        Command::Bsub(bsub::Arguments { words })
    }

    /// Takes the fields of `LSB_BJOBS_FORMAT` or its like, unless the options choose a layout.
    fn use_default_format(&mut self, cluster: &Cluster) {
        let (form, key) = match self {
            Command::Bjobs(arguments) => (arguments.short_form(), "LSB_BJOBS_FORMAT"),
            Command::Bhosts(arguments) => (arguments.short_form(), "LSB_BHOSTS_FORMAT"),
            Command::Bqueues(arguments) => (arguments.short_form(), "LSB_BQUEUES_FORMAT"),
            Command::Lshosts(arguments) => (arguments.short_form(), "LSF_LSHOSTS_FORMAT"),
            Command::Lsload(arguments) => (arguments.short_form(), "LSF_LSLOAD_FORMAT"),
            _ => return,
        };
        if let Some((form, fields)) = form.zip(cluster.setting(key)) {
            form.default_to(fields);
        }
    }

    pub fn run(mut self, choice: &ClusterChoice) -> ExitCode {
        let outcome = choice.resolve().and_then(|cluster| {
            self.use_default_format(&cluster);
            Output::with(false, |out| match &self {
                Command::Lsid => lsid::identify(&cluster, out),
                Command::Lsclusters(arguments) => arguments.run(&cluster, out),
                Command::Lsinfo(arguments) => arguments.run(&cluster, out),
                Command::Lshosts(arguments) => arguments.run(&cluster, out),
                Command::Lsload(arguments) => arguments.run(&cluster, out),
                Command::Lsadmin(command) => command.run(&cluster, out),
                Command::Bsub(arguments) => arguments.run(&cluster, out),
                Command::Bjobs(arguments) => arguments.run(&cluster, out),
                Command::Bkill(arguments) => arguments.run(&cluster, out),
                Command::Bstop(jobs) => jobs.run(Action::Stop, &cluster, out),
                Command::Bresume(jobs) => jobs.run(Action::Resume, &cluster, out),
                Command::Bhist(arguments) => arguments.run(&cluster, out),
                Command::Bacct(arguments) => arguments.run(&cluster, out),
                Command::Bhosts(arguments) => arguments.run(&cluster, out),
                Command::Bqueues(arguments) => arguments.run(&cluster, out),
                Command::Bparams(arguments) => arguments.run(&cluster, out),
                Command::Badmin(command) => command.run(&cluster, out),
            })
        });
        if let Some(Exit(status)) = outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
            return (*status).into();
        }
        let is_about_load = matches!(self, Command::Lsload(_));
        let is_a_query_fault = |error: &anyhow::Error| error.is::<NoEligibleHost>() || error.is::<resreq::Diagnostic>();
        let status =
            if is_about_load && outcome.as_ref().is_err_and(is_a_query_fault) { NO_ELIGIBLE_HOST } else { FAILURE };
        if cli::finish(outcome) == ExitCode::SUCCESS { ExitCode::SUCCESS } else { status.into() }
    }
}
