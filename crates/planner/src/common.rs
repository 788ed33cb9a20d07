//! What jobs draw on in common wherever they run: pools, and the limits that are not for each host.

use model::{HostIndex, ResourceId};
use smallvec::SmallVec;

use crate::{amount::Amount, bucket::Bucket, share::Share, world::World};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Account {
    Limit(u32),
    Pool(ResourceId, usize),
}

/// What a job takes from one account, and what is left in it.
pub struct Cost {
    pub account: Account,
    pub amount: Amount,
    pub left: Amount,
}

impl World {
    #[inline]
    pub fn common_costs(&self, bucket: &Bucket, shares: &[Share]) -> SmallVec<[Cost; 2]> {
        let mut costs = SmallVec::<[Cost; 2]>::new();
        let mut add = |account, amount, left| match costs.iter_mut().find(|cost| cost.account == account) {
            Some(cost) => cost.amount += amount,
            None => costs.push(Cost { account, amount, left }),
        };
        for (index, share) in shares.iter().enumerate().filter(|(_, share)| bucket.draws_in_common && share.tasks > 0) {
            for counter in bucket.counters.iter().filter(|counter| !counter.is_per_host) {
                let (fixed, each) = self.counter_cost(bucket, counter, &shares[..=index]);
                self.counter_room(counter, share.host)
                    .into_iter()
                    .for_each(|left| add(Account::Limit(counter.id), fixed + each * share.tasks.into(), left));
            }
            for (claim, _, times) in bucket.claims_of(&shares[..=index]) {
                let Some(stock) = &self.stocks[claim.resource.index()] else { continue };
                let account = share.host.map(|host| stock.account(host)).or(stock.only_pool());
                if let Some(pool) = account.filter(|&account| stock.is_pool(account)) {
                    add(Account::Pool(claim.resource, pool), claim.peak * times, stock.free_in(pool));
                }
            }
        }
        costs
    }

    /// An account that has too little for a simple job wherever it runs. `host` is any that it could use.
    #[inline]
    pub fn lacking_in_common(&self, bucket: &Bucket, host: HostIndex) -> Option<Account> {
        let ([need], true) = (&bucket.needs[..], bucket.draws_in_common) else { return None };
        let is_everywhere = |account: &Account| match *account {
            Account::Limit(id) => bucket
                .counters
                .iter()
                .any(|counter| counter.id == id && counter.hosts == crate::bucket::CounterHosts::All),
            Account::Pool(resource, pool) => {
                self.stocks[resource.index()].iter().any(|stock| stock.only_pool() == Some(pool))
            }
        };
        let lack = |choice| self.shortages(bucket, [0, choice], host, *need.slots.start()).find(is_everywhere);
        (0..need.choices.len()).map(lack).reduce(|first, other| other.and(first)).flatten()
    }

    /// Whether some account may be what keeps so many of a part's tasks from a host.
    #[inline]
    pub fn is_short_in_common(&self, bucket: &Bucket, need: usize, host: HostIndex, tasks: u32) -> bool {
        let is_short = |choice| self.shortages(bucket, [need, choice], host, tasks).next().is_some();
        bucket.draws_in_common && (0..bucket.needs[need].choices.len()).any(is_short)
    }

    fn shortages(
        &self,
        bucket: &Bucket,
        [need, choice]: [usize; 2],
        host: HostIndex,
        tasks: u32,
    ) -> impl Iterator<Item = Account> {
        let share = Share { host: Some(host), tasks, need: need as u32, choice: choice as u16, is_exclusive: false };
        self.common_costs(bucket, &[share]).into_iter().filter(|cost| cost.amount > cost.left).map(|cost| cost.account)
    }
}
