//! One scheduling cycle.

use std::{
    cmp::Reverse,
    time::{Duration, Instant},
};

use matcher::{Buckets, Matcher, Options, Term};
use model::{JobId, builtin};
use resreq::{Comparison, Condition, Number, Quantity};
use workers::Workers;

use crate::{
    BucketId, Discipline, Now, Planner, Running,
    amount::Amount,
    candidates::Candidates,
    place::{Miss, place},
    reasons::Sieve,
    turns::Turns,
};

/// A bucket's place in the order of jobs: its queue's priority, then its first job. The least goes first.
pub type Turn = (Reverse<i32>, JobId, BucketId);

/// A matcher, and what it calls each need of the buckets that it answers.
pub struct Matching {
    matcher: Matcher,
    needs: Vec<matcher::BucketId>,
    /// By bucket, in the order in which they were given: where its needs start.
    starts: Vec<usize>,
}

/// Where a cycle's time went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// Taking stock, selecting and ranking: on all threads.
    pub matching: Duration,
    /// Placing the jobs: on one.
    pub commit: Duration,
}

impl Planner {
    /// Starts what can start, and returns those jobs in the order in which they were placed.
    ///
    /// Unless there is new load or a job has been released, only the buckets with a new first job are tried.
    pub fn cycle(&mut self, now: Now, workers: &Workers) -> Vec<JobId> {
        let start = Instant::now();
        let is_whole = self.fresh.is_none();
        let mut buckets = self
            .fresh
            .replace(Vec::new())
            .unwrap_or_else(|| (0..self.catalogue.buckets.len() as u32).map(BucketId).collect());
        let mut matching = if is_whole {
            self.take_stock(now);
            self.blocker = None;
            self.undecided.clear();
            self.matcher
                .take()
                .filter(|kept| kept.starts.len() == buckets.len())
                .unwrap_or_else(|| self.matching(&buckets))
        } else {
            buckets.extend(self.fickle.iter().filter(|bucket| !self.waiting[bucket.0 as usize].is_empty()));
            buckets.sort_unstable();
            buckets.dedup();
            self.matching(&buckets)
        };
        let matches = matching.matcher.cycle(&self.world.view, workers);
        let mut candidates: Vec<_> =
            matching.needs.iter().map(|&need| Candidates::ranked(matches.hosts(need))).collect();
        let matched = Instant::now();
        let started = self.commit(&buckets, &matching.starts, &mut candidates, now);
        drop(candidates);
        if is_whole {
            self.matcher = Some(matching);
        }
        self.timings = Timings { matching: matched - start, commit: matched.elapsed() };
        started
    }

    fn take_stock(&mut self, now: Now) {
        let mut reliefs = Vec::new();
        let mut uses: ahash::AHashMap<_, _> =
            self.memory_uses.iter().map(|used| ((used.job, &used.host), Amount::of(used.megabytes))).collect();
        let may_have_relief = self.has_timed_claims || !uses.is_empty();
        for (&job, Running { bucket, shares, started, .. }) in self.running.iter().filter(|_| may_have_relief) {
            for (claim, share, times) in
                (0..shares.len()).flat_map(|index| self.catalogue.get(*bucket).claims_of(&shares[..=index]))
            {
                let (Some(host), held) = (share.host, claim.held_after(now.seconds.saturating_sub(*started)) * times)
                else {
                    continue;
                };
                let used =
                    uses.get_mut(&(job, self.world.reported.name(host))).filter(|_| claim.resource == builtin::MEM);
                let in_use = used.as_ref().map_or(Amount::ZERO, |used| held.min(**used));
                used.into_iter().for_each(|used| *used = *used - in_use);
                reliefs.push((claim.resource, host, claim.peak * times - held, in_use));
            }
        }
        self.world.take_stock(&self.rules, now, reliefs);
    }

    fn matching(&self, buckets: &[BucketId]) -> Matching {
        let mut all = Buckets::new(self.world.view.roster.schema.clone(), self.rules.units);
        let (left, right) = (Quantity::Resource("slots".into()), Quantity::Constant(Number::ZERO));
        let has_a_slot = Term::Written(Condition::Compare { left, comparison: Comparison::Greater, right });
        let (mut needs, mut starts) = (Vec::new(), Vec::new());
        for &bucket in buckets {
            starts.push(needs.len());
            let lists = self.bucket(bucket).lists.iter().flatten().flat_map(|&list| &self.world.farm.list(list).term);
            for need in &self.bucket(bucket).needs {
                let terms = need.steady.iter().map(|(term, _)| term).chain(lists.clone()).chain([&has_a_slot]);
                needs.push(all.add_terms(terms.cloned().collect(), &need.order));
            }
        }
        Matching {
            matcher: Matcher::new(all, Options { order_cutoff: self.rules.policy.order_cutoff, ..Options::default() }),
            needs,
            starts,
        }
    }

    pub(crate) fn is_queue_open(&self, bucket: BucketId, now: Now) -> bool {
        let queue = self.rules.policy.queues[self.bucket(bucket).queue].as_ref();
        queue.is_ok_and(|queue| queue.gate.windows.as_ref().is_none_or(|windows| windows.are_open(now.minute_of_week)))
    }

    pub(crate) fn turn_of(&self, bucket: BucketId, skipped: usize) -> Option<Turn> {
        Some((Reverse(self.bucket(bucket).priority), self.waiting[bucket.0 as usize].get(skipped)?.job, bucket))
    }

    /// The one loop that every discipline is a setting of.
    fn commit(
        &mut self,
        buckets: &[BucketId],
        starts: &[usize],
        candidates: &mut [Candidates],
        now: Now,
    ) -> Vec<JobId> {
        // The jobs of a bucket with no host are not even looked at, unless they may hold others up.
        let has_a_say = |bucket, start: usize| {
            self.discipline == Discipline::Fifo
                || candidates[start..][..self.bucket(bucket).needs.len()].iter().any(Candidates::has_more)
        };
        let open = buckets
            .iter()
            .zip(starts)
            .filter(|&(&bucket, &start)| has_a_say(bucket, start) && self.is_queue_open(bucket, now));
        let first_turn = |(&bucket, &start): (_, &usize)| Some((self.turn_of(bucket, 0)?, start as u32, 0u32));
        let mut turns = Turns::new(open.filter_map(first_turn).collect());
        let (mut started, mut idle) = (Vec::new(), None);
        self.world.spent.fill_with(Default::default);
        while let Some((turn @ (_, job, id), start, skipped)) =
            turns.pop().filter(|(turn, ..)| self.blocker.is_none_or(|blocker| *turn <= blocker))
        {
            let (bucket, waiting) = (self.catalogue.get(id), &mut self.waiting[id.0 as usize]);
            let submitted = waiting[skipped as usize].submitted;
            let placed = place(
                &mut self.world,
                bucket,
                &mut candidates[start as usize..],
                now.seconds.saturating_sub(submitted),
            );
            self.undecided.extend(matches!(placed, Err(Miss::Undecided)).then_some(id));
            let skipped = match placed {
                Ok(shares) => {
                    waiting.remove(skipped as usize);
                    self.world.post_labels(bucket, &shares, 1);
                    self.running.insert(job, Running { bucket: id, shares, submitted, started: now.seconds });
                    self.blocker.take_if(|blocker| *blocker == turn);
                    started.push(job);
                    Some(skipped)
                }
                Err(_) if self.discipline == Discipline::Fifo => {
                    let (world, sieve) = idle.get_or_insert_with(|| (self.world.idle(&self.rules), Sieve::default()));
                    self.blocker = if sieve.fits_when_idle(world, bucket, &self.rules).is_ok() {
                        Some(turn)
                    } else {
                        self.blocker
                    };
                    None
                }
                // The same job will not fit later in this cycle either, unless another's start can make it.
                Err(_) => bucket.is_fickle().then_some(skipped + 1),
            };
            if let Some(later) = skipped.and_then(|skipped| Some((self.turn_of(id, skipped as usize)?, start, skipped)))
            {
                turns.push(later);
            }
        }
        started
    }
}
