//! Keeping promises: entering them on the timeline, checking them, and moving them aside.

use itertools::Itertools;
use model::{HostSet, JobId};

use super::{
    Applicant, Backfill, Ceilings, Scene, UNKNOWN,
    depth::Concern,
    marks::{Mark, Window},
    timeline::Timeline,
};
use crate::{
    amount::Amount,
    bucket::Bucket,
    candidates::Candidates,
    common::Account,
    place::{place, place_again},
    world::{Shares, World},
};

/// The longest that the timeline goes by old load.
const AUDIT_SECONDS: u64 = 10;

pub struct Promise {
    pub who: Applicant,
    pub priority: i32,
    pub window: Window,
    pub shares: Shares,
    pub concern: Concern,
    /// Whether it is on the timeline. Each cycle enters promises only as it comes down to their queues.
    pub binds: bool,
    /// Whether anything has been freed since its time was worked out.
    pub may_improve: bool,
    /// What is left of each pool and limit that it draws on, once it has started.
    pub spares: Vec<(Account, Amount)>,
}

impl Backfill {
    /// The timeline, with all the promises that bind.
    pub(super) fn timeline(&mut self, scene: &Scene) -> &mut Timeline {
        let (timeline, is_current) = self.timeline.get_or_insert_with(|| (Box::new(Timeline::new(scene)), false));
        if !std::mem::replace(is_current, true) {
            timeline.restart(scene.world);
            self.marks.resize(scene.world.hosts.len(), Vec::new());
        }
        timeline
    }

    /// Prepares for a cycle that starts with the first job. Jobs' starts and ends reach the timeline as they happen,
    /// but load only now and then, since every promise must then be checked again.
    pub fn review(&mut self, now: u64, present: &World) {
        let is_late = self.promises.values().any(|promise| promise.window.start < now);
        if is_late || now >= self.next_audit || self.promises.is_empty() || !self.knows_all_of(present) {
            self.unbind_all();
            self.next_audit = now + AUDIT_SECONDS;
        }
        self.bound = None;
    }

    /// Takes every promise off the timeline.
    pub(super) fn unbind_all(&mut self) {
        for (&job, promise) in &mut self.promises {
            self.timeline
                .iter_mut()
                .filter(|_| promise.binds)
                .for_each(|(timeline, _)| _ = timeline.forget(job, promise.window.span(), &promise.shares));
            promise.binds = false;
            promise
                .shares
                .iter()
                .filter_map(|share| share.host)
                .for_each(|host| self.marks[host.index()].iter_mut().for_each(|mark| mark.binds = false));
        }
        self.timeline.iter_mut().for_each(|(_, is_current)| *is_current = false);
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
                self.unbind_all();
            }
            self.bound = Some(priority);
            let waiting = self.promises.iter().filter(|(_, promise)| !promise.binds && promise.priority >= priority);
            let waiting = waiting
                .map(|(&job, promise)| (std::cmp::Reverse(promise.priority), promise.window.start, job))
                .sorted()
                .collect_vec();
            for band in waiting.chunk_by(|a, b| a.0 == b.0) {
                if !band.iter().all(|&(.., job)| self.bind(job, scene)) {
                    for &(.., job) in band {
                        self.lift(job, scene)
                            .filter(|promise| promise.binds)
                            .inspect(|promise| self.depths.count(&promise.concern, -1));
                    }
                    self.has_broken = true;
                }
            }
        }
    }

    fn bind(&mut self, job: JobId, scene: &Scene) -> bool {
        let Promise { who, window, ref shares, .. } = self.promises[&job];
        let (shares, hosts) = (shares.clone(), self.eligible(who.bucket, scene));
        let is_eligible = shares
            .iter()
            .all(|share| share.tasks == 0 || share.host.is_some_and(|host| hosts[share.need as usize].contains(host)));
        let holds = window.start >= scene.now
            && is_eligible
            && self.fits_at(window.start, who, &shares, scene)
            && self.leaves_enough_in_common(who, &shares, window, scene)
            && self.keeps(who, &shares, window, scene);
        if holds {
            let promise = self.lift(job, scene).expect("it was just read");
            self.depths.count(&promise.concern, 1);
            self.enter(promise, &hosts, scene);
        }
        holds
    }

    /// Whether shares that are not on the timeline would fit at `time`.
    fn fits_at(&mut self, time: u64, who: Applicant, shares: &Shares, scene: &Scene) -> bool {
        let (timeline, bucket) = (self.timeline(scene), scene.catalogue.get(who.bucket));
        timeline.travel(time, scene.catalogue, drop);
        place_again(&mut timeline.world, bucket, shares)
            .then(|| timeline.world.post_shares(bucket, shares, -1))
            .is_some()
    }

    /// Puts a promise that is known to hold on the timeline. `hosts` are those that each of its parts may use.
    pub(super) fn enter(&mut self, mut promise: Promise, hosts: &[HostSet], scene: &Scene) {
        let Promise { who, window, ref shares, .. } = promise;
        self.charge(scene.catalogue.get(who.bucket), shares, window, 1, scene.world);
        let (timeline, bucket) = (self.timeline(scene), scene.catalogue.get(who.bucket));
        timeline.add(who.job, window.span(), who.bucket, shares, scene.catalogue);
        timeline.travel(window.start, scene.catalogue, drop);
        let world = &self.timeline.as_ref().expect("it was just made").0.world;
        let room = |need: usize, host| u64::from(world.best_room(bucket, need, host));
        // A drain that moved on whenever another job wanted its hosts would never be over.
        let needs =
            shares.iter().map(|share| share.need as usize).dedup().filter(|_| window.start < UNKNOWN).collect_vec();
        let elsewhere: u64 = needs.iter().flat_map(|&need| hosts[need].iter().map(move |host| room(need, host))).sum();
        for host in shares.iter().filter_map(|share| share.host) {
            let (state, marks) = (world.hosts[host.index()], &mut self.marks[host.index()]);
            let here: u64 =
                needs.iter().filter(|&&need| hosts[need].contains(host)).map(|&need| room(need, host)).sum();
            let (spare, movable) =
                (if state.locks > 0 { 0 } else { state.free().into() }, (elsewhere - here).min(u32::MAX.into()) as u32);
            marks.retain(|mark| mark.job != who.job);
            marks.push(Mark { job: who.job, start: window.start, binds: true, spare, movable });
        }
        promise.spares = world.common_costs(bucket, shares).into_iter().map(|cost| (cost.account, cost.left)).collect();
        self.promised_buckets.resize(self.promised_buckets.len().max(who.bucket.0 as usize + 1), 0);
        self.promised_buckets[who.bucket.0 as usize] += 1;
        self.promises.insert(who.job, Promise { binds: true, ..promise });
    }

    /// Takes a job's promise away, and gives it.
    pub(super) fn lift(&mut self, job: JobId, scene: &Scene) -> Option<Promise> {
        let promise = self.drop_promise(job)?;
        if promise.binds {
            self.timeline(scene).remove(job, promise.window.span(), &promise.shares, scene.catalogue);
            self.charge(scene.catalogue.get(promise.who.bucket), &promise.shares, promise.window, -1, scene.world);
        }
        Some(promise)
    }

    pub(super) fn drop_promise(&mut self, job: JobId) -> Option<Promise> {
        let promise = self.promises.swap_remove(&job)?;
        self.promised_buckets[promise.who.bucket.0 as usize] -= 1;
        promise
            .shares
            .iter()
            .filter_map(|share| share.host)
            .for_each(|host| self.marks[host.index()].retain(|mark| mark.job != job));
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
                .filter(|promise| is_meanwhile(promise.window.start))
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
                .filter(|other| other.binds && other.who.job != who.job && window.covers(other.window.start));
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

    /// Whether those promises can all be kept beside the job. One that starts now may move them.
    pub(super) fn keeps(&mut self, who: Applicant, shares: &Shares, window: Window, scene: &Scene) -> bool {
        let crossed = self.crossed(who.job, shares, window);
        if crossed.is_empty() {
            return true;
        }
        // Under another name, since the job may have a promise of its own on the timeline.
        let (trial, is_now, before) = (JobId(u64::MAX), window.start == 0, self.timeline(scene).steps);
        self.timeline(scene).add(trial, window.span(), who.bucket, shares, scene.catalogue);
        self.charge(scene.catalogue.get(who.bucket), shares, window, 1, scene.world);
        let are_kept = crossed.iter().all(|&(start, job)| {
            let Promise { who, window, ref shares, .. } = self.promises[&job];
            let shares = shares.clone();
            self.timeline(scene).remove(job, window.span(), &shares, scene.catalogue);
            let fits = self.fits_at(start, who, &shares, scene);
            self.timeline(scene).add(job, window.span(), who.bucket, &shares, scene.catalogue);
            fits || (is_now && start < UNKNOWN && self.move_aside(job, scene))
        });
        self.charge(scene.catalogue.get(who.bucket), shares, window, -1, scene.world);
        let timeline = self.timeline(scene);
        timeline.remove(trial, window.span(), shares, scene.catalogue);
        let steps = timeline.steps - before + 10 * crossed.len() as u64;
        self.steps_used[1] += if is_now { steps } else { 0 };
        are_kept
    }

    /// Looks for another placement at the promised time, on hosts that no later promise needs.
    fn move_aside(&mut self, job: JobId, scene: &Scene) -> bool {
        let old = self.lift(job, scene).expect("a mark has its promise");
        let (who, window, hosts) = (old.who, old.window, self.eligible(old.who.bucket, scene));
        let (bucket, timeline) =
            (scene.catalogue.get(who.bucket), &mut self.timeline.as_mut().expect("it holds the promise").0);
        let ceilings = Ceilings { marks: &self.marks, job, window, avoids: true, ..Ceilings::none() };
        let mut candidates = hosts.iter().map(|hosts| Candidates::listed(hosts.iter())).collect_vec();
        timeline.steps += hosts.iter().map(HostSet::count).sum::<usize>() as u64 / 4;
        let moved = place(&mut timeline.world, bucket, &mut candidates, who.waited, &ceilings).ok();
        moved.iter().for_each(|shares| timeline.world.post_shares(bucket, shares, -1));
        let moved = moved.filter(|shares| self.leaves_enough_in_common(who, shares, window, scene));
        let has_moved = moved.is_some();
        self.enter(Promise { shares: moved.unwrap_or(old.shares), ..old }, &hosts, scene);
        has_moved
    }
}
