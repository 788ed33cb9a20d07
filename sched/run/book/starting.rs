//! Between the book and the planner: load in, and starts out.

use std::sync::Arc;

use anyhow::{Context, Result};
use jobs::{
    Dispatch, Usage,
    protocol::{Launch, Order, Run},
};
use model::{JobId, Snapshot};
use planner::MemoryUse;
use workers::Workers;

use super::Book;

impl Book {
    pub fn note_usage(&mut self, id: JobId, usage: Usage) {
        self.usage.insert(id, usage);
        self.has_new_usage = true;
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        let used = |(&job, usage): (&JobId, &Usage)| {
            let (_, dispatch) = self.jobs[&job].dispatch()?;
            let is_reserving = dispatch.reserved.iter().any(|(resource, _)| resource == "mem");
            is_reserving.then(|| MemoryUse { job, host: dispatch.first_host().into(), megabytes: usage.megabytes })
        };
        let uses = self.usage.iter().filter_map(used).collect();
        self.planner.observe(snapshot, uses);
        self.has_new_usage = false;
    }

    /// The jobs that the planner has placed. Each must then be recorded as dispatched.
    pub fn cycle(&mut self, workers: &Workers) -> Vec<JobId> {
        self.reasons.clear();
        self.explainer = None;
        self.planner.cycle(cli::now(), workers)
    }

    /// A placed job's dispatch, but for its epoch.
    pub fn dispatch_of(&self, id: JobId) -> Dispatch {
        let (class, schema) = (&self.classes[self.open[&id.number()].class], self.planner.snapshot().schema());
        Dispatch {
            holdings: self.planner.holdings_of(id),
            requirement: class.taken.as_ref().map(|taken| taken.combined.clone()).unwrap_or_default(),
            reserved: self
                .planner
                .reserved_by(id)
                .into_iter()
                .map(|(id, amount)| (schema[id].name.clone(), amount))
                .collect(),
            epoch: 0,
            shape: self
                .planner
                .has_shape(id)
                .then(|| self.planner.footprint_of(id))
                .flatten()
                .map(|footprint| footprint.to_string()),
        }
    }

    pub fn start_order(&mut self, id: JobId) -> Result<Order> {
        let (records, lost) = (&self.store.records, || format!("the job store has lost job {id}"));
        let (last, last_payload) = self.last_started.take().unzip();
        let submitted = match last.clone().filter(|last| last.number == id.number()) {
            Some(same) => same,
            None => Arc::new(records.submission(id.number(), 0)?.with_context(lost)?),
        };
        let payload = match last_payload.filter(|_| last.is_some_and(|last| last.batch == submitted.batch)) {
            Some(same) => same,
            None => Arc::new(records.payload(submitted.batch)?.with_context(lost)?),
        };
        self.last_started = Some((submitted.clone(), payload.clone()));
        let (at, dispatch) = self.jobs[&id].dispatch().with_context(lost)?;
        let launch = Launch {
            submitted,
            payload,
            hosts: dispatch.hosts(),
            grace_seconds: self.rules.policy().terminate_interval,
        };
        Ok(Order::Start(Run(id, at), Box::new(launch)))
    }
}
