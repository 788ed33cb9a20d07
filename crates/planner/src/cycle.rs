//! One scheduling cycle.

use std::{
    cmp::Reverse,
    ops::Bound,
    time::{Duration, Instant},
};

use model::{JobId, builtin};
use workers::Workers;

use crate::{
    BucketId, Discipline, MemoryUse, Now, Planner, Running,
    amount::Amount,
    backfill::{Applicant, Backfill, Outcome, Scene},
    candidates::Candidates,
    ceilings::Ceilings,
    matching::Matching,
    place::{Miss, place},
    turns::Turns,
};

/// Too few to be worth waking other threads for.
const FEW_BUCKETS: usize = 64;

/// A job's place in the order of jobs. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    priority: Reverse<i32>,
    /// Its submission, put off by its bucket's handicap. This never changes, and yet bounds how often it is passed.
    arrival: u64,
    job: JobId,
    pub bucket: BucketId,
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
        let (mut started, fresh) = (Vec::new(), self.fresh.replace(Vec::new()));
        let highest = fresh.iter().flatten().map(|&bucket| self.bucket(bucket).priority).max().unwrap_or(i32::MIN);
        let is_unsettled =
            self.backfill.as_ref().is_some_and(|backfill| !backfill.is_settled(highest, now.seconds, &self.world));
        let has_freed = std::mem::take(&mut self.has_freed) || is_unsettled;
        (self.timings, self.last_cycle) = (Timings::default(), now.seconds);
        self.prospects.forget_idle_hosts();
        self.backfill.iter_mut().for_each(|backfill| backfill.begin_cycle(self.world.hosts.len()));
        match fresh {
            Some(_) if has_freed && self.retry(now, workers, &mut started) => {}
            Some(mut buckets) if !has_freed => {
                buckets.extend(self.fickle.iter().filter(|&&bucket| self.waiting_in(bucket) > 0));
                buckets.sort_unstable();
                buckets.dedup();
                started.extend(self.try_some(&buckets, None, now, workers));
            }
            _ => started.extend(self.try_all(now, workers)),
        }
        if let (Some(backfill), scene) = self.scene(now) {
            backfill.has_broken = false;
            backfill.bind_down_to(i32::MIN, &scene);
            self.is_surveyed &= !backfill.has_broken;
        }
        started
    }

    #[inline]
    fn scene(&mut self, now: Now) -> (Option<&mut Backfill>, Scene<'_>) {
        let Planner { world, prospects, catalogue, rules, running, backfill, .. } = self;
        (backfill.as_mut(), Scene { world, prospects, catalogue, rules, running, now: now.seconds })
    }

    /// The time at which a cycle is due even if nothing happens, since a job was promised it or a drain gives up then.
    pub fn next_due(&self) -> Option<u64> {
        self.backfill.as_ref()?.next_due(self.last_cycle)
    }

    /// Whether a cycle now could start anything.
    pub fn has_news(&self, seconds: u64) -> bool {
        self.has_freed
            || self.next_due().is_some_and(|due| due <= seconds)
            || self.fresh.as_ref().is_none_or(|fresh| !fresh.is_empty())
    }

    fn try_all(&mut self, now: Now, workers: &Workers) -> Vec<JobId> {
        let (start, buckets) =
            (Instant::now(), Vec::from_iter(self.buckets().filter(|&bucket| self.waiting_in(bucket) > 0)));
        self.take_stock(now);
        self.heads = None;
        self.timings.is_whole = true;
        self.undecided.clear();
        let mut matching = self.matching_of_all();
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
        if buckets.is_empty() {
            return Vec::new();
        }
        let (mut matching, workers) =
            (self.matching_of(buckets), if buckets.len() < FEW_BUCKETS { &Workers::ALONE } else { workers });
        let started = self.match_and_commit(buckets, &mut matching, horizon, now, workers);
        self.small_matcher = Some(matching);
        started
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
        matching.matcher.cycle(&self.world.view, workers);
        let (matches, mut candidates, mut turns) =
            (matching.matcher.matches(), Vec::with_capacity(buckets.len()), Vec::with_capacity(buckets.len()));
        for &id in buckets {
            let (bucket, first) = (self.bucket(id), candidates.len());
            let hosts = bucket
                .needs
                .iter()
                .map(|need| matches.hosts(matching.find(need.select).expect("it was made for these buckets")));
            candidates.extend(hosts.map(Candidates::ranked));
            // The jobs of a bucket with no host are not even looked at, unless they may hold others up.
            let has_a_say = candidates[first..].iter().any(Candidates::has_more)
                || self
                    .backfill
                    .as_ref()
                    .map_or(self.discipline == Discipline::Fifo, |backfill| backfill.may_concern(id, bucket.priority));
            match (has_a_say && self.is_queue_open(id, now)).then(|| self.turn_after(id, None)).flatten() {
                Some(turn) => turns.push((turn, first as u32)),
                None => candidates.truncate(first),
            }
        }
        let matched = Instant::now();
        let started = self.commit(Turns::new(turns), &mut candidates, horizon, now);
        self.timings.matching += matched - start;
        self.timings.commit += matched.elapsed();
        started
    }

    /// Works out the present afresh, for a cycle that starts with the first job.
    pub(crate) fn take_stock(&mut self, now: Now) {
        let mut reliefs = Vec::new();
        let on_host =
            |used: &MemoryUse| Some(((used.job, self.world.view.roster.find(&used.host)?), Amount::of(used.megabytes)));
        let mut uses: ahash::AHashMap<_, _> = self.memory_uses.iter().filter_map(on_host).collect();
        let may_have_relief = self.has_timed_claims || !uses.is_empty();
        for (&job, Running { bucket, shares, started, .. }) in self.running.iter().take_while(|_| may_have_relief) {
            for (claim, share, times) in
                (0..shares.len()).flat_map(|index| self.catalogue.get(*bucket).claims_of(&shares[..=index]))
            {
                let (Some(host), held) = (share.host, claim.held_after(now.seconds.saturating_sub(*started)) * times)
                else {
                    continue;
                };
                let used = uses.get_mut(&(job, host)).filter(|_| claim.resource == builtin::MEM);
                let in_use = used.as_ref().map_or(Amount::ZERO, |used| held.min(**used));
                used.into_iter().for_each(|used| *used = *used - in_use);
                reliefs.push((claim.resource, host, claim.peak * times - held, in_use));
            }
        }
        self.world.take_stock(&self.rules, now, reliefs);
        if let Some(backfill) = &mut self.backfill {
            backfill.review_drains(&mut self.running, &self.world, &self.catalogue, now.seconds);
        }
        if let (Some(backfill), mut scene) = self.scene(now) {
            backfill.review(&mut scene);
        }
        (self.blocker, self.is_surveyed) = (None, true);
    }

    pub(crate) fn is_queue_open(&self, bucket: BucketId, now: Now) -> bool {
        let queue = self.rules.policy.queues[self.bucket(bucket).queue].as_ref();
        queue.is_ok_and(|queue| queue.gate.is_open_at(now.minute_of_week))
    }

    pub(crate) fn turn_of(&self, bucket: BucketId, (&job, &submitted): (&JobId, &u64)) -> Turn {
        let crate::Bucket { priority, handicap, .. } = *self.bucket(bucket);
        Turn { priority: Reverse(priority), arrival: submitted + handicap, job, bucket }
    }

    /// The turn of a bucket's first job, or of its first after `job`.
    pub(crate) fn turn_after(&self, bucket: BucketId, job: Option<JobId>) -> Option<Turn> {
        let waiting = &self.waiting[bucket.0 as usize];
        let first = waiting.first_key_value()?;
        let next = job
            .filter(|job| first.0 <= job)
            .map_or(Some(first), |job| waiting.range((Bound::Excluded(job), Bound::Unbounded)).next());
        Some(self.turn_of(bucket, next?))
    }

    /// The one loop that every discipline is a setting of. Each turn comes with the place of its bucket's candidates.
    fn commit(
        &mut self,
        mut turns: Turns<(Turn, u32)>,
        candidates: &mut [Candidates],
        horizon: Option<Turn>,
        now: Now,
    ) -> Vec<JobId> {
        let (mut started, is_surveyed) = (Vec::new(), self.is_surveyed);
        self.world.forget_spent();
        while let Some((turn @ Turn { job, bucket: id, arrival, .. }, first)) =
            turns.pop().filter(|(turn, _)| self.blocker.or(horizon).is_none_or(|last| *turn <= last))
        {
            let (backfill, mut scene) = self.scene(now);
            let (bucket, candidates) = (scene.catalogue.get(id), &mut candidates[first as usize..]);
            let (submitted, waited) =
                (arrival - bucket.handicap, (now.seconds + bucket.handicap).saturating_sub(arrival));
            let outcome = match backfill {
                Some(backfill) => {
                    // A promise is not taken back for a shorter job, so none is made until no new job could pass this one.
                    let may_promise = is_surveyed && waited >= bucket.handicap;
                    backfill.take_turn(Applicant { job, bucket: id, waited }, candidates, may_promise, &mut scene)
                }
                None => place(scene.world, bucket, candidates, waited, &Ceilings::none())
                    .map_or_else(Outcome::Waits, |shares| Outcome::Starts(shares, 0)),
            };
            let goes_on = match outcome {
                Outcome::Starts(shares, until) => {
                    scene.world.post_labels(bucket, &shares, 1);
                    self.run(job, Running { bucket: id, shares, submitted, started: now.seconds, until });
                    self.changing(id, |planner| planner.dequeue(job, id));
                    self.blocker.take_if(|blocker| *blocker == turn);
                    started.push(job);
                    true
                }
                Outcome::Promised => true,
                Outcome::Waits(_) if self.discipline == Discipline::Fifo => {
                    self.blocker = if self.is_hopeless(id) { self.blocker } else { Some(turn) };
                    false
                }
                Outcome::Waits(miss) => {
                    self.undecided.extend((miss == Miss::Undecided).then_some(id));
                    // The same job will not fit later in this cycle either, unless another's start can make it.
                    self.bucket(id).is_fickle()
                }
            };
            if let Some(later) = goes_on.then(|| self.turn_after(id, Some(job))).flatten() {
                turns.push((later, first));
            }
        }
        started
    }

    fn dequeue(&mut self, job: JobId, bucket: BucketId) {
        let waiting = &mut self.waiting[bucket.0 as usize];
        match waiting.first_entry().filter(|first| *first.key() == job) {
            Some(first) => _ = first.remove(),
            None => _ = waiting.remove(&job),
        }
    }
}
