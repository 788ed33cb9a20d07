//! Decisions: which waiting jobs start where.
//!
//! Jobs with the same needs share a bucket. A cycle has the matcher select and rank hosts for all buckets in parallel,
//! against load less what is reserved. One thread then takes jobs in priority order and draws hosts from their
//! buckets' cursors, asking the ledger about each. Only that thread allocates, so nothing is over-committed and the
//! decisions are the same at every thread count. A job that does not fit ends its bucket's turn, so a cycle costs
//! no more for the jobs behind it. Reasons are worked out only when someone asks.
//!
//! There is no I/O here, and the time is an argument.

mod admission;
mod amount;
mod bounds;
mod bucket;
mod candidates;
mod catalogue;
mod cycle;
mod farm;
mod need;
mod place;
mod reasons;
mod room;
mod stock;
mod turns;
mod world;

use std::{collections::VecDeque, sync::Arc};

pub use admission::{Admitted, Refusal, Rules};
use ahash::AHashMap;
use bucket::Bucket;
use catalogue::Catalogue;
pub use cycle::Timings;
use model::{HostName, JobId, ResourceId, Snapshot};
pub use reasons::Explainer;
use world::{Share, Shares, World};

/// The time, as the caller tells it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Seconds on any clock that never runs back.
    pub seconds: u64,
    /// Local time, for dispatch windows: minutes since the start of Sunday.
    pub minute_of_week: u32,
}

/// What a job that does not fit means for those behind it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discipline {
    /// They wait, unless it can never run or its queue is closed.
    Fifo,
    /// They go ahead.
    FirstFit,
}

/// Stands for all jobs with the same needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BucketId(u32);

/// How much memory a running job was using on a host when that host's load was sampled.
#[derive(Clone, Debug)]
pub struct MemoryUse {
    /// The job.
    pub job: JobId,
    /// The host.
    pub host: HostName,
    /// The megabytes.
    pub megabytes: f64,
}

#[derive(Clone, Copy, Debug)]
struct Waiting {
    job: JobId,
    submitted: u64,
}

#[derive(Debug)]
struct Running {
    bucket: BucketId,
    shares: Shares,
    submitted: u64,
    started: u64,
}

/// The waiting jobs, the ledger of the running ones, and the cycle that moves jobs from one to the other.
pub struct Planner {
    rules: Arc<Rules>,
    discipline: Discipline,
    catalogue: Catalogue,
    /// By bucket, in job order.
    waiting: Vec<VecDeque<Waiting>>,
    running: AHashMap<JobId, Running>,
    world: World,
    memory_uses: Vec<MemoryUse>,
    /// The matcher of all the buckets that there were at the last whole cycle.
    matcher: Option<cycle::Matching>,
    /// The buckets to try in the next cycle, unless load or a release has made all worth trying.
    fresh: Option<Vec<BucketId>>,
    /// Under `fifo`, the job that the others wait behind.
    blocker: Option<cycle::Turn>,
    /// The buckets that another job's start can make fit, which every cycle tries.
    fickle: Vec<BucketId>,
    /// The buckets for which the last search ran out of steps.
    undecided: ahash::AHashSet<BucketId>,
    has_timed_claims: bool,
    /// Those of the last cycle.
    pub timings: Timings,
}

impl Planner {
    /// A planner with no jobs, for a cluster that `snapshot` shows with all its load.
    pub fn new(rules: Arc<Rules>, discipline: Discipline, snapshot: &Snapshot) -> Self {
        let (world, (waiting, running, memory_uses, catalogue)) =
            (World::new(&rules, snapshot, None), Default::default());
        Planner {
            rules,
            discipline,
            catalogue,
            waiting,
            running,
            world,
            memory_uses,
            matcher: None,
            fresh: None,
            blocker: None,
            fickle: Vec::new(),
            undecided: Default::default(),
            has_timed_claims: false,
            timings: Timings::default(),
        }
    }

    /// What is wrong with hosts' `ACCEPT` expressions, and with queues' lists of hosts.
    pub fn host_faults(&self) -> &[String] {
        &self.world.farm.faults
    }

    /// The bucket for a job, made if it is the first of its kind.
    pub fn bucket_for(&mut self, job: &Admitted) -> Result<BucketId, Refusal> {
        let id = self.catalogue.bucket_for(job, &self.rules, &mut self.world)?;
        if id.0 as usize == self.waiting.len() {
            let bucket = self.catalogue.get(id);
            self.waiting.push(VecDeque::new());
            self.fickle.extend(bucket.is_fickle().then_some(id));
            self.has_timed_claims |=
                bucket.needs.iter().flat_map(|need| &need.choices).flatten().any(|claim| !claim.phases.is_empty());
            // A pool's level is written into its hosts' cells only while some bucket reads it.
            self.fresh.take_if(|_| std::mem::take(&mut self.world.is_view_stale));
        }
        Ok(id)
    }

    /// Adds a job to those that wait.
    pub fn submit(&mut self, job: JobId, bucket: BucketId, now: Now) {
        self.enqueue(bucket, Waiting { job, submitted: now.seconds });
    }

    fn enqueue(&mut self, bucket: BucketId, waiting: Waiting) {
        let queue = &mut self.waiting[bucket.0 as usize];
        // Behind a job that did not fit there is nothing new to try.
        self.fresh.iter_mut().filter(|_| queue.is_empty()).for_each(|fresh| fresh.push(bucket));
        let is_last = queue.back().is_none_or(|last| last.job < waiting.job);
        queue.insert(
            if is_last { queue.len() } else { queue.partition_point(|other| other.job < waiting.job) },
            waiting,
        );
    }

    /// Takes newer load, which must have the schema of the rules, and the jobs' use of memory at the same moment.
    pub fn observe(&mut self, snapshot: &Snapshot, memory_uses: Vec<MemoryUse>) {
        if !Arc::ptr_eq(&snapshot.roster, &self.world.reported.roster) {
            let moved = World::new(&self.rules, snapshot, Some(&self.world));
            let old = std::mem::replace(&mut self.world, moved).reported.roster;
            self.catalogue.forget_verdicts(&self.rules, &self.world);
            self.matcher = None;
            self.fickle =
                (0..self.waiting.len() as u32).map(BucketId).filter(|&id| self.bucket(id).is_fickle()).collect();
            for Running { bucket, shares, .. } in self.running.values_mut() {
                // A share on a host that has left still counts against limits, until its job ends.
                shares.iter_mut().for_each(|share| {
                    share.host = share.host.and_then(|host| snapshot.roster.find(old.names[host.index()].as_str()))
                });
                self.world.post_job(self.catalogue.get(*bucket), shares, 1);
            }
        }
        self.world.reported.load.clone_from(&snapshot.load);
        self.world.reported.strings.catch_up(&snapshot.strings);
        (self.memory_uses, self.fresh) = (memory_uses, None);
    }

    /// Frees all that a job holds. Nothing else does, not even the end of its run limit.
    pub fn release(&mut self, job: JobId) {
        self.take_back(job);
    }

    /// Frees all that a job holds, and lets it wait again in its old place.
    pub fn requeue(&mut self, job: JobId) {
        if let Some(Running { bucket, submitted, .. }) = self.take_back(job) {
            self.enqueue(bucket, Waiting { job, submitted });
        }
    }

    fn take_back(&mut self, job: JobId) -> Option<Running> {
        let running = self.running.remove(&job)?;
        self.world.post_job(self.catalogue.get(running.bucket), &running.shares, -1);
        self.fresh = None;
        Some(running)
    }

    /// A running job's hosts, in the order in which they were taken, and its slots on each.
    pub fn hosts_of(&self, job: JobId) -> Option<Vec<(&HostName, u32)>> {
        let mut hosts = indexmap::IndexMap::<_, u32>::new();
        for &Share { host, tasks, .. } in self.running.get(&job)?.shares.iter().filter(|share| share.tasks > 0) {
            host.into_iter().for_each(|host| *hosts.entry(self.world.view.name(host)).or_default() += tasks);
        }
        Some(hosts.into_iter().collect())
    }

    /// All that a running job reserved at its start, by resource.
    pub fn reserved_by(&self, job: JobId) -> Vec<(ResourceId, f64)> {
        let mut totals = indexmap::IndexMap::<_, f64>::new();
        for Running { bucket, shares, .. } in self.running.get(&job).into_iter() {
            for (claim, _, times) in
                (0..shares.len()).flat_map(|index| self.catalogue.get(*bucket).claims_of(&shares[..=index]))
            {
                *totals.entry(claim.resource).or_default() += (claim.peak * times).get();
            }
        }
        totals.into_iter().collect()
    }

    /// Whether the ledger holds nothing at all.
    pub fn is_ledger_empty(&self) -> bool {
        self.world.is_empty()
    }

    fn bucket(&self, id: BucketId) -> &Bucket {
        self.catalogue.get(id)
    }
}
