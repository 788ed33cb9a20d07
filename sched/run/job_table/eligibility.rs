//! Which pending jobs the planner has: those that no dependency and no array's limit holds back.

use std::{collections::BTreeSet, num::NonZero};

use itertools::Itertools;
use model::{JobId, Text};
use planner::{BucketId, Now};

use super::{ActiveSubmission, JobTable, seconds};

/// A job that has failed to start on so many hosts is not tried on any more.
const MAX_FAILED_HOSTS: usize = 32;

/// An array's `%limit`.
pub struct ArrayLimit {
    limit: usize,
    /// The elements that the planner has or that run, and those that are ready to take their places.
    inside: BTreeSet<u32>,
    outside: BTreeSet<u32>,
}

impl ArrayLimit {
    pub fn new(limit: NonZero<u32>) -> Self {
        ArrayLimit { limit: limit.get() as usize, inside: BTreeSet::new(), outside: BTreeSet::new() }
    }

    pub fn holds_back(&self, id: JobId) -> bool {
        self.outside.contains(&id.index())
    }

    pub fn count_in(&mut self, id: JobId) {
        self.inside.insert(id.index());
    }

    pub fn remove(&mut self, id: JobId) {
        self.inside.remove(&id.index());
        self.outside.remove(&id.index());
    }
}

impl JobTable {
    /// Lets a pending job wait for hosts, unless something else holds it back.
    pub(super) fn make_eligible(&mut self, id: JobId) {
        match self.active_mut(id) {
            ActiveSubmission { dependency: Some(_), .. } => {}
            ActiveSubmission { array_limit: Some(limit), .. } => {
                limit.outside.insert(id.index());
            }
            _ => self.enqueue(id),
        }
    }

    pub(super) fn make_ineligible(&mut self, id: JobId) {
        if let Some(limit) = &mut self.active_mut(id).array_limit {
            limit.remove(id);
        }
        if let Some(bucket) = self.bucket_of(id) {
            self.planner.withdraw(id, bucket);
        }
    }

    /// Whether nothing holds a pending job back.
    pub(super) fn is_eligible(&self, id: JobId) -> bool {
        let active = &self.active[&id.number()];
        active.dependency.is_none() && active.array_limit.as_ref().is_none_or(|limit| !limit.holds_back(id))
    }

    pub(super) fn enqueue(&mut self, id: JobId) {
        if let Some(bucket) = self.bucket_of(id) {
            let submitted = Now { seconds: seconds(self.active[&id.number()].at), minute_of_week: 0 };
            self.planner.submit(id, bucket, submitted);
        }
    }

    /// Gives the planner as many of an array's elements as its limit has room for.
    pub(super) fn fill_array_limit(&mut self, number: u32) {
        while let Some(limit) = self.active.get_mut(&number).and_then(|active| active.array_limit.as_mut())
            && limit.inside.len() < limit.limit
            && let Some(index) = limit.outside.pop_first()
        {
            limit.inside.insert(index);
            self.enqueue(JobId::new(number, index));
        }
    }

    /// Nothing if the rules no longer admit the job.
    pub fn bucket_of(&self, id: JobId) -> Option<BucketId> {
        let admission = self.classes[self.active.get(&id.number())?.class].admission.as_ref().ok()?;
        Some(self.retry_buckets.get(&id).copied().unwrap_or(admission.bucket))
    }

    /// Has a job keep off the hosts on which it has failed to start. Call it only while the planner does not have it.
    pub(super) fn choose_retry_bucket(&mut self, id: JobId) {
        let Some(job) = self.jobs.get(&id).filter(|job| !job.state().is_finished()) else { return };
        let hosts = job.failed_starts().map(|(host, _)| Text::from(host)).sorted().collect_vec();
        if hosts.is_empty() {
            return;
        }
        let class = self.active[&id.number()].class;
        if let Some(bucket) = self.classes.bucket_avoiding(class, hosts, &self.rules, &mut self.planner) {
            self.retry_buckets.insert(id, bucket);
            self.reasons.forget_hosts();
        }
    }

    /// Whether a job that has just failed to start has any host left to try.
    pub fn can_start_elsewhere(&mut self, id: JobId) -> bool {
        self.jobs[&id].failed_starts().count() < MAX_FAILED_HOSTS
            && self.bucket_of(id).is_none_or(|bucket| !self.planner.is_hopeless(bucket))
    }
}
