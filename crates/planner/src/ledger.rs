//! All that a planner knows beyond the tables and its waiting jobs, so that one in another process can stand where it does.

use std::collections::HashMap;

use model::{Allocation, JobId, Label, Snapshot, Text};
use serde::{Deserialize, Serialize};

use crate::{Access, MemoryUse, Now, Planner};

/// The running jobs, and what they and the administrator have made of the hosts.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// In the order of their starts, in which backfill takes those with no limit to end.
    jobs: Vec<RunningJob>,
    memory_uses: Vec<MemoryUse>,
    /// Of the hosts that are not open to everyone.
    access: HashMap<Text, Access>,
    labels: Vec<LatestLabel>,
}

#[derive(Serialize, Deserialize)]
struct RunningJob {
    job: JobId,
    allocation: Allocation,
    started: u64,
    run_limit: Option<u32>,
}

/// The value that a label last had on a host.
#[derive(Clone, Serialize, Deserialize)]
pub struct LatestLabel {
    pub host: Text,
    pub label: Label,
}

impl Planner {
    /// For [`Planner::adopt`].
    pub fn ledger(&self) -> Ledger {
        let mut jobs = Vec::new();
        for (&job, running) in &self.running {
            let allocation = self.allocation_of(job).expect("the job runs");
            let run_limit = self.bucket(running.bucket).run_limit;
            jobs.push(RunningJob { job, allocation, started: running.started, run_limit });
        }
        jobs.sort_unstable_by_key(|running| (running.started, running.job));
        let access = self.world.reported.roster.names.iter().zip(&self.world.access);
        Ledger {
            jobs,
            memory_uses: self.memory_uses.clone(),
            access: access
                .filter(|(_, access)| **access != Access::default())
                .map(|(host, access)| (host.as_str().into(), access.clone()))
                .collect(),
            labels: self.world.labels().collect(),
        }
    }

    /// Enters another planner's running jobs. No job of its own may have one of their ids.
    pub fn adopt(&mut self, ledger: &Ledger, now: Now) {
        for running in &ledger.jobs {
            self.resume(running.job, &running.allocation, running.started, running.run_limit);
        }
        self.world.remember_labels(ledger.labels.iter().cloned());
        self.heed(ledger);
        self.take_stock(now);
    }

    /// Takes newer load, after [`Planner::adopt`].
    pub fn observe_beside(&mut self, snapshot: &Snapshot, ledger: &Ledger) {
        self.observe(snapshot, Vec::new());
        self.heed(ledger);
    }

    fn heed(&mut self, Ledger { memory_uses, access, .. }: &Ledger) {
        self.memory_uses.clone_from(memory_uses);
        if !access.is_empty() {
            self.set_access(|host| access.get(host.as_str()).cloned().unwrap_or_default());
        }
    }
}
