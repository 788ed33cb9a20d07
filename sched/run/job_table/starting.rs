//! Jobs on hosts: load into the planner, and dispatches out.

use std::sync::Arc;

use ahash::AHashSet;
use anyhow::{Context, Result};
use jobs::{
    AttemptId, Dispatch, Payload, Submitted, Usage,
    protocol::{AgentCommand, Launch, MemoryEnforcement},
};
use model::{HostName, JobId, Snapshot};
use planner::MemoryUse;
use workers::Workers;

use super::{JobTable, seconds};

/// An attempt that holds its allocation.
pub struct RunningAttempt {
    pub id: AttemptId,
    /// The host that runs its command.
    pub host: HostName,
}

/// What the last job to start runs. It is kept because the next is usually its sibling.
pub struct LastStarted {
    submitted: Arc<Submitted>,
    payload: Arc<Payload>,
}

impl JobTable {
    pub fn running_attempt(&self, id: JobId) -> Option<RunningAttempt> {
        let attempt = self.jobs.get(&id)?.current_attempt()?;
        Some(RunningAttempt { id: attempt.id(id), host: attempt.dispatch.allocation.first_host().parse().ok()? })
    }

    /// The jobs whose command runs on this host, in the order of their dispatches.
    pub fn jobs_on(&self, host: &HostName) -> Vec<JobId> {
        let mut ids: Vec<_> = self.on_host.get(host).into_iter().flatten().copied().collect();
        ids.sort_by_key(|id| self.jobs[id].dispatch().map(|dispatch| dispatch.stamp));
        ids
    }

    pub fn busy_hosts(&self) -> impl Iterator<Item = (&HostName, &AHashSet<JobId>)> {
        self.on_host.iter()
    }

    /// Has the planner charge a job that it did not place itself.
    pub(super) fn charge_allocation(&mut self, id: JobId) {
        if let Some(attempt) = self.jobs[&id].current_attempt() {
            self.planner.resume(id, &attempt.dispatch.allocation, seconds(attempt.start), attempt.dispatch.run_limit);
        }
    }

    pub(super) fn mark_dispatched(&mut self, id: JobId) {
        self.dispatched += 1;
        if let Some(limit) = &mut self.active_mut(id).array_limit {
            limit.count_in(id);
        }
        if let Some(running) = self.running_attempt(id) {
            self.on_host.entry(running.host).or_default().insert(id);
        }
    }

    pub(super) fn release(&mut self, id: JobId, host: &HostName) {
        self.dispatched -= 1;
        if let Some(limit) = &mut self.active_mut(id).array_limit {
            limit.remove(id);
        }
        self.planner.release(id);
        self.usage.remove(&id);
        if let Some(jobs) = self.on_host.get_mut(host) {
            jobs.remove(&id);
            if jobs.is_empty() {
                self.on_host.remove(host);
            }
        }
    }

    pub fn note_usage(&mut self, id: JobId, usage: Usage) {
        self.usage.insert(id, usage);
        self.has_new_usage = true;
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        let mut uses = Vec::new();
        for (&job, usage) in &self.usage {
            let first = self.jobs[&job].dispatch().and_then(|dispatch| dispatch.allocation.hosts.first());
            if let Some(first) = first.filter(|first| first.amounts.iter().any(|held| held.resource == "mem")) {
                uses.push(MemoryUse { job, host: first.host.clone(), megabytes: usage.megabytes });
            }
        }
        self.planner.observe(snapshot, uses);
        self.has_new_usage = false;
    }

    /// The jobs that the planner has placed. Each must then be recorded as dispatched.
    pub fn cycle(&mut self, workers: &Workers) -> Vec<JobId> {
        self.reasons.clear();
        self.planner.cycle(cli::now(), workers)
    }

    /// A placed job's dispatch, but for its stamp and its host's epoch.
    pub fn dispatch_of(&self, id: JobId) -> Result<Dispatch> {
        let admission = self.classes[self.active[&id.number()].class].admission.as_ref().ok();
        let footprint = if self.planner.has_shape(id) { self.planner.footprint_of(id) } else { None };
        Ok(Dispatch {
            allocation: self.planner.allocation_of(id).with_context(|| format!("job {id} has not been placed"))?,
            run_limit: self.planner.run_limit_of(id),
            requirement: admission.map(|admission| admission.effective.requirement.clone()).unwrap_or_default(),
            shape: footprint.map(|footprint| footprint.to_string()),
            ..Dispatch::default()
        })
    }

    /// The command that starts a job's current attempt.
    pub fn start_command(&mut self, id: JobId, memory_enforcement: MemoryEnforcement) -> Result<AgentCommand> {
        let lost = || format!("the job store has lost job {id}");
        let last = self.last_started.take();
        let submitted = match &last {
            Some(last) if last.submitted.number == id.number() => last.submitted.clone(),
            _ => Arc::new(self.store.records.submission(id.number())?.with_context(lost)?),
        };
        let payload = match last {
            Some(last) if last.submitted.batch == submitted.batch => last.payload,
            _ => Arc::new(self.store.records.payload(submitted.batch)?.with_context(lost)?),
        };
        self.last_started = Some(LastStarted { submitted: submitted.clone(), payload: payload.clone() });
        let attempt = self.jobs[&id].current_attempt().with_context(lost)?;
        let launch = Launch {
            submitted,
            payload,
            stamp: attempt.dispatch.stamp,
            allocation: attempt.dispatch.allocation.clone(),
            run_limit: attempt.dispatch.run_limit,
            run_limit_grace: self.rules.policy().run_limit_grace,
            terminate_interval: self.rules.policy().terminate_interval,
            memory_enforcement,
        };
        Ok(AgentCommand::Start { attempt: attempt.id(id), launch: Box::new(launch) })
    }
}
