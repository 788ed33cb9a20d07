//! Bringing the store and a host to agree, whenever the host's agent connects.
//!
//! The hosts are also the witnesses against a store that has been restored from an older copy: one that lacks a
//! dispatch which a host has seen. So a scheduler that has just started hears them before it takes or starts any job.

use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use anyhow::Result;
use jobs::{
    AttemptId, Cause, Ending, Event, Grace, State, Suspension,
    protocol::{AgentCommand, AgentHello, HeldAttempt},
};
use model::{HostName, JobId, Text, builtin::SERVER};
use rpc::frames::Mailbox;
use store::Counter;

use super::{
    agents::{Agent, reports_load},
    job_table::JobTable,
    round::Scheduler,
    server::AgentLink,
};

/// The longest that a scheduler waits at its start for the agents.
const STARTUP_WAIT: Duration = Duration::from_secs(5);

/// What a scheduler knew, and whom it had yet to hear, when it started.
pub struct Startup {
    /// The highest job number in the store then.
    last_number: u32,
    unheard: AHashSet<HostName>,
    deadline: Instant,
}

impl Startup {
    pub fn new(table: &JobTable) -> Self {
        let snapshot = table.planner.snapshot();
        let servers = snapshot.feature(SERVER).iter().map(|host| snapshot.name(host));
        let reporting = servers.filter(|host| reports_load(snapshot, host));
        let unheard = reporting.chain(table.busy_hosts().map(|(host, _)| host)).cloned().collect();
        Startup { last_number: table.last_number, unheard, deadline: Instant::now() + STARTUP_WAIT }
    }

    pub fn is_over(&self) -> bool {
        self.unheard.is_empty() || Instant::now() >= self.deadline
    }
}

/// What has become of an attempt that the store has on a host, and that the host does not list.
enum Missing {
    NeverArrived,
    /// It has ended and been forgotten, which the store no longer knows.
    Forgotten,
    /// A supervisor that has not said what it runs may have it.
    Unaccounted,
    Lost,
}

impl Scheduler {
    pub fn reconcile(&mut self, link: AgentLink, mut hello: AgentHello, mailbox: Mailbox) -> Result<()> {
        let host = &link.host;
        self.startup.unheard.remove(host);
        if link.is_fully_trusted()
            && let Some(last) = hello.history.last_dispatch
        {
            self.table.skip_numbers_to(hello.history.highest_job_number)?;
            if !self.table.knows(last.attempt)? {
                self.on_store_restored(host, last.attempt)?;
            }
        }

        let mut listed: AHashMap<_, _> = hello.attempts.drain(..).map(|held| (held.id, held)).collect();
        let mut unaccounted_jobs = AHashSet::new();
        for id in self.table.jobs_on(host) {
            let attempt = self.table.running_attempt(id).expect("it is on a host").id;
            let is_killed = self.table.job(id).is_some_and(|job| job.kill().is_some());
            if listed.remove(&attempt).is_some() {
                self.repeat_wishes(host, attempt);
                continue;
            }
            match self.why_missing(id, &hello) {
                Missing::NeverArrived if is_killed => self.end_unseen(id, Cause::Killed)?,
                Missing::NeverArrived => {
                    self.send_start(id, host.clone())?;
                    self.repeat_wishes(host, attempt);
                }
                Missing::Forgotten => {
                    self.end_unseen(id, Cause::StoreRestored)?;
                    if link.is_fully_trusted() {
                        self.on_store_restored(host, attempt)?;
                    }
                }
                Missing::Unaccounted => {
                    unaccounted_jobs.insert(id);
                }
                Missing::Lost => {
                    tracing::warn!("{attempt} is lost: host `{host}` no longer has it");
                    self.end_unseen(id, Cause::Lost)?;
                }
            }
        }
        self.deal_with_unexpected(&link, listed.into_values())?;

        let is_enrolled = |user: &Text| link.users.as_ref().is_none_or(|users| users.contains(user));
        let users = match hello.only_user {
            Some(user) => Some([user].into_iter().filter(is_enrolled).collect()),
            None => link.users.clone(),
        };
        let agent = Agent { link_number: link.number, mailbox, host_epoch: hello.host_epoch, users, unaccounted_jobs };
        self.agents.on_connect(link.host, agent);
        Ok(())
    }

    fn why_missing(&self, id: JobId, hello: &AgentHello) -> Missing {
        let dispatch = self.table.job(id).and_then(|job| job.dispatch()).expect("it is on a host");
        let is_same_epoch = dispatch.host_epoch == hello.host_epoch;
        match hello.history.last_dispatch {
            Some(last) if is_same_epoch && last.stamp < dispatch.stamp => Missing::NeverArrived,
            _ if hello.has_unidentified_supervisor => Missing::Unaccounted,
            _ if !is_same_epoch => Missing::Lost,
            Some(_) => Missing::Forgotten,
            None => Missing::NeverArrived,
        }
    }

    fn end_unseen(&mut self, id: JobId, cause: Cause) -> Result<()> {
        self.table.apply(id, cli::now_millis(), Event::Ended(Ending::because(cause)))
    }

    /// Tells a host what was asked of a job, since it may have missed that.
    fn repeat_wishes(&mut self, host: &HostName, attempt: AttemptId) {
        let job = self.table.job(attempt.job).expect("it is on a host");
        let was_ever_suspended = job.history().iter().any(|entry| matches!(entry.event, Event::Suspended { .. }));
        let command = match job.kill() {
            Some(kill) => AgentCommand::Terminate { attempt, grace: kill.grace },
            None if job.state() == State::Suspended => AgentCommand::Suspend { attempt },
            None if was_ever_suspended => AgentCommand::Resume { attempt },
            None => return,
        };
        self.agents.command(host.clone(), command);
    }

    /// These are attempts that the host has, and that do not run there as far as the store knows.
    fn deal_with_unexpected(&mut self, link: &AgentLink, attempts: impl Iterator<Item = HeldAttempt>) -> Result<()> {
        let mut unknown = Vec::new();
        for mut held in attempts {
            if self.table.knows(held.id)? {
                // It was removed, or given up for lost.
                self.agents
                    .command(link.host.clone(), AgentCommand::Terminate { attempt: held.id, grace: Grace::None });
                continue;
            }
            tracing::warn!(
                "host `{}` has {}, which the job store does not know; it is left to run",
                link.host,
                held.id
            );
            held.allocation.hosts.retain(|part| {
                part.tasks <= formats::bsub::MAX_SLOTS
                    && (link.is_fully_trusted() || part.host.eq_ignore_ascii_case(link.host.as_str()))
            });
            unknown.push(held);
        }
        self.table.set_unknown_attempts(&link.host, unknown);
        Ok(())
    }

    /// Holds every job that waited when the scheduler started, since any of them may have run after the copy was made.
    fn on_store_restored(&mut self, witness: &HostName, attempt: AttemptId) -> Result<()> {
        // Hosts go on telling of their last dispatch until they get another, and one restore is acted on once.
        if attempt.master_epoch < self.store.records.counter(Counter::RestoreEpoch)? {
            return Ok(());
        }
        self.epoch.rise_above(attempt.master_epoch, &self.store)?;
        self.store.set_counter(Counter::RestoreEpoch, self.epoch.get())?;
        let mut held = 0;
        for number in self.table.active_numbers() {
            if number > self.startup.last_number {
                break;
            }
            for id in self.table.unfinished_of(number, None) {
                let event = Event::Suspended { cause: Suspension::StoreRestored, by: None };
                if matches!(self.table.state_of(id), Some(State::Pending | State::Held))
                    && self.table.record(id, cli::now_millis(), event)?.is_ok()
                {
                    held += 1;
                }
            }
        }
        tracing::error!(
            "the job store is older than what host `{witness}` has seen of {attempt}, so {} that may have run since \
             {} held: check them, and then use `bresume` or `bkill` as an administrator",
            cli::plural(held, "waiting job"),
            if held == 1 { "is" } else { "are" }
        );
        Ok(())
    }
}
