//! The jobs that hold something.

use indexmap::IndexMap;
use model::{Holding, HostName, JobId, JobRequest, ResourceId, Roster, Text};

use crate::{BucketId, Planner, Running, bucket::Bucket, share::Share};

impl Planner {
    /// Frees all that a job holds. Nothing else does, not even the end of its run limit.
    pub fn release(&mut self, job: JobId) {
        self.take_back(job);
    }

    /// Frees all that a job holds, and lets it wait again in its old place.
    pub fn requeue(&mut self, job: JobId) {
        if let Some(Running { bucket, submitted, .. }) = self.take_back(job) {
            self.backfill.iter_mut().for_each(crate::Backfill::reset);
            self.enqueue(job, bucket, submitted);
        }
    }

    fn take_back(&mut self, job: JobId) -> Option<Running> {
        let running = self.running.remove(&job)?;
        self.absent_hosts.remove(&job);
        self.world.post_job(self.catalogue.get(running.bucket), &running.shares, -1);
        self.backfill.iter_mut().for_each(|backfill| backfill.release(job, &running, &self.world, &self.catalogue));
        self.has_freed = true;
        Some(running)
    }

    /// The bucket of a job that an earlier planner started under `requirement`, whatever the rules have become since.
    /// Its request names the one queue that took it.
    pub fn bucket_of_running(&mut self, request: &JobRequest, requirement: &str) -> BucketId {
        let bucket = [requirement, ""].into_iter().find_map(|text| {
            let admitted = self.rules.resumed(request, text)?;
            self.bucket_for(&admitted).ok()
        });
        bucket.expect("any rules take an empty requirement")
    }

    /// Enters such a job.
    pub fn resume(&mut self, job: JobId, bucket: BucketId, holdings: &[Holding], started: u64) {
        let Bucket { needs, run_limit, .. } = self.catalogue.get(bucket);
        let share = |&Holding { tasks, need, choice, is_exclusive, .. }: &Holding| {
            let is_known = needs.get(need as usize).is_some_and(|need| usize::from(choice) < need.choices.len());
            let (need, choice) = if is_known { (need, choice) } else { (0, 0) };
            Share { host: None, tasks, need, choice, is_exclusive }
        };
        let until = self.backfill.as_ref().map_or(0, |backfill| backfill.end_of(*run_limit, started));
        let running =
            Running { bucket, shares: holdings.iter().map(share).collect(), submitted: started, started, until };
        self.settle(job, running, holdings.iter().map(|holding| holding.host.clone()).collect());
        self.fresh = None;
    }

    /// Posts a job's shares on the hosts of these names. One on a host that has left still counts against limits, and
    /// is on that host again if it returns.
    fn settle(&mut self, job: JobId, mut running: Running, hosts: Vec<Text>) {
        running.shares.iter_mut().zip(&hosts).for_each(|(share, host)| share.host = self.world.view.roster.find(host));
        self.world.post_job(self.catalogue.get(running.bucket), &running.shares, 1);
        if running.shares.iter().any(|share| share.host.is_none()) {
            self.absent_hosts.insert(job, hosts);
        }
        self.run(job, running);
    }

    /// Notes a job whose shares are posted.
    #[inline]
    pub(crate) fn run(&mut self, job: JobId, running: Running) {
        self.backfill.iter_mut().for_each(|backfill| backfill.admit(job, &running, &self.catalogue));
        self.running.insert(job, running);
    }

    /// Moves every job from the hosts of an `old` roster to the present world's.
    pub(crate) fn resettle(&mut self, old: &Roster) {
        for (job, running) in std::mem::take(&mut self.running) {
            let names = running.shares.iter().filter_map(|share| Some(old.names[share.host?.index()].as_str().into()));
            let hosts = self.absent_hosts.remove(&job).unwrap_or_else(|| names.collect());
            self.settle(job, running, hosts);
        }
    }

    /// What a running job holds, in the form that [`Planner::resume`] takes.
    pub fn holdings_of(&self, job: JobId) -> Vec<Holding> {
        let absent = self.absent_hosts.get(&job);
        let holding = |(place, &Share { host, tasks, need, choice, is_exclusive }): (usize, &Share)| {
            let present = host.map(|host| self.world.view.name(host).as_str().into());
            Some(Holding { host: present.or_else(|| absent?.get(place).cloned())?, tasks, need, choice, is_exclusive })
        };
        self.running.get(&job).into_iter().flat_map(|running| &running.shares).enumerate().filter_map(holding).collect()
    }

    /// A running job's hosts, in the order in which they were taken, and its slots on each.
    pub fn hosts_of(&self, job: JobId) -> Option<Vec<(&HostName, u32)>> {
        let mut hosts = IndexMap::<_, u32>::new();
        for &Share { host, tasks, .. } in self.running.get(&job)?.shares.iter().filter(|share| share.tasks > 0) {
            host.into_iter().for_each(|host| *hosts.entry(self.world.view.name(host)).or_default() += tasks);
        }
        Some(hosts.into_iter().collect())
    }

    /// All that a running job reserved at its start, by resource.
    pub fn reserved_by(&self, job: JobId) -> Vec<(ResourceId, f64)> {
        let mut totals = IndexMap::<_, f64>::new();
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
}
