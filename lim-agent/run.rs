//! `lim-agent run`: sample this host, and hand each report to the tables or to the master.

use std::time::{Duration, Instant};

use anyhow::Result;
use cli::Cluster;
use crossbeam::channel::{self, Receiver, select};
use model::HostName;
use nix::sys::signal::{SigSet, Signal};
use rpc::Assignment;

use crate::{elim::Elims, master::Keeper, member::Member, role::Role, sampler::Sampler};

/// A change in an ELIM's values is reported at once, but no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    /// The name under which to publish [default: this machine's]
    #[arg(long, value_name = "NAME")]
    host: Option<HostName>,
    /// The time between samples
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = interval)]
    interval: Duration,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    interval.filter(|interval| rpc::INTERVALS.contains(interval)).ok_or("give a number of seconds from 0.001 to 86400")
}

pub fn run(cluster: Cluster, Arguments { host, interval }: Arguments) -> Result<()> {
    cli::start_log();
    let signals = signals()?;
    let (is_named, host) = (host.is_some(), host.map_or_else(cli::this_host, Ok)?);
    let master = cluster.site.as_ref().map(|site| site.master()).transpose()?.flatten();
    // A machine's own name may have a domain that the configuration leaves out, or the other way round.
    let is_master =
        |master: &HostName| *master == host || (!is_named && (master.short() == host || *master == host.short()));
    let (assign, assignments) = channel::unbounded();
    let (mut role, is_on_master): (Box<dyn Role>, _) = match master {
        Some(master) if !is_master(&master) => (Box::new(Member::start(cluster, host, interval, assign)?), false),
        master => (Box::new(Keeper::start(cluster, master.unwrap_or(host), interval, assign)?), true),
    };
    let (change, changes) = channel::bounded(1);
    let mut sampler = Sampler::new(Elims::new(change, is_on_master), role.settings(), interval);

    role.publish(sampler.report())?;
    // Agents that start together would otherwise report together for ever.
    let (mut last, mut due) = (Instant::now(), Instant::now() + interval.mul_f64(fastrand::f64()));
    let mut assignment: Option<Assignment> = None;
    loop {
        let mut is_reassigned = false;
        select! {
            recv(signals) -> signal => match signal? {
                Signal::SIGHUP => is_reassigned = role.reconfigure().inspect_err(|error| tracing::error!("the old configuration stays: {error}")).is_ok(),
                _ => return Ok(()),
            },
            recv(assignments) -> new => (assignment, is_reassigned) = (Some(new?), true),
            recv(changes) -> _ => due = due.min(last + SHORTEST_GAP),
            default(due - Instant::now()) => {}
        }
        if let Some(assignment) = assignment.as_ref().filter(|_| is_reassigned) {
            sampler.assign(role.settings(), assignment);
        }
        if Instant::now() >= due {
            role.publish(sampler.report())?;
            last = Instant::now();
            due = (due + interval).max(last + interval / 2);
        }
    }
}

/// The signals that the agent acts on. Call it before starting any thread.
fn signals() -> Result<Receiver<Signal>> {
    let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect();
    signals.thread_block()?;
    let (sender, receiver) = channel::bounded(1);
    std::thread::spawn(move || while signals.wait().is_ok_and(|signal| sender.send(signal).is_ok()) {});
    Ok(receiver)
}
