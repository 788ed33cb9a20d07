//! The planner as it stands, for showing.

use matcher::Matches;
use model::{
    HostIndex, JobId, ResourceId, Snapshot, Text,
    builtin::{MAXMEM, MEM},
    reason::{Promised, Reason},
};

use crate::{BucketId, Planner, ceilings::UNKNOWN, sieve::Sieve};

/// One host in the ledger.
pub struct HostStatus<'a> {
    /// Why it takes no work, if it does not.
    pub closure: Option<&'a Reason>,
    /// Its slots.
    pub slots: u32,
    /// Those that our jobs have.
    pub used: u32,
    /// Its `JL/U`.
    pub slots_per_user: Option<u32>,
    /// Whether an exclusive job has it.
    pub is_locked: bool,
    /// What is reserved on it, or in a pool that it shares.
    pub reserved: Vec<(ResourceId, f64)>,
    /// The megabytes that another job could reserve there, if the host reports its memory.
    pub available_memory: Option<f64>,
}

impl Planner {
    /// The cluster as it was last observed.
    pub fn snapshot(&self) -> &Snapshot {
        &self.world.reported
    }

    /// The same as a select sees it: less the slots and reservations of running jobs.
    pub fn view(&self) -> &Snapshot {
        &self.world.view
    }

    /// What the ledger holds of one of the snapshot's hosts.
    pub fn host_status(&self, host: HostIndex) -> HostStatus<'_> {
        let (world, state) = (&self.world, self.world.hosts[host.index()]);
        let reserved = world.stocks.iter().flatten().map(|stock| (stock.resource, stock.held(host).get()));
        HostStatus {
            closure: world.closures.get(&host),
            slots: state.slots,
            used: state.used,
            slots_per_user: world.farm.user_limits[host.index()],
            is_locked: state.locks > 0,
            reserved: reserved.filter(|(_, amount)| *amount != 0.0).collect(),
            available_memory: self.available_memory(host),
        }
    }

    fn available_memory(&self, host: HostIndex) -> Option<f64> {
        let reported = self.world.reported.value(host, MEM).number()?;
        let available = match &self.world.stocks[MEM.index()] {
            Some(stock) => stock.free(host).get(),
            None => reported.min(self.world.reported.value(host, MAXMEM).number().unwrap_or(reported)),
        };
        Some(available.max(0.0).floor())
    }

    /// The hosts that a list names, or the first of its words that names none.
    pub fn hosts_named(&self, names: &model::policy::NameList) -> Result<model::HostSet, crate::Refusal> {
        crate::farm::check_names(names, &self.rules.policy, &self.world.view)?;
        Ok(names.hosts(&self.rules.policy.host_groups, &self.world.view.roster))
    }

    /// How many open hosts a bucket's jobs could use at some load.
    pub fn usable_hosts(&self, bucket: BucketId) -> usize {
        let usable = Sieve::default().ever_usable(&self.world, self.bucket(bucket), 0, &self.rules);
        let states = usable.iter().map(|host| self.world.hosts[host.index()]);
        states.filter(|state| state.is_open && state.slots > 0).count()
    }

    /// Whether every host that a bucket's jobs could use is barred to their user.
    pub fn has_only_barred_hosts(&self, bucket: BucketId) -> bool {
        let bucket = self.bucket(bucket);
        let usable = Sieve::default().ever_usable(&self.world, bucket, 0, &self.rules);
        let mut accesses = usable.iter().map(|host| self.world.access.get(host.index()));
        accesses.all(|access| access.is_some_and(|access| access.barred_users.contains(&bucket.consumer.user)))
    }

    /// Every bucket that has been made.
    pub fn buckets(&self) -> impl ExactSizeIterator<Item = BucketId> + use<> {
        (0..self.waiting.len() as u32).map(BucketId)
    }

    /// How many jobs hold something.
    pub fn running_jobs(&self) -> usize {
        self.running.len()
    }

    /// How many of a bucket's jobs wait.
    pub fn waiting_in(&self, bucket: BucketId) -> usize {
        self.waiting[bucket.0 as usize].len()
    }

    /// What the last whole cycle found.
    pub fn matches(&self) -> Option<Matches<'_>> {
        Some(self.matcher.as_ref()?.matcher.matches())
    }

    /// The hosts with a free slot that passed a bucket's select in the last whole cycle, if the bucket was there.
    pub fn matching_hosts(&self, bucket: BucketId) -> Option<usize> {
        let matching = self.matcher.as_ref()?;
        Some(matching.matcher.matches().count(matching.find(self.bucket(bucket).needs[0].select)?))
    }

    /// What backfill has promised a waiting job.
    pub fn promise_to(&self, job: JobId) -> Option<Promised> {
        let start = self.backfill.as_ref()?.start_of(job)?;
        Some(if start < UNKNOWN { Promised::By(start) } else { Promised::WhenDrained })
    }

    /// The slots that are free and kept for promised jobs: each job, its queue, a host, and so many slots there.
    pub fn kept_slots(&self) -> Vec<(JobId, &Text, HostIndex, u32)> {
        let (mut kept, mut left) = (Vec::new(), ahash::AHashMap::new());
        for (job, id, hosts) in self.backfill.iter().flat_map(|backfill| backfill.placements()) {
            let (bucket, queues) = (self.bucket(id), &self.rules.policy.queues);
            for (host, tasks) in hosts {
                let left = left.entry(host).or_insert(self.world.hosts[host.index()].free());
                let slots = if bucket.needs.iter().any(|need| need.is_exclusive) || tasks == 0 {
                    *left
                } else {
                    tasks.min(*left)
                };
                *left -= slots;
                kept.extend(
                    queues.get_index(bucket.queue).filter(|_| slots > 0).map(|(queue, _)| (job, queue, host, slots)),
                );
            }
        }
        kept
    }
}
