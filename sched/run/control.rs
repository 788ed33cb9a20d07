//! `bkill`, `bstop`, `bresume`, and the opening and closing of hosts.

use anyhow::Result;
use itertools::Itertools;
use jobs::{
    Cause, Ending, Event, Grace, Job, Kill, NotAllowed, Suspension,
    protocol::{Action, AgentCommand, Control, ControlOutcome, Controlled, Extent, Filter, JobRange},
};
use model::{HostName, JobId, Text, policy::NameList};

use super::{callers::Caller, round::Scheduler};

/// Why nothing was done to a job, in LSF's words.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    NotAllowed(#[from] NotAllowed),
    #[error("User permission denied")]
    PermissionDenied,
    #[error("No matching job found")]
    NoMatch,
    #[error("Job was suspended by an administrator")]
    SuspendedByAdministrator,
    #[error("Job is held for the administrator, since it may have run already")]
    HeldAfterRestore,
    #[error("Job's host cannot be reached")]
    Unreachable,
}

type Outcome = Result<(), Refusal>;

impl Scheduler {
    pub fn control(&mut self, caller: &Caller, Control { filter, extent, action }: &Control) -> Result<Controlled> {
        let numbers = self.store.records.numbers(filter, &caller.viewer(), 0)?;
        let mut ranges = filter.ids.clone();
        let mut controlled = Controlled::default();
        if ranges.is_empty() {
            ranges.extend(numbers.iter().map(|&number| JobRange { number, indices: filter.indices.clone() }));
            ranges.retain(|range| !self.jobs_in(range, filter).is_empty());
            if *extent == Extent::Latest {
                controlled.more_matches = ranges.len().saturating_sub(1);
                ranges.drain(..controlled.more_matches);
            }
        }
        for range in ranges {
            let outcome = match self.table.owner_of(range.number) {
                Some(owner) if !caller.may_touch(owner) => Err(Refusal::PermissionDenied),
                Some(_) if numbers.binary_search(&range.number).is_err() => Err(Refusal::NoMatch),
                _ => self.act_on_range(caller, &range, filter, *action)?,
            };
            let refusal = outcome.err().map(|refusal| refusal.to_string());
            controlled.outcomes.push(ControlOutcome { jobs: range, refusal });
        }
        Ok(controlled)
    }

    fn jobs_in(&self, range: &JobRange, filter: &Filter) -> Vec<JobId> {
        let mut ids = self.table.unfinished_of(range.number, range.indices.as_ref());
        ids.retain(|&id| filter.takes_element(id.index(), self.table.job(id)));
        ids
    }

    /// An array is answered for as a whole: it has gone well if it has for any of its elements.
    fn act_on_range(&mut self, caller: &Caller, range: &JobRange, filter: &Filter, action: Action) -> Result<Outcome> {
        let mut outcome = None;
        for id in self.jobs_in(range, filter) {
            let of_job = self.act(caller, id, action)?;
            if outcome.is_none() || of_job.is_ok() {
                outcome = Some(of_job);
            }
        }
        match outcome {
            Some(outcome) => Ok(outcome),
            None => Ok(Err(self.why_none(range)?)),
        }
    }

    fn why_none(&self, range: &JobRange) -> Result<Refusal> {
        let submitted = self.store.records.submission(range.number)?;
        let exists = submitted.is_some_and(|found| found.jobs_from(0).any(|id| range.contains(id.index())));
        let has_finished = exists && self.table.unfinished_of(range.number, range.indices.as_ref()).is_empty();
        Ok(if has_finished { NotAllowed::Finished.into() } else { Refusal::NoMatch })
    }

    fn act(&mut self, caller: &Caller, id: JobId, action: Action) -> Result<Outcome> {
        match action {
            Action::Stop => self.stop(caller, id),
            Action::Resume => self.resume(caller, id),
            Action::Signal { signal } => self.signal(caller, id, signal),
            Action::Kill { marks_done, removes: true, .. } => {
                self.kill(id, Kill { by: caller.user.clone(), marks_done, grace: Grace::None }, Some(Cause::Removed))
            }
            Action::Kill { marks_done, grace, .. } => {
                self.kill(id, Kill { by: caller.user.clone(), marks_done, grace }, None)
            }
        }
    }

    fn record_now(&mut self, id: JobId, event: Event) -> Result<Outcome> {
        Ok(self.table.record(id, cli::now_millis(), event)?.map_err(Refusal::from))
    }

    fn stop(&mut self, caller: &Caller, id: JobId) -> Result<Outcome> {
        let is_owner = self.table.owner_of(id.number()) == Some(&caller.user);
        let cause = if is_owner { Suspension::Owner } else { Suspension::Administrator };
        let outcome = self.record_now(id, Event::Suspended { cause, by: Some(caller.user.clone()) })?;
        if outcome.is_ok()
            && let Some(running) = self.table.running_attempt(id)
        {
            self.agents.command(running.host, AgentCommand::Suspend { attempt: running.id });
        }
        Ok(outcome)
    }

    /// Lifts every cause of suspension, or none if the caller may not lift them all.
    fn resume(&mut self, caller: &Caller, id: JobId) -> Result<Outcome> {
        let is_held = self.table.state_of(id) == Some(jobs::State::Held);
        let causes = self.table.job(id).unwrap_or(&Job::new(is_held)).suspensions().to_vec();
        if causes.is_empty() {
            return Ok(Err(NotAllowed::NotSuspended.into()));
        }
        if !caller.is_administrator && causes.contains(&Suspension::StoreRestored) {
            return Ok(Err(Refusal::HeldAfterRestore));
        }
        if !caller.is_administrator && causes.contains(&Suspension::Administrator) {
            return Ok(Err(Refusal::SuspendedByAdministrator));
        }
        // Letting jobs go after a restore must not undo their owners' own holds.
        let lifted = if causes.contains(&Suspension::StoreRestored) { vec![Suspension::StoreRestored] } else { causes };
        for cause in lifted {
            self.table.apply(id, cli::now_millis(), Event::Resumed { cause, by: caller.user.clone() })?;
        }
        if let Some(running) = self.table.running_attempt(id) {
            self.agents.command(running.host, AgentCommand::Resume { attempt: running.id });
        }
        Ok(Ok(()))
    }

    fn signal(&mut self, caller: &Caller, id: JobId, signal: i32) -> Result<Outcome> {
        match self.table.running_attempt(id) {
            Some(running) if self.agents.get(&running.host).is_none() => Ok(Err(Refusal::Unreachable)),
            Some(running) => {
                self.agents.command(running.host, AgentCommand::Signal { attempt: running.id, signal });
                Ok(Ok(()))
            }
            None if [libc::SIGINT, libc::SIGTERM].contains(&signal) => self.act(caller, id, Action::KILL),
            None => Ok(Err(NotAllowed::NotDispatched.into())),
        }
    }

    /// With `ends_now`, a running job ends for that cause without waiting for its host.
    fn kill(&mut self, id: JobId, kill: Kill, ends_now: Option<Cause>) -> Result<Outcome> {
        let grace = kill.grace;
        if let Err(refusal) = self.record_now(id, Event::Killed(kill))? {
            return Ok(Err(refusal));
        }
        let cause = match self.table.running_attempt(id) {
            Some(running) => {
                self.agents.command(running.host, AgentCommand::Terminate { attempt: running.id, grace });
                ends_now
            }
            None => Some(Cause::Killed),
        };
        match cause {
            Some(cause) => self.record_now(id, Event::Ended(Ending::because(cause))),
            None => Ok(Ok(())),
        }
    }

    /// Opens or closes the hosts of a list, and gives their names. The outer error is the store's.
    pub fn change_hosts(
        &mut self,
        names: &NameList,
        change: fn(&mut Self, &HostName) -> Result<()>,
    ) -> Result<Result<Vec<Text>, String>> {
        let planner = &self.table.planner;
        let hosts = match planner.hosts_named(names) {
            Ok(hosts) => hosts.iter().map(|host| planner.snapshot().name(host).clone()).collect_vec(),
            Err(refusal) => return Ok(Err(refusal.to_string())),
        };
        for host in &hosts {
            change(self, host)?;
        }
        self.agents.has_changed = true;
        Ok(Ok(hosts.iter().map(|host| host.as_str().into()).collect()))
    }

    pub fn open_host(&mut self, host: &HostName) -> Result<()> {
        self.agents.closed.remove(host);
        self.failures.forgive(host);
        Ok(self.store.open_host(host.folded())?)
    }

    pub fn close_host(&mut self, host: &HostName) -> Result<()> {
        self.agents.closed.insert(host.clone());
        Ok(self.store.close_host(host.folded())?)
    }
}
