//! The cluster as the planner sees it: what was reported, less what the ledger holds.

use std::sync::Arc;

use ahash::AHashMap;
use matcher::{Buckets, HostTest, Spent};
use model::{
    Column, HostIndex, HostSet, Label, ResourceId, Roster, Snapshot, Text, builtin::*, policy::Bound, reason::Reason,
};
use smallvec::SmallVec;

use crate::{
    Access, Now, Rules,
    amount::Amount,
    bucket::{Allowance, Bucket, Counted, Counter, CounterHosts},
    farm::Farm,
    ledger::LatestLabel,
    share::Share,
    stock::Stock,
};

/// Each costs a bit for every host in every common order.
pub const APPETITES: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct HostState {
    /// Its slots, and how many of them the tables show as taken by work that is not ours.
    pub slots: u32,
    pub foreign: u32,
    pub used: u32,
    /// The exclusive shares on it.
    pub locks: u32,
    /// Whether its values have changed since the buckets were matched.
    pub is_changed: bool,
    /// Whether it takes work at all.
    pub is_open: bool,
}

impl HostState {
    #[inline]
    pub fn free(self) -> u32 {
        self.slots.saturating_sub(self.foreign + self.used)
    }
}

/// One label on one host.
#[derive(Clone, Default)]
pub struct Resident {
    pub latest: Text,
    /// How many shares hold each value. Only in a future that is being tried can there be two.
    pub holders: SmallVec<[(Text, i64); 1]>,
}

pub struct World {
    pub farm: Farm,
    /// The cluster as it was last observed.
    pub reported: Snapshot,
    /// The same less the reservations. Every resource that can be reserved is dynamic here.
    pub view: Snapshot,
    pub hosts: Vec<HostState>,
    /// By host, or empty where all are open to everyone.
    pub access: Vec<Access>,
    /// Why each closed host is.
    pub closures: AHashMap<HostIndex, Reason>,
    /// By resource, for those that some bucket reserves.
    pub stocks: Vec<Option<Stock>>,
    /// The resources that some select or order reads.
    watched: Vec<bool>,
    pub is_view_stale: bool,
    counters: AHashMap<(u32, Option<HostIndex>), Amount>,
    pub residents: AHashMap<(HostIndex, Text), Resident>,
    /// By appetite, for the cycle that is under way.
    pub spent: Vec<Spent>,
    pub no_buckets: Buckets,
    /// It shows the hosts as they would be with no work at all, to tell "never" from "not now".
    pub is_idle: bool,
}

impl World {
    pub fn new(rules: &Rules, snapshot: &Snapshot, earlier: Option<&World>) -> Self {
        let (mut schema, mut columns) = ((*rules.schema).clone(), snapshot.roster.columns.clone());
        for id in rules.schema.ids(|resource| resource.consumable && !resource.dynamic) {
            schema.site_resource_mut(id).into_iter().for_each(|resource| resource.dynamic = true);
            columns[id.index()] = Column::Cells(Vec::new());
        }
        let roster = Arc::new(Roster { schema: Arc::new(schema), names: snapshot.roster.names.clone(), columns });
        let resources = rules.schema.iter().len();
        let mut world = World {
            farm: Farm::new(rules, snapshot, earlier.map_or(&Farm::default(), |earlier| &earlier.farm)),
            reported: snapshot.clone(),
            no_buckets: Buckets::new(roster.schema.clone(), rules.units),
            view: Snapshot { roster, ..snapshot.clone() },
            hosts: vec![HostState::default(); snapshot.host_count()],
            access: Vec::new(),
            closures: AHashMap::new(),
            stocks: (0..resources).map(|_| None).collect(),
            watched: earlier.map_or(vec![false; resources], |earlier| earlier.watched.clone()),
            counters: AHashMap::new(),
            residents: AHashMap::new(),
            spent: Vec::new(),
            is_idle: false,
            is_view_stale: false,
        };
        earlier.iter().flat_map(|earlier| &earlier.stocks).flatten().for_each(|stock| world.stock_up(stock.resource));
        earlier.into_iter().for_each(|earlier| world.remember_labels(earlier.labels()));
        let read_by_hosts: Vec<_> = world
            .farm
            .policies
            .iter()
            .flat_map(|policy| policy.resources())
            .filter_map(|name| rules.schema.find(name))
            .collect();
        read_by_hosts.into_iter().for_each(|id| world.watch(id));
        world.take_stock(rules, Now::default(), []);
        world
    }

    /// Each host and label, with its latest value there.
    pub fn labels(&self) -> impl Iterator<Item = LatestLabel> {
        self.residents.iter().map(|((host, name), resident)| LatestLabel {
            host: self.view.name(*host).as_str().into(),
            label: Label { name: name.clone(), value: resident.latest.clone() },
        })
    }

    pub fn remember_labels(&mut self, labels: impl Iterator<Item = LatestLabel>) {
        for LatestLabel { host, label } in labels {
            if let Some(host) = self.view.roster.find(&host) {
                self.residents.entry((host, label.name)).or_default().latest = label.value;
            }
        }
    }

    pub fn idle(&self, rules: &Rules) -> World {
        let mut idle = World::new(rules, &self.reported, Some(self));
        for (state, host) in idle.hosts.iter_mut().zip(self.reported.hosts()) {
            (state.foreign, state.is_open) = (0, self.reported.value(host, SERVER).is_defined());
        }
        idle.closures.retain(|_, reason| *reason == Reason::NotAServer);
        idle.stocks.iter_mut().flatten().for_each(|stock| stock.fill_to_capacity(&self.reported));
        World { is_idle: true, access: self.access.clone(), ..idle }
    }

    /// The same world, to try things on.
    pub fn copy(&self, rules: &Rules) -> World {
        let mut copy = World::new(rules, &self.reported, Some(self));
        copy.copy_ledger(self);
        copy.copy_load(self);
        copy
    }

    pub fn watch(&mut self, resource: ResourceId) {
        self.is_view_stale |=
            !std::mem::replace(&mut self.watched[resource.index()], true) && self.view.schema()[resource].shared;
    }

    pub fn stock_up(&mut self, resource: ResourceId) {
        self.stocks[resource.index()].get_or_insert_with(|| Stock::new(resource, &self.reported));
    }

    /// Works out the view afresh. `reliefs` are what running jobs no longer hold, and what they already use.
    pub fn take_stock(
        &mut self,
        rules: &Rules,
        now: Now,
        reliefs: impl IntoIterator<Item = (ResourceId, HostIndex, Amount, Amount)>,
    ) {
        let (reported, view) = (&self.reported, &mut self.view);
        view.strings.catch_up(&reported.strings);
        for (id, _) in view.roster.schema.iter().filter(|(_, resource)| resource.dynamic && !resource.internal) {
            view.load[id.index()].clear();
            view.load[id.index()].extend_from_slice(reported.cells(id));
        }
        self.stocks.iter_mut().flatten().for_each(Stock::forget_reliefs);
        for (resource, host, ended, in_use) in reliefs {
            self.stocks[resource.index()].iter_mut().for_each(|stock| stock.relieve(host, ended, in_use));
        }
        for stock in self.stocks.iter_mut().flatten() {
            stock.count(reported);
            stock.show_all(&mut view.load[stock.resource.index()]);
        }

        let rows = rules.policy.host_rules.iter().map(|(_, row)| {
            let test = |(index, bound): &(Text, f64)| {
                Some((
                    index.clone(),
                    HostTest::new(&rules.within(index, *bound)?.negated(), &rules.schema, rules.units),
                ))
            };
            (row, row.gate.thresholds.iter().filter_map(test).collect::<Vec<_>>())
        });
        let (rows, servers): (Vec<_>, _) = (rows.collect(), reported.feature(SERVER));
        let (free, most, statuses) = (reported.cells(SLOTS), reported.cells(MAXSLOTS), reported.cells(STATUS));
        self.closures.clear();
        for (state, host) in self.hosts.iter_mut().zip(reported.hosts()) {
            let (free, most, row) = (
                free[host.index()] as u32,
                most[host.index()] as u32,
                self.farm.rules[host.index()].map(|rule| &rows[rule]),
            );
            (state.slots, state.foreign) =
                (row.and_then(|(row, _)| row.slots).unwrap_or(most.max(free)), most.saturating_sub(free));
            view.load[SLOTS.index()][host.index()] = state.free().into();
            let closure = match row {
                _ if !servers.contains(host) => Some(Reason::NotAServer),
                _ if statuses[host.index()] != model::Dictionary::OK => {
                    Some(match reported.strings.text(statuses[host.index()]) {
                        None | Some("unavail") => Reason::NoLoad,
                        Some(status) => Reason::Closed(status.into()),
                    })
                }
                Some((row, _)) if !row.gate.is_open_at(now.minute_of_week) => Some(Reason::HostWindow),
                Some((_, beyond)) => beyond
                    .iter()
                    .find(|(_, test)| test.passes(view, host))
                    .map(|(index, _)| Reason::Threshold(index.clone())),
                None => None,
            };
            let closure = match closure {
                Some(Reason::NotAServer | Reason::NoLoad) => closure,
                _ => self.access.get(host.index()).and_then(Access::closure).or(closure),
            };
            (state.is_open, state.is_changed) = (closure.is_none(), false);
            self.closures.extend(closure.map(|reason| (host, reason)));
        }
    }

    /// Enters the last of a job's `shares` in the ledger, or with a `sign` of -1 strikes it out.
    #[inline]
    pub fn post(&mut self, bucket: &Bucket, shares: &[Share], sign: i64) {
        let share = shares[shares.len() - 1];
        for counter in &bucket.counters {
            if let Some(key) = self.counter_key(counter, share.host) {
                let (fixed, each) = self.counter_cost(bucket, counter, shares);
                *self.counters.entry(key).or_default() +=
                    (fixed + each * share.tasks.into()) * (sign * i64::from(share.tasks > 0));
            }
        }
        for (claim, _, times) in bucket.claims_of(shares) {
            let (stock, cells) = (
                self.stocks[claim.resource.index()].as_mut().expect("a bucket stocks what it claims"),
                &mut self.view.load[claim.resource.index()],
            );
            let Some(account) = share.host.map(|host| stock.account(host)).or(stock.only_pool()) else { continue };
            stock.reserve(account, claim.peak * (times * sign));
            if !stock.is_pool(account) || self.watched[claim.resource.index()] {
                stock.show(account, cells, |host| self.hosts[host.index()].is_changed = true);
            }
        }
        let Some(host) = share.host else { return };
        let state = &mut self.hosts[host.index()];
        state.used = state.used.wrapping_add_signed((i64::from(share.tasks) * sign) as i32);
        state.locks = state.locks.wrapping_add_signed(i32::from(share.is_exclusive) * sign as i32);
        (state.is_changed, self.view.load[SLOTS.index()][host.index()]) = (true, state.free().into());
    }

    /// The same for all of them.
    #[inline]
    pub fn post_shares(&mut self, bucket: &Bucket, shares: &[Share], sign: i64) {
        (0..shares.len()).for_each(|index| self.post(bucket, &shares[..=index], sign));
    }

    /// The same for a whole job, with its labels.
    pub fn post_job(&mut self, bucket: &Bucket, shares: &[Share], sign: i64) {
        self.post_shares(bucket, shares, sign);
        self.post_labels(bucket, shares, sign);
    }

    /// Notes a started job's labels on its hosts, or with a `sign` of -1 that it has ended.
    pub fn post_labels(&mut self, bucket: &Bucket, shares: &[Share], sign: i64) {
        for (share, host) in
            shares.iter().filter(|share| share.tasks > 0).filter_map(|share| Some((share, share.host?)))
        {
            let need = &bucket.needs[share.need as usize];
            for (label, value, holds) in need
                .resident
                .iter()
                .map(|(label, value)| (label, value, sign))
                .chain(need.prefer.iter().map(|(label, value)| (label, value, 0)))
            {
                let Resident { latest, holders } = self.residents.entry((host, label.clone())).or_default();
                if holders.is_empty() && sign > 0 {
                    latest.clone_from(value);
                }
                match holders.iter_mut().find(|(held, _)| held == value) {
                    Some((_, count)) => *count += holds,
                    None => holders.push((value.clone(), holds)),
                }
                holders.retain(|(_, count)| *count != 0);
            }
        }
    }

    /// Takes the ledger of a world with the same roster.
    pub fn copy_ledger(&mut self, other: &World) {
        self.hosts.clone_from(&other.hosts);
        self.stocks.clone_from(&other.stocks);
        self.counters.clone_from(&other.counters);
        self.residents.clone_from(&other.residents);
        self.farm.catch_up(&other.farm);
    }

    /// Takes the load of a world with the same stocks, and keeps its own ledger.
    pub fn copy_load(&mut self, other: &World) {
        for (own, other) in self.hosts.iter_mut().zip(&other.hosts) {
            *own = HostState { used: own.used, locks: own.locks, is_changed: true, ..*other };
        }
        self.view.load.clone_from(&other.view.load);
        self.view.strings.catch_up(&other.view.strings);
        for (own, other) in self.stocks.iter_mut().flatten().zip(other.stocks.iter().flatten()) {
            own.copy_load(other, &mut self.view.load[other.resource.index()]);
        }
        self.watched.clone_from(&other.watched);
        self.access.clone_from(&other.access);
    }

    /// Whether it can place every bucket that `other` can.
    pub fn has_the_stocks_of(&self, other: &World) -> bool {
        self.stocks.iter().zip(&other.stocks).all(|(own, other)| own.is_some() == other.is_some())
            && self.farm.is_level_with(&other.farm)
    }

    pub fn set_foreign(&mut self, host: HostIndex, slots: u32) {
        self.hosts[host.index()].foreign = slots;
        self.view.load[SLOTS.index()][host.index()] = self.hosts[host.index()].free().into();
    }

    pub fn forget_spent(&mut self) {
        self.spent.clear();
    }

    /// Where a limit counts what is on `host`, if it does.
    fn counter_key(&self, counter: &Counter, host: Option<HostIndex>) -> Option<(u32, Option<HostIndex>)> {
        let applies = match counter.hosts {
            CounterHosts::All => true,
            CounterHosts::List(list) => host.is_some_and(|host| self.farm.list(list).hosts.contains(host)),
            CounterHosts::WithUserLimit => host.is_some_and(|host| self.farm.user_limits[host.index()].is_some()),
        };
        applies.then_some((counter.id, host.filter(|_| counter.is_per_host)))
    }

    /// What the last of `shares` counts against a limit: so much, and so much more for each task.
    pub fn counter_cost(&self, bucket: &Bucket, counter: &Counter, shares: &[Share]) -> (Amount, Amount) {
        let (share, earlier) = (shares[shares.len() - 1], &shares[..shares.len() - 1]);
        match counter.counted {
            Counted::Slots => (Amount::ZERO, Amount::ONE),
            Counted::Jobs => {
                let key = self.counter_key(counter, share.host);
                (
                    Amount::ONE * i64::from(earlier.iter().all(|before| self.counter_key(counter, before.host) != key)),
                    Amount::ZERO,
                )
            }
            Counted::Resource(id) => {
                let mut total = (Amount::ZERO, Amount::ZERO);
                for (claim, ..) in bucket.claims_of(shares).filter(|(claim, ..)| claim.resource == id) {
                    let (fixed, each) = claim.cost(Bucket::is_first_host(shares));
                    total = (total.0 + fixed, total.1 + each);
                }
                total
            }
        }
    }

    /// What is left under a limit on `host`, if the limit applies there.
    pub fn counter_room(&self, counter: &Counter, host: Option<HostIndex>) -> Option<Amount> {
        let key = self.counter_key(counter, host)?;
        let bound = match counter.allowance {
            Allowance::UserLimit => self.farm.user_limits[host?.index()]?.into(),
            Allowance::Limit(Bound::Fixed(bound)) => bound,
            Allowance::Limit(Bound::PerHost(factor, resource)) => factor * self.reported.cells(resource)[host?.index()],
        };
        Some(Amount::of(bound) - self.counters.get(&key).copied().unwrap_or_default())
    }

    pub fn all_hosts(&self) -> HostSet {
        HostSet::empty(self.hosts.len()).complement(self.hosts.len())
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.iter().all(|state| state.used == 0 && state.locks == 0)
            && self.stocks.iter().flatten().all(Stock::is_unreserved)
            && self.counters.values().all(|&amount| amount == Amount::ZERO)
            && self.residents.values().all(|resident| resident.holders.is_empty())
    }
}
