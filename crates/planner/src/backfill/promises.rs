//! Keeping promises: entering them on the timeline, checking them, and moving them aside.

use itertools::Itertools;
use model::{HostIndex, JobId};
use smallvec::SmallVec;

use super::{
    Applicant, Backfill, Scene,
    depth::Concern,
    timeline::{Stay, Timeline},
};
use crate::{
    amount::Amount,
    bucket::Bucket,
    catalogue::Catalogue,
    ceilings::{Ceilings, Mark, Marks, UNKNOWN, Window},
    common::Account,
    place::place_again,
    share::{Share, Shares},
    world::World,
};

/// The longest that the timeline goes by old load.
const AUDIT_SECONDS: u64 = 10;

/// A placement that shows that a job fits at a time.
#[derive(Clone)]
pub struct Proof {
    pub window: Window,
    pub shares: Shares,
    /// By share: the tasks that it could move to other hosts.
    pub movable: Vec<u32>,
}

impl Proof {
    pub fn hosts(&self) -> impl Iterator<Item = HostIndex> {
        self.shares.iter().filter_map(|share| share.host)
    }

    /// Whether it holds hosts, and not only what the job takes from pools and limits.
    pub fn holds_hosts(&self) -> bool {
        self.hosts().next().is_some()
    }

    /// A job that waits for a pool or a limit, for a time that nobody knows, could not use idle hosts. So it holds none.
    pub fn narrowed_to(mut self, concern: &Concern) -> Self {
        if self.window.start >= UNKNOWN && matches!(concern, Concern::Account(_)) {
            for share in &mut self.shares {
                share.host = None;
            }
        }
        self
    }

    /// Posts `shares`, which are some or all of its own, if they fit.
    fn post_if_it_fits(&self, world: &mut World, bucket: &Bucket, shares: &[Share]) -> bool {
        if self.holds_hosts() {
            return place_again(world, bucket, shares);
        }
        let fits = pools_and_limits_allow(world, bucket, shares);
        if fits {
            world.post_shares(bucket, shares, 1);
        }
        fits
    }
}

fn pools_and_limits_allow(world: &World, bucket: &Bucket, shares: &[Share]) -> bool {
    world.common_costs(bucket, shares).iter().all(|cost| cost.amount <= cost.left)
}

pub struct Promise {
    pub who: Applicant,
    pub priority: i32,
    pub proof: Proof,
    pub concern: Concern,
    /// Whether it is on the timeline. Each cycle enters promises only as it comes down to their queues.
    pub binds: bool,
    /// Whether anything has been freed since its time was worked out.
    pub may_improve: bool,
    /// What is left of each pool and limit that it draws on, once it has started.
    pub spares: Vec<(Account, Amount)>,
}

impl Promise {
    fn stay(&self) -> Stay<'_> {
        Stay { job: self.who.job, bucket: self.who.bucket, window: self.proof.window, shares: &self.proof.shares }
    }

    /// Whether it holds only a pool or a limit, and that now has enough for the job.
    pub(super) fn now_lacks_only_hosts(&self, scene: &Scene) -> bool {
        let bucket = scene.catalogue.get(self.who.bucket);
        !self.proof.holds_hosts() && pools_and_limits_allow(scene.world, bucket, &self.proof.shares)
    }

    /// Whether it fits beside all else on the timeline, which holds it, as far as the hosts in doubt go.
    fn still_fits(
        &self,
        is_in_doubt: impl Fn(HostIndex) -> bool,
        timeline: &mut Timeline,
        catalogue: &Catalogue,
    ) -> bool {
        let (bucket, all) = (catalogue.get(self.who.bucket), &self.proof.shares);
        // What is reserved once for the job stays on the host where it is.
        let matters =
            |&index: &usize| Bucket::is_first_host(&all[..=index]) || all[index].host.is_none_or(&is_in_doubt);
        let shares = &(0..all.len()).filter(matters).map(|index| all[index]).collect::<SmallVec<[_; 4]>>();
        timeline.travel(self.proof.window.start, shares.iter().filter_map(|share| share.host), catalogue);
        let world = &mut timeline.world;
        world.post_job(bucket, shares, -1);
        let fits = self.proof.post_if_it_fits(world, bucket, shares);
        if fits {
            world.post_labels(bucket, shares, 1)
        } else {
            world.post_job(bucket, shares, 1)
        };
        fits
    }

    /// Notes what it leaves at its start, where the timeline stands.
    fn mark(&mut self, marks: &mut [Marks], timeline: &Timeline, catalogue: &Catalogue) {
        let (job, Proof { window, shares, movable }) = (self.who.job, &self.proof);
        // A job that needs whole hosts waits for the jobs with limits on them too, and others may use that time.
        let drains_whole_hosts = window.start >= UNKNOWN && shares.iter().all(|share| share.is_exclusive);
        let ends = self.proof.hosts().take_while(|_| drains_whole_hosts).flat_map(|host| timeline.events_on(host));
        let (drained_after, world) =
            (ends.map(|event| event.time).filter(|&time| time < UNKNOWN).max().unwrap_or(0), &timeline.world);
        for (host, &movable) in shares.iter().zip(movable).filter_map(|(share, movable)| Some((share.host?, movable))) {
            let (state, marks) = (world.hosts[host.index()], &mut marks[host.index()]);
            let spare = if state.locks > 0 { 0 } else { state.free().into() };
            marks.retain(|mark| mark.job != job);
            marks.push(Mark { job, start: window.start, drained_after, binds: true, spare, movable });
        }
        let costs = world.common_costs(catalogue.get(self.who.bucket), shares);
        self.spares = costs.into_iter().map(|cost| (cost.account, cost.left)).collect();
    }
}

impl Backfill {
    /// The timeline, with all the promises that bind.
    pub(super) fn timeline(&mut self, scene: &Scene) -> &mut Timeline {
        let timeline = self.timeline.get_or_insert_with(|| Box::new(Timeline::new(scene)));
        if !timeline.is_current {
            timeline.restart(scene.world);
            self.marks.resize(scene.world.hosts.len(), Marks::new());
        }
        timeline
    }

    /// Prepares for a cycle that starts with the first job. Jobs' starts and ends reach the timeline as they happen,
    /// but load only now and then, since every promise must then be checked again.
    pub fn review(&mut self, scene: &mut Scene) {
        let is_late = self.promises.values().any(|promise| promise.proof.window.start < scene.now);
        if is_late || scene.now >= self.next_audit || self.promises.is_empty() || !self.knows_all_of(scene.world) {
            if is_late || !self.audit(scene) {
                self.unbind_all(scene.catalogue);
            }
            self.next_audit = scene.now + AUDIT_SECONDS;
            // Work that is not ours ends without a release.
            for promise in self.promises.values_mut().filter(|promise| promise.proof.window.start == UNKNOWN) {
                promise.may_improve = true;
            }
        }
        self.restore_carried(scene);
        self.forget_finished_drains();
        self.bound = None;
    }

    /// Gives the timeline the present load, and says whether every promise holds where it stands.
    fn audit(&mut self, scene: &Scene) -> bool {
        if self.promises.is_empty()
            || !self.knows_all_of(scene.world)
            || self.promises.values().any(|promise| !promise.binds)
        {
            return false;
        }
        self.timeline(scene).take_load(scene.world);
        let soonest_first = self.promises.iter().map(|(&job, promise)| (promise.proof.window.start, job)).sorted();
        soonest_first.into_iter().all(|(_, job)| {
            let is_eligible = self.is_eligible(job, scene);
            let (promise, timeline) = (&mut self.promises[&job], self.timeline.as_mut().expect("it took the load"));
            let holds = is_eligible && promise.still_fits(|_| true, timeline, scene.catalogue);
            holds.then(|| promise.mark(&mut self.marks, timeline, scene.catalogue)).is_some()
        })
    }

    /// Takes every promise off the timeline.
    pub(super) fn unbind_all(&mut self, catalogue: &Catalogue) {
        if let Some(timeline) = &mut self.timeline {
            timeline.is_current = false;
            for promise in self.promises.values_mut().filter(|promise| promise.binds) {
                timeline.remove(promise.stay(), catalogue);
                promise.binds = false;
                for host in promise.proof.hosts() {
                    self.marks[host.index()].iter_mut().for_each(|mark| mark.binds = false);
                }
            }
        }
        self.depths.clear();
        self.bound = None;
    }

    /// Enters the promises of this priority and above. If one of a queue's no longer holds, they are all made afresh, in
    /// the order of their jobs.
    #[inline]
    pub fn bind_down_to(&mut self, priority: i32, scene: &Scene) {
        if self.bound.is_none_or(|bound| priority < bound) {
            if self.bound.is_none()
                && self.promises.values().any(|promise| promise.binds && promise.priority < priority)
            {
                self.unbind_all(scene.catalogue);
            }
            self.bound = Some(priority);
            let waiting = self.promises.iter().filter(|(_, promise)| !promise.binds && promise.priority >= priority);
            let waiting = waiting
                .map(|(&job, promise)| (std::cmp::Reverse(promise.priority), promise.proof.window.start, job))
                .sorted()
                .collect_vec();
            for band in waiting.chunk_by(|a, b| a.0 == b.0) {
                if !band.iter().all(|&(.., job)| self.bind(job, scene)) {
                    for &(.., job) in band {
                        self.revoke(job, scene);
                    }
                    self.has_broken = true;
                }
            }
        }
    }

    /// Whether its hosts still pass the terms about load. The others change only with the roster.
    fn is_eligible(&mut self, job: JobId, scene: &Scene) -> bool {
        let Promise { who, proof, .. } = &self.promises[&job];
        proof.shares.chunk_by(|a, b| a.need == b.need).all(|shares| {
            let need = &scene.catalogue.get(who.bucket).needs[shares[0].need as usize];
            let hosts = self.sieve.usable_at_this_load(scene.world.all_hosts(), scene.world, need, scene.rules);
            shares.iter().all(|share| share.tasks == 0 || share.host.is_none_or(|host| hosts.contains(host)))
        })
    }

    fn bind(&mut self, job: JobId, scene: &Scene) -> bool {
        let (who, proof) = (self.promises[&job].who, self.promises[&job].proof.clone());
        let (timeline, bucket, Proof { window, shares, .. }) =
            (self.timeline(scene), scene.catalogue.get(who.bucket), &proof);
        timeline.travel(window.start, proof.hosts(), scene.catalogue);
        let fits = proof.post_if_it_fits(&mut timeline.world, bucket, shares);
        if fits {
            timeline.world.post_shares(bucket, shares, -1);
        }
        let holds = fits
            && window.start >= scene.now
            && self.is_eligible(job, scene)
            && self.leaves_enough_in_common(who, shares, *window, scene)
            && self.broken_by(who, shares, *window, scene).is_none();
        if holds {
            let promise = self.lift(job, scene).expect("it was just read");
            self.depths.count(&promise.concern, 1);
            self.enter(promise, scene);
        }
        holds
    }

    /// Puts a promise that is known to hold on the timeline.
    pub(super) fn enter(&mut self, mut promise: Promise, scene: &Scene) {
        let (who, Proof { window, shares, .. }) = (promise.who, &promise.proof);
        self.note_reservation(who, window.start, scene.now);
        self.charge(scene.catalogue.get(who.bucket), shares, *window, 1, scene.world);
        let timeline = self.timeline.as_mut().expect("the promise was proved on it");
        timeline.add(promise.stay(), scene.catalogue);
        timeline.travel(window.start, promise.proof.hosts(), scene.catalogue);
        promise.mark(&mut self.marks, timeline, scene.catalogue);
        self.promised_buckets.resize(self.promised_buckets.len().max(who.bucket.0 as usize + 1), 0);
        self.promised_buckets[who.bucket.0 as usize] += 1;
        self.promises.insert(who.job, Promise { binds: true, ..promise });
    }

    /// Takes a job's promise away for good, so that another job can have its place within the depth.
    pub(super) fn revoke(&mut self, job: JobId, scene: &Scene) {
        if let Some(promise) = self.lift(job, scene)
            && promise.binds
        {
            self.depths.count(&promise.concern, -1);
        }
    }

    /// Takes a job's promise away, and gives it.
    pub(super) fn lift(&mut self, job: JobId, scene: &Scene) -> Option<Promise> {
        let promise = self.drop_promise(job)?;
        if promise.binds {
            self.timeline(scene).remove(promise.stay(), scene.catalogue);
            let Proof { window, shares, .. } = &promise.proof;
            self.charge(scene.catalogue.get(promise.who.bucket), shares, *window, -1, scene.world);
        }
        Some(promise)
    }

    pub(super) fn drop_promise(&mut self, job: JobId) -> Option<Promise> {
        let promise = self.promises.swap_remove(&job)?;
        self.promised_buckets[promise.who.bucket.0 as usize] -= 1;
        promise.proof.hosts().for_each(|host| self.marks[host.index()].retain(|mark| mark.job != job));
        Some(promise)
    }

    /// Takes a job's shares off what the promises in its window have to spare, or with a `sign` of -1 gives them back.
    pub(super) fn charge(&mut self, bucket: &Bucket, shares: &Shares, window: Window, sign: i64, world: &World) {
        let is_meanwhile = |start| (window.start..window.end).contains(&start);
        for (share, host) in shares.iter().filter_map(|share| Some((share, share.host?))) {
            let marks = self.marks.get_mut(host.index()).into_iter().flatten().filter(|mark| is_meanwhile(mark.start));
            marks.for_each(|mark| mark.spare -= sign * i64::from(share.tasks));
        }
        for cost in world.common_costs(bucket, shares) {
            let spares = self
                .promises
                .values_mut()
                .filter(|promise| is_meanwhile(promise.proof.window.start))
                .flat_map(|promise| &mut promise.spares);
            spares
                .filter(|(account, _)| *account == cost.account)
                .for_each(|(_, spare)| *spare = *spare - cost.amount * sign);
        }
    }

    pub(super) fn leaves_enough_in_common(
        &self,
        who: Applicant,
        shares: &Shares,
        window: Window,
        scene: &Scene,
    ) -> bool {
        scene.world.common_costs(scene.catalogue.get(who.bucket), shares).into_iter().all(|cost| {
            let others = self
                .promises
                .values()
                .filter(|other| other.binds && other.who.job != who.job && window.covers(other.proof.window.start));
            others
                .flat_map(|other| &other.spares)
                .all(|&(account, spare)| account != cost.account || cost.amount <= spare)
        })
    }

    /// The promises that start on a job's hosts within its window, soonest first.
    pub(super) fn crossed(&self, job: JobId, shares: &Shares, window: Window) -> Vec<(u64, JobId)> {
        let ceilings = Ceilings { marks: &self.marks, job, window, ..Ceilings::none() };
        let marks = shares.iter().filter_map(|share| share.host).flat_map(|host| ceilings.in_the_way(host));
        marks.filter(|mark| mark.binds).map(|mark| (mark.start, mark.job)).sorted().dedup().collect()
    }

    /// The first of those promises that cannot be kept beside the job. One that starts now may move them.
    pub(super) fn broken_by(
        &mut self,
        who: Applicant,
        shares: &Shares,
        window: Window,
        scene: &Scene,
    ) -> Option<JobId> {
        let crossed = self.crossed(who.job, shares, window);
        crossed.first()?;
        // Under another name, since the job may have a promise of its own on the timeline.
        let trial = Stay { job: JobId(u64::MAX), bucket: who.bucket, window, shares };
        let (is_now, before) = (window.start == 0, self.timeline(scene).steps);
        self.timeline(scene).add(trial, scene.catalogue);
        self.charge(scene.catalogue.get(who.bucket), shares, window, 1, scene.world);
        let own = shares.iter().filter_map(|share| share.host).sorted().collect_vec();
        let broken = crossed.iter().map(|&(_, job)| job).find(|&job| {
            let (promise, timeline) = (&self.promises[&job], self.timeline.as_mut().expect("it holds the trial"));
            let may_move = is_now && promise.proof.movable.iter().any(|&tasks| tasks > 0);
            !(promise.still_fits(|host| own.binary_search(&host).is_ok(), timeline, scene.catalogue)
                || (may_move && self.move_aside(job, scene)))
        });
        self.charge(scene.catalogue.get(who.bucket), shares, window, -1, scene.world);
        let timeline = self.timeline(scene);
        timeline.remove(trial, scene.catalogue);
        let steps = timeline.steps - before + 10 * crossed.len() as i64;
        self.budget.moving -= if is_now { steps } else { 0 };
        broken
    }
}
