//! An attempt from its dispatch to its end, as its host reports it.

use std::time::Instant;

use anyhow::{Context, Result};
use jobs::{
    AttemptId, Cause, Ending, Event, Job, Millis, StartFailure,
    protocol::{AgentCommand, AgentReport},
};
use model::{HostName, JobId};

use super::{
    failures::{Outcome, Work},
    round::Scheduler,
};

/// Of the failures to start in a row, of one user's program on one host, so many are logged.
const LOGGED_START_FAILURES: u32 = 3;

impl Scheduler {
    /// Records the start of a job that the planner has placed, and tells its host.
    pub fn dispatch(&mut self, id: JobId) -> Result<()> {
        let mut dispatch = self.table.dispatch_of(id)?;
        let host: HostName = dispatch.allocation.first_host().parse()?;
        dispatch.host_epoch = self.agents.get(&host).context("a job was placed on a host with no agent")?.host_epoch;
        dispatch.stamp = self.epoch.next_stamp();
        self.table.apply(id, cli::now_millis(), Event::Dispatched(Box::new(dispatch)))?;
        self.failures.note_dispatch(self.work_of(id), &host, Instant::now());
        self.send_start(id, host)
    }

    pub fn send_start(&mut self, id: JobId, host: HostName) -> Result<()> {
        let command = self.table.start_command(id, self.server.settings.memory_enforcement)?;
        self.agents.command(host, command);
        Ok(())
    }

    /// A report about any attempt but the one that runs on that host changes no job.
    pub fn on_report(&mut self, host: &HostName, report: AgentReport) -> Result<()> {
        match report {
            AgentReport::Started { attempt } => {
                if self.runs_on(host, attempt) && !self.table.job(attempt.job).is_some_and(Job::has_started) {
                    self.table.apply(attempt.job, cli::now_millis(), Event::Started)?;
                }
            }
            AgentReport::Usage { attempt, usage } => {
                if self.runs_on(host, attempt) {
                    self.table.note_usage(attempt.job, usage);
                }
            }
            AgentReport::NotStarted { attempt, failure } => {
                if self.runs_on(host, attempt) {
                    self.on_not_started(attempt.job, host, failure)?;
                }
                self.forget(host, attempt);
            }
            AgentReport::Ended { attempt, ending } => {
                if self.runs_on(host, attempt) {
                    self.on_ended(attempt.job, host, ending)?;
                }
                self.forget(host, attempt);
            }
            AgentReport::NotUnderstood(command) => {
                tracing::error!("host `{host}` needs an upgrade: it {}", cli::printable(&command.to_string()));
            }
        }
        Ok(())
    }

    fn runs_on(&self, host: &HostName, attempt: AttemptId) -> bool {
        self.table.running_attempt(attempt.job).is_some_and(|running| running.id == attempt && running.host == *host)
    }

    fn forget(&mut self, host: &HostName, attempt: AttemptId) {
        self.table.release_unknown_attempt(host, attempt);
        self.agents.command(host.clone(), AgentCommand::Forget { attempt });
    }

    fn on_ended(&mut self, id: JobId, host: &HostName, ending: Ending) -> Result<()> {
        self.note_outcome(id, host, Outcome::of(&ending));
        // The host has measured the time, so a report that comes late or a clock that was set changes nothing.
        let start = self.table.job(id).and_then(Job::current_attempt).map(|attempt| attempt.start);
        let measured =
            start.zip(ending.elapsed).and_then(|(start, elapsed)| Millis::checked_add_unsigned(start, elapsed));
        self.table.apply(id, measured.unwrap_or_else(cli::now_millis), Event::Ended(ending))
    }

    /// The job waits again, unless it has been killed meanwhile or no other host could start it.
    fn on_not_started(&mut self, id: JobId, host: &HostName, failure: StartFailure) -> Result<()> {
        self.totals.not_started += 1;
        if let StartFailure::Failed(reason) = &failure
            && self.note_outcome(id, host, Outcome::FailedAtOnce(reason.clone())) <= LOGGED_START_FAILURES
        {
            tracing::warn!("job {id} could not start on host `{host}`: {}", cli::printable(reason));
        }
        let now = cli::now_millis();
        let is_killed = self.table.job(id).and_then(Job::kill).is_some();
        let is_refused = self.table.record(id, now, Event::NotStarted(failure.clone()))?.is_err();
        let cause = match failure {
            // The host has said both that it started and that it did not.
            _ if is_refused => Cause::Lost,
            _ if is_killed => Cause::Killed,
            StartFailure::Failed(reason) if !self.table.can_start_elsewhere(id) => Cause::NotStarted(reason),
            _ => return Ok(()),
        };
        self.table.apply(id, now, Event::Ended(Ending::because(cause)))
    }

    fn work_of(&self, id: JobId) -> Work {
        let user = self.table.owner_of(id.number()).unwrap_or_default().into();
        Work { user, program: self.table.program_of(id.number()) }
    }

    /// Gives how many of such jobs have now failed on the host in a row.
    fn note_outcome(&mut self, id: JobId, host: &HostName, outcome: Outcome) -> u32 {
        let work = self.work_of(id);
        let usable_hosts = || self.table.bucket_of(id).map_or(0, |bucket| self.table.planner.usable_hosts(bucket));
        self.failures.note_outcome(work, host, outcome, usable_hosts, Instant::now())
    }
}
