//! What the job table shows: counts, buckets, and why jobs wait.

use std::sync::Arc;

use ahash::AHashMap;
use board::Counts;
use itertools::Itertools;
use jobs::{Job, State, Suspension, protocol::Live};
use model::{JobId, Text, reason::Reason};
use planner::{BucketId, Explainer};

use super::{JobTable, classes::ClassId};

#[derive(Default)]
pub struct JobCounts {
    pub jobs: Counts,
    pub users: usize,
    pub slots_by_queue: AHashMap<Text, Counts>,
    pub suspended_on: AHashMap<Text, u64>,
}

/// The pending reasons that have been worked out since the last cycle.
#[derive(Default)]
pub struct ReasonCache {
    /// By bucket, and by whether a job is behind another.
    lines: AHashMap<(BucketId, bool), Arc<[String]>>,
    explainer: Option<Explainer>,
}

impl ReasonCache {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.forget_hosts();
    }

    /// The explainer knows only the resources and lists of the buckets that there were when it was made.
    pub fn forget_hosts(&mut self) {
        self.explainer = None;
    }
}

fn one_line(reason: impl ToString) -> Arc<[String]> {
    Arc::from([reason.to_string()])
}

fn hold_reason(cause: Suspension) -> String {
    let reason = match cause {
        Suspension::Owner => Reason::Held,
        Suspension::Administrator => Reason::HeldByAdministrator,
        Suspension::StoreRestored => Reason::HeldAfterRestore,
    };
    reason.to_string()
}

impl JobTable {
    fn slots_asked(&self, class: ClassId) -> u64 {
        self.classes[class].admission.as_ref().map_or(1, |admission| admission.effective.slots.into())
    }

    pub fn counts(&self) -> JobCounts {
        let mut counts = JobCounts::default();
        counts.jobs.pending = self.unfinished - self.dispatched;
        counts.users = self.classes.in_use().map(|class| &self.classes.request(class).user).unique().count();
        for class in self.classes.in_use() {
            let slots = self.classes[class].unfinished * self.slots_asked(class);
            counts.slots_by_queue.entry(self.classes.queue(class)).or_default().pending += slots;
        }
        for id in self.on_host.values().flatten() {
            let job = &self.jobs[id];
            let Some(dispatch) = job.dispatch() else { continue };
            let class = self.active[&id.number()].class;
            let slots = u64::from(dispatch.allocation.slots());
            let of_queue = counts.slots_by_queue.entry(self.classes.queue(class)).or_default();
            of_queue.pending -= self.slots_asked(class);
            if job.state() == State::Suspended {
                of_queue.suspended += slots;
                counts.jobs.suspended += 1;
                for host in &dispatch.allocation.hosts {
                    *counts.suspended_on.entry(host.host.clone()).or_default() += u64::from(host.tasks);
                }
            } else {
                of_queue.running += slots;
                counts.jobs.running += 1;
            }
        }
        counts
    }

    /// The buckets that have unfinished jobs, those with most waiting first.
    pub fn buckets(&self) -> Vec<board::Bucket> {
        let admitted =
            self.classes.in_use().filter_map(|class| Some((class, self.classes[class].admission.as_ref().ok()?)));
        let buckets = admitted.unique_by(|(_, admission)| admission.bucket).map(|(class, admission)| board::Bucket {
            user: self.classes.request(class).user.clone(),
            queue: admission.effective.queue.clone(),
            slots: admission.effective.slots,
            waiting: self.planner.waiting_in(admission.bucket),
            hosts: self.planner.matching_hosts(admission.bucket),
            requirement: admission.effective.requirement.clone(),
        });
        buckets.sorted_by_key(|bucket| std::cmp::Reverse(bucket.waiting)).collect()
    }

    pub fn live_details(&mut self, id: JobId) -> Live {
        let reasons = match self.state_of(id) {
            Some(State::Held) => {
                let causes = self.jobs.get(&id).map_or(&[Suspension::Owner][..], Job::suspensions);
                causes.iter().copied().map(hold_reason).collect()
            }
            Some(State::Pending) => self.pending_reasons(id),
            _ => Arc::default(),
        };
        Live { reasons, usage: self.usage.get(&id).copied(), promised: self.planner.promise_to(id) }
    }

    fn pending_reasons(&mut self, id: JobId) -> Arc<[String]> {
        let active = &self.active[&id.number()];
        if let Some(dependency) = &active.dependency {
            return one_line(if dependency.is_possible() { Reason::Dependency } else { Reason::DependencyFailed });
        }
        if let Err(refusal) = &self.classes[active.class].admission {
            let cause = refusal.lines().next().unwrap_or_default();
            return one_line(format!("The configuration no longer admits it: {cause}"));
        }
        let Some(bucket) = self.bucket_of(id).filter(|_| self.is_eligible(id)) else {
            return one_line(Reason::ArrayLimit);
        };
        let lines = self.reasons_of_bucket(bucket, self.planner.is_behind_another(id, bucket));
        match self.jobs.get(&id).and_then(|job| job.failed_starts().last()) {
            Some((host, cause)) => {
                let failure = format!("It could not start on <{host}>: {cause}");
                lines.iter().cloned().chain([failure]).collect()
            }
            None => lines,
        }
    }

    fn reasons_of_bucket(&mut self, bucket: BucketId, is_behind_another: bool) -> Arc<[String]> {
        let ReasonCache { lines, explainer } = &mut self.reasons;
        let explain = || {
            let explainer = explainer.get_or_insert_with(|| self.planner.explainer(cli::now()));
            let pending = explainer.pending(&self.planner, bucket, is_behind_another);
            let verdict = pending.can_never_run.then(|| "There are no suitable hosts for the job".into());
            verdict.into_iter().chain(cli::reason_lines(&pending)).collect()
        };
        lines.entry((bucket, is_behind_another)).or_insert_with(explain).clone()
    }
}
