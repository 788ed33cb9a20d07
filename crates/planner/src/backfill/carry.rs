//! Reservations outlast a reconfiguration and a change of hosts.
//!
//! What is carried over is each one's time and the names of its hosts. It is then proved again on just those hosts, by
//! the code that places every job, so one that the new rules forbid is dropped.

use std::cmp::Reverse;

use model::{HostName, HostSet, JobId, Roster};

use super::{Applicant, Backfill, Scene};
use crate::BucketId;

/// A reservation that has yet to be proved again.
#[derive(Clone)]
pub struct Carried {
    who: Applicant,
    start: u64,
    /// Empty if it holds only a pool or a limit.
    hosts: Vec<HostName>,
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
        let standing = old.promises.values().map(|promise| Carried {
            who: promise.who,
            start: promise.proof.window.start,
            hosts: promise.proof.hosts().map(|host| roster.names[host.index()].clone()).collect(),
        });
        let mut carried = Vec::new();
        for mut reservation in standing.chain(old.carried.iter().cloned()) {
            if let Some(bucket) = bucket_now(reservation.who.job, reservation.who.bucket) {
                reservation.who.bucket = bucket;
                carried.push(reservation);
            }
        }
        Backfill { carried, drains: old.drains.clone(), endless_jobs: old.endless_jobs, ..Backfill::new(depth) }
    }

    pub(super) fn forget_carried(&mut self, job: JobId) {
        self.carried.retain(|carried| carried.who.job != job);
    }

    pub(super) fn restore_carried(&mut self, scene: &mut Scene) {
        let mut carried = std::mem::take(&mut self.carried);
        carried.sort_by_key(|it| (Reverse(scene.catalogue.get(it.who.bucket).priority), it.start, it.who.job));
        for Carried { who, start, hosts } in carried {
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
