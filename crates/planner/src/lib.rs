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
mod allocation;
mod amount;
mod backfill;
mod bounds;
mod bucket;
mod candidates;
mod catalogue;
mod ceilings;
mod census;
mod common;
mod cycle;
mod farm;
mod footprint;
mod layout;
mod ledger;
mod matching;
mod need;
mod place;
mod prospects;
mod reasons;
mod retry;
mod room;
mod run_limit;
mod running;
mod share;
mod sieve;
mod status;
mod stock;
mod turns;
mod wishes;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use admission::{Admitted, Refusal, Rules, UnixGroups};
use ahash::AHashMap;
use backfill::Backfill;
use bucket::Bucket;
use catalogue::Catalogue;
pub use cycle::Timings;
pub use footprint::Footprint;
pub use ledger::Ledger;
use matching::Matching;
pub use model::policy::Discipline;
use model::{HostName, JobId, Snapshot, Text, reason::Reason};
use prospects::Prospects;
pub use reasons::Explainer;
use serde::{Deserialize, Serialize};
use share::Running;
pub use status::HostStatus;
use world::World;

/// The time, as the caller tells it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Seconds on any clock that never runs back.
    pub seconds: u64,
    /// Local time, for dispatch windows: minutes since the start of Sunday.
    pub minute_of_week: u32,
}

/// Stands for all jobs with the same needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BucketId(u32);

/// How much memory a running job was using on a host when that host's load was sampled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryUse {
    /// The job.
    pub job: JobId,
    /// The host.
    pub host: Text,
    /// The megabytes.
    pub megabytes: f64,
}

/// What a host's agent and the administrator allow on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// `badmin hclose`
    pub is_closed: bool,
    /// Its agent is not in touch with the scheduler.
    pub is_unreachable: bool,
    /// The only users whose jobs it runs, if not all.
    pub users: Option<Arc<[Text]>>,
    /// The users whose jobs keep failing on it. It takes only those of their jobs that have no other host to go to.
    pub barred_users: Vec<Text>,
}

impl Access {
    fn closure(&self) -> Option<Reason> {
        self.is_closed.then(|| Reason::Closed("closed".into())).or(self.is_unreachable.then_some(Reason::Unreachable))
    }
}

/// The waiting jobs, the ledger of the running ones, and the cycle that moves jobs from one to the other.
pub struct Planner {
    rules: Arc<Rules>,
    discipline: Discipline,
    catalogue: Catalogue,
    /// By bucket: each job, and when it was submitted.
    waiting: Vec<BTreeMap<JobId, u64>>,
    running: AHashMap<JobId, Running>,
    /// The names of all a running job's hosts, while any has left the cluster.
    absent_hosts: AHashMap<JobId, Vec<Text>>,
    world: World,
    memory_uses: Vec<MemoryUse>,
    backfill: Option<Backfill>,
    /// Whether every waiting job has had its turn since anything was last freed, so that a new one is last in line.
    is_surveyed: bool,
    /// The matchers of the last whole cycle, and of the last other one.
    matcher: Option<Matching>,
    small_matcher: Option<Matching>,
    /// The buckets to try in the next cycle, unless new load has made all worth trying.
    fresh: Option<Vec<BucketId>>,
    has_freed: bool,
    last_cycle: u64,
    /// The first turn of each bucket that is not hopeless, kept only between whole cycles.
    heads: Option<BTreeSet<cycle::Turn>>,
    prospects: Prospects,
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
        let mut backfill = discipline.depth().map(Backfill::new);
        if let Some(backfill) = &mut backfill {
            backfill.drains.set_timeout(rules.policy.drain_timeout);
        }
        Planner {
            rules,
            discipline,
            catalogue,
            waiting,
            running,
            world,
            memory_uses,
            matcher: None,
            small_matcher: None,
            backfill,
            is_surveyed: true,
            fresh: None,
            has_freed: false,
            last_cycle: 0,
            heads: None,
            prospects: Prospects::default(),
            absent_hosts: AHashMap::new(),
            blocker: None,
            fickle: Vec::new(),
            undecided: Default::default(),
            has_timed_claims: false,
            timings: Timings::default(),
        }
    }

    /// What is wrong with hosts' `ACCEPT` expressions and coordinates, and with queues' lists of hosts.
    pub fn host_faults(&self) -> &[String] {
        &self.world.farm.faults
    }

    /// The bucket for a job, made if it is the first of its kind.
    pub fn bucket_for(&mut self, job: &Admitted) -> Result<BucketId, Refusal> {
        let id = self.catalogue.bucket_for(job, &self.rules, &mut self.world)?;
        self.note_bucket(id);
        Ok(id)
    }

    /// Makes room for a bucket, if the catalogue has just made it.
    fn note_bucket(&mut self, id: BucketId) {
        if (id.0 as usize) < self.waiting.len() {
            return;
        }
        let bucket = self.catalogue.get(id);
        self.waiting.push(BTreeMap::new());
        if bucket.is_fickle() {
            self.fickle.push(id);
        }
        self.has_timed_claims |=
            bucket.needs.iter().flat_map(|need| &need.choices).flatten().any(|claim| !claim.phases.is_empty());
        // A pool's level is written into its hosts' cells only while some bucket reads it.
        if std::mem::take(&mut self.world.is_view_stale) {
            self.fresh = None;
        }
        // The idle hosts know only the lists and resources of the buckets that there were.
        self.prospects.forget_idle_hosts();
    }

    /// Adds a job to those that wait.
    pub fn submit(&mut self, job: JobId, bucket: BucketId, now: Now) {
        self.enqueue(job, bucket, now.seconds);
    }

    fn enqueue(&mut self, job: JobId, bucket: BucketId, submitted: u64) {
        // Behind a job that did not fit there is nothing new to try.
        let is_first = self.waiting[bucket.0 as usize].first_key_value().is_none_or(|(first, _)| job < *first);
        self.fresh.iter_mut().filter(|_| is_first).for_each(|fresh| fresh.push(bucket));
        self.changing(bucket, |planner| planner.waiting[bucket.0 as usize].insert(job, submitted));
    }

    /// Takes a job from those that wait, and says whether it was there.
    pub fn withdraw(&mut self, job: JobId, bucket: BucketId) -> bool {
        self.has_freed |= self.blocker.is_some()
            | self.backfill.as_mut().is_some_and(|backfill| backfill.withdraw(job, &self.catalogue));
        self.changing(bucket, |planner| planner.waiting[bucket.0 as usize].remove(&job).is_some())
    }

    /// Takes newer load, which must have the schema of the rules, and the jobs' use of memory at the same moment.
    pub fn observe(&mut self, snapshot: &Snapshot, memory_uses: Vec<MemoryUse>) {
        if !Arc::ptr_eq(&snapshot.roster, &self.world.reported.roster) {
            let moved = World::new(&self.rules, snapshot, Some(&self.world));
            let old = std::mem::replace(&mut self.world, moved).reported.roster;
            self.catalogue.forget_verdicts(&self.rules, &self.world);
            (self.matcher, self.small_matcher) = (None, None);
            if let Some(backfill) = &mut self.backfill {
                *backfill = Backfill::carrying(backfill.depth(), backfill, &old, |_, bucket| Some(bucket));
            }
            self.fickle = self.buckets().filter(|&id| self.bucket(id).is_fickle()).collect();
            self.prospects = Prospects::default();
            self.resettle(&old);
        }
        self.backfill.iter_mut().for_each(Backfill::forget_load);
        self.world.reported.load.clone_from(&snapshot.load);
        self.world.reported.strings.catch_up(&snapshot.strings);
        (self.memory_uses, self.fresh) = (memory_uses, None);
    }

    /// Has the next cycle try every job again, because time has passed.
    pub fn reconsider(&mut self) {
        self.has_freed = true;
    }

    /// Says which hosts take work, and whose. Say it again whenever the roster has changed.
    pub fn set_access(&mut self, access_of: impl Fn(&HostName) -> Access) {
        self.world.access = self.world.reported.roster.names.iter().map(access_of).collect();
        (self.fresh, self.heads) = (None, None);
        self.prospects = Prospects::default();
        if let Some(backfill) = &mut self.backfill {
            backfill.forget_verdicts();
            backfill.follow_reachability(
                &self.world.reported.roster,
                |host| self.world.access[host.index()].is_unreachable,
                |job, bucket| self.waiting[bucket.0 as usize].contains_key(&job),
            );
        }
    }

    /// Takes over what the planner that this one replaces knew beyond its jobs: the labels that `prefer` goes by, and
    /// the reservations. Call it once the jobs are entered, and before the first cycle.
    pub fn succeed(&mut self, earlier: &Planner) {
        self.world.remember_labels(earlier.world.labels());
        let (Some(depth), Some(old)) = (self.discipline.depth(), &earlier.backfill) else { return };
        // The reservations' times hang on the order in which jobs with no limit were expected to end.
        for (job, running) in &mut self.running {
            if let Some(before) = earlier.running.get(job) {
                running.until = before.until;
            }
        }
        let bucket_now = |job, before| {
            let bucket = self.catalogue.counterpart(&earlier.catalogue, before)?;
            self.waiting[bucket.0 as usize].contains_key(&job).then_some(bucket)
        };
        let mut backfill = Backfill::carrying(depth, old, &earlier.world.reported.roster, bucket_now);
        backfill.drains.set_timeout(self.rules.policy.drain_timeout);
        self.backfill = Some(backfill);
    }

    fn bucket(&self, id: BucketId) -> &Bucket {
        self.catalogue.get(id)
    }
}
