//! Reservations outlast a reconfiguration, a change of hosts, and the restart of an agent.
//!
//! What is carried over is each one's time and the names of its hosts. It is then proved again on just those hosts, by
//! the code that places every job, so one that the new rules forbid is dropped.

use std::cmp::Reverse;

use model::{HostIndex, HostName, HostSet, JobId, Roster};

use super::{Applicant, Backfill, Scene, promises::Promise};
use crate::BucketId;

/// A reservation that has yet to be proved again.
#[derive(Clone)]
pub struct Carried {
    who: Applicant,
    start: u64,
    /// Empty if it holds only a pool or a limit.
    hosts: Vec<HostName>,
    /// Whether it was lost while one of its hosts was unreachable. It then goes before those that took its place.
    was_interrupted: bool,
}

impl Carried {
    fn of(promise: &Promise, roster: &Roster) -> Self {
        Carried {
            who: promise.who,
            start: promise.proof.window.start,
            hosts: promise.proof.hosts().map(|host| roster.names[host.index()].clone()).collect(),
            was_interrupted: false,
        }
    }
}

impl Backfill {
    /// A new state with the reservations of `old`, whose hosts are those of `roster`. `bucket_now` gives the bucket in
    /// which a job waits now, if it still waits.
    pub fn carrying(
        depth: u32,
        old: &Backfill,
        roster: &Roster,
        bucket_now: impl Fn(JobId, BucketId) -> Option<BucketId>,
    ) -> Self {
        let in_bucket_now = |mut reservation: Carried| {
            reservation.who.bucket = bucket_now(reservation.who.job, reservation.who.bucket)?;
            Some(reservation)
        };
        let standing = old.promises.values().map(|promise| Carried::of(promise, roster));
        Backfill {
            carried: standing.chain(old.carried.iter().cloned()).filter_map(in_bucket_now).collect(),
            interrupted: old.interrupted.iter().cloned().filter_map(in_bucket_now).collect(),
            drains: old.drains.clone(),
            endless_jobs: old.endless_jobs,
            ..Backfill::new(depth)
        }
    }

    /// Remembers the reservations on hosts that have become unreachable, and takes up those whose hosts are all back.
    pub fn follow_reachability(
        &mut self,
        roster: &Roster,
        is_unreachable: impl Fn(HostIndex) -> bool,
        is_waiting: impl Fn(JobId, BucketId) -> bool,
    ) {
        self.interrupted.retain(|reservation| is_waiting(reservation.who.job, reservation.who.bucket));
        for promise in self.promises.values().filter(|promise| promise.proof.hosts().any(&is_unreachable)) {
            if self.interrupted.iter().all(|reservation| reservation.who.job != promise.who.job) {
                self.interrupted.push(Carried { was_interrupted: true, ..Carried::of(promise, roster) });
            }
        }
        let is_back = |host: &HostName| roster.find(host.as_str()).is_none_or(|host| !is_unreachable(host));
        let resumed: Vec<_> = self.interrupted.extract_if(.., |it| it.hosts.iter().all(is_back)).collect();
        if !resumed.is_empty() {
            let is_other = |job| resumed.iter().all(|reservation| reservation.who.job != job);
            *self = Backfill::carrying(self.depth(), self, roster, |job, bucket| is_other(job).then_some(bucket));
            self.carried.extend(resumed);
        }
    }

    pub(super) fn forget_carried(&mut self, job: JobId) {
        self.carried.retain(|carried| carried.who.job != job);
    }

    pub(super) fn restore_carried(&mut self, scene: &mut Scene) {
        let mut carried = std::mem::take(&mut self.carried);
        let priority = |it: &Carried| scene.catalogue.get(it.who.bucket).priority;
        carried.sort_by_key(|it| (Reverse(priority(it)), !it.was_interrupted, it.start, it.who.job));
        for Carried { who, start, hosts, .. } in carried {
            let mut held =
                if hosts.is_empty() { scene.world.all_hosts() } else { HostSet::empty(scene.world.hosts.len()) };
            for host in hosts.iter().filter_map(|name| scene.world.view.roster.find(name.as_str())) {
                held.insert(host);
            }
            if start >= scene.now {
                self.promise_at(who, start, &held, scene);
            }
        }
    }
}
