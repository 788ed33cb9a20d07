//! Making promises: the earliest time at which a blocked job fits, and other hosts for it at the same time.

use itertools::Itertools;
use model::{HostSet, JobId};

use super::{
    Applicant, Backfill, Scene,
    promises::{Promise, Proof},
    sweep::{Outlook, Sweep},
};
use crate::{BucketId, ceilings::Ceilings, place::try_out};

/// A sweep of more steps than this that finds nothing is not made again for so many seconds.
const COSTLY: (i64, u64) = (2000, 60);
/// What it costs to begin a sweep.
const SWEEP_STEPS: i64 = 100;

impl Backfill {
    /// For each of a bucket's parts, the hosts that pass the terms which no job's end can change.
    fn eligible(&mut self, id: BucketId, scene: &Scene) -> Vec<HostSet> {
        let bucket = scene.catalogue.get(id);
        let hosts = |need| {
            let lasting = self.depths.lasting.ever_usable(scene.world, bucket, need, scene.rules);
            self.sieve.usable_at_this_load(lasting, scene.world, &bucket.needs[need], scene.rules)
        };
        (0..bucket.needs.len()).map(hosts).collect_vec()
    }

    fn outlook<'a, 'b>(&'a mut self, scene: &'a Scene<'b>) -> Outlook<'a, 'b> {
        Outlook { timeline: self.timeline.as_mut().expect("a sweep makes it"), marks: &self.marks, scene }
    }

    fn sweep<'a>(&mut self, who: Applicant, time: u64, scene: &Scene<'a>) -> Sweep<'a> {
        let hosts = self.eligible(who.bucket, scene);
        self.timeline(scene);
        Sweep::new(who, scene.catalogue.get(who.bucket), &hosts, time, &mut self.outlook(scene))
    }

    pub(super) fn promise(&mut self, who: Applicant, scene: &mut Scene) {
        let Some(concern) = self.depths.vacancy_for(who.bucket, scene, &mut self.budget.making) else { return };
        let before = self.timeline(scene).steps;
        let mut sweep = self.sweep(who, scene.now.max(1), scene);
        let found = self.earliest(who, &mut sweep, u64::MAX, scene);
        let steps = self.timeline(scene).steps - before;
        self.budget.making -= steps;
        if let Some(proof) = found {
            self.depths.count(&concern, 1);
            let (priority, spares) = (scene.catalogue.get(who.bucket).priority, Vec::new());
            self.enter(Promise { who, priority, proof, concern, binds: false, may_improve: false, spares }, scene);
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

    /// Moves a promise earlier, if that can be done with all the others staying as they are.
    pub(super) fn improve(&mut self, who: Applicant, scene: &mut Scene) {
        let before = self.timeline(scene).steps;
        let Some(old) = self.lift(who.job, scene) else { return };
        let mut sweep = self.sweep(who, scene.now.max(1), scene);
        let proof = self.earliest(who, &mut sweep, old.proof.window.start, scene).unwrap_or_else(|| Proof {
            movable: sweep.confirm(&mut self.outlook(scene)).movable(&old.proof.shares, &self.marks),
            ..old.proof
        });
        self.enter(Promise { who, proof, may_improve: false, ..old }, scene);
        let steps = self.timeline(scene).steps - before;
        self.budget.charge_improvement(steps);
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
            is_worth_trying.then(|| sweep.heed_ceilings(&self.marks));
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
