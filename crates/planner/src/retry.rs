//! The cycle after a job has ended. The first few buckets usually take what it freed, so the others are not matched.

use std::collections::BTreeSet;

use itertools::Itertools;
use model::JobId;
use workers::Workers;

use crate::{BucketId, Now, Planner, cycle::Turn};

/// How many buckets are tried, stage by stage, before all are.
const STAGES: [usize; 2] = [4, 256];
/// The looks at a host that one cycle spends on finding buckets that can never run.
const JUDGING_STEPS: usize = 200_000;

impl Planner {
    /// Adds to `started`, and says whether that was all that can start.
    pub(crate) fn retry(&mut self, now: Now, workers: &Workers, started: &mut Vec<JobId>) -> bool {
        self.take_stock(now);
        for size in STAGES.into_iter().chain((self.heads().len() < self.waiting.len() / 4).then_some(usize::MAX - 1)) {
            let mut first = self.heads().iter().take(size + 1).copied().collect_vec();
            let horizon = (first.len() > size).then(|| first.pop()).flatten();
            let buckets = first.iter().map(|turn| turn.bucket).collect_vec();
            started.extend(self.try_some(&buckets, horizon, now, workers));
            if horizon.is_none() || self.is_exhausted() {
                self.is_surveyed = horizon.is_none();
                return true;
            }
            self.set_aside_the_hopeless(&buckets);
        }
        false
    }

    fn is_exhausted(&self) -> bool {
        self.blocker.is_some() || !self.world.hosts.iter().any(|host| host.is_open && host.free() > 0)
    }

    fn heads(&mut self) -> &BTreeSet<Turn> {
        let heads = self.heads.take().unwrap_or_else(|| {
            let hopeful = self.buckets().filter(|&bucket| self.prospects.verdict(bucket) != Some(true));
            hopeful.filter_map(|bucket| self.turn_after(bucket, None)).collect()
        });
        self.heads.insert(heads)
    }

    /// Makes a change to a bucket's jobs, and keeps its place among the heads.
    pub(crate) fn changing<T>(&mut self, bucket: BucketId, change: impl FnOnce(&mut Self) -> T) -> T {
        let Some(mut heads) = self.heads.take() else { return change(self) };
        self.turn_after(bucket, None).inspect(|old| _ = heads.remove(old));
        let outcome = change(self);
        heads.extend(self.turn_after(bucket, None).filter(|_| self.prospects.verdict(bucket) != Some(true)));
        self.heads = Some(heads);
        outcome
    }

    /// No job's end helps a bucket that would not fit an idle cluster. Whole cycles still try it.
    fn set_aside_the_hopeless(&mut self, buckets: &[BucketId]) {
        let mut allowance = 0..STAGES[0] + JUDGING_STEPS / (1 + self.world.hosts.len());
        for &id in buckets {
            if self.prospects.verdict(id).is_some() || allowance.next().is_some() {
                self.is_hopeless(id);
            }
        }
    }

    /// Whether a bucket's jobs would not start even on an idle cluster. Only whole cycles try such a bucket again.
    pub fn is_hopeless(&mut self, id: BucketId) -> bool {
        self.changing(id, |Planner { prospects, world, catalogue, rules, .. }| {
            prospects.is_hopeless(id, world, catalogue, rules)
        })
    }
}
