//! The ledger as it will be: a second world, moved back and forth over the ends of jobs and the starts of promised ones.

use std::collections::BTreeMap;

use model::{HostIndex, JobId};

use super::{Scene, UNKNOWN};
use crate::{
    BucketId,
    catalogue::Catalogue,
    world::{Shares, World},
};

/// A time, whether a job starts then rather than ends, and the job. Ends come first.
type Moment = (u64, bool, JobId);

pub struct Timeline {
    /// All that happens up to and at `at` has happened in it.
    pub world: World,
    at: u64,
    events: BTreeMap<Moment, (BucketId, Shares)>,
    /// The slots that work which is not ours has, on the hosts that have any. It all ends at [`UNKNOWN`].
    foreign: Vec<(HostIndex, u32)>,
    /// The changes that have been made to the world, as a measure of work.
    pub steps: u64,
}

impl Timeline {
    pub fn new(scene: &Scene) -> Self {
        let ends = scene
            .running
            .iter()
            .map(|(&job, running)| ((running.until, false, job), (running.bucket, running.shares.clone())));
        let world = World::new(scene.rules, &scene.world.reported, Some(scene.world));
        Timeline { world, at: 0, events: ends.collect(), foreign: Vec::new(), steps: 0 }
    }

    /// Goes back to before any event, and takes the ledger of the present.
    pub fn restart(&mut self, present: &World) {
        self.world.copy_ledger(present);
        let foreign = present.view.hosts().zip(&present.hosts).filter(|(_, state)| state.foreign > 0 && state.is_open);
        (self.at, self.foreign) = (0, foreign.map(|(host, state)| (host, state.foreign)).collect());
    }

    /// The first time after `time` at which anything happens.
    pub fn next_after(&self, time: u64) -> Option<u64> {
        let next = self.events.range((time.checked_add(1)?, false, JobId(0))..).next().map(|((time, ..), _)| *time);
        next.into_iter()
            .chain((time < UNKNOWN && !self.foreign.is_empty()).then_some(UNKNOWN))
            .min()
            .filter(|&next| next < u64::MAX)
    }

    /// Each change in a host's free slots from the present on: the time, the host, and the slots that it gains.
    pub fn changes(&self) -> impl Iterator<Item = (u64, HostIndex, i64)> {
        self.events.iter().flat_map(|(&(time, is_start, _), (_, shares))| {
            shares.iter().filter_map(move |share| {
                Some((time, share.host?, if is_start { -1 } else { 1 } * i64::from(share.tasks)))
            })
        })
    }

    pub fn has_foreign_work(&self) -> bool {
        !self.foreign.is_empty()
    }

    /// Moves the world to `time`, and tells of each host that changes on the way.
    pub fn travel(&mut self, time: u64, catalogue: &Catalogue, mut touch: impl FnMut(HostIndex)) {
        let ([from, to], is_forward) = ([self.at.min(time), self.at.max(time)], time > self.at);
        if from == to {
            return;
        }
        for (&(_, is_start, _), (bucket, shares)) in
            self.events.range((from + 1, false, JobId(0))..=(to, true, JobId(u64::MAX)))
        {
            self.world.post_job(catalogue.get(*bucket), shares, if is_start == is_forward { 1 } else { -1 });
            shares.iter().filter_map(|share| share.host).for_each(&mut touch);
            self.steps += shares.len() as u64;
        }
        for &(host, slots) in self.foreign.iter().filter(|_| from < UNKNOWN && UNKNOWN <= to) {
            self.world.set_foreign(host, if is_forward { 0 } else { slots });
            touch(host);
        }
        self.at = time;
    }

    /// Adds a job that is there from `start` until `end`. With a `start` of 0 it runs already.
    pub fn add(
        &mut self,
        job: JobId,
        (start, end): (u64, u64),
        bucket: BucketId,
        shares: &Shares,
        catalogue: &Catalogue,
    ) {
        self.note(job, (start, end), bucket, shares);
        (start..end).contains(&self.at).then(|| self.world.post_job(catalogue.get(bucket), shares, 1));
    }

    pub fn remove(&mut self, job: JobId, (start, end): (u64, u64), catalogue: &Catalogue) {
        let removed = self.forget(job, (start, end)).filter(|_| (start..end).contains(&self.at));
        removed.into_iter().for_each(|(bucket, shares)| self.world.post_job(catalogue.get(bucket), &shares, -1));
    }

    /// Adds just the events, for a timeline that will be restarted before its world is used again.
    pub fn note(&mut self, job: JobId, (start, end): (u64, u64), bucket: BucketId, shares: &Shares) {
        self.events.insert((end, false, job), (bucket, shares.clone()));
        self.events.extend((start > 0).then(|| ((start, true, job), (bucket, shares.clone()))));
    }

    /// Removes just the events.
    pub fn forget(&mut self, job: JobId, (start, end): (u64, u64)) -> Option<(BucketId, Shares)> {
        self.events.remove(&(start, true, job));
        self.events.remove(&(end, false, job))
    }
}
