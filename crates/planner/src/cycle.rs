//! One scheduling cycle.

use std::{
    cmp::Reverse,
    ops::Bound,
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

/// Too few to be worth waking other threads for.
const FEW_BUCKETS: usize = 64;

/// A bucket's place in the order of jobs: its queue's priority, then its first job. The least goes first.
pub type Turn = (Reverse<i32>, JobId, BucketId);

/// A matcher, and what it calls each need of the buckets that it answers.
pub struct Matching {
    pub matcher: Matcher,
    pub needs: Vec<matcher::BucketId>,
    /// By bucket, in the order in which they were given: where its needs start.
    pub starts: Vec<usize>,
}

/// Where a cycle's time went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    /// Taking stock, selecting and ranking: on all threads.
    pub matching: Duration,
    /// Placing the jobs: on one.
    pub commit: Duration,
    /// Whether it tried every bucket.
    pub is_whole: bool,
}

impl Planner {
    /// Starts what can start, and returns those jobs in the order in which they were placed.
    ///
    /// All buckets are tried when there is new load. Otherwise it is those that a job's end may help, or that have a
    /// new first job.
    pub fn cycle(&mut self, now: Now, workers: &Workers) -> Vec<JobId> {
        let (mut started, has_freed) = (Vec::new(), std::mem::take(&mut self.has_freed));
        self.timings = Timings::default();
        match self.fresh.replace(Vec::new()) {
            Some(_) if has_freed && self.retry(now, workers, &mut started) => started,
            Some(mut buckets) if !has_freed => {
                buckets.extend(self.fickle.iter().filter(|&&bucket| self.waiting_in(bucket) > 0));
                buckets.sort_unstable();
                buckets.dedup();
                if buckets.is_empty() { started } else { self.try_some(&buckets, None, now, workers) }
            }
            _ => [started, self.try_all(now, workers)].concat(),
        }
    }

    /// Whether a cycle now could start anything.
    pub fn has_news(&self) -> bool {
        self.has_freed || self.fresh.as_ref().is_none_or(|fresh| !fresh.is_empty())
    }

    fn try_all(&mut self, now: Now, workers: &Workers) -> Vec<JobId> {
        let (start, buckets) = (Instant::now(), Vec::from_iter(self.buckets()));
        self.take_stock(now);
        (self.blocker, self.heads, self.timings.is_whole) = (None, None, true);
        self.undecided.clear();
        let kept = self.matcher.take().filter(|kept| kept.starts.len() == buckets.len());
        let mut matching = kept.unwrap_or_else(|| self.matching(&buckets));
        self.timings.matching += start.elapsed();
        let started = self.match_and_commit(&buckets, &mut matching, None, now, workers);
        self.matcher = Some(matching);
        started
    }

    /// Tries these buckets' jobs, as far as they come before `horizon`.
    pub(crate) fn try_some(
        &mut self,
        buckets: &[BucketId],
        horizon: Option<Turn>,
        now: Now,
        workers: &Workers,
    ) -> Vec<JobId> {
        let workers = if buckets.len() < FEW_BUCKETS { &Workers::ALONE } else { workers };
        self.match_and_commit(buckets, &mut self.matching(buckets), horizon, now, workers)
    }

    fn match_and_commit(
        &mut self,
        buckets: &[BucketId],
        matching: &mut Matching,
        horizon: Option<Turn>,
        now: Now,
        workers: &Workers,
    ) -> Vec<JobId> {
        let start = Instant::now();
        let matches = matching.matcher.cycle(&self.world.view, workers);
        let mut candidates: Vec<_> =
            matching.needs.iter().map(|&need| Candidates::ranked(matches.hosts(need))).collect();
        let matched = Instant::now();
        let started = self.commit(buckets, &matching.starts, &mut candidates, horizon, now);
        self.timings.matching += matched - start;
        self.timings.commit += matched.elapsed();
        started
    }

    pub(crate) fn take_stock(&mut self, now: Now) {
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

    /// The turn of a bucket's first job, or of its first after `job`.
    pub(crate) fn turn_after(&self, bucket: BucketId, job: Option<JobId>) -> Option<Turn> {
        let later = (job.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        Some((Reverse(self.bucket(bucket).priority), *self.waiting[bucket.0 as usize].range(later).next()?.0, bucket))
    }

    /// The one loop that every discipline is a setting of.
    fn commit(
        &mut self,
        buckets: &[BucketId],
        starts: &[usize],
        candidates: &mut [Candidates],
        horizon: Option<Turn>,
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
        let first_turn = |(&bucket, &start): (_, &usize)| Some((self.turn_after(bucket, None)?, start as u32));
        let mut turns = Turns::new(open.filter_map(first_turn).collect());
        let (mut started, mut idle) = (Vec::new(), None);
        self.world.spent.fill_with(Default::default);
        while let Some((turn @ (_, job, id), start)) =
            turns.pop().filter(|(turn, _)| self.blocker.or(horizon).is_none_or(|last| *turn <= last))
        {
            let (bucket, submitted) = (self.catalogue.get(id), self.waiting[id.0 as usize][&job]);
            let placed = place(
                &mut self.world,
                bucket,
                &mut candidates[start as usize..],
                now.seconds.saturating_sub(submitted),
            );
            self.undecided.extend(matches!(placed, Err(Miss::Undecided)).then_some(id));
            let goes_on = match placed {
                Ok(shares) => {
                    self.world.post_labels(bucket, &shares, 1);
                    self.changing(id, |planner| planner.waiting[id.0 as usize].remove(&job));
                    self.running.insert(job, Running { bucket: id, shares, submitted, started: now.seconds });
                    self.blocker.take_if(|blocker| *blocker == turn);
                    started.push(job);
                    true
                }
                Err(_) if self.discipline == Discipline::Fifo => {
                    let (world, sieve) = idle.get_or_insert_with(|| (self.world.idle(&self.rules), Sieve::default()));
                    self.blocker = if sieve.fits_when_idle(world, bucket, &self.rules).is_ok() {
                        Some(turn)
                    } else {
                        self.blocker
                    };
                    false
                }
                // The same job will not fit later in this cycle either, unless another's start can make it.
                Err(_) => bucket.is_fickle(),
            };
            if let Some(later) = goes_on.then(|| self.turn_after(id, Some(job))).flatten() {
                turns.push((later, start));
            }
        }
        started
    }
}
