//! The hosts to try for one need, best first, drawn from the matcher only as far as they are wanted.

use std::cmp::Reverse;

use matcher::Cursor;
use model::HostIndex;
use smallvec::SmallVec;

use crate::{
    bucket::{Bucket, Claim, Need},
    ceilings::Ceilings,
    world::World,
};

pub struct Candidates<'a> {
    drawn: SmallVec<[HostIndex; 4]>,
    /// Those before it are of no more use in this cycle.
    start: usize,
    rest: Option<Cursor<'a>>,
    /// The order at the start of the cycle, for needs that rearrange it before each job.
    ranked: Option<Vec<HostIndex>>,
}

impl<'a> Candidates<'a> {
    pub fn ranked(cursor: Cursor<'a>) -> Self {
        Candidates { drawn: SmallVec::new(), start: 0, rest: Some(cursor), ranked: None }
    }

    pub fn listed(hosts: impl IntoIterator<Item = HostIndex>) -> Self {
        Candidates { drawn: hosts.into_iter().collect(), start: 0, rest: None, ranked: None }
    }

    /// Candidates count from the first that may still be of use.
    #[inline]
    pub fn get(&mut self, index: usize) -> Option<HostIndex> {
        if self.start + index == self.drawn.len() {
            self.drawn.push(self.rest.as_mut()?.next()?);
        }
        Some(self.drawn[self.start + index])
    }

    /// Whether the matcher has hosts that are not yet drawn.
    pub fn has_more(&self) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.len() > 0)
    }

    pub fn all(&mut self) -> &[HostIndex] {
        self.drawn.extend(self.rest.take().into_iter().flat_map(Cursor::all_at_once));
        &self.drawn[self.start..]
    }

    /// Passes for good over the leading hosts that cannot take the need for the rest of the cycle. Call it only while
    /// the ledger holds no share that may be struck out again.
    #[inline]
    pub fn pass_over(&mut self, world: &mut World, need: &Need, ceilings: &Ceilings) {
        let World { hosts, stocks, view, spent, is_idle, .. } = world;
        let claims = need.choices[0].iter().filter(|claim| need.appetite > 0 && claim.is_on_every_host());
        let is_spent = |host: HostIndex| {
            let is_short =
                |claim: &Claim| stocks[claim.resource.index()].iter().any(|stock| stock.free(host) < claim.peak);
            hosts[host.index()].free() == 0 || claims.clone().any(is_short)
        };
        let can_only_fail = !*is_idle && need.takes_hosts_singly() && need.fickle.is_empty();
        let will_do = |host: HostIndex| {
            !can_only_fail
                || (ceilings.may_allow(host)
                    && (!hosts[host.index()].is_changed || need.tests.iter().all(|test| test.passes(view, host))))
        };
        self.start += self.drawn[self.start..].iter().take_while(|&&host| is_spent(host) || !will_do(host)).count();
        if self.start == self.drawn.len() {
            self.start = 0;
            self.drawn.clear();
            spent.resize_with(spent.len().max(usize::from(need.appetite) + 1), Default::default);
            let spent = &mut spent[usize::from(need.appetite)];
            self.drawn.extend(self.rest.as_mut().and_then(|rest| rest.next_unspent(spent, is_spent, will_do)));
        }
    }

    /// Puts first what outranks the order: `prefer`, then the `+` of `-m`, then the queue's. With `order[!...]` the
    /// hosts are also ranked again on their values now.
    pub fn arrange(&mut self, world: &World, bucket: &Bucket, need: &Need) {
        let preferences = bucket.lists.map(|list| list.and_then(|list| world.farm.list(list).preferences.as_ref()));
        let is_per_job = need.order.per_job || !need.prefer.is_empty();
        if !is_per_job && (self.ranked.is_some() || preferences.iter().all(Option::is_none)) {
            return;
        }
        let ranked = self.ranked.take().unwrap_or_else(|| self.all().to_vec());
        (self.start, self.drawn) =
            (0, ranked.iter().copied().filter(|host| world.hosts[host.index()].free() > 0).collect());
        self.ranked = Some(ranked);
        let keys: Vec<_> = need
            .order
            .keys
            .iter()
            .filter(|_| need.order.per_job)
            .filter_map(|key| Some((world.view.schema().find(&key.resource)?, key.reversed)))
            .collect();
        self.drawn.sort_by_cached_key(|&host| {
            let misses = need.prefer.iter().filter(|(label, value)| {
                world.residents.get(&(host, label.clone())).is_none_or(|resident| resident.latest != value)
            });
            let load: SmallVec<[u64; 2]> =
                keys.iter().map(|&(id, reversed)| matcher::sort_key(&world.view, id, reversed, host)).collect();
            (
                misses.count(),
                preferences.map(|levels| Reverse(levels.map(|levels| levels[host.index()]))),
                load,
                need.order.per_job.then_some(host),
            )
        });
    }
}
