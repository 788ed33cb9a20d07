//! One job onto its hosts, whole or not at all.
//!
//! Each share is posted to the ledger as it is taken, so the next sees it. An attempt that fails is struck out again.

use std::{cmp::Reverse, ops::RangeInclusive};

use indexmap::IndexMap;
use itertools::Itertools;
use model::{HostIndex, ResourceId, builtin};
use resreq::{
    compute_units::{ComputeUnits, Preference},
    span::{Spread, Tile},
};

use crate::{
    bucket::{Bucket, Way},
    candidates::Candidates,
    flow::{Demand, share_out},
    quotas::{balanced_quotas, even_shares, greedy_quotas},
    world::{Share, Shares, World},
};

/// Places one of a bucket's jobs that has waited so long. `candidates` are by need.
#[inline]
pub fn place(world: &mut World, bucket: &Bucket, candidates: &mut [Candidates], waited_seconds: u64) -> Option<Shares> {
    let mut placer = Placer { world, bucket, shares: Shares::new(), need: 0, choice: 0 };
    let mut ways = bucket.ways.iter().filter(|way| way.delay_seconds <= waited_seconds);
    ways.any(|way| placer.way(way, candidates)).then_some(placer.shares)
}

/// The fewest tasks that a host must take to be of any use.
pub fn fewest_on(world: &World, spread: &Spread, slots: &RangeInclusive<u32>, host: HostIndex) -> u32 {
    match spread {
        Spread::OneHost => *slots.start(),
        Spread::Block(block) => *block,
        Spread::PerHost { .. } => {
            Some(slots.start() % tile(world, spread, host)).filter(|&odd| odd > 0).unwrap_or(tile(world, spread, host))
        }
        _ => 1,
    }
    .max(1)
}

/// The tasks that `ptile` puts on a host.
fn tile(world: &World, spread: &Spread, host: HostIndex) -> u32 {
    let Spread::PerHost { tile, by_kind } = spread else { return 1 };
    let is_of = |kind: &str| {
        [builtin::MODEL, builtin::TYPE].into_iter().any(|id| world.view.value(host, id).text() == Some(kind))
    };
    match (by_kind.iter().find(|(kind, _)| is_of(kind)), tile) {
        (Some((_, tasks)), _) | (None, Some(Tile::Exactly(tasks))) => *tasks,
        _ => world.hosts[host.index()].slots.max(1),
    }
}

struct Placer<'a> {
    world: &'a mut World,
    bucket: &'a Bucket,
    shares: Shares,
    need: usize,
    choice: usize,
}

impl Placer<'_> {
    /// Runs `attempt`, and strikes out what it took if it fails.
    #[inline]
    fn or_undo(&mut self, attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        let before = self.shares.len();
        let has_worked = attempt(self);
        while !has_worked && self.shares.len() > before {
            self.world.post(self.bucket, &self.shares, -1);
            self.shares.pop();
        }
        has_worked
    }

    fn way(&mut self, way: &Way, candidates: &mut [Candidates]) -> bool {
        way.needs.clone().for_each(|need| candidates[need].arrange(self.world, self.bucket, &self.bucket.needs[need]));
        if way.same.is_empty() {
            return self.or_undo(|placer| way.needs.clone().all(|need| placer.part(need, &mut candidates[need])))
                || (way.needs.len() > 1
                    && self.sparingly(way, way.needs.clone().map(|need| candidates[need].all().to_vec()).collect()));
        }
        let mut groups = way.needs.clone().map(|need| self.grouped(&way.same, candidates[need].all())).collect_vec();
        groups[0].keys().cloned().collect_vec().into_iter().any(|values| {
            let hosts = groups.iter_mut().map(|groups| groups.swap_remove(&values).unwrap_or_default()).collect_vec();
            self.parts(way, hosts.iter().cloned()) || (way.needs.len() > 1 && self.sparingly(way, hosts))
        })
    }

    fn parts(&mut self, way: &Way, hosts: impl IntoIterator<Item = Vec<HostIndex>>) -> bool {
        let mut parts = way.needs.clone().zip(hosts);
        self.or_undo(|placer| parts.all(|(need, hosts)| placer.part(need, &mut Candidates::listed(hosts))))
    }

    /// A compound's second try: each part takes first the hosts that the fewest later parts could use.
    fn sparingly(&mut self, way: &Way, mut hosts: Vec<Vec<HostIndex>>) -> bool {
        let mut wanted = ahash::AHashMap::<HostIndex, u32>::new();
        for (need, hosts) in way.needs.clone().zip(&mut hosts).rev() {
            (self.need, self.choice) = (need, 0);
            hosts.retain(|&host| self.room(host) > 0);
            hosts.sort_by_key(|host| wanted.get(host).copied());
            hosts.iter().for_each(|&host| *wanted.entry(host).or_default() += 1);
        }
        self.parts(way, hosts.iter().cloned()) || self.by_flow(way, &hosts)
    }

    /// A compound's last try, which is exact where its parts compete only for slots and may lie on any hosts.
    fn by_flow(&mut self, way: &Way, hosts: &[Vec<HostIndex>]) -> bool {
        let needs = &self.bucket.needs[way.needs.clone()];
        if !needs.iter().all(|need| need.spread == Spread::AnyHosts && need.takes_hosts_singly()) {
            return false;
        }
        let demand = |(need, hosts): (usize, &Vec<HostIndex>)| {
            self.need = need;
            let rooms = hosts.iter().map(|&host| (host, self.room(host))).collect();
            Demand { slots: *self.bucket.needs[need].slots.start(), rooms }
        };
        let demands = way.needs.clone().zip(hosts).map(demand).collect_vec();
        let Some(given) = share_out(&demands, |host| self.world.hosts[host.index()].free()) else { return false };
        self.or_undo(|placer| {
            way.needs.clone().zip(hosts).zip(given).all(|((need, hosts), given)| {
                placer.need = need;
                hosts.iter().filter_map(|host| Some((*host, *given.get(host)?))).all(|(host, tasks)| {
                    let fits = placer.room(host) >= tasks;
                    placer.take(host, if fits { tasks } else { 0 });
                    fits
                })
            })
        })
    }

    /// Hosts with free slots by their values of `resources`, each group where its best host stood.
    fn grouped(
        &self,
        resources: &[ResourceId],
        hosts: &[HostIndex],
    ) -> IndexMap<smallvec::SmallVec<[u64; 2]>, Vec<HostIndex>, ahash::RandomState> {
        let (reported, mut groups) = (&self.world.reported, IndexMap::<_, Vec<_>, _>::default());
        for &host in hosts.iter().filter(|host| self.world.hosts[host.index()].free() > 0) {
            let value = |&id: &ResourceId| {
                if reported.schema()[id].is_feature() {
                    reported.feature(id).contains(host).into()
                } else {
                    reported.cells(id)[host.index()].to_bits()
                }
            };
            groups.entry(resources.iter().map(value).collect()).or_default().push(host);
        }
        groups
    }

    #[inline]
    fn part(&mut self, index: usize, candidates: &mut Candidates) -> bool {
        let need = &self.bucket.needs[index];
        self.need = index;
        // Room only dwindles in a cycle, unless this job's own are about to be given back.
        if self.shares.is_empty() {
            candidates.pass_over(self.world, need);
        }
        let groups = (!need.same.is_empty()).then(|| self.grouped(&need.same, candidates.all()));
        (0..need.choices.len()).any(|choice| {
            self.choice = choice;
            match &groups {
                None => self.in_units(candidates),
                Some(groups) => {
                    groups.values().any(|hosts| self.in_units(&mut Candidates::listed(hosts.iter().copied())))
                }
            }
        })
    }

    #[inline]
    fn in_units(&mut self, candidates: &mut Candidates) -> bool {
        let need = &self.bucket.needs[self.need];
        match &need.units {
            None => self.exactly(candidates, need.slots.clone()),
            Some((kind, wanted)) => self.or_undo(|placer| placer.compute_units(*kind, wanted, candidates.all())),
        }
    }

    /// Takes as many slots as there are up to the range's end, if that reaches its start.
    #[inline]
    fn exactly(&mut self, candidates: &mut Candidates, slots: RangeInclusive<u32>) -> bool {
        let (fewest, most) = slots.into_inner();
        // Aiming at the most can leave an odd few tasks with no host, where aiming at the fewest would not.
        let is_tiled = matches!(self.bucket.needs[self.need].spread, Spread::PerHost { .. });
        self.or_undo(|placer| placer.spread(candidates, fewest, most) >= fewest)
            || (is_tiled && fewest < most && self.or_undo(|placer| placer.spread(candidates, fewest, fewest) >= fewest))
    }

    /// Takes up to `most` slots in the need's span, and says how many.
    #[inline]
    fn spread(&mut self, candidates: &mut Candidates, fewest: u32, most: u32) -> u32 {
        let spread = &self.bucket.needs[self.need].spread;
        if let Spread::Stripe(most_on_each) = spread {
            return self.stripe(candidates, most, most_on_each.unwrap_or(u32::MAX));
        }
        let (mut left, mut index, mut has_odd_host) = (most, 0, false);
        while let Some(host) = (left > 0).then(|| candidates.get(index)).flatten() {
            index += 1;
            let room = self.room(host);
            let tasks = match spread {
                _ if room == 0 => continue,
                Spread::OneHost if room < fewest => continue,
                Spread::Block(block) => room.min(left) / block * block,
                Spread::PerHost { .. } => match tile(self.world, spread, host) {
                    tile if left >= tile && room >= tile => tile,
                    tile if !has_odd_host && (1..=room).contains(&(left % tile)) => {
                        has_odd_host = true;
                        left % tile
                    }
                    _ => 0,
                },
                _ => room.min(left),
            };
            self.take(host, tasks);
            left -= tasks;
            if *spread == Spread::OneHost {
                break;
            }
        }
        most - left
    }

    /// As evenly as can be over as many hosts as there are tasks, with the odd ones on the first.
    fn stripe(&mut self, candidates: &mut Candidates, most: u32, most_on_each: u32) -> u32 {
        let mut rooms = Vec::new();
        // Tried with one task each, since a pool or a limit may not stretch to every host.
        self.or_undo(|placer| {
            for host in (0..).map_while(|index| candidates.get(index)) {
                let room = placer.room(host).min(most_on_each);
                placer.take(host, room.min(1));
                rooms.extend((room > 0).then_some((host, room)));
                if rooms.len() == most as usize {
                    break;
                }
            }
            false
        });
        let quotas = even_shares(&rooms.iter().map(|(_, room)| *room).collect_vec(), most);
        let take = |(&(host, _), quota): (&(HostIndex, u32), u32)| {
            let tasks = self.room(host).min(quota);
            self.take(host, tasks);
            tasks
        };
        rooms.iter().zip(quotas).map(take).sum()
    }

    fn compute_units(&mut self, kind: usize, wanted: &ComputeUnits, hosts: &[HostIndex]) -> bool {
        let (fewest, most) = self.bucket.needs[self.need].slots.clone().into_inner();
        let (unit_of, least_each) =
            (|world: &World, host: HostIndex| world.farm.units[kind][host.index()], wanted.fewest_slots.unwrap_or(1));
        let mut busy = ahash::AHashSet::new();
        for (state, host) in self.world.hosts.iter().zip(self.world.view.hosts()).filter(|_| wanted.exclusive) {
            busy.extend(unit_of(self.world, host).filter(|_| state.foreign + state.used + state.locks > 0));
        }
        let members = hosts
            .iter()
            .filter_map(|&host| Some((unit_of(self.world, host).filter(|unit| !busy.contains(unit))?, host)))
            .into_group_map();
        let mut units = Vec::new();
        for (unit, hosts) in members.into_iter().sorted_by_key(|(unit, _)| *unit) {
            let (mut room, free) =
                (0, hosts.iter().map(|host| u64::from(self.world.hosts[host.index()].free())).sum::<u64>());
            let mut hosts = Candidates::listed(hosts);
            self.or_undo(|placer| {
                room = placer.spread(&mut hosts, 1, most);
                false
            });
            units.extend((room >= least_each).then_some((unit, hosts, room, free)));
        }
        match wanted.preference.unwrap_or(Preference::Configured) {
            Preference::Configured => {}
            Preference::Emptiest => units.sort_by_key(|(.., free)| Reverse(*free)),
            Preference::Fullest | Preference::BestFit => units.sort_by_key(|(.., free)| *free),
        }

        let rooms = units.iter().map(|(_, _, room, _)| *room).collect_vec();
        let most_units = wanted.most_units.unwrap_or(u32::MAX).min(most / least_each).min(units.len() as u32) as usize;
        let is_sparing = wanted.balance || wanted.preference == Some(Preference::BestFit);
        let counts = if is_sparing { 1..=most_units } else { most_units..=most_units };
        let quotas_for = |(slots, count)| {
            if wanted.balance {
                balanced_quotas(&rooms, slots, count)
            } else {
                greedy_quotas(&rooms, slots, count, least_each)
            }
        };
        let Some(quotas) = [most, fewest].into_iter().dedup().cartesian_product(counts).find_map(quotas_for) else {
            return false;
        };
        quotas.into_iter().all(|(place, quota)| {
            let (unit, hosts, ..) = &mut units[place];
            let is_placed = self.exactly(hosts, quota..=quota);
            for host in self
                .world
                .view
                .hosts()
                .filter(|&host| wanted.exclusive && unit_of(self.world, host) == Some(*unit))
                .collect_vec()
            {
                self.shares.push(Share { is_exclusive: true, ..self.share(host, 0) });
                self.world.post(self.bucket, &self.shares, 1);
            }
            is_placed
        })
    }

    #[inline]
    fn share(&self, host: HostIndex, tasks: u32) -> Share {
        Share {
            host: Some(host),
            tasks,
            need: self.need as u32,
            choice: self.choice as u16,
            is_exclusive: self.bucket.is_exclusive,
        }
    }

    #[inline]
    fn room(&mut self, host: HostIndex) -> u32 {
        if self.world.hosts[host.index()].free() == 0 {
            return 0;
        }
        self.shares.push(self.share(host, 1));
        let room = self.world.room(self.bucket, &self.shares, host, 1).unwrap_or(0);
        self.shares.pop();
        room
    }

    #[inline]
    fn take(&mut self, host: HostIndex, tasks: u32) {
        if tasks > 0 {
            self.shares.push(self.share(host, tasks));
            self.world.post(self.bucket, &self.shares, 1);
        }
    }
}
