//! The jobs that hold something.

use indexmap::IndexMap;
use model::{HostName, JobId, Roster, Text};

use crate::{Planner, Running, share::Share};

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

    /// Posts a job's shares on the hosts of these names. One on a host that has left still counts against limits, and
    /// is on that host again if it returns.
    pub(crate) fn settle(&mut self, job: JobId, mut running: Running, hosts: Vec<Text>) {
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

    /// A running job's hosts, in the order in which they were taken, and its slots on each.
    pub fn hosts_of(&self, job: JobId) -> Option<Vec<(&HostName, u32)>> {
        let mut hosts = IndexMap::<_, u32>::new();
        for &Share { host, tasks, .. } in self.running.get(&job)?.shares.iter().filter(|share| share.tasks > 0) {
            host.into_iter().for_each(|host| *hosts.entry(self.world.view.name(host)).or_default() += tasks);
        }
        Some(hosts.into_iter().collect())
    }

    /// Whether the ledger holds nothing at all.
    pub fn is_ledger_empty(&self) -> bool {
        self.world.is_empty()
    }
}
