//! Backfill: a blocked job is promised a start, and others go ahead only where they break no promise.
//!
//! A promise is a time, and a placement that proves that the job fits then. It is kept from cycle to cycle and only ever
//! moves earlier, unless a job overruns, a host fails or a higher queue needs the room. Its placement floats: a job that
//! wants those hosts gets them if another proof can be found. Proofs are placed and checked by the code that places
//! every job, on a [`Timeline`], so a promise covers all that the ledger does.

mod budget;
mod carry;
mod depth;
mod drain;
mod earliest;
mod promises;
mod sweep;
mod timeline;

use ahash::AHashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use model::{HostIndex, JobId};
use smallvec::SmallVec;

use self::{
    budget::Budget,
    carry::Carried,
    depth::Depths,
    drain::Drains,
    promises::{Promise, Proof},
    timeline::{Stay, Timeline},
};
use crate::{
    BucketId, Rules, Running,
    candidates::Candidates,
    catalogue::Catalogue,
    ceilings::{Ceilings, Marks, SHORT_RUN_LIMIT, UNKNOWN, Window},
    place::{Miss, place, place_again},
    prospects::Prospects,
    share::Shares,
    sieve::Sieve,
    world::World,
};

/// The placements on promised hosts that are tried for one job.
const MOST_TRIES: usize = 4;

/// The planner, as backfill needs it.
pub struct Scene<'a> {
    pub world: &'a mut World,
    pub prospects: &'a mut Prospects,
    pub catalogue: &'a Catalogue,
    pub rules: &'a Rules,
    pub running: &'a AHashMap<JobId, Running>,
    pub now: u64,
}

/// A waiting job.
#[derive(Clone, Copy)]
pub struct Applicant {
    pub job: JobId,
    pub bucket: BucketId,
    pub waited: u64,
}

impl Running {
    fn stay(&self, job: JobId) -> Stay<'_> {
        Stay { job, bucket: self.bucket, window: Window::new(0, self.until), shares: &self.shares }
    }
}

pub enum Outcome {
    /// Its shares are posted, and it is expected to have ended by this time.
    Starts(Shares, u64),
    Promised,
    Waits(Miss),
}

#[derive(Default)]
pub struct Backfill {
    depths: Depths,
    /// Made when the first job is blocked.
    timeline: Option<Box<Timeline>>,
    promises: IndexMap<JobId, Promise, ahash::RandomState>,
    /// The lowest priority whose promises bind so far in this cycle.
    bound: Option<i32>,
    /// By bucket, how many of its jobs have one.
    promised_buckets: Vec<u32>,
    /// By host.
    marks: Vec<Marks>,
    /// For the terms that change with load.
    sieve: Sieve,
    budget: Budget,
    next_audit: u64,
    /// Among the promises, when the cycle began.
    lowest_priority: i32,
    endless_jobs: u64,
    pub drains: Drains,
    /// The reservations of an earlier planner or roster, until the next cycle proves them again.
    carried: Vec<Carried>,
    /// The reservations that were lost when a host became unreachable, until it is back.
    interrupted: Vec<Carried>,
    /// Whether promises have been dropped whose jobs may not get a turn in this cycle.
    pub has_broken: bool,
}

impl Backfill {
    pub fn new(depth: u32) -> Self {
        Backfill { depths: Depths::new(depth), ..Backfill::default() }
    }

    /// Drops every promise, and all that is known of the hosts.
    pub fn reset(&mut self) {
        let drains = std::mem::take(&mut self.drains);
        *self = Backfill { endless_jobs: self.endless_jobs, drains, ..Backfill::new(self.depth()) };
    }

    pub fn depth(&self) -> u32 {
        self.depths.most
    }

    pub fn forget_load(&mut self) {
        self.sieve = Sieve::default();
    }

    /// Hosts have become open to other users, so what could never run perhaps can.
    pub fn forget_verdicts(&mut self) {
        self.depths.unshelve_all();
        self.next_audit = 0;
    }

    /// When a job that starts at `start` will have ended.
    pub fn end_of(&self, run_limit: Option<u32>, start: u64) -> u64 {
        run_limit.map_or(UNKNOWN + 1 + self.endless_jobs, |limit| start + u64::from(limit.max(1)))
    }

    /// Notes a job that has started. Its shares are posted in the present.
    pub fn admit(&mut self, job: JobId, running: &Running, catalogue: &Catalogue) {
        self.endless_jobs += u64::from(running.until > UNKNOWN);
        self.timeline.iter_mut().for_each(|timeline| timeline.add(running.stay(job), catalogue));
    }

    pub fn release(&mut self, job: JobId, running: &Running, present: &World, catalogue: &Catalogue) {
        self.note_end(job, running, present, catalogue);
        let stay = running.stay(job);
        self.timeline.iter_mut().for_each(|timeline| timeline.remove(stay, catalogue));
        self.charge(catalogue.get(running.bucket), &running.shares, stay.window, -1, present);
        self.promises.values_mut().for_each(|promise| promise.may_improve = true);
    }

    /// Says whether the job had a promise.
    pub fn withdraw(&mut self, job: JobId, catalogue: &Catalogue) -> bool {
        self.forget_carried(job);
        let had_one = self.promises.contains_key(&job);
        if had_one {
            self.unbind_all(catalogue);
            self.drop_promise(job);
            self.promises.values_mut().for_each(|promise| promise.may_improve = true);
        }
        had_one
    }

    /// Whether a cycle that tries only new jobs, the highest of this priority, can rely on the promises as they stand.
    pub fn is_settled(&self, priority: i32, now: u64, present: &World) -> bool {
        let stands =
            |promise: &Promise| promise.priority >= priority && promise.proof.window.start > now && promise.binds;
        self.promises.values().all(stands)
            && self.knows_all_of(present)
            && self.drains.next_deadline().is_none_or(|deadline| deadline > now)
    }

    /// Whether the timeline can place every bucket that there is.
    fn knows_all_of(&self, present: &World) -> bool {
        self.timeline.as_ref().is_none_or(|timeline| !timeline.is_current || timeline.world.has_the_stocks_of(present))
    }

    pub fn begin_cycle(&mut self, hosts: usize) {
        self.budget = Budget::of_a_cycle(hosts);
        self.lowest_priority = self.promises.values().map(|promise| promise.priority).min().unwrap_or(i32::MIN);
    }

    /// Whether a bucket with no host to try now has any business in the cycle.
    #[inline]
    pub fn may_concern(&self, bucket: BucketId, priority: i32) -> bool {
        self.has_promises_in(bucket)
            || (!self.depths.is_shelved(bucket) && (!self.depths.is_full() || priority > self.lowest_priority))
    }

    #[inline]
    fn has_promises_in(&self, bucket: BucketId) -> bool {
        self.promised_buckets.get(bucket.0 as usize).is_some_and(|&count| count > 0)
    }

    /// Starts a job if that breaks no promise, and otherwise gives it one if it is due one.
    #[inline]
    pub fn take_turn(
        &mut self,
        who: Applicant,
        candidates: &mut [Candidates],
        may_promise: bool,
        scene: &mut Scene,
    ) -> Outcome {
        let bucket = scene.catalogue.get(who.bucket);
        let passes_drains = bucket.run_limit.is_some_and(|limit| limit <= SHORT_RUN_LIMIT);
        let window = Window { start: 0, end: self.end_of(bucket.run_limit, scene.now), passes_drains };
        self.bind_down_to(bucket.priority, scene);
        let miss = match self.fit(who, candidates, window, scene) {
            Ok((shares, window)) => return self.start(who, shares, window, scene),
            Err(miss) if self.depths.is_full() && !self.has_promises_in(who.bucket) => return Outcome::Waits(miss),
            Err(miss) => miss,
        };
        self.update_reservation(who, may_promise, scene);
        match self.promises.get(&who.job) {
            Some(Promise { proof: Proof { window: promised, shares, .. }, .. })
                if promised.start <= scene.now.max(1) && place_again(scene.world, bucket, shares) =>
            {
                let window =
                    Window { end: if promised.end == u64::MAX { self.end_of(None, 0) } else { window.end }, ..window };
                self.start(who, shares.clone(), window, scene)
            }
            Some(_) => Outcome::Promised,
            None => Outcome::Waits(miss),
        }
    }

    #[inline]
    fn start(&mut self, who: Applicant, shares: Shares, window: Window, scene: &Scene) -> Outcome {
        if !self.promises.is_empty() {
            self.revoke(who.job, scene);
            self.charge(scene.catalogue.get(who.bucket), &shares, window, 1, scene.world);
        }
        Outcome::Starts(shares, window.end)
    }

    /// Places a job for a window: in the present, where its shares stay posted, or else at the timeline's time. Hosts
    /// that are promised meanwhile are tried last.
    #[inline]
    fn fit(
        &mut self,
        who: Applicant,
        candidates: &mut [Candidates],
        window: Window,
        scene: &mut Scene,
    ) -> Result<(Shares, Window), Miss> {
        let (bucket, is_now) = (scene.catalogue.get(who.bucket), window.start == 0);
        let mut firm = SmallVec::<[JobId; 4]>::new();
        for avoids in [true].into_iter().chain([false; MOST_TRIES]) {
            let is_last_try = is_now && self.budget.moving <= 0;
            let ceilings = Ceilings {
                marks: &self.marks,
                job: who.job,
                window,
                avoids,
                is_last_try,
                firm: &firm,
                ..Ceilings::none()
            };
            let world = if is_now {
                &mut *scene.world
            } else {
                &mut self.timeline.as_mut().expect("promises are made on it").world
            };
            let shares = match place(world, bucket, candidates, who.waited, &ceilings) {
                Ok(shares) if is_now && self.promises.is_empty() => return Ok((shares, window)),
                Ok(shares) => shares,
                Err(_) if ceilings.has_avoided.get() && !is_last_try => continue,
                Err(miss) => return Err(miss),
            };
            (!is_now).then(|| world.post_shares(bucket, &shares, -1));
            // A job that is let onto a draining host counts as staying, or a stream of such jobs could fill it.
            let meets_a_drain =
                !avoids && self.crossed(who.job, &shares, window).iter().any(|(start, _)| *start >= UNKNOWN);
            let endless = if is_now { self.end_of(None, 0) } else { u64::MAX };
            let window = Window { end: if meets_a_drain { endless } else { window.end }, ..window };
            let leaves_enough = self.leaves_enough_in_common(who, &shares, window, scene);
            let broken = (leaves_enough && !avoids).then(|| self.broken_by(who, &shares, window, scene)).flatten();
            if leaves_enough && broken.is_none() {
                return Ok((shares, window));
            }
            is_now.then(|| scene.world.post_shares(bucket, &shares, -1));
            match broken.filter(|_| is_now && self.budget.moving > 0) {
                Some(job) => firm.push(job),
                None => break,
            }
        }
        Err(Miss::NoRoom)
    }

    /// A job's promised start. It is [`UNKNOWN`] or later if that hangs on jobs with no limit.
    pub fn start_of(&self, job: JobId) -> Option<u64> {
        self.promises.get(&job).map(|promise| promise.proof.window.start)
    }

    /// Each promise's job and bucket, and its tasks by host, soonest first.
    pub fn placements(&self) -> impl Iterator<Item = (JobId, BucketId, impl Iterator<Item = (HostIndex, u32)>)> {
        let promises = self.promises.iter().sorted_by_key(|(_, promise)| promise.proof.window.start);
        promises.map(|(&job, promise)| {
            (job, promise.who.bucket, promise.proof.shares.iter().filter_map(|share| Some((share.host?, share.tasks))))
        })
    }

    /// The first time after `now` at which a job is promised a start, or a drain gives up.
    pub fn next_due(&self, now: u64) -> Option<u64> {
        self.promises
            .values()
            .map(|promise| promise.proof.window.start)
            .chain(self.drains.next_deadline())
            .filter(|start| (now + 1..UNKNOWN).contains(start))
            .min()
    }

    pub fn has_promises(&self) -> bool {
        !self.promises.is_empty()
    }
}
