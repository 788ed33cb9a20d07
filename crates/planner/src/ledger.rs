//! All that a planner knows beyond the tables and its waiting jobs, so that one in another process can stand where it does.

use std::collections::HashMap;

use itertools::Itertools;
use model::{Holding, JobId, JobRequest, Snapshot, Text};
use serde::{Deserialize, Serialize};

use crate::{Access, MemoryUse, Now, Planner};

/// The running jobs, and what they and the administrator have made of the hosts.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    buckets: Vec<Tenants>,
    memory_uses: Vec<MemoryUse>,
    /// Of the hosts that are not open to everyone.
    access: HashMap<Text, Access>,
    /// A host, a label, and its latest value there.
    labels: Vec<[Text; 3]>,
}

/// The running jobs of one bucket.
#[derive(Serialize, Deserialize)]
struct Tenants {
    request: JobRequest,
    requirement: String,
    /// Each with what it holds, and its start.
    jobs: Vec<(JobId, Vec<Holding>, u64)>,
}

impl Planner {
    /// For [`Planner::adopt`].
    pub fn ledger(&self) -> Ledger {
        let jobs = self.running.iter().map(|(&job, held)| (held.bucket, (job, self.holdings_of(job), held.started)));
        let tenants = |(bucket, jobs)| {
            let (request, requirement) = self.catalogue.request_of(bucket);
            Tenants { request, requirement, jobs }
        };
        let access = self.world.reported.roster.names.iter().zip(&self.world.access);
        Ledger {
            buckets: jobs.into_group_map().into_iter().map(tenants).collect(),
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
        // Backfill takes jobs with no limit to end in the order in which it learnt of them.
        let mut jobs = Vec::new();
        for tenants in &ledger.buckets {
            let bucket = self.bucket_of_running(&tenants.request, &tenants.requirement);
            jobs.extend(tenants.jobs.iter().map(|(job, holdings, started)| (*started, *job, bucket, holdings)));
        }
        jobs.sort_unstable_by_key(|&(started, job, ..)| (started, job));
        jobs.into_iter().for_each(|(started, job, bucket, holdings)| self.resume(job, bucket, holdings, started));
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
