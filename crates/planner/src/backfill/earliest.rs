//! Making promises: the earliest time at which a blocked job fits, and other hosts for it at the same time.

use itertools::Itertools;
use model::{HostSet, JobId};

use super::{
    Applicant, Backfill, Scene,
    depth::Concern,
    promises::{Promise, Proof},
    sweep::{Outlook, Sweep},
};
use crate::{
    BucketId,
    ceilings::{Ceilings, NEVER, UNKNOWN},
    place::try_out,
};

/// A sweep of more steps than this that finds nothing is not made again for so many seconds.
const COSTLY: (i64, u64) = (2000, 60);
/// What it costs to begin a sweep.
const SWEEP_STEPS: i64 = 100;

impl Backfill {
    /// For each of a bucket's parts, the hosts that pass the terms which no job's end can change.
    fn eligible(&mut self, who: Applicant, scene: &Scene) -> Vec<HostSet> {
        let bucket = scene.catalogue.get(who.bucket);
        let hosts = |need| {
            let lasting = self.depths.lasting.ever_usable(scene.world, bucket, need, scene.rules);
            let mut hosts = self.sieve.usable_at_this_load(lasting, scene.world, &bucket.needs[need], scene.rules);
            self.leave_out_stalled_hosts(who.job, &mut hosts);
            hosts
        };
        (0..bucket.needs.len()).map(hosts).collect_vec()
    }

    fn outlook<'a, 'b>(&'a mut self, scene: &'a Scene<'b>) -> Outlook<'a, 'b> {
        Outlook { timeline: self.timeline.as_mut().expect("a sweep makes it"), marks: &self.marks, scene }
    }

    fn sweep<'a>(&mut self, who: Applicant, time: u64, scene: &Scene<'a>) -> Sweep<'a> {
        let hosts = self.eligible(who, scene);
        self.sweep_over(&hosts, who, time, scene)
    }

    fn sweep_over<'a>(&mut self, hosts: &[HostSet], who: Applicant, time: u64, scene: &Scene<'a>) -> Sweep<'a> {
        self.timeline(scene);
        Sweep::new(who, scene.catalogue.get(who.bucket), hosts, time, &mut self.outlook(scene))
    }

    /// Gives a blocked job a reservation if it is due one, or brings the one that it has up to date.
    pub(super) fn update_reservation(&mut self, who: Applicant, may_promise: bool, scene: &mut Scene) {
        if self.promises.get(&who.job).is_some_and(|promise| promise.now_lacks_only_hosts(scene)) {
            self.revoke(who.job, scene);
        }
        let Some(promise) = self.promises.get(&who.job) else {
            if may_promise && self.budget.making > 0 {
                self.promise(who, scene);
            }
            return;
        };
        if promise.may_improve && self.budget.allows_improving() {
            self.replace_reservation(who, promise.proof.window.start, scene);
        }
        if self.is_due_to_move(&self.promises[&who.job], scene.now) && self.budget.allows_improving() {
            self.move_drain(who, scene);
        }
    }

    fn grant(&mut self, who: Applicant, proof: Proof, concern: Concern, scene: &Scene) {
        self.depths.count(&concern, 1);
        let priority = scene.catalogue.get(who.bucket).priority;
        let proof = proof.narrowed_to(&concern);
        let spares = Vec::new();
        self.enter(Promise { who, priority, proof, concern, binds: false, may_improve: false, spares }, scene);
    }

    /// Gives a job a reservation at just this time and on these hosts, if it fits there.
    pub(super) fn promise_at(&mut self, who: Applicant, start: u64, hosts: &HostSet, scene: &mut Scene) {
        let Some(concern) = self.depths.vacancy_for(who.bucket, scene, &mut self.budget.making) else { return };
        let hosts = self.eligible(who, scene).into_iter().map(|eligible| eligible.intersection(hosts)).collect_vec();
        let mut sweep = self.sweep_over(&hosts, who, start, scene);
        if let Some(proof) = self.earliest(who, &mut sweep, start + 1, scene) {
            self.grant(who, proof, concern, scene);
            // The other hosts have not been looked at.
            self.promises[&who.job].may_improve = true;
        }
    }

    fn promise(&mut self, who: Applicant, scene: &mut Scene) {
        let Some(concern) = self.depths.vacancy_for(who.bucket, scene, &mut self.budget.making) else { return };
        let before = self.timeline(scene).steps;
        let mut sweep = self.sweep(who, scene.now.max(1), scene);
        let found = self.earliest(who, &mut sweep, NEVER, scene);
        let steps = self.timeline(scene).steps - before;
        self.budget.making -= steps;
        if let Some(proof) = found {
            self.grant(who, proof, concern, scene);
            return;
        }
        self.budget.wasting -= steps + SWEEP_STEPS;
        if (steps > COSTLY.0 || self.budget.wasting < 0) && self.is_hopeless(who.bucket, scene) {
            self.depths.shelve(who.bucket, u64::MAX);
        } else if steps > COSTLY.0 {
            self.depths.shelve(who.bucket, scene.now + COSTLY.1);
        }
    }

    fn is_hopeless(&mut self, id: BucketId, Scene { prospects, world, catalogue, rules, .. }: &mut Scene) -> bool {
        self.budget.making -= if prospects.verdict(id).is_some() { 0 } else { world.hosts.len() as i64 / 20 };
        prospects.is_hopeless(id, world, catalogue, rules)
    }

    /// Looks for another placement that starts before `before`, with all other reservations staying as they are, and
    /// says whether it found one.
    pub(super) fn replace_reservation(&mut self, who: Applicant, before: u64, scene: &mut Scene) -> bool {
        let steps_before = self.timeline(scene).steps;
        let Some(old) = self.lift(who.job, scene) else { return false };
        let mut sweep = self.sweep(who, scene.now.max(1), scene);
        let found = self.earliest(who, &mut sweep, before, scene);
        let is_found = found.is_some();
        let proof = match found {
            Some(proof) => {
                self.note_progress(who.job, scene.now);
                proof.narrowed_to(&old.concern)
            }
            // A drain does not float.
            None if old.proof.window.start >= UNKNOWN => old.proof,
            None => {
                let movable = sweep.confirm(&mut self.outlook(scene)).movable(&old.proof.shares, &self.marks);
                Proof { movable, ..old.proof }
            }
        };
        self.enter(Promise { who, proof, may_improve: false, ..old }, scene);
        let steps = self.timeline(scene).steps - steps_before;
        self.budget.charge_improvement(steps);
        is_found
    }

    fn earliest(&mut self, who: Applicant, sweep: &mut Sweep, before: u64, scene: &mut Scene) -> Option<Proof> {
        while sweep.time < before {
            let is_worth_trying = sweep.may_fit(&mut self.outlook(scene));
            if is_worth_trying {
                let mut candidates = sweep.candidates(&mut self.outlook(scene));
                if let Ok((shares, window)) = self.fit(who, &mut candidates, sweep.window(), scene) {
                    return Some(Proof { window, movable: sweep.movable(&shares, &self.marks), shares });
                }
            }
            sweep.advance(before, &mut self.outlook(scene));
            if is_worth_trying {
                sweep.heed_ceilings(&self.marks);
            }
        }
        None
    }

    /// Looks for another placement at the promised time, on hosts that no later promise needs.
    pub(super) fn move_aside(&mut self, job: JobId, scene: &Scene) -> bool {
        let old = self.lift(job, scene).expect("a mark has its promise");
        let (who, window, bucket) = (old.who, old.proof.window, scene.catalogue.get(old.who.bucket));
        let mut sweep = self.sweep(who, window.start, scene);
        let mut outlook = self.outlook(scene);
        let mut candidates = sweep.confirm(&mut outlook).candidates(&mut outlook);
        let (world, ceilings) = (
            &mut outlook.timeline.world,
            Ceilings { marks: outlook.marks, job, window, avoids: true, ..Ceilings::none() },
        );
        let moved = try_out(world, bucket, &mut candidates, who.waited, &ceilings).ok();
        let moved = moved.filter(|shares| self.leaves_enough_in_common(who, shares, window, scene));
        let (has_moved, shares) = (moved.is_some(), moved.unwrap_or(old.proof.shares));
        self.enter(
            Promise { proof: Proof { window, movable: sweep.movable(&shares, &self.marks), shares }, ..old },
            scene,
        );
        has_moved
    }
}
