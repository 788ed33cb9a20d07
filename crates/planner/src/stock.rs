//! One reservable resource: an account for each host, and one for each pool.

use model::{Better, HostIndex, ResourceId, Snapshot, bookkeeping::Note, builtin::*};

use crate::amount::Amount;

#[derive(Clone, Copy, Debug, Default)]
struct Account {
    reserved: Amount,
    /// What running jobs have reserved and no longer hold, and what they hold and already use.
    ended: Amount,
    in_use: Amount,
    /// The most that may be reserved.
    limit: Amount,
    reported: f64,
}

#[derive(Clone)]
pub struct Stock {
    pub resource: ResourceId,
    /// Reserving adds to it, as to a run queue, and nothing bounds it.
    pub is_rising: bool,
    /// The hosts', and then the pools'.
    accounts: Vec<Account>,
    /// By host, if there are pools.
    account_of: Option<Vec<usize>>,
    /// By pool.
    members: Vec<Vec<HostIndex>>,
    hosts: usize,
}

/// The static resource that bounds a load index.
pub fn total_of(resource: ResourceId) -> Option<ResourceId> {
    [(MEM, MAXMEM), (SWP, MAXSWP), (TMP, MAXTMP)]
        .into_iter()
        .find(|(index, _)| *index == resource)
        .map(|(_, total)| total)
}

impl Stock {
    pub fn new(resource: ResourceId, reported: &Snapshot) -> Self {
        let (hosts, mut members) = (reported.host_count(), Vec::new());
        let account_of = Note::Pool(resource).find(reported.schema()).map(|pools| {
            let account = |(host, &pool): (HostIndex, &f64)| {
                if pool.is_nan() {
                    return host.index();
                }
                members.resize(members.len().max(pool as usize + 1), Vec::new());
                members[pool as usize].push(host);
                hosts + pool as usize
            };
            reported.hosts().zip(reported.cells(pools)).map(account).collect()
        });
        let (is_rising, accounts) =
            (reported.schema()[resource].better == Better::Less, vec![Account::default(); hosts + members.len()]);
        let mut stock = Stock { resource, is_rising, accounts, account_of, members, hosts };
        stock.count(reported);
        stock
    }

    #[inline]
    pub fn account(&self, host: HostIndex) -> usize {
        self.account_of.as_ref().map_or(host.index(), |accounts| accounts[host.index()])
    }

    pub fn is_pool(&self, account: usize) -> bool {
        account >= self.hosts
    }

    /// The account of a host that has left, where there is no doubt of it.
    pub fn only_pool(&self) -> Option<usize> {
        (self.members.len() == 1).then_some(self.hosts)
    }

    #[inline]
    pub fn free(&self, host: HostIndex) -> Amount {
        self.free_in(self.account(host))
    }

    #[inline]
    pub fn free_in(&self, account: usize) -> Amount {
        self.accounts[account].limit - self.accounts[account].reserved
    }

    /// What running jobs hold now of the host's own, or of its pool.
    pub fn held(&self, host: HostIndex) -> Amount {
        let account = &self.accounts[self.account(host)];
        account.reserved - account.ended
    }

    /// The value that a select sees.
    #[inline]
    pub fn level(&self, account: usize) -> f64 {
        let Account { reserved, ended, in_use, reported, .. } = self.accounts[account];
        match reserved - ended - in_use {
            Amount::ZERO => reported,
            charge => {
                (if self.is_rising { Amount::of(reported) + charge } else { Amount::of(reported) - charge }).get()
                    + 0.0 * reported
            }
        }
    }

    #[inline]
    pub fn reserve(&mut self, account: usize, amount: Amount) {
        self.accounts[account].reserved += amount;
    }

    pub fn forget_reliefs(&mut self) {
        self.accounts.iter_mut().for_each(|account| (account.ended, account.in_use) = Default::default());
    }

    pub fn relieve(&mut self, host: HostIndex, ended: Amount, in_use: Amount) {
        let account = self.account(host);
        self.accounts[account].ended += ended;
        self.accounts[account].in_use += in_use;
    }

    /// What a job already uses is missing from the reported amount, so it is not charged a second time.
    pub fn count(&mut self, reported: &Snapshot) {
        let (values, totals) =
            (reported.cells(self.resource), total_of(self.resource).map(|total| reported.cells(total)));
        let of_pool = |members: &Vec<HostIndex>| {
            members.iter().map(|host| values[host.index()]).find(|value| !value.is_nan()).unwrap_or(f64::NAN)
        };
        for (index, (account, value)) in
            self.accounts.iter_mut().zip(values.iter().copied().chain(self.members.iter().map(of_pool))).enumerate()
        {
            let total = totals
                .and_then(|totals| totals.get(index))
                .filter(|total| !total.is_nan())
                .map_or(Amount::PLENTY, |&total| Amount::of(total));
            account.reported = value;
            account.limit = match value {
                _ if self.is_rising => Amount::PLENTY,
                _ if value.is_nan() => Amount::ZERO,
                _ => (Amount::of(value) + account.in_use).min(total) + account.ended,
            };
        }
    }

    /// Takes all but what is reserved from another stock of the resource, which `cells` show, and shows the difference.
    pub fn copy_load(&mut self, other: &Stock, cells: &mut [f64]) {
        for (index, theirs) in other.accounts.iter().enumerate() {
            let reserved = self.accounts[index].reserved;
            self.accounts[index] = Account { reserved, ..*theirs };
            (reserved != theirs.reserved).then(|| self.show(index, cells, drop));
        }
    }

    /// Makes each limit the most that it could ever be.
    pub fn fill_to_capacity(&mut self, reported: &Snapshot) {
        let (totals, is_dynamic) =
            (total_of(self.resource).map(|total| reported.cells(total)), reported.schema()[self.resource].dynamic);
        for (index, account) in self.accounts.iter_mut().enumerate().filter(|_| is_dynamic) {
            account.limit = match totals.and_then(|totals| totals.get(index)).filter(|total| !total.is_nan()) {
                Some(&total) => Amount::of(total),
                None if account.reported.is_nan() || model::cell::is_given(account.reported) => Amount::PLENTY,
                None => account.limit,
            };
        }
    }

    /// Writes an account's level into the cell of each of its hosts.
    #[inline]
    pub fn show(&self, account: usize, cells: &mut [f64], mut shown: impl FnMut(HostIndex)) {
        let (own, level) = ([HostIndex(account as u32)], self.level(account));
        for &host in account.checked_sub(self.hosts).map_or(&own[..], |pool| &self.members[pool]) {
            cells[host.index()] = level;
            shown(host);
        }
    }

    pub fn show_all(&self, cells: &mut [f64]) {
        let charged = self.accounts.iter().enumerate().filter(|(_, account)| account.reserved != Amount::ZERO);
        charged.for_each(|(account, _)| self.show(account, cells, drop));
    }

    pub fn is_unreserved(&self) -> bool {
        self.accounts.iter().all(|account| account.reserved == Amount::ZERO)
    }
}
