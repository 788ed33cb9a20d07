//! The most that some hosts could give, whatever is tried. The search is pruned by these, and reasons quote them.

use indexmap::IndexMap;
use itertools::Itertools;
use model::{HostIndex, ResourceId, policy::Scope};
use resreq::span::Spread;
use smallvec::SmallVec;

use crate::{
    amount::Amount,
    bucket::{Bucket, Counted, Need},
    room::Obstacle,
    share::{Share, Shares},
    world::World,
};

/// Hosts by their values of some resources.
pub type Groups<T> = IndexMap<SmallVec<[u64; 2]>, Vec<T>, ahash::RandomState>;

/// One part of a job under one branch of its rusage, and the hosts that it may use.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub need: usize,
    pub choice: usize,
    pub hosts: &'a [HostIndex],
}

impl World {
    /// Items by their hosts' values of `resources`, each group where its first item stood.
    pub fn grouped<T>(
        &self,
        resources: &[ResourceId],
        items: impl IntoIterator<Item = T>,
        host_of: impl Fn(&T) -> HostIndex,
    ) -> Groups<T> {
        let (reported, mut groups) = (&self.reported, Groups::default());
        for item in items {
            let value = |&id: &ResourceId| match reported.schema()[id].is_feature() {
                true => reported.feature(id).contains(host_of(&item)).into(),
                false => reported.cells(id)[host_of(&item).index()].to_bits(),
            };
            groups.entry(resources.iter().map(value).collect()).or_default().push(item);
        }
        groups
    }

    /// The most tasks that hosts with these rooms could take in the need's span and compute units.
    pub fn capacity(&self, need: &Need, rooms: &[(HostIndex, u32)]) -> u64 {
        let Some((kind, wanted)) = &need.units else { return self.spanned(&need.spread, rooms) };
        let units = rooms.iter().copied().into_group_map_by(|(host, _)| self.farm.units[*kind][host.index()]);
        let usable = units.values().map(|rooms| self.spanned(&need.spread, rooms));
        let usable = usable.filter(|&room| room >= wanted.fewest_slots.unwrap_or(1).into());
        usable.sorted().rev().take(wanted.most_units.unwrap_or(u32::MAX) as usize).sum()
    }

    fn spanned(&self, spread: &Spread, rooms: &[(HostIndex, u32)]) -> u64 {
        let (mut total, mut odd) = (0, 0);
        for &(host, room) in rooms {
            match spread {
                Spread::OneHost => odd = odd.max(room),
                Spread::Block(block) => total += u64::from(room / block * block),
                Spread::Stripe(Some(most)) => total += u64::from(room.min(*most)),
                Spread::PerHost { .. } => match self.tile(spread, host) {
                    tile if room >= tile => total += u64::from(tile),
                    _ => odd = odd.max(room),
                },
                _ => total += u64::from(room),
            }
        }
        total + u64::from(odd)
    }

    /// A limit or a resource of which all the parts' hosts together have less than the parts need.
    pub fn shared_obstacle<'a>(&self, bucket: &'a Bucket, parts: &[Part]) -> Option<Obstacle<'a>> {
        let hosts = || parts.iter().flat_map(|part| part.hosts).copied();
        let claims = |part: &Part| &bucket.needs[part.need].choices[part.choice];
        let least_of = |resource: ResourceId| {
            let least = |part: &Part| {
                let need = &bucket.needs[part.need];
                let (tasks, claim) =
                    (*need.slots.start(), claims(part).iter().find(|claim| claim.resource == resource)?);
                let widest =
                    part.hosts.iter().map(|&host| self.hosts[host.index()].free().min(self.widest(need, host)));
                let times = match claim.scope {
                    Scope::Task => tasks,
                    Scope::Host => tasks.div_ceil(widest.max()?.max(1)),
                    Scope::Job => tasks.min(1),
                };
                Some(claim.peak * times.into())
            };
            parts.iter().filter_map(least).fold(Amount::ZERO, |sum, least| sum + least)
        };
        let limits = bucket.counters.iter().filter(|counter| !counter.is_per_host).filter_map(|counter| {
            let needed = match counter.counted {
                Counted::Slots => {
                    Amount::ONE * parts.iter().map(|part| i64::from(*bucket.needs[part.need].slots.start())).sum()
                }
                Counted::Jobs => return None,
                Counted::Resource(resource) => least_of(resource),
            };
            let free = self.counter_room(counter, hosts().next())?;
            (needed > free && hosts().all(|host| self.counter_room(counter, Some(host)).is_some()))
                .then_some(Obstacle::Limit(counter, needed, free))
        });
        let stocks = parts.iter().flat_map(claims).unique_by(|claim| claim.resource).filter_map(|claim| {
            let (stock, needed) = (self.stocks[claim.resource.index()].as_ref()?, least_of(claim.resource));
            let accounts = hosts().unique_by(|&host| stock.account(host));
            let free = accounts.fold(Amount::ZERO, |sum, host| sum + stock.free(host).max(Amount::ZERO));
            (needed > free).then_some(Obstacle::Claim(claim, needed, free))
        });
        limits.chain(stocks).next()
    }

    /// The most tasks that the need's span puts on a host.
    pub fn widest(&self, need: &Need, host: HostIndex) -> u32 {
        match need.spread {
            Spread::PerHost { .. } => self.tile(&need.spread, host),
            Spread::Stripe(Some(most)) => most,
            _ => u32::MAX,
        }
    }

    /// The room on a host beside the job's `shares`, if it were not the part's first, which pays for what is per job.
    pub fn later_room(&self, bucket: &Bucket, shares: &mut Shares, share: Share) -> u32 {
        shares.extend([Share { host: None, tasks: 0, ..share }, share]);
        let room = share.host.and_then(|host| self.room(bucket, shares, host, 1).ok());
        shares.truncate(shares.len() - 2);
        room.unwrap_or(0)
    }
}
