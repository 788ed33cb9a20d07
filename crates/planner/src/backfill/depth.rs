//! Which blocked jobs are due a promise.
//!
//! The depth is counted for each host, and for each pool or limit that jobs wait for. So a line of jobs that wait for
//! scarce hosts or licences does not use up the protection of a wide job elsewhere.

use std::sync::Arc;

use ahash::AHashMap;
use model::HostSet;

use super::Scene;
use crate::{BucketId, common::Account, sieve::Sieve};

/// The most promises in all, unless the depth is more.
const MOST_PROMISES: u32 = 100;
/// The bytes of buckets' host sets that are kept.
const MOST_KEPT_BYTES: usize = 64 << 20;

/// What a blocked job waits for.
#[derive(Clone)]
pub enum Concern {
    Hosts(Arc<HostSet>),
    Account(Account),
}

impl Concern {
    pub fn is_about(&self, account: Account) -> bool {
        matches!(self, Concern::Account(awaited) if *awaited == account)
    }
}

#[derive(Default)]
pub struct Depths {
    pub most: u32,
    all: u32,
    /// By host, the promises of jobs that could use it; and the hosts where those are enough.
    by_host: Vec<u32>,
    served: HostSet,
    by_account: AHashMap<Account, u32>,
    /// The hosts that each bucket could ever use, and the terms that those are made from.
    hosts: AHashMap<BucketId, Arc<HostSet>>,
    pub lasting: Sieve,
    /// By bucket: the time before which no promise is tried for it.
    shelved: Vec<u64>,
}

impl Depths {
    pub fn new(most: u32) -> Self {
        Depths { most, ..Depths::default() }
    }

    pub fn clear(&mut self) {
        if self.all > 0 {
            self.by_host.fill(0);
            self.by_account.clear();
            (self.all, self.served) = (0, HostSet::empty(self.by_host.len()));
        }
    }

    pub fn count(&mut self, concern: &Concern, change: i32) {
        self.all = self.all.wrapping_add_signed(change);
        match concern {
            Concern::Account(account) => {
                let count = self.by_account.entry(*account).or_default();
                *count = count.wrapping_add_signed(change);
            }
            // No host can reach such a depth before all do.
            Concern::Hosts(_) if self.most >= MOST_PROMISES => {}
            Concern::Hosts(hosts) => {
                for host in hosts.iter() {
                    let count = &mut self.by_host[host.index()];
                    *count = count.wrapping_add_signed(change);
                    self.served.set(host, *count >= self.most);
                }
            }
        }
    }

    pub fn shelve(&mut self, bucket: BucketId, until: u64) {
        self.shelved.resize(self.shelved.len().max(bucket.0 as usize + 1), 0);
        self.shelved[bucket.0 as usize] = until;
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.all >= MOST_PROMISES.max(self.most)
    }

    pub fn unshelve_all(&mut self) {
        self.shelved.clear();
    }

    /// Whether it is known that the bucket can never run.
    #[inline]
    pub fn is_shelved(&self, bucket: BucketId) -> bool {
        self.shelved.get(bucket.0 as usize) == Some(&u64::MAX)
    }

    /// What a bucket waits for, if fewer promises than the depth are about that. Working out its hosts takes from `steps`.
    #[inline]
    pub fn vacancy_for(&mut self, id: BucketId, scene: &Scene, steps: &mut i64) -> Option<Concern> {
        if self.is_full() || self.shelved.get(id.0 as usize).is_some_and(|&until| scene.now < until) {
            return None;
        }
        let (bucket, count) = (scene.catalogue.get(id), scene.world.hosts.len());
        if self.by_host.len() != count {
            (self.by_host, self.served) = (vec![0; count], HostSet::empty(count));
        }
        if self.hosts.len() * count / 8 > MOST_KEPT_BYTES {
            self.hosts.clear();
        }
        let hosts = self.hosts.entry(id).or_insert_with(|| {
            *steps -= 100 + count as i64 / 20;
            let each =
                (0..bucket.needs.len()).map(|need| self.lasting.ever_usable(scene.world, bucket, need, scene.rules));
            Arc::new(each.reduce(|all, more| all.union(&more)).unwrap_or_default())
        });
        let Some(first) = hosts.iter().next() else {
            self.shelve(id, u64::MAX);
            return None;
        };
        match scene.world.lacking_in_common(bucket, first) {
            Some(account) => self
                .by_account
                .get(&account)
                .is_none_or(|&count| count < self.most)
                .then_some(Concern::Account(account)),
            None => (!hosts.is_within(&self.served)).then(|| Concern::Hosts(hosts.clone())),
        }
    }
}
