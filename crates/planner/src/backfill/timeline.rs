//! The ledger as it will be: a second world, moved back and forth over the ends of jobs and the starts of promised ones.
//!
//! A host is left *asleep* in the present until a blocked job could use it, so a job that waits for a few hosts does not
//! pay for the ends of all the farm's jobs.

use std::collections::BTreeMap;

use model::{HostIndex, HostSet, JobId};

use super::{Scene, UNKNOWN};
use crate::{
    BucketId,
    catalogue::Catalogue,
    world::{Share, Shares, World},
};

/// A time, whether a job starts then rather than ends, and the job. Ends come first.
type Moment = (u64, bool, JobId);

pub struct Timeline {
    /// All that happens up to and at `at` has happened in it, on the hosts that are awake.
    pub world: World,
    at: u64,
    events: BTreeMap<Moment, (BucketId, Shares)>,
    /// By host, while it sleeps: the ends of the jobs that bear on it alone.
    asleep: Vec<Option<Vec<(Moment, BucketId, Share)>>>,
    /// The slots that work which is not ours has, on the hosts that have any. It all ends at [`UNKNOWN`].
    foreign: Vec<(HostIndex, u32)>,
    /// The changes that have been made to the world, as a measure of work.
    pub steps: u64,
}

impl Timeline {
    pub fn new(scene: &Scene) -> Self {
        let world = World::new(scene.rules, &scene.world.reported, Some(scene.world));
        let asleep = vec![Some(Vec::new()); world.hosts.len()];
        let mut timeline = Timeline { world, at: 0, events: BTreeMap::new(), asleep, foreign: Vec::new(), steps: 0 };
        for (&job, running) in scene.running {
            timeline.note(job, (0, running.until), running.bucket, &running.shares, scene.catalogue);
        }
        timeline
    }

    /// Brings these hosts to its time, and keeps them with it from now on.
    pub fn wake(&mut self, hosts: &HostSet, catalogue: &Catalogue) {
        for (end, bucket, share) in hosts.iter().filter_map(|host| self.asleep[host.index()].take()).flatten() {
            (end.0 <= self.at).then(|| self.world.post_job(catalogue.get(bucket), &[share], -1));
            self.events.insert(end, (bucket, Shares::from_buf([share])));
        }
    }

    /// The list that a job would be in, if it is on one sleeping host.
    fn sleepers(&mut self, shares: &[Share]) -> Option<&mut Vec<(Moment, BucketId, Share)>> {
        let [Share { host: Some(host), .. }] = shares else { return None };
        self.asleep[host.index()].as_mut()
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
        let is_there = self.note(job, (start, end), bucket, shares, catalogue);
        is_there.then(|| self.world.post_job(catalogue.get(bucket), shares, 1));
    }

    pub fn remove(&mut self, job: JobId, span: (u64, u64), shares: &Shares, catalogue: &Catalogue) {
        if let Some(bucket) = self.forget(job, span, shares) {
            self.world.post_job(catalogue.get(bucket), shares, -1);
        }
    }

    /// Adds just the events, for a timeline that will be restarted before its world is used again. Says whether the
    /// world should hold the job.
    pub fn note(
        &mut self,
        job: JobId,
        (start, end): (u64, u64),
        bucket: BucketId,
        shares: &Shares,
        catalogue: &Catalogue,
    ) -> bool {
        if let Some(sleepers) = self.sleepers(shares).filter(|_| start == 0 && !catalogue.get(bucket).draws_in_common) {
            sleepers.push(((end, false, job), bucket, shares[0]));
            return true;
        }
        self.events.insert((end, false, job), (bucket, shares.clone()));
        self.events.extend((start > 0).then(|| ((start, true, job), (bucket, shares.clone()))));
        (start..end).contains(&self.at)
    }

    /// Removes just the events. Gives the job's bucket if the world holds the job.
    pub fn forget(&mut self, job: JobId, (start, end): (u64, u64), shares: &Shares) -> Option<BucketId> {
        let is_its_end = |sleeper: &mut (Moment, BucketId, Share)| sleeper.0 == (end, false, job);
        if let Some((_, bucket, _)) = self.sleepers(shares).and_then(|all| all.extract_if(.., is_its_end).next()) {
            return Some(bucket);
        }
        self.events.remove(&(start, true, job));
        let (bucket, _) = self.events.remove(&(end, false, job))?;
        (start..end).contains(&self.at).then_some(bucket)
    }
}
