//! The options of a cycle that starts nothing.

use std::num::NonZero;

use workers::Workers;

/// A second thread speeds a cycle up from about 300 requests; it takes more to repay starting it.
const WORK_PER_THREAD: usize = 1000;
/// A host costs about this fraction of what a requirement does.
const HOSTS_PER_REQUEST: usize = 8;

#[derive(clap::Args)]
pub struct Trial {
    /// The most threads to use; a small job uses fewer [default: one per CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Run the cycle this many times, each on a fresh snapshot, and print the last answer
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeat: NonZero<u32>,
    /// The submitting host: gives `local` its value, and adds LSF's default `type == local`
    #[arg(long, value_name = "HOST")]
    pub from: Option<String>,
}

pub fn worthwhile_threads(hosts: usize, requests: usize) -> usize {
    1 + (requests + hosts / HOSTS_PER_REQUEST) / WORK_PER_THREAD
}

impl Trial {
    pub fn workers(&self, hosts: usize, requests: usize) -> std::io::Result<Workers> {
        let worthwhile = worthwhile_threads(hosts, requests);
        let cpus = || std::thread::available_parallelism().map_or(1, NonZero::get);
        Workers::new(if worthwhile == 1 { 1 } else { self.threads.map_or_else(cpus, usize::from).min(worthwhile) })
    }
}
