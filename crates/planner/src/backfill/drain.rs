//! Drains: reservations that wait for jobs with no run limit.
//!
//! Nobody knows when such jobs end, so a drain is judged by its progress, which is the end of one of them.
//!
//! - A drain that stalls moves to other hosts, if there are enough whose jobs have all started since the stall began.
//! - One that stalls for long, with something idle, gives up. The jobs that it waits for are then *overdue*: no
//!   reservation counts on their end until one of them does end.
//!
//! Both times grow with the blocked job's wait, so that in the end a drain outlasts jobs of any ordinary length.

use ahash::AHashMap;
use itertools::Itertools;
use model::{HostSet, JobId};

use super::{Applicant, Backfill, Scene, promises::Promise};
use crate::{
    Running,
    amount::Amount,
    catalogue::Catalogue,
    ceilings::{NEVER, UNKNOWN},
    world::World,
};

/// The shortest stall after which a drain looks for other hosts.
const FIRST_MOVE_SECONDS: u64 = 2;
/// A drain gives up after at most so many times `LOADSTONE_DRAIN_TIMEOUT`.
const MAX_TIMEOUT_FACTOR: u64 = 24;

#[derive(Clone)]
struct Drain {
    /// When the blocked job was submitted.
    submitted: u64,
    last_progress: u64,
    /// The expected end of the first job with no limit to start after that. Every older one has a lower.
    first_new_end: u64,
    /// The time before which it does not look for other hosts.
    next_move: u64,
    /// Since it last moved, it keeps off the hosts that have a job with no limit and a lower expected end than this.
    avoids_ends_below: u64,
}

impl Drain {
    fn note_progress(&mut self, now: u64, first_new_end: u64) {
        self.last_progress = now;
        self.first_new_end = first_new_end;
        self.next_move = now + FIRST_MOVE_SECONDS.max(self.waited() / 2);
    }

    /// How long the job had waited when the stall began.
    fn waited(&self) -> u64 {
        self.last_progress.saturating_sub(self.submitted)
    }

    fn deadline(&self, timeout: u64) -> u64 {
        self.last_progress + self.waited().clamp(timeout, MAX_TIMEOUT_FACTOR * timeout)
    }
}

/// What is known of drains beyond their reservations. It outlasts a reservation that has to be made again.
#[derive(Clone, Default)]
pub struct Drains {
    /// `LOADSTONE_DRAIN_TIMEOUT`
    timeout: u64,
    by_job: AHashMap<JobId, Drain>,
    /// The blocked jobs whose drains have made progress since the last cycle.
    progressed: Vec<JobId>,
    /// The overdue jobs, grouped by the drain that gave up on them.
    overdue: Vec<Vec<JobId>>,
    /// Those of them that are expected to end again from the next cycle on.
    revived: Vec<JobId>,
}

impl Drains {
    pub fn set_timeout(&mut self, seconds: u32) {
        self.timeout = seconds.max(1).into();
    }

    /// The first time at which some drain gives up, unless it makes progress.
    pub fn next_deadline(&self) -> Option<u64> {
        self.by_job.values().map(|drain| drain.deadline(self.timeout)).min()
    }
}

impl Backfill {
    /// Starts or ends the record of a job's drain, to suit the reservation that it is given.
    pub(super) fn note_reservation(&mut self, who: Applicant, start: u64, now: u64) {
        if start <= UNKNOWN {
            self.drains.by_job.remove(&who.job);
        } else if !self.drains.by_job.contains_key(&who.job) {
            let submitted = now.saturating_sub(who.waited);
            let mut drain = Drain { submitted, last_progress: 0, first_new_end: 0, next_move: 0, avoids_ends_below: 0 };
            drain.note_progress(now, self.end_of(None, now));
            self.drains.by_job.insert(who.job, drain);
        }
    }

    pub(super) fn note_progress(&mut self, job: JobId, now: u64) {
        let first_new_end = self.end_of(None, now);
        if let Some(drain) = self.drains.by_job.get_mut(&job) {
            drain.note_progress(now, first_new_end);
        }
    }

    /// Notes what the end of a running job means for drains.
    pub(super) fn note_end(&mut self, job: JobId, running: &Running, present: &World, catalogue: &Catalogue) {
        if running.until >= NEVER {
            let groups = self.drains.overdue.extract_if(.., |group| group.contains(&job));
            self.drains.revived.extend(groups.flatten());
        } else if running.until > UNKNOWN {
            let waiting = self.promises.values().filter(|promise| self.waits_for(promise, running, present, catalogue));
            let jobs = waiting.map(|promise| promise.who.job).collect_vec();
            self.drains.progressed.extend(jobs);
        }
    }

    pub(super) fn forget_finished_drains(&mut self) {
        self.drains.by_job.retain(|job, _| self.promises.contains_key(job));
    }

    /// Whether a reservation counts on the end of this job, which has no run limit.
    fn waits_for(&self, promise: &Promise, running: &Running, present: &World, catalogue: &Catalogue) -> bool {
        if !(UNKNOWN + 1..=promise.proof.window.start).contains(&running.until) {
            return false;
        }
        if promise.proof.holds_hosts() {
            let mut marks = running.shares.iter().filter_map(|share| share.host).flat_map(|it| &self.marks[it.index()]);
            return marks.any(|mark| mark.job == promise.who.job);
        }
        let costs = present.common_costs(catalogue.get(running.bucket), &running.shares);
        costs.iter().any(|cost| promise.concern.is_about(cost.account))
    }

    fn holds_something_idle(promise: &Promise, present: &World, catalogue: &Catalogue) -> bool {
        if promise.proof.holds_hosts() {
            return promise.proof.hosts().any(|host| present.hosts[host.index()].free() > 0);
        }
        let costs = present.common_costs(catalogue.get(promise.who.bucket), &promise.proof.shares);
        costs.iter().any(|cost| promise.concern.is_about(cost.account) && cost.left > Amount::ZERO)
    }

    /// Brings the drains up to `now`. This is the one place where a running job's expected end changes.
    pub fn review_drains(
        &mut self,
        running: &mut AHashMap<JobId, Running>,
        present: &World,
        catalogue: &Catalogue,
        now: u64,
    ) {
        for job in std::mem::take(&mut self.drains.progressed) {
            self.note_progress(job, now);
        }
        let revived = std::mem::take(&mut self.drains.revived);
        if !revived.is_empty() {
            self.move_ends(&revived, running, catalogue, |end| end - NEVER + UNKNOWN);
            self.depths.unshelve_all();
        }

        let timeout = self.drains.timeout;
        let stalled = self.drains.by_job.iter().filter(|(_, drain)| drain.deadline(timeout) <= now);
        for job in stalled.map(|(&job, _)| job).sorted() {
            let Some(promise) = self.promises.get(&job) else { continue };
            if !Backfill::holds_something_idle(promise, present, catalogue) {
                self.note_progress(job, now);
                continue;
            }
            let awaited = running.iter().filter(|(_, running)| self.waits_for(promise, running, present, catalogue));
            let awaited = awaited.map(|(&job, _)| job).collect_vec();
            self.move_ends(&awaited, running, catalogue, |end| end - UNKNOWN + NEVER);
            if !awaited.is_empty() {
                self.drains.overdue.push(awaited);
            }
        }
    }

    /// Changes the expected ends of jobs with no limit. Any drain may have counted on them, so all are made afresh.
    fn move_ends(
        &mut self,
        jobs: &[JobId],
        running: &mut AHashMap<JobId, Running>,
        catalogue: &Catalogue,
        new_end: impl Fn(u64) -> u64,
    ) {
        self.unbind_all(catalogue);
        let drains = self.promises.iter().filter(|(_, promise)| promise.proof.window.start > UNKNOWN);
        for job in drains.map(|(&job, _)| job).collect_vec() {
            self.drop_promise(job);
        }
        for &job in jobs {
            let Some(running) = running.get_mut(&job) else { continue };
            if let Some(timeline) = &mut self.timeline {
                timeline.remove(running.stay(job), catalogue);
            }
            running.until = new_end(running.until);
            if let Some(timeline) = &mut self.timeline {
                timeline.add(running.stay(job), catalogue);
            }
        }
    }

    /// Takes from `hosts` those that a job's drain has moved away from.
    pub(super) fn leave_out_stalled_hosts(&self, job: JobId, hosts: &mut HostSet) {
        let Some((drain, timeline)) = self.drains.by_job.get(&job).zip(self.timeline.as_ref()) else { return };
        let old_ends = UNKNOWN + 1..drain.avoids_ends_below;
        if old_ends.is_empty() {
            return;
        }
        for host in hosts.clone().iter() {
            if timeline.events_on(host).iter().any(|event| event.slots_freed() > 0 && old_ends.contains(&event.time)) {
                hosts.set(host, false);
            }
        }
    }

    pub(super) fn is_due_to_move(&self, promise: &Promise, now: u64) -> bool {
        let is_due = |drain: &Drain| drain.next_move <= now && drain.first_new_end < self.end_of(None, now);
        promise.proof.holds_hosts() && self.drains.by_job.get(&promise.who.job).is_some_and(is_due)
    }

    /// Moves a stalled drain to hosts whose jobs have all started since the stall began, if there are enough.
    pub(super) fn move_drain(&mut self, who: Applicant, scene: &mut Scene) {
        let Some(drain) = self.drains.by_job.get_mut(&who.job) else { return };
        let avoided_before = std::mem::replace(&mut drain.avoids_ends_below, drain.first_new_end);
        drain.next_move = scene.now + 1 + scene.now.saturating_sub(drain.last_progress) / 4;
        if !self.replace_reservation(who, NEVER, scene)
            && let Some(drain) = self.drains.by_job.get_mut(&who.job)
        {
            drain.avoids_ends_below = avoided_before;
        }
    }
}
